"""The functions of Python and NumPy that a stage may call, and the attributes of its values."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from localmath.diagnostics import LocalMathError
from localmath.dialects import limits
from localmath.dialects.scalars import DTYPE_NAMES
from localmath.frontend.errors import refusal
from localmath.frontend.values import folds, iterators, linear, making, tensors
from localmath.frontend.values.arithmetic import FUNCTIONS, apply, cast
from localmath.frontend.values.arrays import Array, List
from localmath.frontend.values.blending import either
from localmath.frontend.values.indexing import take
from localmath.frontend.values.loops import entries
from localmath.frontend.values.operations import condition, contains, elementwise, map_numbers, operate
from localmath.frontend.values.scalars import (
    WEAK_FLOAT,
    WEAK_INT,
    Scalar,
    convert_to,
    describe,
    is_number,
    kind_of,
    needs_static,
    static_integer,
)
from localmath.frontend.values.series import Series, span
from localmath.frontend.values.symbolic import BINARY, COMPARISONS, UNARY


def where(test: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` where the condition holds, else `otherwise`. Both are evaluated."""
    test, chosen, otherwise = making.as_value((test, chosen, otherwise))
    if any(isinstance(value, Array) for value in (test, chosen, otherwise)):
        return elementwise("where", test, chosen, otherwise)
    return either(condition(test), chosen, otherwise)


def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""
    return elementwise("fma", a, b, c)


def _int(x: Any = 0, /) -> Any:
    if isinstance(x, int | np.integer) or (isinstance(x, float) and math.isfinite(x)):
        return int(x)
    return convert_to(x, WEAK_INT)


def _float(x: Any = 0.0, /) -> Any:
    return on_constants(float, x) if isinstance(x, str) else convert_to(x, WEAK_FLOAT)


def rounded(op: str, x: Any, /) -> Any:
    return _int(apply(op, x) if kind_of(x).dtype.kind == "f" else x)


def _round_to(a: Any, decimals: Any = 0) -> Any:
    places = static_integer(decimals, "the number of decimals")

    def nearest(x: Any) -> Any:
        kind = kind_of(x)
        if kind.dtype.kind != "f" and places >= 0:
            return x
        there, back = ("multiply", "divide") if places >= 0 else ("divide", "multiply")
        scale = apply("power", 10.0, abs(places))
        return convert_to(apply(back, apply("rint", apply(there, x, scale)), scale), kind)

    return map_numbers(nearest, a)


def _round(number: Any, ndigits: Any = None) -> Any:
    return rounded("rint", number) if ndigits is None else _round_to(number, ndigits)


def _astype(x: Any, dtype: Any) -> Any:
    target = making.scalar_dtype(dtype)
    return cast(x, target) if is_number(x) else making.make_array(x, target)


