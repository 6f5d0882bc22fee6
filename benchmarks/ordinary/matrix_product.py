"""A dense float64 matrix product, one item for each entry of the result."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version


def _inputs(scale: float) -> tuple:
    n = round(420 * scale ** (1 / 3))
    rng = np.random.default_rng(2)
    return rng.random((n, n + 10)), rng.random((n + 10, n + 20)), np.zeros((n, n + 20))


def law_version(scale: float, prepare: Prepare) -> Version:
    a, b, c = _inputs(scale)
    n, m, p = lm.Extent("n"), lm.Extent("m"), lm.Extent("p")
    A, B, C = (lm.Field(lm.Space(shape), np.float64) for shape in ((n, p), (p, m), (n, m)))

    @lm.law(C.space)
    def product(i, j):
        total = 0.0
        for k in range(p):
            total += A[i, k] * B[k, j]
        C[i, j] = total

    return prepare(product, {A: a, B: b, C: c}).run, lambda: (c,)


def numba_version(scale: float, parallel: bool) -> Version:
    a, b, c = _inputs(scale)

    @numba.njit(parallel=parallel)
    def product(A, B, C):
        for i in numba.prange(A.shape[0]):
            C[i, :] = 0.0
            for k in range(A.shape[1]):
                aik = A[i, k]
                for j in range(B.shape[1]):
                    C[i, j] += aik * B[k, j]

    return lambda: product(a, b, c), lambda: (c.copy(),)
