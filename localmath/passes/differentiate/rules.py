"""The derivative of each pure op. On scalars one linear map serves for tangents and for cotangents."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.facts import fact
from localmath.dialects.scalars import PURE_OPS, constant_value, is_float
from localmath.passes.differentiate.building import Body

_STEPS = frozenset(["math.floor", "math.ceil", "math.trunc", "math.roundeven"])
_Partial = Callable[[Body, Any, Any], Any]

_FACTORS: dict[str, _Partial] = {
    "exp": lambda b, x, y: y,
    "exp2": lambda b, x, y: b("mulf", y, math.log(2)),
    "expm1": lambda b, x, y: b("exp", x),
    "sin": lambda b, x, y: b("cos", x),
    "cos": lambda b, x, y: b("negf", b("sin", x)),
    "tan": lambda b, x, y: b("addf", b("mulf", y, y), 1),
    "sinh": lambda b, x, y: b("cosh", x),
    "cosh": lambda b, x, y: b("sinh", x),
    "tanh": lambda b, x, y: _one_less_square(b, y),
    "erf": lambda b, x, y: b("mulf", b("exp", b("negf", b("mulf", x, x))), 2 / math.sqrt(math.pi)),
}
_DIVISORS: dict[str, _Partial] = {
    "sqrt": lambda b, x, y: b("addf", y, y),
    "cbrt": lambda b, x, y: b("mulf", b("mulf", y, y), 3),
    "log": lambda b, x, y: x,
    "log2": lambda b, x, y: b("mulf", x, math.log(2)),
    "log10": lambda b, x, y: b("mulf", x, math.log(10)),
    "log1p": lambda b, x, y: b("addf", x, 1),
    "asin": lambda b, x, y: b("sqrt", _one_less_square(b, x)),
    "acos": lambda b, x, y: b("negf", b("sqrt", _one_less_square(b, x))),
    "atan": lambda b, x, y: b("addf", b("mulf", x, x), 1),
    "asinh": lambda b, x, y: b("cosh", y),
    "acosh": lambda b, x, y: b("sinh", y),
    "atanh": lambda b, x, y: _one_less_square(b, x),
}
"""Of an operand `x` and the result `y`."""


def _one_less_square(b: Body, x: SSAValue) -> SSAValue:
    return b("mulf", b("subf", 1, x), b("addf", x, 1))


def mark_of(op: Operation) -> str | None:
    return fact(op, law.DERIVATIVE) if op.name == "arith.select" else None


def carriers(op: Operation) -> list[int]:
    """The positions of the operands through which a derivative passes to the result."""
    if op.name not in PURE_OPS or op.name in _STEPS or not is_float(op.results[0].type):
        return []
    if mark := mark_of(op):
        return [] if mark == "held" else [2]
    return [0] if op.name == "math.copysign" else [k for k, x in enumerate(op.operands) if is_float(x.type)]


def scaled(b: Body, op: Operation, position: int, operands: Sequence[SSAValue], y: SSAValue, t: SSAValue) -> SSAValue:
    """`t` times the partial derivative of the result `y` by one operand. Conversions are left to the caller."""
    name, x = op.name.partition(".")[2], operands[position]
    match name, position:
        case ("addf" | "extf" | "truncf" | "bitcast", _) | ("subf" | "remf", 0) | ("fma", 2):
            return t
        case "subf" | "negf", _:
            return b("negf", t)
        case "select", _ if mark_of(op) == "absorbs":
            return b.select(b("andi", operands[0], b.compare("uno", t, t)), 0, t)
        case "select", _:
            return t if mark_of(op) else _where(b, operands[0], t, position == 1)
        case "minimumf" | "maximumf", _:
            return _where(b, beats(b, name, operands[1], operands[0]), t, position == 1)
        case "absf", _:
            return b.select(b.compare("olt", x, 0), b("negf", t), t)
        case "copysign", _:
            sign = b.select(b.compare("oeq", x, 0), operands[1], y)
            return b.select(b("xori", b.compare("olt", x, 0), b.compare("olt", sign, 0)), b("negf", t), t)
        case "mulf" | "fma", _:
            return absorbing(b, "mulf", t, operands[1 - position])
        case "divf", 0:
            return absorbing(b, "divf", t, operands[1])
    if name in _DIVISORS:
        return absorbing(b, "divf", t, _DIVISORS[name](b, x, y))
    factor = _FACTORS[name](b, x, y) if name in _FACTORS else _binary_factor(b, name, position, operands, y)
    return absorbing(b, "mulf", t, factor)


def beats(b: Body, kind: str, second: SSAValue, first: SSAValue) -> SSAValue:
    """Whether a minimum or a maximum takes the derivative of its second operand."""
    return b("andi", b.compare("ult" if kind == "minimumf" else "ugt", second, first), b.compare("ord", first, first))


def _binary_factor(b: Body, name: str, position: int, operands: Sequence[SSAValue], y: SSAValue) -> SSAValue:
    left, right = operands
    match name, position:
        case "divf", 1:
            return b("negf", b("divf", y, right))
        case "remf", 1:
            return b("roundeven", b("divf", b("subf", y, left), right))
        case "atan2", _:
            square = b("addf", b("mulf", left, left), b("mulf", right, right))
            return b("divf", b("negf", left) if position else right, square)
        case "powf", 0:
            known = constant_value(right)  # a constant power is a short product
            return absorbing(b, "mulf", right, b("powf", left, b("subf", right, 1) if known is None else known - 1))
        case "powf", 1:
            return absorbing(b, "mulf", y, b("log", left))
    raise AssertionError(f"{name} has no rule")


def _where(b: Body, condition: SSAValue, t: SSAValue, holds: bool) -> SSAValue:
    return b.select(condition, t, 0) if holds else b.select(condition, 0, t)


def absorbing(b: Body, name: str, t: SSAValue, by: SSAValue) -> SSAValue:
    """Zero if `t` is, whatever `by` may be: so what was computed and not used leaves no NaN."""
    known = constant_value(by)
    if known and math.isfinite(known):
        return b(name, t, by)
    return b.select(b.compare("oeq", t, 0), 0, b(name, t, by), mark="absorbs")
