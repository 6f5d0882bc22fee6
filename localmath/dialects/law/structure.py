"""Stages, and the repeats around them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import I64, ArrayAttr, DenseArrayBase, ModuleOp, StringAttr, UnitAttr, i64
from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import NoTerminator

from localmath.dialects import limits
from localmath.dialects.law.base import (
    HANDLE,
    LawOperation,
    SizeAttr,
    Sizes,
    flag,
    integers,
    size_attribute,
    size_of,
    sizes_attribute,
    sizes_of,
    values_of,
)
from localmath.dialects.law.declarations import CollectionOp, FieldOp, ParameterOp, SpaceOp
from localmath.dialects.law.relations import Relation
from localmath.dialects.law.syntax import OneSize, SizeList, Steps
from localmath.dialects.scalars import DTYPE_NAMES
from localmath.sizes import Extent, at_most, may_be_at_most, same
from localmath.spans import Span, inside_rim


class Step(LawOperation):
    """A stage or a repeat. Steps run in the order in which they are written."""

    def require_single(self, handle: SSAValue | None, kinds: str, what: str) -> None:
        """A control's value comes from a parameter or from a field of one element."""
        if handle is not None:
            source = handle.owner
            self.require(isinstance(source, ParameterOp | FieldOp), f"{what} is a parameter or a field")
            assert isinstance(source, ParameterOp | FieldOp)
            self.require(isinstance(source, ParameterOp) or same(source.size, 1), f"{what} has one element")
            self.require(source.dtype.kind in kinds, f"{what} is {'a bool' if kinds == 'b' else 'an integer'}")

    def verify_(self) -> None:
        self.require(isinstance(self.parent_op(), ModuleOp | RepeatOp), "a step belongs in the module or in a repeat")


