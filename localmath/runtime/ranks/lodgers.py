"""The transfers of a stay: `law.lodge`, `law.migrate` and `law.return`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from localmath.dialects.manifest import FAILURE, INTERRUPTED, OK
from localmath.passes.distribute.distribution import SPOT_BITS, Staying
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.balance import Balance
from localmath.runtime.ranks.routing import addressed, send_rows, spliced
from localmath.runtime.ranks.team import Team
from localmath.runtime.ranks.wire import Wire, copy_rows

MOST_SHARES = 2
"""A rank takes in residents until it has this many times its share. Further items stay where they are, and visit."""


class Lodgers:
    """One call. All that lasts between calls is in the arrays."""

    def __init__(
        self, team: Team, wire: Wire, staying: Staying, balance: Balance | None, arrays: Sequence[Array]
    ) -> None:
        self.balance = balance
        self.team, self.wire, self.home, self.moves = team, wire, staying.home, staying.moves
        self.count, self.items, self.residents, *self.carried = arrays
        half = len(self.carried) // 2
        self.sources, self.destinations = self.carried[:half], self.carried[half:]

    def _rows(self, *columns: Array) -> list[np.ndarray]:
        count = int(self.wire.read(self.count)[0])
        return [self.wire.read(column.head(count)) for column in columns]

    def _fill(self, column: Array, rows: int, values: np.ndarray | int) -> None:
        with self.wire.writing(column.head(rows)) as elements:
            elements[:] = values

    def lodge(self) -> None:
        own = np.arange(*self.home.owned[0])
        self._fill(self.count, 1, len(own))
        self._fill(self.items, len(own), own)
        self._fill(self.residents, len(own), True)
        for field, column in zip(self.sources, self.destinations, strict=True):
            self._fill(column, len(own), self.wire.read(field)[self.home.local_index])

    def migrate(self) -> None:
        team, (guide, seat, *columns) = self.team, self.carried
        items, residents, goes, seats, *values = self._rows(self.items, self.residents, *self.carried)
        leaving = np.flatnonzero((goes != 0) & residents)
        wishes = (seats[leaving] >> SPOT_BITS) - 1
        wishes[(wishes < 0) | (wishes >= team.size)] = team.rank
        if self.moves:
            loads = self._grant(wishes, int(np.count_nonzero(residents)))
            if self.balance:
                self.balance.weigh(loads, lambda: _spots(seats[residents]))
        seats[leaving] = wishes
        numbers, hosts, *arrived = send_rows(
            team, self.wire, [items, seats, *values], addressed(team, leaving, goes[leaving])
        )

        kept, before = residents.copy(), np.searchsorted(items, numbers)
        kept[leaving] = seats[leaving] == team.rank
        positions = before - np.searchsorted(np.flatnonzero(~kept), before) + np.arange(len(before))
        total, runs = int(np.count_nonzero(kept)) + len(before), spliced(kept, before)
        runs = np.concatenate([runs[runs[:, 0] < runs[:, 1]], runs[runs[:, 0] > runs[:, 1]][::-1]])  # in place
        for column, new in zip(
            (self.items, self.residents, *columns), (numbers, hosts == team.rank, *arrived), strict=True
        ):
            with self.wire.writing(column.head(max(total, len(items)))) as rows:
                if len(runs):
                    copy_rows(rows, rows, runs)
                rows[positions] = new
        self._fill(guide, len(items), 0)
        self._fill(seat, len(items), 0)
        self._fill(self.count, 1, total)

    def _grant(self, wishes: np.ndarray, residents: int) -> np.ndarray:
        """Each rank's room is shared out among those that wish to send it items. Gives how many would be on each."""
        team, totals = self.team, np.zeros((3, self.team.size), np.int64)
        asked = np.bincount(wishes, minlength=team.size)
        asked[team.rank] = 0
        totals[0], totals[1:, team.rank] = asked, (residents, residents - asked.sum())
        team.comm.Allreduce(team.mpi.IN_PLACE, totals)
        self.wire.count(collectives=1)
        coming, present, content = totals
        room = np.maximum(MOST_SHARES * self.home.shape[0] // team.size - present, 0)
        for peer in np.flatnonzero((coming > room) & (asked > 0)):
            wishes[np.flatnonzero(wishes == peer)[asked[peer] * room[peer] // coming[peer] :]] = team.rank
        return coming + content

    def go_home(self) -> None:
        items, residents, *values = self._rows(self.items, self.residents, *self.sources)
        rows = np.flatnonzero(residents)
        chosen = np.split(rows, np.searchsorted(items[rows], self.home.cuts[0][1:-1]))
        own, chosen[self.team.rank] = chosen[self.team.rank], rows[:0]
        numbers, *arrived = send_rows(self.team, self.wire, [items, *values], chosen)

        shift = self.home.local_box[0][0] - self.home.owned[0][0]
        places = items[own] + shift
        firsts = np.flatnonzero((np.diff(own, prepend=-2) != 1) | (np.diff(places, prepend=-2) != 1))
        runs = np.column_stack([places[firsts], own[firsts], np.diff(firsts, append=len(own))])
        for field, column, new in zip(self.destinations, values, arrived, strict=True):
            with self.wire.writing(field) as elements:
                copy_rows(elements, column, runs)
                elements[numbers + shift] = new

    def leave(self) -> None:
        """It also runs after a failure. If that came before the stay, the list is still empty."""
        if self.wire.status[OK] or self.wire.status[FAILURE] != INTERRUPTED:  # else the job is about to be aborted
            self.go_home()
            self._fill(self.count, 1, 0)


def _spots(seats: np.ndarray) -> np.ndarray:
    spots = seats & 2**SPOT_BITS - 1
    return spots[spots > 0] - 1
