"""An ordered map: one thread sweeps the items. With keys, they are first sorted, and their reads gathered."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from xdsl.dialects import memref
from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from localmath.dialects import law, limits, plan
from localmath.dialects.facts import set_fact
from localmath.dialects.locations import error_at
from localmath.passes.analysis.sites import is_empty, is_whole
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.items import Items
from localmath.passes.emit.keys import Packing
from localmath.passes.emit.memory import Access, Array, Elements, Site, unravel
from localmath.passes.emit.slices import Slice, effects_in
from localmath.passes.emit.sorting import Sorter
from localmath.passes.emit.steps import NOTHING, Steps
from localmath.passes.publish.events import Events
from localmath.passes.publish.fronts import SideBySide
from localmath.sizes import (
    greatest,
    most_items,
)

MOST_GATHERED = 16
"""Scalars of an item that are laid out in the order of the sweep. Any others are read where they lie."""


class Ordered:
    def __init__(self, items: Items, order: plan.OrderOp, steps: Steps) -> None:
        self.items, self.order, self.steps = items, order, steps
        self.skips = bool(order.chosen) or not is_whole(items.box, items.shape)
        self.gathered: dict[Operation, int] = {}
        """The column of each load that is gathered."""

    def lower(self) -> None:
        items, effects = self.items, effects_in(self.items.body)
        beforehand = effects.index(self.order)
        items.run(self.steps, "subset", effects[:beforehand])
        effects = effects[beforehand + 1 :]
        if self.order.keys or self.order.events:
            self.count = self.steps.word(items.size) if items.count is None else items.count
        events = Events(items, self.order, self.steps, effects) if self.order.events else None
        if events and events.foresight.pays:
            order = self._sort([]).order if self.order.keys else None
            events.lower(self.count, order.load_index if order else lambda b, position: position)
        elif events and self.order.doubt is not None:  # which leaves it to the sweep that follows
            with self.steps.serial("doubt") as b:
                self.steps.set(b, self.order.doubt.value.data, 1)
        elif self.order.keys:
            self._sweep(self._sort(self._choose_gathered(Slice(items.body, effects))), effects)
        elif self.order.lines or self.order.front:
            SideBySide(items, self.order, self.steps, effects).lower()
        elif not is_empty(items.box):
            self._sweep_in_place(effects)

    def _choose_gathered(self, part: Slice) -> list[tuple[Array, int]]:
        accesses = {op: access for op in self.items.body.walk() if op in part.ops and (access := Access.of(op))}
        state = {access.memory for op, access in accesses.items() if isinstance(op, memref.StoreOp)}
        columns: dict[tuple[Array, int], int] = {}
        for op, access in accesses.items():
            if access.memory not in state and access.is_fixed and access.is_at(part.body.args, self.items.shape):
                scalar = access.elements.arrays[access.member].as_stored(), access.component
                if scalar in columns or len(columns) < MOST_GATHERED:
                    self.gathered[op] = columns.setdefault(scalar, len(columns))
        return list(columns)

    def _sort(self, scalars: Sequence[tuple[Array, int]]) -> Sorter:
        """Items that do not run sort last, behind a leading bit."""
        items, order, steps, size = self.items, self.order, self.steps, self.items.size
        if most_items(size) > limits.TABLE_ROWS:
            raise error_at(items.op, "limit", f"an ordered stage sorts at most {limits.TABLE_ROWS} items")
        widths = (*[1] * self.skips, *law.values_of(order.widths))
        sorter = Sorter(steps, Packing(widths), size)
        dtypes = [array.dtype for array, _ in scalars]
        records = steps.cells("records", dtypes, size) if scalars else Elements(())
        with steps.each("keys", size, self.count, cost=8) as (b, flat):
            item = Site(items.shape, (flat,))

            def put(_: Operation, inputs: list[SSAValue]) -> None:
                leading = [b.negate(inputs.pop(0))] if order.chosen else [b.truth(False)] * self.skips
                sorter.put(b, flat, [*leading, *inputs])

            def evaluate() -> Sequence[Index]:
                Slice(items.body, [order], {order: order.operands}).copy(b, item.coordinates(b), put)
                records.store(b, [array.load(b, flat, component) for array, component in scalars], flat)
                return []

            def skip() -> Sequence[Index]:
                sorter.put(b, flat, [1] * len(widths))
                return []

            evaluate() if is_whole(items.box, items.shape) else b.branch(b.all(items.contains(b, item)), evaluate, skip)
        sorter.sort(steps, self.count)
        if self.skips:
            listed, self.count = self.count, steps.word()
            with steps.serial("chosen") as b:
                steps.set(b, self.count, b.search(steps.get(b, listed), lambda k: sorter.leading(b, k), 1))
        self._refuse_duplicates(sorter)
        if scalars:  # they were put side by side with the keys, so that each item costs one miss of the cache
            self.rows = steps.cells("gathered", dtypes, size)
            with steps.each("gather", size, self.count, cost=8 * len(scalars), prefetches=True) as (b, position):
                self.rows.store(b, records.load(b, sorter.order.load_index(b, position)), position)
        return sorter

    def _refuse_duplicates(self, sorter: Sorter) -> None:
        steps, lowest = self.steps, self.steps.word(NOTHING)
        with (
            steps.each("duplicates", self.items.size, self.count) as (b, position),
            b.when(b.compare("sgt", position, 0)),
        ):
            pairs = zip(sorter.sorted_words(b, b.sub(position, 1)), sorter.sorted_words(b, position), strict=True)
            with b.when(b.all(*(b.compare("eq", *pair) for pair in pairs))):
                b.atomic("minsi", b.convert(sorter.order.load_index(b, position), i64), steps.plan.status, lowest)
        with steps.serial("report", cold=True) as b:
            item, reason = steps.get(b, lowest), plan.Reason("duplicate_order", "two items have the same order keys")
            b.check(b.compare("eq", item, NOTHING), reason, item=self.items.number(b, Site(self.items.shape, (item,))))
            steps.set(b, lowest, NOTHING)

    def _sweep(self, sorter: Sorter, effects: Sequence[Operation]) -> None:
        with (
            self.steps.serial("walk") as b,
            self._row(b, 0, self.steps.get(b, self.count), self.items.size) as position,
        ):
            self._run(b, Site(self.items.shape, (sorter.order.load_index(b, position),)), effects, position)

    def _sweep_in_place(self, effects: Sequence[Operation]) -> None:
        """Row by row, since only a sweep over one axis can halt."""
        items = self.items
        *outer, (low, high) = items.box
        counts = [greatest(end - begin, 0) for begin, end in outer]
        with self.steps.serial("walk") as b, ExitStack() as nest:
            row, rows = [], None
            if outer:
                following, rows = b.local(plan.INDEX, 0), b.local(plan.INDEX, math.prod(counts))
                nest.enter_context(b.while_(lambda: b.compare("slt", b.load(following), b.load(rows))))
                row = [*map(b.add, unravel(b, b.advance(following), counts), (begin for begin, _ in outer))]
            end = (
                high if items.count is None else b.min(b.sub(items.end(b), Site(items.shape, (*row, 0)).flat(b)), high)
            )
            with self._row(b, low, end, items.shape[-1]) as column:
                self._run(b, Site(items.shape, (*row, column)), effects, column, rows)

    @contextmanager
    def _row(self, b: Builder, begin: Index, end: Index, size: int) -> Iterator[SSAValue]:
        sweep = plan.SweepOp(b.value(begin), b.value(b.max(begin, end)), (size,), ((0, size),))
        set_fact(sweep, "plan.prefetches", None if self.steps.options.on_gpu else True)
        with b.inside(sweep.body.block) as block:
            yield block.args[0]
        b.insert(sweep)

    def _run(
        self, b: Builder, item: Site, effects: Sequence[Operation], position: Index, rows: SSAValue | None = None
    ) -> None:
        """A halt or a failure also clears `rows`, the end of the loop around the sweep."""

        def halt(condition: SSAValue) -> None:
            b.insert(plan.HaltOp(condition))
            if rows:
                b.store(b.select(condition, 0, b.load(rows)), rows)

        def visit(op: Operation, inputs: list[SSAValue]) -> Sequence[SSAValue]:
            if op in self.gathered:
                return [self.rows.read(b, position, self.gathered[op])]
            if isinstance(op, plan.CheckOp):
                with b.when(b.negate(inputs[0])):
                    b.check(inputs[0], op.reason.data, inputs[1] if op.actual else None, self.items.number(b, item))
                    halt(b.truth(True))
            else:
                halt(inputs[0])
            return ()

        stops = {op: op.operands for op in effects if isinstance(op, plan.CheckOp | plan.HaltOp)}
        Slice(self.items.body, effects, stops | dict.fromkeys(self.gathered, ())).copy(b, item.coordinates(b), visit)
