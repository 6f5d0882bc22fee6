"""The largest of some speeds, then their histogram in bins that reach up to it."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

BINS = 64


def _inputs(scale: float) -> np.ndarray:
    return np.random.default_rng(15).rayleigh(1, round(5_000_000 * scale))


def law_version(scale: float, prepare: Prepare) -> Version:
    speeds = _inputs(scale)
    samples = lm.Space(len(speeds))
    speed, top = lm.Field(samples, np.float64), lm.Field(lm.Space(1), np.float64)
    count = lm.Field(lm.Space(BINS), np.int64)

    @lm.law(samples)
    def largest(i):
        top[0] = lm.reduce(speed[i], op=max, seed=0)

    @lm.law(samples)
    def tally(i):
        count[min(int(speed[i] / top[0] * BINS), BINS - 1)] = lm.reduce(1, seed=0)

    prepared = prepare(lm.sequence(largest, tally), {speed: speeds, top: lm.allocate(), count: lm.allocate()})
    return prepared.run, lambda: (prepared.numpy(count),)


def numba_version(scale: float, parallel: bool) -> Version:
    speeds, counts = _inputs(scale), np.zeros(BINS, np.int64)

    @numba.njit(parallel=parallel)
    def histogram(speed, batches):
        top, n = 0.0, len(speed)
        for i in numba.prange(n):
            top = max(top, speed[i])
        count = np.zeros((batches, BINS), np.int64)  # a tally for each thread
        for b in numba.prange(batches):
            for i in range(b * n // batches, (b + 1) * n // batches):
                count[b, min(int(speed[i] / top * BINS), BINS - 1)] += 1
        return count

    def run():
        histogram(speeds, numba.get_num_threads() if parallel else 1).sum(axis=0, out=counts)

    return run, lambda: (counts,)
