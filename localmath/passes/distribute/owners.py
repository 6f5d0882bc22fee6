"""An owner for each site of a mesh's spaces: in runs, from METIS, or spread from the owners that the user gives."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from localmath.diagnostics import LocalMathError
from localmath.passes.distribute.accesses import Shape
from localmath.passes.distribute.parts import distinct

Link = tuple[Shape, Shape, np.ndarray]
"""A table from one split shape to another."""

_NOBODY = -1
_LANES_TO_CUT = 64


def choose_owners(
    split: Sequence[Shape], links: Sequence[Link], given: Mapping[Shape, np.ndarray], ranks: int
) -> dict[Shape, np.ndarray]:
    if ranks == 1:
        return {shape: np.zeros(math.prod(shape), np.int32) for shape in split}
    if given:
        return _spread(split, links, given, ranks)
    runs = _spread(split, (), {}, ranks)
    return runs if _cuts_few(runs, links) else _by_metis(split, links, ranks)


def _cuts_few(owners: Mapping[Shape, np.ndarray], links: Sequence[Link]) -> bool:
    """Runs of items are then better than a smaller cut: they need no table, and a tree's leaves stay where they are."""
    cut = sum(
        np.count_nonzero((owners[source][:, np.newaxis] != owners[destination][table]) & (table >= 0))
        for source, destination, table in links
    )
    return bool(cut * _LANES_TO_CUT <= sum(table.size for _, _, table in links))


def _edges(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    items, lanes = np.nonzero(table >= 0)
    return items, table[items, lanes]


def _spread(
    split: Sequence[Shape], links: Sequence[Link], given: Mapping[Shape, np.ndarray], ranks: int
) -> dict[Shape, np.ndarray]:
    """A site goes to the highest rank among its neighbours. Those that have none are shared out in runs."""
    owners = {shape: np.full(math.prod(shape), _NOBODY, np.int32) for shape in split}
    owners |= {shape: array.astype(np.int32).ravel() for shape, array in given.items() if shape in owners}
    for _ in split:
        for source, destination, table in links:
            items, endpoints = _edges(table)
            for here, sites, there, others in (
                (source, items, destination, endpoints),
                (destination, endpoints, source, items),
            ):
                free = owners[here][sites] == _NOBODY
                np.maximum.at(owners[here], sites[free], owners[there][others[free]])
    for array in owners.values():
        left = np.flatnonzero(array == _NOBODY)
        array[left] = np.arange(len(left)) * ranks // max(len(left), 1)
    return owners


def _by_metis(split: Sequence[Shape], links: Sequence[Link], ranks: int) -> dict[Shape, np.ndarray]:
    """One graph has the sites of all the spaces, and an edge for each lane."""
    try:
        import pymetis
    except ImportError:
        hint = "install the `mpi` extra, or give each item's rank: `partition={space: owners}`"
        raise LocalMathError("mpi", "partitioning a mesh needs pymetis", hint=hint) from None

    *firsts, size = np.cumsum([0, *map(math.prod, split)]).tolist()
    first = dict(zip(split, firsts, strict=True))
    pairs = [np.zeros(0, np.int64)]
    for source, destination, table in links:
        items, endpoints = _edges(table)
        here, there = items + first[source], endpoints.astype(np.int64) + first[destination]
        pairs += [(here * size + there)[here != there], (there * size + here)[here != there]]
    vertices, neighbours = np.divmod(distinct(np.concatenate(pairs)), size)
    if size < 4 * ranks or not len(vertices):  # METIS cannot fill every part
        return _spread(split, links, {}, ranks)
    graph = pymetis.CSRAdjacency(np.searchsorted(vertices, np.arange(size + 1)), neighbours)
    owners = np.asarray(pymetis.part_graph(ranks, graph, options=pymetis.Options(seed=0))[1], np.int32)
    return {shape: owners[start : start + math.prod(shape)] for shape, start in first.items()}
