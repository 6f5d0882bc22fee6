"""The steps in which ranks communicate. law-distribute writes them, and every rank meets them in the same order."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import I64, IntegerAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, var_operand_def

from localmath.dialects.law.base import HANDLE
from localmath.dialects.law.declarations import FieldOp
from localmath.dialects.law.structure import Step


class Transfer(Step):
    """Its number names the routes, which are too long for the IR: which element goes where, and from which rank."""

    number = prop_def(IntegerAttr[I64])

    @property
    def fields(self) -> list[FieldOp]:
        return [self.target(handle, FieldOp, "a field") for handle in self.operands]

    @property
    def sources(self) -> list[FieldOp]:
        return self.fields[:1]

    @property
    def destinations(self) -> list[FieldOp]:
        return self.fields[1:]

    def verify_(self) -> None:
        super().verify_()
        pairs = zip(self.sources, self.destinations, strict=True)
        self.require(all(source.dtype == destination.dtype for source, destination in pairs), "the elements differ")


@irdl_op_definition
class ExchangeOp(Transfer):
    """Brings ghosts of some fields up to date from the ranks that own them."""

    name = "law.exchange"
    refreshed = var_operand_def(HANDLE)
    assembly_format = "$number `of` $refreshed attr-dict"

    def __init__(self, number: int, fields: Sequence[SSAValue]) -> None:
        super().__init__(operands=[fields], properties={"number": IntegerAttr(number, i64)})

    @property
    def sources(self) -> list[FieldOp]:
        return self.fields

    @property
    def destinations(self) -> list[FieldOp]:
        return self.fields


class Copy(Transfer):
    source = operand_def(HANDLE)
    destination = operand_def(HANDLE)

    def __init__(self, number: int, source: SSAValue, destination: SSAValue) -> None:
        super().__init__(operands=[source, destination], properties={"number": IntegerAttr(number, i64)})


@irdl_op_definition
class MoveOp(Copy):
    """Copies a split field into one that is split in another way."""

    name = "law.move"
    assembly_format = "$number `of` $source `into` $destination attr-dict"


@irdl_op_definition
class GatherOp(Copy):
    """Gives every rank each rank's elements of a field, one rank after another."""

    name = "law.gather"
    assembly_format = "$number `of` $source `into` $destination attr-dict"
