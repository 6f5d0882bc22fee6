"""Partitioning a graph that no process holds. They shrink it together, until it is small enough for METIS."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from localmath.diagnostics import LocalMathError
from localmath.passes.distribute.directory import Directory, Link, total
from localmath.passes.distribute.parts import begins_run

SMALL_GRAPH = 2**18
"""Vertices and edges that every process may hold, with `ROOM_A_RANK` more for each rank."""
ROOM_A_RANK = 1024
_CLUSTER, _RADIUS = 16, 4
"""One vertex in so many gathers those within so many edges."""
_HUB = 1024
"""Lanes to one endpoint, from which they say nothing of where their items belong."""
_SMOOTHINGS = 4
_HEAVIEST = 1.05
"""Of the mean. METIS leaves a rank at most 1.03."""


def partition_graph(
    spaces: Sequence[Directory], links: Sequence[Link], ranks: int
) -> dict[Directory, np.ndarray] | None:
    """Its vertices are the sites of all the spaces, and its edges the lanes. None if it has no parts to find."""
    *starts, size = np.cumsum([0, *(space.size for space in spaces)]).tolist()
    if size < 4 * ranks:  # METIS cannot fill every part
        return None
    first, vertices = dict(zip(spaces, starts, strict=True)), Directory(spaces[0].peers, size)
    graph = _Graph(vertices, np.ones(len(vertices), np.int64), [_both_ways(link, first, vertices) for link in links])
    if (owners := _partition(graph, ranks)) is None:
        return None
    return {space: vertices.read(owners, space.sites + start) for space, start in first.items()}


def _both_ways(link: Link, first: dict[Directory, int], vertices: Directory) -> np.ndarray:
    items, endpoints = link.edges()
    lanes = link.destination.sums(*np.unique(endpoints, return_counts=True))
    is_plain = link.destination.read(lanes < _HUB, endpoints)
    ends = [
        sites[is_plain].astype(_index(vertices)) + first[space]
        for sites, space in ((items, link.source), (endpoints, link.destination))
    ]
    ends = [sites[ends[0] != ends[1]] for sites in ends]
    return np.concatenate([_packed(vertices, *vertices.send(*pair)) for pair in (ends, ends[::-1])])


def _index(vertices: Directory) -> type[np.signedinteger]:
    return np.int32 if vertices.size < 2**31 else np.int64


def _packed(vertices: Directory, positions: np.ndarray, others: np.ndarray) -> np.ndarray:
    return positions.astype(np.int64) * vertices.size + others


def _summed(keys: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each key once, with the sum of its weights."""
    order = np.argsort(keys)
    keys, weights = keys[order], weights[order]
    firsts = np.flatnonzero(begins_run(keys))
    return keys[firsts], np.add.reduceat(weights, firsts)


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(40)


