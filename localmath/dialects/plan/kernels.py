"""What only a kernel holds: serial loops, and the primitives of a target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.dialects.builtin import (
    I64,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    f32,
    f64,
    i1,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AnyAttr,
    AttrSizedOperandSegments,
    VarConstraint,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, NoTerminator, Pure, RecursiveMemoryEffect
from xdsl.utils.type import get_element_type_or_self

from localmath.dialects.attributes import Record
from localmath.dialects.law.base import LawOperation, Sizes, integers, sizes_attribute, sizes_of, values_of
from localmath.dialects.plan.base import INDEX, BoxLoop
from localmath.dialects.scalars import width
from localmath.sizes import Extent, Shape, Size, parse

LINE_BYTES = 64
COMPRESS_SLACK = 16
VECTOR = 16
"""The elements that a window slides by."""
GROUP = 256
"""The points of a GPU's kernel that can exchange values."""
WARP = 32
WORKGROUP = IntegerAttr(3, i64)
"""NVVM's number for the memory that a block's threads share."""

ATOMIC_KINDS = {
    **{"addf": 0, "addi": 1, "andi": 2, "maximumf": 4, "maxsi": 6, "maxui": 7},
    **{"minimumf": 8, "minsi": 10, "minui": 11, "muli": 13, "ori": 14, "xori": 15},
}
"""MLIR 22's number for each kind of `memref.atomic_rmw` in use, by its `arith` op. Operands have 32 or 64 bits."""


@dataclass(frozen=True)
class Row:
    """A loop along the last axis of a box, whose counter lies from `lower` up to `upper`."""

    lower: Extent
    upper: Extent
    shortest: int = 0
    """It has at least this many rounds."""


@irdl_attr_definition
class RowAttr(Record[Row]):
    """The `plan.row` of a loop. The points of an `affine.for`, and of those around it, may run in any order."""

    name = "plan.row"
    fields = Row


@irdl_op_definition
class SweepOp(BoxLoop):
    """Inside a kernel: a serial loop, in row-major order, over a box's points whose flat index lies in a range.

    The flat index is that in a space of `shape`.
    """

    name = "plan.sweep"
    begin = operand_def(IndexType)
    end = operand_def(IndexType)
    extents = prop_def(Sizes)
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())
    assembly_format = (
        "$begin `to` $end `of` custom<SizeList>($extents) `within` custom<SizeList>($lower)"
        " `to` custom<SizeList>($upper) attr-dict-with-keyword custom<Steps>($body)"
    )

    def __init__(
        self, begin: SSAValue, end: SSAValue, shape: Sequence[Extent], box: Sequence[tuple[Extent, Extent]]
    ) -> None:
        lower, upper = sizes_attribute([low for low, _ in box]), sizes_attribute([high for _, high in box])
        self.hold(len(box), [begin, end], extents=sizes_attribute(shape), lower=lower, upper=upper)

    @property
    def shape(self) -> Shape:
        return sizes_of(self.extents)

    def verify_(self) -> None:
        super().verify_()
        self.require(1 <= len(self.extents) == len(self.lower), "the box and the space differ in rank")


@irdl_op_definition
class SizeOp(LawOperation):
    """The value of a size that is chosen at run time. It is the same throughout an execution."""

    name = "plan.size"
    expression = prop_def(StringAttr)
    value = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$expression attr-dict"

    def __init__(self, size: Size) -> None:
        super().__init__(result_types=[INDEX], properties={"expression": StringAttr(str(size))})

    @property
    def size(self) -> Extent:
        return parse(self.expression.data)

    def verify_(self) -> None:
        try:
            parse(self.expression.data)
        except ValueError as error:
            self.require(False, str(error))


@irdl_op_definition
class PrefetchOp(LawOperation):
    """Inside a kernel: a hint that an element will soon be used. The indices may lie anywhere."""

    name = "plan.prefetch"
    memory = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    traits = traits_def(MemoryWriteEffect())  # to the cache, so that it is not dead
    assembly_format = "$memory `` `[` $indices `]` attr-dict `:` type($memory)"

    def __init__(self, memory: SSAValue, indices: Sequence[SSAValue]) -> None:
        super().__init__(operands=[memory, indices])


@irdl_op_definition
class CompressOp(LawOperation):
    """Inside a kernel: copies those of the first `count` entries whose flag is set to consecutive places from `start`.

    It gives the place after them. `packed` has room for COMPRESS_SLACK entries more, which may be overwritten.
    """

    name = "plan.compress"
    flags = operand_def(MemRefType)
    count = operand_def(IndexType)
    source = operand_def(MemRefType)
    packed = operand_def(MemRefType)
    start = operand_def(IndexType)
    end = result_def(IndexType)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = (
        "$count `of` $source `where` $flags `to` $packed `` `[` $start `]` attr-dict"
        " `:` type($source) `,` type($flags) `,` type($packed)"
    )

    def __init__(self, operands: Sequence[SSAValue]) -> None:
        super().__init__(operands=operands, result_types=[INDEX])

    def verify_(self) -> None:
        flags, source, target = (get_element_type_or_self(v.type) for v in (self.flags, self.source, self.packed))
        self.require(flags == i32 and source == target, "flags are i32, and the source and the target are alike")


