"""Fifty steps of 2-D acoustics in a layered medium, with three time levels, a Ricker source and a line of receivers."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

STEPS = 50


def _inputs(scale: float) -> tuple:
    n = round(620 * scale**0.5)
    courant2 = np.repeat((0.3 + 0.1 * (4 * np.arange(n) // n))[:, None] ** 2, n, axis=1)
    phase = (np.pi * (np.arange(STEPS) - 15) / 15) ** 2
    columns = np.arange(1, n - 1, 4)
    receivers = np.stack([np.full_like(columns, n // 2 - 5), columns], axis=1).astype(np.int32)
    return (courant2, (1 - 2 * phase) * np.exp(-phase), receivers), n


def law_version(scale: float, prepare: Prepare) -> Version:
    inputs, n = _inputs(scale)
    grid, stations = lm.Space((n, n)), lm.Space(len(inputs[2]))
    courant2, previous, current, following = (lm.Field(grid, np.float64) for _ in range(4))
    wavelet, receivers = lm.Field(lm.Space(STEPS), np.float64), lm.Field(stations, (np.int32, 2))
    traces = lm.Field(lm.Space((STEPS, stations.size)), np.float64)

    @lm.law(grid)
    def silence(i, j):
        previous[i, j], current[i, j] = 0.0, 0.0

    @lm.law(lm.interior(grid, 1))
    def propagate(i, j):
        laplacian = current[i - 1, j] + current[i + 1, j] + current[i, j - 1] + current[i, j + 1] - 4 * current[i, j]
        following[i, j] = 2 * current[i, j] - previous[i, j] + courant2[i, j] * laplacian

    @lm.law(grid[n // 2, n // 2])
    def inject(i, j, *, t: int):
        following[i, j] += wavelet[t]

    @lm.law(stations)
    def record(r, *, t: int):
        i, j = receivers[r]
        traces[t, r] = following[i, j]

    bindings = dict(zip((courant2, wavelet, receivers), inputs, strict=True))
    bindings |= {f: lm.allocate(0) for f in (previous, current, following, traces)}
    step = lm.sequence(propagate, inject, record, lm.rotate(previous, current, following))
    prepared = prepare(lm.sequence(silence, lm.repeat(step, STEPS, index="t")), bindings)
    return prepared.run, lambda: (prepared.numpy(current), prepared.numpy(traces))


def numba_version(scale: float, parallel: bool) -> Version:
    (courant2, wavelet, receivers), n = _inputs(scale)
    levels, traces = np.zeros((3, n, n)), np.zeros((STEPS, len(receivers)))

    @numba.njit(parallel=parallel)
    def step(previous, u, following, courant2, source, receivers, trace):
        for i in numba.prange(1, n - 1):
            for j in range(1, n - 1):
                laplacian = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
                following[i, j] = 2 * u[i, j] - previous[i, j] + courant2[i, j] * laplacian
        following[n // 2, n // 2] += source
        for r in range(len(receivers)):
            trace[r] = following[receivers[r, 0], receivers[r, 1]]

    def run():
        levels[:2] = 0
        previous, current, following = levels
        for t in range(STEPS):
            step(previous, current, following, courant2, wavelet[t], receivers, traces[t])
            previous, current, following = current, following, previous

    return run, lambda: (levels[(STEPS + 1) % 3], traces)
