"""What Python's and NumPy's functions do in a stage, where no other module is their home."""

from __future__ import annotations

import functools
import itertools
import math
from functools import partial
from typing import Any

import numpy as np

from localmath.dialects import limits
from localmath.frontend.errors import refusal
from localmath.frontend.library import creation
from localmath.frontend.library.arithmetic import apply, cast
from localmath.frontend.library.creation import as_array
from localmath.frontend.library.folds import every
from localmath.frontend.library.operators import condition, elementwise, map_numbers, single_condition
from localmath.frontend.trace.arrays import Array, List, require_length
from localmath.frontend.trace.cases import by_case
from localmath.frontend.trace.coercions import needs_static, static_integer
from localmath.frontend.trace.compounds import from_memory, to_memory
from localmath.frontend.trace.constant_folding import with_one_nan
from localmath.frontend.trace.graph import current, spend
from localmath.frontend.trace.kinds import (
    FLOAT16,
    WEAK_COMPLEX,
    WEAK_FLOAT,
    WEAK_INT,
    Scalar,
    cases_of,
    describe,
    is_float,
    is_number,
    kind_of,
)
from localmath.frontend.trace.loops import entries
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.scalars import convert, convert_to, strengthen
from localmath.frontend.trace.series import Series


def where(test: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` where the condition holds, else `otherwise`. Both are evaluated."""
    test, chosen, otherwise = creation.as_value((test, chosen, otherwise))
    if isinstance(test, list | Series) or type(test) is tuple:
        test = creation.make_array(test)
    if any(isinstance(value, Array) for value in (test, chosen, otherwise)):
        return elementwise("where", test, chosen, otherwise)
    return either(single_condition(test), chosen, otherwise)


def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""
    return map_numbers(partial(apply, "fma"), a, b, c)


def int_(x: Any = 0, /) -> Any:
    if isinstance(x, int | np.integer) or (isinstance(x, float) and math.isfinite(x)):
        return int(x)
    return convert_to(x, WEAK_INT)


def float_(x: Any = 0.0, /) -> Any:
    return on_constants(float, x) if isinstance(x, str) else convert_to(x, WEAK_FLOAT)


def rounded(op: str, x: Any, /) -> Any:
    return int_(apply(op, x) if is_float(x) else x)


def round_to(a: Any, decimals: Any = 0) -> Any:
    """NumPy scales, rounds and scales back."""
    places = static_integer(decimals, "the number of decimals")
    there, back = ("multiply", "divide") if places >= 0 else ("divide", "multiply")

    def nearest(x: Any) -> Any:
        if not is_float(x) and places >= 0:
            return x
        scale = _power_of_ten(abs(places))
        result = apply(back, apply("rint", apply(there, x, scale)), scale)
        return convert_to(int_(result) if not is_float(x) and x.dtype.itemsize < 8 else result, kind_of(x))

    return map_numbers(nearest, as_array(a))


def _power_of_ten(exponent: int) -> float:
    return float(f"1e{exponent}")


def _round_float(x: Any, places: int) -> Any:
    """Python rounds the exact value, so what the scaling rounded away decides a tie."""
    scale = _power_of_ten(abs(places))
    scaled = apply("multiply" if places >= 0 else "divide", x, scale)
    negated = apply("negative", scaled)
    lost = apply("fma", x, scale, negated) if places >= 0 else apply("fma", negated, scale, x)
    whole = apply("rint", scaled)
    rest = apply("subtract", scaled, whole)
    past_tie = apply("equal", apply("multiply", rest, apply("sign", lost)), 0.5)
    whole = apply("copysign", either(past_tie, apply("add", scaled, rest), whole), x)
    result = apply("divide" if places >= 0 else "multiply", whole, scale)
    return either(apply("less", apply("fabs", scaled), 2.0**53), result, x)


def _round_integer(x: Any, places: int) -> Any:
    if places >= 0 or places < -18:
        return int_(x) if places >= 0 else 0
    step = 10**-places
    below, rest = (apply(op, x, step) for op in ("floor_divide", "remainder"))
    up = apply("greater", apply("add", apply("multiply", rest, 2), apply("bitwise_and", below, 1)), step)
    return apply("multiply", apply("add", below, int_(up)), step)


def round_(number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return rounded("rint", number)

    def nearest(x: Any) -> Any:
        if not is_number(x) or not kind_of(x).weak:
            return round_to(x, ndigits)
        return (_round_float if is_float(x) else _round_integer)(x, static_integer(ndigits, "the number of decimals"))

    return by_case(nearest, number)


def astype(x: Any, dtype: Any) -> Any:
    target = creation.scalar_dtype(dtype)
    return cast(x, target) if is_number(x) else creation.make_array(x, target)


def constructor(dtype: np.dtype, x: Any = 0, /) -> Any:
    return astype(float_(x) if isinstance(x, str) else x, dtype)


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    a = as_array(a)
    for op, bound in (("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max)):
        a = a if bound is None else elementwise(op, a, bound)
    return a


def from_math(op: str, /, *arguments: Any) -> Any:
    """A function of `math`, which takes and gives Python's floats."""
    return apply(op, *(convert_to(argument, WEAK_FLOAT) for argument in arguments))


def log(x: Any, base: Any = None, /) -> Any:
    return from_math("log", x) if base is None else apply("divide", from_math("log", x), from_math("log", base))


def hypot(*sides: Any) -> Any:
    return functools.reduce(partial(from_math, "hypot"), sides if len(sides) > 1 else (0.0, 0.0, *sides))


def distance(p: Any, q: Any, /) -> Any:
    first, second = entries(p), entries(q)
    if len(first) != len(second):
        raise refusal("type", "the points differ in length", expected=len(first), actual=len(second))
    return hypot(*map(partial(from_math, "subtract"), first, second))


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    def close(x: Any, y: Any) -> Any:
        y = apply("multiply", y, 1.0)
        near = apply("less_equal", _gap(x, y), apply("add", atol, apply("multiply", rtol, apply("absolute", y))))
        found = apply("logical_or", apply("logical_and", near, apply("isfinite", y)), apply("equal", x, y))
        return strengthen(found)

    return map_numbers(close, a, b)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return condition(every(creation.spread(isclose(a, b, rtol, atol))[0]))


def math_isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    x, y = float_(a), float_(b)
    scale = apply("maximum", apply("fabs", x), apply("fabs", y))
    near = apply("less_equal", _gap(x, y), apply("maximum", apply("multiply", rel_tol, scale), abs_tol))
    return apply("logical_or", apply("logical_and", near, apply("isfinite", scale)), apply("equal", x, y))


def _gap(x: Any, y: Any) -> Any:
    return apply("absolute", apply("subtract", x, y))


def type_(value: Any, /) -> type:
    """The class that the value would have in plain Python. A union has that of its first case, a strong one."""
    if type(value) is Scalar:
        return type(convert_to(0, kind_of(cases_of(value)[0].value)))
    models = ((Array, np.ndarray), (List, list), (Series, tuple))
    return next((model for ours, model in models if isinstance(value, ours)), type(value))


def isinstance_(value: Any, kinds: Any, /) -> Any:
    return on_constants(issubclass, type_(value), kinds)


def constant(value: Any, what: str) -> Any:
    """A static value as Python and NumPy know it."""
    if type(value) is Scalar:
        raise needs_static(value, what)
    if isinstance(value, Array):
        return np.array([constant(scalar, what) for scalar in value.scalars()], value.dtype).reshape(value.shape)
    if isinstance(value, tuple | list | Series) and not hasattr(value, "_fields") or hasattr(value, "drive"):
        spend(len(parts := entries(value)))
        return tuple(constant(part, what) for part in parts)
    return value


def on_constants(function: Any, *arguments: Any, **options: Any) -> Any:
    """Let Python compute a function of static arguments."""
    what = f"an argument of {name_of(function)}"
    arguments, options = constant(arguments, what), {key: constant(options[key], what) for key in options}
    try:
        with np.errstate(all="ignore"):
            result = function(*arguments, **options)
    except Exception as error:
        raise refusal("type", f"{name_of(function)} fails on these arguments: {error}") from None
    return creation.as_value(result)


def sized(function: Any, largest: int, *arguments: Any, **options: Any) -> Any:
    """A function of constants whose time or result grows with its arguments."""
    for argument in (*arguments, *options.values()):
        if isinstance(argument, int | np.integer) and abs(int(argument)) > largest:
            raise refusal("limit", f"the integers given to {name_of(function)} are at most {largest}")
    return on_constants(function, *arguments, **options)


def arange(end: Any, /, *others: Any, dtype: Any = None) -> Any:
    ends = (end, *others)
    numbers = [constant(float_(end), "an end of np.arange") for end in ends]
    start, stop, step = (0.0, *numbers, 1.0)[:3] if len(numbers) < 2 else (*numbers, 1.0)[:3]
    if abs(stop - start) > limits.LENGTH * abs(step) > 0:
        require_length(limits.LENGTH + 1)
    return on_constants(np.arange, *ends, dtype=dtype)


def combinations(function: Any, values: Any, *count: Any) -> Any:
    items = entries(values)
    chosen = sized(lambda *count: function(range(len(items)), *count), limits.UNROLL, *count)
    rows = list(itertools.islice(chosen, limits.UNROLL + 1))
    if len(rows) > limits.UNROLL:
        raise refusal("limit", f"{name_of(function)} gives at most {limits.UNROLL} entries in a stage")
    return tuple(tuple(items[place] for place in row) for row in rows)


def filled(fill: int, shape: Any, dtype: Any = float) -> Any:
    return creation.full(shape, fill, float if dtype is None else dtype)


def filled_like(fill: int, a: Any, dtype: Any = None) -> Any:
    return creation.full_like(a, fill, dtype)


def partial_(function: Any, /, *arguments: Any, **options: Any) -> Any:
    if not callable(function):
        raise refusal("type", f"{describe(function)} cannot be called")
    return partial(function, *arguments, **options)


def python_numbers(value: Any) -> Any:
    if isinstance(value, Array):
        return List(map(python_numbers, value))
    conversions: dict[str, Any] = {"b": condition, "f": float_, "c": partial(convert_to, kind=WEAK_COMPLEX)}
    return by_case(lambda x: conversions.get(kind_of(x).dtype.kind, int_)(x), value)


def name_of(function: Any) -> str:
    function = function.func if isinstance(function, partial) else function
    return getattr(function, "__name__", None) or describe(function)


def reinterpret(value: Any, dtype: Any) -> Any:
    """`.view`: the same bits in another type of the same width."""
    target = creation.scalar_dtype(dtype)

    def bits(number: Any) -> Any:
        source = kind_of(number).dtype
        if source.itemsize != target.itemsize or {"b", "c"} & {source.kind, target.kind}:
            raise refusal(
                "type", "a view needs a real type of the same width", expected=source.name, actual=target.name
            )
        number = convert(number, source)
        if type(number) is not Scalar:
            return with_one_nan(number).view(target) if target.kind != "f" else number.view(target)
        if (source.kind == "f") == (target.kind == "f"):
            return convert(number, target)
        if source == FLOAT16:
            return convert(to_memory(number)[0], target)
        if target == FLOAT16:
            return from_memory(target, [convert(number, np.dtype(np.uint16))])
        return Scalar(current().share("bitcast", (number.node,), target))

    return map_numbers(partial(by_case, bits), value)
