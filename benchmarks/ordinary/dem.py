"""Soft spheres in an open box: a cell list rebuilt each step, contact forces, and compaction of those that leave."""

import itertools

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

STEPS, DT, DIAMETER, STIFFNESS, DAMPING, GRAVITY = 4, 0.01, 1.0, 200.0, 0.5, 1.0


def _inputs(scale: float) -> tuple:
    side, rng = max(3, round(24 * scale ** (1 / 3))), np.random.default_rng(1)
    sites = rng.permutation(np.indices((side,) * 3).reshape(3, -1).T)
    return sites + rng.uniform(0.01, 0.99, sites.shape), rng.normal(0, 1, sites.shape), side


def law_version(scale: float, prepare: Prepare) -> Version:
    positions, velocities, side = _inputs(scale)
    spheres, cells, one = lm.Space(len(positions)), lm.Space((side,) * 3), lm.Space(1)
    x0, v0, x, v, force = (lm.Field(spheres, (np.float64, 3)) for _ in range(5))
    alive = lm.Field(one, np.int32)
    members = lm.Collection(np.int32, capacity=spheres.size, groups=cells)
    staying = lm.Collection(np.int32, capacity=spheres.size)

    @lm.law(spheres)
    def start(p):
        x[p], v[p] = x0[p], v0[p]
        alive[0] = lm.reduce(1, seed=0)

    @lm.law(spheres, prefix=alive)
    def sort(p):
        members.append(p, group=(int(x[p][0]), int(x[p][1]), int(x[p][2])))

    @lm.law(spheres, prefix=alive)
    def collide(p):
        i, j, k = x[p].astype(np.int32)
        f = np.array([0.0, 0.0, -GRAVITY])
        for a, b, c in itertools.product((i - 1, i, i + 1), (j - 1, j, j + 1), (k - 1, k, k + 1)):
            if 0 <= a < side and 0 <= b < side and 0 <= c < side:
                for q in members[a, b, c]:
                    d = x[p] - x[q]
                    if q != p and d @ d < DIAMETER**2:
                        r = np.sqrt(d @ d)
                        f += (STIFFNESS * (DIAMETER - r) - DAMPING * ((v[p] - v[q]) @ d) / r) / r * d
        force[p] = f

    @lm.law(spheres, prefix=alive)
    def move(p):
        v[p] += DT * force[p]
        x[p] += DT * v[p]
        if all(0 <= c < side for c in x[p]):
            staying.append(p)

    @lm.law(spheres, prefix=lm.count(staying))
    def compact(p):
        q = staying.records[p]
        x[p], v[p] = x[q], v[q]
        alive[0] = lm.reduce(1, seed=0)

    owned = {f: lm.allocate(0) for f in (x, v, force, alive)} | {members: lm.allocate(), staying: lm.allocate()}
    steps = lm.repeat(lm.sequence(sort, collide, move, compact), STEPS)
    prepared = prepare(lm.sequence(start, steps), {x0: positions, v0: velocities, **owned})
    return prepared.run, lambda: tuple(prepared.numpy(f)[: prepared.numpy(alive)[0]] for f in (x, v))


def numba_version(scale: float, parallel: bool) -> Version:
    x0, v0, side = _inputs(scale)
    x, v, force, alive = x0.copy(), v0.copy(), np.zeros_like(x0), np.zeros(1, np.int32)
    head, following = np.empty((side,) * 3, np.int32), np.empty(len(x), np.int32)

    @numba.njit(parallel=parallel)
    def step(x, v, force, head, following, n):
        head[:] = -1
        for p in range(n - 1, -1, -1):
            i, j, k = int(x[p, 0]), int(x[p, 1]), int(x[p, 2])
            following[p], head[i, j, k] = head[i, j, k], p
        for p in numba.prange(n):
            i, j, k = int(x[p, 0]), int(x[p, 1]), int(x[p, 2])
            fx, fy, fz = 0.0, 0.0, -GRAVITY
            for a in range(max(i - 1, 0), min(i + 2, side)):
                for b in range(max(j - 1, 0), min(j + 2, side)):
                    for c in range(max(k - 1, 0), min(k + 2, side)):
                        q = head[a, b, c]
                        while q >= 0:
                            dx, dy, dz = x[p, 0] - x[q, 0], x[p, 1] - x[q, 1], x[p, 2] - x[q, 2]
                            r2 = dx * dx + dy * dy + dz * dz
                            if q != p and r2 < DIAMETER**2:
                                r = np.sqrt(r2)
                                rate = (v[p, 0] - v[q, 0]) * dx + (v[p, 1] - v[q, 1]) * dy + (v[p, 2] - v[q, 2]) * dz
                                s = (STIFFNESS * (DIAMETER - r) - DAMPING * rate / r) / r
                                fx, fy, fz = fx + s * dx, fy + s * dy, fz + s * dz
                            q = following[q]
            force[p, 0], force[p, 1], force[p, 2] = fx, fy, fz
        for p in numba.prange(n):
            for c in range(3):
                v[p, c] += DT * force[p, c]
                x[p, c] += DT * v[p, c]
        kept = 0
        for p in range(n):
            if 0 <= x[p, 0] < side and 0 <= x[p, 1] < side and 0 <= x[p, 2] < side:
                for c in range(3):
                    x[kept, c], v[kept, c] = x[p, c], v[p, c]
                kept += 1
        return kept

    def run():
        x[:], v[:], alive[0] = x0, v0, len(x0)
        for _ in range(STEPS):
            alive[0] = step(x, v, force, head, following, int(alive[0]))

    return run, lambda: (x[: alive[0]], v[: alive[0]])
