"""Failure, until it is lowered to status words."""

from __future__ import annotations

from dataclasses import dataclass, replace

from xdsl.dialects.builtin import I64, IndexType, IntegerAttr, f32, f64, i1, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import MemoryWriteEffect, Pure

from localmath.dialects.attributes import Record
from localmath.dialects.law.base import LawOperation
from localmath.dialects.plan.base import INDEX

ROUNDS_A_POLL = 4096
"""How often a loop that may be endless looks whether it should go on."""


@dataclass(frozen=True)
class Reason:
    """A way to fail, as the user is told of it. `stage` is given only outside that stage's steps.

    `bound` is a size in extents, whose value follows `expected` in a report.
    """

    key: str
    message: str
    expected: str | None = None
    stage: str | None = None
    bound: str | None = None

    def up_to(self, size: int) -> Reason:
        """With a size at the end of `expected`."""
        return (
            replace(self, expected=f"{self.expected} {size}")
            if isinstance(size, int)
            else replace(self, bound=str(size))
        )


@irdl_attr_definition
class ReasonAttr(Record[Reason]):
    name = "plan.reason"
    fields = Reason


@irdl_op_definition
class CheckOp(LawOperation):
    """Fails the law unless the condition holds. The step runs to its end, and no later one runs.

    A map reports the first check that its lowest item fails. A serial kernel reports the first, with its `item`.
    """

    name = "plan.check"
    holds = operand_def(i1)
    actual = opt_operand_def()
    item = opt_operand_def(IndexType)
    reason = prop_def(ReasonAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$holds $reason (`actual` $actual^ `:` type($actual))? (`item` $item^)? attr-dict"

    def __init__(self, holds: SSAValue, reason: Reason, actual: SSAValue | None, item: SSAValue | None) -> None:
        super().__init__(operands=[holds, actual, item], properties={"reason": ReasonAttr(reason)})

    def verify_(self) -> None:
        self.require(
            not self.actual or self.actual.type in (INDEX, i64, f32, f64), "`actual` has 64 bits, or is a float"
        )


@irdl_op_definition
class AssumeOp(LawOperation):
    """A select whose condition holds for every item that passes its checks. It keeps the others' accesses in range."""

    name = "plan.assume"
    holds = operand_def(i1)
    value = operand_def(IndexType)
    fallback = operand_def(IndexType)
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$holds `for` $value `else` $fallback attr-dict"

    def __init__(self, holds: SSAValue, value: SSAValue, fallback: SSAValue) -> None:
        super().__init__(operands=[holds, value, fallback], result_types=[INDEX])


@irdl_op_definition
class PollOp(LawOperation):
    """Ends a round of a loop that may be endless, and counts as some `rounds`. It is true once the checks have passed.

    Until then it turns false soon after this item or an earlier one has failed, or the caller has interrupted the law.
    """

    name = "plan.poll"
    rounds = prop_def(IntegerAttr[I64])
    goes_on = result_def(i1)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$rounds attr-dict"

    def __init__(self, rounds: int) -> None:
        super().__init__(result_types=[i1], properties={"rounds": IntegerAttr(rounds, i64)})

    def verify_(self) -> None:
        self.require(1 <= self.rounds.value.data <= ROUNDS_A_POLL, f"it counts as 1 to {ROUNDS_A_POLL} rounds")


@irdl_op_definition
class NoticeOp(LawOperation):
    """What is left of a check in a parallel step: unless it holds, a report will look for the item that failed."""

    name = "plan.notice"
    holds = operand_def(i1)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$holds attr-dict"

    def __init__(self, holds: SSAValue) -> None:
        super().__init__(operands=[holds])
