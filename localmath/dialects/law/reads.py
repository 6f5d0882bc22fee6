"""Sites, and what a stage reads. A site is a place that is known to exist: only making one can be out of range."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import I64, ArrayAttr, DenseArrayBase, FloatAttr, IntegerAttr, StringAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from localmath.dialects import limits
from localmath.dialects.law.base import (
    HANDLE,
    LawOperation,
    SizeAttr,
    optional_integers,
    size_attribute,
    size_of,
    values_of,
)
from localmath.dialects.law.declarations import CollectionOp, ParameterOp, SpaceOp, Store
from localmath.dialects.law.effects import FailsUnlessProved, ValidatesRelation
from localmath.dialects.law.elements import components, member_of, members
from localmath.dialects.law.relations import Relation
from localmath.dialects.law.structure import stage_of
from localmath.dialects.law.syntax import OneSize
from localmath.dialects.scalars import SCALAR_TYPES, value_type
from localmath.sizes import at_most, parse, same


class BodyOperation(LawOperation):
    """An op inside a stage."""

    def slot_in_element(self, handle: SSAValue) -> int:
        """How many positions it has."""
        extent = self.target(handle, SlotOp, "a slot").extent
        self.require(isinstance(extent, int), "a slot in an element has a static extent")
        return extent

    def site_on(self, handle: SSAValue, place: SpaceOp | Store) -> AtOp:
        site = self.target(handle, AtOp, "a site")
        if isinstance(place, CollectionOp):
            self.require(site.place is place, "the site is not in this collection")
        self.require(
            same(site.shape, place.shape), "the site is on another space", expected=place.shape, actual=site.shape
        )
        return site


@irdl_op_definition
class AtOp(BodyOperation):
    """The site at some coordinates (one per axis, or one flat) plus static offsets, in a space or a collection.

    The `wrap` axes wrap by any distance. A site outside the space, or past the collection's count, fails the stage.
    """

    name = "law.at"
    within = operand_def(HANDLE)
    coordinates = var_operand_def(i64)
    offset = opt_prop_def(DenseArrayBase[I64])
    wrap = opt_prop_def(DenseArrayBase[I64])
    site = result_def(HANDLE)
    traits = traits_def(FailsUnlessProved())
    assembly_format = "$within `` `[` $coordinates `]` (`offset` $offset^)? (`wrap` $wrap^)? attr-dict"

    def __init__(
        self, within: SSAValue, coordinates: Sequence[SSAValue], offsets: Sequence[int] = (), wrap: Sequence[int] = ()
    ) -> None:
        properties = {"offset": optional_integers(offsets if any(offsets) else ()), "wrap": optional_integers(wrap)}
        super().__init__(operands=[within, coordinates], result_types=[HANDLE], properties=properties)

    @property
    def place(self) -> SpaceOp | CollectionOp:
        owner = self.within.owner
        return (
            owner if isinstance(owner, CollectionOp) else self.target(self.within, SpaceOp, "a space or a collection")
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.place.shape

    @property
    def extents(self) -> tuple[int, ...]:
        """The extent that each coordinate runs over."""
        return self.shape if len(self.coordinates) == len(self.shape) else (self.place.size,)

    @property
    def offsets(self) -> tuple[int, ...]:
        return values_of(self.offset) or (0,) * len(self.coordinates)

    @property
    def wrapped(self) -> tuple[int, ...]:
        return values_of(self.wrap)

    @property
    def is_own(self) -> bool:
        """Whether this is `f[i]`, the item's own site: an item may replace its own Unique write there."""
        stage, coordinates = stage_of(self), tuple(self.coordinates)
        return not any(self.offsets) and coordinates in (stage.binders, (stage.item,))

    def verify_(self) -> None:
        count = len(self.coordinates)
        self.require(count in (1, len(self.shape)), "give one coordinate per axis, or a flat one", actual=count)
        self.require(len(self.offsets) == count, "give one offset per coordinate")
        self.require(all(abs(offset) <= limits.ITEMS for offset in self.offsets), "an offset is too far")
        self.require(all(0 <= axis < count for axis in self.wrapped), "a wrapped axis does not exist")
        self.require(not self.wrapped or isinstance(self.place, SpaceOp), "a collection does not wrap")


@irdl_op_definition
class SlotOp(BodyOperation):
    """A computed position in a small array. One outside `0..extent` fails the stage."""

    name = "law.slot"
    position = operand_def(i64)
    below = prop_def(SizeAttr)
    slot = result_def(HANDLE)
    traits = traits_def(FailsUnlessProved())
    assembly_format = "$position `below` custom<OneSize>($below) attr-dict"
    custom_directives = (OneSize,)

    def __init__(self, position: SSAValue, extent: int) -> None:
        super().__init__(operands=[position], result_types=[HANDLE], properties={"below": size_attribute(extent)})

    @property
    def extent(self) -> int:
        return size_of(self.below)

    def verify_(self) -> None:
        self.require_sizes(self.below)
        self.require(at_most(1, self.extent), "the extent is at least 1")