@irdl_op_definition
class SlideOp(LawOperation):
    """Inside a CPU's kernel: copies into each of `shifted` the 16 elements that start at its distance from a place.

    Distances lie within 16 of zero, and count consecutive elements in memory. The 16 after the place's own may be
    read too. `window` is scratch of 48 elements, whose last two slides were at the places 32 and 16 before this one.
    """

    name = "plan.slide"
    window = operand_def(MemRefType)
    memory = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    shifted = var_operand_def(MemRefType)
    distances = prop_def(DenseArrayBase[I64])
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$window `at` $memory `` `[` $indices `]` `by` $distances (`into` $shifted^ `:` type($shifted))? attr-dict"
        " `using` type($window) `,` type($memory)"
    )

    def __init__(
        self,
        window: SSAValue,
        memory: SSAValue,
        indices: Sequence[SSAValue],
        shifted: Sequence[SSAValue],
        distances: Sequence[int],
    ) -> None:
        super().__init__(operands=[window, memory, indices, shifted], properties={"distances": integers(distances)})

    def verify_(self) -> None:
        scalar, distances = get_element_type_or_self(self.memory.type), values_of(self.distances)
        self.require(scalar in (i32, i64, f32, f64), "an element has 32 or 64 bits")
        self.require(all(abs(distance) < VECTOR for distance in distances), "a distance lies within 16 of zero")
        expected = [MemRefType(scalar, [size]) for size in (3 * VECTOR, *[VECTOR] * len(distances))]
        actual = [value.type for value in (self.window, *self.shifted)]
        self.require(actual == expected, "the window holds 48 elements, and there are 16 for each distance")


@irdl_op_definition
class SlidesOp(LawOperation):
    """Inside a CPU's kernel: whether `plan.slide` is faster than plain loads, which only the C compiler knows."""

    name = "plan.slides"
    answer = result_def(i1)
    traits = traits_def(Pure())
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        super().__init__(result_types=[i1])


@irdl_op_definition
class ExchangeOp(LawOperation):
    """Inside a GPU's kernel: replaces a scalar local by that of the point `distance` further on.

    The kernel's points are whole groups of 256, and every point of a group runs it, with the same distance. The result
    is defined only for the first `distance` points of each group.
    """

    name = "plan.exchange"
    local = operand_def(MemRefType)
    distance = operand_def(IndexType)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "$local `by` $distance attr-dict `:` type($local)"

    def __init__(self, local: SSAValue, distance: SSAValue) -> None:
        super().__init__(operands=[local, distance])

    def verify_(self) -> None:
        self.require(isinstance(self.local.type, MemRefType) and not self.local.type.get_shape(), "it takes a scalar")


@irdl_op_definition
class CollectiveOp(LawOperation):
    """Inside a GPU's kernel: what a warp, 32 points from a multiple of 32 on, does together. All of them run it.

    "shuffle" gives a value as it is in some lane, modulo 32. "match" gives a mask of the lanes whose integer equals
    this one's, and "ballot" of those whose condition holds. After "sync_warp" a lane sees what the others have stored.
    "sync_block" is the same for all the threads of a block.
    """

    name = "plan.collective"
    kind = prop_def(StringAttr)
    inputs = var_operand_def()
    outputs = var_result_def()
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "$kind `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)"

    def __init__(self, kind: str, *inputs: SSAValue) -> None:
        types = [inputs[0].type if kind == "shuffle" else i32] if inputs else []
        super().__init__(operands=[inputs], result_types=[types], properties={"kind": StringAttr(kind)})

    def verify_(self) -> None:
        signatures: dict[str, list[tuple[list, list]]] = {
            "shuffle": [([scalar, i32], [scalar]) for scalar in (i1, i8, i16, i32, i64, f32, f64, INDEX)],
            "match": [([i32], [i32]), ([i64], [i32])],
            "ballot": [([i1], [i32])],
            **{kind: [([], [])] for kind in ("sync_warp", "sync_block")},
        }
        self.require(self.kind.data in signatures, "there is no such kind", expected=", ".join(signatures))
        signature = [*self.operand_types], [*self.result_types]
        self.require(signature in signatures[self.kind.data], "these are not the types of its kind")


@irdl_op_definition
class WatchOp(LawOperation):
    """Whether the law is still running, and no item up to `item` is a suspect. The caller may interrupt it here."""

    name = "plan.watch"
    status = operand_def(MemRefType)
    item = operand_def(IndexType)
    goes_on = result_def(i1)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "$status `at` $item attr-dict `:` type($status)"

    def __init__(self, status: SSAValue, item: SSAValue) -> None:
        super().__init__(operands=[status, item], result_types=[i1])


class Transfer(LawOperation):
    """A copy between a local array, `line`, and the elements that start at a place in `memory`."""

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    def verify_ends(self, line: SSAValue, memory: SSAValue, indices: Sequence[SSAValue]) -> None:
        assert isinstance(line.type, MemRefType) and isinstance(memory.type, MemRefType)
        alike = line.type.element_type == memory.type.element_type
        self.require(alike and len(line.type.get_shape()) == 1, "the line has one axis, and the memory's elements")
        self.require(len(indices) == len(memory.type.get_shape()), "give an index for each axis")


