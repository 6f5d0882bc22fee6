"""Spaces, fields, collections and parameters."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, opt_prop_def, prop_def, result_def

from localmath.dialects import limits
from localmath.dialects.law.base import (
    HANDLE,
    LawOperation,
    SizeAttr,
    Sizes,
    flag,
    size_attribute,
    size_of,
    sizes_attribute,
    sizes_of,
)
from localmath.dialects.law.elements import ElementAttr, components
from localmath.dialects.law.printing import PRINTED, PRINTED_RECORD
from localmath.dialects.law.syntax import Element, OneSize, SizeList
from localmath.dialects.scalars import DTYPE_NAMES
from localmath.sizes import bounds, may_be_at_most


class Declaration(LawOperation):
    """A named descriptor, at the top of the module."""

    label = prop_def(StringAttr)
    handle = result_def(HANDLE)

    def declare(self, label: str, operands: Sequence = (), **properties: Attribute | None) -> None:
        super().__init__(
            operands=operands, result_types=[HANDLE], properties={"label": StringAttr(label), **properties}
        )
        if label.isascii() and label.isidentifier():
            self.handle.name_hint = label

    def verify_(self) -> None:
        self.require(isinstance(self.parent_op(), ModuleOp), "a declaration belongs at the top of the module")
        self.require(self.label.data != PRINTED or isinstance(self, CollectionOp), "this name is for what is printed")


@irdl_op_definition
class SpaceOp(Declaration):
    """A finite index set, in row-major order. An extent that is chosen at run time is a string, such as `"n + 1"`."""

    name = "law.space"
    extents = prop_def(Sizes)
    tag = opt_prop_def(StringAttr)
    assembly_format = "$label custom<SizeList>($extents) (`tag` $tag^)? attr-dict"
    custom_directives = (SizeList,)

    def __init__(self, label: str, shape: Sequence[int], tag: str | None = None) -> None:
        self.declare(label, extents=sizes_attribute(shape), tag=None if tag is None else StringAttr(tag))

    @property
    def shape(self) -> tuple[int, ...]:
        return sizes_of(self.extents)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def verify_(self) -> None:
        super().verify_()
        self.require_sizes(*self.extents if isinstance(self.extents, ArrayAttr) else ())
        self.require(1 <= len(self.shape) <= limits.RANK, f"a space has 1 to {limits.RANK} axes")
        self.require(all(may_be_at_most(0, n) for n in self.shape), "an extent is negative", actual=self.shape)
        largest = math.prod(max(bounds(extent)[0], 1) for extent in self.shape)
        self.require(largest <= limits.ITEMS, f"a space has at most {limits.ITEMS} items", actual=self.shape)


class Store(Declaration):
    """What a stage reads and publishes to: a field or a collection."""

    element = prop_def(ElementAttr)

    @property
    def dtype(self) -> np.dtype:
        return self.element.data

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@irdl_op_definition
class FieldOp(Store):
    """One element for each item of a space."""

    name = "law.field"
    on = operand_def(HANDLE)
    assembly_format = "$label `on` $on `:` custom<Element>($element) attr-dict"
    custom_directives = (Element,)

    def __init__(self, label: str, space: SSAValue, dtype: np.dtype) -> None:
        self.declare(label, [space], element=ElementAttr(dtype))

    @property
    def space(self) -> SpaceOp:
        return self.target(self.on, SpaceOp, "a space")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.space.shape

    def verify_(self) -> None:
        super().verify_()
        self.target(self.on, SpaceOp, "a space")


@irdl_op_definition
class CollectionOp(Store):
    """A bounded list of records, stored by group if it has a space of groups.

    The records of a `keyed` one are a `key` and a `value`, in ascending order of keys that all differ.
    """

    name = "law.collection"
    capacity = prop_def(SizeAttr)
    grouped_by = opt_operand_def(HANDLE)
    provenance = opt_prop_def(UnitAttr)
    keyed = opt_prop_def(UnitAttr)
    assembly_format = (
        "$label `capacity` custom<OneSize>($capacity) (`groups` $grouped_by^)? (`provenance` $provenance^)?"
        " (`keyed` $keyed^)? `:` custom<Element>($element) attr-dict"
    )
    custom_directives = (Element, OneSize)

    def __init__(
        self, label: str, dtype: np.dtype, capacity: int, groups: SSAValue | None, provenance: bool, keyed: bool = False
    ) -> None:
        flags = {"provenance": flag(provenance), "keyed": flag(keyed)}
        self.declare(label, [groups], element=ElementAttr(dtype), capacity=size_attribute(capacity), **flags)

    @property
    def is_printed(self) -> bool:
        return self.label.data == PRINTED

    @property
    def key_scalars(self) -> tuple[np.dtype, ...]:
        """The types of the leading scalars of a record that are its key."""
        return components(self.dtype["key"]) if self.keyed else ()

    @property
    def shape(self) -> tuple[int, ...]:
        return (size_of(self.capacity),)

    @property
    def groups(self) -> SpaceOp | None:
        return None if self.grouped_by is None else self.target(self.grouped_by, SpaceOp, "a space")

    def verify_(self) -> None:
        super().verify_()
        self.require_sizes(self.capacity)
        fits = may_be_at_most(0, self.size) and may_be_at_most(self.size, limits.TABLE_ROWS)
        self.require(fits, f"a capacity lies in 0..{limits.TABLE_ROWS}")
        self.require(
            not self.groups or may_be_at_most(self.groups.size, limits.TABLE_ROWS), "there are too many groups"
        )
        if self.is_printed:
            is_plain = self.dtype == PRINTED_RECORD and not (self.groups or self.provenance)
            self.require(is_plain and isinstance(self.size, int), "this name is for what is printed")
            users = [use.operation for use in self.handle.uses]
            appends = all(op.name == "law.collect" and [*op.properties] == ["keep"] for op in users)
            self.require(appends, "what is printed is only appended to, with `keep` and no keys")
        if self.keyed:
            self.require(self.dtype.names == ("key", "value"), "a keyed collection's record is a key and a value")
            self.require(not self.groups and not self.provenance, "a keyed collection has no groups or provenance")


@irdl_op_definition
class ParameterOp(Declaration):
    """A scalar given at each execution. Its inclusive bounds are written as text, which keeps every digit."""

    name = "law.parameter"
    element = prop_def(ElementAttr)
    lowest = opt_prop_def(StringAttr)
    highest = opt_prop_def(StringAttr)
    assembly_format = "$label (`from` $lowest^)? (`to` $highest^)? `:` custom<Element>($element) attr-dict"
    custom_directives = (Element,)

    def __init__(self, label: str, dtype: np.dtype, bounds: tuple[float | None, float | None] = (None, None)) -> None:
        lowest, highest = (None if bound is None else StringAttr(str(bound)) for bound in bounds)
        self.declare(label, element=ElementAttr(dtype), lowest=lowest, highest=highest)

    @property
    def dtype(self) -> np.dtype:
        return self.element.data

    @property
    def bounds(self) -> tuple[float | None, float | None]:
        lowest, highest = (None if text is None else self._number(text.data) for text in (self.lowest, self.highest))
        return lowest, highest

    def _number(self, text: str) -> float:
        try:
            number = int(text) if text.lstrip("-").isdigit() else float(text)
        except ValueError:
            number = math.nan
        self.require(number == number, "a bound is not a number", actual=text)
        return number

    def verify_(self) -> None:
        super().verify_()
        self.require(self.dtype in DTYPE_NAMES, "a parameter is a scalar")
        lowest, highest = self.bounds
        self.require(lowest is None or highest is None or lowest <= highest, "the bounds are in the wrong order")
