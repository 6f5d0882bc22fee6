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
from localmath.dialects.scalars import NUMBER_NAMES
from localmath.frontend.errors import refusal
from localmath.frontend.library import (
    complex_functions,
    creation,
    decompositions,
    einsum,
    folds,
    functions,
    iterators,
    linalg,
    long_arrays,
    lookups,
    masks,
    rearrange,
    reductions,
    special,
    statistics,
)
from localmath.frontend.library.arithmetic import FUNCTIONS, apply
from localmath.frontend.library.functions import name_of
from localmath.frontend.library.indexing import take
from localmath.frontend.library.operators import condition, elementwise, operate
from localmath.frontend.trace.arrays import Array, List
from localmath.frontend.trace.dispatch import dispatched
from localmath.frontend.trace.kinds import Scalar, cases_of, extent_value, kind_of
from localmath.frontend.trace.lazy import Lazy
from localmath.frontend.trace.loops import entries
from localmath.frontend.trace.series import span
from localmath.frontend.trace.symbolic import BINARY, COMPARISONS, UNARY
from localmath.frontend.trace.uses import used_as_array

_MATH_NAMES = {op: op for op in FUNCTIONS if hasattr(math, op) and op != "remainder"} | {"pow": "power"}
_MATH_NAMES |= {f"a{name}": f"arc{name}" for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]}
_MATH_SPECIAL: dict[str, Callable[..., Any]] = {
    "log": functions.log,
    "hypot": functions.hypot,
    "dist": functions.distance,
    "prod": folds.product,
}
_JOINS = (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack)
_VIEWS = (
    np.transpose,
    np.reshape,
    np.ravel,
    np.swapaxes,
    np.moveaxis,
    np.flip,
    np.diagonal,
    np.squeeze,
    np.expand_dims,
)
_ONLY_OF_ARRAYS = {
    *(getattr(np, name) for name in reductions.REDUCTIONS),
    *statistics.KNOWN,
    *(
        np.amin,
        np.amax,
        np.matmul,
        np.cross,
        np.outer,
        np.trace,
        np.diag,
        np.cumsum,
        np.cumprod,
        np.diff,
        np.sort,
        np.argsort,
    ),
    *(np.linalg.norm, np.linalg.det, np.linalg.inv, np.linalg.solve, np.linalg.svd, np.linalg.svdvals, np.linalg.qr),
    *(
        np.linalg.eigh,
        np.linalg.eigvalsh,
        np.linalg.cholesky,
        np.concatenate,
        np.roll,
        np.flip,
        np.transpose,
        math.dist,
    ),
}
_PRODUCTS = (np.dot, np.inner, np.vdot)
_ATTRIBUTES_OF_ARRAYS = {*reductions.REDUCTIONS, "dot", "trace", *reductions.RUNNING, "argsort", "shape", "size", "T"}