@irdl_op_definition
class ReadOp(BodyOperation):
    """One scalar of the element at a site: its `component`, plus a slot that stays in the same member.

    It reads the snapshot, so it has no effect and sees no write, except on the state of an ordered stage.
    """

    name = "law.read"
    source = operand_def(HANDLE)
    site = operand_def(HANDLE)
    slot = opt_operand_def(HANDLE)
    first = opt_prop_def(IntegerAttr[I64])
    value = result_def()
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$source `` `[` $site `]` (`component` $first^)? (`plus` $slot^)? attr-dict `:` type($value)"

    def __init__(self, source: SSAValue, site: SSAValue, component: int = 0, slot: SSAValue | None = None) -> None:
        assert isinstance(source.owner, Store)
        super().__init__(
            operands=[source, site, slot],
            result_types=[value_type(components(source.owner.dtype)[component])],
            properties={"first": IntegerAttr(component, i64) if component else None},
        )

    @property
    def store(self) -> Store:
        return self.target(self.source, Store, "a field or a collection")

    @property
    def component(self) -> int:
        return 0 if self.first is None else self.first.value.data

    def verify_(self) -> None:
        self.site_on(self.site, self.store)
        element = self.store.dtype
        self.require(0 <= self.component < len(components(element)), "there is no such component")
        member = members(element)[member_of(element, self.component)]
        expected = value_type(member.dtype)
        self.require(self.value.type == expected, "the type is not the field's", expected=expected)
        if self.slot is not None:
            reach = self.component + self.slot_in_element(self.slot)
            self.require(reach <= member.first + member.size, "the slot can leave the member")


@irdl_op_definition
class ValueOp(BodyOperation):
    """A parameter's value."""

    name = "law.value"
    parameter = operand_def(HANDLE)
    value = result_def()
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$parameter attr-dict `:` type($value)"

    def __init__(self, parameter: SSAValue) -> None:
        assert isinstance(parameter.owner, ParameterOp)
        super().__init__(operands=[parameter], result_types=[value_type(parameter.owner.dtype)])

    def verify_(self) -> None:
        expected = value_type(self.target(self.parameter, ParameterOp, "a parameter").dtype)
        self.require(self.value.type == expected, "the type is not the parameter's", expected=expected)


@irdl_op_definition
class ExtentOp(BodyOperation):
    """The value of a size that is chosen at run time, such as `"n + 1"`."""

    name = "law.extent"
    expression = prop_def(StringAttr)
    value = result_def(i64)
    traits = traits_def(Pure())
    assembly_format = "$expression attr-dict"

    def __init__(self, size: int) -> None:
        super().__init__(result_types=[i64], properties={"expression": StringAttr(str(size))})

    @property
    def size(self) -> int:
        return parse(self.expression.data)

    def verify_(self) -> None:
        self.require_sizes(self.expression)


class RelationRead(BodyOperation):
    through = operand_def(HANDLE)
    site = operand_def(HANDLE)

    @property
    def relation(self) -> Relation:
        return self.target(self.through, Relation, "a relation")

    def verify_(self) -> None:
        self.site_on(self.site, self.relation.domain)


@irdl_op_definition
class LaneOp(RelationRead):
    """One lane of a relation at a site of its domain.

    It is a flat endpoint, -1 if absent, -2 if exterior, or -3 - g for ghost g. A lane outside the degree is absent.
    A key out of range in an index relation that is not optional fails the stage.
    """

    name = "law.lane"
    through = operand_def(HANDLE)
    site = operand_def(HANDLE)
    lane = operand_def(i64)
    endpoint = result_def(i64)
    traits = traits_def(ValidatesRelation())
    assembly_format = "$through `` `[` $site `,` $lane `]` attr-dict"

    def __init__(self, relation: SSAValue, site: SSAValue, lane: SSAValue) -> None:
        super().__init__(operands=[relation, site, lane], result_types=[i64])


@irdl_op_definition
class LanesOp(RelationRead):
    """A number of lanes past which all are absent, to end a loop early.

    It is the count for an inverse, and one past the last present lane for a fixed or packed relation; else the degree.
    """

    name = "law.lanes"
    count = result_def(i64)
    traits = traits_def(ValidatesRelation())
    assembly_format = "$through `` `[` $site `]` attr-dict"

    def __init__(self, relation: SSAValue, site: SSAValue) -> None:
        super().__init__(operands=[relation, site], result_types=[i64])


class CollectionRead(BodyOperation):
    source = operand_def(HANDLE)

    @property
    def collection(self) -> CollectionOp:
        return self.target(self.source, CollectionOp, "a collection")

    def verify_(self) -> None:
        self.target(self.source, CollectionOp, "a collection")


