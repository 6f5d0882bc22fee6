"""The mass and count of a cloud of points in a dense 3-D grid, then the bounding box of the occupied voxels."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version


def _inputs(scale: float) -> tuple:
    n, side, rng = round(700_000 * scale), max(4, round(128 * scale ** (1 / 3))), np.random.default_rng(9)
    return rng.beta(6, 6, (n, 3)) * (0.9, 0.8, 0.7) + 0.05, rng.uniform(0.5, 1.5, n), side


def law_version(scale: float, prepare: Prepare) -> Version:
    positions, masses, side = _inputs(scale)
    points, grid, one = lm.Space(len(masses)), lm.Space((side,) * 3), lm.Space(1)
    x, weight = lm.Field(points, (np.float64, 3)), lm.Field(points, np.float64)
    mass, count = lm.Field(grid, np.float64), lm.Field(grid, np.int32)
    low, high = lm.Field(one, (np.int64, 3)), lm.Field(one, (np.int64, 3))

    @lm.law(points)
    def deposit(p):
        i, j, k = (x[p] * side).astype(np.int32)
        mass[i, j, k] = lm.reduce(weight[p], seed=0)
        count[i, j, k] = lm.reduce(1, seed=0)

    @lm.law(grid)
    def bound(i, j, k):
        if count[i, j, k] > 0:
            low[0] = lm.reduce(np.array([i, j, k]), op=np.minimum, seed=side)
            high[0] = lm.reduce(np.array([i, j, k]), op=np.maximum, seed=-1)

    outputs = {f: lm.allocate() for f in (mass, count, low, high)}
    prepared = prepare(lm.sequence(deposit, bound), {x: positions, weight: masses, **outputs})
    return prepared.run, lambda: tuple(prepared.numpy(f) for f in outputs)


def numba_version(scale: float, parallel: bool) -> Version:
    positions, masses, side = _inputs(scale)
    outputs = np.zeros((side,) * 3), np.zeros((side,) * 3, np.int32), *np.zeros((2, 1, 3), np.int64)

    @numba.njit(parallel=parallel)
    def voxelise(x, weight, mass, count, low, high):
        mass[:], count[:] = 0.0, 0
        for p in range(len(x)):
            a, b, c = int(x[p, 0] * side), int(x[p, 1] * side), int(x[p, 2] * side)
            mass[a, b, c] += weight[p]
            count[a, b, c] += 1
        i0, j0, k0, i1, j1, k1 = side, side, side, -1, -1, -1
        for plane in numba.prange(side):
            i = np.int64(plane)  # prange counts in unsigned integers
            for j in range(side):
                for k in range(side):
                    if count[i, j, k] > 0:
                        i0 = min(i0, i)
                        j0 = min(j0, j)
                        k0 = min(k0, k)
                        i1 = max(i1, i)
                        j1 = max(j1, j)
                        k1 = max(k1, k)
        low[0, 0], low[0, 1], low[0, 2] = i0, j0, k0
        high[0, 0], high[0, 1], high[0, 2] = i1, j1, k1

    return lambda: voxelise(positions, masses, *outputs), lambda: outputs
