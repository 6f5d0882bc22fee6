"""Changes to the arrays that a stage keeps in memory."""

from __future__ import annotations

from typing import Any

from localmath.frontend.errors import refusal
from localmath.frontend.library.creation import as_value
from localmath.frontend.library.masks import assigned, is_mask
from localmath.frontend.library.open_arrays import sort
from localmath.frontend.library.operators import lazy_operand
from localmath.frontend.trace.kinds import is_number
from localmath.frontend.trace.lazy import Index, Lazy, entry_of, for_each_index, require_fit, shape_of
from localmath.frontend.trace.memory import Local, in_memory, overwrite
from localmath.frontend.trace.slicing import indexed, is_list, position_in


def assign(array: Local, index: Any, value: Any) -> None:
    """`array[index] = value`."""
    if is_mask(index):
        return overwrite(array, assigned(array, index, value))
    parts, value = as_value(index if type(index) is tuple else (index,)), lazy_operand(as_value(value))
    if is_list(index) and len(shape_of(keys := lazy_operand(index))) == 1:
        return _scatter(array, keys, value)
    if any(map(is_list, parts)):
        hint = "write a loop, `for k in keys: v[k] = x`"
        raise refusal(
            "unsupported_syntax", "a write to this array takes integers and slices, or one mask or vector", hint=hint
        )
    if len(parts) != len(array.shape) or not all(map(is_number, parts)):
        return overwrite(indexed(array, parts), value)
    array.store([*map(position_in, parts, array.shape)], value)
    array.note_change()


def _scatter(array: Local, keys: Any, value: Any) -> None:
    """Both are read before the first write, and the last write to a position stays."""
    require_fit(shape := (*shape_of(keys), *array.shape[1:]), value)
    keys, value = (in_memory(each) if isinstance(each, Lazy) else each for each in (keys, value))

    def write(index: Index) -> None:
        array.store([position_in(entry_of(keys, index[:1]), array.shape[0]), *index[1:]], entry_of(value, index))

    for_each_index(shape, write)
    array.note_change()


def fill(array: Local, value: Any, /) -> None:
    assign(array, ..., value)


def _sort(array: Local, /, *, kind: Any = None) -> None:
    overwrite(array, sort(array))


METHODS = {"fill": fill, "sort": _sort}
