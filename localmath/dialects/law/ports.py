"""Ports, which give each destination of a stage its publication law, and the writes through them.

A port's regions hold only `arith`, `math`, `scf.if` and `law.value`, and use no value from outside.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import I64, ArrayAttr, DenseArrayBase, IntegerType, Signedness, StringAttr, UnitAttr
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import IsTerminator, MemoryWriteEffect

from localmath.dialects.law.base import HANDLE, flag, optional_integers, values_of
from localmath.dialects.law.declarations import CollectionOp, FieldOp, Store
from localmath.dialects.law.elements import components, members
from localmath.dialects.law.reads import BodyOperation
from localmath.dialects.law.scalars import ScalarOp
from localmath.dialects.law.structure import StageOp
from localmath.dialects.scalars import DTYPE_NAMES, value_type
from localmath.sizes import same

ORDERS = ("canonical", "tree", "relaxed")

_KEY_TYPES: dict[np.dtype, Attribute] = {
    dtype: IntegerType(8 * dtype.itemsize, Signedness.UNSIGNED) if dtype.kind == "u" else value_type(dtype)
    for dtype in DTYPE_NAMES
}
_KEY_DTYPES = {type_: dtype for dtype, type_ in _KEY_TYPES.items()}


def key_types(dtypes: Sequence[np.dtype]) -> ArrayAttr | None:
    return ArrayAttr([_KEY_TYPES[dtype] for dtype in dtypes]) if dtypes else None


def _region(block: Block | None) -> Region:
    return Region() if block is None else Region(block)


class Port(BodyOperation):
    """Stands directly in the stage's body. A stage has at most one for each scalar of a destination."""

    destination = operand_def(HANDLE)
    port = result_def(HANDLE)

    def open(self, operands: Sequence[SSAValue], *blocks: Block | None, **properties: Attribute | None) -> None:
        regions = [_region(block) for block in blocks]
        super().__init__(operands=operands, result_types=[HANDLE], properties=properties, regions=regions)

    @property
    def store(self) -> Store:
        return self.target(self.destination, FieldOp, "a field")

    @property
    def law(self) -> str:
        return self.name.removeprefix("law.")

    @property
    def part(self) -> tuple[int, ...]:
        """The components that it writes, if those are not all."""
        return ()

    @property
    def is_singly(self) -> bool:
        return False

    @property
    def components(self) -> Sequence[int]:
        return self.part or range(len(components(self.store.dtype)))

    @property
    def value_types(self) -> list[Attribute]:
        dtypes = components(self.store.dtype)
        return [value_type(dtypes[k]) for k in self.components[: 1 if self.is_singly else None]]

    @property
    def yielded_types(self) -> list[Attribute]:
        return self.value_types

    @property
    def key_dtypes(self) -> tuple[np.dtype, ...]:
        """The types of each write's keys. Keys order as numbers, with the two zeros equal and NaN last."""
        return ()

    @property
    def blank(self) -> Block | None:
        """What yields the element that a destination has without any write: a fill, or a seed. None keeps its value."""
        return self.regions[0].first_block if self.regions else None

    @property
    def publishes(self) -> list[PublishOp]:
        """Its writes, in no particular order."""
        return [use.operation for use in self.port.uses if isinstance(use.operation, PublishOp)]

    def dtypes_of(self, types: ArrayAttr | None) -> tuple[np.dtype, ...]:
        self.require(all(type_ in _KEY_DTYPES for type_ in types or ()), "a key is a scalar")
        return tuple(_KEY_DTYPES[type_] for type_ in types or ())

    @property
    def prints(self) -> bool:
        return isinstance(store := self.destination.owner, CollectionOp) and store.is_printed

    @property
    def drops(self) -> bool:
        """Whether records past the capacity are only counted. Only a rank's share of a law may ask for that."""
        return self.prints or (
            isinstance(store := self.destination.owner, CollectionOp) and "drops" in store.attributes
        )

    def verify_region(self, region: Region, arguments: list[Attribute]) -> None:
        self.require(len(region.blocks) == 1, "a region has one block")
        self.require(
            list(region.block.arg_types) == arguments, "a region's arguments are wrong", expected=len(arguments)
        )
        last = region.block.last_op
        fits = isinstance(last, YieldOp) and list(last.values.types) == self.yielded_types
        expected = ", ".join(map(str, self.yielded_types))
        self.require(fits, "a region yields each scalar of one element", expected=expected)

    def verify_(self) -> None:
        stage = self.parent_op()
        self.require(isinstance(stage, StageOp), "a port stands directly in a stage")
        assert isinstance(stage, StageOp)
        fits = bool(stage.ordered) == isinstance(self, StateOp) or self.prints
        self.require(fits, "ordered stages, and only they, write law.state")
        self.require(self.store and self.key_dtypes is not None, "a port has a destination")
        if self.blank is not None:
            self.verify_region(self.regions[0], [])


