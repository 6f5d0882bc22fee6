"""The site of one scalar of an element."""

from __future__ import annotations

from xdsl.dialects.builtin import I64, IntegerAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, prop_def, result_def, traits_def
from xdsl.traits import Pure

from localmath.dialects.law.base import HANDLE
from localmath.dialects.law.declarations import Store
from localmath.dialects.law.elements import Member, components, member_of, members
from localmath.dialects.law.reads import AtOp, BodyOperation


@irdl_op_definition
class ScalarOp(BodyOperation):
    """One scalar of the element at a site: its `component`, plus a slot that stays in the same member.

    A write to state may go there, and each write through a port that takes its scalars `singly` does.
    """

    name = "law.scalar"
    element = operand_def(HANDLE)
    slot = opt_operand_def(HANDLE)
    first = prop_def(IntegerAttr[I64])
    site = result_def(HANDLE)
    traits = traits_def(Pure())
    assembly_format = "$element `component` $first (`plus` $slot^)? attr-dict"

    def __init__(self, site: SSAValue, component: int, slot: SSAValue | None = None) -> None:
        properties = {"first": IntegerAttr(component, i64)}
        super().__init__(operands=[site, slot], result_types=[HANDLE], properties=properties)

    @property
    def at(self) -> AtOp:
        return self.target(self.element, AtOp, "a site")

    @property
    def component(self) -> int:
        return self.first.value.data

    @property
    def reach(self) -> int:
        return 1 if self.slot is None else self.slot_in_element(self.slot)

    def member_in(self, store: Store) -> Member:
        self.require(0 <= self.component < len(components(store.dtype)), "there is no such component")
        member = members(store.dtype)[member_of(store.dtype, self.component)]
        self.require(self.component + self.reach <= member.first + member.size, "the slot can leave the member")
        return member

    def verify_(self) -> None:
        self.require(self.at and self.reach, "it takes a site and a slot")