@irdl_op_definition
class StageOp(Step):
    """The plain loop over a domain's items in row-major order, reading from a snapshot taken when it starts.

    The body's arguments are the flat item and then its coordinates. Over a collection the items are the live records.
    `within` gives where each coordinate begins and ends; `halo` is short for leaving out a rim. A coordinate goes by
    its `step`, and with a negative one from its last value down, which turns the order around.
    An `ordered` stage runs its items one at a time, in ascending order of the `by` fields.
    Controls are read from the snapshot: gate, then prefix (a collection stands for its count), mask and subset.
    """

    name = "law.stage"
    label = prop_def(StringAttr)
    over = operand_def(HANDLE)
    gate = opt_operand_def(HANDLE)
    prefix = opt_operand_def(HANDLE)
    mask = opt_operand_def(HANDLE)
    subset = opt_operand_def(HANDLE)
    by = var_operand_def(HANDLE)
    halo = opt_prop_def(DenseArrayBase[I64])
    within = opt_prop_def(Sizes)
    step = opt_prop_def(DenseArrayBase[I64])
    ordered = opt_prop_def(UnitAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$label `over` $over (`halo` $halo^)? (`within` custom<SizeList>($within)^)? (`step` $step^)?"
        " (`gate` $gate^)? (`prefix` $prefix^)? (`mask` $mask^)? (`subset` $subset^)?"
        " (`ordered` $ordered^)? (`by` $by^)? attr-dict-with-keyword $body"
    )
    custom_directives = (SizeList,)

    def __init__(
        self,
        label: str,
        over: SSAValue,
        *,
        spans: Sequence[Span] = (),
        gate: SSAValue | None = None,
        prefix: SSAValue | None = None,
        mask: SSAValue | None = None,
        subset: SSAValue | None = None,
        ordered: bool = False,
        by: Sequence[SSAValue] = (),
    ) -> None:
        assert isinstance(over.owner, SpaceOp | CollectionOp)
        block = Block(arg_types=[i64] * (1 + len(over.owner.shape)))
        block.args[0].name_hint = "item"
        super().__init__(
            operands=[over, gate, prefix, mask, subset, by],
            properties={"label": StringAttr(label), "ordered": flag(ordered)},
            regions=[Region(block)],
        )
        self.run_over(spans)

    def run_over(self, spans: Sequence[Span]) -> None:
        """Chooses a part of the domain, or with no spans all of it."""
        for name in ("halo", "within", "step"):
            self.properties.pop(name, None)
        if spans and not same([(span.low, span.high) for span in spans], [(0, n) for n in self.domain.shape]):
            self.properties["within"] = sizes_attribute([end for span in spans for end in (span.low, span.high)])
        if any(span.step != 1 for span in spans):
            self.properties["step"] = integers([span.step for span in spans])

    @property
    def domain(self) -> SpaceOp | CollectionOp:
        owner = self.over.owner
        return owner if isinstance(owner, CollectionOp) else self.target(self.over, SpaceOp, "a space or a collection")

    @property
    def item(self) -> BlockArgument:
        return self.body.block.args[0]

    @property
    def binders(self) -> tuple[BlockArgument, ...]:
        return self.body.block.args[1:]

    @property
    def ends(self) -> tuple[Extent, ...]:
        return () if self.within is None else sizes_of(self.within)

    @property
    def spans(self) -> tuple[Span, ...]:
        shape, ends = self.domain.shape, self.ends
        boxes = (
            map(Span, ends[::2], ends[1::2])
            if ends
            else map(inside_rim, shape, values_of(self.halo) or [0] * len(shape))
        )
        steps = values_of(self.step) or [1] * len(shape)
        return tuple(Span(box.low, box.high, step).tight(n) for box, step, n in zip(boxes, steps, shape, strict=True))

    @property
    def box(self) -> tuple[tuple[int, int], ...]:
        """The half-open range of each coordinate. At some values of the extents it may end before it begins."""
        return tuple((span.low, span.high) for span in self.spans)

    @property
    def steps(self) -> tuple[int, ...]:
        return tuple(span.step for span in self.spans)

    @property
    def is_stepped(self) -> bool:
        """Whether it skips some of its box, or goes through it backwards."""
        return self.step is not None and any(step != 1 for step in self.steps)

    @property
    def runs_every_item(self) -> bool:
        """With its gate open."""
        return not (self.prefix or self.mask or self.subset or isinstance(self.domain, CollectionOp))

    def verify_(self) -> None:
        super().verify_()
        shape, halo = self.domain.shape, values_of(self.halo)
        types = [argument.type for argument in self.body.block.args]
        self.require(types == [i64] * (1 + len(shape)), "the body takes the item and one coordinate per axis, as i64")
        self.require(not halo or (len(halo) == len(shape) and min(halo) >= 0), "a halo has one depth per axis")
        self.require(self.within is None or (len(self.within) == 2 * len(shape) and not halo), "give each axis's ends")
        self.require_sizes(*(self.within or ()) if isinstance(self.within, ArrayAttr) else ())
        ends = zip(self.ends[::2], self.ends[1::2], shape, strict=False)
        inside = all(at_most(0, a) and may_be_at_most(a, b) and may_be_at_most(b, n) for a, b, n in ends)
        self.require(inside, "an end lies outside")
        valid = [0 < abs(step) <= limits.ITEMS for step in values_of(self.step)]
        self.require(self.step is None or valid == [True] * len(shape), "give each axis a step that is not 0")
        self.require(self.step is None or isinstance(self.domain, SpaceOp), "a collection takes no `step`")
        self.require_single(self.gate, "b", "a gate")
        if self.prefix is None or not isinstance(self.prefix.owner, CollectionOp):
            self.require_single(self.prefix, "iu", "a prefix")
        if self.mask is not None:
            mask = self.target(self.mask, FieldOp, "a field")
            self.require(mask.dtype == np.bool_ and same(mask.shape, shape), "a mask is a bool field on the domain")
        if self.subset is not None:
            subset = self.target(self.subset, Relation, "a relation")
            self.require(
                subset.degree == 1 and same(subset.domain.shape, shape), "a subset has degree 1, from the domain"
            )
        self.require(self.ordered or not self.by, "`by` goes with `ordered`")
        for handle in self.by:
            key = self.target(handle, FieldOp, "a field")
            self.require(
                key.dtype in DTYPE_NAMES and same(key.shape, shape), "an order key is a scalar field on the domain"
            )


