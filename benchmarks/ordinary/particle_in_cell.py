"""2-D electrostatic particle-in-cell: cloud-in-cell deposit, Jacobi rounds for the potential, the field, and a push."""

import math

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

N, STEPS, ROUNDS, DT = 128, 3, 20, 0.1


def _inputs(scale: float) -> tuple:
    n = round(250_000 * scale)
    rng = np.random.default_rng(16)
    return rng.uniform(0, N, n), rng.uniform(0, N, n), rng.normal(size=n), rng.normal(size=n), N * N / n


def law_version(scale: float, prepare: Prepare) -> Version:
    *state, q = _inputs(scale)
    particles, grid = lm.Space(None), lm.Space((N, N))
    x, y, vx, vy = (lm.Field(particles, np.float64) for _ in range(4))
    rho, phi, E = lm.Field(grid, np.float64), lm.Field(grid, np.float64), lm.Field(grid, (np.float64, 2))

    def corners(p):
        i, j = math.floor(x[p]), math.floor(y[p])
        fx, fy = x[p] - i, y[p] - j
        return [
            ((i + a) % N, (j + b) % N, wx * wy)
            for a, wx in enumerate((1 - fx, fx))
            for b, wy in enumerate((1 - fy, fy))
        ]

    @lm.law(grid)
    def background(i, j):
        rho[i, j] = 1.0

    @lm.law(particles)
    def deposit(p):
        for i, j, w in corners(p):
            rho[i, j] -= q * w

    @lm.law(lm.periodic(grid))
    def relax(i, j):
        phi[i, j] = (phi[i - 1, j] + phi[i + 1, j] + phi[i, j - 1] + phi[i, j + 1] + rho[i, j]) / 4.01

    @lm.law(lm.periodic(grid))
    def field(i, j):
        E[i, j] = (0.5 * (phi[i - 1, j] - phi[i + 1, j]), 0.5 * (phi[i, j - 1] - phi[i, j + 1]))

    @lm.law(particles)
    def push(p):
        ex, ey = sum(w * E[i, j] for i, j, w in corners(p))
        vx[p] -= DT * ex
        vy[p] -= DT * ey
        x[p] = (x[p] + DT * vx[p]) % N
        y[p] = (y[p] + DT * vy[p]) % N

    step = lm.sequence(background, deposit, lm.repeat(relax, ROUNDS), field, push)
    plan = prepare(
        step,
        {**dict(zip((x, y, vx, vy), state, strict=True)), rho: lm.allocate(), phi: lm.allocate(0.0), E: lm.allocate()},
    )

    def run():
        for _ in range(STEPS):
            plan.run()

    return run, lambda: (*(a.copy() for a in state), plan.numpy(phi))


def numba_version(scale: float, parallel: bool) -> Version:
    *state, q = _inputs(scale)
    grids = [np.zeros((N, N)) for _ in range(3)] + [np.zeros((N, N, 2))]

    @numba.njit
    def solve(x, y, rho, phi, new, E):
        rho[:] = 1.0
        for p in range(len(x)):
            i, j = int(x[p]), int(y[p])
            fx, fy = x[p] - i, y[p] - j
            rho[i % N, j % N] -= q * ((1 - fx) * (1 - fy))
            rho[i % N, (j + 1) % N] -= q * ((1 - fx) * fy)
            rho[(i + 1) % N, j % N] -= q * (fx * (1 - fy))
            rho[(i + 1) % N, (j + 1) % N] -= q * (fx * fy)
        for _ in range(ROUNDS):
            for i in range(N):
                for j in range(N):
                    new[i, j] = (
                        phi[i - 1, j] + phi[(i + 1) % N, j] + phi[i, j - 1] + phi[i, (j + 1) % N] + rho[i, j]
                    ) / 4.01
            phi, new = new, phi
        for i in range(N):
            for j in range(N):
                E[i, j, 0] = 0.5 * (phi[i - 1, j] - phi[(i + 1) % N, j])
                E[i, j, 1] = 0.5 * (phi[i, j - 1] - phi[i, (j + 1) % N])

    @numba.njit(parallel=parallel)
    def push(x, y, vx, vy, E):
        for p in numba.prange(len(x)):
            i, j = int(x[p]), int(y[p])
            fx, fy = x[p] - i, y[p] - j
            i0, i1, j0, j1 = i % N, (i + 1) % N, j % N, (j + 1) % N
            a, b, c, d = (1 - fx) * (1 - fy), (1 - fx) * fy, fx * (1 - fy), fx * fy
            vx[p] -= DT * (a * E[i0, j0, 0] + b * E[i0, j1, 0] + c * E[i1, j0, 0] + d * E[i1, j1, 0])
            vy[p] -= DT * (a * E[i0, j0, 1] + b * E[i0, j1, 1] + c * E[i1, j0, 1] + d * E[i1, j1, 1])
            x[p] = (x[p] + DT * vx[p]) % N
            y[p] = (y[p] + DT * vy[p]) % N

    def run():
        for _ in range(STEPS):
            solve(state[0], state[1], *grids)
            push(*state, grids[3])

    return run, lambda: (*(a.copy() for a in state), grids[1].copy())
