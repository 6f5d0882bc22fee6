"""A stage while its ports become forms.

Each port writes what it does into the one body, beside its emits, and lists the effects. Each map is then the slice of
that body which some of the effects need.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import numpy as np
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from localmath.dialects import plan
from localmath.dialects.scalars import value_type
from localmath.passes.emit.builder import Builder, as_index, before, inserting
from localmath.passes.emit.items import Items
from localmath.passes.emit.memory import Elements, Site
from localmath.passes.emit.slices import effects_in, inline
from localmath.passes.emit.steps import Plan, Steps

Effects = list[Operation]


class Stage(Items):
    """The phases run in the order of their attributes. No destination changes before `change`."""

    def __init__(self, whole: Plan, op: plan.MapOp) -> None:
        super().__init__(whole, op)
        self.ports = [Port(self, inner) for inner in self.body.ops if isinstance(inner, plan.PortOp)]
        self.prepare = self.phase()
        self.checks: Effects = [inner for inner in self.body.walk() if isinstance(inner, plan.CheckOp)]
        self.riders: Effects = []
        """They share the evaluation that makes the checks, and change only workspace."""
        self.judge = self.phase()
        self.gather = self.phase()
        """Evaluations into workspace."""
        self.change = self.phase()
        """Evaluations that each change one destination."""
        self.prefill = self.phase()
        self.writes: Effects = []
        """They share the last evaluation."""
        self.finish = self.phase()

    def phase(self) -> Steps:
        return Steps(self.plan, self.op.location)

    @contextmanager
    def at(self, point: InsertPoint, op: Operation, effects: Effects) -> Iterator[Builder]:
        with inserting(point, op.location) as b:
            yield b
            effects += effects_in(b.block)

    def at_end(self, effects: Effects) -> AbstractContextManager[Builder]:
        return self.at(InsertPoint.at_end(self.body), self.op, effects)


class Port:
    def __init__(self, stage: Stage, op: plan.PortOp) -> None:
        self.stage, self.op, self.facts = stage, op, op.facts
        self.into = Elements.of(op.into).narrowed(op, op.facts.only, op.facts.singly)
        self.emits, self.key_dtypes = stage.emits(op), [*map(np.dtype, op.facts.keys)]
        self.site = Site(self.into.shape, tuple(map(as_index, op.site)))
        self.has_blank, self.scalars = bool(op.blank.blocks), len(self.into.scalars)
        for emit in self.emits:
            fits = [*emit.values.types] == [*self.into.types, *map(value_type, self.key_dtypes)]
            emit.require(fits, "these are not one element and the port's keys")

    def at_start(self) -> AbstractContextManager[Builder]:
        return before(self.op)

    def writes(self, effects: Effects) -> Iterator[tuple[Builder, plan.EmitOp]]:
        """A builder at each write."""
        for emit in self.emits:
            with self.stage.at(InsertPoint.before(emit), emit, effects) as b:
                yield b, emit

    def values(self, emit: plan.EmitOp) -> Sequence[SSAValue]:
        return emit.values[: self.scalars]

    def keys(self, emit: plan.EmitOp) -> Sequence[SSAValue]:
        return emit.values[self.scalars :]

    def blank(self, b: Builder) -> list[SSAValue]:
        return inline(b, self.op.blank)

    def fill(self, steps: Steps, into: Elements | None = None) -> None:
        if self.has_blank:
            steps.fill("fill", into or self.into, self.blank)
