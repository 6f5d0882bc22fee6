"""Runs a body in CPython, and notices the items on which the manual's list of differences applies."""

from __future__ import annotations

import ast
import copy
import functools
import math
import types
import warnings
from collections.abc import Collection
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

import localmath as lm
from localmath.dialects.scalars import DTYPE_NAMES, NUMBER_NAMES

PRELUDE = """import cmath, functools, itertools, math, operator
import numpy as np
import localmath as lm
TABLE, GRID = np.array([3, -1, 100], np.int8), np.arange(360.0).reshape(12, 30) / 8
ROWS, PRICES = [[1, 2], [3, -4], [5, 600]], {7 * k: k * k for k in range(-2, 12)}
"""
ITEMS = 12
NARROW = (np.float16, np.float32, np.complex64)


def _column(dtype: type, seed: int) -> np.ndarray:
    if issubclass(dtype, np.integer):
        info = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, 10, 100, 125, info.max, info.min or 5, -3 if info.min else info.max - 54, 20]
    else:
        values = [0, -0.0, 1, 0.1, 0.285, -2.5, 7.25, 100.5, -0.75, 3, 1e20, math.nan]
    return np.random.default_rng(seed).permutation(np.array(values, dtype))


def _small(dtype: type, *shape: int) -> np.ndarray:
    entries = np.random.default_rng(len(shape) + np.dtype(dtype).num).integers(1, 12, (ITEMS, *shape))
    entries = entries + 30 * np.eye(3, dtype=int) if len(shape) == 2 else entries
    return (entries * {"f": 0.25, "u": 5, "i": -3}[np.dtype(dtype).kind]).astype(dtype)


_NUMBERS = "bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float32 float64"
ARGUMENTS: dict[str, Any] = {
    "i": list(range(ITEMS)),
    "w": [900, -3, 0, 7, 70000, 255, -200, 1, 2**31, 128, 40, 2**24 + 1],
    "y": [0.1, 2.0, -0.285, 1e-3, 2.5, 1e300, 0.0, 16777217.0, 2.675, -7.5, 0.25, 35.0],
    **{
        name: _column(np.dtype(dtype).type, seed)
        for seed, (name, dtype) in enumerate(zip("pbchgnulqxz", _NUMBERS.split(), strict=True))
    },
    **{
        name: _small(dtype, 3) for name, dtype in zip("vdrs", (np.float32, np.float64, np.uint8, np.int32), strict=True)
    },
    **{name: _small(dtype, 3, 3) for name, dtype in zip("aem", (np.float64, np.float32, np.int16), strict=True)},
}
"""What each argument of a body is, item by item. The first three are Python's own numbers."""
WIDE_ARGUMENTS = ("f", "o", "oo")
ARGUMENTS["f"] = np.array([0, -0.0, 1, 0.1, 0.285, -2.5, 7.25, 100.5, -0.75, 3, 6e4, 3e-6], np.float16)
ARGUMENTS["o"], ARGUMENTS["oo"] = (
    (_small(dtype, 2) - 1.25).view(f"c{2 * dtype().itemsize}")[:, 0] for dtype in (np.float32, np.float64)
)


_ORDERING = ("min", "max", "amin", "amax", "fmin", "fmax", "minimum", "maximum", "sorted", "sort", "clip")
_CONVERTING = ("array", "astype", "full_like", "sum")


class Listed(Exception):
    """On this item Python does something that the manual lists as a difference."""


class WideBound(Listed):
    """NumPy refuses a weak bound that does not fit, where a stage goes on with it in 64 bits."""


def type_of(value: Any) -> Any:
    """An array without axes counts as its scalar."""
    if isinstance(value, np.ndarray):
        return (value.dtype.type, value.shape) if value.ndim else value.dtype.type
    return type(value)