_PART = "$destination (`only` $only^)? (`singly` $singly^)?"


class FieldPort(Port):
    """With `only`, its elements are just those components. With `singly` they are one array member, of which each
    scalar is a destination by itself: a write gives one, at a `law.scalar`.
    """

    only = opt_prop_def(DenseArrayBase[I64])
    singly = opt_prop_def(UnitAttr)

    @property
    def part(self) -> tuple[int, ...]:
        return values_of(self.only)

    @property
    def is_singly(self) -> bool:
        return self.singly is not None

    def narrow(self, part: Sequence[int], singly: bool) -> None:
        given = {"only": optional_integers(part), "singly": flag(singly)}
        self.properties.update({name: value for name, value in given.items() if value is not None})

    def verify_(self) -> None:
        part, element = [*self.part], self.store.dtype
        rising = part == sorted(set(part)) and all(0 <= k < len(components(element)) for k in part)
        self.require(rising and (part or self.only is None), "`only` lists components of the element, in rising order")
        arrays = ([*range(member.first, member.first + member.size)] for member in members(element))
        self.require(not self.is_singly or part in arrays, "`singly` needs `only` with the components of one member")
        super().verify_()


@irdl_op_definition
class UniqueOp(FieldPort):
    """At most one write to each destination; with `total`, exactly one. `fill` gives the unwritten ones a value.

    An item may replace its write to its own site, and with `again` any write of its own.
    """

    name = "law.unique"
    total = opt_prop_def(UnitAttr)
    again = opt_prop_def(UnitAttr)
    fill = region_def()
    assembly_format = _PART + " (`total` $total^)? (`again` $again^)? (`fill` $fill^)? attr-dict"

    def __init__(self, field: SSAValue, total: bool = False, fill: Block | None = None, again: bool = False) -> None:
        self.open([field], fill, total=flag(total), again=flag(again))

    def verify_(self) -> None:
        super().verify_()
        self.require(not self.total or self.blank is None, "`total` leaves nothing to fill")
        self.require(not self.total or not self.is_singly, "`total` does not go with `singly`")


@irdl_op_definition
class ReduceOp(FieldPort):
    """Folds the writes onto the existing value, or onto `seed`.

    `combine` takes the total's scalars, then the write's. The order is "canonical", "tree" or "relaxed".
    """

    name = "law.reduce"
    ordering = prop_def(StringAttr)
    seed = region_def()
    combine = region_def()
    assembly_format = _PART + " $ordering (`seed` $seed^)? `combine` $combine attr-dict"

    def __init__(self, field: SSAValue, combine: Block, seed: Block | None = None, order: str = "canonical") -> None:
        self.open([field], seed, combine, ordering=StringAttr(order))

    @property
    def order(self) -> str:
        return self.ordering.data

    def verify_(self) -> None:
        super().verify_()
        self.require(self.order in ORDERS, "unknown order", expected=", ".join(ORDERS), actual=self.order)
        self.verify_region(self.combine, self.value_types * 2)


@irdl_op_definition
class ResolveOp(FieldPort):
    """The write with the lowest (or `highest`) scores wins, then the lowest ties, then the earliest.

    A write's keys are its scores and then its ties. A NaN score fails the stage.
    """

    name = "law.resolve"
    scores = prop_def(ArrayAttr)
    highest = opt_prop_def(UnitAttr)
    ties = opt_prop_def(ArrayAttr)
    fill = region_def()
    assembly_format = _PART + " `scores` $scores (`highest` $highest^)? (`ties` $ties^)? (`fill` $fill^)? attr-dict"

    def __init__(
        self,
        field: SSAValue,
        scores: Sequence[np.dtype],
        ties: Sequence[np.dtype] = (),
        highest: bool = False,
        fill: Block | None = None,
    ) -> None:
        self.open([field], fill, scores=key_types(scores), ties=key_types(ties), highest=flag(highest))

    @property
    def key_dtypes(self) -> tuple[np.dtype, ...]:
        return self.dtypes_of(self.scores) + self.dtypes_of(self.ties)

    def verify_(self) -> None:
        super().verify_()
        self.require(len(self.scores), "there is no score")


