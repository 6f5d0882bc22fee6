"""Loops, checks and halts inside a stage. Branches are `scf.if`."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import StringAttr, f32, f64, i1, i64
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator, MemoryWriteEffect

from localmath.dialects import limits
from localmath.dialects.law.base import SizeAttr, size_attribute, size_of
from localmath.dialects.law.reads import BodyOperation
from localmath.dialects.law.structure import stage_of
from localmath.dialects.law.syntax import OneSize
from localmath.sizes import may_be_at_most, same

CHECK_CONTRACTS = (
    "assertion",
    "absent_lane",
    "bound_exceeded",
    "empty_input",
    "invalid_score",
    "invalid_value",
    "out_of_range",
    "overflow",
)


@irdl_op_definition
class LoopOp(BodyOperation):
    """Counts from `begin` up to `end`, carrying values. More than `maximum` rounds fail the stage before the first.

    Unlike `scf.for` it can end early: see `law.next`. Only extents may change a `maximum`. A loop without one may be
    endless, so it runs before anything is published, and can be interrupted.
    """

    name = "law.loop"
    begin = operand_def(i64)
    end = operand_def(i64)
    initial = var_operand_def()
    most = opt_prop_def(SizeAttr)
    final = var_result_def()
    body = region_def("single_block")
    assembly_format = (
        "$begin `to` $end (`maximum` custom<OneSize>($most)^)?"
        " (`carry` $initial^ `:` type($initial) `->` type($final))?"
        " attr-dict-with-keyword $body"
    )
    custom_directives = (OneSize,)

    def __init__(
        self, begin: SSAValue, end: SSAValue, maximum: int, initial: Sequence[SSAValue] = (), body: Block | None = None
    ) -> None:
        types = [value.type for value in initial]
        super().__init__(
            operands=[begin, end, initial],
            result_types=[types],
            properties={"most": None if same(maximum, limits.UNBOUNDED) else size_attribute(maximum)},
            regions=[Region(Block(arg_types=[i64, *types]) if body is None else body)],
        )

    @property
    def maximum(self) -> int:
        return limits.UNBOUNDED if self.most is None else size_of(self.most)

    @property
    def next(self) -> NextOp:
        last = self.body.block.last_op
        self.require(isinstance(last, NextOp), "the body ends with law.next")
        assert isinstance(last, NextOp)
        return last

    def verify_(self) -> None:
        types = list(self.initial.types)
        if self.most is not None:
            self.require_sizes(self.most)
            fits = may_be_at_most(0, self.maximum) and may_be_at_most(self.maximum, limits.TRIPS)
            self.require(fits, f"a maximum lies in 0..{limits.TRIPS}")
        self.require(list(self.body.block.arg_types) == [i64, *types], "the body takes the counter and what is carried")
        self.require(list(self.final.types) == list(self.next.carried.types) == types, "the carried types differ")


@irdl_op_definition
class NextOp(BodyOperation):
    """Ends a round with the values to carry. Where `while` is false they are the loop's results."""

    name = "law.next"
    carried = var_operand_def()
    proceed = opt_operand_def(i1)
    traits = traits_def(IsTerminator())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = "(`while` $proceed^)? (`carry` $carried^ `:` type($carried))? attr-dict"

    def __init__(self, carried: Sequence[SSAValue] = (), proceed: SSAValue | None = None) -> None:
        super().__init__(operands=[carried, proceed])

    def verify_(self) -> None:
        self.require(isinstance(self.parent_op(), LoopOp), "it ends a law.loop")


@irdl_op_definition
class CheckOp(BodyOperation):
    """Fails the stage under a contract unless the condition holds. `actual` is a value for the report."""

    name = "law.check"
    condition = operand_def(i1)
    actual = opt_operand_def()
    contract = prop_def(StringAttr)
    message = prop_def(StringAttr)
    expected = opt_prop_def(StringAttr)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = (
        "$condition $contract $message (`expected` $expected^)? (`actual` $actual^ `:` type($actual))? attr-dict"
    )

    def __init__(
        self,
        condition: SSAValue,
        contract: str,
        message: str,
        expected: str | None = None,
        actual: SSAValue | None = None,
    ) -> None:
        texts = {"contract": contract, "message": message, "expected": expected}
        properties = {name: StringAttr(text) for name, text in texts.items() if text is not None}
        super().__init__(operands=[condition, actual], properties=properties)

    def verify_(self) -> None:
        self.require(self.contract.data in CHECK_CONTRACTS, "unknown contract", expected=", ".join(CHECK_CONTRACTS))
        self.require(self.actual is None or self.actual.type in (i64, f32, f64), "`actual` is an i64 or a float")


@irdl_op_definition
class HaltOp(BodyOperation):
    """If the condition holds, this item of an ordered stage finishes and the later ones are skipped."""

    name = "law.halt"
    condition = operand_def(i1)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$condition attr-dict"

    def __init__(self, condition: SSAValue) -> None:
        super().__init__(operands=[condition])

    def verify_(self) -> None:
        self.require(stage_of(self).ordered, "only an ordered stage can halt")
