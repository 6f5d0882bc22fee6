"""Functions that the IR has no op for, with NumPy's results. Each takes strong numbers of one type."""

import math
from typing import Any

import numpy as np

from localmath.frontend.trace.branches import BREAK, NEXT, Outcomes, Variables, arrive, branch, leave
from localmath.frontend.trace.kinds import BOOL, FLOAT64, Scalar, raw
from localmath.frontend.trace.loops import Style, loop
from localmath.frontend.trace.scalars import convert, marked_select, negate, primitive, select


def _with(op: str, x: Any, constant: Any) -> Any:
    return primitive(op, x, _like(x, constant))


def _like(x: Any, constant: Any) -> Any:
    return raw(x).dtype.type(constant)


def _kind(x: Any) -> str:
    return raw(x).dtype.kind


def positive(x: Any) -> Any:
    return x


def negative(x: Any) -> Any:
    return primitive("negative", x) if _kind(x) == "f" else primitive("subtract", _like(x, 0), x)


def absolute(x: Any) -> Any:
    if _kind(x) == "f":
        return primitive("fabs", x)
    return x if _kind(x) == "u" else primitive("maximum", x, negative(x))


def invert(x: Any) -> Any:
    return negate(x) if raw(x).dtype == BOOL else primitive("bitwise_xor", x, ~_like(x, 0))


def sign(x: Any) -> Any:
    rest = select(isnan(x), x, _like(x, 0)) if _kind(x) == "f" else _like(x, 0)
    if _kind(x) != "u":
        rest = select(_with("less", x, 0), _like(x, -1), rest)
    return select(_with("greater", x, 0), _like(x, 1), rest)


def _wrong_side(rest: Any, divisor: Any) -> Any:
    """Whether a truncated remainder has not the divisor's sign."""
    differ = primitive("bitwise_xor", _with("less", rest, 0), _with("less", divisor, 0))
    return primitive("bitwise_and", _with("not_equal", rest, 0), differ)


def remainder(a: Any, b: Any) -> Any:
    if _kind(a) != "f" and type(b) is not Scalar and b > 0 and not b & (b - 1):
        return primitive("bitwise_and", a, b - 1)
    rest = primitive("fmod", a, b)
    if _kind(a) == "u":
        return rest
    positive_divisor = type(b) is not Scalar and b > 0
    wrong = _with("less", rest, 0) if positive_divisor else _wrong_side(rest, b)
    moved = select(wrong, primitive("add", rest, b), rest)
    if _kind(a) == "i":
        return moved
    return marked_select("last", _with("equal", rest, 0), primitive("copysign", _like(a, 0), b), moved)


def floor_divide(a: Any, b: Any) -> Any:
    if _kind(a) != "f":
        return primitive("floor_divide", a, b)
    rest, ratio = primitive("fmod", a, b), primitive("divide", a, b)
    quotient = primitive("divide", primitive("subtract", a, rest), b)
    quotient = select(_wrong_side(rest, b), _with("subtract", quotient, 1), quotient)
    floor = primitive("floor", quotient)
    nearest = select(_with("greater", primitive("subtract", quotient, floor), 0.5), _with("add", floor, 1), floor)
    signed = select(_with("equal", quotient, 0), primitive("copysign", _like(a, 0), ratio), nearest)
    return select(_with("equal", b, 0), ratio, signed)


def _product(base: Any, count: int) -> Any:
    if count <= 1:
        return base if count else _like(base, 1)
    half = _product(base, count // 2)
    square = primitive("multiply", half, half)
    return primitive("multiply", square, base) if count % 2 else square


def float_power(base: Any, exponent: Any) -> Any:
    """The simpler ops have the bits that pow has at these exponents, and tell the schedule how little they cost."""
    if type(exponent) is not Scalar:
        if exponent in (0, 1, 2):
            return _product(base, int(exponent))
        if exponent == -1:
            return primitive("divide", _like(base, 1), base)
        if exponent == 0.5:
            root = _with("add", primitive("sqrt", base), 0)  # as in pow, the root of -0.0 is 0.0
            return select(_with("equal", base, -math.inf), _like(base, math.inf), root)
    return primitive("power", base, exponent)


def integer_power(base: Any, exponent: Any) -> Any:
    """It wraps. With a negative exponent the result means nothing."""
    if type(exponent) is not Scalar:
        return _product(base, int(exponent))
    if type(base) is not Scalar and base == 2:
        return primitive("left_shift", _like(base, 1), exponent)

    def step(_: Any, now: Variables) -> Outcomes:
        odd = _with("not_equal", _with("bitwise_and", now["bits"], 1), 0)
        after = {
            "power": select(odd, primitive("multiply", now["power"], now["square"]), now["power"]),
            "square": primitive("multiply", now["square"], now["square"]),
            "bits": _with("right_shift", now["bits"], 1),
        }
        return branch(_with("greater", after["bits"], 0), lambda: leave(NEXT, after), lambda: leave(BREAK, after))

    start = {"power": _like(base, 1), "square": base, "bits": exponent}
    return arrive(loop(range(64), start, step, Style(exits=True))[NEXT])["power"]


def isnan(x: Any) -> Any:
    return primitive("not_equal", x, x)


def isinf(x: Any) -> Any:
    return _with("equal", absolute(x), math.inf)


def isfinite(x: Any) -> Any:
    return _with("less", absolute(x), math.inf)


def signbit(x: Any) -> Any:
    return _with("less", primitive("copysign", _like(x, 1), x), 0)


def fmin(a: Any, b: Any) -> Any:
    return select(isnan(a), b, select(isnan(b), a, primitive("minimum", a, b)))


def fmax(a: Any, b: Any) -> Any:
    return select(isnan(a), b, select(isnan(b), a, primitive("maximum", a, b)))


def degrees(x: Any) -> Any:
    return _with("multiply", x, _like(x, 180) / _like(x, math.pi))


def radians(x: Any) -> Any:
    return _with("multiply", x, _like(x, math.pi) / _like(x, 180))


def heaviside(x: Any, at_zero: Any) -> Any:
    return select(_with("equal", x, 0), at_zero, select(_with("less", x, 0), _like(x, 0), sign(x)))


def logaddexp(a: Any, b: Any) -> Any:
    rest = primitive("log1p", primitive("exp", negative(absolute(primitive("subtract", a, b)))))
    general = primitive("add", primitive("maximum", a, b), rest)
    return marked_select("last", primitive("equal", a, b), _with("add", a, math.log(2)), general)


def hypot(a: Any, b: Any) -> Any:
    """Scaled by a power of two, so that the squares neither overflow nor vanish."""
    dtype = raw(a).dtype
    x, y, scale = convert(a, FLOAT64), convert(b, FLOAT64), np.float64(1)
    if dtype == FLOAT64:
        largest = primitive("maximum", absolute(x), absolute(y))
        scale = select(_with("less", largest, 2.0**-400), np.float64(2.0**600), scale)
        scale = select(_with("greater", largest, 2.0**400), np.float64(2.0**-600), scale)
    x, y = primitive("multiply", x, scale), primitive("multiply", y, scale)
    length = primitive("sqrt", primitive("add", _product(x, 2), _product(y, 2)))
    infinite = primitive("bitwise_or", isinf(a), isinf(b))
    return select(infinite, _like(a, math.inf), convert(primitive("divide", length, scale), dtype))
