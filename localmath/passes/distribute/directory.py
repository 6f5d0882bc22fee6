"""An array on a whole space that no process holds: each *keeps* a run of its rows, and the others ask it for them.

Everything here is collective, so all the processes make the same calls in the same order.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from localmath.passes.distribute.parts import begins_run, counting_from, distinct, even_cuts


class Peers(Protocol):
    """The processes that share a directory. What one of them raises, all raise at the next call."""

    rank: int
    size: int

    def deal(self, rows: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sends so many rows to each in turn. Gives those that arrive, and how many are from each."""

    def joined(self, rows: np.ndarray) -> np.ndarray:
        """Everyone's rows in turn."""


class Alone:
    """One process keeps everything, and can work out any rank's share."""

    rank, size = 0, 1

    def deal(self, rows: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return rows, counts

    def joined(self, rows: np.ndarray) -> np.ndarray:
        return rows


def send(peers: Peers, to: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    """Each row goes to one process. They arrive by sender, and then in the order that they had."""
    if peers.size == 1:
        return list(columns)
    order = np.argsort(to.astype(np.min_scalar_type(peers.size)), kind="stable")
    counts = np.bincount(to, minlength=peers.size)
    return [peers.deal(column[order], counts)[0] for column in columns]


def total(peers: Peers, *numbers: int) -> list[int]:
    return peers.joined(np.array([numbers], np.int64)).sum(axis=0).tolist()


def slab_of(sites: np.ndarray, size: int, slabs: int) -> np.ndarray:
    """The inverse of `even_cuts`."""
    return ((sites.astype(np.int64) * slabs + (slabs - 1)) // max(size, 1)).astype(np.int32)


def _numbered(sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` with its inverse, in a third of the memory."""
    order = np.argsort(sites)
    sites, numbers = sites[order], np.empty(len(sites), sites.dtype)
    is_new = begins_run(sites)
    numbers[order] = np.cumsum(is_new, dtype=sites.dtype) - 1
    return sites[is_new].astype(np.int64), numbers


class Directory:
    """This process keeps the sites `low..high`."""

    def __init__(self, peers: Peers, size: int) -> None:
        self.peers, self.size = peers, size
        self.low, self.high = even_cuts(size, peers.size)[peers.rank : peers.rank + 2]

    def __len__(self) -> int:
        return self.high - self.low

    @property
    def sites(self) -> np.ndarray:
        return np.arange(self.low, self.high)

    def send(self, sites: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
        """A row for each site goes to its keeper. Gives their positions in its run, and their columns."""
        arrived, *others = send(self.peers, slab_of(sites, self.size, self.peers.size), sites, *columns)
        return [arrived - self.low, *others]

    def sums(self, sites: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """For each site that this process keeps, of the numbers that all give it."""
        positions, numbers = self.send(sites, numbers)
        return np.bincount(positions, numbers, len(self)).astype(np.int64)

    def reader(self, sites: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """It gives the sites' rows of any array, from each process's run of it. A site of -1 has a row of -1."""
        positions = sites - self.low
        is_far = ((positions < 0) | (positions >= len(self))) & (sites >= 0)
        wanted, repeats = _numbered(sites[is_far])
        positions[is_far], positions[sites < 0] = len(self) + repeats, -1
        counts = np.diff(np.searchsorted(wanted, even_cuts(self.size, self.peers.size)))
        asked, counts = self.peers.deal(wanted, counts)
        asked = (asked - self.low).astype(positions.dtype)

        def read(run: np.ndarray) -> np.ndarray:
            answers, _ = self.peers.deal(run[asked], counts)
            return np.concatenate([run, answers, np.full((1, *run.shape[1:]), -1).astype(run.dtype)])[positions]

        return read

    def read(self, run: np.ndarray, sites: np.ndarray) -> np.ndarray:
        return self.reader(sites)(run)


class Link:
    """A table from one space to another. `rows` are those that this process keeps."""

    def __init__(self, source: Directory, destination: Directory, rows: np.ndarray) -> None:
        self.source, self.destination, self.rows = source, destination, rows

    def at(self, items: np.ndarray) -> np.ndarray:
        return self.source.read(self.rows, items)

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The item and the endpoint of each lane that is present."""
        is_present = self.rows >= 0
        return np.repeat(self.source.sites.astype(np.int32), is_present.sum(axis=1)), self.rows[is_present]

    def reversed(self) -> tuple[np.ndarray, np.ndarray]:
        """The items that reach each endpoint that this process keeps, in order; and where each one's begin."""
        items, endpoints = self.edges()
        positions, items = self.destination.send(endpoints, items)
        pairs = positions.astype(np.int64) << 32
        pairs |= items
        pairs.sort()
        counts = np.bincount(positions, minlength=len(self.destination))
        return pairs.astype(np.int32), np.append(0, np.cumsum(counts))

    def image(self, items: np.ndarray) -> np.ndarray:
        rows = self.at(items)
        return distinct(rows[rows >= 0])

    def preimage(self, endpoints: np.ndarray) -> np.ndarray:
        """The items that reach any of the endpoints."""
        (items, starts), peers = self.reversed(), self.source.peers
        positions, askers = self.destination.send(endpoints, np.full(len(endpoints), peers.rank, np.int32))
        counts = starts[positions + 1] - starts[positions]
        chosen = counting_from(starts[positions], counts)
        return distinct(peers.deal(items[chosen], np.bincount(askers, counts, peers.size).astype(np.int64))[0])
