"""Python's operators on SSA values, so that a formula reads as one. Ops go to the implicit builder's block."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.builder import ImplicitBuilder
from xdsl.dialects import arith, math, scf
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, f32, f64, i32, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from localmath.dialects.scalars import is_float, width

_NO_FLAGS = {"fastmath": arith.FastMathFlagsAttr("none")}
_SAME_WIDTH: dict[Attribute, Attribute] = {f32: i32, f64: i64, i32: f32, i64: f64}


def _binary(on_integers: Any, on_floats: Any = None) -> Callable[[Term, Term | float], Term]:
    def apply(left: Term, right: Term | float) -> Term:
        return Term((on_floats if is_float(left.type) else on_integers)(left.value, left.like(right).value))

    return apply


def _comparison(on_integers: str, on_floats: str) -> Callable[[Term, Term | float], Term]:
    return _binary(lambda a, b: arith.CmpiOp(a, b, on_integers), lambda a, b: arith.CmpfOp(a, b, on_floats))


class Term:
    """Integers shift and compare as unsigned. A comparison with NaN is false."""

    def __init__(self, source: Operation | SSAValue) -> None:
        self.value = SSAValue.get(source)
        self.type: Any = self.value.type

    __add__ = _binary(arith.AddiOp, arith.AddfOp)
    __sub__ = _binary(arith.SubiOp, arith.SubfOp)
    __mul__ = _binary(arith.MuliOp, arith.MulfOp)
    __truediv__ = _binary(None, arith.DivfOp)
    __and__ = _binary(arith.AndIOp)
    __or__ = _binary(arith.OrIOp)
    __xor__ = _binary(arith.XOrIOp)
    __lshift__ = _binary(arith.ShLIOp)
    __rshift__ = _binary(arith.ShRUIOp)
    __lt__ = _comparison("ult", "olt")
    __gt__ = _comparison("ugt", "ogt")
    equals = _comparison("eq", "oeq")
    signed_shift = _binary(arith.ShRSIOp)
    with_sign_of = _binary(None, math.CopySignOp)

    def __neg__(self) -> Term:
        return Term(arith.NegfOp(self.value))

    def __abs__(self) -> Term:
        return Term(math.AbsFOp(self.value))

    def like(self, number: Term | float) -> Term:
        """A number as a constant of this term's type."""
        if isinstance(number, Term):
            return number
        if is_float(self.type):
            return Term(arith.ConstantOp(FloatAttr(number, self.type)))
        return Term(arith.ConstantOp(IntegerAttr(as_signed(int(number), width(self.type)), self.type)))

    def reinterpreted(self) -> Term:
        """A float's bits, or the float with these bits."""
        return self.converted(arith.BitcastOp, _SAME_WIDTH[self.type])

    def converted(self, conversion: Any, type_: Attribute) -> Term:
        return Term(conversion(self.value, type_))


def as_signed(number: int, bits: int) -> int:
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def fma(a: Term, b: Term | float, c: Term | float) -> Term:
    operands = [a.value, a.like(b).value, a.like(c).value]
    return Term(math.FmaOp.build(operands=operands, result_types=[a.type], properties=_NO_FLAGS))


def where(condition: Term, chosen: Term | float, otherwise: Term) -> Term:
    return Term(arith.SelectOp(condition.value, otherwise.like(chosen).value, otherwise.value))


def branch(condition: Term, *sides: Callable[[], Sequence[Term]]) -> list[Term]:
    """Evaluates only the first side if the condition holds, and else only the second."""
    regions = [Region(Block()) for _ in sides]
    for region, side in zip(regions, sides, strict=True):
        with ImplicitBuilder(region):
            results = scf.YieldOp(*(term.value for term in side())).operand_types
    return [Term(result) for result in scf.IfOp(condition.value, results, regions[0], regions[1]).results]


def polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """By Horner's rule, from the highest power down."""
    total = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        total = fma(total, x, coefficient)
    return total
