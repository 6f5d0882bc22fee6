"""NumPy's functions on complex numbers, written on their two parts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from localmath.frontend.errors import refusal
from localmath.frontend.library import expansions
from localmath.frontend.trace.branches import BREAK, NEXT, Outcomes, Variables, arrive, branch, leave
from localmath.frontend.trace.kinds import INT64, Kind, Scalar, from_parts, kind_of, parts_in, promote, weaken
from localmath.frontend.trace.loops import Style, loop
from localmath.frontend.trace.scalars import convert, primitive, select

_HIGHEST_PRODUCT = 99
"""As in NumPy, a power up to this is a product."""


class Pair(NamedTuple):
    """Two strong floats of one type. Python's operators on them are IEEE's, whether they are static or not."""

    re: Any
    im: Any

    def like(self, re: float, im: float = 0.0) -> Pair:
        return Pair(self.re.dtype.type(re), self.re.dtype.type(im))


def _pick(condition: Any, chosen: Pair, otherwise: Pair) -> Pair:
    return Pair(select(condition, chosen.re, otherwise.re), select(condition, chosen.im, otherwise.im))


def _product(a: Pair, b: Pair) -> Pair:
    return Pair(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)


def _quotient(a: Pair, b: Pair, weak: bool = False) -> Pair:
    """Smith's method, which squares nothing. Python divides twice at the end, and NumPy takes a reciprocal."""
    upright = abs(b.re) >= abs(b.im)
    large, small = _pick(upright, b, Pair(b.im, b.re))
    ratio = select(_is_zero(b), large.dtype.type(0), small / large)
    divisor = select(_is_zero(b), abs(large), large + small * ratio)
    re, im = _pick(
        upright, Pair(a.re + a.im * ratio, a.im - a.re * ratio), Pair(a.re * ratio + a.im, a.im * ratio - a.re)
    )
    return Pair(re / divisor, im / divisor) if weak else Pair(re * (1 / divisor), im * (1 / divisor))


def _is_zero(z: Pair) -> Any:
    return (z.re == 0) & (z.im == 0)


def _scaled(factor: Any, wave: Any) -> Any:
    """A zero stays one beside an infinite factor."""
    return select((wave == 0) & expansions.isinf(factor), wave * expansions.sign(factor), factor * wave)


def _exp(z: Pair) -> Pair:
    size = primitive("exp", z.re)
    return Pair(size * primitive("cos", z.im), _scaled(size, primitive("sin", z.im)))


def _log(z: Pair) -> Pair:
    """Near the unit circle, the logarithm of the rounded length would have few correct digits."""
    # At a tie each takes the derivative of its first operand.
    large, small = primitive("maximum", abs(z.re), abs(z.im)), primitive("minimum", abs(z.im), abs(z.re))
    length = expansions.hypot(*z)
    near = primitive("log1p", (large - 1) * (large + 1) + small * small) / 2
    return Pair(select((length > 0.71) & (length < 1.73), near, primitive("log", length)), _angle(z))


def _log_in(base: float) -> Callable[[Pair], Pair]:
    return lambda z: Pair(*(part * (1 / math.log(base)) for part in _log(z)))


def _angle(z: Pair) -> Any:
    return primitive("arctan2", z.im, z.re)


def _sqrt(z: Pair) -> Pair:
    """Scaled by a square, so that the sum neither overflows nor is subnormal."""
    largest = primitive("maximum", abs(z.re), abs(z.im))
    before, after = _pick(largest < 1, z.like(2.0**60, 2.0**-30), z.like(2.0**-2, 2))
    x, y = abs(z.re) * before, abs(z.im) * before
    root = primitive("sqrt", (x + expansions.hypot(x, y)) / 2) * after
    other = select(root == 0, root, abs(z.im) / (root + root))
    re, im = _pick(z.re < 0, Pair(other, root), Pair(root, other))
    re, im = _pick(expansions.isinf(z.im), z.like(math.inf, math.inf), Pair(re, im))
    return Pair(re, primitive("copysign", im, z.im))


def _sinh(z: Pair) -> Pair:
    return Pair(
        primitive("sinh", z.re) * primitive("cos", z.im), _scaled(primitive("cosh", z.re), primitive("sin", z.im))
    )


def _cosh(z: Pair) -> Pair:
    return Pair(
        primitive("cosh", z.re) * primitive("cos", z.im), _scaled(primitive("sinh", z.re), primitive("sin", z.im))
    )


def _tanh(z: Pair) -> Pair:
    """Kahan's formula. Far out the real part is 1 or -1, and its terms would overflow."""
    slope, rise = primitive("tan", z.im), primitive("sinh", z.re)
    secant, square = 1 + slope * slope, rise * rise
    divisor = 1 + secant * square
    near = Pair(secant * primitive("sqrt", 1 + square) * rise / divisor, slope / divisor)
    far = Pair(expansions.sign(z.re), slope / secant / square)
    return _pick(abs(z.re) > 2.5 * z.re.dtype.itemsize, far, near)


