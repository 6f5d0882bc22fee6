"""Forty steps of Maxwell's equations on a 2-D Yee grid in a metal box, with a dielectric slab and a point source."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

STEPS, COURANT = 40, 0.5


def _inputs(scale: float) -> tuple:
    """The field starts as noise, since a front that spreads into rest would time subnormals."""
    n = round(700 * scale**0.5)
    ez, permittivity = np.pad(np.random.default_rng(12).normal(0, 0.01, (n - 2, n - 2)), 1), np.ones((n, n))
    permittivity[n // 4 : n // 3] = 4
    state = ez, np.zeros((n, n - 1)), np.zeros((n - 1, n))
    return state, COURANT / permittivity, np.sin(2 * np.pi * np.arange(STEPS) / 20), n


def law_version(scale: float, prepare: Prepare) -> Version:
    state, medium, signal, n = _inputs(scale)
    ez, hx, hy, gain, source = (lm.Field(lm.Space(a.shape), np.float64) for a in (*state, medium, signal))

    @lm.law(hx.space)
    def along(i, j):
        hx[i, j] -= COURANT * (ez[i, j + 1] - ez[i, j])

    @lm.law(hy.space)
    def across(i, j):
        hy[i, j] += COURANT * (ez[i + 1, j] - ez[i, j])

    @lm.law(ez.space[1:-1, 1:-1])
    def electric(i, j):
        ez[i, j] += gain[i, j] * (hy[i, j] - hy[i - 1, j] - hx[i, j] + hx[i, j - 1])

    @lm.law(ez.space[n // 2, n // 2])
    def drive(i, j, *, t: int):
        ez[i, j] += source[t]

    law = lm.repeat(lm.sequence(along, across, electric, drive), STEPS, index="t")
    prepared = prepare(law, {ez: state[0], hx: state[1], hy: state[2], gain: medium, source: signal})
    return prepared.run, lambda: state


def numba_version(scale: float, parallel: bool) -> Version:
    state, medium, signal, n = _inputs(scale)

    @numba.njit(parallel=parallel)
    def advance(ez, hx, hy, gain, source):
        for t in range(STEPS):
            for i in numba.prange(n):
                for j in range(n - 1):
                    hx[i, j] -= COURANT * (ez[i, j + 1] - ez[i, j])
            for i in numba.prange(n - 1):
                for j in range(n):
                    hy[i, j] += COURANT * (ez[i + 1, j] - ez[i, j])
            for i in numba.prange(1, n - 1):
                for j in range(1, n - 1):
                    ez[i, j] += gain[i, j] * (hy[i, j] - hy[i - 1, j] - hx[i, j] + hx[i, j - 1])
            ez[n // 2, n // 2] += source[t]

    return lambda: advance(*state, medium, signal), lambda: state
