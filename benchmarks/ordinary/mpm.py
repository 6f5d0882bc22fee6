"""A swirling block of fluid by 2-D MLS-MPM: particle to grid, grid update, grid to particle."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

STEPS, MODULUS, GRAVITY = 4, 400.0, 9.8


def _inputs(scale: float) -> tuple:
    n, side, rng = round(35_000 * scale), max(16, round(150 * scale**0.5)), np.random.default_rng(2)
    x = rng.uniform(0.2, 0.8, (n, 2))
    v = (x[:, ::-1] - 0.5) * (-1, 1)
    return (x, v, np.zeros((n, 2, 2)), np.ones(n)), side, 1 / side, 0.002 / side, 0.36 / n


def _weights(f):
    return 0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2


def law_version(scale: float, prepare: Prepare) -> Version:
    state, side, dx, dt, mass = _inputs(scale)
    particles, grid = lm.Space(len(state[0])), lm.Space((side, side))
    x, v, affine = (lm.Field(particles, (np.float64, shape)) for shape in (2, 2, (2, 2)))
    volume = lm.Field(particles, np.float64)
    grid_m, grid_v = lm.Field(grid, np.float64), lm.Field(grid, (np.float64, 2))

    def nodes(p):
        base = (x[p] / dx - 0.5).astype(np.int32)
        f = x[p] / dx - base
        w = _weights(f)
        return [(base[0] + a, base[1] + b, w[a][0] * w[b][1], (np.array([a, b]) - f) * dx) for a, b in np.ndindex(3, 3)]

    @lm.law(particles)
    def to_grid(p):
        stress = -dt * 4 * MODULUS * mass * (volume[p] - 1) / dx**2
        q = stress * np.eye(2) + mass * affine[p]
        for i, j, weight, offset in nodes(p):
            grid_v[i, j] = lm.reduce(weight * (mass * v[p] + q @ offset), seed=0)
            grid_m[i, j] = lm.reduce(weight * mass, seed=0)

    @lm.law(grid)
    def update(i, j):
        if grid_m[i, j] > 0:
            vx, vy = grid_v[i, j] / grid_m[i, j]
            vy -= dt * GRAVITY
            if (i < 3 and vx < 0) or (i > side - 4 and vx > 0):
                vx = 0.0
            if (j < 3 and vy < 0) or (j > side - 4 and vy > 0):
                vy = 0.0
            grid_v[i, j] = np.array([vx, vy])

    @lm.law(particles)
    def to_particles(p):
        velocity, c = np.zeros(2), np.zeros((2, 2))
        for i, j, weight, offset in nodes(p):
            velocity += weight * grid_v[i, j]
            c += 4 / dx**2 * weight * np.outer(grid_v[i, j], offset)
        x[p], v[p], affine[p] = x[p] + dt * velocity, velocity, c
        volume[p] *= 1 + dt * np.trace(c)

    bindings = dict(zip((x, v, affine, volume), state, strict=True)) | {grid_m: lm.allocate(0), grid_v: lm.allocate(0)}
    prepared = prepare(lm.repeat(lm.sequence(to_grid, update, to_particles), STEPS), bindings)
    return prepared.run, lambda: state


def numba_version(scale: float, parallel: bool) -> Version:
    state, side, dx, dt, mass = _inputs(scale)
    grids, weights = (np.zeros((side, side)), np.zeros((side, side, 2))), numba.njit(_weights)

    @numba.njit(parallel=parallel)
    def advance(x, v, affine, volume, grid_m, grid_v):
        for _ in range(STEPS):
            grid_m[:], grid_v[:] = 0.0, 0.0
            for p in range(len(x)):
                i, j = int(x[p, 0] / dx - 0.5), int(x[p, 1] / dx - 0.5)
                fx, fy = x[p, 0] / dx - i, x[p, 1] / dx - j
                wx, wy = weights(fx), weights(fy)
                stress = -dt * 4 * MODULUS * mass * (volume[p] - 1) / dx**2
                qxx, qxy = stress + mass * affine[p, 0, 0], mass * affine[p, 0, 1]
                qyx, qyy = mass * affine[p, 1, 0], stress + mass * affine[p, 1, 1]
                for a in range(3):
                    for b in range(3):
                        weight, ox, oy = wx[a] * wy[b], (a - fx) * dx, (b - fy) * dx
                        grid_v[i + a, j + b, 0] += weight * (mass * v[p, 0] + (qxx * ox + qxy * oy))
                        grid_v[i + a, j + b, 1] += weight * (mass * v[p, 1] + (qyx * ox + qyy * oy))
                        grid_m[i + a, j + b] += weight * mass
            for r in numba.prange(side):
                for s in range(side):
                    if grid_m[r, s] > 0:
                        vx, vy = grid_v[r, s, 0] / grid_m[r, s], grid_v[r, s, 1] / grid_m[r, s] - dt * GRAVITY
                        grid_v[r, s, 0] = 0.0 if (r < 3 and vx < 0) or (r > side - 4 and vx > 0) else vx
                        grid_v[r, s, 1] = 0.0 if (s < 3 and vy < 0) or (s > side - 4 and vy > 0) else vy
            for p in numba.prange(len(x)):
                i, j = int(x[p, 0] / dx - 0.5), int(x[p, 1] / dx - 0.5)
                fx, fy = x[p, 0] / dx - i, x[p, 1] / dx - j
                wx, wy = weights(fx), weights(fy)
                vx = vy = cxx = cxy = cyx = cyy = 0.0
                for a in range(3):
                    for b in range(3):
                        weight, ox, oy = wx[a] * wy[b], (a - fx) * dx, (b - fy) * dx
                        gx, gy, k = grid_v[i + a, j + b, 0], grid_v[i + a, j + b, 1], 4 / dx**2 * weight
                        vx, cxx, cxy = vx + weight * gx, cxx + k * (gx * ox), cxy + k * (gx * oy)
                        vy, cyx, cyy = vy + weight * gy, cyx + k * (gy * ox), cyy + k * (gy * oy)
                x[p, 0], x[p, 1], v[p, 0], v[p, 1] = x[p, 0] + dt * vx, x[p, 1] + dt * vy, vx, vy
                affine[p, 0, 0], affine[p, 0, 1], affine[p, 1, 0], affine[p, 1, 1] = cxx, cxy, cyx, cyy
                volume[p] *= 1 + dt * (cxx + cyy)

    return lambda: advance(*state, *grids), lambda: state
