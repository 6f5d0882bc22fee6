"""Functions of `math` that are composed of others. Python computes those of static arguments."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from localmath.frontend.library import iterators
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.functions import from_math, on_constants
from localmath.frontend.library.operators import map_numbers
from localmath.frontend.trace.coercions import as_index
from localmath.frontend.trace.kinds import WEAK_FLOAT, WEAK_INT, Scalar, promote
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.scalars import check, convert, convert_to

_SCALED_ERFC = (
    *(-8.906208663934622e-09, -9.456271524915692e-09, 1.0181247475149971e-07, 5.883230632914435e-08),
    *(-8.187662562915786e-07, 3.0994402010831546e-07, 5.706827475068264e-06, -1.1232086023404734e-05),
    *(-2.4398609353512906e-05, 0.00015062567141369432, -0.00019925669640425623, -0.0007577743061693371),
    *(0.005031969952329153, -0.016197733895959854, 0.03716751554242076, -0.06633036582729279),
    *(0.09373283499798463, -0.10103906603558063, 0.06809705425470212, 0.015379652102606133),
    *(-0.13962111684056255, 1.2329951186255526),
)
"""Chebyshev's fit to (1 + 2x) exp(x^2) erfc(x), in t = (x - 4) / (x + 4) from -1 to 0.75."""
_STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_SHIFT = 10
"""Stirling's series is used from here on."""


def _polynomial(coefficients: Sequence[float], x: Any) -> Any:
    return functools.reduce(lambda total, coefficient: apply("fma", total, x, coefficient), coefficients)


def _erfc(x: Any) -> Any:
    size = either(abs(x) > 28, 28.0, either(x < 0, -x, x))
    square = size * size
    bell = from_math("exp", -square) * (1 - apply("fma", size, size, -square))
    tail = _polynomial(_SCALED_ERFC, (size - 4) / (size + 4)) / (1 + 2 * size) * bell
    return either(x < 0, 2 - tail, tail)


def _by_stirling(x: Any) -> tuple[Any, Any, Any, Any]:
    """y, which is |x| or more; the small terms of log(gamma(y)); gamma(y) / gamma(|x|); and x sin(pi x)."""
    size = abs(x)
    is_small = size < _SHIFT
    y, rising = either(is_small, size + _SHIFT, size), math.prod((size + k for k in range(1, _SHIFT)), start=size)
    rest = _polynomial(_STIRLING, 1 / (y * y)) / y + math.log(2 * math.pi) / 2
    whole = from_math("rint", x)
    sine = from_math("sin", math.pi * (x - whole)) * either(from_math("fmod", whole, 2.0) == 0, 1.0, -1.0)
    return y, rest, either(is_small, rising, 1.0), x * sine


def _lgamma(x: Any) -> Any:
    y, rest, rising, turn = _by_stirling(x)
    value = (y - 0.5) * (from_math("log", y) - 1) + (rest - 0.5) - from_math("log", rising)
    value = either(x < 0, from_math("log", math.pi / abs(turn)) - value, either((x == 1) | (x == 2), 0.0, value))
    return either(apply("isinf", x), math.inf, value)


def _gamma(x: Any) -> Any:
    y, rest, rising, turn = _by_stirling(x)
    root = from_math("power", y, y / 2 - 0.25)
    value = either(y > 172, math.inf, root * from_math("exp", -y) * from_math("exp", rest) * root / rising)
    is_whole = x == from_math("rint", x)
    reflected = either(is_whole, math.nan, -math.pi / turn / value)
    return either(x < 0, reflected, from_math("copysign", either(is_whole, from_math("rint", value), value), x))


def _isqrt(n: Any) -> Any:
    check(n >= 0, "invalid_value", "math.isqrt takes no negative number", actual=n)
    root = apply("minimum", convert_to(from_math("sqrt", n), WEAK_INT), 3_037_000_499)
    return either(root * root > n, root - 1, root)


def _gcd(first: Any, second: Any) -> Any:
    def step(pair: Any, _: Any) -> Any:
        return either(pair[1] == 0, pair, (pair[1], apply("remainder", *pair)))

    return abs(iterators.loop(range(96), step, (first, second), until=lambda pair: pair[1] == 0)[0])


def _numpy_gcd(first: Any, second: Any) -> Any:
    return convert(_computed(math.gcd, _gcd, as_index, first, second), promote([first, second]).dtype)


def _computed(function: Any, composed: Callable[..., Any], taken: Callable[[Any], Any], /, *arguments: Any) -> Any:
    if all(type(argument) is not Scalar or argument.node.static for argument in arguments):
        return on_constants(function, *arguments)
    numbers = [*map(taken, arguments)]
    return functools.reduce(composed, numbers, 0) if function is math.gcd else composed(*numbers)


KNOWN: dict[Any, Callable[..., Any]] = {
    **{
        function: functools.partial(_computed, function, composed, functools.partial(convert_to, kind=WEAK_FLOAT))
        for function, composed in ((math.erfc, _erfc), (math.gamma, _gamma), (math.lgamma, _lgamma))
    },
    math.isqrt: functools.partial(_computed, math.isqrt, _isqrt, as_index),
    math.gcd: functools.partial(_computed, math.gcd, _gcd, as_index),
    np.gcd: functools.partial(map_numbers, _numpy_gcd),
}
