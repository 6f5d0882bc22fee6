"""The `arith` and `math` op for each of the graph's pure nodes."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.facts import set_fact
from localmath.dialects.scalars import value_type

_ARITH = {  # for floats, signed integers, and unsigned integers or bools
    "add": ("addf", "addi", "addi"),
    "subtract": ("subf", "subi", "subi"),
    "multiply": ("mulf", "muli", "muli"),
    "divide": ("divf",),
    "negative": ("negf",),
    "floor_divide": (None, "floordivsi", "divui"),
    "fmod": ("remf", "remsi", "remui"),
    "minimum": ("minimumf", "minsi", "minui"),
    "maximum": ("maximumf", "maxsi", "maxui"),
    "bitwise_and": (None, "andi", "andi"),
    "bitwise_or": (None, "ori", "ori"),
    "bitwise_xor": (None, "xori", "xori"),
    "left_shift": (None, "shli", "shli"),
    "right_shift": (None, "shrsi", "shrui"),
    "select": ("select",) * 3,
}
_PREDICATES = {
    "less": ("olt", "slt", "ult"),
    "less_equal": ("ole", "sle", "ule"),
    "greater": ("ogt", "sgt", "ugt"),
    "greater_equal": ("oge", "sge", "uge"),
    "equal": ("oeq", "eq", "eq"),
    "not_equal": ("une", "ne", "ne"),
}
_MATH = {"fabs": "absf", "rint": "roundeven", "power": "powf", "bitwise_count": "ctpop"}
_COLUMNS = {"f": 0, "i": 1, "u": 2, "b": 2}


@functools.cache
def _op_class(name: str) -> Any:
    dialect = arith.Arith
    if name.startswith("math."):
        from xdsl.dialects.math import Math

        dialect = Math
    return next(op for op in dialect.operations if op.name == name)


def literals(numbers: Sequence[Any], dtype: np.dtype) -> list[Any]:
    type_: Any = value_type(dtype)
    if dtype.kind == "f":
        return [FloatAttr(number, type_) for number in np.array(numbers, dtype).tolist()]
    return [IntegerAttr(number, type_) for number in np.array(numbers, dtype).view(f"i{dtype.itemsize}").tolist()]


def constant(number: Any) -> Operation:
    return arith.ConstantOp(*literals([number], number.dtype))


def _conversion(source: np.dtype, target: np.dtype) -> str | None:
    signed = "s" if "i" in (source.kind, target.kind) else "u"
    if (source.kind == "f") != (target.kind == "f"):
        return f"fpto{signed}i" if source.kind == "f" else f"{signed}itofp"
    if source.kind == "f":
        return "extf" if target.itemsize > source.itemsize else "truncf"
    if source.kind == "b" or target.itemsize > source.itemsize:
        return "extsi" if source.kind == "i" else "extui"
    return "trunci" if target.itemsize < source.itemsize else None


def pure_op(op: str, operands: Sequence[SSAValue], source: np.dtype, target: np.dtype) -> Operation | None:
    """`source` is the type of the last operand. None if only the sign changes, which values do not carry."""
    column = _COLUMNS[source.kind]
    if op.startswith("select/"):
        set_fact(select := arith.SelectOp(*operands), law.DERIVATIVE, op.removeprefix("select/"))
        return select
    if op in ("convert", "bitcast"):
        name = op if op == "bitcast" else _conversion(source, target)
        return None if name is None else _op_class(f"arith.{name}")(operands[0], value_type(target))
    if op in _PREDICATES:
        return (arith.CmpiOp if column else arith.CmpfOp)(operands[0], operands[1], _PREDICATES[op][column])
    name = f"arith.{_ARITH[op][column]}" if op in _ARITH else f"math.{_MATH.get(op, op.replace('arc', 'a'))}"
    return _op_class(name)(*operands)
