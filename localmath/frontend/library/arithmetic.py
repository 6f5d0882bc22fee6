"""NumPy's functions on numbers, composed from the ops that a stage may hold."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from localmath.frontend.errors import refusal
from localmath.frontend.library import complex_numbers, expansions
from localmath.frontend.trace.branches import choose
from localmath.frontend.trace.cases import by_case
from localmath.frontend.trace.coercions import as_integer
from localmath.frontend.trace.constant_folding import fold_conversion, fold_integers
from localmath.frontend.trace.graph import current, in_stage
from localmath.frontend.trace.kinds import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT64,
    WEAK_BOOL,
    WEAK_FLOAT,
    WEAK_INT,
    Kind,
    Scalar,
    fits,
    integer_range,
    is_float,
    is_union,
    kind_of,
    promote,
    static_range,
    surely_fits,
    weaken,
    without_cases,
)
from localmath.frontend.trace.merge import UNSET, either, selecting
from localmath.frontend.trace.scalars import (
    PREDICATES,
    check,
    convert,
    convert_to,
    negate,
    primitive,
    select,
    strengthen,
    truth,
)
from localmath.frontend.trace.unions import has_integer_and_float, meet, with_holder

_INT8 = np.dtype(np.int8)
_LOGICAL = dict.fromkeys(("multiply", "minimum", "fmin"), "bitwise_and")
_LOGICAL |= dict.fromkeys(("maximum", "fmax"), "bitwise_or")
_ON_BITS = ("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift", "invert")
_SIGNS = {"add": "+", "subtract": "-", "negative": "-"}


def _in_kind(function: Callable[..., Any], kind: Kind, operands: Any) -> Any:
    numbers = [convert(operand, kind.dtype) for operand in operands]
    if kind.dtype == FLOAT16:  # as NumPy does: in float32, and rounded once
        result = function(*(convert(number, FLOAT32) for number in numbers))
        return convert(result, FLOAT16) if is_float(result) else result
    return weaken(function(*numbers), kind.weak)


def _numeric_kind(operands: Any) -> Kind:
    """Where only bools meet, Python counts them as integers and NumPy as int8."""
    kind = promote(operands)
    return kind if kind.dtype != BOOL else WEAK_INT if kind.weak else Kind(_INT8)


def _arithmetic(op: str, *operands: Any) -> Any:
    kind = promote(operands)
    if kind.dtype == BOOL and op in _LOGICAL and not (kind.weak and op == "multiply"):
        return _in_kind(functools.partial(primitive, _LOGICAL[op]), kind, operands)
    if kind.dtype == BOOL and op in _SIGNS and (op == "add" or not kind.weak):
        written = "-bool" if op == "negative" else f"bool {_SIGNS[op]} bool"
        raise refusal("type", f"{written} is refused", hint="write `int(a) + int(b)` to count, or `a | b` for either")
    function = getattr(expansions, op, None) or functools.partial(primitive, op)
    return _in_kind(function, _numeric_kind(operands), operands)


def choose_extreme(op: str, left: Any, right: Any) -> Any:
    """Python's `min` or `max`, which is one of the two, whatever their types."""
    kind = promote((left, right))
    if kind.dtype.kind == "c":
        raise complex_numbers.without_meaning(op[:3])
    for constant, other in ((left, right), (right, left)):
        beyond = isinstance(constant, int) and not is_float(other) and not is_union(other)
        if beyond and not fits(constant, kind.dtype):
            return other if (constant > 0) == (op == "minimum") else constant
    if kind_of(left) == kind_of(right) and not is_union(left) and not is_union(right):
        return _arithmetic(op, left, right)
    chosen = either(_replaces(op, left, right), right, left)
    if not is_union(chosen) and type(chosen) is Scalar:
        return _arithmetic(op, *(convert_to(operand, chosen.kind) for operand in (left, right)))
    if type(chosen) is not Scalar or is_float(chosen):
        return chosen
    return with_holder(chosen, primitive(op, *(convert(operand, chosen.kind.dtype) for operand in (left, right))))


def _replaces(op: str, best: Any, other: Any) -> Any:
    low, high = (other, best) if op == "minimum" else (best, other)
    wins = apply("less", low, high)
    if not is_float(best) and not is_float(other):
        return wins
    lower_zero = apply("greater", apply("signbit", low), apply("signbit", high))
    ties = apply("logical_and", apply("equal", low, high), lower_zero)
    return apply("logical_or", apply("logical_or", wins, ties), apply("isnan", other))


def _numpy_extreme(op: str, left: Any, right: Any) -> Any:
    """It has the strong number's type. A weak integer that wins and does not fit stays as it is; NumPy would raise."""
    dtype = promote((left, right)).dtype
    if dtype.kind not in "iu" or dtype == INT64 or all(surely_fits(x, dtype) for x in (left, right) if kind_of(x).weak):
        return _arithmetic(op, left, right)
    chosen, (lowest, highest) = choose_extreme(op, left, right), integer_range(dtype)
    if not is_union(chosen):
        return chosen
    inside = apply("logical_and", apply("greater_equal", chosen, lowest), apply("less_equal", chosen, highest))
    return either(inside, convert(chosen, dtype), convert_to(chosen, WEAK_INT))


