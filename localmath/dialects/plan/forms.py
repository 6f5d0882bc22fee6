"""The parallel forms: a map over items, and the folds and partitions that its items feed. They name no threads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import I64, IndexType, IntegerAttr, MemRefType, StringAttr, UnitAttr, i1
from xdsl.ir import Attribute, Block, Region, SSAValue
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
from xdsl.traits import IsTerminator, MemoryReadEffect, MemoryWriteEffect, NoTerminator, RecursiveMemoryEffect

from localmath.dialects import limits
from localmath.dialects.attributes import Record
from localmath.dialects.law.base import (
    HANDLE,
    LawOperation,
    Sizes,
    flag,
    sizes_attribute,
    sizes_of,
)
from localmath.dialects.plan.base import INDEX, BoxLoop, word_attribute
from localmath.sizes import Extent, Shape, at_most, greatest, product, same

TREE_BLOCK = 1024
"""The items whose nodes the tree order combines by halves."""

Kind = Literal[
    "addi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui", "addf", "minimumf", "maximumf"
]
"""An `arith` op that folds one scalar."""


@irdl_op_definition
class MapOp(BoxLoop):
    """Runs its body for the items of a box in a space, in any order or at once.

    With `count`, only the items whose flat index lies below that status word run. What they emit is in canonical
    order: by item, and then as the body runs.
    """

    name = "plan.map"
    label = prop_def(StringAttr)
    extents = prop_def(Sizes)
    count = opt_prop_def(IntegerAttr[I64])
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())
    assembly_format = (
        "$label custom<SizeList>($lower) `to` custom<SizeList>($upper) `of` custom<SizeList>($extents)"
        " (`count` $count^)? attr-dict-with-keyword custom<Steps>($body)"
    )

    def __init__(
        self, label: str, shape: Sequence[Extent], box: Sequence[tuple[Extent, Extent]], count: int | None
    ) -> None:
        lower, upper = sizes_attribute([low for low, _ in box]), sizes_attribute([high for _, high in box])
        self.hold(
            len(box),
            label=StringAttr(label),
            extents=sizes_attribute(shape),
            count=word_attribute(count),
            lower=lower,
            upper=upper,
        )

    @property
    def shape(self) -> Shape:
        return sizes_of(self.extents)

    def verify_(self) -> None:
        super().verify_()
        self.require(1 <= len(self.shape) == len(self.box), "the box and the space differ in rank")
        inside = all(at_most(0, low) and at_most(high, n) for (low, high), n in zip(self.box, self.shape, strict=True))
        self.require(inside, "the box leaves the space")


@dataclass(frozen=True)
class Writes:
    """What is known of one item's emits to one target."""

    shape: Shape
    """The space of their sites."""
    least: int = 0
    most: int = 1
    stamp: tuple[tuple[int, ...], ...] = ()
    """Each one's offsets from the first one's site, if those are constant and they run together."""

    def __post_init__(self) -> None:
        if not 0 <= self.least <= self.most:
            raise ValueError("`least` lies from 0 to `most`")
        if any(len(offsets) != len(self.shape) for offsets in self.stamp):
            raise ValueError("a `stamp` has an offset for each axis")

    def most_by(self, items: Extent) -> Extent:
        """The emits of some items together, which may be UNBOUNDED."""
        return limits.UNBOUNDED if same(self.most, limits.UNBOUNDED) else items * self.most

    def distance(self, offsets: Sequence[int]) -> Extent:
        return sum(step * product(self.shape[axis + 1 :]) for axis, step in enumerate(offsets))

    @property
    def reach(self) -> tuple[Extent, Extent]:
        """The flat distances by which a stamp that fits the space extends before its first site, and after it."""
        low, high = (self.distance(pick(self.stamp, default=())) for pick in (min, max))
        return greatest(-low, 0), greatest(high, 0)

    @property
    def is_loose(self) -> bool:
        """Whether items may emit far less than their bound, so that workspace must follow a count."""
        return self.most > 32 and self.least < self.most // 2


Method = Literal[
    "serial",
    "private",
    "logged",
    "owner",
    "sift",
    "sift-copies",
    "buckets",
    "route-items",
    "route-writes",
    "sorted",
    "atomic",
    "tree",
]