def _constructor(dtype: np.dtype, x: Any = 0, /) -> Any:
    return _astype(_float(x) if isinstance(x, str) else x, dtype)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for op, bound in (("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max)):
        a = a if bound is None else elementwise(op, a, bound)
    return a


def _log(x: Any, base: Any = None, /) -> Any:
    return apply("log", x) if base is None else apply("divide", apply("log", x), apply("log", base))


def _hypot(*sides: Any) -> Any:
    return functools.reduce(partial(apply, "hypot"), sides if len(sides) > 1 else (0.0, *sides))


def _distance(p: Any, q: Any, /) -> Any:
    return _hypot(*making.spread(elementwise("subtract", p, q))[0])


def _float_function(op: str, x: Any, y: Any, /) -> Any:
    return apply(op, apply("multiply", x, 1.0), y)


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    def close(x: Any, y: Any) -> Any:
        near = apply("less_equal", _gap(x, y), apply("add", atol, apply("multiply", rtol, apply("fabs", y))))
        return apply("logical_or", apply("logical_and", near, apply("isfinite", y)), apply("equal", x, y))

    return map_numbers(close, a, b)


def _math_isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    x, y = _float(a), _float(b)
    scale = apply("maximum", apply("fabs", x), apply("fabs", y))
    near = apply("less_equal", _gap(x, y), apply("maximum", apply("multiply", rel_tol, scale), abs_tol))
    return apply("logical_or", apply("logical_and", near, apply("isfinite", scale)), apply("equal", x, y))


def _gap(x: Any, y: Any) -> Any:
    return apply("fabs", apply("subtract", x, apply("multiply", y, 1.0)))


def _type(value: Any, /) -> type:
    """The class that the value would have in plain Python."""
    if type(value) is Scalar:
        return type(convert_to(0, value.kind))
    models = ((Array, np.ndarray), (List, list), (Series, tuple))
    return next((model for ours, model in models if isinstance(value, ours)), type(value))


def _isinstance(value: Any, kinds: Any, /) -> Any:
    return on_constants(issubclass, _type(value), kinds)


def constant(value: Any, what: str) -> Any:
    """A static value as Python and NumPy know it."""
    if type(value) is Scalar:
        raise needs_static(value, what)
    if isinstance(value, Array):
        return np.array([constant(scalar, what) for scalar in value.scalars()], value.dtype).reshape(value.shape)
    if isinstance(value, tuple | list | Series) and not hasattr(value, "_fields") or hasattr(value, "drive"):
        making.spend(len(parts := entries(value)))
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
    return making.as_value(result)


def _sized(function: Any, largest: int, *arguments: Any, **options: Any) -> Any:
    """A function of constants whose time or result grows with its arguments."""
    for argument in (*arguments, *options.values()):
        if isinstance(argument, int | np.integer) and abs(int(argument)) > largest:
            raise refusal("limit", f"the integers given to {name_of(function)} are at most {largest}")
    return on_constants(function, *arguments, **options)


def _arange(*ends: Any, dtype: Any = None) -> Any:
    numbers = [constant(_float(end), "an end of np.arange") for end in ends]
    start, stop, step = (0.0, *numbers, 1.0)[:3] if len(numbers) < 2 else (*numbers, 1.0)[:3]
    if abs(stop - start) > limits.LENGTH * abs(step) > 0:
        making.require_length(limits.LENGTH + 1)
    return on_constants(np.arange, *ends, dtype=dtype)


def _combinations(function: Any, values: Any, *count: Any) -> Any:
    items = entries(values)
    chosen = _sized(lambda *count: function(range(len(items)), *count), limits.UNROLL, *count)
    rows = list(itertools.islice(chosen, limits.UNROLL + 1))
    if len(rows) > limits.UNROLL:
        raise refusal("limit", f"{name_of(function)} gives at most {limits.UNROLL} entries in a stage")
    return tuple(tuple(items[place] for place in row) for row in rows)


def _filled(fill: int, shape: Any, dtype: Any = float) -> Any:
    return making.full(shape, fill, float if dtype is None else dtype)


def _filled_like(fill: int, a: Any, dtype: Any = None) -> Any:
    return making.full_like(a, fill, dtype)


def _partial(function: Any, /, *arguments: Any, **options: Any) -> Any:
    if not callable(function):
        raise refusal("type", f"{describe(function)} cannot be called")
    return partial(function, *arguments, **options)


def _ufunc(op: str, *operands: Any) -> Any:
    return elementwise(op, *operands)


_MATH_NAMES = {f"a{name}": f"arc{name}" for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]}
_MATH_SPECIAL = {"log": _log, "hypot": _hypot, "dist": _distance, "prod": folds.product}
_JOINS = (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack)
_VIEWS = (np.transpose, np.reshape, np.ravel, np.swapaxes, np.flip, np.diagonal, np.squeeze, np.expand_dims)

KNOWN: dict[Any, Callable[..., Any]] = {
    **{getattr(np, op): partial(_ufunc, op) for op in (*FUNCTIONS, "divmod") if hasattr(np, op)},
    np.deg2rad: partial(_ufunc, "radians"),
    np.rad2deg: partial(_ufunc, "degrees"),
    **{getattr(math, op): partial(apply, op) for op in FUNCTIONS if hasattr(math, op) and op != "remainder"},
    **{getattr(math, name): partial(apply, op) for name, op in _MATH_NAMES.items()},
    **{getattr(math, name): function for name, function in _MATH_SPECIAL.items()},
    **{getattr(math, op): partial(rounded, op) for op in ("floor", "ceil", "trunc")},
    math.pow: partial(_float_function, "power"),
    math.fmod: partial(_float_function, "fmod"),
    **{
        getattr(operator, f"__{special}__", divmod): partial(operate, op)
        for special, op in (BINARY | COMPARISONS | UNARY).items()
    },
    operator.getitem: lambda values, index: take(values, index),
    operator.contains: contains,
    operator.not_: lambda value: apply("logical_not", condition(value)),
    abs: partial(operate, "absolute"),
    pow: partial(operate, "power"),
    round: _round,
    int: _int,
    float: _float,
    bool: lambda value=False: condition(value),
    isinstance: _isinstance,
    type: _type,
    len: iterators.length,
    range: span,
    slice: lambda *ends: on_constants(slice, *ends),
    tuple: lambda values=(): tuple(entries(values)),
    list: lambda values=(): List(entries(values)),
    zip: iterators.zip_,
    enumerate: iterators.enumerate_,
    reversed: iterators.reversed_,
    sorted: iterators.sorted_,
    map: iterators.map_,
    filter: iterators.filter_,
    next: iterators.first,
    sum: folds.total,
    min: partial(folds.extreme, "minimum"),
    max: partial(folds.extreme, "maximum"),
    any: folds.some,
    all: folds.every,
    functools.reduce: iterators.reduce,
    functools.partial: _partial,
    itertools.product: iterators.product,
    itertools.chain: iterators.chain,
    itertools.accumulate: iterators.accumulate,
    itertools.pairwise: lambda values: tuple(itertools.pairwise(entries(values))),
    **{function: partial(_combinations, function) for function in (itertools.combinations, itertools.permutations)},
    **{dtype.type: partial(_constructor, dtype) for dtype in DTYPE_NAMES},
    np.array: making.make_array,
    np.copy: lambda a: making.make_array(a),
    np.asarray: making.as_array,
    np.full: making.full,
    np.full_like: making.full_like,
    **{function: partial(_filled, function is np.ones) for function in (np.zeros, np.ones, np.empty)},
    **{make: partial(_filled_like, make is np.ones_like) for make in (np.zeros_like, np.ones_like, np.empty_like)},
    np.arange: _arange,
    np.ndindex: iterators.ndindex,
    np.clip: _clip,
    np.isclose: _isclose,
    np.allclose: lambda a, b, rtol=1e-5, atol=1e-8: linear.reduction(folds.every, _isclose(a, b, rtol, atol)),
    math.isclose: _math_isclose,
    np.sort: iterators.sort,
    np.argsort: iterators.argsort,
    np.shape: lambda a: making.spread(a)[1],
    np.ndim: lambda a: len(making.spread(a)[1]),
    **dict.fromkeys((np.round, np.around), _round_to),
    **{getattr(np, name): partial(linear.reduction, reduce) for name, reduce in linear.REDUCTIONS.items()},
    np.amin: partial(linear.reduction, linear.REDUCTIONS["min"]),
    np.amax: partial(linear.reduction, linear.REDUCTIONS["max"]),
    **{getattr(np, name): getattr(linear, name) for name in ("matmul", "dot", "inner", "outer", "cross")},
    **{getattr(np, name): getattr(linear, name) for name in ("trace", "diag", "cumsum", "diff", "append")},
    **{getattr(np, name): getattr(tensors, name) for name in ("einsum", "tensordot", "vdot", "kron")},
    **{function: partial(linear.repeated, function) for function in (np.tile, np.repeat)},
    **{function: partial(linear.triangle, function) for function in (np.triu, np.tril)},
    **{getattr(np.linalg, name): getattr(linear, name) for name in ("norm", "det", "inv", "solve")},
    **{function: partial(linear.view, function) for function in _VIEWS},
    np.roll: partial(linear.copied, np.roll),
    **{function: partial(linear.join, function) for function in _JOINS},
    **{function: partial(_sized, function, 256) for function in (np.eye, np.identity, math.factorial)},
    **{function: partial(_sized, function, 1024) for function in (math.comb, math.perm)},
    np.linspace: partial(_sized, np.linspace, limits.LENGTH),
    **{
        function: partial(on_constants, function)
        for function in (np.dtype, np.finfo, np.iinfo, np.nextafter, np.result_type, math.gcd, math.lcm, math.isqrt)
        + (math.gamma, math.lgamma, math.erfc, math.ldexp, math.frexp, math.fsum, math.nextafter)
    },
}

_METHODS: dict[str, Callable[..., Any]] = {
    **{name: partial(linear.reduction, reduce) for name, reduce in linear.REDUCTIONS.items()},
    **{name: partial(linear.view_method, getattr(np, name)) for name in ("reshape", "transpose", "ravel")},
    **{name: getattr(linear, name) for name in ("dot", "trace", "cumsum")},
    "flatten": partial(linear.copied, np.ravel),
    "diagonal": partial(linear.view, np.diagonal),
    "copy": making.make_array,
    "astype": _astype,
    "view": linear.reinterpret,
    "clip": _clip,
    "argsort": iterators.argsort,
    "round": _round_to,
    "tolist": lambda a: _python_numbers(a),
    "item": lambda a: _python_numbers(linear.view(np.reshape, a, ()) if isinstance(a, Array) else a),
    "bit_count": lambda x: _int(apply("bitwise_count", x)),
}


def _python_numbers(value: Any) -> Any:
    if isinstance(value, Array):
        return List(map(_python_numbers, value))
    return {"b": condition, "f": _float}.get(kind_of(value).dtype.kind, _int)(value)


def attribute(value: Any, name: str) -> Any:
    """An attribute of a number or an array, or None."""
    shape = value.shape if isinstance(value, Array) else ()
    if name in _METHODS:
        return partial(_METHODS[name], value)
    if name == "T":
        return value.rearranged(np.transpose) if shape else value
    if name in FUNCTIONS and type(value) is Scalar:
        return partial(apply, name, value)  # NumPy calls these on the entries of an array of objects
    dtype = value.dtype if shape else kind_of(value).dtype
    return {"dtype": dtype, "shape": shape, "ndim": len(shape), "size": math.prod(shape)}.get(name)


def name_of(function: Any) -> str:
    function = function.func if isinstance(function, partial) else function
    return getattr(function, "__name__", None) or describe(function)


def implementation(function: Any) -> Callable[..., Any] | None:
    try:
        return KNOWN.get(function)
    except TypeError:  # it is not hashable
        return None


def call_checked(name: str, function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Call one of our own functions, and refuse arguments that it does not take."""
    try:
        return function(*arguments, **options)
    except TypeError:
        try:
            inspect.signature(function).bind(*arguments, **options)
        except TypeError as error:
            raise refusal("type", f"{name} cannot be called like this in a stage: {error}") from None
        raise


def unknown_function(function: Any) -> LocalMathError:
    module = getattr(function, "__module__", None) or getattr(
        type(getattr(function, "__self__", None)), "__module__", ""
    )
    name = name_of(function)
    if "random" in str(module):
        hint = "a stage has no hidden state: hash the item and a seed parameter, or read numbers from a field"
    elif name in ("print", "breakpoint") or module in ("time", "logging"):
        hint = "a stage has no effects but its writes: write the value to a field, or use `assert`"
    else:
        hint = "the language reference lists the functions that a stage may call; a plain Python helper also works"
    return refusal("unsupported_syntax", f"{name} cannot be called in a stage", hint=hint)


def call_known(function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    known = implementation(function)
    if known is None:
        raise unknown_function(function)
    return call_checked(name_of(function), known, arguments, options)
