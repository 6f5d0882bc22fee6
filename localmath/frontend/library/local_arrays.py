"""Changes to the arrays that a stage keeps in memory."""

from __future__ import annotations

from typing import Any

from localmath.frontend.errors import refusal
from localmath.frontend.library.creation import as_value
from localmath.frontend.library.masks import is_mask
from localmath.frontend.library.open_arrays import sort
from localmath.frontend.library.operators import elementwise, lazy_operand
from localmath.frontend.trace.memory import Local, overwrite
from localmath.frontend.trace.scalars import is_number, stored
from localmath.frontend.trace.slicing import indexed, is_list, position_in


def assign(array: Local, index: Any, value: Any) -> None:
    """`array[index] = value`."""
    parts, value = as_value(index if type(index) is tuple else (index,)), lazy_operand(as_value(value))
    if is_mask(index) and is_number(value) and len(index.shape) == len(array.shape):
        return overwrite(array, elementwise("where", index, stored(value, array.dtype, "the array"), array))
    if any(map(is_list, parts)):
        hint = "write a loop, `for k in keys: v[k] = x`; for a mask, `v[:] = np.where(mask, x, v)`"
        raise refusal("unsupported_syntax", "a write to this array takes integers and slices, and no vector", hint=hint)
    if len(parts) != len(array.shape) or not all(map(is_number, parts)):
        return overwrite(indexed(array, parts), value)
    array.store([*map(position_in, parts, array.shape)], value)
    array.note_change()


def fill(array: Local, value: Any, /) -> None:
    assign(array, ..., value)


def _sort(array: Local, /, *, kind: Any = None) -> None:
    overwrite(array, sort(array))


METHODS = {"fill": fill, "sort": _sort}