@dataclass(frozen=True)
class Folding:
    method: Method
    writes: Writes
    kinds: tuple[Kind, ...] = ()
    """The op for each scalar, in place of `combine`."""
    batches: bool = False
    root: tuple[int, ...] = ()
    """The one site of a tree."""
    owned: Extent = 0
    """In a kernel: how many sites from `first` are folded. Emits to others are dropped."""
    margins: bool = False
    """In a kernel: the cells around the owned ones are spare, as far as a stamp reaches."""
    only: tuple[int, ...] = ()
    singly: bool = False
    """The components of the memory that are a cell; or, singly, that are a cell each, along the sites' last axis."""


@irdl_attr_definition
class FoldingAttr(Record[Folding]):
    name = "plan.folding"
    fields = Folding


class Accumulator(LawOperation):
    """What items emit to."""

    handle = result_def(HANDLE)
    traits = traits_def(MemoryWriteEffect())

    def verify_yield(self, region: Region, arguments: Sequence[Attribute], results: Sequence[Attribute]) -> None:
        if (block := region.first_block) is not None:
            last = block.last_op
            fits = isinstance(last, YieldOp) and (block.arg_types, last.operand_types) == (
                tuple(arguments),
                tuple(results),
            )
            self.require(fits and len(region.blocks) == 1, "a region takes or yields other types than the cells hold")


def region_of(block: Block | None) -> Region:
    return Region() if block is None else Region(block)