KNOWN: dict[Any, Callable[..., Any]] = {
    **{getattr(np, op): partial(elementwise, op) for op in (*FUNCTIONS, "divmod") if hasattr(np, op)},
    np.deg2rad: partial(elementwise, "radians"),
    np.rad2deg: partial(elementwise, "degrees"),
    **{getattr(math, name): partial(functions.from_math, op) for name, op in _MATH_NAMES.items()},
    **{getattr(math, name): function for name, function in _MATH_SPECIAL.items()},
    **{getattr(math, op): partial(functions.rounded, op) for op in ("floor", "ceil", "trunc")},
    **{
        getattr(operator, f"__{name}__", divmod): partial(operate, op)
        for name, op in (BINARY | COMPARISONS | UNARY).items()
    },
    operator.getitem: lambda values, index: take(values, index),
    operator.contains: folds.contains,
    operator.not_: lambda value: apply("logical_not", condition(value)),
    abs: partial(operate, "absolute"),
    pow: partial(operate, "power"),
    round: functions.round_,
    int: functions.int_,
    float: functions.float_,
    bool: lambda value=False: condition(value),
    isinstance: functions.isinstance_,
    type: functions.type_,
    len: iterators.length,
    range: span,
    slice: lambda *ends: functions.on_constants(slice, *ends),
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
    functools.partial: functions.partial_,
    itertools.product: iterators.product,
    itertools.count: iterators.count,
    itertools.chain: iterators.chain,
    itertools.accumulate: iterators.accumulate,
    itertools.pairwise: lambda values: tuple(itertools.pairwise(entries(values))),
    **{
        function: partial(functions.combinations, function)
        for function in (itertools.combinations, itertools.permutations)
    },
    **{dtype.type: partial(functions.constructor, dtype) for dtype in NUMBER_NAMES},
    **complex_functions.KNOWN,
    **statistics.KNOWN,
    **special.KNOWN,
    np.array: creation.new_array,
    np.copy: lambda a: creation.new_array(a),
    np.asarray: creation.as_array,
    np.full: creation.full,
    np.full_like: creation.full_like,
    **{function: partial(functions.filled, function is np.ones) for function in (np.zeros, np.ones, np.empty)},
    **{
        make: partial(functions.filled_like, make is np.ones_like)
        for make in (np.zeros_like, np.ones_like, np.empty_like)
    },
    np.arange: functions.arange,
    np.ndindex: iterators.ndindex,
    np.clip: functions.clip,
    np.isclose: functions.isclose,
    np.allclose: functions.allclose,
    math.isclose: functions.math_isclose,
    np.sort: iterators.sort,
    np.argsort: iterators.argsort,
    np.shape: lambda a: creation.spread(a)[1],
    np.ndim: lambda a: len(creation.spread(a)[1]),
    **dict.fromkeys((np.round, np.around), functions.round_to),
    **{getattr(np, name): partial(reductions.reduction, reduce) for name, reduce in reductions.REDUCTIONS.items()},
    np.amin: partial(reductions.reduction, reductions.REDUCTIONS["min"]),
    np.amax: partial(reductions.reduction, reductions.REDUCTIONS["max"]),
    **{getattr(np, name): getattr(linalg, name) for name in ("matmul", "dot", "inner", "outer", "cross")},
    np.trace: linalg.trace,
    np.diag: linalg.diag,
    **{getattr(np, name): partial(reductions.running, op) for name, op in reductions.RUNNING.items()},
    np.diff: rearrange.diff,
    np.append: rearrange.append,
    **{getattr(np, name): getattr(einsum, name) for name in ("einsum", "tensordot", "vdot", "kron")},
    **{function: partial(rearrange.repeated, function) for function in (np.tile, np.repeat)},
    **{function: partial(rearrange.triangle, function) for function in (np.triu, np.tril)},
    np.linalg.norm: linalg.norm,
    **{getattr(np.linalg, name): getattr(linalg, name) for name in ("det", "inv", "solve")},
    **{
        getattr(np.linalg, name): getattr(decompositions, name)
        for name in ("svd", "svdvals", "eigh", "eigvalsh", "qr", "cholesky")
    },
    **{getattr(np, name): getattr(lookups, name) for name in ("polyval", "searchsorted", "interp")},
    **{getattr(np, name): getattr(lookups, name) for name in ("unravel_index", "ravel_multi_index")},
    **{function: partial(rearrange.view, function) for function in _VIEWS},
    np.roll: partial(rearrange.copied, np.roll),
    **{function: partial(rearrange.join, function) for function in _JOINS},
    **{function: partial(functions.sized, function, 256) for function in (np.eye, np.identity, math.factorial)},
    **{function: partial(functions.sized, function, 1024) for function in (math.comb, math.perm)},
    np.linspace: partial(functions.sized, np.linspace, limits.LENGTH),
    **{
        function: partial(functions.on_constants, function)
        for function in (np.dtype, np.finfo, np.iinfo, np.nextafter, np.result_type, math.lcm)
        + (math.ldexp, math.frexp, math.fsum, math.nextafter)
    },
}