def example_of(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim:
        return value if value.ndim == 2 else np.arange(1, value.size + 1).astype(value.dtype)
    return type_of(value)(1 if type_of(value) is not float else 0.5)


def is_supported(value: Any, wide: bool = True) -> bool:
    if wide and type(value) is complex:
        return True
    return type(value) in (bool, int, float) or getattr(value, "dtype", None) in (NUMBER_NAMES if wide else DTYPE_NAMES)


def is_half(value: Any) -> bool:
    return getattr(value, "dtype", None) == np.dtype(np.float16)


def _seen(value: Any) -> Any:
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise Listed("an integer of more than 64 bits")
    if isinstance(value, np.generic | np.ndarray) and not is_supported(value):
        raise Listed("a type that a stage does not have")
    if isinstance(value, complex | np.generic | np.ndarray) and np.iscomplexobj(value) and not np.isfinite(value).all():
        raise Listed("the parts of a complex number that is not finite")
    return value


def _exponent(value: Any) -> Any:
    if isinstance(value, int) and value > 100_000:
        raise Listed("an integer of more than 64 bits, which Python would take too long to make")
    return value


def _power(base: Any, exponent: Any) -> Any:
    return _rounded_power(base ** _exponent(exponent), base, exponent)


def _rounded_power(result: Any, base: Any, exponent: Any) -> Any:
    """A square or a cube is compared to the bit, unless the platform's `pow` has misrounded it."""
    if type(result) is complex and not np.iscomplexobj([base, exponent]):
        raise Listed("a function outside its domain")
    if isinstance(result, float | np.float32) and math.isfinite(result) and exponent in (2, 3):
        exact = Fraction(float(type(result)(base))) ** int(exponent)
        if result != type(result)(float(exact)):
            raise Listed("the last place of a power")
    return result


def _assigned_constant(value: Any) -> Any:
    if type(value) is float:
        raise Listed("a constant that may meet a float32")
    return value


def _changed(value: Any, variables: dict[str, Any]) -> None:
    if isinstance(_seen(value), np.ndarray) and not value.ndim and sum(v is value for v in variables.values()) > 1:
        raise Listed("an array without axes, changed under two names")


def _numbers_in(values: Any) -> list[Any]:
    if isinstance(values, tuple | list | np.ndarray) and getattr(values, "ndim", 1):
        return [number for value in values for number in _numbers_in(value)]
    return [values] if isinstance(values, int | float | np.generic | np.ndarray) else []


def _called(function: Any, /, *arguments: Any, **options: Any) -> Any:
    name = getattr(function, "__name__", "")
    arguments = tuple(list(each) if isinstance(each, filter) else each for each in arguments)
    numbers = _numbers_in([getattr(function, "__self__", None), arguments])
    if name in _ORDERING and len({math.copysign(1, number) for number in numbers if number == 0}) > 1:
        raise Listed("the order of the zeros")
    if any(x != x for x in numbers) and (function in (min, max, sorted) or name in ("copysign", "signbit", "view")):
        raise Listed("the order or the bits of a NaN")
    if name == "reciprocal" and any(x == 0 and np.asarray(x).dtype.kind != "f" for x in numbers):
        raise Listed("a float that does not fit an integer")
    if name == "lshift":
        _exponent(arguments[1])
    if function is sum:  # Python 3.12 and later compensate a sum of their own floats
        return functools.reduce(lambda total, value: _seen(total + value), arguments[0], (*arguments, 0)[1])
    try:
        result = function(*arguments, **options)
    except OverflowError as error:
        raise (WideBound if name in ("minimum", "maximum", "clip") else Listed) from error
    if is_half(result) and isinstance(function, np.ufunc) and not any(map(is_half, numbers)):
        raise Listed("a function that NumPy computes in float16")
    if name in ("pow", "power"):
        _rounded_power(result, *arguments)
    if function in (math.floor, math.ceil) and isinstance(arguments[0], np.integer) and result != int(arguments[0]):
        raise Listed("an integer that Python rounds to a float on the way")
    if name == "clip" and type(arguments[-1]) is int and np.any(result > arguments[-1]):
        raise Listed("an upper bound that NumPy ignores")
    scales = name == "dot" and len(arguments) == 2 and 0 in map(np.ndim, arguments)
    if scales and np.any((result == 0) & (np.signbit(result) != np.signbit(np.multiply(*arguments)))):
        raise Listed("a sum that starts from +0.0")
    if ("int" in name or name in _CONVERTING) and np.issubdtype(getattr(result, "dtype", float), np.integer):
        info = np.iinfo(result.dtype)
        if not all(info.min - 1 < float(x) < info.max + 1 for x in numbers if np.asarray(x).dtype.kind == "f"):
            raise Listed("a float that does not fit an integer")
    return result


class _Watching(ast.NodeTransformer):
    def __init__(self, singles: Collection[str]) -> None:
        self.singles = singles

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in self.singles and _is_constant(node.value):
            return ast.Assign(node.targets, _call("_assigned_constant", self.visit(node.value)))
        node = self.generic_visit(node)
        if isinstance(node, ast.Call):
            node = ast.Call(ast.Name("_called", ast.Load()), [node.func, *node.args], node.keywords)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
            node = _call("_power", node.left, node.right)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.LShift):
            node.right = _call("_exponent", node.right)
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            return [node, ast.Expr(_call("_changed", ast.Name(node.target.id, ast.Load()), _call("locals")))]
        return _call("_seen", node) if isinstance(node, ast.Call | ast.BinOp | ast.UnaryOp) else node


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _is_constant(node: ast.expr) -> bool:
    return all(part.id in ("np", "math") for part in ast.walk(node) if isinstance(part, ast.Name))


def quiet_globals() -> dict[str, Any]:
    """The prelude's names, with LocalMath's functions as plain Python."""
    watchers = (_seen, _called, _exponent, _power, _assigned_constant, _changed)
    names: dict[str, Any] = {watcher.__name__: watcher for watcher in watchers}
    exec(PRELUDE, names)
    plain = {
        "where": lambda test, chosen, otherwise: chosen if test else otherwise,
        "random": lm.random,
        "bounded": lambda over, maximum: over,
    }
    return names | {"lm": types.SimpleNamespace(**plain)}


class Outcome(NamedTuple):
    """`results` is what `body` returns on each item where Python raises nothing and no listed difference applies."""

    results: dict[int, tuple[Any, ...]]
    overflows: bool
    """Whether some item has a `WideBound`."""


def outcome_of(source: str, arguments: list[str], singles: Collection[str]) -> Outcome:
    """`singles` are the variables that hold a float32 on some path."""
    names, results, overflows = quiet_globals(), {}, False
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "invalid value encountered in cast")
        exec(compile(ast.fix_missing_locations(_Watching(singles).visit(ast.parse(source))), "<body>", "exec"), names)
        for item in range(ITEMS):
            try:
                results[item] = names["body"](*(copy.copy(ARGUMENTS[name][item]) for name in arguments))
            except WideBound:
                overflows = True
            except (Listed, ArithmeticError, ValueError, TypeError, LookupError, AttributeError, RuntimeWarning):
                continue
    return Outcome(results, overflows)