class _Graph:
    """The vertices that this process keeps, with their `sizes`, and their edges in order: from `here` to `there`."""

    def __init__(
        self, vertices: Directory, sizes: np.ndarray, edges: list[np.ndarray], weights: np.ndarray | None = None
    ) -> None:
        """It takes the `edges` out of their list, to free them."""
        keys = np.concatenate([edges.pop() for _ in range(len(edges))])
        if weights is None:  # a lane given twice is two edges
            keys.sort()
            weights = np.broadcast_to(np.int32(1), len(keys))
        else:
            keys, weights = _summed(keys, weights)
        self.vertices, self.sizes, self.weights = vertices, sizes, weights
        self.here = (keys // vertices.size).astype(_index(vertices))
        self.there = np.remainder(keys, vertices.size, out=keys).astype(_index(vertices))
        del keys
        self.across = vertices.reader(self.there)
        """Gives each edge the value at its other end."""

    def clusters(self, heaviest: int) -> np.ndarray:
        """Each vertex's cluster, named by a vertex. Those with no edge join the ones numbered next to them."""
        sites = self.vertices.sites.astype(_index(self.vertices))
        labels = np.where(_scrambled(sites) % np.uint64(_CLUSTER) == 0, sites, -1)
        for _ in range(_RADIUS):
            theirs = self.across(labels)
            is_offer = (theirs >= 0) & (labels[self.here] < 0)
            self._vote(labels, is_offer, theirs)
        is_apart = np.bincount(self.here, minlength=len(sites)) == 0
        labels = np.where(is_apart, sites - sites % _CLUSTER, np.where(labels < 0, sites, labels))
        sizes = self.vertices.sums(*_summed(labels, self.sizes))
        return np.where(self.vertices.read(sizes, labels) > heaviest, sites, labels)

    def _vote(self, labels: np.ndarray, chosen: np.ndarray, theirs: np.ndarray, own: float = 0) -> None:
        """Each vertex takes the label that its `chosen` edges weigh most for. Its `own` gets a little more."""
        span = int(theirs.max(initial=0)) + 1
        keys, votes = _summed(self.here[chosen].astype(np.int64) * span + theirs[chosen], self.weights[chosen])
        voters, candidates = np.divmod(keys, span)
        scores = votes + own * (candidates == labels[voters]) + _scrambled(candidates) * 2.0**-26
        best = np.zeros(len(labels))
        np.maximum.at(best, voters, scores)
        wins = scores == best[voters]
        labels[voters[wins]] = candidates[wins]

    def contracted(self, labels: np.ndarray) -> tuple[_Graph, np.ndarray]:
        """The graph of the clusters, and each vertex's there."""
        vertices, peers = self.vertices, self.vertices.peers
        sizes = vertices.sums(*_summed(labels, self.sizes))
        counts = peers.joined(np.array([np.count_nonzero(sizes)]))
        coarse = Directory(peers, int(counts.sum()))
        numbers = (counts[: peers.rank].sum() + np.cumsum(sizes > 0) - 1).astype(_index(coarse))
        parents, sizes = vertices.read(numbers, labels), coarse.send(numbers[sizes > 0], sizes[sizes > 0])[1]
        here, there = parents[self.here], self.across(parents)
        is_cut = here != there
        keys, weights = _summed(_packed(coarse, here[is_cut], there[is_cut]), self.weights[is_cut])
        *ends, weights = coarse.send(*np.divmod(keys, coarse.size), weights)
        return _Graph(coarse, sizes, [_packed(coarse, *ends)], weights), parents

    def smooth(self, owners: np.ndarray, ranks: int, heaviest: float) -> None:
        """Vertices on a cut go where most of their neighbours are: half at a time, or the two sides would swap.

        Only so many join a rank as it has room for. In a graph with no good cut, one rank would draw in all.
        """
        for turn in range(_SMOOTHINGS):
            theirs = self.across(owners)
            is_moving = np.zeros(len(owners), bool)
            is_moving[self.here[theirs != owners[self.here]]] = True
            is_moving &= _scrambled(self.vertices.sites) >> np.uint64(8 + turn // 2) & np.uint64(1) == turn % 2
            self._vote(wishes := owners.copy(), is_moving[self.here], theirs, own=0.5)
            moving, loads = np.flatnonzero(wishes != owners), Directory(self.vertices.peers, ranks)
            present, coming = (
                loads.sums(*_summed(to[at], self.sizes[at])) for to, at in ((owners, ...), (wishes, moving))
            )
            share = loads.read((heaviest - present) / np.maximum(coming, 1), wishes[moving])
            moving = moving[_scrambled(self.vertices.sites[moving]) % np.uint64(256) + 1 <= 256 * share]
            owners[moving] = wishes[moving]


def _partition(graph: _Graph, ranks: int) -> np.ndarray | None:
    peers, count = graph.vertices.peers, graph.vertices.size
    edges, sites = total(peers, len(graph.here), graph.sizes.sum())
    if count + edges <= SMALL_GRAPH + ROOM_A_RANK * ranks:
        return _by_metis(graph, ranks) if edges else None
    coarse, parents = graph.contracted(graph.clusters(heaviest=sites // (8 * ranks)))
    if coarse.vertices.size > 0.9 * count or (owners := _partition(coarse, ranks)) is None:
        return None
    owners = coarse.vertices.read(owners, parents)
    graph.smooth(owners, ranks, _HEAVIEST * sites / ranks)
    return owners


def _by_metis(graph: _Graph, ranks: int) -> np.ndarray:
    try:
        import pymetis
    except ImportError:
        hint = "install the `mpi` extra, or give each item's rank: `partition={space: owners}`"
        raise LocalMathError("mpi", "partitioning a mesh needs pymetis", hint=hint) from None

    vertices = graph.vertices
    edges, weights = _summed(_packed(vertices, graph.here, graph.there), graph.weights)
    here, there = np.divmod(edges, vertices.size)
    runs = np.bincount(here, minlength=len(vertices)), graph.sizes, there, weights
    degrees, sizes, there, weights = (vertices.peers.joined(run.astype(np.int64)) for run in runs)
    whole, options = pymetis.CSRAdjacency(np.append(0, np.cumsum(degrees)), there), pymetis.Options(seed=0)
    owners = pymetis.part_graph(ranks, whole, vweights=sizes, eweights=weights, options=options)[1]
    return np.asarray(owners, np.int32)[vertices.low : vertices.high].copy()
