"""Ten rounds of PageRank, pulled over the incoming links of a CSR graph with skewed degrees."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

ROUNDS, DAMPING = 10, 0.85


def _inputs(scale: float) -> tuple:
    n, rng = round(50_000 * scale), np.random.default_rng(3)
    degrees = np.minimum(4 * (1 + rng.pareto(1.5, n)), 2000).astype(np.int32)
    starts = np.concatenate(([0], np.cumsum(degrees))).astype(np.int32)
    sources = rng.permutation(n)[(n * rng.random(starts[-1]) ** 2).astype(np.int32)].astype(np.int32)
    return (starts, sources, np.bincount(sources, minlength=n).astype(np.int32)), n


def law_version(scale: float, prepare: Prepare) -> Version:
    graph, n = _inputs(scale)
    pages = lm.Space(n)
    starts, sources = (lm.Field(lm.Space(len(a)), np.int32) for a in graph[:2])
    out_degree, rank, share = lm.Field(pages, np.int32), lm.Field(pages, np.float64), lm.Field(pages, np.float64)

    @lm.law(pages)
    def start(i):
        rank[i] = 1 / n

    @lm.law(pages)
    def divide(i):
        share[i] = rank[i] / max(out_degree[i], 1)

    @lm.law(pages)
    def pull(i):
        rank[i] = (1 - DAMPING) / n + DAMPING * sum(share[page] for page in sources[starts[i] : starts[i + 1]])

    bindings = dict(zip((starts, sources, out_degree), graph, strict=True))
    law = lm.sequence(start, lm.repeat(lm.sequence(divide, pull), ROUNDS))
    prepared = prepare(law, {**bindings, rank: lm.allocate(), share: lm.temporary()})
    return prepared.run, lambda: (prepared.numpy(rank),)


def numba_version(scale: float, parallel: bool) -> Version:
    graph, n = _inputs(scale)
    ranks, shares = np.empty(n), np.empty(n)

    @numba.njit(parallel=parallel)
    def pagerank(starts, sources, out_degree, rank, share):
        rank[:] = 1 / n
        for _ in range(ROUNDS):
            for i in numba.prange(n):
                share[i] = rank[i] / max(out_degree[i], 1)
            for i in numba.prange(n):
                total = 0.0
                for k in range(starts[i], starts[i + 1]):
                    total += share[sources[k]]
                rank[i] = (1 - DAMPING) / n + DAMPING * total

    return lambda: pagerank(*graph, ranks, shares), lambda: (ranks,)
