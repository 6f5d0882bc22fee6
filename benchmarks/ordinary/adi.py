"""Four Peaceman-Rachford steps of heat in a plate with cold edges: implicit down the columns, then along the rows."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

STEPS, RATE = 4, 0.8


def _inputs(scale: float) -> tuple:
    """Every line has the same matrix, so its pivots are inverted once."""
    n = round(800 * scale**0.5)
    inverses = np.zeros(n)
    for k in range(1, n - 1):
        inverses[k] = 1 / (1 + 2 * RATE - RATE**2 * inverses[k - 1])
    return np.pad(np.random.default_rng(14).random((n - 2, n - 2)), 1), inverses, n


def law_version(scale: float, prepare: Prepare) -> Version:
    heat, inverses, n = _inputs(scale)
    grid = lm.Space((n, n))
    u, v, inverse = lm.Field(grid, np.float64), lm.Field(grid, np.float64), lm.Field(lm.Space(n), np.float64)

    @lm.ordered(grid[1:-1, 1:-1], state=[v])
    def down(i, j):
        v[i, j] = (u[i, j] + RATE * (u[i, j - 1] - 2 * u[i, j] + u[i, j + 1] + v[i - 1, j])) * inverse[i]

    @lm.ordered(grid[-2:0:-1, 1:-1], state=[v])
    def up(i, j):
        v[i, j] += RATE * inverse[i] * v[i + 1, j]

    @lm.ordered(grid[1:-1, 1:-1], state=[u])
    def right(i, j):
        u[i, j] = (v[i, j] + RATE * (v[i - 1, j] - 2 * v[i, j] + v[i + 1, j] + u[i, j - 1])) * inverse[j]

    @lm.ordered(grid[1:-1, -2:0:-1], state=[u])
    def left(i, j):
        u[i, j] += RATE * inverse[j] * u[i, j + 1]

    law = lm.repeat(lm.sequence(down, up, right, left), STEPS)
    prepared = prepare(law, {u: heat, v: lm.allocate(0), inverse: inverses})
    return prepared.run, lambda: (heat,)


def numba_version(scale: float, parallel: bool) -> Version:
    heat, inverses, n = _inputs(scale)
    halfway = np.zeros_like(heat)

    @numba.njit(parallel=parallel)
    def advance(u, v, inverse, bands):
        for _ in range(STEPS):
            for band in numba.prange(bands):  # of columns, so that the inner loop runs along memory
                first, end = 1 + band * (n - 2) // bands, 1 + (band + 1) * (n - 2) // bands
                for i in range(1, n - 1):
                    for j in range(first, end):
                        v[i, j] = (u[i, j] + RATE * (u[i, j - 1] - 2 * u[i, j] + u[i, j + 1] + v[i - 1, j])) * inverse[
                            i
                        ]
                for i in range(n - 2, 0, -1):
                    for j in range(first, end):
                        v[i, j] += RATE * inverse[i] * v[i + 1, j]
            for i in numba.prange(1, n - 1):
                for j in range(1, n - 1):
                    u[i, j] = (v[i, j] + RATE * (v[i - 1, j] - 2 * v[i, j] + v[i + 1, j] + u[i, j - 1])) * inverse[j]
                for j in range(n - 2, 0, -1):
                    u[i, j] += RATE * inverse[j] * u[i, j + 1]

    return lambda: advance(heat, halfway, inverses, numba.get_num_threads() if parallel else 1), lambda: (heat,)
