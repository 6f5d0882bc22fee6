"""gpu-combine: atomics that many threads aim at few places are combined in a warp or a block first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerType, MemRefType
from xdsl.ir import Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import set_fact
from localmath.dialects.scalars import is_float, width
from localmath.passes.analysis.sites import volume
from localmath.passes.emit import warps
from localmath.passes.emit.builder import Builder, Index, at_end, at_start, before, erase
from localmath.passes.emit.folds import identities
from localmath.passes.emit.memory import Site, unravel
from localmath.passes.emit.slices import copy_op
from localmath.passes.emit.steps import Plan
from localmath.passes.gpu.grid import put_on_grid
from localmath.passes.kernels import is_on_grid
from localmath.passes.lowering import PlanPass
from localmath.sizes import greatest, least, typical

_MOST_BLOCKS = 1024
"""Enough to fill a large GPU. The more items a block has, the more it combines."""
_SHARED_BYTES = 2**14
_MOST_TOTALS = 32
"""Those that a thread keeps in registers."""
_KINDS = {number: kind for kind, number in plan.ATOMIC_KINDS.items()}
_ARITH = {op.name.removeprefix("arith."): op for op in arith.Arith.operations}
_PURE = (arith.ConstantOp, arith.AddiOp, arith.MuliOp, arith.IndexCastOp, plan.SizeOp, memref.ReinterpretCastOp)


@dataclass(frozen=True)
class GpuCombine(PlanPass):
    """In a large kernel, makes atomics on one place a total for each thread and then for each warp.

    Those on a small array go to a block's copy in shared memory. Either way, only what has changed is passed on.
    """

    name = "gpu-combine"

    def takes(self, op: Operation, remover: str | None) -> bool:
        return isinstance(op, plan.KernelOp)

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for kernel in found if whole.options.on_gpu else ():
            assert isinstance(kernel, plan.KernelOp)
            if kernel.box and not is_on_grid(kernel) and typical(volume(kernel.box)) * 16 >= whole.options.grain:
                _combine(kernel, _movable(kernel, whole.status))


def _source(memory: SSAValue) -> SSAValue:
    op = memory.owner
    return _source(op.source) if isinstance(op, memref.ReinterpretCastOp | memref.SubviewOp) else memory


def _is_fixed(value: SSAValue) -> bool:
    op = value.owner
    return isinstance(op, plan.MemoryOp) or (isinstance(op, _PURE) and all(map(_is_fixed, op.operands)))


def _again(b: Builder, value: SSAValue) -> SSAValue:
    op = value.owner
    assert isinstance(op, Operation)
    return value if isinstance(op, plan.MemoryOp) else copy_op(b, op, [_again(b, given) for given in op.operands])[0]


def _movable(kernel: plan.KernelOp, status: SSAValue) -> list[memref.AtomicRMWOp]:
    """Those whose effect nothing in the kernel sees. None, if the kernel has its own needs of the grid."""
    ops = list(kernel.walk())
    arrays = any(isinstance(op, memref.AllocaOp) and op.memref.type.element_count() > 64 for op in ops)
    if arrays or any(isinstance(op, plan.WatchOp | plan.CollectiveOp | plan.ExchangeOp) for op in ops):
        return []
    seen = {status, *(_source(op.memref) for op in ops if isinstance(op, memref.LoadOp | memref.StoreOp))}
    atomics = (op for op in ops if isinstance(op, memref.AtomicRMWOp) and not op.results[0].first_use)
    return [op for op in atomics if _source(op.memref) not in seen and _is_fixed(op.memref)]


def _combine(kernel: plan.KernelOp, atomics: Sequence[memref.AtomicRMWOp]) -> None:
    totals = [op for op in atomics if all(map(_is_fixed, op.indices))][:_MOST_TOTALS]
    groups: dict[tuple[object, ...], list[memref.AtomicRMWOp]] = {}
    for op in (op for op in atomics if op not in totals):
        groups.setdefault((_source(op.memref), op.memref.type, op.kind), []).append(op)
    copies, room = list[list[memref.AtomicRMWOp]](), _SHARED_BYTES
    for group in groups.values():
        type_ = _type_of(group[0])
        size = type_.element_count() * width(type_.element_type) // 8
        is_static = DYNAMIC_INDEX not in type_.get_shape() and type_.element_count() > 0
        if is_static and size <= room and type_.element_count() <= typical(volume(kernel.box)):
            copies, room = [*copies, group], room - size
    if not totals and not copies:
        return
    set_fact(kernel, "plan.grid", least(_MOST_BLOCKS, greatest(-(-volume(kernel.box) // plan.GROUP), 1)))
    put_on_grid(kernel)
    with at_start(kernel) as opening, at_end(kernel) as closing:
        for op in totals:
            _by_warps(op, opening, closing, warps.lane_of(closing, kernel.body.block.args[1]))
        if copies:
            closing.insert(plan.CollectiveOp("sync_block"))
            for group in copies:
                _by_blocks(group, opening, closing, kernel.body.block.args[1], kernel.box[1][1])
            opening.insert(plan.CollectiveOp("sync_block"))


def _type_of(op: memref.AtomicRMWOp) -> MemRefType:
    assert isinstance(op.memref.type, MemRefType)
    return op.memref.type


def _identity(b: Builder, op: memref.AtomicRMWOp) -> SSAValue:
    dtype = np.dtype(f"{'f' if is_float(op.value.type) else 'i'}{width(op.value.type) // 8}")
    return identities(b, [_KINDS[op.kind.value.data]], [dtype])[0]


def _pass_on(b: Builder, op: memref.AtomicRMWOp, value: SSAValue, indices: Sequence[Index]) -> None:
    bits = IntegerType(width(value.type))
    with b.when(b.compare("ne", b.bitcast(value, bits), b.bitcast(_identity(b, op), bits))):
        b.atomic(_KINDS[op.kind.value.data], value, _again(b, op.memref), *indices)


def _by_warps(op: memref.AtomicRMWOp, opening: Builder, closing: Builder, lane: SSAValue) -> None:
    kind, total = _ARITH[_KINDS[op.kind.value.data]], opening.local(op.value.type, _identity(opening, op))
    with before(op) as b:
        b.store(b.binary(kind, b.load(total), op.value), total)
    value = warps.reduce(closing, closing.load(total), lane, kind)
    with closing.when(closing.compare("eq", lane, 0)):
        _pass_on(closing, op, value, [_again(closing, index) for index in op.indices])
    erase(op)


def _by_blocks(
    group: Sequence[memref.AtomicRMWOp], opening: Builder, closing: Builder, thread: SSAValue, threads: int
) -> None:
    first, shape, cells = group[0], _type_of(group[0]).get_shape(), _type_of(group[0]).element_count()
    copy = opening.insert(memref.AllocaOp.get(first.value.type, shape=[cells], memory_space=plan.WORKGROUP)).memref
    with opening.loop(thread, cells, step=threads) as cell:
        opening.store(_identity(opening, first), copy, cell)
    with closing.loop(thread, cells, step=threads) as cell:
        _pass_on(closing, first, closing.load(copy, cell), unravel(closing, cell, shape))
    for op in group:
        with before(op) as b:
            b.atomic(_KINDS[op.kind.value.data], op.value, copy, Site(shape, tuple(op.indices)).flat(b))
        erase(op)
