"""NumPy's functions on slices of fields, and on what is computed from them. They are loops, and sum left to right."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from localmath.frontend.descriptors import Field
from localmath.frontend.errors import refusal
from localmath.frontend.library import folds, functions, iterators, lookups, open_arrays
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.creation import as_array, new_array, scalar_dtype
from localmath.frontend.library.operators import elementwise, lazy_operand, map_numbers
from localmath.frontend.library.rearrange import ask_numpy, static_option
from localmath.frontend.library.reductions import REDUCTIONS, summed_in
from localmath.frontend.trace.arrays import from_numbers
from localmath.frontend.trace.coercions import static_integer
from localmath.frontend.trace.dispatch import DISPATCH
from localmath.frontend.trace.kinds import FLOAT64, INT64, Scalar, is_number
from localmath.frontend.trace.lazy import (
    Flattened,
    Index,
    Lazy,
    View,
    can_spell,
    common_length,
    computed,
    entry_of,
    is_short,
    shape_of,
    shown,
)
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.scalars import check, convert
from localmath.frontend.trace.series import Range, Series


def _sum(values: Series, term: Callable[[Any], Any], dtype: np.dtype) -> Any:
    """Adding to -0.0 changes no bit, so the loop need not tell its first round from the others."""
    if (wide := summed_in(dtype)) != dtype:
        return convert(_sum(values, term, wide), dtype)
    add = functools.partial(apply, "bitwise_or" if dtype.kind == "b" else "add")
    start = dtype.type(complex(-0.0, -0.0) if dtype.kind == "c" else -0.0)
    total = folds.fold(values, map=lambda value: convert(term(value), dtype), combine=add, init=start)
    return either(apply("greater", values.length(), 0), total, dtype.type(0)) if dtype.kind in "fc" else total


def _reduction(name: str, a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Any:
    array = a if dtype is None else _astype(a, dtype)
    rank, keeps_axes = len(array.shape), static_integer(apply("multiply", keepdims, 1), "`keepdims`")
    given = range(rank) if axis is None else static_option(axis)
    axes = sorted(ask_numpy(np.lib.array_utils.normalize_axis_tuple, given, rank))
    kept = [k for k in range(rank) if keeps_axes or k not in axes]
    result = from_numbers([REDUCTIONS[name](from_numbers([1], (1,), array.dtype))], ()).dtype
    result = result if dtype is None else array.dtype

    def compute(index: Index, whole: Lazy) -> Any:
        starts = tuple(0 if k in axes else index[kept.index(k)] for k in range(rank))
        free = tuple(axes.index(k) if k in axes else None for k in range(rank))
        line = Flattened(View(whole, starts, (1,) * rank, free, tuple(whole.shape[k] for k in axes)))
        return _sum(line, lambda x: x, result) if name == "sum" else convert(REDUCTIONS[name](line), result)

    return computed(compute, [array], tuple(1 if k in axes else array.shape[k] for k in kept))


def _matmul(a: Any, b: Any) -> Any:
    sides = [lazy_operand(side) for side in (a, b)]
    left, right = map(shape_of, sides)
    if not (1 <= len(left) <= 2 and 1 <= len(right) <= 2):
        actual = f"{shown(left)} and {shown(right)}"
        raise refusal("type", "these cannot be multiplied", expected="vectors or matrices", actual=actual)
    length = common_length(left[-1], right[0])
    dtype = np.result_type(*(getattr(side, "vector_type", None) or side.dtype for side in sides))

    def compute(index: Index, first: Any, second: Any) -> Any:
        row, column = index[: len(left) - 1], index[len(left) - 1 :]

        def product(k: Any) -> Any:
            factors = entry_of(first, [*row, k]), entry_of(second, [k, *column])
            return apply("multiply", *(convert(factor, summed_in(dtype)) for factor in factors))

        return _sum(Range(0, length, 1), product, dtype)

    return computed(compute, sides, left[:-1] + right[1:])


def _dot(a: Any, b: Any) -> Any:
    if is_number(a) or is_number(b):
        return elementwise("multiply", *(as_array(side) if is_number(side) else side for side in (a, b)))
    return _matmul(a, b)


def _inner(a: Any, b: Any) -> Any:
    return _dot(a, b if is_number(b) else lazy_operand(b).T if len(shape_of(lazy_operand(b))) > 1 else b)


def _outer(a: Any, b: Any) -> Any:
    left, right = (lazy_operand(side) if isinstance(side, Lazy) else as_array(side) for side in (a, b))
    if len(left.shape) != 1 or len(right.shape) != 1:
        raise refusal("type", "np.outer of slices takes two vectors")
    return elementwise("multiply", left[:, None], right)


def _astype(a: Any, dtype: Any) -> Any:
    return map_numbers(functools.partial(functions.astype, dtype=scalar_dtype(dtype)), a)


def _copy(a: Lazy, dtype: Any = None) -> Any:
    if Scalar not in map(type, a.shape) and can_spell(a.shape):
        return new_array(a, dtype)
    return _astype(a, a.dtype if dtype is None else dtype)


def _full_like(a: Lazy, fill_value: Any, dtype: Any = None) -> Any:
    fill = as_array(fill_value, a.dtype if dtype is None else dtype)
    return _copy(computed(lambda index, value: entry_of(value, index), [fill], a.shape))


def _norm(x: Any, ord: Any = None, axis: Any = None) -> Any:
    sizes = elementwise("absolute", x if x.dtype.kind in "fc" else _astype(x, FLOAT64))
    order = ord if type(ord) in (int, float) and (axis is not None or len(x.shape) == 1) else None
    if ord is None or order == 2:
        return elementwise("sqrt", _reduction("sum", elementwise("multiply", sizes, sizes), axis))
    if order not in (1, np.inf):
        raise refusal("unsupported_syntax", "np.linalg.norm of a slice takes `ord` 1, 2 or np.inf, on vectors")
    return _reduction("sum" if order == 1 else "max", sizes, axis)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for op, bound in (("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max)):
        a = a if bound is None else elementwise(op, a, bound)
    return a


def _diff(a: Lazy) -> Any:
    return elementwise("not_equal" if a.dtype.kind == "b" else "subtract", a[..., 1:], a[..., :-1])


def _table(values: Any) -> Any:
    if len(shape_of(table := lazy_operand(values))) != 1:
        raise refusal("type", "a vector is needed here", actual=shown(shape_of(table)))
    return table


def _searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    if not isinstance(a, Lazy):
        return map_numbers(lambda value: lookups.searchsorted(a, value, side), v)
    if not isinstance(side, str) or side not in ("left", "right"):
        raise refusal("type", "`side` is 'left' or 'right'")
    table, comparison = _table(a).frozen(), "greater_equal" if side == "left" else "greater"

    def position(value: Any) -> Any:
        def halve(state: Any, _: Any) -> Any:
            before, length = state
            half = apply("floor_divide", length, 2)
            middle = apply("add", before, half)
            passes = apply(comparison, table.entry([apply("subtract", middle, 1)]), value)
            return either(passes, before, middle), apply("subtract", length, half)

        start = (0, apply("add", table.shape[0], 1))
        found = iterators.loop(range(64), halve, start, until=lambda state: apply("less_equal", state[1], 1))
        return convert(found[0], INT64)

    return map_numbers(position, v if isinstance(v, Lazy) else as_array(v))


def _interp(x: Any, xp: Any, fp: Any) -> Any:
    knots, values = (_astype(_table(table), FLOAT64) for table in (xp, fp))
    count = common_length(*(shape_of(table)[0] for table in (knots, values)))
    check(apply("greater", count, 1), "invalid_value", "np.interp takes two or more points", actual=count)

    def at(number: Any) -> Any:
        right = apply("minimum", apply("maximum", _searchsorted(knots, number, "right"), 1), apply("add", count, -1))
        ends = (apply("subtract", right, 1), right)
        return lookups.interp(number, *([entry_of(table, [k]) for k in ends] for table in (knots, values)))

    return map_numbers(at, x if is_number(x) else lazy_operand(x))


_LOOPED: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): functools.partial(_reduction, name) for name in REDUCTIONS},
    **{np.amin: functools.partial(_reduction, "min"), np.amax: functools.partial(_reduction, "max")},
    **{np.matmul: _matmul, np.dot: _dot, np.inner: _inner, np.outer: _outer, np.linalg.norm: _norm},
    **{np.array: _copy, np.copy: _copy, np.asarray: lambda a, dtype=None: a if dtype is None else _astype(a, dtype)},
    **{np.astype: _astype, np.clip: _clip, np.diff: _diff, np.searchsorted: _searchsorted, np.interp: _interp},
    **{np.shape: lambda a: a.shape, np.ndim: lambda a: len(a.shape), np.transpose: lambda a: a.transposed()},
    np.vdot: lambda a, b: _matmul(elementwise("conjugate", _table(a)), _table(b)),
    np.full_like: _full_like,
    **{make: lambda a, dtype=None: _full_like(a, 0, dtype) for make in (np.zeros_like, np.empty_like)},
    np.ones_like: lambda a, dtype=None: _full_like(a, 1, dtype),
}
_ON_ITERABLES = (len, sum, min, max, any, all, zip, enumerate, reversed)


def adapted(function: Any, plain: Callable[..., Any], arguments: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """What to call, and on what. A field stands for all its elements. `plain` takes short slices as small arrays."""
    if open_arrays.takes(function, arguments):
        return open_arrays.FUNCTIONS[function], arguments
    if function not in _LOOPED and (function not in _ON_ITERABLES or (function in (min, max) and len(arguments) > 1)):
        return plain, arguments
    arguments = [DISPATCH.whole_field(each) if isinstance(each, Field) else each for each in arguments]
    is_long = any(isinstance(each, Lazy) and not is_short(each.shape) for each in arguments)
    return _LOOPED.get(function, plain) if is_long else plain, arguments


def attribute(array: Lazy, name: str) -> Any:
    """None for one that only a small array has."""
    if name in ("T", "size", "ndim"):
        return array.transposed() if name == "T" else array.size if name == "size" else len(array.shape)
    if name in ("shape", "dtype"):
        return getattr(array, name)
    if name in open_arrays.METHODS and not can_spell(array.shape):
        return functools.partial(open_arrays.METHODS[name], array)
    function = getattr(np, name, None) if name in (*REDUCTIONS, "dot", "copy", "astype", "clip") else None
    return functools.partial(_LOOPED[function], array) if function and not is_short(array.shape) else None
