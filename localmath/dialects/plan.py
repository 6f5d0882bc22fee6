"""The plan dialect: buffers, kernels over index ranges, scan, sort, and control by status words. It knows no law."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    f32,
    f64,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Dialect, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import NoTerminator
from xdsl.utils.type import get_element_type_or_self

from localmath.dialects.facts import to_attribute
from localmath.dialects.law.base import LawOperation, integers, values_of
from localmath.dialects.law.syntax import Steps
from localmath.dialects.manifest import REPORT_WORDS

INDEX = IndexType()

PENDING = REPORT_WORDS
"""The status word that holds the lowest position that has failed, until a serial kernel reports it."""
GUARDED_COUNT = REPORT_WORDS + 1
"""The status word that a GPU's scan or sort takes its count from: zero unless the guards around it hold."""

COMPRESS_SLACK = 16
VECTOR = 16
"""The elements that a window slides by."""
GROUP = 256
"""The points of a GPU's kernel that can exchange values."""

ATOMIC_KINDS = {
    **{"addf": 0, "addi": 1, "andi": 2, "maximumf": 4, "maxsi": 6, "maxui": 7},
    **{"minimumf": 8, "minsi": 10, "minui": 11, "muli": 13, "ori": 14, "xori": 15},
}
"""MLIR's number for each kind of `memref.atomic_rmw` in use, by its `arith` op. Operands have 32 or 64 bits."""


def _word(number: int | None) -> IntegerAttr | None:
    return None if number is None else IntegerAttr(number, i64)


@irdl_op_definition
class BufferOp(LawOperation):
    """Memory that the caller provides. `facts` is its entry in the manifest: whose it is, and how it is laid out."""

    name = "plan.buffer"
    label = prop_def(StringAttr)
    facts = prop_def(DictionaryAttr)
    memory = result_def(MemRefType)
    assembly_format = "$label $facts attr-dict `:` type($memory)"

    def __init__(self, label: str, memref: MemRefType, facts: Mapping[str, object]) -> None:
        super().__init__(result_types=[memref], properties={"label": StringAttr(label), "facts": to_attribute(facts)})


@irdl_op_definition
class TableOp(LawOperation):
    """Constant memory that is part of the code."""

    name = "plan.table"
    values = prop_def(ArrayAttr)
    memory = result_def(MemRefType)
    assembly_format = "$values attr-dict `:` type($memory)"

    def __init__(self, values: Sequence[Attribute], scalar: Attribute) -> None:
        super().__init__(result_types=[MemRefType(scalar, [len(values)])], properties={"values": ArrayAttr(values)})


class Container(LawOperation):
    body = region_def("single_block")
    traits = traits_def(NoTerminator())
    custom_directives = (Steps,)

    def hold(self, rank: int = 0, operands: Sequence[SSAValue] = (), **properties: Attribute | None) -> None:
        super().__init__(operands=operands, properties=properties, regions=[Region(Block(arg_types=[INDEX] * rank))])


@irdl_op_definition
class EntryOp(Container):
    """A sequence of steps that the caller starts: "setup" once, and then "run" at each execution."""

    name = "plan.entry"
    label = prop_def(StringAttr)
    assembly_format = "$label attr-dict-with-keyword custom<Steps>($body)"

    def __init__(self, label: str) -> None:
        self.hold(label=StringAttr(label))

    def verify_(self) -> None:
        self.require(self.label.data in ("setup", "run"), 'an entry is "setup" or "run"')


@irdl_op_definition
class StageOp(Container):
    """The steps of one stage, by its number in the manifest. It only marks them, for profiles."""

    name = "plan.stage"
    number = prop_def(IntegerAttr[I64])
    assembly_format = "$number attr-dict-with-keyword custom<Steps>($body)"

    def __init__(self, number: int) -> None:
        self.hold(number=_word(number))


@irdl_op_definition
class GuardOp(Container):
    """Runs its steps if a status word is not zero. A step that clears the word is the last one inside."""

    name = "plan.guard"
    word = prop_def(IntegerAttr[I64])
    assembly_format = "$word attr-dict-with-keyword custom<Steps>($body)"

    def __init__(self, word: int) -> None:
        self.hold(word=_word(word))


@irdl_op_definition
class RepeatOp(Container):
    """Runs its steps for as long as a status word is not zero, which is at most `bound` times if that is known.

    With `plan.early` it may end well before the bound. With `plan.whole` it is part of a stage: nothing interrupts it.
    """

    name = "plan.repeat"
    word = prop_def(IntegerAttr[I64])
    bound = opt_prop_def(IntegerAttr[I64])
    assembly_format = "`while` $word (`bound` $bound^)? attr-dict-with-keyword custom<Steps>($body)"

    def __init__(self, word: int, bound: int | None) -> None:
        self.hold(word=_word(word), bound=_word(bound))


