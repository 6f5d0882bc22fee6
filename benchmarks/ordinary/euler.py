"""The 2-D Euler equations on a periodic square by finite volumes, with Rusanov fluxes and a CFL time step."""

import math

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

STEPS, GAMMA, CFL = 5, 1.4, 0.4


def _inputs(scale: float) -> tuple:
    n = round(200 * scale**0.5)
    x, y = (np.indices((n, n)) + 0.5) / n - 0.5
    density, pressure = 1 + 0.2 * np.sin(2 * np.pi * x), 1 + 4 * np.exp(-50 * (x * x + y * y))
    energy = pressure / (GAMMA - 1) + 0.5 * density * (0.3**2 + 0.1**2)
    return np.stack([density, 0.3 * density, 0.1 * density, energy], axis=-1), n, 1 / n


def _primitives(q):
    u, v = q[1] / q[0], q[2] / q[0]
    p = (GAMMA - 1) * (q[3] - 0.5 * q[0] * (u * u + v * v))
    return u, v, p, math.sqrt(GAMMA * p / q[0])


def law_version(scale: float, prepare: Prepare) -> Version:
    state, n, dx = _inputs(scale)
    cells = lm.Space((n, n))
    q, flux_x, flux_y = (lm.Field(cells, (np.float64, 4)) for _ in range(3))
    dt = lm.Field(lm.Space(1), np.float64)

    def physical(s, nx, ny):
        u, v, p, c = _primitives(s)
        w = u if nx else v
        return np.array([s[0] * w, s[1] * w + p * nx, s[2] * w + p * ny, (s[3] + p) * w]), abs(w) + c

    def rusanov(left, right, nx, ny):
        (f, a), (g, b) = physical(left, nx, ny), physical(right, nx, ny)
        return 0.5 * (f + g) - 0.5 * max(a, b) * (right - left)

    @lm.law(cells)
    def time_step(i, j):
        u, v, _, c = _primitives(q[i, j])
        dt[0] = lm.reduce(CFL * dx / (max(abs(u), abs(v)) + c), op=min, seed=math.inf)

    @lm.law(lm.periodic(cells))
    def fluxes(i, j):
        flux_x[i, j] = rusanov(q[i - 1, j], q[i, j], 1, 0)
        flux_y[i, j] = rusanov(q[i, j - 1], q[i, j], 0, 1)

    @lm.law(lm.periodic(cells))
    def update(i, j):
        q[i, j] -= dt[0] / dx * (flux_x[i + 1, j] - flux_x[i, j] + flux_y[i, j + 1] - flux_y[i, j])

    bindings = {q: state, flux_x: lm.temporary(), flux_y: lm.temporary(), dt: lm.allocate(0)}
    prepared = prepare(lm.repeat(lm.sequence(time_step, fluxes, update), STEPS), bindings)
    return prepared.run, lambda: (state,)


def numba_version(scale: float, parallel: bool) -> Version:
    state, n, dx = _inputs(scale)
    faces, primitives = (np.empty_like(state), np.empty_like(state)), numba.njit(_primitives)

    @numba.njit
    def cell(q, i, j):
        return q[i, j, 0], q[i, j, 1], q[i, j, 2], q[i, j, 3]

    @numba.njit
    def physical(s, nx, ny):
        u, v, p, c = primitives(s)
        w = u if nx else v
        return (s[0] * w, s[1] * w + p * nx, s[2] * w + p * ny, (s[3] + p) * w), abs(w) + c

    @numba.njit
    def rusanov(left, right, nx, ny, flux, i, j):
        (f, a), (g, b) = physical(left, nx, ny), physical(right, nx, ny)
        for k in range(4):
            flux[i, j, k] = 0.5 * (f[k] + g[k]) - 0.5 * max(a, b) * (right[k] - left[k])

    @numba.njit(parallel=parallel)
    def step(q, fx, fy):
        dt = math.inf
        for i in numba.prange(n):
            for j in range(n):
                u, v, _, c = primitives(cell(q, i, j))
                dt = min(dt, CFL * dx / (max(abs(u), abs(v)) + c))
        for i in numba.prange(n):
            for j in range(n):
                rusanov(cell(q, i - 1, j), cell(q, i, j), 1, 0, fx, i, j)
                rusanov(cell(q, i, j - 1), cell(q, i, j), 0, 1, fy, i, j)
        for i in numba.prange(n):
            for j in range(n):
                east, north = (i + 1) % n, (j + 1) % n
                for k in range(4):
                    q[i, j, k] -= dt / dx * (fx[east, j, k] - fx[i, j, k] + fy[i, north, k] - fy[i, j, k])

    def run():
        for _ in range(STEPS):
            step(state, *faces)

    return run, lambda: (state,)