@irdl_op_definition
class RepeatOp(Step):
    """Runs its steps a number of times, read once on entry, and stops after a round that leaves `until` true.

    In its steps the parameter `index` is the number of the round, from 0. More rounds than that can hold fail the law.
    """

    name = "law.repeat"
    count = opt_prop_def(SizeAttr)
    times = opt_operand_def(HANDLE)
    until = opt_operand_def(HANDLE)
    index = opt_operand_def(HANDLE)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "(`rounds` custom<OneSize>($count)^)? (`times` $times^)? (`until` $until^)? (`index` $index^)?"
        " attr-dict-with-keyword custom<Steps>($body)"
    )
    custom_directives = (Steps, OneSize)

    def __init__(self, times: Extent | SSAValue, until: SSAValue | None = None, index: SSAValue | None = None) -> None:
        count, source = (None, times) if isinstance(times, SSAValue) else (size_attribute(times), None)
        super().__init__(operands=[source, until, index], properties={"count": count}, regions=[Region(Block())])

    @property
    def size(self) -> Extent | None:
        """The number of rounds, where it is static or made of extents."""
        return None if self.count is None else size_of(self.count)

    @property
    def rounds(self) -> int | None:
        """The number of rounds, where it is static. A number given at run time fails the law if it is negative."""
        return size if isinstance(size := self.size, int) else None

    @property
    def counter(self) -> ParameterOp | None:
        return None if self.index is None else self.target(self.index, ParameterOp, "a parameter")

    @property
    def most_rounds(self) -> int:
        """As many as its index can number."""
        if (counter := self.counter) is None:
            return 2**63 - 1
        highest = min(np.iinfo(counter.dtype).max, 2**63 - 2)
        return int(highest if counter.bounds[1] is None else max(min(counter.bounds[1], highest), 0)) + 1

    def verify_(self) -> None:
        super().verify_()
        self.require((self.count is None) != (self.times is None), "give either `rounds` or `times`")
        self.require_sizes(*() if self.count is None else [self.count])
        self.require(self.size is None or may_be_at_most(0, self.size), "the number of rounds is negative")
        if (counter := self.counter) is not None:
            lowest, highest = (bound or 0 for bound in counter.bounds)
            self.require(counter.dtype.kind in "iu" and lowest <= 0 <= highest, "`index` is an integer that may be 0")
        self.require_single(self.times, "iu", "a number of rounds")
        self.require_single(self.until, "b", "`until`")
        self.require(self.until is None or isinstance(self.until.owner, FieldOp), "`until` is a field")
        self.require(not self.body.block.args, "the body takes no arguments")
        steps = all(isinstance(op, Step) for op in self.body.ops if isinstance(op, LawOperation))
        self.require(steps, "a repeat holds only stages and repeats")


def stages_in(parent: ModuleOp | RepeatOp) -> list[StageOp]:
    """Every stage, in the order of the text."""
    stages: list[StageOp] = []
    for op in parent.body.ops:
        stages += stages_in(op) if isinstance(op, RepeatOp) else [op] if isinstance(op, StageOp) else []
    return stages


def repeat_setting(parameter: SSAValue, user: Operation) -> RepeatOp | None:
    """The innermost repeat around an op whose index is this parameter."""
    parent = user.parent_op()
    while parent is not None and not (isinstance(parent, RepeatOp) and parent.index is parameter):
        parent = parent.parent_op()
    return parent


def is_round(op: Operation) -> bool:
    """Whether this is a parameter that repeats set wherever it is read, so that the caller does not give it."""
    if not isinstance(op, ParameterOp):
        return False
    uses = [(use.operation, use.index) for use in op.handle.uses]
    reading = [
        user for user, k in uses if not (isinstance(user, RepeatOp) and user.index and k == len(user.operands) - 1)
    ]
    return len(reading) < len(uses) and all(repeat_setting(op.handle, user) for user in reading)


def given_parameters(module: ModuleOp) -> dict[str, ParameterOp]:
    return {op.label.data: op for op in module.ops if isinstance(op, ParameterOp) and not is_round(op)}


def stage_of(op: Operation) -> StageOp:
    parent = op.parent_op()
    while not isinstance(parent, StageOp):
        assert parent is not None, "the op is outside any stage"
        parent = parent.parent_op()
    return parent
