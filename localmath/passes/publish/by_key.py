"""A keyed reduction as a sort and a fold of each run. Writes are merged into a table, a window at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from xdsl.ir import SSAValue

from localmath.dialects import limits, plan
from localmath.passes.analysis.sites import is_whole
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.items import NONE
from localmath.passes.emit.keys import Packing, bits_of, encode, encode_all, is_less, normalized
from localmath.passes.emit.memory import Array, Elements, Site
from localmath.passes.emit.slices import inline
from localmath.passes.emit.sorting import Sorter
from localmath.passes.publish.stage import Port, Stage
from localmath.sizes import at_most, greatest, is_static, least, same

_CHUNKS_PER_WINDOW = 32


def merge(stage: Stage, port: Port) -> None:
    """The outcome is known, and lies in workspace, before the stage changes anything."""
    table, room = _Table(stage, port), port.into.size
    records, count = table.fold_and_drop() if port.op.drop.blocks else table.fold()
    if "overflow" in port.facts.fails:
        with stage.judge.serial("total") as b:
            message = f"there are more keys than {port.facts.target!r} can hold"
            fits = b.compare("sle", stage.judge.get(b, count), room)
            b.check(fits, plan.Reason("overflow", message, "at most").up_to(room)).location = port.op.location
    with stage.finish.each("place", room, count) as (b, position):
        port.into.store(b, records.load(b, position), position)
    with stage.finish.serial("count") as b:
        for part, position in zip(port.op.parts, (0, 1), strict=True):
            Array.of(part).store(b, stage.finish.get(b, count), position)


class _Writes:
    """Where each item's writes begin among all of them, in canonical order."""

    def __init__(self, stage: Stage, port: Port) -> None:
        self.stage, self.each = stage, port.facts.writes.most
        is_even = (
            is_whole(stage.box, stage.shape) and same(port.facts.writes.least, self.each) and is_static([self.each])
        )
        self.offsets = None if is_even else stage.offsets(stage.judge, port.emits)

    def before(self, b: Builder, item: Index) -> Index:
        return self.offsets.before(b, item) if self.offsets else b.mul(item, self.each)

    def total(self, b: Builder) -> Index:
        return self.before(b, self.stage.end(b))

    def first_reaching(self, b: Builder, writes: Index) -> Index:
        return b.search(self.stage.end(b), lambda item: self.before(b, item), writes)


