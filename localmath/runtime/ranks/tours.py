"""`law.tour`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from localmath.dialects import law
from localmath.passes.distribute.distribution import Touring
from localmath.passes.distribute.parts import even_cuts
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.routing import Passage
from localmath.runtime.ranks.team import Team
from localmath.runtime.ranks.wire import Wire, pick

_FULL = 0.9


class Tourists:
    """One call."""

    def __init__(self, team: Team, wire: Wire, touring: Touring, op: law.Transfer, arrays: Sequence[Array]) -> None:
        self.team, self.wire, self.home, self.listing, rest = team, wire, touring.home, touring.listing, iter(arrays)
        records, (self.live,), (self.count,), (self.items,), (self.residents,), *carried = (
            [next(rest) for _ in law.members(field.dtype)] for field in op.fields
        )
        member = law.members(element := op.fields[0].dtype)[number := law.member_of(element, touring.component)]
        self.keys, self.slot = records[number], np.unravel_index(touring.component - member.first, member.shape)
        self.joins: dict[int, tuple[Array, Array]] = {}
        """By the address of their source."""
        self.columns: list[tuple[Array, Array]] = []
        for k, pair in enumerate(zip(carried[: len(op.pairs)], carried[len(op.pairs) :], strict=True)):
            for source, destination in zip(*pair, strict=True):
                if k < touring.joins:
                    self.joins[source.pointer] = source, destination
                else:
                    self.columns.append((source, destination))

    def set_out(self) -> None:
        wire, home, live = self.wire, self.home, int(self.wire.read(self.live)[0])
        (run,) = self.listing.index_within(((0, live),))
        keys = wire.read(self.keys)[run, *self.slot].astype(np.int64)
        passage = Passage(self.team, wire, home, keys)  # the stage fails if it reads through a key that is left out
        joined: dict[int, np.ndarray] = {}
        for address, (source, destination) in self.joins.items():
            with wire.writing(destination) as elements:
                passage.pull(wire.read(source), joined.setdefault(address, elements[run]))
        if live < _FULL * self.listing.shape[0]:  # the last ranks would have too few
            first = min(self.listing.owned[0][0], live)
            counts = np.diff(np.clip(np.subtract(even_cuts(live, self.team.size), first), 0, len(keys)))
            keys, joined = self.team.deal(keys, counts)[0], {}
            wire.count(collectives=1)
            passage = Passage(self.team, wire, home, keys)

        takers = np.full(home.local_shape, -1, np.int32)
        takers[passage.places] = numbers = np.arange(len(passage.places), dtype=np.int32)
        is_taken = np.zeros(len(keys), bool)
        passage.answer(takers[passage.places] == numbers, is_taken)
        taken = None if is_taken.all() else np.flatnonzero(is_taken)
        left = np.flatnonzero(takers[home.local_index] < 0) + home.local_box[0][0]
        guests = len(keys if taken is None else taken)

        def fill(column: Array, listed: np.ndarray, own: np.ndarray, places: np.ndarray | None = None) -> None:
            with wire.writing(column.head(guests + len(left))) as elements:
                pick(elements, None, listed, taken)
                pick(elements[guests:], None, own, places)

        for source, column in self.columns:
            field = wire.read(source)
            if (listed := joined.get(source.pointer)) is None:
                passage.pull(field, listed := np.empty((len(keys), *field.shape[1:]), field.dtype))
            fill(column, listed, field, left)
        fill(self.items, keys, home.sites_at(left))
        wire.fill(self.residents, guests + len(left), True)
        wire.fill(self.count, 1, guests + len(left))

    def sort(self) -> None:
        count = int(self.wire.read(self.count)[0])
        order = np.argsort(self.wire.read(self.items.head(count)))
        for column in (self.items, *(column for _, column in self.columns)):
            with self.wire.writing(column.head(count)) as elements:
                elements[:] = elements[order]
