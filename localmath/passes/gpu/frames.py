"""gpu-frames: large local arrays on a GPU, which move from a thread's stack to the workspace.

The driver reserves a kernel's stack frame for every thread that the GPU can hold, however few are launched, and keeps
it for the life of the context. On an H100 that makes 35 GB of a frame of 128 KB.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineExpr
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from localmath import sizes
from localmath.dialects import plan
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.plan import WARP
from localmath.dialects.scalars import DTYPE_NAMES, value_type
from localmath.passes.analysis.sites import volume
from localmath.passes.emit.builder import at_start, before, floordiv, modulo
from localmath.passes.emit.memory import Site
from localmath.passes.kernels import is_on_grid, is_shared, kernels_of

LARGEST_FRAME = 2**12
"""Bytes of local arrays that stay on a thread's stack."""
FRAME_BUDGET = 2**29
"""Bytes for the frames of one kernel. It is launched with no more threads than have room."""
_DTYPES = {value_type(dtype): dtype for dtype in DTYPE_NAMES}


@dataclass(frozen=True)
class GpuFrames(ModulePass):
    """Moves a kernel's local arrays to the workspace if they exceed 4 KB, and limits `plan.grid` to the room there."""

    name = "gpu-frames"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if kernels := [kernel for kernel in kernels_of(op, self.name, "cuda") if not is_on_grid(kernel)]:
            # Kernels run one after another, so all share one stretch at the workspace's end.
            manifest = fact(op, "plan.manifest")
            start = sizes.of_plain(manifest.get("workspace", 0))
            end = functools.reduce(sizes.greatest, [_move_frame(op, kernel, start) for kernel in kernels])
            set_fact(op, "plan.manifest", manifest | {"workspace": end})


def _is_plain_array(op: memref.AllocaOp) -> bool:
    accessed = all(isinstance(use.operation, memref.LoadOp | memref.StoreOp) for use in op.memref.uses)
    type_ = op.memref.type
    return accessed and type_.get_num_dims() == 1 and type_.element_type in _DTYPES and not is_shared(op)


def _move_frame(module: ModuleOp, kernel: plan.KernelOp, offset: int) -> int:
    """Gives the end of what it took. As on the stack, the threads of a warp have each element side by side."""
    arrays: dict[Attribute, list[memref.AllocaOp]] = {}
    for op in kernel.walk():
        if isinstance(op, memref.AllocaOp) and _is_plain_array(op):
            arrays.setdefault(op.memref.type.element_type, []).append(op)
    rows = {scalar: sum(op.memref.type.element_count() for op in ops) for scalar, ops in arrays.items()}
    frame = sum(count * _DTYPES[scalar].itemsize for scalar, count in rows.items())
    if frame <= LARGEST_FRAME:
        return offset
    most = max(1, FRAME_BUDGET // (frame * plan.GROUP)) * plan.GROUP
    threads = sizes.least(most, sizes.greatest(volume(kernel.box), 1))
    set_fact(kernel, "plan.grid", (threads + plan.GROUP - 1) // plan.GROUP)
    warp, lane = _thread_of(kernel, threads if isinstance(threads, int) else most)
    for scalar, ops in arrays.items():
        shape, dtype, first = ((threads + WARP - 1) // WARP, rows[scalar], WARP), _DTYPES[scalar], 0
        buffer = _buffer(shape, dtype, offset := (offset + 63) // 64 * 64)
        Rewriter.insert_op(buffer, InsertPoint.before(next(op for op in module.ops if isinstance(op, plan.EntryOp))))
        offset += math.prod(shape) * dtype.itemsize
        for op in ops:
            _redirect(op, buffer.memory, warp, first, lane)
            first += op.memref.type.element_count()
    return offset


def _thread_of(kernel: plan.KernelOp, threads: int) -> tuple[SSAValue, SSAValue]:
    """The warp and the lane that take a point, in a loop with a stride of `threads`."""
    point, flat = kernel.body.block.args, AffineExpr.constant(0)
    with at_start(kernel) as b:
        if sizes.is_static(end for ends in kernel.box for end in ends):
            for axis, (low, high) in enumerate(kernel.box):
                flat = flat * (high - low) + (AffineExpr.dimension(axis) - low)
        else:
            inside = tuple(b.sub(x, low) for x, (low, _) in zip(point, kernel.box, strict=True))
            site = Site(tuple(high - low for low, high in kernel.box), inside)
            point, flat = (b.value(site.flat(b)),), AffineExpr.dimension(0)  # type: ignore[assignment]
        thread = modulo(flat, threads)
        return b.apply(floordiv(thread, WARP), *point), b.apply(modulo(thread, WARP), *point)


def _buffer(shape: tuple[int, ...], dtype: np.dtype, offset: int) -> plan.BufferOp:
    strides = [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]
    facts = {"role": "workspace", "dtype": dtype.name, "shape": list(shape), "strides": strides, "offset": offset}
    type_ = MemRefType(value_type(dtype), [n if isinstance(n, int) else DYNAMIC_INDEX for n in shape])
    buffer = plan.BufferOp("frames", type_, facts | {"written": True})
    buffer.memory.name_hint = "frames"
    return buffer


def _redirect(array: memref.AllocaOp, frames: SSAValue, warp: SSAValue, first: int, lane: SSAValue) -> None:
    for use in list(array.memref.uses):
        access = use.operation
        with before(access) as b:
            row = b.value(b.add(access.operands[-1], first))
        access.operands = [*access.operands[: use.index], frames, warp, row, lane]
    Rewriter.erase_op(array)
