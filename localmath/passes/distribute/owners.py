"""An owner for each site of a mesh's spaces: in runs, spread from those of some spaces, or from METIS."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from localmath.passes.distribute.accesses import Shape
from localmath.passes.distribute.directory import Directory, Link, slab_of, total
from localmath.passes.distribute.multilevel import partition_graph
from localmath.passes.distribute.parts import distinct

Owners = dict[Directory, np.ndarray]
"""Of the sites that this process keeps."""

_NOBODY = -1
LANES_TO_CUT = 64
_LEEWAY = 1.25
"""How much larger than the mean a rank's rows may be, and than METIS's their cut, for them to stay where they are."""


def choose_owners(
    spaces: Mapping[Shape, Directory],
    links: Sequence[Link],
    asked: Mapping[Shape, np.ndarray],
    givers: Mapping[Shape, np.ndarray],
    ranks: int,
) -> Owners:
    """`givers` has the rank that brought each row of some tables."""
    runs = {space: in_runs(space, ranks) for space in spaces.values()}
    if ranks == 1 or not spaces:
        return runs
    if asked:
        return _spread(spaces, links, asked, ranks)
    # Runs of items are better than a slightly smaller cut: a tree's leaves stay where they are.
    few = sum(link.source.size * link.rows.shape[1] for link in links) // LANES_TO_CUT
    if (cut := _cut(runs, links)) <= few:
        return runs
    choices = [(float(cut), runs)]
    if even := {shape: of for shape, of in givers.items() if shape in spaces and _is_even(spaces[shape], of, ranks)}:
        given = _spread(spaces, links, even, ranks)
        if (cut := _cut(given, links)) <= few:
            return given
        choices.append((cut / _LEEWAY, given))
    if (found := partition_graph(list(spaces.values()), links, ranks)) is not None:
        choices.append((_cut(found, links), found))
    return min(choices, key=lambda choice: choice[0])[1]


def in_runs(space: Directory, ranks: int) -> np.ndarray:
    return slab_of(space.sites, space.size, ranks)


def _is_even(space: Directory, owners: np.ndarray, ranks: int) -> bool:
    """Each rank's count is summed by one process."""
    counts = Directory(space.peers, ranks).sums(*np.unique(owners, return_counts=True))
    return not total(space.peers, bool((counts > _LEEWAY * space.size / ranks).any()))[0]


def _cut(owners: Owners, links: Sequence[Link]) -> int:
    cut = 0
    for link in links:
        theirs = link.destination.read(owners[link.destination], link.rows)
        cut += int(np.count_nonzero((theirs != owners[link.source][:, np.newaxis]) & (link.rows >= 0)))
    return total(links[0].source.peers, cut)[0] if links else 0


def _spread(
    spaces: Mapping[Shape, Directory], links: Sequence[Link], given: Mapping[Shape, np.ndarray], ranks: int
) -> Owners:
    """A site goes to the highest rank among its neighbours. Those that have none are shared out in runs."""
    owners = {
        space: given[shape].astype(np.int32) if shape in given else np.full(len(space), _NOBODY, np.int32)
        for shape, space in spaces.items()
    }
    for _ in range(len(spaces) - len(given.keys() & spaces)):
        for link in links:
            here, there = owners[link.source], owners[link.destination]
            free = np.flatnonzero(here == _NOBODY)
            here[free] = link.destination.read(there, link.rows[free]).max(axis=1, initial=_NOBODY)
            offers = link.rows.astype(np.int64) * ranks + here[:, np.newaxis]
            offers = distinct(offers[(link.rows >= 0) & (here != _NOBODY)[:, np.newaxis]])
            positions, offered = link.destination.send(*np.divmod(offers, ranks))
            is_free = there[positions] == _NOBODY
            np.maximum.at(there, positions[is_free], offered[is_free].astype(np.int32))
    for space, run in owners.items():
        left = np.flatnonzero(run == _NOBODY)
        counts = space.peers.joined(np.array([len(left)]))
        run[left] = slab_of(counts[: space.peers.rank].sum() + np.arange(len(left)), counts.sum(), ranks)
    return owners
