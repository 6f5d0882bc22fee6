"""Conversions between floats and integers that need only 32 bits. Most processors have no wider ones in vectors."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType, i64
from xdsl.ir import Operation, SSAValue, Use

from localmath.dialects import law
from localmath.dialects.scalars import width
from localmath.passes.analysis.ranges import Interval, Ranges, in_integers
from localmath.passes.analysis.sites import is_proved
from localmath.sizes import most_items

CAP = 1.75 * 2**30
"""It fits 32 bits, and exceeds the largest size and offset together."""
_SMALL, _STEP = 2**30, 2**28
_DEEPEST = 8


class Conversions(Ranges):
    def __init__(self, stage: law.StageOp) -> None:
        super().__init__(stage)
        self._seen: dict[Operation, list[Interval]] = {}
        if any(isinstance(op, arith.FPToSIOp | arith.SIToFPOp) for op in stage.body.walk()):
            self.visit(stage.body.block)

    def enter(self, op: Operation) -> None:
        numbers = (self.of(x) if isinstance(x.type, IntegerType) else (0, 0) for x in op.operands)
        self._seen[op] = [*map(in_integers, numbers)]

    def _lies_within(self, op: Operation, operand: int, limit: int) -> bool:
        return op in self._seen and all(abs(end) <= limit for end in self._seen[op][operand])

    def has_narrow_source(self, op: arith.SIToFPOp) -> bool:
        return op.input.type == i64 and self._lies_within(op, 0, 2**31 - 1)

    def may_be_capped(self, op: arith.FPToSIOp) -> bool:
        """Whether saturating at CAP would change no result, and no failure but for the number that it reports."""
        return width(op.result.type) >= 32 and self._ignores(op.result, frozenset((-1, 1)), _DEEPEST)

    def _ignores(self, value: SSAValue, sides: frozenset[int], depth: int) -> bool:
        """Whether it does not matter how far beyond the cap a value lies, on some sides of zero."""
        if not sides or is_checked_index(value):
            return True
        return depth > 0 and all(self._is_blind(use, sides, depth - 1) for use in value.uses)

    def _is_blind(self, use: Use, sides: frozenset[int], depth: int) -> bool:
        op, other = use.operation, 1 - use.index
        if self._lies_within(op, use.index, _SMALL) or _checks(use) or isinstance(op, law.CheckOp):
            return True
        match op:
            case arith.CmpiOp():
                is_signed = not arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data].startswith("u")
                return self._lies_within(op, other, _SMALL) and (is_signed or self._seen[op][other][0] >= 0)
            case arith.MinSIOp() | arith.MaxSIOp() if self._lies_within(op, other, _SMALL):
                return self._ignores(op.result, sides - {1 if isinstance(op, arith.MinSIOp) else -1}, depth)
            case arith.ExtSIOp() | arith.SelectOp():
                return self._ignores(op.result, sides, depth)
            case arith.AddiOp() | arith.SubiOp():  # the exact sum may wrap to the other side
                return self._lies_within(op, other, _STEP) and all(map(_checks, op.result.uses))
        return False


def _checks(use: Use) -> bool:
    """Whether a value beyond the cap would fail there."""
    op, axis = use.operation, use.index - 1
    if isinstance(op, law.AtOp) and most_items(op.place.size) < _SMALL:
        return axis not in op.wrapped and abs(op.offsets[axis]) < _STEP and not is_proved(op)
    return isinstance(op, law.SlotOp) and not is_proved(op)


def is_checked_index(value: SSAValue) -> bool:
    """Whether every item uses an integer of 32 bits or more as an index. Once checked, it was not saturated."""
    return width(value.type) >= 32 and any(
        is_checked_index(op.result)
        if isinstance(op := use.operation, arith.ExtSIOp)
        else isinstance(op.parent_op(), law.StageOp) and _checks(use)
        for use in value.uses
    )
