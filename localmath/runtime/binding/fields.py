"""Binding a field."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from localmath.dialects.scalars import stored_as
from localmath.frontend import Field
from localmath.frontend.errors import refusal
from localmath.runtime.binding.conversion import member_values, require_members
from localmath.runtime.binding.kinds import Allocation, Binding, Part, Temporary
from localmath.runtime.memory.arrays import Array
from localmath.runtime.memory.borrow import borrowed


def bind_field(field: Field, value: Any, name: str) -> Binding:
    if isinstance(value, Temporary):
        return Binding("temporary", {"kind": "temporary"})
    if isinstance(value, Allocation):
        initial = {} if value.values is None else field_values(field, value.values, name)
        return Binding("owned", {"kind": "owned", "initialized": bool(initial)}, initial=initial)
    arrays = _members(value, field.dtype, field.space.shape, name)
    if not field.space.shape:
        arrays = [array.view(0, array.dtype, (1, *array.shape), (0, *array.strides)) for array in arrays]
    arrays = [array.canonical() for array in arrays]
    strides, aligned = [array.strides for array in arrays], all(array.aligned for array in arrays)
    facts = {"kind": "borrowed", "strides": strides, "aligned": aligned}
    return Binding("borrowed", facts, borrowed=dict(enumerate(arrays)), source=value)


def field_values(field: Field, values: Any, name: str) -> dict[Part, np.ndarray]:
    arrays = member_values(values, field.dtype, field.space.shape, name)
    return dict(enumerate(array if field.space.shape else array[np.newaxis] for array in arrays))


def _members(value: Any, element: np.dtype, shape: tuple[int, ...], name: str) -> list[Array]:
    shape, base = shape + element.shape, element.base
    if base.names is not None and isinstance(value, Mapping):
        require_members(list(value), base.names, name)
        return [array for key in base.names for array in _members(value[key], base[key], shape, f"{name}.{key}")]
    array = value if isinstance(value, Array) else borrowed(value, name)
    if (array.dtype != base) if base.names is None else (array.dtype.names is None):
        raise refusal("storage", f"the array of {name} has the wrong type", expected=base, actual=array.dtype)
    if array.shape != shape:
        raise refusal("storage", f"the array of {name} has the wrong shape", expected=shape, actual=array.shape)
    if array.dtype.names is None:
        stored = stored_as(base)
        strides = array.strides + (stored.base.itemsize,) * stored.ndim
        return [array.view(0, stored.base, array.shape + stored.shape, strides)]
    return _members({key: array.member(key) for key in array.dtype.names}, base, shape, name)
