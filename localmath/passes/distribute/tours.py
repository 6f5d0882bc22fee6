"""A stage that reads its neighbours through a cell list goes on a *tour*: each item runs where the list has it.

Each record is joined by the elements that are read through it. So an item finds its neighbours on its own rank or the
next, however they are numbered. Its writes then go back to its owner.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
from xdsl.dialects import arith

from localmath.dialects import law
from localmath.dialects.facts import fact, set_fact
from localmath.passes.analysis import writes
from localmath.passes.analysis.sites import is_whole
from localmath.passes.distribute.accesses import Shape, Work, is_combinable, is_outbox, lies_in, site_op
from localmath.passes.distribute.distribution import Distribution, Touring
from localmath.passes.distribute.parts import Block
from localmath.passes.distribute.records import Records
from localmath.passes.distribute.rosters import Away, Row, can_write_away
from localmath.passes.distribute.writing import Declarations, Writer, before, erase, flag_success, place
from localmath.passes.footprint import describe

MOST_ROOM = 4
"""Records for each item. A list with more is likely to have an item many times."""
Joins = dict[law.ReadOp, law.ReadOp]
"""Reads of the items' fields, each with the read of the record that names the item."""


def _key_of(read: law.ReadOp) -> law.ReadOp | None:
    site = site_op(read.site)
    if len(site.coordinates) != 1 or any(site.offsets) or site.wrapped:
        return None
    cast = site.coordinates[0].owner
    key = cast.input.owner if isinstance(cast, arith.ExtSIOp | arith.ExtUIOp) else cast
    if not isinstance(key, law.ReadOp) or key.slot is not None:
        return None
    kind = law.components(key.store.dtype)[key.component].kind
    return key if cast is key or kind == ("i" if isinstance(cast, arith.ExtSIOp) else "u") else None


def find_tours(
    stages: Collection[law.StageOp], lists: Sequence[Records], blocks: Mapping[Shape, Block]
) -> Iterator[tuple[law.StageOp, Records, Joins]]:
    for stage in (stage for stage in stages if _can_tour(stage, blocks)):
        shape = stage.domain.shape
        reads = (op for op in stage.body.walk() if isinstance(op, law.ReadOp) and lies_in(op.store, [shape]))
        keys = {read: key for read in reads if (key := _key_of(read))}
        for each in lists:
            records, groups = each.fields["records"], each.collection.groups
            found = {read: key for read, key in keys.items() if key.store is records}
            is_cell_list = groups is not None and groups.shape != shape and records.size <= MOST_ROOM * shape[0]
            if found and is_cell_list and lies_in(records, blocks):
                first = next(iter(found.values()))
                yield stage, each, {read: key for read, key in found.items() if key.component == first.component}
                break


def _can_tour(stage: law.StageOp, blocks: Mapping[Shape, Block]) -> bool:
    """Whether the order of its items has no effect on what it writes."""
    shape = stage.domain.shape
    if stage.ordered or stage.is_stepped or len(shape) != 1 or shape not in blocks or not is_whole(stage.box, shape):
        return False

    def suits(port: law.Port) -> bool:
        is_shared = is_outbox(port) or (isinstance(port, law.ReduceOp) and is_combinable(port))
        return (lies_in(port.store, [shape]) or is_shared) and can_write_away(port, shape)

    return all(map(suits, law.ports_of(stage)))


def _always_writes(port: law.Port) -> bool:
    return port.blank is not None or writes.write_counts(port.publishes)[0] > 0


class Tour(Away):
    """It is made on the whole law, where it redirects the reads."""

    def __init__(
        self,
        stage: law.StageOp,
        records: Records,
        joins: Joins,
        blocks: Mapping[Shape, Block],
        declarations: Declarations,
        distribution: Distribution,
    ) -> None:
        home, listing = blocks[stage.domain.shape], blocks[records.space.shape]
        room = min(sum(max(np.diff(block.cuts[0])) for block in (home, listing)), stage.domain.size)
        super().__init__(stage.label.data, int(room), home, declarations, distribution)
        self.stage, self.joined = stage, dict[law.FieldOp, law.FieldOp]()
        for read, key in joins.items():
            assert isinstance(field := read.store, law.FieldOp)
            if field not in self.joined:
                self.joined[field] = declarations.field(f"{field.label.data}_listed", records.space, field.dtype)
            read.operands = [self.joined[field].handle, key.site, *read.operands[2:]]
        describe(stage)
        self.number = distribution.add_live(Touring(home, listing, key.component, len(self.joined)))
        self.keys = [records.fields[role].handle for role in ("records", "count")]
        self.opening = self._setting_out([])
        place(self.opening, stage)

    def _setting_out(self, fields: Sequence[law.FieldOp]) -> law.TourOp:
        pairs = [*self.joined.items(), *((field, self.roster.columns[field]) for field in fields)]
        return law.TourOp(self.number, [*self.keys, *self.listing], [(a.handle, b.handle) for a, b in pairs])

    def host(self, work: Work) -> Row:
        """A field that the stage only assigns need not set out: the items that have written it take it home."""
        stage, read = work.stage, [each.store for each in work.near]
        ports = [port for port in law.ports_of(stage) if lies_in(port.store, [self.home.shape])]
        assigned = (port for port in ports if isinstance(port, law.UniqueOp) and not (port.part or stage.gate))
        blind = {port.store: port for port in assigned if port.store not in read}
        partly = {field: port for field, port in blind.items() if not _always_writes(port)}
        row = super().host(work)
        needed = [*read, *(field for field in self.written if field not in blind)]
        place(self._setting_out([*dict.fromkeys(needed)]), self.opening)  # type: ignore[list-item]
        erase(self.opening)
        if fields := [field for field in self.written if field not in partly]:
            place(self.returning(fields), stage, after=True)
        for field, port in partly.items():
            place(returning := self.returning([field]), stage, after=True)
            returning.operands[2] = self._flag_writers(port, row).handle
        return row

    def _flag_writers(self, port: law.UniqueOp, row: Row) -> law.FieldOp:
        flags = self.roster.declarations.field(f"{port.store.label.data}_written", self.roster.room, np.dtype(bool))
        with before(port) as b:
            b.publish(flagging := b.insert(law.UniqueOp(flags.handle)), row.site, [b.truth(False)])
        for publish in port.publishes:
            with before(publish) as b:
                b.publish(flagging, row.site, [b.truth(True)])
        return flags

    def close(self) -> None:
        """If the stage fails, the ranks put their items in order and run it again, to find the first failure."""
        stage, declarations = self.stage, self.roster.declarations
        if fact(stage, "agreement") is None:
            return
        name, unit = stage.label.data, declarations.unit
        done = declarations.field(f"{name}_done", unit, np.dtype(bool))
        place(attempts := law.RepeatOp(2, done.handle), stage)
        place(verdict := law.StageOp(name, unit.handle, gate=stage.gate), stage, after=True)
        attempts.body.block.add_op(stage.parent.detach_op(stage))  # type: ignore[union-attr]
        set_fact(stage, "forgiven", True)
        flag_success(stage, done, declarations)
        b = Writer(verdict.body.block, stage.location)
        is_done = b.read(done, b.at(unit, verdict.binders))
        b.insert(law.CheckOp(is_done, "assertion", "the stage has failed on some rank", "no failure", None))