def _bitwise(op: str, *operands: Any) -> Any:
    kind = _numeric_kind(operands) if op.endswith("shift") else promote(operands)
    if kind.dtype.kind == "f":
        actual = " and ".join(str(kind_of(operand)) for operand in operands)
        hint = "convert both to one integer type, or look at a float's bits with `x.view(np.uint32)`"
        raise refusal("type", "bit operators take integers or bools with a common type", actual=actual, hint=hint)
    if op == "invert" and kind == WEAK_BOOL and in_stage() and current().notation:
        raise refusal("type", "~ makes -1 or -2 of a Python bool, and both are true", hint="write `not`")
    return _in_kind(expansions.invert if op == "invert" else functools.partial(primitive, op), kind, operands)


def compare(op: str, left: Any, right: Any) -> Any:
    """Integers compare by value, whatever their types."""
    kinds = kind_of(left), kind_of(right)
    kind = promote((left, right))
    if any(each.dtype.kind == "f" for each in kinds):
        ends = [
            (math.inf if operand > 0 else -math.inf) if each.weak and _overflows(operand, kind.dtype) else operand
            for operand, each in zip((left, right), kinds, strict=True)
        ]
        return _in_kind(functools.partial(primitive, op), kind, ends)
    dtype = kind.dtype
    for operand, each in zip((left, right), kinds, strict=True):
        if each == WEAK_INT and _overflows(operand, dtype):
            return weaken(np.bool_(fold_integers(op, (operand, 0) if operand is left else (0, operand))), kind.weak)
        if each == WEAK_INT and type(operand) is Scalar:
            dtype = np.promote_types(dtype, INT64)
    if dtype.kind != "f":
        return weaken(primitive(op, convert(left, dtype), convert(right, dtype)), kind.weak)
    signed = convert(left if kinds[0].dtype.kind == "i" else right, INT64)
    if_negative = np.bool_(fold_integers(op, (-1, 0) if kinds[0].dtype.kind == "i" else (0, -1)))
    unsigned = [
        convert(signed if each.dtype.kind == "i" else operand, UINT64)
        for operand, each in zip((left, right), kinds, strict=True)
    ]
    return select(primitive("less", signed, np.int64(0)), if_negative, primitive(op, *unsigned))


def _overflows(operand: Any, dtype: np.dtype) -> bool:
    return type(operand) is not Scalar and not fits(operand, dtype)


def float_kind(operands: Any) -> Kind:
    """The argument's float type. Integers of up to 16 bits give float32, and wider ones float64."""
    kind = promote(operands)
    return (
        kind
        if kind.dtype.kind == "f"
        else Kind(FLOAT32 if kind.dtype.itemsize <= 2 else FLOAT64)
        if not kind.weak
        else Kind(FLOAT64, True)
    )


def _floating(op: str, *operands: Any) -> Any:
    if op == "fma" and float_kind(operands).dtype == FLOAT16:  # float32 would round twice
        return convert(primitive(op, *(convert(convert(x, FLOAT16), FLOAT64) for x in operands)), FLOAT16)
    return _in_kind(getattr(expansions, op, None) or functools.partial(primitive, op), float_kind(operands), operands)


def _divide(left: Any, right: Any) -> Any:
    kind = promote((left, right))
    kind = kind if kind.dtype.kind == "f" else Kind(FLOAT64, kind.weak)
    return _in_kind(functools.partial(primitive, "divide"), kind, (left, right))


def _power(base: Any, exponent: Any) -> Any:
    kind = _numeric_kind((base, exponent))
    if kind.dtype.kind == "f":
        return _in_kind(expansions.float_power, kind, (base, exponent))
    if type(exponent) is not Scalar and exponent < 0:
        if kind.weak:
            return _power(convert_to(base, Kind(FLOAT64, True)), exponent)
        raise refusal("type", "an integer has no negative power", hint="convert the base to a float")
    if type(exponent) is not Scalar or kind_of(exponent).dtype.kind != "i":
        return _in_kind(expansions.integer_power, kind, (base, exponent))
    whole = compare("greater_equal", exponent, 0)
    if not kind.weak:
        check(whole, "invalid_value", "a NumPy integer has no negative power", "0 or more", exponent)
    power = _in_kind(expansions.integer_power, kind, (base, exponent))
    highest = next((k - 1 for k in range(65) if not fits(base**k, INT64)), None) if isinstance(base, int) else None
    known = static_range(exponent.node)
    if not kind.weak or (known is not None and known[0] >= 0 and (highest is None or known[1] <= highest)):
        return power
    whole = whole if highest is None else apply("logical_and", whole, compare("less_equal", exponent, highest))
    fraction = choose(whole, lambda: UNSET, lambda: _power(convert_to(base, WEAK_FLOAT), exponent))
    return meet([power, fraction], selecting(whole), apart=True)


def _rounding(op: str, operand: Any) -> Any:
    return operand if kind_of(operand).dtype.kind != "f" and op != "rint" else _floating(op, operand)


