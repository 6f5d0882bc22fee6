"""What a plan still holds of a law after law-bufferize: ports, orders, relations, and runs of stages to tile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from xdsl.dialects.builtin import I64, DenseArrayBase, IndexType, IntegerAttr, MemRefType, StringAttr, UnitAttr, i1
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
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
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from localmath.dialects import law
from localmath.dialects.attributes import Record
from localmath.dialects.law.base import HANDLE, LawOperation, flag, integers, values_of
from localmath.dialects.plan.base import INDEX, Container
from localmath.dialects.plan.forms import Accumulator, Kind, MapOp, Writes
from localmath.dialects.plan.memory import DtypeName
from localmath.sizes import Shape


@dataclass(frozen=True)
class Publication:
    law: Literal["unique", "reduce", "resolve", "collect", "keyed"]
    target: str
    strategy: str
    writes: Writes
    keys: tuple[DtypeName, ...] = ()
    descending: int = 0
    """How many of the leading keys are better when higher."""
    key_scalars: int = 0
    """How many leading scalars of a keyed collection's record are its key."""
    kinds: tuple[Kind, ...] = ()
    """The op for each scalar, in place of `combine`."""
    fails: tuple[Literal["conflict", "overflow", "coverage"], ...] = ()
    keeps: bool = False
    drops: bool = False
    """Whether records past the capacity are only counted, as those that are printed always are."""
    prefills: bool = False
    """Whether some destinations that take `blank` are no item's own."""
    covers: bool = False
    """Whether the items replace all the elements in `reach`."""
    reach: Shape = ()
    """Where the destinations begin and end on each axis, unless they may be anywhere."""
    batches: bool = False
    checks: bool = False
    streams: bool = False
    only: tuple[int, ...] = ()
    singly: bool = False
    """The components that it writes, and whether they are the last axis of its sites: see `law.unique`."""


@irdl_attr_definition
class PublicationAttr(Record[Publication]):
    name = "plan.publication"
    fields = Publication


@irdl_op_definition
class PortOp(Accumulator):
    """A publication law on memory. Its map changes nothing unless all the items pass their checks.

    `site` is where all of an item's writes go, if that is known. For a collection, `parts` are its count, its starts,
    and then any of its sources and stored keys. The regions of a keyed one work on the value of a record.
    """

    name = "plan.port"
    into = var_operand_def(MemRefType)
    parts = var_operand_def(MemRefType)
    site = var_operand_def(IndexType)
    publication = prop_def(PublicationAttr)
    blank = region_def()
    combine = region_def()
    drop = region_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$publication `into` $into `:` type($into) (`with` $parts^ `:` type($parts))? (`at` $site^)?"
        " attr-dict-with-keyword (`blank` $blank^)? (`combine` $combine^)? (`drop` $drop^)?"
    )

    def __init__(self, operands: Sequence[Sequence[SSAValue]], facts: Publication, regions: Sequence[Region]) -> None:
        properties = {"publication": PublicationAttr(facts)}
        super().__init__(operands=operands, result_types=[HANDLE], properties=properties, regions=regions)

    @property
    def facts(self) -> Publication:
        return self.publication.data

    def verify_(self) -> None:
        needs_site = self.facts.strategy in ("direct", "shadow", "tree")
        self.require(
            len(self.site) == needs_site * len(self.facts.writes.shape), "its strategy decides if it is `at` a site"
        )
        self.require(isinstance(self.parent_op(), MapOp) and self.into, "it stands directly in a map, and takes memory")
        self.require(
            (len(self.parts) >= 2) == (self.facts.law in ("collect", "keyed")),
            "only a collection has a count and starts",
        )


@irdl_op_definition
class OrderOp(LawOperation):
    """Makes its map run the `chosen` items one at a time, in ascending order of unsigned keys, which must differ.

    What stands before it is evaluated for all items beforehand. `widths` gives each key's bits.
    Without keys, the order may matter less: not at all between items that differ on one of the axes `lines`; or only
    between items whose leading coordinates, weighted by `front`, have another sum or are the same. With `events` it
    matters only between items that touch the same element. Other items may run at once, and a failed check then only
    sets the status word `doubt`.
    """

    name = "plan.order"
    chosen = opt_operand_def(i1)
    keys = var_operand_def()
    widths = prop_def(DenseArrayBase[I64])
    lines = opt_prop_def(DenseArrayBase[I64])
    front = opt_prop_def(DenseArrayBase[I64])
    events = opt_prop_def(UnitAttr)
    doubt = opt_prop_def(IntegerAttr[I64])
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = (
        "$widths (`by` $keys^ `:` type($keys))? (`if` $chosen^)? (`lines` $lines^)? (`front` $front^)?"
        " (`events` $events^)? (`doubt` $doubt^)? attr-dict"
    )

    def __init__(self, chosen: SSAValue | None, keys: Sequence[SSAValue], widths: Sequence[int]) -> None:
        super().__init__(operands=[chosen, keys], properties={"widths": integers(widths)})

    def verify_(self) -> None:
        self.require(isinstance(self.parent_op(), MapOp), "it stands directly in a map")
        self.require(len(self.keys) == len(self.widths), "give one width for each key")
        holder, lines, front = self.parent_op(), values_of(self.lines), values_of(self.front)
        assert isinstance(holder, MapOp)
        self.require(bool(self.keys) + bool(lines) + bool(front) <= 1, "give one of `by`, `lines` and `front`")
        self.require([*lines] == [axis for axis in range(len(holder.box)) if axis in lines], "`lines` lists axes")
        is_skewed = 2 <= len(front) <= len(holder.box) and front[-1] == 1 and min(front) >= 0 and any(front[:-1])
        self.require(not front or is_skewed, "`front` has weights for leading axes, and the last is 1")
        others = {op.name for op in holder.walk()} & {"plan.halt", *["plan.check"] * (self.doubt is None)}
        self.require(not (self.events and (lines or front)), "`events` goes with neither `lines` nor `front`")
        at_once = lines or front or self.events
        self.require(not at_once or not others, "items that run at once do not halt, and checks need `doubt`")


