"""Five rounds of Lloyd's k-means: assign each point, then take the sums and counts of each cluster."""

import math

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

ROUNDS, CLUSTERS, FEATURES = 5, 16, 4


def _inputs(scale: float) -> tuple:
    n, rng = round(100_000 * scale), np.random.default_rng(7)
    means = rng.uniform(-5, 5, (CLUSTERS, FEATURES))
    points = means[rng.integers(0, CLUSTERS, n)] + rng.normal(0, 1, (n, FEATURES))
    return points, points[:CLUSTERS].copy()


def law_version(scale: float, prepare: Prepare) -> Version:
    data, guesses = _inputs(scale)
    points, clusters, vector = lm.Space(len(data)), lm.Space(CLUSTERS), (np.float64, FEATURES)
    x, label = lm.Field(points, vector), lm.Field(points, np.int32)
    centre, total, count = lm.Field(clusters, vector), lm.Field(clusters, vector), lm.Field(clusters, np.int64)

    @lm.law(points)
    def assign(p):
        best, nearest = math.inf, 0
        for c in range(CLUSTERS):
            distance = np.sum((x[p] - centre[c]) ** 2)
            if distance < best:
                best, nearest = distance, c
        label[p] = nearest

    @lm.law(points)
    def accumulate(p):
        total[label[p]] = lm.reduce(x[p], seed=0)
        count[label[p]] = lm.reduce(1, seed=0)

    @lm.law(clusters)
    def move(c):
        if count[c] > 0:
            centre[c] = total[c] / count[c]

    bindings = {x: data, centre: guesses, label: lm.allocate(), total: lm.allocate(), count: lm.allocate()}
    prepared = prepare(lm.repeat(lm.sequence(assign, accumulate, move), ROUNDS), bindings)
    return prepared.run, lambda: (guesses, prepared.numpy(label), prepared.numpy(count))


def numba_version(scale: float, parallel: bool) -> Version:
    data, guesses = _inputs(scale)
    labels, totals, counts = np.zeros(len(data), np.int32), np.zeros_like(guesses), np.zeros(CLUSTERS, np.int64)

    @numba.njit(parallel=parallel)
    def lloyd(x, centre, label, total, count):
        for _ in range(ROUNDS):
            for p in numba.prange(len(x)):
                best, nearest = math.inf, 0
                for c in range(CLUSTERS):
                    distance = 0.0
                    for k in range(FEATURES):
                        distance += (x[p, k] - centre[c, k]) ** 2
                    if distance < best:
                        best, nearest = distance, c
                label[p] = nearest
            total[:], count[:] = 0.0, 0
            for p in range(len(x)):
                for k in range(FEATURES):
                    total[label[p], k] += x[p, k]
                count[label[p]] += 1
            for c in range(CLUSTERS):
                if count[c] > 0:
                    for k in range(FEATURES):
                        centre[c, k] = total[c, k] / count[c]

    return lambda: lloyd(data, guesses, labels, totals, counts), lambda: (guesses, labels, counts)
