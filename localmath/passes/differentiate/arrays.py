"""An item's own arrays as plain values, so that a backward sweep can compute any part of a body again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.scalars import constant_value
from localmath.passes.differentiate.building import Stage, refused

LONGEST = 256
"""An access at a computed position takes a choice for each entry."""


def has_arrays(stage: law.StageOp) -> bool:
    return any(isinstance(op, law.ArrayOp) and op.values is None for op in stage.walk())


def without_arrays(stage: law.StageOp) -> law.StageOp:
    rewriter = _Rewriter(stage)
    rewriter.block(stage.body.block)
    return rewriter.b.op


class _Rewriter:
    def __init__(self, stage: law.StageOp) -> None:
        self.b = Stage(stage.label.data, stage)
        self.values = self.b.values
        self.entries: dict[SSAValue, list[SSAValue]] = {}

    def block(self, block: Block | None) -> Sequence[SSAValue]:
        b = self.b
        for op in block.ops if block else ():
            b.location = op.location
            if isinstance(op, scf.YieldOp | law.NextOp):
                return op.operands
            if isinstance(op, law.ArrayOp) and op.values is None:
                if op.size > LONGEST:
                    raise refused(op, f"lm.vjp takes arrays of at most {LONGEST} entries inside a stage")
                self.entries[op.array] = [b.number(0, op.scalar)] * op.size
            elif isinstance(op, law.GetOp | law.PutOp) and op.array in self.entries:
                self.access(op)
            elif isinstance(op, scf.IfOp):
                self.branch(op)
            elif isinstance(op, law.LoopOp):
                self.loop(op)
            else:
                b.copy(op, self.values)
        return ()

    def access(self, op: Any) -> None:
        b, entries, slot = self.b, list(self.entries[op.array]), op.slot.owner
        position, known = self.values[slot.position], constant_value(slot.position)
        places = range(slot.extent) if known is None else [int(known) % slot.extent]
        if isinstance(op, law.PutOp):
            value = self.values[op.value]
            for k in places:
                entries[k] = b.select(b.compare("eq", position, k), value, entries[k]) if known is None else value
            self.entries[op.array] = entries
            return
        value = entries[places[0]]
        for k in places[1:]:
            value = b.select(b.compare("eq", position, k), entries[k], value)
        self.values[op.value] = value

    def changed_in(self, op: Operation) -> list[SSAValue]:
        puts = (inner.array for inner in op.walk() if isinstance(inner, law.PutOp))
        return [array for array in dict.fromkeys(puts) if array in self.entries]

    def joined(self, values: Sequence[SSAValue], arrays: Sequence[SSAValue]) -> list[SSAValue]:
        return [*(self.values[value] for value in values), *(x for array in arrays for x in self.entries[array])]

    def define(self, values: Sequence[SSAValue], arrays: Sequence[SSAValue], made: Sequence[SSAValue]) -> None:
        rest = iter(made)
        self.values.update({value: next(rest) for value in values})
        self.entries.update({array: [next(rest) for _ in self.entries[array]] for array in arrays})

    def branch(self, op: scf.IfOp) -> None:
        arrays, before, arms, results = self.changed_in(op), self.entries, [Block(), Block()], []
        for arm, region in zip(arms, op.regions, strict=True):
            self.entries = dict(before)
            with self.b.inside(arm):
                results.append(self.joined(self.block(region.first_block), arrays))
        self.entries = before
        self.define(op.results, arrays, self.b.branch(self.values[op.cond], arms, results))

    def loop(self, op: law.LoopOp) -> None:
        b, arrays = self.b, self.changed_in(op)
        initial = self.joined(op.initial, arrays)
        with b.inside(Block(arg_types=[i64, *(value.type for value in initial)])) as body:
            self.define(op.body.block.args, arrays, body.args)
            self.block(op.body.block)
            b.insert(law.NextOp(self.joined(op.next.carried, arrays), op.next.proceed and self.values[op.next.proceed]))
        made = b.insert(law.LoopOp(self.values[op.begin], self.values[op.end], op.maximum, initial, body))
        self.define(op.final, arrays, made.final)