Question = Literal["lane", "lanes", "gap", "position"]


@irdl_op_definition
class LookupOp(LawOperation):
    """Asks a relation or a collection, at a site: for a "lane", the number of "lanes", or a record's "position".

    "gap" gives the end of a run of absent lanes. `using` holds the relation's fields as they are here. With `checked`,
    a key out of range fails the item.
    """

    name = "plan.lookup"
    of = operand_def(HANDLE)
    site = var_operand_def(IndexType)
    lane = opt_operand_def(IndexType)
    using = var_operand_def(MemRefType)
    question = prop_def(StringAttr)
    checked = opt_prop_def(UnitAttr)
    answer = result_def(IndexType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = (
        "$question ($lane^)? `of` $of `` `[` $site `]` (`checked` $checked^)? (`using` $using^ `:` type($using))?"
        " attr-dict"
    )

    def __init__(self, question: Question, operands: Sequence, checked: bool = False) -> None:
        properties = {"question": StringAttr(question), "checked": flag(checked)}
        super().__init__(operands=operands, result_types=[INDEX], properties=properties)

    def verify_(self) -> None:
        question = self.question.data
        self.require(question in get_args(Question), "unknown question", expected=", ".join(get_args(Question)))
        self.require((self.lane is None) == (question == "lanes"), 'all but "lanes" take a lane')
        self.target(self.of, law.CollectionOp if question == "position" else law.Relation, "what can answer this")


@irdl_op_definition
class RefreshOp(LawOperation):
    """Brings a relation's table up to date, or indexes a collection by its sources. It fails on bad topology."""

    name = "plan.refresh"
    of = operand_def(HANDLE)
    using = var_operand_def(MemRefType)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "$of (`using` $using^ `:` type($using))? attr-dict"

    def __init__(self, of: SSAValue, using: Sequence[SSAValue]) -> None:
        super().__init__(operands=[of, using])

    def verify_(self) -> None:
        self.require(isinstance(self.of.owner, law.Relation | law.CollectionOp), "it takes a relation or a collection")


@dataclass(frozen=True)
class Tiling:
    extents: tuple[int, ...]
    periodic: tuple[bool, ...]
    rounds: int = 1
    left: int | None = None
    """The status word with the rounds that are left, if there may be fewer."""

    def __post_init__(self) -> None:
        if min((*self.extents, self.rounds)) < 1 or len(self.extents) != len(self.periodic):
            raise ValueError("a tile has a positive extent on each axis, and takes at least one round")


@irdl_attr_definition
class TilingAttr(Record[Tiling]):
    name = "plan.tiling"
    fields = Tiling


@irdl_op_definition
class TilesOp(Container):
    """Runs its maps, which are stencils that assign every item, for some rounds and tile by tile.

    What is `carried` stays as it is, and its result goes to `spares`. What is `hidden` exists only in tiles. A tile
    also holds what is `copied`, and asks early for what is `fetched`. Each memory is named by its first array.
    `round` holds the number of the first round: a load of it gives that of the round in hand.
    """

    name = "plan.tiles"
    carried = var_operand_def(MemRefType)
    spares = var_operand_def(MemRefType)
    hidden = var_operand_def(MemRefType)
    copied = var_operand_def(MemRefType)
    fetched = var_operand_def(MemRefType)
    round = var_operand_def(MemRefType)
    tiling = prop_def(TilingAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$tiling"
        + "".join(
            f" (`{name}` ${name}^ `:` type(${name}))?"
            for name in ["carried", "spares", "hidden", "copied", "fetched", "round"]
        )
        + " attr-dict-with-keyword custom<Steps>($body)"
    )

    def __init__(self, operands: Sequence[Sequence[SSAValue]], tiling: Tiling) -> None:
        LawOperation.__init__(
            self, operands=operands, properties={"tiling": TilingAttr(tiling)}, regions=[Region(Block())]
        )

    def verify_(self) -> None:
        self.require(len(self.carried) == len(self.spares), "give one spare for each memory that is carried")
        shapes = {op.shape if isinstance(op, MapOp) else () for op in self.body.ops}
        self.require(
            [*map(len, shapes)] == [len(self.tiling.data.extents)], "it holds maps over one space, of its rank"
        )
