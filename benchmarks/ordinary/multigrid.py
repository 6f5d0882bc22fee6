"""One V-cycle for Poisson's equation in 2-D, with red-black Gauss-Seidel, down to a grid of 4x4 intervals."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

SWEEPS, COARSEST_SWEEPS = 2, 10


def _inputs(scale: float) -> tuple:
    """The sides are powers of two, so the number of points follows `scale` to the nearest power of four."""
    n = 2 ** max(3, round(10 + np.log2(scale) / 2))
    sizes = [n >> k for k in range(n.bit_length() - 2)]
    u, f, r = ([np.zeros((m + 1, m + 1)) for m in sizes] for _ in range(3))
    f[0][1:-1, 1:-1] = np.random.default_rng(5).uniform(0, 1, (n - 1, n - 1))
    return sizes, u, f, r


def _around(a, i, j):
    return a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]


def _corners(a, i, j):
    return a[i - 1, j - 1] + a[i - 1, j + 1] + a[i + 1, j - 1] + a[i + 1, j + 1]


def _bilinear(e, i, j):
    a, b, c, d = i // 2, (i + 1) // 2, j // 2, (j + 1) // 2
    return 0.25 * (e[a, c] + e[a, d] + e[b, c] + e[b, d])


def law_version(scale: float, prepare: Prepare) -> Version:
    sizes, *arrays = _inputs(scale)
    grids = [lm.Space((m + 1, m + 1)) for m in sizes]
    us, fs, rs = fields = [[lm.Field(grid, np.float64) for grid in grids] for _ in range(3)]

    def cycle(level):
        inside, u, f, r, h2 = lm.interior(grids[level], 1), us[level], fs[level], rs[level], 1 / sizes[level] ** 2

        def relax(colour):
            @lm.law(inside)
            def half_sweep(i, j):
                if (i + j) % 2 == colour:
                    u[i, j] = 0.25 * (_around(u, i, j) + h2 * f[i, j])

            return half_sweep

        sweep = lm.sequence(relax(0), relax(1))
        if sizes[level] == 4:
            return lm.repeat(sweep, COARSEST_SWEEPS)
        coarse_u, coarse_f = us[level + 1], fs[level + 1]

        @lm.law(inside)
        def residual(i, j):
            r[i, j] = f[i, j] + (_around(u, i, j) - 4 * u[i, j]) / h2

        @lm.law(lm.interior(grids[level + 1], 1))
        def restrict(i, j):
            coarse_f[i, j] = (4 * r[2 * i, 2 * j] + 2 * _around(r, 2 * i, 2 * j) + _corners(r, 2 * i, 2 * j)) / 16
            coarse_u[i, j] = 0.0

        @lm.law(inside)
        def correct(i, j):
            u[i, j] += _bilinear(coarse_u, i, j)

        smooth = lm.repeat(sweep, SWEEPS)
        return lm.sequence(smooth, residual, restrict, cycle(level + 1), correct, smooth)

    prepared = prepare(cycle(0), dict(zip(sum(fields, []), sum(arrays, []), strict=True)))
    return prepared.run, lambda: (arrays[0][0],)


def numba_version(scale: float, parallel: bool) -> Version:
    sizes, us, fs, rs = _inputs(scale)
    around, corners, bilinear = map(numba.njit, (_around, _corners, _bilinear))

    @numba.njit(parallel=parallel)
    def smooth(u, f, h2, sweeps):
        for half in range(2 * sweeps):
            for i in numba.prange(1, len(u) - 1):
                for j in range(1 + (i + 1 + half) % 2, len(u) - 1, 2):
                    u[i, j] = 0.25 * (around(u, i, j) + h2 * f[i, j])

    @numba.njit(parallel=parallel)
    def descend(u, f, r, h2, coarse_u, coarse_f):
        for i in numba.prange(1, len(u) - 1):
            for j in range(1, len(u) - 1):
                r[i, j] = f[i, j] + (around(u, i, j) - 4 * u[i, j]) / h2
        for i in numba.prange(1, len(coarse_u) - 1):
            for j in range(1, len(coarse_u) - 1):
                coarse_f[i, j] = (4 * r[2 * i, 2 * j] + 2 * around(r, 2 * i, 2 * j) + corners(r, 2 * i, 2 * j)) / 16
                coarse_u[i, j] = 0.0

    @numba.njit(parallel=parallel)
    def correct(u, coarse_u):
        for i in numba.prange(1, len(u) - 1):
            for j in range(1, len(u) - 1):
                u[i, j] += bilinear(coarse_u, i, j)

    def cycle(level=0):
        u, f, h2 = us[level], fs[level], 1 / sizes[level] ** 2
        if sizes[level] == 4:
            return smooth(u, f, h2, COARSEST_SWEEPS)
        smooth(u, f, h2, SWEEPS)
        descend(u, f, rs[level], h2, us[level + 1], fs[level + 1])
        cycle(level + 1)
        correct(u, us[level + 1])
        return smooth(u, f, h2, SWEEPS)

    return cycle, lambda: (us[0],)
