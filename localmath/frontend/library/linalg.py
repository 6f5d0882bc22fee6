"""Products, norms, determinants, inverses and solutions. Every sum goes left to right."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from localmath.frontend.errors import refusal
from localmath.frontend.library import folds
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.creation import as_array, make_array, require_array
from localmath.frontend.library.derivatives import with_derivative_of
from localmath.frontend.library.operators import elementwise, map_numbers
from localmath.frontend.library.rearrange import copied, view
from localmath.frontend.library.reductions import REDUCTIONS, reduction, squared_size, summed_in
from localmath.frontend.trace.arrays import Array, from_numbers, require_length
from localmath.frontend.trace.cases import by_case
from localmath.frontend.trace.kinds import FLOAT64, is_number
from localmath.frontend.trace.loops import SHORT, is_long_vector
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.scalars import convert, strengthen
from localmath.frontend.trace.series import Zipped, series_of

_MOST_BY_COFACTORS = 3
"""Larger matrices are eliminated, with partial pivoting."""

Rows = list[list[Any]]


def _inner(left: Any, right: Any) -> Any:
    """Of two vectors of one length: arrays, or long gathers."""
    dtype = np.promote_types(*(side.dtype if isinstance(side, Array) else side.vector_type for side in (left, right)))
    add, wide = functools.partial(apply, "bitwise_or" if dtype.kind == "b" else "add"), summed_in(dtype)

    def product(pair: Any) -> Any:
        return apply("multiply", *(convert(number, wide) for number in pair))

    if 0 < len(left) <= SHORT:
        return convert(functools.reduce(add, map(product, zip(left.scalars(), right.scalars(), strict=True))), dtype)
    pairs = Zipped((series_of(left), series_of(right)))
    return convert(folds.fold(pairs, map=product, combine=add, empty=wide.type(0)), dtype)


def matmul(a: Any, b: Any) -> Any:
    sides = [side if is_long_vector(side) else require_array(side) for side in (a, b)]
    if len({side.shape if isinstance(side, Array) else (len(side),) for side in sides}) == 1 and any(
        map(is_long_vector, sides)
    ):
        return _inner(*sides)
    left, right = map(require_array, sides)
    if len(left.shape) > 2 >= len(right.shape) and left.size:
        return make_array([matmul(matrix, right) for matrix in left])
    if len(right.shape) > 2 or left.shape[-1] != right.shape[0] or len(left.shape) > 2:
        expected = "vectors or matrices whose inner extents agree"
        actual, hint = f"{left.shape} and {right.shape}", "`a.T` swaps the axes, and `*` goes entry by entry"
        raise refusal("type", "these cannot be multiplied", expected=expected, actual=actual, hint=hint)
    rows = [left] if len(left.shape) == 1 else list(left)
    columns = [right] if len(right.shape) == 1 else list(right.rearranged(np.transpose))
    require_length(len(rows) * len(columns))
    return from_numbers([_inner(row, column) for row in rows for column in columns], left.shape[:-1] + right.shape[1:])


def dot(a: Any, b: Any) -> Any:
    if not is_number(a) and not is_number(b):
        return matmul(a, b)
    return map_numbers(functools.partial(by_case, lambda x, y: apply("multiply", strengthen(x), strengthen(y))), a, b)


def inner(a: Any, b: Any) -> Any:
    return dot(a, b if is_number(b) else view(np.transpose, b))


def outer(a: Any, b: Any) -> Any:
    return elementwise("multiply", view(np.reshape, a, (-1, 1)), view(np.ravel, b))


def minor(a: Any, b: Any, c: Any, d: Any) -> Any:
    return apply("subtract", apply("multiply", a, d), apply("multiply", b, c))


def cross(a: Any, b: Any) -> Any:
    left, right = require_array(a), require_array(b)
    if left.shape != right.shape or left.shape not in ((2,), (3,)):
        raise refusal("type", "np.cross takes two vectors of 3, or of 2", actual=f"{left.shape} and {right.shape}")
    u, v = left.scalars(), right.scalars()
    if len(u) == 2:
        return minor(u[0], u[1], v[0], v[1])
    return make_array([minor(u[j], u[k], v[j], v[k]) for j, k in ((1, 2), (2, 0), (0, 1))])


def floats(a: Any) -> Any:
    array = as_array(a)
    return array if array.dtype.kind in "fc" else make_array(array, FLOAT64)


def conjugated(array: Array) -> Array:
    return elementwise("conjugate", array) if array.dtype.kind == "c" else array


def norm(x: Any, ord: Any = None, axis: Any = None) -> Any:
    if ord is None and axis is None and (is_long_vector(x) or isinstance(x, Array) and x.size > SHORT):
        numbers = view(np.ravel, x) if isinstance(x, Array) else x
        return apply("sqrt", folds.fold(numbers, map=squared_size, combine=functools.partial(apply, "add")))
    array = floats(x)
    on_vectors = axis is not None or len(array.shape) == 1
    order = ord if type(ord) in (int, float) and on_vectors else None
    if ord is None or order == 2 or (isinstance(ord, str) and ord == "fro" and not on_vectors):
        return elementwise("sqrt", reduction(REDUCTIONS["sum"], map_numbers(squared_size, array), axis))
    if order not in (1, np.inf):
        raise refusal(
            "unsupported_syntax", "np.linalg.norm takes `ord` 1, 2 or np.inf on vectors, and 'fro' on matrices"
        )
    return reduction(REDUCTIONS["sum" if order == 1 else "max"], elementwise("absolute", array), axis)


def trace(a: Any) -> Any:
    return reduction(REDUCTIONS["sum"], view(np.diagonal, a))


def diag(v: Any) -> Any:
    array = require_array(v)
    if len(array.shape) != 1:
        return copied(np.diagonal, array)
    require_length(array.size**2)
    return elementwise("where", np.eye(array.size, dtype=bool), array, array.dtype.type(0))


def _square(a: Any) -> Rows:
    array = floats(require_array(a))
    if len(array.shape) != 2 or array.shape[0] != array.shape[1] or not array.size:
        raise refusal("type", "a square matrix is needed here", actual=array.shape)
    return array.grid().tolist()


def _cofactor(rows: Rows, j: int, k: int) -> Any:
    rest = [entry for r, row in enumerate(rows) if r != j for c, entry in enumerate(row) if c != k]
    value = minor(*rest) if len(rest) == 4 else rest[0] if rest else 1
    return apply("negative", value) if (j + k) % 2 else value


def _less(row: list[Any], factor: Any, other: list[Any]) -> list[Any]:
    return [apply("subtract", x, apply("multiply", factor, y)) for x, y in zip(row, other, strict=True)]


def _eliminate(rows: Rows) -> tuple[Rows, Any]:
    """Each row from its diagonal entry on, and the sign of the swaps. A singular matrix has a zero there."""
    upper, sign = [], 1
    while rows:
        pivot, *rows = rows
        for k, row in enumerate(rows):
            larger = apply("greater", apply("absolute", row[0]), apply("absolute", pivot[0]))
            pivot, rows[k], sign = either(larger, (row, pivot, apply("negative", sign)), (pivot, row, sign))
        upper.append(pivot)
        divisor = either(apply("equal", pivot[0], 0), 1, pivot[0])
        rows = [_less(row[1:], apply("divide", row[0], divisor), pivot[1:]) for row in rows]
    return upper, sign


def det(a: Any) -> Any:
    rows = _square(a)
    if len(rows) > _MOST_BY_COFACTORS:
        upper, sign = _eliminate(rows)
        value = functools.reduce(functools.partial(apply, "multiply"), (row[0] for row in upper), sign)
        # Past a pivot of zero the elimination has not the determinant's derivative, so that is NaN.
        stuck = functools.reduce(functools.partial(apply, "logical_or"), (apply("equal", r[0], 0) for r in upper[:-1]))
        unknown = functools.reduce(functools.partial(apply, "add"), (x * np.nan for row in rows for x in row))
        return with_derivative_of(value, either(stuck, unknown, value))
    terms = (apply("multiply", entry, _cofactor(rows, 0, k)) for k, entry in enumerate(rows[0]))
    return functools.reduce(functools.partial(apply, "add"), terms)


def inv(a: Any) -> Any:
    rows = _square(a)
    if len(rows) > _MOST_BY_COFACTORS:
        return solve(a, np.eye(len(rows), dtype=floats(a).dtype))
    places, determinant = range(len(rows)), det(a)
    return make_array([[apply("divide", _cofactor(rows, k, j), determinant) for k in places] for j in places])


def solve(a: Any, b: Any) -> Any:
    a, right = (floats(require_array(side)) for side in (a, b))
    rows = _square(a := make_array(a, np.promote_types(a.dtype, right.dtype)))
    if len(right.shape) > 2 or len(right) != len(rows):
        raise refusal("type", "the shapes do not match", actual=f"{(len(rows),) * 2} and {right.shape}")
    if len(rows) <= _MOST_BY_COFACTORS:
        return matmul(inv(a), right)
    sides = right.grid().reshape(len(rows), right.size // len(rows)).tolist()
    solution: Rows = []
    for row in reversed(_eliminate([row + side for row, side in zip(rows, sides, strict=True)])[0]):
        rest = row[len(solution) + 1 :]
        for factor, known in zip(row[1:], solution, strict=False):
            rest = _less(rest, factor, known)
        solution.insert(0, [apply("divide", entry, row[0]) for entry in rest])
    return view(np.reshape, solution, right.shape)
