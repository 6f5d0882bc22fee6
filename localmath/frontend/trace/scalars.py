"""Conversions, arithmetic, choices and checks on numbers. Whatever is static is folded."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from localmath.dialects.scalars import COMPOUND_NAMES
from localmath.frontend.errors import refusal
from localmath.frontend.trace.constant_folding import fold_constants, fold_conversion
from localmath.frontend.trace.dispatch import DISPATCH
from localmath.frontend.trace.graph import Node, current
from localmath.frontend.trace.kinds import (
    BOOL,
    FLOAT64,
    INT64,
    UINT64,
    Case,
    Kind,
    Scalar,
    extent_value,
    fits,
    from_parts,
    is_approximate,
    is_union,
    kind_of,
    parts_in,
    promote_kinds,
    raw,
    same_number,
    size_of,
    weaken,
    wrap,
)
from localmath.frontend.trace.symbolic import COMPARISONS
from localmath.sizes import Size, bounds, greatest, least

REAL_PARTS = "take `z.real`, `z.imag` or `abs(z)`"
PREDICATES = frozenset(COMPARISONS.values())
_ON_SIZES: dict[str, Any] = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_ON_SIZES |= {"minimum": least, "maximum": greatest}
_OPPOSITES = {"less": "greater_equal", "greater": "less_equal", "equal": "not_equal"}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}


def strengthen(value: Any) -> Any:
    """A number as NumPy holds it when nothing gives it another type: a weak one becomes bool, int64 or float64."""
    if is_union(value):
        return convert(value, promote_kinds(Kind(kind_of(case.value).dtype) for case in value.cases).dtype)
    return convert(value, UINT64 if isinstance(value, int) and value >= 2**63 else kind_of(value).dtype)


def convert(value: Any, dtype: np.dtype) -> Any:
    """The number in a strong type. A weak constant that does not fit is refused."""
    kind = kind_of(value)
    if kind.dtype.kind == "c" and dtype.kind not in "cb":
        raise refusal("type", f"a complex number cannot become {dtype.name}", hint=REAL_PARTS)
    if type(value) is not Scalar:
        if kind.weak and not fits(value, dtype):
            shown = value if not isinstance(value, int) or abs(value) < 10**40 else f"of {value.bit_length()} bits"
            hint = "convert the other value to a wider type first"
            raise refusal("type", f"the constant {shown} does not fit {dtype.name}", hint=hint)
        return fold_conversion(value, dtype)
    node = value.node
    if node.dtype == dtype:
        return Scalar(node) if kind.weak or value.cases else value
    if is_approximate(value):
        return of_cases(value.cases, dtype)
    if node.dtype in COMPOUND_NAMES or dtype in COMPOUND_NAMES:
        return DISPATCH.convert_compound(Scalar(node), dtype)
    if dtype == BOOL:
        return primitive("not_equal", value, node.dtype.type(0))
    if node.op == "select" and not any(type(arm) is Node for arm in node.args[1:]):
        return select(wrap(node.args[0]), *(fold_conversion(arm, dtype) for arm in node.args[1:]))
    if node.op == "convert" and _is_detour(node.args[0].dtype, node.dtype, dtype):
        return convert(Scalar(node.args[0]), dtype)
    return _emit("convert", (node,), dtype)


def _is_detour(source: np.dtype, middle: np.dtype, target: np.dtype) -> bool:
    """Whether converting through a type gives what converting directly does."""
    exact = np.can_cast(source, middle) and source.itemsize < 8
    return exact and (source == target or (source.kind == "f") == (middle.kind == "f"))


def of_cases(cases: Sequence[Case], dtype: np.dtype) -> Any:
    values = [convert(strengthen(case.value), dtype) for case in cases]
    result = values[-1]
    for case, value in zip(cases[-2::-1], values[-2::-1], strict=True):
        result = select(case.flag, value, result)
    return result


def convert_to(value: Any, kind: Kind) -> Any:
    return weaken(convert(value, kind.dtype), kind.weak)


def truth(value: Any) -> Any:
    """A number as a condition: a Python bool if it is static."""
    return convert(value, BOOL) if type(value) is Scalar else bool(value)


def _emit(op: str, args: Any, dtype: np.dtype) -> Scalar:
    node = current().share(op, args, dtype)
    node.static = all(argument.static for argument in args if type(argument) is Node)
    return Scalar(node)


def primitive(op: str, *operands: Any) -> Any:
    """One op of the IR, named as NumPy's function, on strong numbers of one type."""
    args = [raw(operand) for operand in operands]
    if not any(type(argument) is Node for argument in args):
        return fold_constants(op, args)
    dtype = args[0].dtype
    if len(args) == 2 and dtype == INT64 and (size := _as_size(op, *map(size_of, args))) is not None:
        return convert(extent_value(size), INT64)
    if len(args) == 2 and (simpler := _simplify(op, args[0], args[1], dtype)) is not None:
        return simpler
    return _emit(op, args, BOOL if op in PREDICATES else dtype)


