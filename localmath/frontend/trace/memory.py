"""An item's own arrays whose lengths or slices are not static. As in NumPy, every name and view shows a change.

Such an array is reached through a pointer, which is an integer to branches and loops. `stages/memories.py` finds the
memory behind each one once the body is traced.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from localmath.diagnostics import LocalMathError
from localmath.dialects.scalars import stored_as
from localmath.frontend.errors import refusal
from localmath.frontend.trace.arrays import Array, Owners, is_zero
from localmath.frontend.trace.branches import only_if
from localmath.frontend.trace.coercions import stored
from localmath.frontend.trace.compounds import from_memory, to_memory, width_of
from localmath.frontend.trace.dispatch import dispatched
from localmath.frontend.trace.graph import Node, blaming, current, loops_behind
from localmath.frontend.trace.kinds import INT64, Scalar, extent_value, raw, same_number, size_of
from localmath.frontend.trace.lazy import (
    Computed,
    Index,
    Lazy,
    Moment,
    Shape,
    entry_of,
    for_each_index,
    lazies_in,
    longest,
    require_fit,
)
from localmath.frontend.trace.merge import UNSET, merge, parts_of, rebuilt
from localmath.frontend.trace.scalars import check, convert
from localmath.frontend.trace.series import integer
from localmath.frontend.trace.unions import Pick, Scopes
from localmath.sizes import at_most, greatest, product


class Allocation(NamedTuple):
    """The data of a "memory" node. `if_changed` is raised if a change may reach it, since it only stands for a view."""

    scalars: int
    dtype: np.dtype
    needs_zeros: bool
    if_changed: LocalMathError | None


def may_alias(first: Node, second: Node) -> bool:
    return first is second or first.op != "memory" or second.op != "memory"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Local(Lazy):
    """An entry lies at `offset` plus its index times `strides`. A frozen one has `then`."""

    pointer: Scalar
    offset: Any
    strides: tuple[Any, ...]
    shape: Shape
    dtype: np.dtype
    then: Moment | None = None

    @property
    def owners(self) -> Owners:  # type: ignore[override]
        return frozenset([self.pointer.node])

    @property
    def form(self) -> Hashable:
        return self.dtype, len(self.shape), self.then

    @property
    def is_evenly_spaced(self) -> bool:
        return all(map(same_number, self.strides, _strides_of(self.shape, self.strides[-1])))

    def reshaped(self, shape: Shape) -> Local:
        """It is evenly spaced, and keeps its size."""
        return dataclasses.replace(self, strides=_strides_of(shape, self.strides[-1]), shape=shape)

    def _position(self, index: Index) -> Any:
        steps = map(functools.partial(integer, "multiply"), index, self.strides)
        return functools.reduce(functools.partial(integer, "add"), steps, self.offset)

    def _places(self, index: Index) -> list[tuple[Any, Any]]:
        first = integer("multiply", self._position(index), width := width_of(self.dtype))
        return [(self.pointer.node, raw(convert(integer("add", first, k), INT64))) for k in range(width)]

    def entry(self, index: Index) -> Any:
        if self.then is not None:
            self.then.require_current("an array")
        loads = (current().add("load", place, stored_as(self.dtype).base) for place in self._places(index))
        return from_memory(self.dtype, [*map(Scalar, loads)])

    def store(self, index: Index, number: Any, is_first: bool = False) -> None:
        parts = to_memory(stored(number, self.dtype, "the array"))
        for place, part in zip(self._places(index), parts, strict=True):
            current().add("store", (*place, raw(part)), data=is_first)

    def note_change(self) -> None:
        builder = current()
        taken = (
            moments
            for key, moments in builder.moments.items()
            if type(key) is Node and may_alias(key, self.pointer.node)
        )
        builder.written = builder.written.union(*taken)

    def frozen(self) -> Lazy:
        return self if self.then is not None else dataclasses.replace(self, then=Moment(self.pointer.node))

    def standing_in(self, array: Any) -> Any:
        return Array(array.grid(), array.dtype, self.owners) if self.then is None else array

    def merge_whole(self, values: Sequence[Any], pick: Pick, scopes: Scopes) -> Any:
        if (whole := super().merge_whole(values, pick, scopes)) is not None:
            return whole
        rows = [[UNSET] * len(dataclasses.fields(self)) if each is UNSET else parts_of(each) or () for each in values]
        merged = rebuilt([self], [merge(column, pick, scopes) for column in zip(*rows, strict=True)])
        for axis, length in enumerate(merged.shape):
            if size_of(length) is None:
                _note_bound(length.node, [longest(each.shape[axis]) for each in values if each is not UNSET])
        return merged

    def viewed(self, starts: Index, steps: Index, axes: Sequence[int | None], shape: Shape) -> Any:
        if not shape:
            return self.entry(starts)
        strides: list[Any] = [0] * len(shape)
        for axis, stride, step in zip(axes, self.strides, steps, strict=True):
            if axis is not None:
                strides[axis] = integer("add", strides[axis], integer("multiply", stride, step))
        return dataclasses.replace(self, offset=self._position(starts), strides=tuple(strides), shape=shape)


def _note_bound(length: Node, bounds: list[Any]) -> None:
    """A loop's round has been traced with the bound that its length had, so that may not grow."""
    known, most = current().longest, None if None in bounds else functools.reduce(greatest, bounds)
    if length.op == "carried" and length in known and not (most is not None and at_most(most, known[length])):
        hint = "make it as long as it can get, and count the entries that are in use"
        raise refusal("not_static", "is an array that may grow in each round of a loop", hint=hint)
    if most is not None:
        known.setdefault(length, most)


