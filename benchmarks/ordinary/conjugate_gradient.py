"""Thirty rounds of conjugate gradients on the 5-point Laplacian, from a guess of zero."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

ROUNDS = 30
OTHER_BITS = "its dot products are summed as trees"


def _inputs(scale: float) -> np.ndarray:
    n = round(450 * scale**0.5)
    return np.pad(np.random.default_rng(8).uniform(0, 1, (n, n)), 1)


def law_version(scale: float, prepare: Prepare) -> Version:
    right = _inputs(scale)
    grid, one = lm.Space(right.shape), lm.Space(1)
    b, x, r, p, ap = (lm.Field(grid, np.float64) for _ in range(5))
    rr, new_rr, pap = (lm.Field(one, np.float64) for _ in range(3))
    inside = lm.interior(grid, 1)

    @lm.law(inside)
    def start(i, j):
        x[i, j], r[i, j], p[i, j] = 0.0, b[i, j], b[i, j]
        rr[0] = lm.reduce(b[i, j] * b[i, j], seed=0, order="tree")

    @lm.law(inside)
    def multiply(i, j):
        value = 4 * p[i, j] - p[i - 1, j] - p[i + 1, j] - p[i, j - 1] - p[i, j + 1]
        ap[i, j] = value
        pap[0] = lm.reduce(p[i, j] * value, seed=0, order="tree")

    @lm.law(inside)
    def descend(i, j):
        alpha = rr[0] / pap[0]
        residual = r[i, j] - alpha * ap[i, j]
        x[i, j] += alpha * p[i, j]
        r[i, j] = residual
        new_rr[0] = lm.reduce(residual * residual, seed=0, order="tree")

    @lm.law(inside)
    def turn(i, j):
        p[i, j] = r[i, j] + new_rr[0] / rr[0] * p[i, j]

    law = lm.sequence(start, lm.repeat(lm.sequence(multiply, descend, turn, lm.rotate(rr, new_rr)), ROUNDS))
    prepared = prepare(law, {b: right} | {f: lm.allocate(0) for f in (x, r, p, ap, rr, new_rr, pap)})
    return prepared.run, lambda: (prepared.numpy(x),)


def numba_version(scale: float, parallel: bool) -> Version:
    right = _inputs(scale)
    vectors = [np.zeros_like(right) for _ in range(4)]

    @numba.njit(parallel=parallel)
    def solve(b, x, r, p, ap):
        end, first = len(b) - 1, 0.0
        for i in numba.prange(1, end):
            for j in range(1, end):
                x[i, j], r[i, j], p[i, j] = 0.0, b[i, j], b[i, j]
                first += b[i, j] * b[i, j]
        rr = first
        for _ in range(ROUNDS):
            pap = 0.0
            for i in numba.prange(1, end):
                for j in range(1, end):
                    value = 4 * p[i, j] - p[i - 1, j] - p[i + 1, j] - p[i, j - 1] - p[i, j + 1]
                    ap[i, j] = value
                    pap += p[i, j] * value
            alpha, new_rr = rr / pap, 0.0
            for i in numba.prange(1, end):
                for j in range(1, end):
                    residual = r[i, j] - alpha * ap[i, j]
                    x[i, j] += alpha * p[i, j]
                    r[i, j] = residual
                    new_rr += residual * residual
            beta, rr = new_rr / rr, new_rr
            for i in numba.prange(1, end):
                for j in range(1, end):
                    p[i, j] = r[i, j] + beta * p[i, j]

    return lambda: solve(right, *vectors), lambda: (vectors[0],)