@irdl_op_definition
class GatherOp(Transfer):
    """Inside a CPU's kernel: fills `line` with the elements that lie `stride` apart in memory, from a place on."""

    name = "plan.gather"
    line = operand_def(MemRefType)
    memory = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    stride = prop_def(IntegerAttr[I64])
    assembly_format = (
        "$line `from` $memory `` `[` $indices `]` `stride` $stride attr-dict `:` type($line) `,` type($memory)"
    )

    def __init__(self, line: SSAValue, memory: SSAValue, indices: Sequence[SSAValue], stride: int) -> None:
        super().__init__(operands=[line, memory, indices], properties={"stride": IntegerAttr(stride, i64)})

    def verify_(self) -> None:
        self.verify_ends(self.line, self.memory, self.indices)
        wide = get_element_type_or_self(self.line.type) in (i32, i64, f32, f64)
        self.require(wide and _fills_lines(self.line), "the line is a multiple of 64 bytes, in elements of 4 or 8")


@irdl_op_definition
class StreamOp(Transfer):
    """Inside a CPU's kernel: copies `line` to consecutive elements from a place on, past the cache.

    With `part`, only the entries from its first up to its second are copied. A `plan.fence` ends the kernel.
    """

    name = "plan.stream"
    line = operand_def(MemRefType)
    part = var_operand_def(IndexType)
    memory = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$line (`part` $part^)? `to` $memory `` `[` $indices `]` attr-dict `:` type($line) `,` type($memory)"
    )

    def __init__(self, line: SSAValue, part: Sequence[SSAValue], memory: SSAValue, indices: Sequence[SSAValue]) -> None:
        super().__init__(operands=[line, part, memory, indices])

    def verify_(self) -> None:
        self.verify_ends(self.line, self.memory, self.indices)
        valid = len(self.part) == 2 if self.part else _fills_lines(self.line)
        self.require(valid, "give both ends of a part, or a line that is a multiple of 64 bytes")


@irdl_op_definition
class WideOp(Transfer):
    """Inside a GPU's kernel: a "load" of `line` from consecutive elements, or a "store" to them, in one instruction.

    The place's address is a multiple of the line's bytes.
    """

    name = "plan.wide"
    kind = prop_def(StringAttr)
    line = operand_def(MemRefType)
    memory = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    assembly_format = "$kind $line `at` $memory `` `[` $indices `]` attr-dict `:` type($line) `,` type($memory)"

    def __init__(self, kind: str, line: SSAValue, place: Sequence[SSAValue]) -> None:
        super().__init__(operands=[line, place[0], place[1:]], properties={"kind": StringAttr(kind)})

    def verify_(self) -> None:
        self.verify_ends(self.line, self.memory, self.indices)
        assert isinstance(self.line.type, MemRefType)
        self.require(self.kind.data in ("load", "store"), "there is no such kind", expected="load, store")
        bits = self.line.type.element_count() * width(self.line.type.element_type)
        self.require(bits in (16, 32, 64, 128), "the line has 2, 4, 8 or 16 bytes")


@irdl_op_definition
class SkewOp(LawOperation):
    """Inside a kernel: the number of elements that lie before a place in its cache line."""

    name = "plan.skew"
    memory = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    before = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$memory `` `[` $indices `]` attr-dict `:` type($memory)"

    def __init__(self, memory: SSAValue, indices: Sequence[SSAValue]) -> None:
        super().__init__(operands=[memory, indices], result_types=[INDEX])


@irdl_op_definition
class PeekOp(LawOperation):
    """Inside a GPU's kernel: a load that sees what other threads have done to an element meanwhile."""

    ELEMENT: ClassVar = VarConstraint("ELEMENT", AnyAttr())

    name = "plan.peek"
    memory = operand_def(MemRefType.constr(element_type=ELEMENT))
    indices = var_operand_def(IndexType)
    value = result_def(ELEMENT)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "$memory `` `[` $indices `]` attr-dict `:` type($memory)"

    def __init__(self, memory: SSAValue, indices: Sequence[SSAValue]) -> None:
        assert isinstance(memory.type, MemRefType)
        super().__init__(operands=[memory, indices], result_types=[memory.type.element_type])

    def verify_(self) -> None:
        assert isinstance(type_ := self.memory.type, MemRefType)
        self.require(
            type_.element_type in (i32, i64) and type_.get_num_dims() == len(self.indices), "it takes one i32 or i64"
        )


@irdl_op_definition
class FenceOp(LawOperation):
    """Inside a kernel: on a CPU, waits until other threads can see what `plan.stream` has stored.

    On a GPU, all threads see this one's earlier accesses before its later ones.
    """

    name = "plan.fence"
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "attr-dict"


def _fills_lines(line: SSAValue) -> bool:
    assert isinstance(line.type, MemRefType)
    return line.type.element_count() * width(line.type.element_type) % (8 * LINE_BYTES) == 0
