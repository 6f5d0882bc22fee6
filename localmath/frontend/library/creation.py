"""Making arrays, and bringing values from Python and NumPy into a stage."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from localmath.diagnostics import LocalMathError
from localmath.dialects import limits
from localmath.dialects.scalars import NUMBER_NAMES
from localmath.frontend.descriptors import Parameter
from localmath.frontend.errors import refusal
from localmath.frontend.trace.arrays import (
    Array,
    Owners,
    filled_with,
    from_numbers,
    new_maker,
    require_length,
    table_of,
)
from localmath.frontend.trace.coercions import as_index, needs_static, static_integer
from localmath.frontend.trace.graph import Kept, Node, current, in_stage, spend
from localmath.frontend.trace.hints import number_hint
from localmath.frontend.trace.kinds import Scalar, describe, extent_value, from_parts, is_number
from localmath.frontend.trace.lazy import Lazy, Shape, as_lazy
from localmath.frontend.trace.loops import entries
from localmath.frontend.trace.memory import filled, in_memory
from localmath.frontend.trace.merge import rebuilt
from localmath.frontend.trace.scalars import convert
from localmath.frontend.trace.series import Series

BROADCASTING = "as in NumPy, the last axes must be equal or 1; `v[:, None]` adds an axis"


def parameter_value(parameter: Parameter) -> Scalar:
    """It belongs to no scope: it is at hand in a port's regions too."""
    if parts := [*map(parameter_value, parameter.parts())]:
        return from_parts(parameter.dtype, parts) if len(parts) == 2 else convert(parts[0], parameter.dtype)
    known, key = current().root.known, ("parameter", parameter)
    if key not in known:
        known[key] = Node("parameter", (), parameter.dtype, parameter, None)
        known[key].origin = current().here()
    return Scalar(known[key])


def as_value(value: Any) -> Any:
    """What a user's Python gave, with NumPy arrays, parameters and extents made symbolic."""
    spend()
    if isinstance(value, np.ndarray):
        return from_numpy(value)
    if isinstance(value, Parameter):
        return parameter_value(value)
    if isinstance(value, dict):
        return {key: as_value(entry) for key, entry in value.items()}
    if isinstance(value, tuple | list):
        parts = [as_value(part) for part in value]
        return value if all(new is old for new, old in zip(parts, value, strict=True)) else rebuilt([value], parts)
    return extent_value(value)


def from_numpy(values: np.ndarray, owners: Owners | None = None) -> Any:
    if values.dtype.kind == "O" or not values.ndim or not in_stage():
        return make_array(values)
    return table_of(np.asarray(values, scalar_dtype(values.dtype.newbyteorder("="))), owners)


def scalar_dtype(spec: Any) -> np.dtype:
    try:
        dtype = np.dtype(spec) if isinstance(spec, type | str | np.dtype) else None
    except (TypeError, ValueError, SyntaxError):
        dtype = None
    if dtype is None or dtype not in NUMBER_NAMES:
        expected = "a NumPy bool, integer, float or complex type"
        raise refusal("type", "this is not a type of a stage", expected=expected, actual=dtype or describe(spec))
    return np.dtype(dtype.name)


def sample_in_array() -> LocalMathError:
    """A sample is a tuple of four, which an array would quietly take for a row."""
    hint = "take `[s.value for s in samples]`, which has zeros for absent lanes, or fold the samples to skip them"
    return refusal("type", "an array is made of numbers", expected="a number", actual="a sample", hint=hint)


