"""An item's own arrays, such that a backward sweep can compute any branch or round of a body again.

A small array becomes plain values. Another one logs what each write replaces, and counts its writes in a plain value.
Each block starts by undoing those that are past its count, of which there are none the first time that it runs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.scalars import constant_value
from localmath.passes.differentiate.building import loops_around, refused
from localmath.passes.differentiate.rewriting import Rewriter
from localmath.sizes import Extent, at_most, bounds, greatest

_SMALL, _LONGEST = 16, 256
"""Entries of an array that becomes plain values: by choice, and at most."""
_MOST_WRITES = 2**17


class _Log(NamedTuple):
    length: Extent
    positions: SSAValue
    replaced: SSAValue
    done: SSAValue


def repeatable(stage: law.StageOp, active: set[SSAValue]) -> tuple[law.StageOp, set[Operation]]:
    """The stage, and the writes in it that only serve to undo others."""
    arrays = [op for op in stage.walk() if isinstance(op, law.ArrayOp) and op.values is None]
    if not (arrays := [op for op in arrays if at_most(op.size, _SMALL) or not _is_settled(op, active)]):
        return stage, set()
    rewriter = _Arrays(stage, arrays)
    rewriter.block(stage.body.block)
    return rewriter.b.op, rewriter.undoing


def _is_settled(array: law.ArrayOp, active: set[SSAValue]) -> bool:
    """Whether it is written for the last time before any branch or loop that uses it and is reversed."""
    is_used = False
    for op in array.parent.ops if array.parent else ():
        inner = [*op.walk()]
        if accesses := [
            each for each in inner if isinstance(each, law.GetOp | law.PutOp) and each.array is array.array
        ]:
            is_used |= bool(op.regions) and any(_carries(each, active) for each in inner)
            if is_used and any(isinstance(each, law.PutOp) for each in accesses):
                return False
    return True


def _carries(op: Operation, active: set[SSAValue]) -> bool:
    return not active.isdisjoint(
        [op.port.destination] if isinstance(op, law.PublishOp) else [*op.results, *op.operands]
    )


def _most_writes(array: law.ArrayOp) -> Extent | None:
    puts, outer = (use.operation for use in array.array.uses), len(loops_around(array))
    counts = (math.prod(loop.maximum for loop in loops_around(op)[outer:]) for op in puts if isinstance(op, law.PutOp))
    count = sum(counts)
    return greatest(count, 1) if bounds(count)[0] <= _MOST_WRITES else None


class _Arrays(Rewriter):
    def __init__(self, stage: law.StageOp, arrays: Sequence[law.ArrayOp]) -> None:
        super().__init__(stage)
        self.arrays, self.undoing = set(arrays), set[Operation]()
        self.logs: dict[SSAValue, _Log] = {}

    def block(self, block: Block | None) -> Sequence[SSAValue]:
        used = (op.array for op in block.walk() if isinstance(op, law.GetOp | law.PutOp)) if block else ()
        for array in [array for array in dict.fromkeys(used) if array in self.logs]:
            self.undo(array)
        return super().block(block)

    def plain(self, op: Any) -> None:
        if op in self.arrays:
            return self.declare(op)
        if isinstance(op, law.PutOp) and op.array in self.logs:
            self.log(op)
        elif isinstance(op, law.GetOp | law.PutOp) and op.array in self.entries.keys() - self.logs.keys():
            return self.access(op)
        self.b.copy(op, self.values)

    def declare(self, op: law.ArrayOp) -> None:
        b = self.b
        if not at_most(op.size, _SMALL) and (length := _most_writes(op)) is not None:
            b.copy(op, self.values)
            parts = (length, i64), (length, op.scalar), (1, i64)
            self.logs[op.array] = _Log(length, *(b.insert(law.ArrayOp(*part)).array for part in parts))
            self.entries[op.array] = [b.number(0)]
        elif not at_most(op.size, _LONGEST) or not isinstance(op.size, int):
            what = f"an array of more than {_LONGEST} entries may be written more than {_MOST_WRITES} times"
            raise refused(op, what, "give the loops that write it a static bound, as with `lm.bounded`")
        else:
            self.entries[op.array] = [b.number(0, op.scalar)] * op.size

    def log(self, op: Any) -> None:
        b, log, (count,) = self.b, self.logs[op.array], self.entries[op.array]
        replaced = b.insert(law.GetOp(self.values[op.array], self.values[op.slot])).value
        slot, self.entries[op.array] = b.slot(count, log.length), [b("addi", count, 1)]
        self.undoing.add(b.insert(law.PutOp(log.replaced, slot, replaced)))
        b.insert(law.PutOp(log.positions, slot, self.values[op.slot.owner.position]))
        b.insert(law.PutOp(log.done, b.slot(0, 1), *self.entries[op.array]))

    def undo(self, array: Any) -> None:
        b, log, (count,) = self.b, self.logs[array], self.entries[array]
        done = b.insert(law.GetOp(log.done, b.slot(0, 1))).value
        with b.inside(Block(arg_types=[i64])) as body:
            slot = b.slot(b("subi", b("subi", done, 1), body.args[0]), log.length)
            position, replaced = (b.insert(law.GetOp(part, slot)).value for part in (log.positions, log.replaced))
            self.undoing.add(b.insert(law.PutOp(self.values[array], b.slot(position, array.owner.size), replaced)))
            b.insert(law.NextOp([], None))
        b.insert(law.LoopOp(b.number(0), b.clamped(b("subi", done, count), log.length + 1), log.length, [], body))
        b.insert(law.PutOp(log.done, b.slot(0, 1), count))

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

    def extras(self, op: Operation) -> list[SSAValue]:
        puts = (inner.array for inner in op.walk() if isinstance(inner, law.PutOp))
        return [array for array in dict.fromkeys(puts) if array in self.entries]

    def joined(self, values: Sequence[SSAValue], extras: Sequence[SSAValue]) -> list[SSAValue]:
        return [*(self.values[value] for value in values), *(x for array in extras for x in self.entries[array])]

    def define(self, values: Sequence[SSAValue], extras: Sequence[SSAValue], made: Sequence[SSAValue]) -> None:
        rest = iter(made)
        self.values.update({value: next(rest) for value in values})
        self.entries.update({array: [next(rest) for _ in self.entries[array]] for array in extras})