@irdl_op_definition
class CountOp(CollectionRead):
    """The number of live records."""

    name = "law.count"
    count = result_def(i64)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$source attr-dict"

    def __init__(self, collection: SSAValue) -> None:
        super().__init__(operands=[collection], result_types=[i64])


@irdl_op_definition
class GroupOp(CollectionRead):
    """The half-open range of the records in the group at a site. A `law.loop` over it needs no check of its sites."""

    name = "law.group"
    source = operand_def(HANDLE)
    site = operand_def(HANDLE)
    begin = result_def(i64)
    end = result_def(i64)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$source `` `[` $site `]` attr-dict"

    def __init__(self, collection: SSAValue, site: SSAValue) -> None:
        super().__init__(operands=[collection, site], result_types=[i64, i64])

    def verify_(self) -> None:
        groups = self.collection.groups
        self.require(groups, "the collection has no groups")
        assert groups is not None
        self.site_on(self.site, groups)


@irdl_op_definition
class PositionOp(CollectionRead):
    """The position of the live record with this source item and source lane, or -1."""

    name = "law.position"
    source = operand_def(HANDLE)
    item = operand_def(i64)
    lane = operand_def(i64)
    position = result_def(i64)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$source `` `[` $item `,` $lane `]` attr-dict"

    def __init__(self, collection: SSAValue, item: SSAValue, lane: SSAValue) -> None:
        super().__init__(operands=[collection, item, lane], result_types=[i64])

    def verify_(self) -> None:
        self.require(self.collection.provenance, "the collection keeps no provenance")


@irdl_op_definition
class ArrayOp(BodyOperation):
    """An item's own array, for computed indices. It starts as zeros each time the op runs; `values` make it a table.

    If its size depends on extents, compiled code serves those at which it is at most `room`. `lm.plan` sets that.
    """

    name = "law.array"
    extent = prop_def(SizeAttr)
    room = opt_prop_def(IntegerAttr[I64])
    scalar = prop_def(Attribute)
    values = opt_prop_def(ArrayAttr)
    array = result_def(HANDLE)
    assembly_format = "custom<OneSize>($extent) `of` $scalar (`room` $room^)? (`values` $values^)? attr-dict"
    custom_directives = (OneSize,)

    def __init__(self, size: int, scalar: Attribute, values: Sequence[Attribute] | None = None) -> None:
        table = None if values is None else ArrayAttr(values)
        properties = {"extent": size_attribute(size), "scalar": scalar, "values": table}
        super().__init__(result_types=[HANDLE], properties=properties)

    @property
    def size(self) -> int:
        return size_of(self.extent)

    @property
    def capacity(self) -> int | None:
        """The scalars that it takes in memory, if that is settled."""
        return self.size if isinstance(self.size, int) else None if self.room is None else self.room.value.data

    def verify_(self) -> None:
        self.require_sizes(self.extent)
        self.require(self.scalar in SCALAR_TYPES and at_most(1, self.size), "an array holds at least one scalar")
        if self.room is not None:
            self.require(
                not isinstance(self.size, int) and self.room.value.data >= 1, "`room` is for a size in extents"
            )
        if self.values is not None:
            typed = all(isinstance(v, IntegerAttr | FloatAttr) and v.type == self.scalar for v in self.values)
            self.require(typed and same(len(self.values), self.size), "give one value of the array's type per position")


class ArrayAccess(BodyOperation):
    array = operand_def(HANDLE)
    slot = operand_def(HANDLE)

    def checked_array(self, scalar: Attribute) -> ArrayOp:
        array = self.target(self.array, ArrayOp, "an array")
        reach = self.target(self.slot, SlotOp, "a slot").extent
        self.require(same(reach, array.size) or at_most(reach, array.size), "the slot can leave the array")
        self.require(scalar == array.scalar, "the type is not the array's", expected=array.scalar)
        return array


@irdl_op_definition
class GetOp(ArrayAccess):
    """Loads from an array."""

    name = "law.get"
    value = result_def()
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$array `` `[` $slot `]` attr-dict `:` type($value)"

    def __init__(self, array: SSAValue, slot: SSAValue) -> None:
        assert isinstance(array.owner, ArrayOp)
        super().__init__(operands=[array, slot], result_types=[array.owner.scalar])

    def verify_(self) -> None:
        self.checked_array(self.value.type)


@irdl_op_definition
class PutOp(ArrayAccess):
    """Stores into an array that is not a table."""

    name = "law.put"
    array = operand_def(HANDLE)
    slot = operand_def(HANDLE)
    value = operand_def()
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$array `` `[` $slot `]` `=` $value attr-dict `:` type($value)"

    def __init__(self, array: SSAValue, slot: SSAValue, value: SSAValue) -> None:
        super().__init__(operands=[array, slot, value])

    def verify_(self) -> None:
        self.require(self.checked_array(self.value.type).values is None, "a table is constant")