class BoxLoop(Container):
    lower = prop_def(DenseArrayBase[I64])
    upper = prop_def(DenseArrayBase[I64])

    @property
    def box(self) -> tuple[tuple[int, int], ...]:
        return tuple(zip(values_of(self.lower), values_of(self.upper), strict=False))

    def verify_(self) -> None:
        self.require(len(self.lower) == len(self.upper), "the two corners differ in rank")
        self.require(all(type_ == INDEX for type_ in self.body.block.arg_types), "the body takes indices")
        self.require(len(self.body.block.args) == len(self.lower), "the body takes one index per axis")


@irdl_op_definition
class KernelOp(BoxLoop):
    """Runs its body at each point of a box, in any order or at once. With no axes it runs once."""

    name = "plan.kernel"
    label = prop_def(StringAttr)
    assembly_format = "$label $lower `to` $upper attr-dict-with-keyword custom<Steps>($body)"

    def __init__(self, label: str, box: Sequence[tuple[int, int]]) -> None:
        lower, upper = integers([low for low, _ in box]), integers([high for _, high in box])
        self.hold(len(box), label=StringAttr(label), lower=lower, upper=upper)


@irdl_op_definition
class SweepOp(BoxLoop):
    """Inside a kernel: a serial loop, in row-major order, over a box's points whose flat index lies in a range.

    The flat index is that in a space of `shape`.
    """

    name = "plan.sweep"
    begin = operand_def(IndexType)
    end = operand_def(IndexType)
    extents = prop_def(DenseArrayBase[I64])
    assembly_format = (
        "$begin `to` $end `of` $extents `within` $lower `to` $upper attr-dict-with-keyword custom<Steps>($body)"
    )

    def __init__(self, begin: SSAValue, end: SSAValue, shape: Sequence[int], box: Sequence[tuple[int, int]]) -> None:
        lower, upper = integers([low for low, _ in box]), integers([high for _, high in box])
        self.hold(len(box), [begin, end], extents=integers(shape), lower=lower, upper=upper)

    def verify_(self) -> None:
        super().verify_()
        self.require(1 <= len(self.extents) == len(self.lower), "the box and the space differ in rank")


@irdl_op_definition
class PrefetchOp(LawOperation):
    """Inside a kernel: a hint that an element will soon be used. The indices may lie anywhere."""

    name = "plan.prefetch"
    memory = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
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
    assembly_format = "$local `by` $distance attr-dict `:` type($local)"

    def __init__(self, local: SSAValue, distance: SSAValue) -> None:
        super().__init__(operands=[local, distance])

    def verify_(self) -> None:
        self.require(isinstance(self.local.type, MemRefType) and not self.local.type.get_shape(), "it takes a scalar")


@irdl_op_definition
class ScanOp(LawOperation):
    """Replaces the first n entries by their exclusive prefix sums and stores the total at n; n is a status word."""

    name = "plan.scan"
    data = operand_def(MemRefType)
    spare = operand_def(MemRefType)
    word = prop_def(IntegerAttr[I64])
    assembly_format = "$data `count` $word `using` $spare attr-dict `:` type(operands)"

    def __init__(self, data: SSAValue, spare: SSAValue, word: int) -> None:
        super().__init__(operands=[data, spare], properties={"word": _word(word)})


@irdl_op_definition
class SortOp(LawOperation):
    """Sorts the first n keys and their values, stably, by the keys' low `bits`; n is a status word."""

    name = "plan.sort"
    keys = operand_def(MemRefType)
    values = operand_def(MemRefType)
    spare_keys = operand_def(MemRefType)
    spare_values = operand_def(MemRefType)
    spare = operand_def(MemRefType)
    word = prop_def(IntegerAttr[I64])
    bits = prop_def(IntegerAttr[I64])
    assembly_format = (
        "$keys `,` $values `count` $word `bits` $bits `using` $spare_keys `,` $spare_values `,` $spare"
        " attr-dict `:` type(operands)"
    )

    def __init__(self, buffers: Sequence[SSAValue], word: int, bits: int) -> None:
        super().__init__(operands=buffers, properties={"word": _word(word), "bits": _word(bits)})

    def verify_(self) -> None:
        self.require(1 <= self.bits.value.data <= 64, "a sort looks at 1 to 64 bits")


@irdl_op_definition
class CallOp(LawOperation):
    """Has the host do something to some buffers: the entry of the manifest's `calls`. It may clear the word OK."""

    name = "plan.call"
    kind = prop_def(StringAttr)
    number = prop_def(IntegerAttr[I64])
    buffers = var_operand_def(MemRefType)
    assembly_format = "$kind $number (`on` $buffers^ `:` type($buffers))? attr-dict"

    def __init__(self, kind: str, number: int, buffers: Sequence[SSAValue]) -> None:
        super().__init__(operands=[buffers], properties={"kind": StringAttr(kind), "number": _word(number)})


PLAN = Dialect(
    "plan",
    [
        BufferOp,
        TableOp,
        EntryOp,
        StageOp,
        GuardOp,
        RepeatOp,
        KernelOp,
        SweepOp,
        PrefetchOp,
        CompressOp,
        SlideOp,
        SlidesOp,
        ExchangeOp,
        ScanOp,
        SortOp,
        CallOp,
    ],
    [],
)
