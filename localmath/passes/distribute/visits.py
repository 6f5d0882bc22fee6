"""Writes at computed keys. An item *visits* each rank that holds a site that it writes, with its own elements.

A rank then runs the stage itself over its own items and its visitors, in global order, and keeps the writes to what it
holds. So every publication law means there what it does on one process.
"""

from __future__ import annotations

from collections.abc import Collection

from xdsl.dialects import arith
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block

from localmath.dialects import law
from localmath.passes.analysis import writes
from localmath.passes.distribute.accesses import Shape, Work, is_combinable, is_outbox, lies_in, path_of, site_op
from localmath.passes.distribute.distribution import SPOT_BITS, Distribution, Visiting
from localmath.passes.distribute.rosters import WORD, Roster, Row
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.shifts import Shifts
from localmath.passes.distribute.stays import Stay
from localmath.passes.distribute.surveys import coordinates_of, marking, survey_of
from localmath.passes.distribute.writing import Declarations, Writer, before, erase, place, replace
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
        self.ports = [port for port in law.ports_of(stage) if not (stay and lies_in(port.store, [work.space.shape]))]
        self.settled = [port for port in self.ports if not writes.can_conflict(port)]
        self.again = [port for port in self.ports if all(map(writes.may_replace, port.publishes))]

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
        for port in self.ports:
            for publish in port.publishes if lies_in(port.store, self.split) else ():
                self._keep_if_owned(publish, port.store.space, scheme)  # type: ignore[attr-defined]
            if isinstance(port, law.UniqueOp):
                self._keep_meaning(port)
        if self.stay and self.stay.shifts:
            self.stay.shifts.fold_in_blocks(self.work.stage, distribution)

    def _keep_if_owned(self, publish: law.PublishOp, space: law.SpaceOp, scheme: Scheme) -> None:
        """A score is checked by the write itself, which the item's owner may now skip."""
        with before(publish) as b:
            if isinstance(port := publish.port, law.ResolveOp):
                b.check_scores(port, publish.keys)
            is_owned, site = (self._shifts(space) or scheme).place(b, space, coordinates_of(b, site_op(publish.site)))
            with b.when(is_owned):
                if (scalar := publish.scalar) is not None:
                    site = b.insert(law.ScalarOp(site, scalar.component, scalar.slot)).site
                b.insert(law.PublishOp(publish.through, site, publish.values, publish.keys))
        erase(publish)

    def _keep_meaning(self, port: law.UniqueOp) -> None:
        """No site is the item's own any more. Writes that cannot conflict need no claims: the last one stays."""
        if lies_in(port.store, self.split):
            port.properties.pop("total", None)  # it has been proved, and ghosts need not be written
        if port in self.settled and not port.total:
            last = Writer(Block(arg_types=port.value_types * 2), port.location)
            last.insert(law.YieldOp(last.block.args[len(port.value_types) :]))
            with before(port) as b:
                fold = b.insert(law.ReduceOp(port.destination, last.block, port.blank and port.fill.detach_block(0)))
            fold.narrow(port.part, port.is_singly)
            replace(port.port, fold.port)
            erase(port)
        elif port in self.settled or port in self.again:
            port.again = UnitAttr()
