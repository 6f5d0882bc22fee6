"""The transfers whose routes are found as the law runs: `law.fetch` and `law.visit`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from localmath.passes.distribute.distribution import Fetch, Paging, Visiting
from localmath.passes.distribute.parts import Route
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.team import Team
from localmath.runtime.ranks.transfers import Exchange
from localmath.runtime.ranks.wire import Action, Wire


class Pages:
    """A route serves for as long as no rank wants a page that it lacks."""

    def __init__(self, team: Team, wire: Wire, paging: Paging, dtypes: Sequence[np.dtype], arrays: Sequence[Array]):
        self.team, self.wire, self.paging, self.dtypes = team, wire, paging, dtypes
        self.guide, *self.carried = arrays
        self.held = np.zeros(self.guide.shape, bool)
        self.move: Action = wire.player([])

    def __call__(self) -> None:
        self.wire.count(collectives=1)
        wanted = self.wire.read(self.guide)
        if self.team.any(bool((wanted > self.held).any())):
            self._route(wanted)
        self.move()

    def _route(self, wanted: np.ndarray) -> None:
        """Pages that are no longer wanted stay while they are few, since what moves about often comes back."""
        either, page, source = wanted | self.held, self.paging.page, self.paging.source
        self.held = either if np.count_nonzero(either) <= 2 * np.count_nonzero(wanted) else wanted.copy()
        sites = np.add.outer(np.flatnonzero(self.held) * page, np.arange(page)).ravel()
        sites = sites[sites < np.prod(source.shape)]
        fetch = Fetch("", source, Route(sites, self.paging.owners_of(sites), sites))
        exchange = Exchange(self.team, self.wire, [fetch] * len(self.dtypes), self.dtypes, self.team.swap)
        half = len(self.carried) // 2
        self.move = self.wire.player(exchange.move(self.carried[:half], self.carried[half:]))
        self.wire.count(collectives=2)


class Visitors:
    """An item travels as one record: its global number, and its element of each field."""

    def __init__(self, team: Team, wire: Wire, visiting: Visiting, arrays: Sequence[Array]) -> None:
        self.team, self.wire, self.index, self.own = team, wire, visiting.index, visiting.items
        self.goes, self.count, self.items, *carried = arrays
        self.sources, self.columns = carried[: len(carried) // 2], carried[len(carried) // 2 :]
        members = [(f"m{k}", column.dtype, column.shape[1:]) for k, column in enumerate(self.columns)]
        self.record = np.dtype([("item", np.int64), *members], align=True)

    def __call__(self) -> None:
        own = [self.own]
        for source, column in zip(self.sources, self.columns, strict=True):
            own.append(self.wire.read(source)[self.index].reshape(len(self.own), *column.shape[1:]))
        arrived = self._travel(own)
        arrived = arrived[np.argsort(arrived["item"], kind="stable")]
        before = np.searchsorted(self.own, arrived["item"])
        positions, total = before + np.arange(len(arrived)), len(self.own) + len(arrived)
        if ((before == 0) | (before == len(self.own))).all():
            first = np.count_nonzero(before == 0)
            at_home: slice | np.ndarray = slice(first, first + len(self.own))
        else:
            at_home = np.delete(np.arange(total), positions)
        for column, values, name in zip((self.items, *self.columns), own, self.record.names or (), strict=True):
            with self.wire.writing(column.head(total)) as rows:
                rows[at_home], rows[positions] = values, arrived[name]
        with self.wire.writing(self.count) as count:
            count[0] = total

    def item(self, position: int) -> int:
        """The global number of one that was last listed."""
        return int(self.wire.read(self.items.head(position + 1))[-1])

    def _travel(self, own: Sequence[np.ndarray]) -> np.ndarray:
        team, goes = self.team, self.wire.read(self.goes)[self.index].ravel()
        leaving = np.flatnonzero(goes != 0)
        bits, nobody = goes[leaving], leaving[:0]
        anywhere = int(np.bitwise_or.reduce(bits))
        chosen = [
            leaving[bits >> peer % 64 & 1 != 0] if peer != team.rank and anywhere >> peer % 64 & 1 else nobody
            for peer in range(team.size)
        ]
        outgoing = []
        for rows in chosen:
            records = np.zeros(len(rows), self.record)
            for name, values in zip(self.record.names or (), own, strict=True) if len(rows) else ():
                records[name] = values[rows]
            outgoing.append(records.view(np.int64))
        self.wire.count(sum(len(rows) > 0 for rows in chosen), sum(words.nbytes for words in outgoing), 2)
        return np.concatenate(team.swap(outgoing)).view(self.record)
