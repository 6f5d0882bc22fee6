"""NumPy's functions of a sample or a signal, written with its others, so that they take arrays of any length."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from localmath.frontend.errors import refusal
from localmath.frontend.library import iterators
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.creation import as_array
from localmath.frontend.library.masks import Masked, numpy
from localmath.frontend.library.open_arrays import vector
from localmath.frontend.library.operators import lazy_operand, map_numbers, operate
from localmath.frontend.library.rearrange import ask_numpy, static_option
from localmath.frontend.trace.kinds import FLOAT64, INT64, is_number
from localmath.frontend.trace.lazy import Index, Lazy, common_length, computed, entry_of
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.scalars import check, convert
from localmath.frontend.trace.series import integer, span


def _array(values: Any) -> Any:
    array = lazy_operand([values] if is_number(values) else values)
    return array if isinstance(array, Lazy) else as_array(array)


def _floats(values: Any) -> Any:
    array = _array(values)
    return array if array.dtype.kind in "fc" else array.astype(FLOAT64)


def variance(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    values: Any = a if isinstance(a, Masked) else _floats(a)
    options = {} if axis is None else {"axis": axis}
    mean = numpy(np.mean, values, **(options and options | {"keepdims": True}))
    total = numpy(np.sum, numpy(np.square, numpy(np.abs, operate("subtract", values, mean))), **options)
    count = numpy(len, values) if isinstance(a, Masked) else values.size if axis is None else values.shape[axis]
    return operate("divide", total, apply("maximum", apply("subtract", count, ddof), 0))


def deviation(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    return numpy(np.sqrt, variance(a, axis, ddof=ddof))


def _median(a: Any) -> Any:
    ordered = numpy(np.sort, _floats(a).flatten())
    count = ordered.shape[0]
    lower, upper = (ordered[integer("floor_divide", integer("subtract", count, k), 2)] for k in (1, 0))
    last = ordered[integer("subtract", count, 1)]
    middle = either(integer("equal", integer("bitwise_and", count, 1), 1), lower, numpy(np.mean, (lower, upper)))
    return either(apply("isnan", last), last, middle)


def _ptp(a: Any, axis: Any = None) -> Any:
    return numpy(np.subtract, *(numpy(extreme, a, axis=axis) for extreme in (np.max, np.min)))


def _quantile(scale: int, /, a: Any, q: Any) -> Any:
    """By NumPy's default method, and its steps."""
    ordered = numpy(np.sort, _floats(a).flatten())
    last = integer("subtract", ordered.shape[0], 1)

    def at(share: Any) -> Any:
        share = apply("divide", share, ordered.dtype.type(scale))
        check(either(share >= 0, share <= 1, False), "invalid_value", "a quantile lies outside its range")
        place = apply("multiply", last, share)
        below = integer("minimum", convert(place, INT64), last)
        lower, upper = ordered[below], ordered[integer("minimum", integer("add", below, 1), last)]
        gap, part = apply("subtract", upper, lower), apply("subtract", place, below)
        value = either(
            part < 0.5,
            apply("add", lower, apply("multiply", gap, part)),
            apply("subtract", upper, apply("multiply", gap, 1 - part)),
        )
        return either(apply("isnan", ordered[last]), ordered[last], value)

    return map_numbers(at, q)


def _without_nan(name: str, /, a: Any, axis: Any = None) -> Any:
    values = _array(a)
    if values.dtype.kind not in "fc":
        return numpy(getattr(np, name), values, axis=axis)
    is_nan, neutral = numpy(np.isnan, values), {"min": np.inf, "max": -np.inf}.get(name, 0)
    total = numpy(getattr(np, name.replace("mean", "sum")), numpy(np.where, is_nan, neutral, values), axis=axis)
    count = numpy(np.count_nonzero, numpy(np.logical_not, is_nan), axis=axis)
    if name == "mean":
        return numpy(np.divide, total, count).astype(values.dtype)
    return total if name == "sum" else numpy(np.where, count == 0, np.nan, total)