class CollectionPort(Port):
    """With `keep` the records that the collection holds stay."""

    keep = opt_prop_def(UnitAttr)

    @property
    def store(self) -> CollectionOp:
        return self.target(self.destination, CollectionOp, "a collection")


@irdl_op_definition
class CollectOp(CollectionPort):
    """Replaces a collection with the writes: by group (a write's site), then by keys, then in canonical order.

    With `keep` the records that it holds stay, as if they were written first with the keys that they were given.
    """

    name = "law.collect"
    by = opt_prop_def(ArrayAttr)
    assembly_format = "$destination (`keep` $keep^)? (`by` $by^)? attr-dict"

    def __init__(self, collection: SSAValue, by: Sequence[np.dtype] = (), keep: bool = False) -> None:
        self.open([collection], keep=flag(keep), by=key_types(by))

    @property
    def key_dtypes(self) -> tuple[np.dtype, ...]:
        return self.dtypes_of(self.by)

    def verify_(self) -> None:
        super().verify_()
        self.require(not self.store.keyed, "a keyed collection is written through law.keyed")


@irdl_op_definition
class StateOp(Port):
    """State of an ordered stage. It starts as a copy of `from`; every read and lane in the body sees earlier writes."""

    name = "law.state"
    destination = operand_def(HANDLE)
    initial = operand_def(HANDLE)
    assembly_format = "$destination `from` $initial attr-dict"

    def __init__(self, field: SSAValue, initial: SSAValue) -> None:
        self.open([field, initial])

    @property
    def source(self) -> FieldOp:
        return self.target(self.initial, FieldOp, "a field")

    def verify_(self) -> None:
        super().verify_()
        alike = same(self.source.shape, self.store.shape) and self.source.dtype == self.store.dtype
        self.require(alike, "the initial field has another shape or type")


@irdl_op_definition
class YieldOp(BodyOperation):
    """Ends a port's region with the scalars of one element."""

    name = "law.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator())
    assembly_format = "$values attr-dict `:` type($values)"

    def __init__(self, values: Sequence[SSAValue]) -> None:
        super().__init__(operands=[values])

    def verify_(self) -> None:
        self.require(isinstance(self.parent_op(), Port), "it ends a port's region")


@irdl_op_definition
class PublishOp(BodyOperation):
    """Writes the port's part of an element, or one scalar. Only a write to a collection without groups has no site."""

    name = "law.publish"
    through = operand_def(HANDLE)
    site = opt_operand_def(HANDLE)
    values = var_operand_def()
    keys = var_operand_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$through (`at` $site^)? `=` $values `:` type($values) (`keys` $keys^ `:` type($keys))? attr-dict"

    def __init__(
        self, port: SSAValue, site: SSAValue | None, values: Sequence[SSAValue], keys: Sequence[SSAValue] = ()
    ) -> None:
        super().__init__(operands=[port, site, values, keys])

    @property
    def port(self) -> Port:
        return self.target(self.through, Port, "a port")

    @property
    def scalar(self) -> ScalarOp | None:
        site = self.site and self.site.owner
        return site if isinstance(site, ScalarOp) else None

    def verify_(self) -> None:
        port = self.port
        place = port.store.groups if isinstance(port, CollectionPort) else port.store
        self.require((place is None) == (self.site is None), "a write has a site, unless its collection has no groups")
        types, scalar = port.value_types, self.scalar
        if scalar is not None:
            member = scalar.member_in(port.store)
            fits = isinstance(port, StateOp) or (port.is_singly and member.first == port.part[0])
            self.require(fits, "the port does not take this scalar by itself")
            types = [value_type(member.dtype)]
        self.require(scalar or not port.is_singly, "the port takes its scalars singly")
        if place is not None and self.site is not None:
            self.site_on(self.site if scalar is None else scalar.element, place)
        expected = ", ".join(map(str, types))
        self.require(list(self.values.types) == types, "these are not one element", expected=expected)
        self.require(list(self.keys.types) == [*map(value_type, port.key_dtypes)], "these are not the port's keys")


def ports_of(stage: StageOp) -> list[Port]:
    return [op for op in stage.body.ops if isinstance(op, Port)]


def producers_of(collection: CollectionOp) -> list[CollectOp]:
    """In no particular order."""
    return [use.operation for use in collection.handle.uses if isinstance(use.operation, CollectOp)]
