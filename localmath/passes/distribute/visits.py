"""Writes at computed keys. An item *visits* each rank that holds a site that it writes, with its own elements.

A rank then runs the stage itself over its own items and its visitors, in global order, and keeps the writes to what it
holds. So every publication law means there what it does on one process.
"""

from __future__ import annotations

from collections.abc import Collection

from xdsl.dialects import arith

from localmath.dialects import law
from localmath.passes.distribute.accesses import Shape, Work, is_combinable, is_outbox, lies_in, path_of, site_op
from localmath.passes.distribute.distribution import SPOT_BITS, Distribution, Visiting
from localmath.passes.distribute.own_writes import OwnWrites
from localmath.passes.distribute.rosters import WORD, Roster, Row
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.shifts import Shifts
from localmath.passes.distribute.stays import Stay
from localmath.passes.distribute.surveys import coordinates_of, marking, survey_of
from localmath.passes.distribute.writing import Declarations, before, erase, place
from localmath.passes.emit.memory import Site

_HERE = 2 ** (63 - SPOT_BITS) - 1
"""The seat of an item that writes to something on its own rank. It is no rank's, and above them all."""


class Visit:
    """It is made on the whole law, where it adds the survey. That gives each item a bit for each rank, modulo 64."""

    def __init__(self, work: Work, split: Collection[Shape], declarations: Declarations, stay: Stay | None) -> None:
        self.work, self.split, self.declarations, self.stay = work, split, declarations, stay
        stage = work.stage
        self.goes = stay.goes if stay else declarations.field(f"{stage.label.data}_goes", work.space, WORD)
        self.marks: dict[law.PublishOp, law.SpaceOp | None] = {}
        """Until the owners are known, each of these writes the coordinates of a site in its space, or the bits."""
        self.survey = survey_of(stage, self._mark)
        self.seats: law.Port | None = None
        if stay:
            stay.surveys[self.survey] = stage is stay.leader
            self.seats = marking(self.survey, stay.seat, arith.MaxSIOp, clears=False) if stage is stay.leader else None
        ports = [port for port in law.ports_of(stage) if not (stay and lies_in(port.store, [work.space.shape]))]
        self.own_writes = OwnWrites(ports, split)

    def _mark(self, survey: law.StageOp) -> list[law.PublishOp]:
        publishes = [op for op in survey.body.walk() if isinstance(op, law.PublishOp)]
        port = marking(survey, self.goes, clears=not self.stay)
        for publish in publishes:
            store = publish.port.store
            is_split = lies_in(store, self.split)
            stays = is_combinable(publish.port) or is_outbox(publish.port)
            if path_of(site_op(publish.site), False) == self.work.own if is_split else stays:
                continue
            with before(publish) as b:
                everyone = 1 if publish.port.prints else -1
                values = coordinates_of(b, site_op(publish.site)) if is_split else [b.number(everyone)]
                mark = b.publish(port, b.at(self.work.space, survey.binders), values)
            self.marks[mark] = store.space if is_split else None  # type: ignore[attr-defined]
        return list(self.marks)

    def _shifts(self, space: law.SpaceOp) -> Shifts | None:
        shifts = self.stay and self.stay.shifts
        return shifts if shifts and shifts.grid.shape == space.shape else None

    def find_owners(self, scheme: Scheme, rank: int) -> None:
        """Before the survey is made local."""
        for mark, space in self.marks.items():
            with before(mark) as b:
                bits, seat, spot = mark.values[0], b.number(_HERE), b.number(0)
                if space is not None:
                    if shifts := self._shifts(space):
                        spot = b.number(b.add(Site(space.shape, tuple(mark.values)).flat(b), 1))
                    is_here = b.compare("eq", owner := (shifts or scheme).owner(b, space, mark.values), rank)
                    bit = b.binary(arith.ShLIOp, 1, b.binary(arith.AndIOp, owner, 63))
                    bits, seat = b.select(is_here, b.number(0), bit), b.select(is_here, seat, b.add(owner, 1))
                b.publish(mark.port, mark.site, [bits])
                if self.seats:
                    b.publish(
                        self.seats, mark.site, [b.binary(arith.OrIOp, b.binary(arith.ShLIOp, seat, SPOT_BITS), spot)]
                    )
            erase(mark)

    def host(self, scheme: Scheme, distribution: Distribution) -> tuple[int, Row]:
        """Without a stay it has a roster of its own, and a transfer whose number this gives."""
        work = self.work
        roster = Roster(work.stage.label.data, work.space.size, self.declarations)
        row = roster.call(work)
        items = (part := scheme.parts[work.items.shape]).sites_within(work.items.box)
        number = distribution.add_live(Visiting(part.places_of(items), items))
        pairs = [(field.handle, column.handle) for field, column in roster.columns.items()]
        visit = law.VisitOp(number, self.goes.handle, roster.count.handle, roster.items.handle, pairs)
        place(visit, self.survey, after=True)
        return number, row

    def keep_own_writes(self, scheme: Scheme, distribution: Distribution) -> None:
        self.own_writes.keep(lambda b, space, site: (self._shifts(space) or scheme).place(b, space, site))
        if self.stay and self.stay.shifts:
            self.stay.shifts.fold_in_blocks(self.work.stage, distribution)