def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return numpy(np.mean, a, axis=axis)
    values, factors = _array(a), _array(weights)
    factors = factors.astype(np.result_type(values.dtype, factors.dtype, *[FLOAT64] * (values.dtype.kind not in "fc")))
    if (rank := len(values.shape)) != len(factors.shape):
        along = ask_numpy(np.lib.array_utils.normalize_axis_index, static_option(axis), rank)
        factors = vector(factors, "weighs one axis")[(slice(None), *[None] * (rank - 1 - along))]
        total = numpy(np.sum, factors)
    else:
        for lengths in zip(values.shape, factors.shape, strict=True):
            common_length(*lengths)
        total = numpy(np.sum, factors, axis=axis)
    return operate("divide", numpy(np.sum, operate("multiply", values, factors), axis=axis), total)


def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    heights = vector(_array(y), "is integrated")
    widths = dx if x is None else numpy(np.diff, vector(_array(x), "gives the points"))
    return numpy(np.sum, operate("multiply", widths, heights[1:] + heights[:-1]) / 2.0)


def _gradient(f: Any, spacing: Any = 1.0, /) -> Any:
    values = vector(_floats(f), "has a gradient in a stage")
    if not is_number(spacing):
        raise refusal(
            "type", "np.gradient takes one spacing in a stage", hint="divide differences: `np.diff(f) / np.diff(x)`"
        )
    check(integer("greater", values.shape[0], 1), "invalid_value", "np.gradient takes two or more values")

    def compute(index: Index, whole: Any, step: Any) -> Any:
        before = integer("maximum", integer("subtract", index[0], 1), 0)
        after = integer("minimum", integer("add", index[0], 1), integer("subtract", whole.shape[0], 1))
        rise = apply("subtract", entry_of(whole, [after]), entry_of(whole, [before]))
        return convert(apply("divide", rise, apply("multiply", integer("subtract", after, before), step)), values.dtype)

    return computed(compute, [values, spacing], values.shape)


def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    if not isinstance(mode, str) or mode not in ("full", "same", "valid"):
        raise refusal("type", "`mode` is 'full', 'same' or 'valid'")
    sides = [vector(_array(side), "is convolved") for side in (a, v)]
    dtype = np.result_type(*(side.dtype for side in sides))
    shorter, longer = (integer(op, *(side.shape[0] for side in sides)) for op in ("minimum", "maximum"))
    check(integer("greater", shorter, 0), "invalid_value", "np.convolve takes no empty array")
    overlap = integer("subtract", shorter, 1)
    skipped = {"full": 0, "same": integer("floor_divide", overlap, 2), "valid": overlap}[mode]
    length = longer if mode == "same" else integer("add" if mode == "full" else "subtract", longer, overlap)

    def compute(index: Index, first: Any, second: Any, start: Any) -> Any:
        place = integer("add", index[0], start)

        def step(total: Any, k: Any) -> Any:
            factors = entry_of(first, [k]), entry_of(second, [integer("subtract", place, k)])
            return apply("bitwise_or" if dtype.kind == "b" else "add", total, apply("multiply", *factors))

        begin = integer("maximum", integer("subtract", integer("add", place, 1), second.shape[0]), 0)
        return iterators.loop(
            span(begin, integer("minimum", integer("add", place, 1), first.shape[0])), step, dtype.type(0)
        )

    return computed(compute, [*sides, skipped], (length,))


KNOWN: dict[Any, Callable[..., Any]] = {
    **{np.median: _median, np.ptp: _ptp, np.average: _average},
    **{np.quantile: functools.partial(_quantile, 1), np.percentile: functools.partial(_quantile, 100)},
    **{getattr(np, f"nan{name}"): functools.partial(_without_nan, name) for name in ("sum", "mean", "min", "max")},
    **{np.trapezoid: _trapezoid, np.gradient: _gradient, np.convolve: _convolve},
}
SPREADS = {np.var: variance, np.std: deviation}
"""For a call with `ddof`, or of what a mask picks."""