def _classify(op: str, operand: Any) -> Any:
    kind = float_kind([operand])
    return _in_kind(getattr(expansions, op), kind, [operand])


def _logical(op: str, *operands: Any) -> Any:
    conditions = [convert(truth(operand), BOOL) for operand in operands]
    result = negate(conditions[0]) if op == "not" else primitive(f"bitwise_{op}", *conditions)
    return weaken(result, promote(operands).weak)


def _absolute(operand: Any) -> Any:
    return operand if kind_of(operand) == Kind(BOOL) else _arithmetic("absolute", operand)


def _where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    kind = promote((chosen, otherwise))
    return weaken(select(truth(condition), convert(chosen, kind.dtype), convert(otherwise, kind.dtype)), kind.weak)


def _bitwise_count(operand: Any) -> Any:
    magnitude = _bitwise("bitwise_or", _absolute(operand), False)
    count = primitive("bitwise_count", convert(magnitude, np.dtype(f"u{kind_of(magnitude).dtype.itemsize}")))
    return convert(count, np.dtype(np.uint8))


def cast(value: Any, dtype: np.dtype) -> Any:
    """An explicit conversion. A float constant may overflow to infinity."""
    return fold_conversion(value, dtype) if type(value) is float else convert(value, dtype)


def _family(function: Callable[..., Any], arity: int, names: Any) -> dict[str, tuple[Callable[..., Any], int]]:
    return {name: (functools.partial(function, name), arity) for name in names}


_ELEMENTARY = """sqrt exp log sin cos tanh tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh exp2 expm1 log2
log10 log1p cbrt erf fabs degrees radians"""

FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **_family(_arithmetic, 2, ["add", "subtract", "multiply", "floor_divide", "remainder", "fmod", "fmin", "fmax"]),
    **_family(_arithmetic, 1, ["negative", "positive", "sign"]),
    **_family(_numpy_extreme, 2, ["minimum", "maximum"]),
    **_family(_bitwise, 2, [op for op in _ON_BITS if op != "invert"]),
    **_family(_bitwise, 1, ["invert"]),
    **_family(compare, 2, sorted(PREDICATES)),
    **_family(_floating, 1, _ELEMENTARY.split()),
    **_family(_floating, 2, ["arctan2", "copysign", "hypot", "heaviside", "logaddexp"]),
    **_family(_floating, 3, ["fma"]),
    **_family(_rounding, 1, ["floor", "ceil", "trunc", "rint"]),
    **_family(_classify, 1, ["isnan", "isinf", "isfinite", "signbit"]),
    **{
        f"logical_{op}": (functools.partial(_logical, op), 1 if op == "not" else 2)
        for op in ("and", "or", "xor", "not")
    },
    "divide": (_divide, 2),
    "power": (_power, 2),
    "absolute": (_absolute, 1),
    "square": (lambda x: _in_kind(lambda y: primitive("multiply", y, y), _numeric_kind([x]), [x]), 1),
    "reciprocal": (lambda x: convert_to(_divide(1, x), _numeric_kind([x])), 1),
    "bitwise_count": (_bitwise_count, 1),
    "where": (_where, 3),
    "real": (lambda x: x, 1),
    "imag": (lambda x: convert_to(0, kind_of(x)), 1),
    "conjugate": (lambda x: convert_to(x, _numeric_kind([x])), 1),
    "angle": (lambda x: _floating("arctan2", 0, x), 1),
}
"""Each function by NumPy's name for it, with its number of arguments."""


def require_arity(op: str, arity: int, operands: tuple[Any, ...]) -> None:
    if len(operands) != arity:
        raise refusal("type", f"{op} takes {arity} argument{'s' * (arity > 1)} here", actual=len(operands))


def apply(op: str, *operands: Any) -> Any:
    function, arity = FUNCTIONS[op]
    require_arity(op, arity, operands)
    exact = all(isinstance(operand, int) for operand in operands)
    if exact and not all(isinstance(operand, bool) for operand in operands):
        result = fold_integers(op, [int(operand) for operand in operands])
        if result is not None:
            return result
    if not any(map(is_union, operands)):
        takes_any = op == "where" or op.startswith("logical")
        if not takes_any and any(map(complex_numbers.is_complex, operands)):
            return complex_numbers.apply(op, *operands)
        return function(*operands)
    if op in _ON_BITS:
        operands = tuple(as_integer(x) if is_union(x) and has_integer_and_float(x) else x for x in operands)
    if op.startswith("logical") or (op in PREDICATES and not any(map(is_float, operands))):
        return function(*map(without_cases, operands))  # only the values matter
    return by_case(functools.partial(apply, op), *operands, can_fail=op == "power")


def apply_numpy(op: str, *operands: Any) -> Any:
    """NumPy's function of this name, whose result is strong even if no argument is."""

    def call(*numbers: Any) -> Any:
        typed = numbers[1:] if op == "where" else numbers
        return apply(op, *(map(strengthen, numbers) if all(kind_of(x).weak for x in typed) else numbers))

    return by_case(call, *operands, can_fail=op == "power")
