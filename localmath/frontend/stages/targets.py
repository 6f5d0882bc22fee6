"""Assignments to a field: to an element, to a piece of one, or to a slice, which is a loop of writes."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from localmath.frontend.descriptors import Field
from localmath.frontend.descriptors.relations import Lanes
from localmath.frontend.errors import refusal
from localmath.frontend.library.creation import as_value
from localmath.frontend.library.operators import lazy_operand, operate
from localmath.frontend.stages import writes
from localmath.frontend.stages.pieces import Piece, read_piece, whole_element
from localmath.frontend.stages.publications import Write
from localmath.frontend.stages.sections import Whole, is_row_of_numbers, spread_index
from localmath.frontend.stages.sites import locate
from localmath.frontend.trace.branches import NEXT, Outcomes, Variables, leave
from localmath.frontend.trace.dispatch import dispatched
from localmath.frontend.trace.graph import Node, current, in_stage
from localmath.frontend.trace.lazy import (
    Computed,
    Index,
    Lazy,
    View,
    common_length,
    entry_of,
    is_short,
    lazies_in,
    shape_of,
    shown,
)
from localmath.frontend.trace.loops import loop
from localmath.frontend.trace.scalars import Scalar, same_number
from localmath.frontend.trace.series import Range
from localmath.frontend.trace.slicing import distance, indexed, is_list
from localmath.sizes import same


class Element(NamedTuple):
    site: Node
    piece: Piece


class Through(NamedTuple):
    """The elements at a relation's lanes."""

    field: Field
    lanes: Lanes


Target = Element | Through | View


class _Destination(Whole):
    """Its entries are where values go."""

    def entry(self, index: Index) -> Element:
        piece, inner = whole_element(self.field), tuple(index[self.rank :])
        return Element(locate(self.field.space, tuple(index[: self.rank])), piece.at(inner) if inner else piece)


def is_destination(value: Any) -> bool:
    """Whether it is a field, or a slice of one."""
    is_view = isinstance(value, View) and isinstance(value.base, Whole) and value.base.then is None
    return is_view or isinstance(value, Field)


def target_of(root: Any, steps: Sequence[Any]) -> Target:
    """What indices and members' names reach from a field or a slice."""
    target: Any
    if isinstance(root, View):
        assert isinstance(root.base, Whole)
        target = dataclasses.replace(root, base=_Destination(root.base.field))
    else:
        index, *steps = steps
        if isinstance(index, str):
            raise refusal("type", f"{root.label} is indexed before its members", hint="write `f[i].x = value`")
        if isinstance(index, Lanes):
            target = Through(root, index)
        elif (several := (index,) if steps and is_row_of_numbers(root, index) else spread_index(root, index)) is None:
            target = Element(locate(root.space, index), whole_element(root))
        else:
            target = indexed(_Destination(root), _basic(several), checks_itself=True)
    for step in steps:
        if isinstance(target, Element):
            target = target._replace(piece=target.piece.at(step))
        elif isinstance(target, View) and not isinstance(step, str):
            target = indexed(target, _basic(step))
        else:
            hint = "loop over them, as in `for s in lm.samples(f[rel(i)]): f[s.endpoint].x = v` or `for k in range(n)`"
            raise refusal("unsupported_syntax", "a write to several elements takes them whole", hint=hint)
    return target


def _basic(index: Any) -> Any:
    if any(map(is_list, index if type(index) is tuple else [index])):
        hint = "write a loop, `for k in keys: f[k] += x`; for a mask, `f[i, :] = np.where(mask, x, f[i, :])`"
        raise refusal("unsupported_syntax", "a write to a field takes integers and slices, and no vector", hint=hint)
    return index


def assign(target: Target, value: Any) -> None:
    """`target = value`."""
    if isinstance(target, Through):
        return writes.assign(*target, value)
    _each_element(target, value, writes.assign_piece)


def fill(root: Any, steps: Sequence[Any], value: Any, /) -> None:
    assign(target_of(root, [*steps, ...]), value)


def update(target: Target, op: str, operand: Callable[[], Any]) -> None:
    """`target += operand()` and its like. Where that is no reduction, the target is read, as in Python first."""
    if isinstance(target, Through):
        return writes.contribute(*target, op, operand())
    field = target.piece.field if isinstance(target, Element) else target.base.field  # type: ignore[attr-defined]
    if op in writes.AUGMENTED and field not in current().state:
        return _each_element(target, operand(), functools.partial(writes.contribute_piece, op))
    if isinstance(target, Element):
        old = read_piece(target.piece, target.site)
        return assign(target, writes.updated(target.piece, op, old, operand()))
    assign(target, operate(op, dataclasses.replace(target, base=Whole(field)), operand()))


