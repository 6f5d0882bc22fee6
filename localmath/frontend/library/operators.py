"""Operators and elementwise functions on any value: numbers, arrays, tuples and constants."""

from __future__ import annotations

import enum
import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from localmath.frontend.descriptors import Field
from localmath.frontend.errors import refusal
from localmath.frontend.library.arithmetic import apply, apply_numpy, require_arity
from localmath.frontend.library.creation import BROADCASTING, as_array, as_value, spread, stretch
from localmath.frontend.library.masks import Masked, entrywise
from localmath.frontend.trace.arrays import Array, List, from_numbers, require_length
from localmath.frontend.trace.branches import weak_truth
from localmath.frontend.trace.coercions import needs_static, static_integer
from localmath.frontend.trace.dispatch import DISPATCH, dispatched
from localmath.frontend.trace.graph import call, spend
from localmath.frontend.trace.kinds import (
    FLOAT64,
    WEAK_COMPLEX,
    Kind,
    Scalar,
    describe,
    extent_value,
    is_number,
    is_union,
    kind_of,
    same_number,
    weaken,
)
from localmath.frontend.trace.lazy import Lazy, is_short, mapped
from localmath.frontend.trace.loops import entries, is_long_vector
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.records import special_method
from localmath.frontend.trace.scalars import PREDICATES, check, convert
from localmath.frontend.trace.series import Series, series_of
from localmath.frontend.trace.symbolic import BINARY, COMPARISONS, UNARY
from localmath.frontend.trace.uses import used_as_array

_SEQUENCES = (tuple, list, Series)
_SPECIAL_NAMES = {op: special for special, op in (BINARY | COMPARISONS | UNARY).items()}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def lazy_operand(value: Any) -> Any:
    """An operand beside a lazy array. A field stands for all its elements."""
    value = DISPATCH.whole_field(value) if isinstance(value, Field) else value
    return value if is_number(value) or isinstance(value, Lazy) or is_long_vector(value) else as_array(value)


def map_numbers(function: Callable[..., Any], *operands: Any) -> Any:
    """A function of numbers on arrays, with NumPy's broadcasting. Tuples and lists count as arrays."""
    operands = tuple(map(extent_value, operands))
    if any(isinstance(operand, Masked) for operand in operands):
        return entrywise(functools.partial(map_numbers, function), operands)
    if not any(isinstance(operand, (Array, np.ndarray, range, *_SEQUENCES)) for operand in operands):
        return function(*operands)
    operands = tuple(lazy_operand(operand) if isinstance(operand, Field) else operand for operand in operands)
    for operand, array in itertools.product(operands, (each for each in operands if isinstance(each, Array | Lazy))):
        used_as_array(operand, array.shape, isinstance(array, Lazy))
    if any(isinstance(operand, Lazy) and not is_short(operand.shape) for operand in operands):
        return mapped(lambda *numbers: _as_entry(function(*numbers)), [*map(lazy_operand, operands)])
    spreads = [spread(operand if is_number(operand) else as_array(operand)) for operand in operands]
    try:
        shape = np.broadcast_shapes(*(own for _, own in spreads))
    except ValueError:
        actual = " and ".join(str(own) for _, own in spreads)
        raise refusal("type", "the shapes do not match", actual=actual, hint=BROADCASTING) from None
    require_length(int(np.prod(shape)))
    columns = zip(*(stretch(numbers, own, shape) for numbers, own in spreads), strict=True)
    return from_numbers([_as_entry(function(*column)) for column in columns], shape)


def _as_entry(number: Any) -> Any:
    """Only a weak bound of `np.maximum` and its like that does not fit stays weak beside an array. NumPy raises."""
    if not is_union(number) or not kind_of((weak := number.cases[-1]).value).weak:
        return number
    message = f"the bound does not fit {number.dtype}, the array's type"
    check(apply("logical_not", weak.flag), "invalid_value", message, actual=weak.value)
    return convert(number, number.dtype)


def elementwise(op: str, *operands: Any) -> Any:
    """One of NumPy's universal functions."""
    if op == "divmod":
        return elementwise("floor_divide", *operands), elementwise("remainder", *operands)
    return map_numbers(functools.partial(apply_numpy, op), *operands)


