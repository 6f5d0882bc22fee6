"""Which non-temporal stores of a loop fill consecutive memory, and so can go past the cache a segment at a time."""

from xdsl.dialects import affine, arith, memref
from xdsl.dialects.builtin import MemRefType, NoneAttr, StridedLayoutAttr
from xdsl.ir import Block, Operation, SSAValue

from localmath.passes.loops.nests import wrap_of

SEGMENT_BYTES = 1024
"""Of each destination: whole cache lines, and short enough that reading the next segment overlaps writing this one."""


def streamed_stores(body: Block) -> list[memref.StoreOp]:
    stores = [op for op in body.ops if isinstance(op, memref.StoreOp) and op.nontemporal]
    return [store for store in stores if _is_consecutive(store, body)]


def address_ops(store: memref.StoreOp, body: Block) -> list[Operation]:
    """The ops of the body that the store's address is computed by, in order."""
    needed, pending = set(), [store.memref, *store.indices]
    while pending:
        op = pending.pop().owner
        if isinstance(op, Operation) and op.parent is body and op not in needed:
            needed.add(op)
            pending += op.operands
    return [op for op in body.ops if op in needed]


def _is_consecutive(store: memref.StoreOp, body: Block) -> bool:
    counter, type_ = body.args[-1], store.memref.type
    assert isinstance(type_, MemRefType)
    moving: set[SSAValue] = {counter}
    for op in address_ops(store, body):
        if moving.intersection(op.operands):
            moving.update(op.results)
    axes = [axis for axis, index in enumerate(store.indices) if index in moving]
    if len(axes) != 1 or not isinstance(type_.memory_space, NoneAttr):
        return False
    index = store.indices[axes[0]]
    step = index.owner
    shifts = isinstance(step, arith.AddiOp) or (isinstance(step, affine.ApplyOp) and not wrap_of(step))
    if index is not counter and not (shifts and isinstance(step, Operation) and moving & set(step.operands) == {counter}):
        return False
    if isinstance(type_.layout, StridedLayoutAttr):
        return type_.layout.get_strides()[axes[0]] == 1
    return all(extent == 1 for extent in type_.get_shape()[axes[0] + 1 :])
