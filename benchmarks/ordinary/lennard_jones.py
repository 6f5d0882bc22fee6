"""Lennard-Jones dynamics in a periodic box, with cell lists rebuilt at each leapfrog step."""

import itertools

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

STEPS, DT, CUT, SPACING = 2, 0.004, 2.5, 1.1


def _inputs(scale: float) -> tuple:
    side = max(7, round(18 * scale ** (1 / 3)))
    rng = np.random.default_rng(14)
    x = (np.indices((side,) * 3).reshape(3, -1).T + 0.5) * SPACING
    x = np.ascontiguousarray(x + rng.uniform(-0.05, 0.05, x.shape))
    return x, rng.normal(0, 0.8, x.shape), side * SPACING, int(side * SPACING / CUT)


def law_version(scale: float, prepare: Prepare) -> Version:
    x0, v0, box, nc = _inputs(scale)
    atoms, cells = lm.Space(len(x0)), lm.Space((nc, nc, nc))
    pos, vel, force = (lm.Field(atoms, (np.float64, 3)) for _ in range(3))
    members = lm.Collection(np.int32, capacity=atoms.size, groups=cells)

    def cell_of(p):
        return (p / box * nc).astype(np.int32) % nc

    @lm.law(atoms)
    def sort(i):
        cx, cy, cz = cell_of(pos[i])
        members.append(i, group=(cx, cy, cz))

    @lm.law(atoms)
    def forces(i):
        cx, cy, cz = cell_of(pos[i])
        f = np.zeros(3)
        for a, b, c in itertools.product((-1, 0, 1), repeat=3):
            for j in members[(cx + a) % nc, (cy + b) % nc, (cz + c) % nc]:
                if j != i:
                    d = pos[i] - pos[j]
                    d -= box * np.rint(d / box)
                    r2 = d @ d
                    if r2 < CUT**2:
                        s6 = 1 / (r2 * r2 * r2)
                        f += 24 * s6 * (2 * s6 - 1) / r2 * d
        force[i] = f

    @lm.law(atoms)
    def move(i):
        vel[i] += DT * force[i]
        pos[i] = (pos[i] + DT * vel[i]) % box

    md = prepare(
        lm.repeat(lm.sequence(sort, forces, move), STEPS),
        {pos: lm.allocate(x0), vel: lm.allocate(v0), force: lm.allocate(), members: lm.allocate()},
    )
    return md.run, lambda: (md.numpy(pos), md.numpy(vel))


def numba_version(scale: float, parallel: bool) -> Version:
    x, v, box, nc = _inputs(scale)

    @numba.njit(parallel=parallel)
    def step(pos, vel):
        n = len(pos)
        cell, start, order = np.empty(n, np.int64), np.zeros(nc**3 + 1, np.int64), np.empty(n, np.int32)
        for i in range(n):
            cell[i] = (int(pos[i, 0] / box * nc) % nc * nc + int(pos[i, 1] / box * nc) % nc) * nc + int(
                pos[i, 2] / box * nc
            ) % nc
            start[cell[i] + 1] += 1
        start = np.cumsum(start)
        fill = start.copy()
        for i in range(n):
            order[fill[cell[i]]] = i
            fill[cell[i]] += 1
        for i in numba.prange(n):
            cx, cy, cz = cell[i] // (nc * nc), cell[i] // nc % nc, cell[i] % nc
            fx = fy = fz = 0.0
            for a in range(-1, 2):
                for b in range(-1, 2):
                    for c in range(-1, 2):
                        g = ((cx + a) % nc * nc + (cy + b) % nc) * nc + (cz + c) % nc
                        for k in range(start[g], start[g + 1]):
                            j = order[k]
                            if j != i:
                                dx, dy, dz = pos[i, 0] - pos[j, 0], pos[i, 1] - pos[j, 1], pos[i, 2] - pos[j, 2]
                                dx -= box * np.rint(dx / box)
                                dy -= box * np.rint(dy / box)
                                dz -= box * np.rint(dz / box)
                                r2 = dx * dx + dy * dy + dz * dz
                                if r2 < CUT**2:
                                    s6 = 1 / (r2 * r2 * r2)
                                    s = 24 * s6 * (2 * s6 - 1) / r2
                                    fx += s * dx
                                    fy += s * dy
                                    fz += s * dz
            vel[i, 0] += DT * fx
            vel[i, 1] += DT * fy
            vel[i, 2] += DT * fz
        for i in numba.prange(n):
            for a in range(3):
                pos[i, a] = (pos[i, a] + DT * vel[i, a]) % box

    def run():
        for _ in range(STEPS):
            step(x, v)

    return run, lambda: (x.copy(), v.copy())
