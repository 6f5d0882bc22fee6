"""Selects that are printed as masks. GCC makes a nest of selects one join, and vectorises none of over four paths."""

from collections.abc import Iterable

from xdsl.dialects import arith
from xdsl.ir import Attribute, Operation

from localmath.backends.printer.expressions import c_type
from localmath.dialects.scalars import is_float, width

_MOST_PATHS = 4


def masked_selects(functions: Iterable[Operation]) -> set[Operation]:
    paths: dict[object, int] = {}
    masked: set[Operation] = set()
    for op in (op for function in functions for op in function.walk() if isinstance(op, arith.SelectOp)):
        paths[op] = paths.get(op.lhs.owner, 1) + paths.get(op.rhs.owner, 1)
        if paths[op] > _MOST_PATHS and width(op.result.type) >= 32:
            masked.add(op)
            del paths[op]
    return masked


def blend(type_: Attribute, condition: str, then: str, otherwise: str) -> str:
    bits = f"u{width(type_)}"
    if not is_float(type_):
        return f"(({c_type(type_)})lm_blend_{bits}({condition}, {then}, {otherwise}))"
    cast = f"lm_bits_{c_type(type_)}"
    return f"lm_bits_{bits}(lm_blend_{bits}({condition}, {cast}({then}), {cast}({otherwise})))"
