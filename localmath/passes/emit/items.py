"""The items of a map, for the passes that run parts of its body again."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from xdsl.ir import Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import fact, set_fact
from localmath.passes.analysis.sites import is_whole
from localmath.passes.emit.builder import Builder, Index, as_index
from localmath.passes.emit.memory import I64, Array, Elements, Site
from localmath.passes.emit.slices import Slice
from localmath.passes.emit.steps import Plan, Steps
from localmath.sizes import (
    greatest,
    of_plain,
)

Take = Callable[[plan.EmitOp, Site, Sequence[SSAValue]], object]
"""Is given an emit, with as much of its site and its values as was asked for."""
ALL, NONE = slice(None), slice(0)


class Items:
    def __init__(self, whole: Plan, op: plan.MapOp) -> None:
        self.plan, self.op, self.body, self.shape, self.box = whole, op, op.body.block, op.shape, op.box
        self.size, self.workers = math.prod(op.shape), fact(op, "plan.workers", 1)
        self.count = None if op.count is None else op.count.value.data
        self.item, self.numbers = Site(op.shape, tuple(self.body.args)), fact(op, "plan.numbers")

    @property
    def is_whole(self) -> bool:
        return self.count is None and is_whole(self.box, self.shape)

    def end(self, b: Builder) -> Index:
        return self.size if self.count is None else b.index(b.load(self.plan.status, self.count))

    def contains(self, b: Builder, item: Site) -> SSAValue | None:
        """For any item of the space. None if they all run."""
        tests = [] if self.count is None else [b.below(item.flat(b), self.end(b))]
        if not is_whole(self.box, self.shape):
            spans = zip(item.coordinates(b), self.box, strict=True)
            tests += [b.below(b.sub(coordinate, low), greatest(high - low, 0)) for coordinate, (low, high) in spans]
        return b.all(*tests) if tests else None

    def number(self, b: Builder, item: Site) -> Index:
        """What a failure or a record's source calls an item: its flat index in the stage's own space."""
        if self.numbers is None:
            return item.flat(b)
        first, *steps = map(of_plain, self.numbers)
        return functools.reduce(b.add, map(b.mul, item.coordinates(b), steps), first)  # type: ignore[arg-type]

    @contextmanager
    def each(self, steps: Steps, name: str) -> Iterator[tuple[Builder, Site]]:
        """Another map over the same items."""
        op = plan.MapOp(name, self.shape, self.box, self.count)
        set_fact(op, "plan.numbers", self.numbers)
        with steps.loop(op, self.workers) as b:
            yield b, Site(self.shape, tuple(b.block.args))

    @contextmanager
    def sweep(self, b: Builder, begin: Index, end: Index) -> Iterator[Site]:
        """In a kernel: a serial loop over those in a range of flat indices."""
        op = plan.SweepOp(b.value(begin), b.value(end), self.shape, self.box)
        with b.inside(op.body.block) as block:
            yield Site(self.shape, tuple(block.args))
        b.insert(op)

    def run(self, steps: Steps, name: str, effects: Sequence[Operation]) -> None:
        """A map that has only some of the body's effects."""
        if effects:
            with self.each(steps, name) as (b, item):
                Slice(self.body, effects).copy(b, item.held)

    def emits(self, target: plan.Accumulator) -> list[plan.EmitOp]:
        """In the order of the body."""
        return [op for op in self.body.walk() if isinstance(op, plan.EmitOp) and op.to is target.handle]

    def _slice(self, effects: Sequence[Operation], site: slice, values: slice) -> Slice:
        emits = (op for op in effects if isinstance(op, plan.EmitOp))
        return Slice(self.body, effects, {op: [*op.site[site], *op.values[values]] for op in emits})

    def epochs(self, emits: Sequence[plan.EmitOp]) -> list[int] | None:
        """If their sites follow from topology alone, the status words that change when that does."""
        return self._slice(emits, ALL, NONE).epochs if self.count is None else None

    def visit(
        self, b: Builder, item: Site, emits: Sequence[Operation], take: Take, site: slice = ALL, values: slice = ALL
    ) -> None:
        """Evaluates an item as far as some emits need. Other effects among them happen as they are."""

        def visit(op: Operation, inputs: list[SSAValue]) -> None:
            assert isinstance(op, plan.EmitOp)
            axes = len(op.site[site])
            take(op, Site(op.shape, tuple(map(as_index, inputs[:axes]))), inputs[axes:])

        self._slice(emits, site, values).copy(b, item.coordinates(b), visit)

    def offsets(self, steps: Steps, emits: Sequence[Operation], offsets: Array | None = None) -> Offsets:
        """Steps that find how many emits come before each item."""
        offsets = offsets or steps.array("offsets", I64, self.size + 1)
        if not self.is_whole:
            steps.fill("clear", Elements((offsets,)), lambda b: [0])
        with self.each(steps, "count") as (b, item):
            count = b.local(plan.INDEX, 0)
            self.visit(b, item, emits, lambda *_: b.advance(count), NONE, NONE)
            offsets.store(b, b.load(count), item.flat(b))
        steps.scan(offsets)
        return Offsets(offsets)


class Offsets:
    def __init__(self, array: Array) -> None:
        self.array, self.items = array, array.shape[0] - 1

    def before(self, b: Builder, item: Index) -> Index:
        return self.array.load_index(b, item)

    def total(self, b: Builder) -> Index:
        return self.before(b, self.items)

    def first_reaching(self, b: Builder, emits: Index) -> Index:
        """The first item that has at least this many emits before it."""
        return b.search(self.items, lambda item: self.before(b, item), emits)
