"""Scalars and their types, after NumPy 2.

A number is a Python number (static and weak), a NumPy scalar (static) or a `Scalar`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from localmath.dialects.scalars import COMPOUND_NAMES, NUMBER_NAMES
from localmath.frontend.errors import refusal
from localmath.frontend.trace.graph import Node, current, identity
from localmath.frontend.trace.hints import number_hint
from localmath.frontend.trace.symbolic import Symbolic
from localmath.sizes import Size

BOOL, INT64, UINT64, FLOAT32, FLOAT64 = map(np.dtype, (np.bool_, np.int64, np.uint64, np.float32, np.float64))
FLOAT16, COMPLEX64, COMPLEX128 = map(np.dtype, (np.float16, np.complex64, np.complex128))
NARROW_FLOATS = (FLOAT16, FLOAT32, COMPLEX64)
RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_OVERFLOWS = {2: 2**16 - 2**4, 4: 2**128 - 2**103, 8: 2**1024 - 2**970}
"""By a float's bytes, the least number that rounds to infinity."""


class Kind(NamedTuple):
    """A weak number has 64 bits, but takes the type of what it meets, as a Python number does in NumPy."""

    dtype: np.dtype
    weak: bool = False

    def __str__(self) -> str:
        return (
            {"b": "bool", "i": "int", "f": "float", "c": "complex"}[self.dtype.kind] if self.weak else self.dtype.name
        )


WEAK_BOOL, WEAK_INT, WEAK_FLOAT = Kind(BOOL, True), Kind(INT64, True), Kind(FLOAT64, True)
WEAK_COMPLEX = Kind(COMPLEX128, True)
_STATIC_KINDS = {bool: WEAK_BOOL, int: WEAK_INT, float: WEAK_FLOAT, complex: WEAK_COMPLEX}
_STATIC_KINDS |= {dtype.type: Kind(dtype) for dtype in NUMBER_NAMES}


class Case(NamedTuple):
    """What a union is on the paths where the flag is true."""

    flag: Any
    value: Any


class Scalar(Symbolic):
    """With `cases` it is a union: see `unions`."""

    __slots__ = ("cases", "kind", "node")

    def __init__(self, node: Node, weak: bool = False, cases: tuple[Case, ...] = ()) -> None:
        self.node, self.kind, self.cases = node, Kind(node.dtype, weak), cases

    def __repr__(self) -> str:
        return f"<symbolic {self.kind}>"


def extent_value(size: int) -> Any:
    """A size as a weak integer. Like a parameter it belongs to no scope."""
    if not isinstance(size, Size):
        return size
    known, key = current().root.known, ("extent", size.terms)
    if key not in known:
        known[key] = Node("extent", (), INT64, Size(dict(size.terms)), None)
    return Scalar(known[key], weak=True)


def size_of(integer: Any) -> Any:
    """The size that a constant or an expression in extents is, or else None."""
    node = raw(integer)
    if type(node) is Node:
        return node.data if node.op == "extent" else None
    return int(node) if isinstance(node, int | np.integer) else None


def kind_or_none(value: Any) -> Kind | None:
    if type(value) is Scalar:
        return value.kind
    if (kind := _STATIC_KINDS.get(type(value))) is not None:
        return kind
    if isinstance(value, np.generic):
        return Kind(np.dtype(value.dtype.name)) if value.dtype in NUMBER_NAMES else None
    return WEAK_INT if isinstance(value, int) else WEAK_FLOAT if isinstance(value, float) else None


def is_number(value: Any) -> bool:
    return kind_or_none(value) is not None


def is_float(number: Any) -> bool:
    """Real or complex."""
    return kind_of(number).dtype.kind in "fc"


def is_union(value: Any) -> bool:
    return type(value) is Scalar and bool(value.cases)


def cases_of(number: Any) -> tuple[Case, ...]:
    return number.cases if is_union(number) else (Case(True, number),)


def without_cases(value: Any) -> Any:
    return Scalar(value.node) if is_union(value) else value


def is_approximate(value: Any) -> bool:
    """Whether it is a union that is held as a float, though on some path it is an integer."""
    return is_union(value) and is_float(value) and not all(is_float(case.value) for case in value.cases)


def describe(value: Any) -> str:
    """What a value is, in a few words."""
    if (kind := kind_or_none(value)) is not None:
        return str(kind)
    if isinstance(value, tuple | list) and not hasattr(value, "_fields"):
        return f"a {'tuple' if isinstance(value, tuple) else 'list'} of {len(value)}"
    if isinstance(value, Symbolic):
        lengths = ("?" if size_of(length) is None else str(size_of(length)) for length in value.shape)
        return f"an array {value.dtype}[{', '.join(lengths)}]"
    return "None" if value is None else getattr(type(value), "noun", None) or f"a {type(value).__name__}"


