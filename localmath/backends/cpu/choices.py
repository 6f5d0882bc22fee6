"""Selects that are printed as masks. GCC makes a nest of selects one join, and vectorises none of over four paths."""

from collections.abc import Iterable

from xdsl.dialects import arith
from xdsl.ir import Attribute, Operation

from localmath.backends.printer.expressions import c_type
from localmath.dialects.scalars import is_float, width

_MOST_PATHS = 3
"""Of floats. Jump threading adds more, above all among integers, so those are never nested."""


def masked_selects(functions: Iterable[Operation]) -> set[Operation]:
    paths: dict[object, int] = {}
    masked: set[Operation] = set()
    for op in (op for function in functions for op in function.walk() if isinstance(op, arith.SelectOp)):
        total = sum(paths.get(arm.owner, 1) if arm.has_one_use() else 1 for arm in (op.lhs, op.rhs))
        is_nested = any(isinstance(arm.owner, arith.SelectOp) for arm in (op.lhs, op.rhs))
        if width(op.result.type) >= 32 and (total > _MOST_PATHS if is_float(op.result.type) else is_nested):
            masked.add(op)
        else:
            paths[op] = total
    return masked


def blend(type_: Attribute, condition: str, then: str, otherwise: str) -> str:
    bits = f"u{width(type_)}"
    if not is_float(type_):
        return f"(({c_type(type_)})lm_blend_{bits}({condition}, {then}, {otherwise}))"
    cast = f"lm_bits_{c_type(type_)}"
    return f"lm_bits_{bits}(lm_blend_{bits}({condition}, {cast}({then}), {cast}({otherwise})))"
