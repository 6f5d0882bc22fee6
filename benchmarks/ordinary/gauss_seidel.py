"""Five Gauss-Seidel sweeps for Poisson's equation, in place and in row-major order."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

SWEEPS = 5


def _inputs(scale: float) -> tuple:
    n, rng = round(1000 * scale**0.5), np.random.default_rng(13)
    return rng.random((n, n)), rng.normal(0, 0.01, (n, n))


def _relax(u, b, i, j):
    u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - b[i, j])


def law_version(scale: float, prepare: Prepare) -> Version:
    guess, source = _inputs(scale)
    grid = lm.Space(guess.shape)
    u, b = lm.Field(grid, np.float64), lm.Field(grid, np.float64)

    @lm.ordered(grid[1:-1, 1:-1], state=[u])
    def sweep(i, j):
        _relax(u, b, i, j)

    prepared = prepare(lm.repeat(sweep, SWEEPS), {u: guess, b: source})
    return prepared.run, lambda: (guess,)


def numba_version(scale: float, parallel: bool) -> Version:
    guess, source = _inputs(scale)
    relax, n = numba.njit(_relax, inline="always"), len(guess)

    @numba.njit
    def by_rows(u, b):
        for _ in range(SWEEPS):
            for i in range(1, n - 1):
                for j in range(1, n - 1):
                    relax(u, b, i, j)

    @numba.njit(parallel=True)
    def by_diagonals(u, b):
        for _ in range(SWEEPS):
            for diagonal in range(2, 2 * n - 3):
                for i in numba.prange(max(1, diagonal - n + 2), min(diagonal, n - 1)):
                    relax(u, b, i, diagonal - i)

    return lambda: (by_diagonals if parallel else by_rows)(guess, source), lambda: (guess,)