@dispatched
def operate(op: str, *operands: Any) -> Any:
    """One of Python's operators, by NumPy's name for it."""
    require_arity(op, 1 if op in UNARY.values() else 2, operands)
    if all(map(is_number, operands)) and op not in ("divmod", "matmul"):
        if [*map(kind_of, operands)] == [WEAK_COMPLEX, Kind(FLOAT64)] and not is_union(operands[1]):
            return apply(op, operands[0], weaken(operands[1]))  # Python's complex takes a float64 for its own float
        return apply(op, *operands)
    if op not in ("divmod", "matmul") and any(isinstance(operand, Masked) for operand in operands):
        return entrywise(functools.partial(operate, op), operands)
    special = _SPECIAL_NAMES[op]
    attempts = [(special, operands), (_MIRRORED.get(special, f"r{special}"), operands[::-1])]
    if special in _MIRRORED and hasattr(operands[0], "_fields") and isinstance(operands[1], tuple):
        attempts.pop()  # a record inherits a tuple's comparisons, so Python does not ask the other side
    for name, ordered in attempts:
        if method := special_method(ordered[0], name):
            return call(method, *ordered)
    operands = tuple(operand if isinstance(operand, _SEQUENCES) else as_value(operand) for operand in operands)
    if op == "matmul":
        return DISPATCH.call_known(np.matmul, operands, {})
    if op == "divmod":
        return operate("floor_divide", *operands), operate("remainder", *operands)
    if all(map(is_number, operands)):
        return apply(op, *operands)
    if any(isinstance(operand, Array | Lazy) for operand in operands):
        if op in ("equal", "not_equal") and any(operand is None for operand in operands):
            return op == "not_equal"
        if op == "power" and (shortcut := _array_power(*operands)):
            return elementwise(shortcut, operands[0])
        return elementwise(op, *operands)
    if op in PREDICATES:
        return _compare(op, *operands)
    if op in ("add", "multiply") and (joined := _concatenate(op, *operands)) is not None:
        return joined
    if op.startswith("bitwise") and all(isinstance(operand, enum.Flag) for operand in operands):
        return getattr(operands[0], f"__{op.removeprefix('bitwise_')}__")(operands[1])
    if any(type(operand) in (tuple, list, List) or isinstance(operand, Series) for operand in operands):
        actual = " and ".join(map(describe, operands))
        raise refusal("type", f"{op} needs numbers or arrays", actual=actual, hint="make an array with `np.array(...)`")
    return apply(op, *operands)


def _array_power(base: Any, exponent: Any) -> str | None:
    """The function that NumPy calls instead of `**` on an array."""
    if type(exponent) is int and exponent == 2:
        return "square"
    return "sqrt" if type(exponent) is float and exponent == 0.5 and base.dtype.kind == "f" else None


def overloads(record: Any, op: str) -> bool:
    """Whether a record's class defines the operator with this NumPy name."""
    return any(special_method(record, prefix + _SPECIAL_NAMES[op]) for prefix in ("", "i"))


def augmented(op: str, old: Any, operand: Any) -> Any:
    """What `old += operand` and its like assign, where `old` is not changed in place."""
    method = special_method(old, f"i{_SPECIAL_NAMES[op]}")
    return call(method, old, operand) if method else operate(op, old, operand)


def _concatenate(op: str, left: Any, right: Any) -> Any:
    left, right = (tuple(entries(side)) if isinstance(side, Series) else side for side in (left, right))
    if op == "multiply":
        values, count = (left, right) if isinstance(left, tuple | list) else (right, left)
        if not isinstance(values, tuple | list) or not is_number(count) or hasattr(values, "_fields"):
            return None
        what = "the number of copies of a tuple or a list"
        if type(count) is Scalar and kind_of(count).dtype.kind in "iu":
            raise needs_static(
                count, what, "an array's length may be an extent: write `np.zeros(n)` or `np.full(n, x)`"
            )
        times = max(0, static_integer(count, what))
        require_length(max(len(values), 1) * times)
        return List(values * times) if isinstance(values, list) else tuple(values) * times
    for kind, make in ((tuple, tuple), (list, List), (str, str)):
        if isinstance(left, kind) and isinstance(right, kind):
            require_length(len(left) + len(right))
            return make(left + right)  # type: ignore[operator]
    return None


def _compare(op: str, left: Any, right: Any) -> Any:
    """Sequences compare entry by entry, as in Python. Other constants are only equal or not."""
    spend()
    left, right = (tuple(entries(side)) if isinstance(side, Series) else side for side in (left, right))
    if any(isinstance(left, kind) and isinstance(right, kind) for kind in (tuple, list)):
        result = apply(op, len(left), len(right))
        for first, second in reversed(list(zip(left, right, strict=False))):
            decided = op == "not_equal" if op in ("equal", "not_equal") else condition(operate(op, first, second))
            equal = condition(operate("equal", first, second))
            result = (result if equal else decided) if isinstance(equal, bool) else either(equal, result, decided)
        return result
    mixed = is_number(left) != is_number(right) and left is not None and right is not None
    if op not in ("equal", "not_equal") or mixed:
        enums = isinstance(left, enum.Enum) or isinstance(right, enum.Enum)
        hint = "compare with the member's `.value`, or use an IntEnum" if enums else None
        raise refusal("type", f"{describe(left)} and {describe(right)} cannot be compared", hint=hint)
    equal = not (is_number(left) or is_number(right)) and bool(left == right)
    return equal == (op == "equal")


def condition(value: Any) -> Any:
    """Python's `bool` of any value."""
    if method := special_method(value, "bool"):
        value = call(method, value)
    if isinstance(value, Array | Lazy):
        if not same_number(value.size, 1):
            raise refusal("type", "an array is not a condition", hint="use `.any()` or `.all()`")
        value = spread(value)[0][0]
    if isinstance(value, Series) or hasattr(type(value), "as_series"):
        value = series_of(value).length()
    if hasattr(value, "adopt_name"):
        raise refusal(
            "type", f"{describe(value)} is not a condition", hint="read it at an index, or test `is not None`"
        )
    return weak_truth(value)


def single_condition(value: Any) -> Any:
    """A condition that is given to one of our functions, where a sequence's truth, its length, is never meant."""
    value = as_value(value)
    if not (is_number(value) or isinstance(value, Array) or special_method(value, "bool")):
        hint = "pick one entry, as in `reads[name][0]`; a list of `lm.Emit` gives each lane its own condition"
        raise refusal("type", "a condition is one bool or number", actual=describe(value), hint=hint)
    return condition(value)
