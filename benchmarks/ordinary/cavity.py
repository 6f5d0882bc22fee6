"""A lid-driven cavity by projection: a tentative velocity, Jacobi rounds for the pressure, and a correction."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

STEPS, ROUNDS, VISCOSITY, DT = 4, 20, 0.1, 0.2


def _inputs(scale: float) -> tuple:
    """In units of a cell. The fluid starts stirred, since a front that spreads into rest would time subnormals."""
    n = round(400 * scale**0.5)
    u, v = (np.pad(a, 1) for a in np.random.default_rng(11).normal(0, 0.01, (2, n - 2, n - 2)))
    u[-1] = 1
    return u, v, np.zeros((n, n))


def _around(a, i, j):
    return a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]


def _slope(a, i, j):
    return 0.5 * (a[i, j + 1] - a[i, j - 1]), 0.5 * (a[i + 1, j] - a[i - 1, j])


def law_version(scale: float, prepare: Prepare) -> Version:
    state = _inputs(scale)
    grid = lm.Space(state[0].shape)
    u, v, p, b = (lm.Field(grid, np.float64) for _ in range(4))
    inside = lm.interior(grid, 1)

    def moved(a, i, j):
        x, y = _slope(a, i, j)
        return a[i, j] + DT * (VISCOSITY * (_around(a, i, j) - 4 * a[i, j]) - u[i, j] * x - v[i, j] * y)

    @lm.law(inside)
    def predict(i, j):
        u[i, j], v[i, j] = moved(u, i, j), moved(v, i, j)

    @lm.law(inside)
    def diverge(i, j):
        b[i, j] = (_slope(u, i, j)[0] + _slope(v, i, j)[1]) / DT

    @lm.law(inside)
    def relax(i, j):
        p[i, j] = 0.25 * (_around(p, i, j) - b[i, j])

    def wall(part, di, dj):
        @lm.law(part)
        def mirror(i, j):
            p[i, j] = p[i + di, j + dj]

        return mirror

    @lm.law(inside)
    def project(i, j):
        x, y = _slope(p, i, j)
        u[i, j] -= DT * x
        v[i, j] -= DT * y

    pressure = lm.sequence(relax, wall(grid[:, 0], 0, 1), wall(grid[:, -1], 0, -1), wall(grid[0, :], 1, 0))
    step = lm.sequence(predict, diverge, lm.repeat(pressure, ROUNDS), project)
    prepared = prepare(lm.repeat(step, STEPS), {u: state[0], v: state[1], p: state[2], b: lm.allocate(0)})
    return prepared.run, lambda: state


def numba_version(scale: float, parallel: bool) -> Version:
    state = _inputs(scale)
    spares, source, n = [a.copy() for a in state], np.zeros_like(state[0]), len(state[0])
    around, slope = numba.njit(_around), numba.njit(_slope)

    @numba.njit
    def moved(a, u, v, i, j):
        x, y = slope(a, i, j)
        return a[i, j] + DT * (VISCOSITY * (around(a, i, j) - 4 * a[i, j]) - u[i, j] * x - v[i, j] * y)

    @numba.njit(parallel=parallel)
    def relax(p, new, b):
        for i in numba.prange(1, n - 1):
            for j in range(1, n - 1):
                new[i, j] = 0.25 * (around(p, i, j) - b[i, j])
            new[i, 0], new[i, n - 1] = new[i, 1], new[i, n - 2]
        for j in range(n):
            new[0, j] = new[1, j]

    @numba.njit(parallel=parallel)
    def step(u, v, p, next_u, next_v, next_p, b):
        for i in numba.prange(1, n - 1):
            for j in range(1, n - 1):
                next_u[i, j], next_v[i, j] = moved(u, u, v, i, j), moved(v, u, v, i, j)
        for i in numba.prange(1, n - 1):
            for j in range(1, n - 1):
                b[i, j] = (slope(next_u, i, j)[0] + slope(next_v, i, j)[1]) / DT
        for _ in range(ROUNDS // 2):
            relax(p, next_p, b)
            relax(next_p, p, b)
        for i in numba.prange(1, n - 1):
            for j in range(1, n - 1):
                x, y = slope(p, i, j)
                u[i, j], v[i, j] = next_u[i, j] - DT * x, next_v[i, j] - DT * y

    def run():
        for _ in range(STEPS):
            step(*state, *spares, source)

    return run, lambda: state
