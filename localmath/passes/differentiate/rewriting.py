"""Copies of a stage in which further values travel beside its own, through branches and loops."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from xdsl.dialects import scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import law
from localmath.passes.differentiate.building import Stage, Values


class Rewriter(ABC):
    def __init__(self, stage: law.StageOp) -> None:
        self.stage, self.b = stage, Stage(stage.label.data, stage)
        self.values = self.b.values
        self.entries: dict[SSAValue, list[SSAValue]] = {}
        """Variables, which each arm of a branch takes as they were before it."""

    @abstractmethod
    def plain(self, op: Any) -> None:
        """Copies an op that is no branch and no loop."""

    @abstractmethod
    def extras(self, op: scf.IfOp | law.LoopOp) -> Sequence[Any]:
        """What else it must carry."""

    @abstractmethod
    def joined(self, values: Sequence[SSAValue], extras: Sequence[Any]) -> list[SSAValue]: ...

    @abstractmethod
    def define(self, values: Sequence[SSAValue], extras: Sequence[Any], made: Sequence[SSAValue]) -> None:
        """Takes apart what was `joined`."""

    def block(self, block: Block | None) -> Sequence[SSAValue]:
        """Gives what the block ends with."""
        for op in block.ops if block else ():
            self.b.location = op.location
            if isinstance(op, scf.YieldOp | law.YieldOp | law.NextOp):
                return op.operands
            if isinstance(op, scf.IfOp):
                self.branch(op)
            elif isinstance(op, law.LoopOp):
                self.loop(op)
            else:
                self.plain(op)
        return ()

    def branch(self, op: scf.IfOp) -> None:
        extras, before, arms, results = self.extras(op), self.entries, [Block(), Block()], []
        for arm, region in zip(arms, op.regions, strict=True):
            self.entries = dict(before)
            with self.b.inside(arm):
                results.append(self.joined(self.block(region.first_block), extras))
        self.entries = before
        self.define(op.results, extras, self.b.branch(self.values[op.cond], arms, results))

    def loop(self, op: law.LoopOp) -> None:
        b, extras, (counter, *carried) = self.b, self.extras(op), op.body.block.args
        initial = self.joined(op.initial, extras)
        with b.inside(Block(arg_types=[i64, *(value.type for value in initial)])) as body:
            self.values[counter] = body.args[0]
            self.define(carried, extras, body.args[1:])
            self.block(op.body.block)
            b.insert(law.NextOp(self.joined(op.next.carried, extras), op.next.proceed and self.values[op.next.proceed]))
        made = b.insert(law.LoopOp(self.values[op.begin], self.values[op.end], op.maximum, initial, body))
        self.define(op.final, extras, made.final)


class Shadowing(Rewriter):
    """Each `chosen` float, and each such array, may have a shadow of its own type."""

    def __init__(self, stage: law.StageOp, chosen: set[SSAValue]) -> None:
        super().__init__(stage)
        self.chosen, self.shadows = chosen, Values()

    @abstractmethod
    def default(self, value: SSAValue) -> SSAValue:
        """The shadow of a float that has none."""

    @abstractmethod
    def follow(self, op: Any, made: Any) -> SSAValue | None:
        """Comes after `made`, the op's copy. Gives the shadow of its result."""

    def shadow(self, value: SSAValue) -> SSAValue:
        return self.shadows.get(value) or self.default(value)

    def extras(self, op: scf.IfOp | law.LoopOp) -> list[int]:
        carried = op.body.block.args[1:] if isinstance(op, law.LoopOp) else op.results
        return [k for k, pair in enumerate(zip(carried, op.results, strict=True)) if self.chosen.intersection(pair)]

    def joined(self, values: Sequence[SSAValue], extras: Sequence[int]) -> list[SSAValue]:
        return [*(self.values[value] for value in values), *(self.shadow(values[k]) for k in extras)]

    def define(self, values: Sequence[SSAValue], extras: Sequence[int], made: Sequence[SSAValue]) -> None:
        self.values.update(zip(values, made, strict=False))
        self.shadows.update(zip((values[k] for k in extras), made[len(values) :], strict=True))

    def plain(self, op: Operation) -> None:
        b, shadows = self.b, self.shadows
        made = b.copy(op, self.values)
        shadow: SSAValue | None = None
        if isinstance(op, law.ArrayOp) and op.array in self.chosen:
            shadow = b.insert(law.ArrayOp(op.size, op.scalar)).array
        elif isinstance(op, law.GetOp) and op.array in shadows:
            shadow = b.insert(law.GetOp(shadows[op.array], made.slot)).value
        elif isinstance(op, law.PutOp) and op.array in shadows:
            b.insert(law.PutOp(shadows[op.array], made.slot, self.shadow(op.value)))
        else:
            shadow = self.follow(op, made)
        if shadow is not None:
            shadows[op.results[0]] = shadow
