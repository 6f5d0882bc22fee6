"""Monte Carlo neutrons in a slab, with a counter-based generator and a flux tally at each collision."""

import itertools
import math

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

WIDTH, TOTAL, ABSORPTION, BINS = 10.0, 1.0, 0.1, 100
REFLECTED, TRANSMITTED, ABSORBED = 0, 1, 2


def _uniform(neutron, counter):
    """SplitMix64 of the pair, in (0, 1]."""
    z = ((np.uint64(neutron) << np.uint64(32)) + np.uint64(counter + 1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z = z ^ (z >> np.uint64(31))
    return (np.float64(z >> np.uint64(11)) + 1.0) / 9007199254740992.0


def law_version(scale: float, prepare: Prepare) -> Version:
    neutrons, bins, outcomes = lm.Space(round(80_000 * scale)), lm.Space(BINS), lm.Space(3)
    flux, fates = lm.Field(bins, np.float64), lm.Field(outcomes, np.int64)

    @lm.law(neutrons)
    def follow(n):
        x, mu, fate = 0.0, 1.0, ABSORBED
        for k in itertools.count():
            x -= mu * math.log(_uniform(n, 3 * k)) / TOTAL
            if x < 0 or x >= WIDTH:
                fate = REFLECTED if x < 0 else TRANSMITTED
                break
            flux[int(x / WIDTH * BINS)] = lm.reduce(1 / TOTAL, seed=0)
            if _uniform(n, 3 * k + 1) < ABSORPTION / TOTAL:
                break
            mu = 2 * _uniform(n, 3 * k + 2) - 1
        fates[fate] = lm.reduce(1, seed=0)

    prepared = prepare(follow, {flux: lm.allocate(0), fates: lm.allocate(0)})
    return prepared.run, lambda: (prepared.numpy(flux), prepared.numpy(fates))


def numba_version(scale: float, parallel: bool) -> Version:
    count, uniform, out = round(80_000 * scale), numba.njit(_uniform), []

    @numba.njit(parallel=parallel)
    def follow(count, batches):
        flux, fates = np.zeros((batches, BINS)), np.zeros((batches, 3), np.int64)  # a tally for each thread
        for b in numba.prange(batches):
            for n in range(b * count // batches, (b + 1) * count // batches):
                x, mu, fate, k = 0.0, 1.0, ABSORBED, 0
                while True:
                    x -= mu * math.log(uniform(n, 3 * k)) / TOTAL
                    if x < 0 or x >= WIDTH:
                        fate = REFLECTED if x < 0 else TRANSMITTED
                        break
                    flux[b, int(x / WIDTH * BINS)] += 1 / TOTAL
                    if uniform(n, 3 * k + 1) < ABSORPTION / TOTAL:
                        break
                    mu, k = 2 * uniform(n, 3 * k + 2) - 1, k + 1
                fates[b, fate] += 1
        return flux, fates

    def run():
        out[:] = [tally.sum(axis=0) for tally in follow(count, numba.get_num_threads() if parallel else 1)]

    return run, lambda: tuple(out)