def _turned(hyperbolic: Callable[[Pair], Pair]) -> Callable[[Pair], Pair]:
    """-i f(iz)."""

    def circular(z: Pair) -> Pair:
        re, im = hyperbolic(Pair(-z.im, z.re))
        return Pair(im, -re)

    return circular


def _sign(z: Pair) -> Pair:
    length = expansions.hypot(*z)
    return _pick(length == 0, z.like(0), Pair(z.re / length, z.im / length))


def _static_power(base: Pair, count: int) -> Pair:
    power = None
    while count:
        if count & 1:
            power = base if power is None else _product(power, base)
        base, count = _product(base, base), count >> 1
    return power or base.like(1)


def _computed_power(base: Pair, count: Any) -> Pair:
    """The same products as `_static_power`. `count` is unsigned."""

    def step(_: Any, now: Variables) -> Outcomes:
        power, square, bits, begun = now["state"]
        odd = (bits & 1) != 0
        power = _pick(odd, _pick(begun, _product(power, square), square), power)
        after = {"state": (power, _product(square, square), bits >> 1, begun | odd)}
        return branch(bits > 1, lambda: leave(NEXT, after), lambda: leave(BREAK, after))

    start = {"state": (base.like(1), base, count, np.False_)}
    return arrive(loop(range(64), start, step, Style(exits=True))[NEXT])["state"][0]


def _power(base: Pair, exponent: Any, kind: Kind) -> Pair:
    if type(exponent) is not Scalar:
        if abs(exponent) <= _HIGHEST_PRODUCT and exponent == (count := int(exponent.real)):
            power = _static_power(base, abs(count))
            return _quotient(base.like(1), power, kind.weak) if count < 0 else power
    elif exponent.kind.dtype.kind in "biu":
        signed = exponent.kind.dtype.kind == "i"
        size = expansions.absolute(convert(exponent, INT64)) if signed else exponent
        power = _computed_power(base, convert(size, np.dtype(np.uint64)))
        return _pick(
            signed and primitive("less", convert(exponent, INT64), np.int64(0)),
            _quotient(base.like(1), power, kind.weak),
            power,
        )
    other = Pair(*parts_in(convert(exponent, kind.dtype)))
    of_zero = _pick(other.re > 0, base.like(0), base.like(math.nan, math.nan))
    return _pick(_is_zero(other), base.like(1), _pick(_is_zero(base), of_zero, _exp(_product(other, _log(base)))))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: Pair(a.re + b.re, a.im + b.im),
    "subtract": lambda a, b: Pair(a.re - b.re, a.im - b.im),
    "multiply": _product,
    "square": lambda z: _product(z, z),
    "reciprocal": lambda z: _quotient(z.like(1), z, weak=True),
    "negative": lambda z: Pair(-z.re, -z.im),
    "positive": lambda z: z,
    "conjugate": lambda z: Pair(z.re, -z.im),
    "real": lambda z: z.re,
    "imag": lambda z: z.im,
    "absolute": lambda z: expansions.hypot(*z),
    "angle": _angle,
    "sign": _sign,
    "rint": lambda z: Pair(primitive("rint", z.re), primitive("rint", z.im)),
    "equal": lambda a, b: (a.re == b.re) & (a.im == b.im),
    "not_equal": lambda a, b: (a.re != b.re) | (a.im != b.im),
    "isnan": lambda z: expansions.isnan(z.re) | expansions.isnan(z.im),
    "isinf": lambda z: expansions.isinf(z.re) | expansions.isinf(z.im),
    "isfinite": lambda z: expansions.isfinite(z.re) & expansions.isfinite(z.im),
    **{"exp": _exp, "log": _log, "log2": _log_in(2), "log10": _log_in(10), "sqrt": _sqrt},
    **{"sinh": _sinh, "cosh": _cosh, "tanh": _tanh, "sin": _turned(_sinh), "tan": _turned(_tanh)},
    "cos": lambda z: _cosh(Pair(-z.im, z.re)),
}


def without_meaning(op: str) -> Exception:
    hint = "take `abs(z)`, `z.real` or `z.imag` first"
    return refusal("type", f"{op} takes no complex number in a stage", hint=hint)


def apply(op: str, *operands: Any) -> Any:
    """As in NumPy, a real operand first becomes complex."""
    if op not in (*_FUNCTIONS, "divide", "power"):
        raise without_meaning(op)
    kind = promote(operands)
    pairs = [Pair(*parts_in(convert(operand, kind.dtype))) for operand in operands]
    with np.errstate(all="ignore"):
        if op == "power":
            result = _power(pairs[0], operands[1], kind)
        else:
            result = _quotient(pairs[0], pairs[1], kind.weak) if op == "divide" else _FUNCTIONS[op](*pairs)
    return weaken(from_parts(kind.dtype, result) if type(result) is Pair else result, kind.weak)


def is_complex(number: Any) -> bool:
    return kind_of(number).dtype.kind == "c"
