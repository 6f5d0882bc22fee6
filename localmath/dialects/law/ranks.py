"""The steps in which ranks communicate. law-distribute writes them, and every rank meets them in the same order."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr, UnitAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, var_operand_def

from localmath.dialects.law.base import HANDLE, flag
from localmath.dialects.law.declarations import CollectionOp, FieldOp
from localmath.dialects.law.structure import Step

Pairs = Sequence[tuple[SSAValue, SSAValue]]


class Transfer(Step):
    """Its number names the routes, which are too long for the IR: which element goes where, and from which rank."""

    number = prop_def(IntegerAttr[I64])

    def numbered(self, number: int, *operands: SSAValue | Sequence[SSAValue]) -> None:
        super().__init__(operands=operands, properties={"number": IntegerAttr(number, i64)})

    def fields_of(self, handles: Sequence[SSAValue]) -> list[FieldOp]:
        return [self.target(handle, FieldOp, "a field") for handle in handles]

    @property
    def fields(self) -> list[FieldOp]:
        return self.fields_of(self.operands)

    @property
    def pairs(self) -> list[tuple[FieldOp, FieldOp]]:
        """Each field whose elements are sent, and the one that takes them."""
        return self.halved(self.operands)

    def halved(self, handles: Sequence[SSAValue]) -> list[tuple[FieldOp, FieldOp]]:
        self.require(len(handles) % 2 == 0, "each source has a destination")
        fields = self.fields_of(handles)
        return list(zip(fields[: len(fields) // 2], fields[len(fields) // 2 :], strict=True))

    @property
    def sources(self) -> list[FieldOp]:
        return [source for source, _ in self.pairs]

    @property
    def destinations(self) -> list[FieldOp]:
        return [destination for _, destination in self.pairs]

    def verify_(self) -> None:
        super().verify_()
        is_alike = all(source.dtype == destination.dtype for source, destination in self.pairs)
        self.require(self.fields and is_alike, "the elements differ")


def _sources_first(pairs: Pairs) -> list[SSAValue]:
    return [pair[side] for side in (0, 1) for pair in pairs]


@irdl_op_definition
class ExchangeOp(Transfer):
    """Brings ghosts of some fields up to date from the ranks that own them."""

    name = "law.exchange"
    refreshed = var_operand_def(HANDLE)
    assembly_format = "$number `of` $refreshed attr-dict"

    def __init__(self, number: int, fields: Sequence[SSAValue]) -> None:
        self.numbered(number, fields)

    @property
    def pairs(self) -> list[tuple[FieldOp, FieldOp]]:
        return [(field, field) for field in self.fields]


@irdl_op_definition
class RelayOp(Transfer):
    """Half of an exchange, around a leg of an ordered stage: it waits for ghosts, or sends the edge `onward`."""

    name = "law.relay"
    refreshed = var_operand_def(HANDLE)
    onward = opt_prop_def(UnitAttr)
    assembly_format = "$number (`onward` $onward^)? `of` $refreshed attr-dict"

    def __init__(self, number: int, fields: Sequence[SSAValue], onward: bool = False) -> None:
        self.numbered(number, fields)
        self.onward = flag(onward)

    @property
    def pairs(self) -> list[tuple[FieldOp, FieldOp]]:
        return [(field, field) for field in self.fields]


@irdl_op_definition
class MoveOp(Transfer):
    """Copies a split field into one that is split in another way, or that every rank holds."""

    name = "law.move"
    source = operand_def(HANDLE)
    destination = operand_def(HANDLE)
    assembly_format = "$number `of` $source `into` $destination attr-dict"

    def __init__(self, number: int, source: SSAValue, destination: SSAValue) -> None:
        self.numbered(number, source, destination)


@irdl_op_definition
class GatherOp(Transfer):
    """Gives every rank each rank's elements of some fields, one rank after another. Their destinations follow them."""

    name = "law.gather"
    carried = var_operand_def(HANDLE)
    assembly_format = "$number `of` $carried attr-dict"

    def __init__(self, number: int, pairs: Pairs) -> None:
        self.numbered(number, _sources_first(pairs))


class Routed(Transfer):
    """Its routes are found each time, from its first field, the `guide`."""

    @property
    def pairs(self) -> list[tuple[FieldOp, FieldOp]]:
        return self.halved(self.carried)  # type: ignore[attr-defined]

    @property
    def sources(self) -> list[FieldOp]:
        return [self.fields[0], *super().sources]


@irdl_op_definition
class FetchOp(Routed):
    """Copies some pages of split fields into those that follow, of their whole shape. The guide has a bool for each."""

    name = "law.fetch"
    guide = operand_def(HANDLE)
    carried = var_operand_def(HANDLE)
    assembly_format = "$number `by` $guide `of` $carried attr-dict"

    def __init__(self, number: int, guide: SSAValue, pairs: Pairs) -> None:
        self.numbered(number, guide, _sources_first(pairs))


@irdl_op_definition
class ShiftOp(Routed):
    """Copies fields between a grid's own blocks and those in which the ranks fold its writes, or back.

    The guide has how far the cuts of those have moved. It changes only after the way back.
    """

    name = "law.shift"
    guide = operand_def(HANDLE)
    carried = var_operand_def(HANDLE)
    assembly_format = "$number `by` $guide `of` $carried attr-dict"

    def __init__(self, number: int, guide: SSAValue, pairs: Pairs) -> None:
        self.numbered(number, guide, _sources_first(pairs))

    @property
    def destinations(self) -> list[FieldOp]:
        return [self.fields[0], *super().destinations]


