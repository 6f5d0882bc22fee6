"""Tests such as `j > k`, outside which a point does nothing, as the bounds of the loops over the points."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import MemRefType, i1
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.scalars import constant_value
from localmath.passes.cpu.bands import line_of
from localmath.passes.cpu.counted import is_inert, memories_of, outcome_of
from localmath.passes.emit.builder import Builder, Index, before, erase
from localmath.passes.emit.slices import copy_op

_MOST_TESTS = 16
_DEEPEST = 8
_FAR = 2**61
_TOTAL = (arith.ConstantOp, arith.IndexCastOp, arith.ExtSIOp, arith.ExtUIOp, arith.AddiOp, arith.SubiOp, plan.SizeOp)


class _Limit(NamedTuple):
    """The coordinate is at least, or else below, `value + offset`."""

    test: arith.CmpiOp
    holds: bool
    axis: int
    is_lower: bool
    value: SSAValue
    offset: int


class Narrowing:
    def __init__(self, body: Block) -> None:
        self.body = body
        tests = [op for op in body.walk() if isinstance(op, arith.CmpiOp) and any(self._axes_of(op))]
        stores = (op for op in body.walk() if tests and not is_inert(op))
        self.changed = {memory for op in stores for memory in memories_of(op)}
        limits = (limit for test in tests[:_MOST_TESTS] for limit in self._limits_of(test))
        self.limits = [limit for limit in limits if _is_idle(body, body, {limit.test.result: not limit.holds})]

    def _axes_of(self, test: arith.CmpiOp) -> list[bool]:
        """Whether each side is a coordinate, compared with what is not static."""
        lines = [line_of(side) for side in test.operands]
        is_plain = [x.base in self.body.args and x.scale == 1 and isinstance(x.offset, int) for x in lines]
        return is_plain if all(line.base for line in lines) else []

    def _limits_of(self, test: arith.CmpiOp) -> Iterator[_Limit]:
        predicate = arith.CMPI_COMPARISON_OPERATIONS[test.predicate.value.data]
        for side, is_coordinate in enumerate(self._axes_of(test) if predicate[0] == "s" else ()):
            line, other = line_of(test.operands[side]), test.operands[1 - side]
            axis = self.body.args.index(line.base) if is_coordinate else -1  # type: ignore[arg-type]
            if is_coordinate and abs(line.offset) < _FAR // 4 and self._is_known(other, axis, _DEEPEST):
                is_above = (predicate[1] == "g") == (side == 0)
                offset = int((predicate[2] == "t") == is_above) - line.offset
                yield from (_Limit(test, holds, axis, is_above == holds, other, offset) for holds in (True, False))

    def _is_known(self, value: SSAValue, axis: int, depth: int) -> bool:
        """Before the loop over an axis, whether or not that has any points."""
        if not isinstance(op := value.owner, Operation) or not self.body.is_ancestor(op):
            return value in self.body.args[:axis] or not self.body.is_ancestor(op)
        if isinstance(op, memref.LoadOp):
            is_single = isinstance(type_ := op.memref.type, MemRefType) and {*type_.get_shape()} == {1}
            is_first = all(constant_value(index) == 0 for index in op.indices)
            return is_single and is_first and self.changed.isdisjoint(memories_of(op))
        return depth > 0 and isinstance(op, _TOTAL) and all(self._is_known(x, axis, depth - 1) for x in op.operands)

    def ends(self, b: Builder, outer: Sequence[Index], low: Index, high: Index) -> tuple[Index, Index]:
        """Of the axis after some coordinates."""

        def copy(value: SSAValue) -> SSAValue:
            if isinstance(op := value.owner, Operation) and self.body.is_ancestor(op):
                return copy_op(b, op, [*map(copy, op.operands)])[0]
            return b.value(outer[self.body.args.index(value)]) if op is self.body else value  # type: ignore[arg-type]

        for limit in (limit for limit in self.limits if limit.axis == len(outer)):
            end = b.add(b.min(b.max(b.index(copy(limit.value)), -_FAR), _FAR), limit.offset)
            low, high = (b.max(low, end), high) if limit.is_lower else (low, b.min(high, end))
        return low, high

    def settle(self) -> None:
        """Once the loops have all their ends."""
        for test, holds in {limit.test: limit.holds for limit in self.limits}.items():
            with before(test) as b:
                outcome = b.truth(holds)
            erase(test, outcome)


def _is_idle(body: Block, block: Block, known: dict[SSAValue, bool], is_sure: bool = True) -> bool:
    """`known` also follows what the body's own variables hold."""
    for op in block.ops:
        if isinstance(op, scf.IfOp):
            holds = outcome_of(op.cond, known)
            arms = op.regions if holds is None else [op.regions[not holds]]
            if not all(_is_idle(body, x, known, is_sure and holds is not None) for arm in arms for x in arm.blocks):
                return False
        elif isinstance(op, memref.StoreOp) and body.is_ancestor(op.memref.owner) and _is_local(op.memref):
            known.pop(op.memref, None)
            if (
                is_sure
                and not op.indices
                and op.value.type == i1
                and (holds := outcome_of(op.value, known)) is not None
            ):
                known[op.memref] = holds
        elif isinstance(op, memref.LoadOp) and op.memref in known:
            known[op.res] = known[op.memref]
        elif op.regions or not (is_inert(op) or isinstance(op, memref.AllocaOp)):
            return False
    return True


def _is_local(memory: SSAValue) -> bool:
    return isinstance(memory.owner, memref.AllocaOp)