def _strides_of(shape: Shape, last: Any = 1) -> tuple[Any, ...]:
    times = functools.partial(integer, "multiply")
    return tuple(functools.reduce(times, shape[axis + 1 :], last) for axis in range(len(shape)))


def allocate(shape: Shape, dtype: np.dtype, zeros: bool = False, if_changed: LocalMathError | None = None) -> Local:
    most = [*map(longest, shape)]
    if None in most:
        hint = (
            "make one of a constant length or an extent, and use part of it: `v = np.empty(64)[:count]`, `v[:] = ...`"
        )
        error = refusal("not_static", "the length of an array that is kept in a stage has no bound", hint=hint)
        raise blaming(error, loops_behind(shape[most.index(None)].node))
    scalars = greatest(1, product(greatest(0, each) for each in most) * width_of(dtype))
    node = current().add("memory", (), INT64, Allocation(scalars, stored_as(dtype).base, zeros, if_changed))
    return Local(Scalar(node), 0, _strides_of(shape), shape, dtype)


def tabulated(shape: Shape, dtype: np.dtype, entry: Callable[[Index], Any]) -> Local:
    """A new array, whose entries are computed in row-major order."""
    array = allocate(shape, dtype)
    for_each_index(shape, lambda index: array.store(index, entry(index), is_first=True))
    return array


def filled(shape: Shape, value: Any) -> Local:
    """`value` is a strong number or an array, which is broadcast."""
    for length in shape:
        check(integer("greater_equal", length, 0), "invalid_value", "an array's length is negative", actual=length)
        if (most := longest(length)) is not None and size_of(length) is None:
            fits = integer("less_equal", length, extent_value(most))
            check(fits, "invalid_value", "an array's length has overflowed", actual=length)
    require_fit(shape, value)
    if not isinstance(value, Array | Lazy) and is_zero(value):
        return allocate(shape, value.dtype, zeros=True)
    return tabulated(shape, value.dtype, functools.partial(entry_of, value))


@dispatched
def in_memory(array: Lazy) -> Local:
    """A copy."""
    return tabulated(array.shape, array.dtype, array.entry)


@dispatched
def copy_of_view(view: Lazy, is_taken: Any) -> Local:
    """It cannot be changed, since the change would miss what it is a view of. Only if it `is_taken` is it read."""
    message = "this may change a slice that has been reshaped, or that a branch or a loop has chosen"
    error = refusal("shared_value", message, hint="write `.copy()` after the slice; or change the field by its name")
    copy = allocate(view.shape, view.dtype, if_changed=error)
    only_if(is_taken, lambda: for_each_index(view.shape, lambda index: copy.store(index, view.entry(index), True)))
    return copy


def overwrite(target: Local, source: Any) -> None:
    """`target[...] = source`, which is a number or an array. As in NumPy, it is read before anything is written."""
    require_fit(target.shape, source)
    if isinstance(source, Lazy) and not _keeps_in_step(source, target):
        source = in_memory(source)
    for_each_index(target.shape, lambda index: target.store(index, entry_of(source, index)))
    target.note_change()


def _keeps_in_step(source: Any, target: Local) -> bool:
    """Whether each entry of the source needs no entry of the target but its own."""
    shared = (each for each in lazies_in(source) if isinstance(each, Local))
    if not any(may_alias(each.pointer.node, target.pointer.node) for each in shared):
        return True
    if isinstance(source, Computed):
        return source.is_entrywise and all(_keeps_in_step(operand, target) for operand in source.operands)
    if not isinstance(source, Local) or len(source.shape) != len(target.shape):
        return False
    ours, theirs = ((each.pointer, each.offset, *each.strides, *each.shape) for each in (source, target))
    return all(map(same_number, ours, theirs))
