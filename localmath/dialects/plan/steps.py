"""Buffers, and the steps of an entry: kernels, scans and sorts, under the control of status words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)

from localmath.dialects.attributes import Record, from_plain
from localmath.dialects.law.base import LawOperation, sizes_attribute
from localmath.dialects.plan.base import BoxLoop, Container, word_attribute
from localmath.dialects.scalars import DTYPE_NAMES
from localmath.sizes import Extent, Shape

_DTYPES = [dtype.name for dtype in DTYPE_NAMES]


@dataclass(frozen=True, kw_only=True)
class BufferFacts:
    """A `manifest.Buffer` without its name."""

    role: Literal["field", "collection", "table", "parameter", "extents", "status", "workspace"]
    owner: str | None = None
    part: int | str | None = None
    dtype: str
    shape: Shape
    strides: Shape
    offset: Extent | None = None
    written: bool = False

    def __post_init__(self) -> None:
        if self.dtype not in _DTYPES:
            raise ValueError(f"`dtype` must be one of {', '.join(_DTYPES)}")
        if len(self.shape) != len(self.strides):
            raise ValueError("give a stride for each axis of `shape`")
        if any(isinstance(size, int) and size < 0 for size in (*self.shape, self.offset)):
            raise ValueError("neither an extent nor `offset` may be negative")


@irdl_attr_definition
class BufferAttr(Record[BufferFacts]):
    """Whose a buffer is, and how it is laid out."""

    name = "plan.buffer"
    fields = BufferFacts

    @staticmethod
    def of(facts: Mapping[str, object]) -> BufferAttr:
        """Entries that hold None are left out."""
        return BufferAttr(from_plain(BufferFacts, {key: value for key, value in facts.items() if value is not None}))


@irdl_op_definition
class BufferOp(LawOperation):
    """Memory that the caller provides. `facts` is its entry in the manifest: whose it is, and how it is laid out."""

    name = "plan.buffer"
    label = prop_def(StringAttr)
    facts = prop_def(BufferAttr)
    memory = result_def(MemRefType)
    assembly_format = "$label $facts attr-dict `:` type($memory)"

    def __init__(self, label: str, memref: MemRefType, facts: Mapping[str, object]) -> None:
        super().__init__(result_types=[memref], properties={"label": StringAttr(label), "facts": BufferAttr.of(facts)})


@irdl_op_definition
class TableOp(LawOperation):
    """Constant memory that is part of the code."""

    name = "plan.table"
    values = prop_def(ArrayAttr)
    memory = result_def(MemRefType)
    assembly_format = "$values attr-dict `:` type($memory)"

    def __init__(self, values: Sequence[Attribute], scalar: Attribute) -> None:
        super().__init__(result_types=[MemRefType(scalar, [len(values)])], properties={"values": ArrayAttr(values)})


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
        self.hold(number=word_attribute(number))


@irdl_op_definition
class GuardOp(Container):
    """Runs its steps if a status word is not zero. A step that clears the word is the last one inside."""

    name = "plan.guard"
    word = prop_def(IntegerAttr[I64])
    assembly_format = "$word attr-dict-with-keyword custom<Steps>($body)"

    def __init__(self, word: int) -> None:
        self.hold(word=word_attribute(word))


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
        self.hold(word=word_attribute(word), bound=word_attribute(bound))


@irdl_op_definition
class KernelOp(BoxLoop):
    """Runs its body at each point of a box, in any order or at once. With no axes it runs once."""

    name = "plan.kernel"
    label = prop_def(StringAttr)
    assembly_format = (
        "$label custom<SizeList>($lower) `to` custom<SizeList>($upper) attr-dict-with-keyword custom<Steps>($body)"
    )

    def __init__(self, label: str, box: Sequence[tuple[Extent, Extent]]) -> None:
        lower, upper = sizes_attribute([low for low, _ in box]), sizes_attribute([high for _, high in box])
        self.hold(len(box), label=StringAttr(label), lower=lower, upper=upper)


@irdl_op_definition
class ScanOp(LawOperation):
    """Replaces the first n entries by their exclusive prefix sums and stores the total at n; n is a status word."""

    name = "plan.scan"
    data = operand_def(MemRefType)
    spare = operand_def(MemRefType)
    word = prop_def(IntegerAttr[I64])
    assembly_format = "$data `count` $word `using` $spare attr-dict `:` type(operands)"

    def __init__(self, data: SSAValue, spare: SSAValue, word: int) -> None:
        super().__init__(operands=[data, spare], properties={"word": word_attribute(word)})


@irdl_op_definition
class SortOp(LawOperation):
    """Sorts the first n keys and their values, stably, by the keys' low `bits`; n is a status word.

    With `in_spares`, only the spare keys and values are sure to be sorted afterwards. That is for a GPU.
    """

    name = "plan.sort"
    keys = operand_def(MemRefType)
    values = operand_def(MemRefType)
    spare_keys = operand_def(MemRefType)
    spare_values = operand_def(MemRefType)
    spare = operand_def(MemRefType)
    word = prop_def(IntegerAttr[I64])
    bits = prop_def(IntegerAttr[I64])
    in_spares = opt_prop_def(UnitAttr)
    assembly_format = (
        "$keys `,` $values `count` $word `bits` $bits `using` $spare_keys `,` $spare_values `,` $spare"
        " (`in_spares` $in_spares^)? attr-dict `:` type(operands)"
    )

    def __init__(self, buffers: Sequence[SSAValue], word: int, bits: int) -> None:
        super().__init__(operands=buffers, properties={"word": word_attribute(word), "bits": word_attribute(bits)})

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
        super().__init__(operands=[buffers], properties={"kind": StringAttr(kind), "number": word_attribute(number)})
