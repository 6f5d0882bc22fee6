"""Twenty Jacobi rounds for Poisson's equation, with two insulated walls and two held ones."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

ROUNDS = 20


def _inputs(scale: float) -> tuple:
    n, rng = round(1000 * scale**0.5), np.random.default_rng(10)
    return rng.random((n, n)), rng.normal(0, 0.01, (n, n))


def law_version(scale: float, prepare: Prepare) -> Version:
    guess, source = _inputs(scale)
    grid = lm.Space(guess.shape)
    p, b = lm.Field(grid, np.float64), lm.Field(grid, np.float64)

    @lm.law(grid[1:-1, 1:-1])
    def relax(i, j):
        p[i, j] = 0.25 * (p[i - 1, j] + p[i + 1, j] + p[i, j - 1] + p[i, j + 1] - b[i, j])

    @lm.law(grid[0, :])
    def floor(i, j):
        p[i, j] = p[i + 1, j]

    @lm.law(grid[-1, :])
    def ceiling(i, j):
        p[i, j] = p[i - 1, j]

    prepared = prepare(lm.repeat(lm.sequence(relax, floor, ceiling), ROUNDS), {p: guess, b: source})
    return prepared.run, lambda: (guess,)


def numba_version(scale: float, parallel: bool) -> Version:
    guess, source = _inputs(scale)
    spare, n = guess.copy(), len(guess)

    @numba.njit(parallel=parallel)
    def relax(p, new, b):
        for i in numba.prange(1, n - 1):
            for j in range(1, n - 1):
                new[i, j] = 0.25 * (p[i - 1, j] + p[i + 1, j] + p[i, j - 1] + p[i, j + 1] - b[i, j])
        for j in range(n):
            new[0, j], new[n - 1, j] = new[1, j], new[n - 2, j]

    def run():
        for _ in range(ROUNDS // 2):
            relax(guess, spare, source)
            relax(spare, guess, source)

    return run, lambda: (guess,)