_METHODS: dict[str, Callable[..., Any]] = {
    **{name: partial(reductions.reduction, reduce) for name, reduce in reductions.REDUCTIONS.items()},
    **{name: partial(rearrange.view_method, getattr(np, name)) for name in ("reshape", "transpose", "ravel")},
    "dot": linalg.dot,
    "trace": linalg.trace,
    **{name: partial(reductions.running, op) for name, op in reductions.RUNNING.items()},
    "flatten": partial(rearrange.copied, np.ravel),
    **{name: partial(rearrange.view, getattr(np, name)) for name in ("diagonal", "squeeze", "swapaxes")},
    "copy": creation.new_array,
    "astype": functions.astype,
    "view": functions.reinterpret,
    "clip": functions.clip,
    "argsort": iterators.argsort,
    "round": functions.round_to,
    "tolist": functions.python_numbers,
    "item": lambda a: functions.python_numbers(rearrange.view(np.reshape, a, ()) if isinstance(a, Array) else a),
    "bit_count": lambda x: functions.int_(apply("bitwise_count", x)),
}


@dispatched
def attribute(value: Any, name: str) -> Any:
    """An attribute of a number or an array, or None."""
    if name in _ATTRIBUTES_OF_ARRAYS:
        used_as_array(value)
    if name in ("real", "imag"):
        return complex_functions.part(name, value)
    if name in ("var", "std"):
        return partial(masks.numpy, getattr(np, name), value)
    if name in ("conj", "conjugate"):
        return partial(complex_functions.part, "conjugate", value)
    if isinstance(value, Lazy) and ((found := long_arrays.attribute(value, name)) is not None or name not in _METHODS):
        return found
    shape = value.shape if isinstance(value, Array) else ()
    if name in _METHODS:
        return partial(_METHODS[name], value)
    if name == "T":
        return value.rearranged(np.transpose) if shape else value
    if name in FUNCTIONS and type(value) is Scalar:
        return partial(apply, name, value)  # NumPy calls these on the entries of an array of objects
    dtype = value.dtype if shape else kind_of(cases_of(value)[0].value).dtype
    return {"dtype": dtype, "shape": shape, "ndim": len(shape), "size": math.prod(shape)}.get(name)


def implementation(function: Any) -> Callable[..., Any] | None:
    try:
        return KNOWN.get(function) if callable(function) else None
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
            hint = "assign the result" if "out" in options else "leave out the argument that it does not take"
            hint = "give it every argument that it needs" if "missing" in str(error) else hint
            raise refusal("type", f"{name} cannot be called like this in a stage: {error}", hint=hint) from None
        raise


def unknown_function(function: Any) -> LocalMathError:
    module = getattr(function, "__module__", None) or getattr(
        type(getattr(function, "__self__", None)), "__module__", ""
    )
    name = name_of(function)
    if "random" in str(module):
        hint = (
            "a stage has no hidden state: write `lm.random.uniform(seed, i)`, or `normal` or `integers`; in a loop, "
            "count the draws: `lm.random.uniform(seed, i, count)`, then `count += 1`"
        )
    elif name == "breakpoint" or module in ("time", "logging"):
        hint = "a stage has no effects but its writes: write the value to a field, or `print` it"
    elif isinstance(getattr(function, "__self__", None), np.ufunc):
        hint = "for `at` write `f[k] += x` or `f[k] = lm.reduce(x, op=max)`; for `reduce`, `v.sum()` or `lm.fold`"
    else:
        hint = "the language reference lists the functions that a stage may call; a plain Python helper also works"
    return refusal("unsupported_syntax", f"{name} cannot be called in a stage", hint=hint)


def _note_arrays(function: Any, arguments: Sequence[Any]) -> None:
    array = next((each for each in arguments if isinstance(each, Array | Lazy)), None)
    for argument in arguments if function in _ONLY_OF_ARRAYS or function in _PRODUCTS else ():
        beside = array.shape if array is not None and function in _PRODUCTS else None
        used_as_array(argument, beside, isinstance(array, Lazy))


@dispatched
def call_known(function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    known = implementation(function)
    if known is None:
        raise unknown_function(function)
    if len(arguments) == 1 and isinstance(arguments[0], masks.Masked) and function in masks.FUNCTIONS and not options:
        return arguments[0].reduced(masks.FUNCTIONS[function])
    _note_arrays(function, arguments)
    if function in statistics.SPREADS and ("ddof" in options or masks.Masked in map(type, arguments)):
        return call_checked(name_of(function), statistics.SPREADS[function], arguments, options)
    known, arguments = long_arrays.adapted(function, known, arguments)
    return call_checked(name_of(function), known, [*map(extent_value, arguments)], options)