class _Table:
    """The lowest `room` keys that have been seen, ascending. A key that is crowded out never comes back."""

    def __init__(self, stage: Stage, port: Port) -> None:
        self.stage, self.port, self.steps, self.capacity = stage, port, stage.judge, port.into.size
        self.writes, self.most = _Writes(stage, port), port.facts.writes.most_by(stage.size)
        # A window as long as the table pays for sorting the table again with it.
        longest = least(greatest(stage.plan.options.chunk * _CHUNKS_PER_WINDOW, self.capacity), limits.TABLE_ROWS // 2)
        self.is_one_window, self.window = at_most(self.most, longest), least(self.most, longest)
        self.room = self.capacity + 1 + (self.window if port.op.drop.blocks else 0)
        self.records, self.count = self.cells("table", self.room), self.steps.word()
        self.split = port.facts.key_scalars
        self.key_dtypes = port.into.dtypes[: self.split]

    def cells(self, name: str, size: int) -> Elements:
        return self.steps.cells(name, self.port.into.dtypes, size)

    def key(self, b: Builder, records: Elements, position: Index) -> list[SSAValue]:
        return encode_all(b, [records.read(b, position, k) for k in range(self.split)], self.key_dtypes)

    def is_full(self, b: Builder) -> SSAValue:
        return b.compare("eq", self.steps.get(b, self.count), self.room)

    def fold(self, is_wanted: Callable[[Builder, list[SSAValue]], SSAValue] | None = None) -> tuple[Elements, int]:
        """Gives the records, and a status word with their number. Unless keys may be dropped, a full table is final."""
        steps, port = self.steps, self.port
        with steps.serial("held") as b:
            steps.set(b, self.count, Array.of(port.op.parts[0]).load_index(b, 0) if port.facts.keeps else 0)
        with steps.each("held", self.capacity * port.facts.keeps, self.count) as (b, position):
            self.records.store(b, port.into.load(b, position), position)

        def total(b: Builder) -> Index:
            # Held records pass `is_wanted` only in a round, so there is at least one.
            writes = b.max(self.writes.total(b), 1)
            return writes if port.op.drop.blocks else b.select(self.is_full(b), 0, writes)

        with nullcontext() if self.is_one_window else steps.rounds(total, greatest(self.window, 1), self.most) as done:
            self._fold_runs(*self._sort(done), is_wanted)
        return self.records, self.count

    def fold_and_drop(self) -> tuple[Elements, int]:
        """A key is dropped only once all its writes are in. So if the table fills, higher keys get another turn."""
        steps, kept, last = self.steps, self.cells("kept", self.capacity), self.cells("last", 1)
        total, turns = steps.word(), steps.word()
        with steps.serial("first_turn") as b:
            steps.set(b, total, 0)
            steps.set(b, turns, 1)

        def is_new(b: Builder, key: list[SSAValue]) -> SSAValue:
            is_first = b.compare("eq", steps.get(b, turns), 1)
            return b.branch(is_first, lambda: [b.truth(True)], lambda: [is_less(b, self.key(b, last, 0), key)])[0]

        def stays(b: Builder, position: Index) -> SSAValue:
            dtypes, values = self.records.dtypes[self.split :], self.records.load(b, position)[self.split :]
            return _differ(b, encode_all(b, values, dtypes), encode_all(b, inline(b, self.port.op.drop), dtypes))

        with nullcontext() if self.is_one_window else steps.rounds(lambda b: steps.get(b, turns), 1):
            self.fold(None if self.is_one_window else is_new)
            self._select(self.records, self.count, stays, kept, total, after=total)
            if not self.is_one_window:
                with steps.serial("next_turn") as b:
                    with b.when(b.all(self.is_full(b), b.compare("sle", steps.get(b, total), self.capacity))):
                        last.store(b, self.records.load(b, self.room - 1), 0)
                        steps.set(b, turns, b.add(steps.get(b, turns), 1))
        return kept, total

    def _sort(self, done: int | None) -> tuple[Elements, Sorter, int]:
        """The table's records and a window of writes, by key. Gives them, their order and a word with their number."""
        steps, stage, writes = self.steps, self.stage, self.writes
        size = self.window + (self.capacity * self.port.facts.keeps if self.is_one_window else self.room)
        sorter, staged = Sorter(steps, Packing(tuple(map(bits_of, self.key_dtypes))), size), self.cells("staged", size)
        first, items, entries = (steps.word() for _ in range(3))

        def begin(b: Builder) -> Index:
            return 0 if done is None else steps.get(b, done)

        def put(b: Builder, position: Index, record: Sequence[SSAValue]) -> None:
            key = [normalized(b, scalar, dtype) for scalar, dtype in zip(record, self.key_dtypes, strict=False)]
            sorter.put(b, position, [encode(b, *pair) for pair in zip(key, self.key_dtypes, strict=True)])
            staged.store(b, [*key, *record[self.split :]], position)

        with steps.serial("window") as b:
            end = b.min(b.add(begin(b), self.window), writes.total(b))
            steps.set(b, entries, b.add(steps.get(b, self.count), b.sub(end, begin(b))))
            if done is not None:
                steps.set(b, first, lowest := b.max(b.sub(writes.first_reaching(b, b.add(begin(b), 1)), 1), 0))
                steps.set(b, items, b.max(b.sub(writes.first_reaching(b, end), lowest), 0))
        with steps.each("stage_held", size - self.window, self.count) as (b, position):
            put(b, position, self.records.load(b, position))

        def stage_item(b: Builder, item: Site) -> None:
            cursor = b.local(plan.INDEX, b.sub(writes.before(b, item.flat(b)), begin(b)))

            def take(_: plan.EmitOp, __: Site, record: Sequence[SSAValue]) -> None:
                number = b.advance(cursor)
                with b.when(None if done is None else b.below(number, self.window)):
                    put(b, b.add(held, number), record)

            held = steps.get(b, self.count)
            stage.visit(b, item, self.port.emits, take, NONE)

        if done is None:
            with stage.each(steps, "stage") as (b, item):
                stage_item(b, item)
        else:
            with steps.loop(plan.MapOp("stage", (stage.size,), ((0, stage.size),), items), stage.workers) as b:
                item = Site(stage.shape, (b.add(steps.get(b, first), b.block.args[0]),))
                with b.when(stage.contains(b, item)):
                    stage_item(b, item)
        sorter.sort(steps, entries)
        runs = self.cells("runs", size)
        with steps.each("gather", size, entries, cost=16) as (b, position):
            runs.store(b, staged.load(b, sorter.order.load_index(b, position)), position)
        return runs, sorter, entries

    def _fold_runs(
        self,
        runs: Elements,
        sorter: Sorter,
        entries: int,
        is_wanted: Callable[[Builder, list[SSAValue]], SSAValue] | None,
    ) -> None:
        """The first entry of each run takes the total, and goes to the table."""
        steps, split, op = self.steps, self.split, self.port.op

        def is_head(b: Builder, position: Index) -> SSAValue:
            key, previous = (self.key(b, runs, at) for at in (position, b.max(b.sub(position, 1), 0)))
            return b.all(
                b.either(b.compare("eq", position, 0), _differ(b, key, previous)), is_wanted and is_wanted(b, key)
            )

        def fold_run(b: Builder, head: Index) -> None:
            record, key, end = runs.load(b, head), self.key(b, runs, head), steps.get(b, entries)
            total, position = b.variables(record[split:]), b.local(plan.INDEX, b.add(head, 1))
            if op.blank.blocks:
                with b.when(b.compare("sge", sorter.order.load_index(b, head), steps.get(b, self.count))):
                    b.assign(total, inline(b, op.combine, [*inline(b, op.blank), *record[split:]]))

            def continues() -> SSAValue:
                here = b.load(position)
                return b.all(
                    b.below(here, end), b.negate(_differ(b, key, self.key(b, runs, b.min(here, b.sub(end, 1)))))
                )

            with b.while_(continues):
                write = runs.load(b, b.advance(position))[split:]
                b.assign(total, inline(b, op.combine, [*b.held(total), *write]))
            for (array, component), scalar in zip(runs.scalars[split:], b.held(total), strict=True):
                array.store(b, scalar, head, component)

        self._select(runs, entries, is_head, self.records, self.count, first=fold_run)

    def _select(
        self,
        source: Elements,
        count: int,
        is_chosen: Callable[[Builder, Index], SSAValue],
        target: Elements,
        total: int,
        after: int | None = None,
        first: Callable[[Builder, Index], None] = lambda b, position: None,
    ) -> None:
        """Copies the chosen records in order, as far as there is room. `total` gets their number, or `self.room`."""
        steps, room = self.steps, self.room if target is self.records else self.capacity
        partition = steps.add(plan.PartitionOp(1)).handle

        def placed(b: Builder, position: Index) -> Index:
            return position if after is None else b.add(steps.get(b, after), position)

        with steps.each("choose", source.size, count, cost=16) as (b, position), b.when(is_chosen(b, position)):
            b.insert(plan.TallyOp(partition, b.constant(0)))
            first(b, position)
        steps.add(plan.CommitOp(partition))
        with steps.each("select", source.size, count, cost=16) as (b, position), b.when(is_chosen(b, position)):
            place = placed(b, b.insert(plan.PlaceOp(partition, b.constant(0))).position)
            with b.when(b.below(place, room)):
                target.store(b, source.load(b, position), place)
        with steps.serial("selected") as b:
            end = placed(b, b.insert(plan.StartOp(partition, b.constant(1))).position)
            steps.set(b, total, b.min(end, self.room))


def _differ(b: Builder, left: Sequence[SSAValue], right: Sequence[SSAValue]) -> SSAValue:
    return b.negate(b.all(*(b.compare("eq", x, y) for x, y in zip(left, right, strict=True))))
