"""Scalar types, and the `arith` and `math` ops that a stage may hold.

Inside a law every one of these ops is total, where MLIR leaves some results undefined:

- division or remainder by zero is 0; the lowest signed value over -1 wraps, and its remainder is 0;
- a shift by the width or more (the amount read as unsigned) is 0, or -1 for `shrsi` of a negative value;
- `fptosi` and `fptoui` truncate and saturate, and NaN gives 0;
- the sign that `copysign` reads, and the bits that `bitcast` reads, are those of `np.nan` for every NaN, since
  processors and compilers disagree about the NaN that arithmetic gives.
"""

import math
import operator
from collections.abc import Sequence

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    MemRefType,
    StridedLayoutAttr,
    f32,
    f64,
    i1,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import irdl_op_definition, traits_def
from xdsl.traits import NoMemoryEffect, Pure

DTYPE_NAMES: dict[np.dtype, str] = {
    np.dtype(np.bool_): "i1",
    **{np.dtype(f"int{bits}"): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{np.dtype(f"uint{bits}"): f"ui{bits}" for bits in (8, 16, 32, 64)},
    **{np.dtype(f"float{bits}"): f"f{bits}" for bits in (32, 64)},
}
COMPOUND_NAMES: dict[np.dtype, str] = {
    np.dtype(np.float16): "f16",
    np.dtype(np.complex64): "complex64",
    np.dtype(np.complex128): "complex128",
}
"""Numbers that an element may hold, though no op takes them: a stage reads and writes what they are `stored_as`."""
NUMBER_NAMES = DTYPE_NAMES | COMPOUND_NAMES
INTEGER_TYPES = {1: i8, 2: i16, 4: i32, 8: i64}
SCALAR_TYPES = (i1, i8, i16, i32, i64, f32, f64)
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
"""By a predicate's name, without its letter for signed or unsigned."""

ELEMENTARY_OPS = frozenset(
    f"math.{name}"
    for names in (
        "exp exp2 expm1 sinh cosh tanh erf log log2 log10 log1p asinh acosh atanh",
        "sin cos tan asin acos atan atan2 cbrt powf",
    )
    for name in names.split()
)
"""The ops whose results IEEE 754 does not fix. They mean what their definitions in `expand-math` compute."""

PURE_OPS = ELEMENTARY_OPS.union(
    [
        f"arith.{name}"
        for names in (
            "constant select cmpi cmpf addi subi muli divsi divui floordivsi remsi remui andi ori xori",
            "shli shrsi shrui minsi maxsi minui maxui addf subf mulf divf remf negf minimumf maximumf",
            "extsi extui trunci extf truncf sitofp uitofp fptosi fptoui bitcast",
        )
        for name in names.split()
    ],
    [
        f"math.{name}"
        for name in ("absf", "copysign", "sqrt", "fma", "floor", "ceil", "trunc", "roundeven", "ctpop", "ctlz")
    ],
)


@irdl_op_definition
class RemfOp(arith.FloatingPointLikeBinaryOperation):
    """C's `fmod`. MLIR has this op and xDSL lacks it, so it joins xDSL's dialect, where every parser finds it."""

    name = "arith.remf"
    traits = traits_def(Pure())


arith.Arith._operations.append(RemfOp)
# MLIR knows that these two have no effect. xDSL does not say so, and its dce would keep them.
arith.ExtSIOp.traits, arith.RemUIOp.traits = traits_def(Pure()), traits_def(NoMemoryEffect())


def stored_as(dtype: np.dtype) -> np.dtype:
    """A complex number is an array of two floats, and a float16 is its bits."""
    if dtype.kind == "c":
        return np.dtype((f"f{dtype.itemsize // 2}", (2,)))
    return np.dtype(np.uint16) if dtype == np.float16 else dtype


def value_type(dtype: np.dtype) -> Attribute:
    """The type of a value in a stage. Integers are signless, as in `arith`: the ops carry the sign."""
    if dtype.kind == "b":
        return i1
    if dtype.kind == "f":
        return f32 if dtype.itemsize == 4 else f64
    return INTEGER_TYPES[dtype.itemsize]


def is_float(type_: Attribute) -> bool:
    return type_ in (f32, f64)


def width(type_: Attribute) -> int:
    if isinstance(type_, IntegerType):
        return type_.bitwidth
    return 32 if type_ == f32 else 64


def constant_value(value: SSAValue) -> int | float | None:
    """The number behind a constant: signed for integers, 0 or 1 for `i1`. None for any other value."""
    op = value.owner
    if not isinstance(op, arith.ConstantOp) or not isinstance(op.value, IntegerAttr | FloatAttr):
        return None
    number = op.value.value.data
    return int(number != 0) if value.type == i1 else number


def exposed_float(op: Operation) -> int | None:
    """The position of a float operand whose sign or bits the op turns into a number, even if it is NaN."""
    if op.name == "math.copysign":
        return 1
    return 0 if op.name == "arith.bitcast" and is_float(op.operands[0].type) else None


def known_strides(type_: MemRefType) -> Sequence[int | None]:
    """In elements. None stands for one that is chosen at run time."""
    if isinstance(type_.layout, StridedLayoutAttr):
        return type_.layout.get_strides()
    inner = [type_.get_shape()[axis + 1 :] for axis in range(type_.get_num_dims())]
    return [None if DYNAMIC_INDEX in extents else math.prod(extents) for extents in inner]
