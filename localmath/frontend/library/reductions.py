"""NumPy's reductions of small arrays. Every sum goes left to right."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from localmath.frontend.errors import refusal
from localmath.frontend.library import folds
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.creation import as_array, make_array, require_array
from localmath.frontend.library.rearrange import ask_numpy, static_option
from localmath.frontend.trace.arrays import Array, from_numbers
from localmath.frontend.trace.coercions import static_integer
from localmath.frontend.trace.kinds import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT64,
    describe,
    is_float,
    is_number,
    kind_of,
)
from localmath.frontend.trace.loops import is_long_vector
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.scalars import convert
from localmath.frontend.trace.series import Series, Zipped, series_of


def reduction(reduce: Callable[[Any], Any], a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Any:
    """Reduce the whole array, or each line along an axis. Samples and groups are folded as they are."""
    a = a.as_series() if hasattr(type(a), "as_series") else a
    keeps_axes = static_integer(apply("multiply", keepdims, 1), "`keepdims`")
    if isinstance(a, Series) and axis is None and dtype is None and not keeps_axes:
        if a.skips:
            return reduce(a)
        if is_long_vector(a):
            return from_numbers([reduce(a)], ())
    array = as_array(a, dtype)
    array = array if isinstance(array, Array) else make_array([array])
    axes = ask_numpy(
        np.lib.array_utils.normalize_axis_tuple,
        range(len(array.shape)) if axis is None else static_option(axis),
        len(array.shape),
    )
    kept = [k for k in range(len(array.shape)) if k not in axes]
    moved = array.rearranged(lambda grid: grid.transpose(*kept, *axes))
    shape = tuple(array.shape[k] for k in kept)
    results = [reduce(moved.rearranged(lambda grid, at=at: grid[at].ravel())) for at in np.ndindex(shape)]
    if keeps_axes:
        shape = tuple(1 if k in axes else extent for k, extent in enumerate(array.shape))
    return from_numbers(results, shape, None if dtype is None else array.dtype)


def _widened(number: Any) -> Any:
    dtype = kind_of(number).dtype
    return number if dtype.kind in "fc" else convert(number, UINT64 if dtype.kind == "u" else INT64)


def summed_in(dtype: np.dtype) -> np.dtype:
    """NumPy adds up an array of float16 in float32, and rounds once."""
    return FLOAT32 if dtype == FLOAT16 else dtype


def _rounded_once(reduce: Callable[..., Any]) -> Callable[[Any], Any]:
    """`reduce` takes the values, and a function to pass each through."""

    def reduced(values: Any) -> Any:
        dtypes = set()

        def widen(value: Any) -> Any:
            dtypes.add(dtype := kind_of(value).dtype)
            return convert(value, FLOAT32) if dtype == FLOAT16 else value

        result = reduce(values, widen)
        return convert(result, FLOAT16) if dtypes == {FLOAT16} else result

    return reduced


def squared_size(number: Any) -> Any:
    number = number if is_float(number) else convert(number, FLOAT64)
    if kind_of(number).dtype.kind != "c":
        return apply("square", number)
    return _add(*(apply("square", apply(part, number)) for part in ("real", "imag")))


def _add(total: Any, value: Any) -> Any:
    return apply("add", total, value)


@_rounded_once
def _sum(values: Any, widen: Callable[[Any], Any]) -> Any:
    if isinstance(values, Array) and not values.size:
        return _widened(values.dtype.type(0))
    return folds.fold(values, map=lambda x: _widened(widen(x)), combine=_add, empty=0)


@_rounded_once
def _product(values: Any, widen: Callable[[Any], Any]) -> Any:
    return folds.fold(values, map=lambda x: _widened(widen(x)), combine=functools.partial(apply, "multiply"), init=1)


def _position_of(op: str, values: Any) -> Any:
    """The first best entry; as in NumPy, NaN is the best."""

    def better(best: Any, other: Any) -> Any:
        beats = apply("logical_or", apply(op, other[1], best[1]), apply("isnan", other[1]))
        return either(apply("logical_and", beats, apply("logical_not", apply("isnan", best[1]))), other, best)

    def present(pair: Any) -> Any:
        return pair[1].present if isinstance(pair[1], folds.Sample) else True

    def scored(pair: Any) -> Any:
        return (pair[0], pair[1].value) if isinstance(pair[1], folds.Sample) else pair

    # Numbered before the absent samples are skipped, so that the result is a lane.
    numbered = Zipped((series_of(values),), 0)
    return convert(folds.fold(numbered, domain=present, invalid="skip", map=scored, combine=better)[0], INT64)


@_rounded_once
def _mean(values: Any, widen: Callable[[Any], Any]) -> Any:
    def term(value: Any) -> Any:
        if not is_number(value):
            hint = "`lm.mean` averages arrays entry by entry"
            raise refusal("type", "np.mean of samples or a group takes numbers", actual=describe(value), hint=hint)
        return folds.as_float(widen(value))

    return folds.fold(values, map=term, finish=operator.truediv)


def _variance(values: Any) -> Any:
    mean = folds.mean(values)
    return folds.fold(values, map=lambda x: squared_size(apply("subtract", x, mean)), finish=operator.truediv)


def _count_nonzero(values: Any) -> Any:
    return folds.fold(values, map=lambda value: _widened(apply("not_equal", value, 0)))


REDUCTIONS: dict[str, Callable[[Any], Any]] = {
    "sum": _sum,
    "prod": _product,
    "mean": _mean,
    "var": _variance,
    "std": lambda values: apply("sqrt", _variance(values)),
    "min": functools.partial(folds.extreme, "minimum"),
    "max": functools.partial(folds.extreme, "maximum"),
    "any": folds.some,
    "all": folds.every,
    "argmin": functools.partial(_position_of, "less"),
    "argmax": functools.partial(_position_of, "greater"),
    "count_nonzero": _count_nonzero,
}


RUNNING = {"cumsum": "add", "cumprod": "multiply"}


def running(op: str, /, a: Any) -> Any:
    sums: list[Any] = []
    for number in require_array(a).scalars():
        sums.append(apply(op, sums[-1], _widened(number)) if sums else _widened(number))
    return make_array(sums)
