"""Tables and positions: polynomials, interpolation, and flat indices."""

from __future__ import annotations

import math
from typing import Any

from localmath.frontend.errors import refusal
from localmath.frontend.library import folds
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.creation import as_array, full_like, require_array, static_extents
from localmath.frontend.library.derivatives import with_derivative_of
from localmath.frontend.library.indexing import take
from localmath.frontend.library.operators import elementwise, map_numbers
from localmath.frontend.trace.coercions import as_index
from localmath.frontend.trace.kinds import FLOAT64, INT64, describe
from localmath.frontend.trace.loops import entries
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.scalars import check, convert


def _vector(values: Any) -> Any:
    array = require_array(values)
    if len(array.shape) != 1 or not array.size:
        raise refusal("type", "a vector with entries is needed here", actual=describe(array))
    return array


def polyval(p: Any, x: Any) -> Any:
    """By Horner's rule."""
    x = as_array(x)
    total = full_like(x, 0)
    for coefficient in entries(require_array(p)):
        total = elementwise("add", elementwise("multiply", total, x), coefficient)
    return total


def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    """By halving, so the code grows with the logarithm of the table's length. NaN comes last."""
    table = _vector(a)
    if not isinstance(side, str) or side not in ("left", "right"):
        raise refusal("type", "`side` is 'left' or 'right'")

    def position(value: Any) -> Any:
        before, length = 0, len(table) + 1
        while length > 1:
            middle = apply("add", before, length // 2)
            entry = take(table, apply("subtract", middle, 1), safe=True)
            before = either(apply("greater_equal" if side == "left" else "greater", entry, value), before, middle)
            length -= length // 2
        return convert(before, INT64)

    return map_numbers(position, as_array(v))


def interp(x: Any, xp: Any, fp: Any) -> Any:
    knots, values = as_array(_vector(xp), FLOAT64), as_array(_vector(fp), FLOAT64)
    if len(knots) != len(values) or len(knots) < 2:
        raise refusal("type", "np.interp takes two or more points, and a value for each")

    def at(number: Any) -> Any:
        right = apply("minimum", apply("maximum", searchsorted(knots, number, "right"), 1), len(knots) - 1)
        left = apply("subtract", right, 1)
        (x0, x1), (y0, y1) = ([take(table, k, safe=True) for k in (left, right)] for table in (knots, values))
        slope = apply("divide", apply("subtract", y1, y0), apply("subtract", x1, x0))
        inside = apply("add", apply("multiply", slope, apply("subtract", number, x0)), y0)
        value = either(apply("less_equal", number, x0), y0, either(apply("greater_equal", number, x1), y1, inside))
        at_knot = apply("logical_or", apply("equal", number, x0), apply("equal", number, x1))
        return with_derivative_of(value, either(at_knot, inside, value))

    return map_numbers(at, as_array(x, FLOAT64))


def _checked(index: Any, extent: int) -> Any:
    position = as_index(index)
    inside = folds.within(position, 0, extent - 1)
    check(inside, "out_of_range", "the index is outside the shape", f"0..{extent - 1}", position)
    return convert(position, INT64)


def unravel_index(indices: Any, shape: Any) -> Any:
    extents = static_extents(shape)
    rest, coordinates = _checked(indices, math.prod(extents)), []
    for extent in reversed(extents):
        rest, coordinate = elementwise("divmod", rest, extent)
        coordinates.append(coordinate)
    return tuple(reversed(coordinates))


def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    extents, coordinates, flat = static_extents(dims), entries(multi_index), 0
    if len(coordinates) != len(extents):
        raise refusal("type", "give one index per axis", expected=len(extents), actual=len(coordinates))
    for coordinate, extent in zip(coordinates, extents, strict=True):
        flat = apply("add", apply("multiply", flat, extent), _checked(coordinate, extent))
    return flat
