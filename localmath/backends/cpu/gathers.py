"""Loads whose offset is printed in 32 bits. GCC vectorises a gather only if its offsets are no wider than its data."""

from collections.abc import Iterable, Iterator

from xdsl.dialects import affine, arith, memref, scf
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from localmath.dialects.facts import fact
from localmath.dialects.scalars import width
from localmath.passes.emit.memory import strides_of


def narrow_gathers(functions: Iterable[Operation]) -> set[Operation]:
    """Those of a loop over items whose place comes from a float, as a particle's cell does."""
    loops = (op for function in functions for op in function.walk() if fact(op, "plan.independent"))
    return {load for loop in loops if isinstance(loop, affine.ForOp | scf.ForOp) for load in _gathers_in(loop)}


def _gathers_in(loop: Operation) -> Iterator[Operation]:
    computed = set[SSAValue]()
    for op in loop.walk():
        if isinstance(op, arith.FPToSIOp) or not computed.isdisjoint(op.operands):
            computed.update(op.results)
            if isinstance(op, memref.LoadOp | affine.LoadOp) and _is_narrow(op.memref.type):
                yield op


def _is_narrow(type_: object) -> bool:
    assert isinstance(type_, MemRefType)
    axes = [*zip(type_.get_shape(), strides_of(type_), strict=True)]
    is_static = all(extent >= 0 and stride is not None for extent, stride in axes)
    return is_static and width(type_.element_type) == 32 and sum(n * abs(step or 0) for n, step in axes) < 2**31
