"""Scalars and their types, after NumPy 2.

A number is a Python number (static and weak), a NumPy scalar (static) or a `Scalar`. Whatever is static is folded.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from localmath.diagnostics import LocalMathError
from localmath.dialects.scalars import COMPOUND_NAMES, NUMBER_NAMES
from localmath.frontend.errors import refusal
from localmath.frontend.trace.constant_folding import fold_constants, fold_conversion
from localmath.frontend.trace.dispatch import DISPATCH
from localmath.frontend.trace.graph import Node, blaming, current, identity, loops_behind
from localmath.frontend.trace.symbolic import COMPARISONS, Symbolic
from localmath.sizes import Size, bounds, greatest, least

BOOL, INT64, UINT64, FLOAT32, FLOAT64 = map(np.dtype, (np.bool_, np.int64, np.uint64, np.float32, np.float64))
FLOAT16, COMPLEX64, COMPLEX128 = map(np.dtype, (np.float16, np.complex64, np.complex128))
NARROW_FLOATS = (FLOAT16, FLOAT32, COMPLEX64)
RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_OVERFLOWS = {2: 2**16 - 2**4, 4: 2**128 - 2**103, 8: 2**1024 - 2**970}
"""By a float's bytes, the least number that rounds to infinity."""
_REAL_PARTS = "take `z.real`, `z.imag` or `abs(z)`"
PREDICATES = frozenset(COMPARISONS.values())
_ON_SIZES: dict[str, Any] = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_ON_SIZES |= {"minimum": least, "maximum": greatest}
_OPPOSITES = {"less": "greater_equal", "greater": "less_equal", "equal": "not_equal"}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}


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


_INSTEAD_OF_A_NUMBER = {
    "Field": "read a field at an index, as in `f[i]`, or take all of it: `f[:]`",
    "Sample": "a sample's number is its `.value`",
    "Lanes": "gather a field through the lanes, as in `f[rel(i)]`",
    "NoneType": "a function gives None on a path that has no `return`",
    "str": "a field holds numbers: use an IntEnum, or a constant; a member comes after the item, as in `f[i].x`",
}


def number_hint(value: Any) -> str | None:
    """For what stands where one number should."""
    if isinstance(value, Symbolic):
        return (
            "pick an entry, as in `v[0]`, or reduce it, as in `v.sum()`; NumPy's functions take arrays, `math`'s do not"
        )
    if isinstance(value, tuple | list) and type(value).__name__ != "Sample":
        return f"pick a member: {', '.join(value._fields)}" if hasattr(value, "_fields") else "pick an entry: `t[0]`"
    return _INSTEAD_OF_A_NUMBER.get(type(value).__name__)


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


def strengthen(value: Any) -> Any:
    """A number as NumPy holds it when nothing gives it another type: a weak one becomes bool, int64 or float64."""
    if is_union(value):
        return convert(value, promote_kinds(Kind(kind_of(case.value).dtype) for case in value.cases).dtype)
    return convert(value, UINT64 if isinstance(value, int) and value >= 2**63 else kind_of(value).dtype)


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


def convert(value: Any, dtype: np.dtype) -> Any:
    """The number in a strong type. A weak constant that does not fit is refused."""
    kind = kind_of(value)
    if kind.dtype.kind == "c" and dtype.kind not in "cb":
        raise refusal("type", f"a complex number cannot become {dtype.name}", hint=_REAL_PARTS)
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
        return _of_cases(value.cases, dtype)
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


def _of_cases(cases: Sequence[Case], dtype: np.dtype) -> Any:
    values = [convert(strengthen(case.value), dtype) for case in cases]
    result = values[-1]
    for case, value in zip(cases[-2::-1], values[-2::-1], strict=True):
        result = select(case.flag, value, result)
    return result


def as_integer(value: Any) -> Any:
    """A power of integers where only an integer will do: it fails the stage if it is a fraction. Others stay."""
    value = extent_value(value)
    if not is_approximate(value):
        return value
    whole = [case for case in value.cases if not is_float(case.value)]
    for case in value.cases:
        if is_float(case.value):
            message = "an integer is needed here, and this power is a fraction or has more than 63 bits"
            check(negate(convert(case.flag, BOOL)), "invalid_value", message)
    if len(whole) == 1:
        return whole[0].value
    dtype = UINT64 if any(kind_of(case.value).dtype == UINT64 for case in whole) else INT64
    integer = _of_cases(whole, dtype)
    return Scalar(integer.node, cases=tuple(whole)) if type(integer) is Scalar else integer


def convert_to(value: Any, kind: Kind) -> Any:
    return weaken(convert(value, kind.dtype), kind.weak)


def stored(value: Any, dtype: np.dtype, what: str) -> Any:
    """Convert as a store does: to any type that loses no kind."""
    for case in value.cases if is_union(value) else ():
        if isinstance(case.value, int):
            convert(case.value, dtype)  # refuses a constant that does not fit
    value = value if dtype.kind in "fc" else as_integer(value)
    kind = kind_of(value)
    if RANKS[kind.dtype.kind] > RANKS[dtype.kind]:
        hint = "compare instead, as in `x != 0`" if dtype == BOOL else f"convert explicitly, as in `np.{dtype.name}(x)`"
        hint = _REAL_PARTS if kind.dtype.kind == "c" else hint
        message = f"{what} holds {dtype.name}, and this value is {kind}"
        raise refusal("type", message, expected=dtype.name, actual=str(kind), hint=hint)
    return convert(value, dtype)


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


def needs_static(value: Any, what: str, hint: str | None = None) -> LocalMathError:
    error = refusal("not_static", f"{what} must be static, and this is computed", hint=hint)
    return blaming(error, loops_behind(value.node) if type(value) is Scalar else ())


def require_integer(value: Any, what: str) -> None:
    kind = kind_or_none(value)
    if kind is None or kind.dtype.kind not in "iu":
        hint = "convert it, as in `int(x)`, or divide with `//`" if kind else number_hint(value)
        if (kind.dtype if kind else getattr(value, "dtype", None)) == BOOL:
            hint = "a mask picks no fixed number of entries: write `np.where(mask, a, b)`; `int(b)` makes a bool 0 or 1"
        raise refusal("type", f"{what} is an integer", expected="an integer", actual=describe(value), hint=hint)


def static_integer(value: Any, what: str) -> int:
    require_integer(value := as_integer(value), what)
    if type(value) is Scalar:
        raise needs_static(value, what)
    return int(value)


def as_index(value: Any, what: str = "an index") -> Any:
    """An integer as a weak one."""
    require_integer(value := as_integer(value), what)
    return convert_to(value, WEAK_INT)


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


def check(condition: Any, contract: str, message: str, expected: str | None = None, actual: Any = None) -> Node | None:
    """Fail the stage unless a condition holds."""
    condition = truth(condition)
    if condition is True:
        return None
    actual = None if actual is None or kind_of(actual).dtype.kind == "c" else actual
    shown = [] if actual is None else [convert(actual, FLOAT64 if kind_of(actual).dtype.kind == "f" else INT64)]
    args = [raw(argument) for argument in (convert(condition, BOOL), *shown)]
    return current().add("check", args, data=(contract, message, expected), kept=True)
