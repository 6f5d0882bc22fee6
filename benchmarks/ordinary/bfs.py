"""Bottom-up breadth-first search of a random CSR graph, level by level, until no vertex changes."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

UNSEEN = 2**31 - 1


def _inputs(scale: float) -> tuple:
    n, rng = round(100_000 * scale), np.random.default_rng(4)
    ends = rng.integers(0, n, (2, 4 * n), dtype=np.int32)
    tails, heads = ends.ravel(), ends[::-1].ravel()
    starts = np.concatenate(([0], np.cumsum(np.bincount(tails, minlength=n)))).astype(np.int32)
    return (starts, heads[np.argsort(tails, kind="stable")]), n, int(tails[0])


def law_version(scale: float, prepare: Prepare) -> Version:
    graph, n, root = _inputs(scale)
    vertices, one = lm.Space(n), lm.Space(1)
    starts, neighbours = (lm.Field(lm.Space(len(a)), np.int32) for a in graph)
    distance, done = lm.Field(vertices, np.int32), lm.Field(one, np.bool_)

    @lm.law(vertices)
    def start(i):
        distance[i] = 0 if i == root else UNSEEN

    @lm.law(vertices)
    def expand(i, *, level: int):
        if distance[i] == UNSEEN:
            for other in neighbours[starts[i] : starts[i + 1]]:
                if distance[other] == level:
                    distance[i] = level + 1
                    done[0] = lm.reduce(False, op=np.logical_and, seed=True)
                    break

    law = lm.sequence(start, lm.repeat(expand, n, until=done, index="level"))
    owned = {distance: lm.allocate(), done: lm.allocate(False)}
    prepared = prepare(law, {starts: graph[0], neighbours: graph[1], **owned})
    return prepared.run, lambda: (prepared.numpy(distance),)


def numba_version(scale: float, parallel: bool) -> Version:
    graph, n, root = _inputs(scale)
    out, flags = np.empty(n, np.int32), np.empty(n, np.bool_)

    @numba.njit(parallel=parallel)
    def search(starts, neighbours, distance, frontier):
        distance[:] = UNSEEN
        distance[root] = 0
        for level in range(n):
            for i in numba.prange(n):
                frontier[i] = distance[i] == level
            changes = 0
            for i in numba.prange(n):
                if distance[i] == UNSEEN:
                    for k in range(starts[i], starts[i + 1]):
                        if frontier[neighbours[k]]:
                            distance[i] = level + 1
                            changes += 1
                            break
            if changes == 0:
                break

    return lambda: search(*graph, out, flags), lambda: (out,)
