"""Reading and replacing entries of tuples, lists, arrays and gathers, at static and at computed positions."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from localmath.frontend.errors import refusal
from localmath.frontend.library.creation import broadcast, from_numpy, make_array
from localmath.frontend.library.masks import assigned, is_mask, masked
from localmath.frontend.trace.arrays import (
    Array,
    List,
    RecordTable,
    Window,
    from_numbers,
    private_copy,
    shared_copy,
    slot,
    ways_to_keep,
)
from localmath.frontend.trace.coercions import as_index, static_integer, stored
from localmath.frontend.trace.dispatch import DISPATCH, dispatched
from localmath.frontend.trace.graph import blaming, current, in_stage
from localmath.frontend.trace.kinds import (
    BOOL,
    INT64,
    WEAK_INT,
    Kind,
    Scalar,
    describe,
    is_number,
    kind_or_none,
    static_range,
)
from localmath.frontend.trace.lazy import Lazy, as_lazy
from localmath.frontend.trace.loops import SHORT, entries, is_long_vector
from localmath.frontend.trace.merge import either, merge_or_invalid, rebuilt, valid
from localmath.frontend.trace.records import member_names
from localmath.frontend.trace.scalars import check, convert, convert_to, select
from localmath.frontend.trace.series import Series, Sliced, Zipped, integer, series_of
from localmath.frontend.trace.slicing import from_the_end, indexed
from localmath.frontend.trace.uses import used_as_array

MOST_SELECTS = 8
"""Up to this many entries, a computed position is a chain of selects."""
MOST_SELECTED_STORES = 16


def _position(index: Any, length: int, safe: bool = False) -> Any:
    """A position in 0..length. A static one may count from the end; a computed one is checked."""
    kind = kind_or_none(index)
    index = convert_to(index, WEAK_INT) if kind is not None and kind.dtype == BOOL else as_index(index)
    if type(index) is int and -length <= index < length:
        return index % length
    if not length or (type(index) is int and not (in_stage() and current().scope.depth)):
        actual = index if type(index) is int else None
        message, hint = f"the index is outside these {length} entries", "the first entry is 0, and the last is -1"
        raise refusal("out_of_range", message, expected=f"0..{length - 1}", actual=actual, hint=hint)
    if type(index) is int:
        slot(index, length)  # only the branch that runs can fail
        return 0
    lowest, highest = static_range(index.node) or (-1, length)
    slot(index := from_the_end(index, length), length, safe or (lowest >= 0 and highest < length))
    return index


def _static_slice(index: slice) -> slice:
    ends = [end if end is None else static_integer(end, "a slice") for end in (index.start, index.stop, index.step)]
    if ends[2] == 0:
        raise refusal("type", "the step of a slice is not zero")
    return slice(*ends)


@dispatched
def take(values: Any, index: Any, *, safe: bool = False) -> Any:
    """`values[index]`, where the index may be symbolic. One out of range fails the stage."""
    if isinstance(values, Array | Lazy) and is_mask(index):
        return masked(values, index)
    if isinstance(values, Lazy):
        return indexed(values, index, safe)
    if isinstance(values, Array | np.ndarray):
        return _take_from_array(values if isinstance(values, Array) else from_numpy(values), index, safe)
    if isinstance(index, str) and hasattr(values, "_fields") and index in member_names(values):
        return tuple(values)[member_names(values).index(index)]
    if isinstance(values, dict):
        return DISPATCH.value_for(values, index)
    if isinstance(values, RecordTable) and isinstance(index, str) and index in values.columns:
        return values.columns[index]
    if not isinstance(values, tuple | list | range | Series) or isinstance(values, Zipped):
        used_as_array(values)
        hint = "a field's element has entries if its dtype has a shape: `lm.Field(space, (np.float64, 3))`"
        hint = hint if is_number(values) else "make it a tuple first, or loop over it"
        raise refusal("type", f"{describe(values)} cannot be indexed", hint=hint)
    if isinstance(index, slice):
        if is_long_vector(values) and len(places := range(len(values))[_static_slice(index)]) > SHORT:
            return Sliced(series_of(values), places)
        part = (tuple(entries(values)) if isinstance(values, Series) else values)[_static_slice(index)]
        return List(part) if isinstance(values, list) else part
    if isinstance(values, range | Series):
        return _take_from_series(series_of(values), index)
    position = _position(index, len(values), safe)
    if type(position) is int:
        return values[position]
    return valid(merge_or_invalid(values, functools.partial(_pick, position)), "the entry")


def _take_from_series(series: Series, index: Any) -> Any:
    span = series.span()
    if span.constant:
        return series.item(integer("add", _position(index, span.maximum), span.begin))
    index = as_index(index)
    if type(index) is int and index < 0:
        index = integer("add", span.length, index)
    inside = integer("greater_equal", index, 0), integer("less", index, span.length)
    check(either(inside[0], inside[1], False), "out_of_range", f"the index is outside {series.noun}", actual=index)
    return series.item(integer("add", index, span.begin))


def _pick(position: Scalar, numbers: list[Any], kind: Kind) -> Any:
    if len(numbers) > MOST_SELECTS:
        return _take_from_array(Array.of(numbers, [len(numbers)], kind.dtype), position, safe=True)
    chosen = numbers[-1]
    for place in reversed(range(len(numbers) - 1)):
        chosen = select(integer("equal", position, place), numbers[place], chosen)
    return chosen


def split_index(shape: tuple[int, ...], index: Any, safe: bool) -> tuple[tuple[Any, ...], dict[int, Scalar]]:
    """A NumPy index with 0 for each computed position, and the computed positions by axis."""
    parts = list(index) if type(index) is tuple else [index]
    used = sum(part is not None and part is not ... for part in parts)
    if used > len(shape) or sum(part is ... for part in parts) > 1:
        raise refusal("type", "there are too many indices", expected=f"at most {len(shape)}", actual=used)
    static, computed, axis = [], {}, 0
    for part in parts:
        if part is None or part is ...:
            static.append(part)
            axis += 0 if part is None else len(shape) - used
            continue
        if isinstance(part, slice):
            part = _static_slice(part)
        elif isinstance(part, tuple | list | Array):
            part = [_position(static_integer(entry, "a list of indices"), shape[axis]) for entry in part]
        elif type(part := _position(as_index(part), shape[axis], safe)) is Scalar:
            computed[axis], part = part, 0
        static.append(part)
        axis += 1
    try:
        np.broadcast_to(False, shape)[tuple(static)]
    except IndexError as error:
        raise refusal("type", f"this index does not suit the array: {error}") from None
    return tuple(static), computed


def _shift(strides: list[int], shape: tuple[int, ...], computed: dict[int, Scalar]) -> tuple[Any, int]:
    """The computed part of a position, and one more than its highest value."""
    shift: Any = 0
    for axis, position in computed.items():
        if strides[axis]:
            shift = integer("add", shift, integer("multiply", position, strides[axis]))
    reach = 1 + sum(strides[axis] * (shape[axis] - 1) for axis in computed)
    return (None if type(shift) is int else convert(shift, INT64)), reach


def _is_cut_at_run_time(array: Array, index: Any) -> bool:
    """Whether a slice has a computed end. Where that can be, the array is then kept in memory."""
    slices = [part for part in (index if type(index) is tuple else [index]) if isinstance(part, slice)]
    ends = [end for part in slices for end in (part.start, part.stop, part.step)]
    is_cut = any(type(end) is Scalar and not end.node.static for end in ends)
    if is_cut and current().notation and (remedies := ways_to_keep(array)):
        raise blaming(refusal("not_static", "a slice must be static, and this is computed"), remedies)
    return is_cut


def _take_from_array(array: Array, index: Any, safe: bool) -> Any:
    if _is_cut_at_run_time(array, index):
        return indexed(as_lazy(array), index)
    if isinstance(index, list | Array) and any(type(entry) is Scalar for entry in index):
        return make_array([_take_from_array(array, entry, safe) for entry in index])
    static, computed = split_index(array.shape, index, safe)
    if not computed or not array.size:
        return array.rearranged(lambda grid: grid[static])
    if not isinstance(array, Window) and all(array.shape[axis] <= MOST_SELECTS for axis in computed):
        for axis, position in computed.items():
            layers = [
                array.rearranged(lambda grid, k=k, axis=axis: grid.take([k], axis)) for k in range(array.shape[axis])
            ]
            array = take(tuple(layers), position, safe=True)
        return array.rearranged(lambda grid: grid[static])
    window = array if isinstance(array, Window) and array.strides() is not None else shared_copy(array)
    return window.rearranged(lambda grid: grid[static], *_shift(window.strides() or [], array.shape, computed))


def put(values: Any, index: Any, value: Any) -> Any:
    """A copy of a tuple, a list or an array with `value` at an index, which may be symbolic."""
    if isinstance(values, Array | np.ndarray):
        values = make_array(values)
    elif isinstance(values, Series):
        values = tuple(entries(values))
    return replace(values, index, value)


def replace(values: Any, index: Any, value: Any, *, safe: bool = False) -> Any:
    """Like `put`, for a value that nothing else refers to: it may be changed in place."""
    if isinstance(values, Array):
        return _replace_in_array(values, index, value, safe)
    if not isinstance(values, tuple | list):
        raise refusal("type", f"{describe(values)} has no entries to set")
    parts = list(values)
    if isinstance(index, slice):
        places, new = range(len(parts))[_static_slice(index)], entries(value)
        if len(places) != len(new) and index.step is not None:
            raise refusal("type", "the slice and the value differ in length", expected=len(places), actual=len(new))
        parts[_static_slice(index)] = new
    elif type(position := _position(index, len(parts), safe)) is int:
        parts[position] = value
    else:
        parts = [either(integer("equal", position, place), value, old) for place, old in enumerate(parts)]
    return rebuilt([values], parts)


def _replace_in_array(array: Array, index: Any, value: Any, safe: bool) -> Array:
    if is_mask(index):
        index, value = ..., assigned(array, index, value)
    elif isinstance(index, Lazy | Array | list) and (isinstance(index, Lazy) or Scalar in map(type, index)):
        shape = (len(spelled := entries(index)), *array.shape[1:])
        for position, row in zip(spelled, from_numbers(broadcast(value, shape), shape), strict=True):
            array = _replace_in_array(array, position, row, safe)
        return array
    if _is_cut_at_run_time(array, index):
        hint = "make the array with `np.empty`, `np.zeros` or `np.full`; or loop over the positions"
        raise refusal("not_static", "a slice of this array that is assigned to must be static", hint=hint)
    static, computed = split_index(array.shape, index, safe)
    places = np.asarray(np.arange(array.size).reshape(array.shape)[static])
    scalars = [stored(scalar, array.dtype, "the array") for scalar in broadcast(value, places.shape)]
    in_memory = isinstance(array, Window) and array.private and array.strides() is not None
    if in_memory or (computed and array.size > MOST_SELECTED_STORES):
        window = array if isinstance(array, Window) and in_memory else private_copy(array)
        window.narrowed(lambda grid: grid[static], *_shift(window.strides() or [], array.shape, computed)).overwrite(
            scalars
        )
        return window
    result = array.scalars()
    strides = [int(np.prod(array.shape[axis + 1 :])) for axis in range(len(array.shape))]
    for choice in np.ndindex(*(array.shape[axis] for axis in computed)):
        chosen: Any = np.True_
        for position, place in zip(computed.values(), choice, strict=True):
            chosen = select(integer("equal", position, place), chosen, np.False_)
        offset = sum(strides[axis] * place for axis, place in zip(computed, choice, strict=True))
        for place, scalar in zip(places.ravel().tolist(), scalars, strict=True):
            result[place + offset] = select(chosen, scalar, result[place + offset])
    return Array.of(result, array.shape, array.dtype, array.owners)
