"""The transfers whose routes are found as the law runs: `law.fetch` and `law.visit`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from localmath.dialects import law
from localmath.passes.distribute.distribution import Fetch, Paging, Visiting
from localmath.passes.distribute.parts import Route, distinct
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.team import Team
from localmath.runtime.ranks.transfers import Exchange
from localmath.runtime.ranks.wire import Action, Wire, copy_rows

_SPARE_PAGES = 64


class Rerouted:
    """One route for all the fields of a transfer. Making it is collective."""

    def __init__(self, team: Team, wire: Wire, fetch: Fetch, op: law.Transfer) -> None:
        dtypes = [source.dtype for source, _ in op.pairs]
        self.wire, self.exchange = wire, Exchange(team, wire, [fetch] * len(dtypes), dtypes)
        self.moves: dict[int, Action] = {}
        """For each call, since they may find the fields in different memory."""
        wire.count(collectives=2)

    def move(self, arrays: Sequence[Array]) -> None:
        """The first is the guide."""
        if id(arrays) not in self.moves:
            half = 1 + len(arrays) // 2
            self.moves[id(arrays)] = self.wire.player(self.exchange.move(arrays[1:half], arrays[half:]))
        self.moves[id(arrays)]()


class Pages:
    """A route serves for as long as no rank wants a page that it lacks, or has four times as many as it wants."""

    def __init__(self, team: Team, wire: Wire, paging: Paging, op: law.FetchOp) -> None:
        self.team, self.wire, self.paging, self.op = team, wire, paging, op
        self.held = np.zeros(op.fields[0].shape, bool)
        self.route: Rerouted | None = None

    def fetch(self, arrays: Sequence[Array]) -> None:
        self.wire.count(collectives=1)
        wanted = self.wire.read(arrays[0])
        is_wasteful = np.count_nonzero(self.held) > 4 * np.count_nonzero(wanted) + _SPARE_PAGES
        if self.team.any(bool(is_wasteful or (wanted > self.held).any())):
            self._reroute(wanted)
        if self.route is not None:
            self.route.move(arrays)

    def _reroute(self, wanted: np.ndarray) -> None:
        """Pages that are no longer wanted stay while they are few, since what moves about often comes back."""
        either, page, source = wanted | self.held, self.paging.page, self.paging.source
        self.held = either if np.count_nonzero(either) <= 2 * np.count_nonzero(wanted) else wanted.copy()
        sites = np.add.outer(np.flatnonzero(self.held) * page, np.arange(page)).ravel()
        sites = sites[sites < np.prod(source.shape)]
        fetch = Fetch("", source, Route(sites, self.paging.owners_of(sites), sites))
        self.route = Rerouted(self.team, self.wire, fetch, self.op)


def send_rows(team: Team, wire: Wire, columns: Sequence[np.ndarray], chosen: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Sends some rows to each rank. Gives the columns that arrive, in the order of the first: the items' numbers."""
    record = np.dtype([(f"m{k}", column.dtype, column.shape[1:]) for k, column in enumerate(columns)], align=True)
    names, outgoing = record.names or (), []
    for rows in chosen:
        records = np.zeros(len(rows), record)
        for name, values in zip(names, columns, strict=True) if len(rows) else ():
            records[name] = values[rows]
        outgoing.append(records.view(np.int64))
    wire.count(sum(len(rows) > 0 for rows in chosen), sum(words.nbytes for words in outgoing), 2)
    words = np.concatenate(team.swap(outgoing)).reshape(-1, record.itemsize // 8)
    arrived = words.take(np.argsort(words[:, 0], kind="stable"), axis=0).ravel().view(record)
    return [arrived[name] for name in names]


def addressed(team: Team, rows: np.ndarray, bits: np.ndarray) -> list[np.ndarray]:
    """For each other rank, the rows that have its bit."""
    anywhere = int(np.bitwise_or.reduce(bits))
    return [
        rows[bits >> peer % 64 & 1 != 0] if peer != team.rank and anywhere >> peer % 64 & 1 else rows[:0]
        for peer in range(team.size)
    ]


class Visitors:
    """Each time it lists the rank's own items, and those that others send."""

    def __init__(self, team: Team, wire: Wire, visiting: Visiting, arrays: Sequence[Array]) -> None:
        self.team, self.wire, self.index, self.own = team, wire, visiting.index, visiting.items
        self.goes, self.count, self.items, *carried = arrays
        self.sources, self.columns = carried[: len(carried) // 2], carried[len(carried) // 2 :]

    def __call__(self) -> None:
        own, goes = [self.own], self.wire.read(self.goes)[self.index].ravel()
        for source, column in zip(self.sources, self.columns, strict=True):
            own.append(self.wire.read(source)[self.index].reshape(len(self.own), *column.shape[1:]))
        leaving = np.flatnonzero(goes != 0)
        arrived = send_rows(self.team, self.wire, own, addressed(self.team, leaving, goes[leaving]))
        before = np.searchsorted(self.own, arrived[0])
        positions, total = before + np.arange(len(before)), len(self.own) + len(before)
        runs = spliced(np.ones(len(self.own), bool), before)
        for column, values, new in zip((self.items, *self.columns), own, arrived, strict=True):
            with self.wire.writing(column.head(total)) as rows:
                copy_rows(rows, values, runs)
                rows[positions] = new
        with self.wire.writing(self.count) as count:
            count[0] = total


def spliced(kept: np.ndarray, before: np.ndarray) -> np.ndarray:
    """The runs that take the rows that are kept to their places, when a new one comes before each of some."""
    gone = np.flatnonzero(~kept)
    ends = distinct(np.concatenate([[0, len(kept)], gone, gone + 1, before]))
    starts = ends[:-1]
    places = starts - np.searchsorted(gone, starts) + np.searchsorted(before, starts, "right")
    return np.column_stack([places, starts, np.diff(ends)])[kept[starts]]
