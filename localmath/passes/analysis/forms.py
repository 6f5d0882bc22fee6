"""A stage's integers as sums of multiples of its binders, its loops' counters and other values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from xdsl.dialects import arith
from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.scalars import constant_value
from localmath.sizes import Extent, at_most, bounds, product, same
from localmath.spans import Span

_DEEPEST = 6
_LARGEST = 2**61
"""Below this a form is the very number that 64 bits compute."""


@dataclass(frozen=True, eq=False)
class Form:
    constant: Extent = 0
    terms: Mapping[SSAValue, Extent] = field(default_factory=dict)

    def plus(self, other: Form, factor: Extent = 1) -> Form:
        terms = dict(self.terms)
        for value, times in other.terms.items():
            terms[value] = terms.get(value, 0) + factor * times
        kept = {value: times for value, times in terms.items() if not same(times, 0)}
        return Form(self.constant + factor * other.constant, kept)

    @property
    def ends(self) -> tuple[Extent, Extent] | None:
        """The lowest and the highest that it can be, if that is known."""
        lowest = highest = self.constant
        for value, times in self.terms.items():
            if (span := span_of(value)) is None or not (at_most(0, times) or at_most(times, 0)):
                return None
            low, high = (span.low, span.high - 1)[:: 1 if at_most(0, times) else -1]
            lowest, highest = lowest + times * low, highest + times * high
        return lowest, highest


def span_of(value: SSAValue) -> Span | None:
    """The values of a binder, or of a loop's counter, if they are known."""
    holder = value.owner.parent_op() if isinstance(value.owner, Block) else None
    if isinstance(holder, law.StageOp):
        return dict(zip(holder.binders, holder.spans, strict=True)).get(value)  # type: ignore[call-overload]
    if isinstance(holder, law.LoopOp) and value is holder.body.block.args[0]:
        begin, end = (form_of(each).ends for each in (holder.begin, holder.end))
        return Span(begin[0], end[1]) if begin and end else None
    return None


def form_of(value: SSAValue, depth: int = _DEEPEST) -> Form:
    """Of an i64. What is not a sum or a multiple is a term by itself."""
    op, whole = value.owner, Form(0, {value: 1})
    if isinstance(op, Block):
        stage = op.parent_op()
        if not isinstance(stage, law.StageOp) or value is not stage.item:
            return whole
        return Form(0, {binder: product(stage.domain.shape[axis + 1 :]) for axis, binder in enumerate(stage.binders)})
    if (number := op.size if isinstance(op, law.ExtentOp) else constant_value(value)) is not None:
        return Form(number) if _is_small(number) else whole  # type: ignore[arg-type]
    if not depth or value.type != i64 or not isinstance(op, arith.AddiOp | arith.SubiOp | arith.MuliOp):
        return whole
    left, right = (form_of(operand, depth - 1) for operand in op.operands)
    if isinstance(op, arith.MuliOp):
        left, right = (right, left) if right.terms else (left, right)
        if right.terms or left.ends is None:
            return whole
        form = Form().plus(left, right.constant)
    else:
        form = left.plus(right, 1 if isinstance(op, arith.AddiOp) else -1)
    return form if all(map(_is_small, (form.constant, *form.terms.values(), *(form.ends or ())))) else whole


def _is_small(size: Extent) -> bool:
    return max(map(abs, bounds(size))) < _LARGEST


def is_uniform(value: SSAValue, depth: int = _DEEPEST) -> bool:
    """Whether it is the same for every item, and in every round of their loops."""
    op = value.owner
    if isinstance(op, law.ValueOp | law.ExtentOp | law.Declaration):
        return True
    if not isinstance(op, Operation) or not depth:
        return False
    is_pure = op.name.startswith("arith.") or isinstance(op, law.AtOp)
    is_pure = is_pure or (isinstance(op, law.ReadOp) and not law.stage_of(op).ordered)
    return is_pure and all(is_uniform(operand, depth - 1) for operand in op.operands)
