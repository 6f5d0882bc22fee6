"""Routes that are found as the law runs, and `law.fetch`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from localmath.dialects import law
from localmath.passes.distribute.distribution import Fetch, Paging
from localmath.passes.distribute.parts import Block, route_of_ranges
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.team import Team
from localmath.runtime.ranks.transfers import Exchange
from localmath.runtime.ranks.wire import Action, Wire, by_owner, pick

_SPARE_PAGES = 64


class Passage:
    """Between some rows of each rank's columns, and their `items` in the owners' parts of a space with one axis.

    It is all collective. `places` has those of the rank's part that the ranks name, one rank after another.
    """

    def __init__(
        self, team: Team, wire: Wire, home: Block, items: np.ndarray, chosen: np.ndarray | None = None
    ) -> None:
        """Rows whose items lie outside the space are left out."""
        self.team, self.wire = team, wire
        self.rows, places, self.counts = by_owner(np.ascontiguousarray(items, np.int64), chosen, home.cuts[0])
        self.places, self.theirs = team.deal(places, self.counts)
        self.places += home.local_box[0][0]
        wire.count_dealt(self.counts, team.rank, 8, collectives=1)

    def _carry(self, source: np.ndarray, to: np.ndarray, ends: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        """Each end has its indices, and how many of them are each rank's. The rank's own rows take no message."""
        rank, split = self.team.rank, []
        for indices, counts in ends:
            first, end = counts[:rank].sum(), counts[: rank + 1].sum()
            others = counts * (np.arange(len(counts)) != rank)
            split.append((indices[first:end], np.concatenate([indices[:first], indices[end:]]), others))
        (own_rows, rows, sent), (own_places, places, taken) = split
        out = np.empty((len(rows), *source.shape[1:]), source.dtype)
        pick(out, None, source, rows)
        pick(to, own_places, source, own_rows)
        pick(to, places, self.team.deal(out, sent, taken)[0], None)
        self.wire.count_dealt(sent, rank, out[:1].nbytes)

    def pull(self, field: np.ndarray, column: np.ndarray) -> None:
        self._carry(field, column, [(self.places, self.theirs), (self.rows, self.counts)])

    def answer(self, answers: np.ndarray, column: np.ndarray) -> None:
        """One for each of the `places`."""
        self._carry(answers, column, [(np.arange(len(answers)), self.theirs), (self.rows, self.counts)])

    def push(self, column: np.ndarray, field: np.ndarray) -> None:
        self._carry(column, field, [(self.rows, self.counts), (self.places, self.theirs)])


class Rerouted:
    """One route for all the fields of a transfer. Making it is collective."""

    def __init__(self, team: Team, wire: Wire, fetch: Fetch, op: law.Transfer) -> None:
        dtypes = [source.dtype for source, _ in op.pairs]
        self.wire, self.exchange = wire, Exchange(team, wire, [fetch] * len(dtypes), dtypes, together=True)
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
        firsts, ends = page * np.flatnonzero(np.diff(self.held, prepend=False, append=False)).reshape(-1, 2).T
        fetch = Fetch("", source, route_of_ranges(source, self.paging.owners_of, firsts, ends))
        self.route = Rerouted(self.team, self.wire, fetch, self.op)
