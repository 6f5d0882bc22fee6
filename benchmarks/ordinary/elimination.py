"""LU factorisation with partial pivoting, in place, by a repeat over the columns."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version


def _inputs(scale: float) -> np.ndarray:
    n = round(400 * scale ** (1 / 3))
    return np.random.default_rng(13).normal(size=(n, n))


def law_version(scale: float, prepare: Prepare) -> Version:
    matrix = _inputs(scale)
    n = len(matrix)
    entries, line, one = lm.Space((n, n)), lm.Space(n), lm.Space(1)
    original, a = lm.Field(entries, np.float64), lm.Field(entries, np.float64)
    column, pivot, pivots = lm.Field(one, np.int32), lm.Field(one, np.int32), lm.Field(line, np.int32)

    @lm.law(entries)
    def load(i, j):
        a[i, j] = original[i, j]

    @lm.law(line)
    def search(i):
        if i >= column[0]:
            pivot[0] = lm.resolve(score=abs(a[i, column[0]]), payload=i, sense="max")

    @lm.law(line)
    def swap(j):
        k, p = column[0], pivot[0]
        if p != k:
            a[k, j], a[p, j] = a[p, j], a[k, j]

    @lm.law(line)
    def divide(i):
        k = column[0]
        if i > k:
            a[i, k] = a[i, k] / a[k, k]

    @lm.law(entries)
    def eliminate(i, j):
        k = column[0]
        if i > k and j > k:
            a[i, j] = a[i, j] - a[i, k] * a[k, j]

    @lm.law(one)
    def advance(_):
        pivots[column[0]] = pivot[0]
        column[0] = (column[0] + 1) % n

    law = lm.sequence(load, lm.repeat(lm.sequence(search, swap, divide, eliminate, advance), n))
    prepared = prepare(
        law, {original: matrix, a: lm.allocate(), column: lm.allocate(0), pivot: lm.allocate(0), pivots: lm.allocate(0)}
    )
    return prepared.run, lambda: (prepared.numpy(a), prepared.numpy(pivots))


def numba_version(scale: float, parallel: bool) -> Version:
    original = _inputs(scale)
    n, a, pivots = len(original), np.zeros_like(original), np.zeros(len(original), np.int32)

    @numba.njit(parallel=parallel)
    def factor(a, pivots):
        for k in range(n):
            p = k
            for i in range(k + 1, n):
                if abs(a[i, k]) > abs(a[p, k]):
                    p = i
            pivots[k] = p
            for j in range(n):
                a[k, j], a[p, j] = a[p, j], a[k, j]
            for i in numba.prange(k + 1, n):
                multiplier = a[i, k] / a[k, k]
                a[i, k] = multiplier
                for j in range(k + 1, n):
                    a[i, j] -= multiplier * a[k, j]

    def run():
        a[:] = original
        factor(a, pivots)

    return run, lambda: (a.copy(), pivots.copy())
