"""Many tridiagonal systems, solved by the Thomas algorithm along the first axis of a 3-D array."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

DEPTH = 64


def _inputs(scale: float) -> tuple:
    n, rng = round(110 * scale**0.5), np.random.default_rng(6)
    lower, diagonal, upper, right = rng.uniform(-1, 1, (4, DEPTH, n, n))
    return (lower, diagonal + 4, upper, right), n


def law_version(scale: float, prepare: Prepare) -> Version:
    inputs, n = _inputs(scale)
    box, columns = lm.Space((DEPTH, n, n)), lm.Space((n, n))
    lower, diagonal, upper, right, x = (lm.Field(box, np.float64) for _ in range(5))

    @lm.law(columns)
    def solve(i, j):
        c, d = np.zeros(DEPTH), np.zeros(DEPTH)
        c[0], d[0] = upper[0, i, j] / diagonal[0, i, j], right[0, i, j] / diagonal[0, i, j]
        for k in range(1, DEPTH):
            pivot = diagonal[k, i, j] - lower[k, i, j] * c[k - 1]
            c[k] = upper[k, i, j] / pivot
            d[k] = (right[k, i, j] - lower[k, i, j] * d[k - 1]) / pivot
        for k in range(DEPTH - 2, -1, -1):
            d[k] -= c[k] * d[k + 1]
        x[:, i, j] = d

    bindings = dict(zip((lower, diagonal, upper, right), inputs, strict=True))
    prepared = prepare(solve, {**bindings, x: lm.allocate(0)})
    return prepared.run, lambda: (prepared.numpy(x),)


def numba_version(scale: float, parallel: bool) -> Version:
    inputs, n = _inputs(scale)
    out = np.zeros((DEPTH, n, n))

    @numba.njit(parallel=parallel)
    def solve(lower, diagonal, upper, right, x):
        for i in numba.prange(n):
            c, d = np.empty(DEPTH), np.empty(DEPTH)
            for j in range(n):
                c[0], d[0] = upper[0, i, j] / diagonal[0, i, j], right[0, i, j] / diagonal[0, i, j]
                for k in range(1, DEPTH):
                    pivot = diagonal[k, i, j] - lower[k, i, j] * c[k - 1]
                    c[k] = upper[k, i, j] / pivot
                    d[k] = (right[k, i, j] - lower[k, i, j] * d[k - 1]) / pivot
                x[DEPTH - 1, i, j] = d[DEPTH - 1]
                for k in range(DEPTH - 2, -1, -1):
                    x[k, i, j] = d[k] - c[k] * x[k + 1, i, j]

    return lambda: solve(*inputs, out), lambda: (out,)