@irdl_op_definition
class FoldOp(Accumulator):
    """A fold by key: each emit is combined into the cell at its site, in canonical order.

    The cells start as `seed`, or else as they are, and hold the result after `plan.commit`. The methods "private",
    "sift-copies" and "tree" leave them alone until then. "private" needs `kinds`, or a seed that changes nothing.
    `beats` is false only if an emit leaves the cell as it is. Inside a kernel a fold is serial and needs no commit.
    """

    name = "plan.fold"
    cells = var_operand_def(MemRefType)
    first = opt_operand_def(IndexType)
    folding = prop_def(FoldingAttr)
    seed = region_def()
    combine = region_def()
    beats = region_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$folding `into` $cells `:` type($cells) (`from` $first^)? attr-dict-with-keyword"
        " (`seed` $seed^)? (`combine` $combine^)? (`beats` $beats^)?"
    )

    def __init__(
        self, cells: Sequence[SSAValue], facts: Folding, regions: Sequence[Region], first: SSAValue | None = None
    ) -> None:
        properties = {"folding": FoldingAttr(facts)}
        super().__init__(operands=[cells, first], result_types=[HANDLE], properties=properties, regions=regions)

    @property
    def facts(self) -> Folding:
        return self.folding.data

    def verify_(self) -> None:
        facts, combine = self.facts, self.combine.first_block
        self.require(self.cells and (facts.kinds or combine), "it takes cells, and `kinds` or `combine`")
        self.require(facts.kinds or facts.method != "atomic", "atomics need `kinds`")
        self.require(facts.kinds or self.seed.blocks or facts.method != "private", "copies need `kinds` or a seed")
        self.require(len(facts.root) == len(facts.writes.shape) * (facts.method == "tree"), "only a tree has a `root`")
        if combine:
            types = combine.arg_types[: len(combine.args) // 2]
            for region, arguments, results in zip(self.regions, (0, 2, 2), (types, types, [i1]), strict=True):
                self.verify_yield(region, [*types] * arguments, results)


@irdl_op_definition
class YieldOp(LawOperation):
    """Ends a region of a fold or a port."""

    name = "plan.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator())
    assembly_format = "$values attr-dict `:` type($values)"

    def __init__(self, values: Sequence[SSAValue]) -> None:
        super().__init__(operands=[values])


@irdl_op_definition
class EmitOp(LawOperation):
    """Gives scalars to a fold or a port, at a site: one coordinate for each axis, or a flat one.

    A port's keys follow the element's scalars. `own` marks a write that may replace the item's earlier ones.
    """

    name = "plan.emit"
    to = operand_def(HANDLE)
    site = var_operand_def(IndexType)
    values = var_operand_def()
    own = opt_prop_def(UnitAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$to `` `[` $site `]` (`own` $own^)? `=` $values attr-dict `:` type($values)"

    def __init__(self, to: SSAValue, site: Sequence[SSAValue], values: Sequence[SSAValue], own: bool = False) -> None:
        super().__init__(operands=[to, site, values], properties={"own": flag(own)})

    @property
    def shape(self) -> Shape:
        target = self.target(self.to, Accumulator, "a fold or a port")
        self.require(not isinstance(target, PartitionOp), "a partition takes plan.tally and plan.place")
        return target.facts.writes.shape  # type: ignore[attr-defined]

    def verify_(self) -> None:
        self.require(len(self.site) in (min(1, len(self.shape)), len(self.shape)), "the site has another rank")


@irdl_op_definition
class PartitionOp(Accumulator):
    """A stable partition: one map tallies entries by bucket, and after `plan.commit` others find each entry's place.

    Those maps have the same items, and reach the same buckets. Places start at the count in `after`. With `kept`,
    the tallies last between executions. A GPU takes one bucket.
    """

    name = "plan.partition"
    after = opt_operand_def(MemRefType)
    buckets = prop_def(IntegerAttr[I64])
    kept = opt_prop_def(UnitAttr)
    assembly_format = "$buckets (`kept` $kept^)? (`after` $after^ `:` type($after))? attr-dict"

    def __init__(self, buckets: int, after: SSAValue | None = None, kept: bool = False) -> None:
        properties = {"buckets": word_attribute(buckets), "kept": flag(kept)}
        super().__init__(operands=[after], result_types=[HANDLE], properties=properties)

    def verify_(self) -> None:
        self.require(self.buckets.value.data >= 1, "there is at least one bucket")


class BucketUse(LawOperation):
    partition = operand_def(HANDLE)
    bucket = operand_def(IndexType)

    def __init__(self, partition: SSAValue, bucket: SSAValue) -> None:
        super().__init__(operands=[partition, bucket], result_types=[] if isinstance(self, TallyOp) else [INDEX])

    def verify_(self) -> None:
        self.target(self.partition, PartitionOp, "a partition")


_BUCKET_FORMAT = "$partition `` `[` $bucket `]` attr-dict"


@irdl_op_definition
class TallyOp(BucketUse):
    """Counts one entry of a bucket."""

    name = "plan.tally"
    traits = traits_def(MemoryWriteEffect())
    assembly_format = _BUCKET_FORMAT


@irdl_op_definition
class PlaceOp(BucketUse):
    """The place of the next entry of a bucket, in canonical order. With `plan.batches` it is used only by stores."""

    name = "plan.place"
    position = result_def(IndexType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = _BUCKET_FORMAT


@irdl_op_definition
class StartOp(BucketUse):
    """The first place of a bucket. That of the bucket after the last is the end of them all."""

    name = "plan.start"
    position = result_def(IndexType)
    traits = traits_def(MemoryReadEffect())
    assembly_format = _BUCKET_FORMAT


@irdl_op_definition
class CommitOp(LawOperation):
    """Ends the emits to a fold, or the tallies of a partition."""

    name = "plan.commit"
    accumulator = operand_def(HANDLE)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$accumulator attr-dict"

    def __init__(self, accumulator: SSAValue) -> None:
        super().__init__(operands=[accumulator])

    def verify_(self) -> None:
        self.require(isinstance(self.accumulator.owner, FoldOp | PartitionOp), "it takes a fold or a partition")


@irdl_op_definition
class TakeOp(LawOperation):
    """Inside a kernel: gives what a cursor holds, and advances it by one."""

    name = "plan.take"
    cursors = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    position = result_def(IndexType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$cursors `` `[` $indices `]` attr-dict `:` type($cursors)"

    def __init__(self, cursors: SSAValue, indices: Sequence[SSAValue]) -> None:
        super().__init__(operands=[cursors, indices], result_types=[INDEX])


@irdl_op_definition
class HaltOp(LawOperation):
    """If the condition holds, this item is the last of its ordered map, or of its sweep over one whole axis."""

    name = "plan.halt"
    condition = operand_def(i1)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$condition attr-dict"

    def __init__(self, condition: SSAValue) -> None:
        super().__init__(operands=[condition])