def spread(value: Any, depth: int = 0) -> tuple[list[Any], tuple[int, ...]]:
    """The numbers in nested sequences, in row-major order, and their shape."""
    spend()
    value = value.spelled_out() if isinstance(value, Lazy) else value
    if isinstance(value, Array):
        return value.scalars(), value.shape
    if isinstance(value, np.ndarray):
        require_length(value.size)
        return [*map(extent_value, value.ravel())], value.shape
    if is_number(value := extent_value(value)):
        return [value], ()
    if hasattr(value, "present") and hasattr(value, "exterior"):
        raise sample_in_array()
    if not isinstance(value, tuple | list | range | Series) or depth >= limits.RANK:
        hint = (
            "write a list comprehension: `np.array([... for ...])`" if hasattr(value, "drive") else number_hint(value)
        )
        raise refusal("type", "an array is made of numbers", expected="a number", actual=describe(value), hint=hint)
    rows = [spread(part, depth + 1) for part in entries(value)]
    shapes = sorted({shape for _, shape in rows})
    if len(shapes) > 1:
        raise refusal("type", "the rows of an array differ in shape", expected=shapes[0], actual=shapes[1])
    require_length(sum(len(numbers) for numbers, _ in rows))
    return [number for numbers, _ in rows for number in numbers], (len(rows), *(shapes[0] if rows else ()))


def make_array(object: Any, dtype: Any = None) -> Any:
    numbers, shape = spread(object)
    dtype = object.dtype if dtype is None and isinstance(object, Array | Lazy) else dtype
    return from_numbers(numbers, shape, None if dtype is None else scalar_dtype(dtype))


def new_array(object: Any, dtype: Any = None, *, copy: Any = True) -> Any:
    """A stage's own `np.array`, which another trace could make in memory."""
    array = make_array(object, dtype)
    if not isinstance(array, Array) or not in_stage():
        return array
    if Kept(current().here()) in current().remedies:
        return in_memory(as_lazy(array))
    return Array(array.grid(), array.dtype, new_maker())


def as_array(a: Any, dtype: Any = None) -> Any:
    """`np.asarray`."""
    a = from_numpy(a) if isinstance(a, np.ndarray) else a
    if not isinstance(a, Array | Lazy) or (dtype is not None and scalar_dtype(dtype) != a.dtype):
        return make_array(a, dtype)
    return a.standing_in(make_array(a)) if isinstance(a, Lazy) else a


def require_array(value: Any) -> Array:
    array = as_array(value)
    if not isinstance(array, Array):
        raise refusal("type", "an array is needed here", expected="an array", actual=describe(value))
    return array


def lengths_in(shape: Any) -> Shape:
    given = [shape] if is_number(shape) else entries(shape)
    extents = tuple(as_index(extent, "a shape") for extent in given)
    for extent in (extent for extent in extents if type(extent) is Scalar and extent.node.static):
        raise needs_static(extent, "a shape")
    if any(type(extent) is int and extent < 0 for extent in extents) or len(extents) > limits.RANK:
        raise refusal("type", f"a shape has at most {limits.RANK} extents, and none is negative")
    return extents


def static_extents(shape: Any) -> tuple[int, ...]:
    return tuple(static_integer(length, "a shape") for length in lengths_in(shape))


def broadcast(value: Any, shape: tuple[int, ...]) -> list[Any]:
    """A value's numbers, repeated to fill a shape."""
    numbers, own = spread(value)
    return stretch(numbers, own, shape)


def stretch(numbers: list[Any], own: tuple[int, ...], shape: tuple[int, ...]) -> list[Any]:
    if own == shape:
        return numbers
    try:
        places = np.broadcast_to(np.arange(len(numbers)).reshape(own), shape)
    except ValueError:
        raise refusal("type", "the shapes do not match", expected=shape, actual=own, hint=BROADCASTING) from None
    return [numbers[place] for place in places.ravel().tolist()]


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    extents, fill = lengths_in(shape), make_array(fill_value, dtype)
    owners = new_maker() if in_stage() else None
    if Scalar in map(type, extents) or (owners and extents and Kept(current().here()) in current().remedies):
        return filled(extents, fill)
    if math.prod(extents) > limits.LENGTH and is_number(fill) and in_stage():
        return filled_with(fill, extents, owners)
    require_length(math.prod(max(extent, 1) for extent in extents))
    return Array.of(broadcast(fill, extents), extents, fill.dtype, owners) if extents else broadcast(fill, ())[0]


def full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    model = a if isinstance(a, Lazy) else as_array(a)
    return full(model.shape, fill_value, model.dtype if dtype is None else dtype)