@irdl_op_definition
class VisitOp(Routed):
    """Lists a rank's own items and those that others send it, in global order, with their elements of some fields.

    In the guide an item has the bit `r % 64` set for each rank `r` that it goes to. Destinations follow the fields.
    """

    name = "law.visit"
    guide = operand_def(HANDLE)
    count = operand_def(HANDLE)
    items = operand_def(HANDLE)
    carried = var_operand_def(HANDLE)
    assembly_format = "$number `by` $guide `count` $count `items` $items (`with` $carried^)? attr-dict"

    def __init__(self, number: int, guide: SSAValue, count: SSAValue, items: SSAValue, pairs: Pairs) -> None:
        self.numbered(number, guide, count, items, _sources_first(pairs))

    @property
    def destinations(self) -> list[FieldOp]:
        return [*self.fields_of([self.count, self.items]), *super().destinations]


class Lodging(Transfer):
    """During a *stay* a rank has a list of items, in global order. Each item is one rank's resident, and may be others'
    guest. Its elements are a row of some columns.
    """

    @property
    def pairs(self) -> list[tuple[FieldOp, FieldOp]]:
        return self.halved(self.carried)  # type: ignore[attr-defined]

    @property
    def sources(self) -> list[FieldOp]:
        return self.fields

    @property
    def destinations(self) -> list[FieldOp]:
        return self.fields


_LIST = "`count` $count `items` $items `residents` $residents (`with` $carried^)? attr-dict"


@irdl_op_definition
class LodgeOp(Lodging):
    """Begins a stay: the rank's own items are its residents. The fields are followed by their columns."""

    name = "law.lodge"
    count = operand_def(HANDLE)
    items = operand_def(HANDLE)
    residents = operand_def(HANDLE)
    carried = var_operand_def(HANDLE)
    assembly_format = f"$number {_LIST}"

    def __init__(self, number: int, listing: Sequence[SSAValue], pairs: Pairs) -> None:
        self.numbered(number, *listing, _sources_first(pairs))


@irdl_op_definition
class MigrateOp(Lodging):
    """Drops the guests. Each resident then goes to the ranks of its `guide`, as in a `law.visit`, with all its columns.

    It moves to the rank that its `seat` names, if that has room. Both of those fields are cleared.
    """

    name = "law.migrate"
    count = operand_def(HANDLE)
    items = operand_def(HANDLE)
    residents = operand_def(HANDLE)
    guide = operand_def(HANDLE)
    seat = operand_def(HANDLE)
    carried = var_operand_def(HANDLE)
    assembly_format = f"$number `by` $guide `seat` $seat {_LIST}"

    def __init__(self, number: int, leading: Sequence[SSAValue], columns: Sequence[SSAValue]) -> None:
        self.numbered(number, *leading, columns)

    @property
    def pairs(self) -> list[tuple[FieldOp, FieldOp]]:
        return [(field, field) for field in self.fields_of(self.carried)]


@irdl_op_definition
class TourOp(Lodging):
    """Lists the items that the rank's share of the live records names, in order, and then its own that none names.

    An item that several records name is listed once. The fields are followed by those that take their elements: first
    one for each record, and then the columns. If the ranks agree on a failure, they sort these by item.
    """

    name = "law.tour"
    records = operand_def(HANDLE)
    live = operand_def(HANDLE)
    count = operand_def(HANDLE)
    items = operand_def(HANDLE)
    residents = operand_def(HANDLE)
    carried = var_operand_def(HANDLE)
    assembly_format = f"$number `by` $records `live` $live {_LIST}"

    def __init__(self, number: int, leading: Sequence[SSAValue], pairs: Pairs) -> None:
        self.numbered(number, *leading, _sources_first(pairs))

    @property
    def destinations(self) -> list[FieldOp]:
        return [*self.fields_of([self.count, self.items, self.residents]), *(column for _, column in self.pairs)]


@irdl_op_definition
class ReturnOp(Lodging):
    """Copies the residents' rows to their owners' fields, which follow. The `last` ends the stay, even a failed one."""

    name = "law.return"
    count = operand_def(HANDLE)
    items = operand_def(HANDLE)
    residents = operand_def(HANDLE)
    carried = var_operand_def(HANDLE)
    last = opt_prop_def(UnitAttr)
    assembly_format = f"$number (`last` $last^)? {_LIST}"

    def __init__(self, number: int, listing: Sequence[SSAValue], pairs: Pairs, last: bool = False) -> None:
        self.numbered(number, *listing, _sources_first(pairs))
        self.last = flag(last)


DEALS = ("sort", "shuffle", "count", "spread")


@irdl_op_definition
class DealOp(Transfer):
    """Takes the records that each rank has in a collection of its own, towards the fields of a split collection.

    "spread" gives them their places, in the order of the ranks. "sort" first orders them across the ranks.
    "shuffle" brings those with equal keys to one rank's inbox. "count" only adds up how many there are.
    """

    name = "law.deal"
    does = prop_def(StringAttr)
    source = operand_def(HANDLE)
    carried = var_operand_def(HANDLE)
    assembly_format = "$number $does `of` $source `with` $carried attr-dict"

    def __init__(self, number: int, does: str, collection: SSAValue, fields: Sequence[SSAValue]) -> None:
        self.numbered(number, collection, fields)
        self.does = StringAttr(does)

    @property
    def collection(self) -> CollectionOp:
        return self.target(self.source, CollectionOp, "a collection")

    @property
    def fields(self) -> list[FieldOp]:
        return self.fields_of(self.carried)

    @property
    def pairs(self) -> list[tuple[FieldOp, FieldOp]]:
        return [(field, field) for field in self.fields]

    def verify_(self) -> None:
        super().verify_()
        self.require(self.collection and self.does.data in DEALS, "unknown deal", expected=", ".join(DEALS))