def _each_element(target: Element | View, value: Any, action: Callable[[Piece, Node, Any], None]) -> None:
    if isinstance(target, Element):
        return action(target.piece, target.site, value)
    builder, field = current(), target.base.field  # type: ignore[attr-defined]
    source = _source(target, value.value if isinstance(value, Write) else value)
    # Each entry of the source is read before it is written, so these writes do not outdate it.
    spared = [each.then for each in lazies_in(source) if isinstance(each, Whole) and each.field is field]
    moments = builder.moments.get(field, [])
    builder.moments[field] = [moment for moment in moments if moment not in spared]

    def each(index: list[Any], position: Any, variables: Variables) -> Outcomes:
        index = index if position is None else [*index, position]
        if len(index) < len(target.shape):
            return loop(Range(0, target.shape[len(index)], 1), variables, functools.partial(each, index))
        entry = source if isinstance(source, tuple | dict) else entry_of(source, index)
        site, piece = target.entry(index)
        action(piece, site, dataclasses.replace(value, value=entry) if isinstance(value, Write) else entry)
        return leave(NEXT, variables)

    each([], None, {})
    builder.moments[field] = moments
    builder.written |= {moment for moment in moments if moment in spared}


def _source(target: View, value: Any) -> Any:
    """The right side as it is before the first write. A record goes to every element."""
    if target.dtype.names is not None and not isinstance(value, Lazy):
        if isinstance(value, tuple | dict):
            return value
        raise refusal("type", "a slice of records takes one record, or another slice", hint="assign them in a loop")
    source = lazy_operand(value)
    shape, rank = shape_of(source), len(target.shape)
    if len(shape) > rank:
        raise refusal(
            "type", "the value has more axes than the slice", expected=shown(target.shape), actual=shown(shape)
        )
    for length, own in zip(target.shape[rank - len(shape) :], shape, strict=True):
        if not same_number(own, 1):
            common_length(length, own)
    if not isinstance(source, Lazy):
        return source
    if is_short(shape) and source.dtype.names is None:
        return source.spelled_out()
    if _keeps_in_step(source := source.frozen(), target):
        return source
    if Scalar not in map(type, shape) and source.dtype.names is None:
        return source.spelled_out()
    hint = "read the same columns that are written, or go through another field"
    raise refusal("read_after_write", "the slice is assigned from entries that it may overwrite first", hint=hint)


def _keeps_in_step(source: Any, target: View) -> bool:
    """Whether no entry of the source needs an element that an earlier round of the loop may have written."""
    field = target.base.field  # type: ignore[attr-defined]
    changing = (each for each in lazies_in(source) if isinstance(each, Whole) and not isinstance(each.then, str))
    if all(each.field is not field for each in changing):
        return True
    if isinstance(source, Computed):
        return source.is_entrywise and all(_keeps_in_step(operand, target) for operand in source.operands)
    if not isinstance(source.base, Whole):
        return False
    in_step = source.axes == target.axes and len(source.shape) == len(target.shape)
    for axis, (one, other) in enumerate(zip(source.starts, target.starts, strict=True)):
        gap = distance(one, other)
        if source.axes[axis] is None and target.axes[axis] is None:
            if type(gap) is int and gap and not source.base.wraps(axis):
                return True
        elif in_step:
            is_stretched = same_number(source.shape[source.axes[axis]], 1)
            in_step = same(gap, 0) and same_number(source.steps[axis], target.steps[axis]) and not is_stretched
    return in_step


@dispatched
def write_from_python(store: Any, index: Any, value: Any) -> None:
    """In an explicit stage only state can be assigned: elsewhere Python's `+=` would hide which law is meant."""
    if not in_stage():
        raise refusal("outside_stage", f"{store.label} holds no data: it can be written only inside a stage")
    if store not in current().state:
        hint = "return the value for one of the stage's publications, or call `lm.publish(name, value)`"
        raise refusal("evaluator", "an evaluator assigns only to the state of an ordered stage", hint=hint)
    assign(target_of(store, [index]), as_value(value))