def _as_size(op: str, left: Any, right: Any) -> Any:
    """Arithmetic on extents stays a size, which bounds a loop and proves an index, unless it may overflow."""
    if left is None or right is None:
        return None
    if op == "floor_divide" and type(right) is int and right:
        size = left // right if right > 0 else -left // -right
    elif op in _ON_SIZES:
        size = _ON_SIZES[op](left, right)
        if op in ("minimum", "maximum") and (size is left or size is right) and isinstance(left - right, Size):
            return None  # the proof may hold only for the sizes that generic code serves
    else:
        return None
    return size if max(map(abs, bounds(size))) < 2**62 and len(str(size)) < 200 else None


def _simplify(op: str, left: Any, right: Any, dtype: np.dtype) -> Any:
    """Identities that keep every bit. They also keep a binder plus constants in the form `binder + offset`."""
    if type(left) is not Node and op in ("add", "multiply", "bitwise_and", "bitwise_or"):
        left, right = right, left
    if type(right) is Node:
        return None
    if op in ("multiply", "divide") and right == 1:
        return Scalar(left)
    if dtype == BOOL and op in ("bitwise_and", "bitwise_or"):
        return Scalar(left) if right == (op == "bitwise_and") else right
    if dtype.kind in "iu" and op in ("add", "subtract") and right == 0:
        return Scalar(left)
    if dtype == INT64 and op in ("add", "subtract"):
        offset = right if op == "add" else fold_constants("negative", [right])
        if left.op == "add" and type(left.args[1]) is not Node:
            return primitive("add", wrap(left.args[0]), fold_constants("add", [left.args[1], offset]))
        return _emit("add", (left, offset), dtype)
    return None


def negate(condition: Any) -> Any:
    """The opposite of a bool."""
    if type(condition) is not Scalar:
        return np.bool_(not condition)
    node = condition.node
    if node.op == "bitwise_xor" and node.args[1] is np.True_:
        return Scalar(node.args[0])
    if node.op in _OPPOSITES and node.args[0].dtype.kind != "f":
        return primitive(_OPPOSITES[node.op], *map(wrap, node.args))
    return primitive("bitwise_xor", condition, np.True_)


def select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """One of two strong numbers of one type."""
    if type(condition) is not Scalar:
        return chosen if condition else otherwise
    if same_number(chosen, otherwise):
        return chosen
    dtype = raw(chosen).dtype
    if dtype in COMPOUND_NAMES:
        pairs = zip(parts_in(chosen), parts_in(otherwise), strict=True)
        return from_parts(dtype, [select(condition, *pair) for pair in pairs])
    if dtype == BOOL:
        for constant, other, when in ((otherwise, chosen, True), (chosen, otherwise, False)):
            if type(constant) is not Scalar:
                test = condition if when != bool(constant) else negate(condition)
                return primitive("bitwise_or" if constant else "bitwise_and", test, other)
    return _emit("select", (condition.node, raw(chosen), raw(otherwise)), dtype)


def marked_select(mark: str, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """A choice of plain floats with a `law.derivative`. With "last" its derivative is always that of `otherwise`."""
    args = [*map(raw, (condition, chosen, otherwise))]
    if Node not in map(type, args[1:]):
        return select(condition, chosen, otherwise)
    return _emit(f"select/{mark}", args, args[1].dtype)


def check(condition: Any, contract: str, message: str, expected: str | None = None, actual: Any = None) -> Node | None:
    """Fail the stage unless a condition holds."""
    condition = truth(condition)
    if condition is True:
        return None
    actual = None if actual is None or kind_of(actual).dtype.kind == "c" else actual
    shown = [] if actual is None else [convert(actual, FLOAT64 if kind_of(actual).dtype.kind == "f" else INT64)]
    args = [raw(argument) for argument in (convert(condition, BOOL), *shown)]
    return current().add("check", args, data=(contract, message, expected), kept=True)