def kind_of(value: Any) -> Kind:
    kind = kind_or_none(value)
    if kind is None:
        hint = number_hint(value)
        raise refusal("type", "a number is needed here", expected="a number", actual=describe(value), hint=hint)
    return kind


@functools.cache
def _join(first: Kind, second: Kind) -> Kind:
    if first.weak == second.weak:
        return Kind(np.promote_types(first.dtype, second.dtype), first.weak)
    weak, strong = (first, second) if first.weak else (second, first)
    if (weak.dtype.kind, strong.dtype.kind) == ("c", "f"):
        return Kind(np.promote_types(strong.dtype, COMPLEX64))
    return strong if RANKS[weak.dtype.kind] <= RANKS[strong.dtype.kind] else Kind(weak.dtype)


def promote_kinds(kinds: Iterable[Kind]) -> Kind:
    """The type in which numbers meet. The strong ones meet first, floats leading, so that the order does not matter."""
    ordered = sorted(set(kinds), key=lambda kind: (kind.weak, -RANKS[kind.dtype.kind], kind.dtype.num))
    return functools.reduce(_join, ordered)


def promote(values: Iterable[Any]) -> Kind:
    return promote_kinds(map(kind_of, values))


def raw(value: Any) -> Any:
    """A strong number as a node's argument."""
    return value.node if type(value) is Scalar else value


def wrap(argument: Any) -> Any:
    return Scalar(argument) if type(argument) is Node else argument


def part_dtype(dtype: np.dtype) -> np.dtype:
    """The type of a compound number's parts: see `compounds`."""
    return FLOAT64 if dtype == COMPLEX128 else FLOAT32


def parts_in(number: Any) -> list[Any]:
    """The numbers that the IR computes a strong one with."""
    node = raw(number)
    if node.dtype not in COMPOUND_NAMES:
        return [number]
    if type(node) is Node:
        return [*map(wrap, node.args)]
    return [node.real, node.imag] if node.dtype.kind == "c" else [np.float32(node)]


def from_parts(dtype: np.dtype, parts: Sequence[Any]) -> Any:
    args = [*map(raw, parts)]
    if Node not in map(type, args):
        return np.array(args).view(dtype)[0] if dtype.kind == "c" else dtype.type(*args)
    node = Node("parts", args, dtype, None, None)
    node.static = all(argument.static for argument in args if type(argument) is Node)
    return Scalar(node)


def weaken(value: Any, weak: bool = True) -> Any:
    if not weak:
        return value
    return Scalar(value.node, True) if type(value) is Scalar else value.item()


def same_number(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    if type(first) is Scalar:
        return first.cases is second.cases and first.node is second.node and first.kind == second.kind
    return (
        first == second
        if isinstance(first, int)
        else identity(np.asarray(first)[()]) == identity(np.asarray(second)[()])
    )


def fits(constant: Any, dtype: np.dtype) -> bool:
    if dtype.kind in "iu" and isinstance(constant, int):
        lowest, highest = integer_range(dtype)
        return lowest <= constant <= highest
    if dtype.kind == "c":
        return fits(constant.real, part_dtype(dtype)) and fits(constant.imag, part_dtype(dtype))
    if dtype.kind != "f" or (isinstance(constant, float) and not math.isfinite(constant)):
        return True
    return abs(constant) < _OVERFLOWS[dtype.itemsize]


def constants_in(number: Any, depth: int = 6) -> list[Any] | None:
    """The constants among which a number is a choice, if it is no more than that."""
    node = raw(number)
    if type(node) is not Node:
        return [node]
    choice = node.op == "select" or (node.op == "result" and node.data.op == "if")
    arms = [constants_in(arm, depth - 1) for arm in node.args[-2:]] if choice and depth else [None]
    return None if None in arms else [constant for arm in arms for constant in arm or ()]


def surely_fits(integer: Any, dtype: np.dtype) -> bool:
    ends = (0, 1) if kind_of(integer).dtype == BOOL else constants_in(integer) or static_range(raw(integer))
    return ends is not None and all(fits(int(end), dtype) for end in ends)


@functools.cache
def integer_range(dtype: np.dtype) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def static_range(argument: Any, depth: int = 8) -> tuple[int, int] | None:
    """The lowest and highest value of an integer that comes from counters of constant loops, where that is plain."""
    if type(argument) is not Node:
        return int(argument), int(argument)
    if not argument.static or not depth or argument.dtype != INT64:
        return None
    if argument.op in ("counter", "get"):
        return argument.data
    if argument.op not in ("add", "subtract", "multiply"):
        return None
    left, right = (static_range(operand, depth - 1) for operand in argument.args)
    if left is None or right is None:
        return None
    corners = [{"add": a + b, "subtract": a - b, "multiply": a * b}[argument.op] for a in left for b in right]
    return (min(corners), max(corners)) if all(fits(corner, INT64) for corner in corners) else None
