"""Assignments to a field: to an element, to a piece of one, or to a slice, which is a loop of writes."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from localmath.frontend.descriptors import Field
from localmath.frontend.descriptors.relations import Lanes
from localmath.frontend.descriptors.stores import Flat, FlatIndex
from localmath.frontend.errors import refusal
from localmath.frontend.library.creation import as_value
from localmath.frontend.library.operators import lazy_operand, operate
from localmath.frontend.stages import writes
from localmath.frontend.stages.accesses import place_of
from localmath.frontend.stages.pieces import Piece, read_piece, whole_element
from localmath.frontend.stages.publications import Write
from localmath.frontend.stages.references import (
    PartWritten,
    Reference,
    is_written_through,
    record_reference,
    remember,
    unstored,
)
from localmath.frontend.stages.rows import note_array_stored
from localmath.frontend.stages.sections import Whole, is_row_of_numbers, spread_index
from localmath.frontend.stages.sites import locate
from localmath.frontend.trace.arrays import Array
from localmath.frontend.trace.dispatch import dispatched
from localmath.frontend.trace.graph import Node, current, in_stage
from localmath.frontend.trace.kinds import Scalar, same_number
from localmath.frontend.trace.lazy import (
    Computed,
    Index,
    Lazy,
    View,
    can_spell,
    entry_of,
    for_each_index,
    is_short,
    lazies_in,
    longest,
    require_fit,
    shape_of,
)
from localmath.frontend.trace.memory import in_memory
from localmath.frontend.trace.slicing import distance, indexed, is_list
from localmath.frontend.trace.uses import used_as_array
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
    """Whether it is a field, a slice of one, or a record in one."""
    is_view = isinstance(value, View) and isinstance(value.base, Whole) and value.base.then is None
    return is_view or isinstance(value, Field | Flat) or is_written_through(value)


def _element_of(reference: Reference) -> Element:
    """Of an array in a record, or else of the whole element."""
    assert reference.site is not None
    steps = (step for step in reference.steps if step is not None)
    return Element(reference.site, functools.reduce(Piece.at, steps, whole_element(reference.field)))


def up_to_date(value: Any) -> Any:
    """A record of a field is read again once the item has written a part of one."""
    builder, reference = current(), record_reference(value)
    if reference is None or PartWritten(reference.field, False) not in builder.written:
        return value
    site, piece = _element_of(reference)
    if piece.field not in builder.state and place_of(site) not in builder.part_places[piece.field]:
        return value
    return remember(piece.field, site, read_piece(piece, site), reference.steps)


def target_of(root: Any, steps: Sequence[Any]) -> Target:
    """What indices and members' names reach from a field or a slice."""
    target: Any
    if isinstance(root, Flat):
        root, steps = root.field, [FlatIndex(steps[:1]), *steps[1:]]
    if reference := record_reference(root):
        current().written |= {PartWritten(reference.field, True)}
        target = _element_of(reference)
    elif isinstance(root, View):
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
    if not (isinstance(target, Element) and _is_there(value, target)):
        _each_element(target, value, writes.assign_piece)
    if isinstance(target, Element):
        _note_stored(target)


def _is_there(value: Any, target: Element) -> bool:
    """Whether it is a record that has been changed in this very place."""
    reference, field = record_reference(value), target.piece.field
    if reference is None or PartWritten(reference.field, True) not in current().written:
        return False
    if reference.field is not field and not reference.steps:
        name = reference.field.label
        message = f"a record of {name} is changed in place, and is stored in {field.label} too"
        hint = f"to leave {name} as it is, change `{name}[i].copy()`; to change both, write `{name}[i].x = v`"
        raise refusal("shared_value", message, hint=hint)
    return _covers(target, reference) and target.piece.dtype == _element_of(reference).piece.dtype


def _covers(target: Element, reference: Reference) -> bool:
    if reference.field is not target.piece.field or reference.site is None:
        return False
    site, piece = _element_of(reference)
    return place_of(site) == place_of(target.site) and {*piece.spots()} <= {*target.piece.spots()}


def _note_stored(target: Element) -> None:
    current().written -= {mark for mark, reference in unstored(target.piece.field) if _covers(target, reference)}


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
    given = value.value if isinstance(value, Write) else value
    if isinstance(target, Element):
        if isinstance(given, Array | Lazy | tuple | list):
            note_array_stored(target.piece.field, target.site)
        elif target.piece.shape:
            used_as_array(given, target.piece.shape)
        if target.piece.dtype != target.piece.field.dtype and target.piece.field.dtype.base.names is not None:
            current().written |= {PartWritten(target.piece.field, False)}
            current().part_places.setdefault(target.piece.field, set()).add(place_of(target.site))
        return action(target.piece, target.site, value)
    used_as_array(given, target.shape, sliced=True)
    builder, field = current(), target.base.field  # type: ignore[attr-defined]
    source = _source(target, given)
    # Each entry of the source is read before it is written, so these writes do not outdate it.
    spared = [each.then for each in lazies_in(source) if isinstance(each, Whole) and each.field is field]
    moments = builder.moments.get(field, [])
    builder.moments[field] = [moment for moment in moments if moment not in spared]

    def each(index: Index) -> None:
        entry = source if isinstance(source, tuple | dict) else entry_of(source, index)
        site, piece = target.entry(index)
        action(piece, site, dataclasses.replace(value, value=entry) if isinstance(value, Write) else entry)

    for_each_index(target.shape, each)
    builder.moments[field] = moments
    builder.written |= {moment for moment in moments if moment in spared}


def _source(target: View, value: Any) -> Any:
    """The right side as it is before the first write. A record goes to every element."""
    if target.dtype.names is not None and not isinstance(value, Lazy):
        if isinstance(value, tuple | dict):
            return value
        raise refusal("type", "a slice of records takes one record, or another slice", hint="assign them in a loop")
    source = lazy_operand(value)
    require_fit(target.shape, source)
    shape = shape_of(source)
    if not isinstance(source, Lazy):
        return source
    if is_short(shape) and source.dtype.names is None:
        return source.spelled_out()
    if _keeps_in_step(source := source.frozen(), target):
        return source
    if source.dtype.names is None and None not in map(longest, shape):
        return source.spelled_out() if can_spell(shape) and Scalar not in map(type, shape) else in_memory(source)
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
