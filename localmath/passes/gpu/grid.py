"""gpu-grid: each kernel's points, dealt out to the blocks and the threads of a launch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp, UnitAttr, i32
from xdsl.ir import Block, SSAValue
from xdsl.ir.affine import AffineExpr
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from localmath import sizes
from localmath.dialects import plan
from localmath.dialects.facts import fact, set_fact
from localmath.passes.analysis.sites import Box, volume
from localmath.passes.emit.builder import Builder, Index, before, floordiv, modulo, move
from localmath.passes.emit.memory import unravel
from localmath.passes.emit.slices import is_flat
from localmath.passes.emit.warps import whole_warps
from localmath.passes.kernels import is_barrier, is_between, is_on_grid, kernels_of, note_wraps, size_fact, with_axes

FILLING_BLOCKS = 2**12
"""Enough to fill a large GPU several times. Past this a thread takes up to POINTS_A_THREAD points."""
POINTS_A_THREAD = 4
_LARGEST_BLOCK = 512
"""It leaves a thread 128 registers."""
MOST_BLOCKS = 2**16
"""Past this a thread takes still more, which keeps any launch within the grid's limits."""


@dataclass(frozen=True)
class GpuGrid(ModulePass):
    """Leaves each kernel two axes, its blocks and their threads, and a grid-stride loop over the points that it had.

    Neighbouring threads take neighbouring points of the last axis. A sweep becomes one loop.
    """

    name = "gpu-grid"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in kernels_of(op, self.name, "cuda"):
            for sweep in [inner for inner in kernel.walk() if isinstance(inner, plan.SweepOp)]:
                _flat_loop(sweep)
            if not is_on_grid(kernel):
                put_on_grid(kernel, fact(op, "plan.manifest").get("multiprocessors", 1))


def _threads_for(kernel: plan.KernelOp, multiprocessors: int) -> int:
    """A few light points share a block, which gpu-merge can give more to do. Others reach every multiprocessor."""
    points, ops = volume(kernel.box), list(kernel.walk())
    most = whole_warps(max(sizes.most_items(points), 1))
    if "plan.grid" in kernel.attributes or any(map(is_barrier, ops)):
        return min(plan.GROUP, most)
    if is_flat(ops):
        return most if most <= _LARGEST_BLOCK else plan.GROUP
    threads = plan.GROUP
    while threads > plan.WARP and sizes.typical(points) < 2 * threads * multiprocessors:
        threads //= 2
    return min(threads, most)


def put_on_grid(kernel: plan.KernelOp, multiprocessors: int = 1) -> None:
    box, points = kernel.box, volume(kernel.box)
    threads = _threads_for(kernel, multiprocessors) if box else 1
    needed = sizes.greatest((points + threads - 1) // threads, 1)
    # An endless loop at a thread's second point could keep an earlier item, which would fail, from ever running.
    is_watched = any(isinstance(op, plan.WatchOp) for op in kernel.walk())
    blocks = size_fact(kernel, "plan.grid", sizes.least(MOST_BLOCKS, needed) if is_watched else _blocks_for(needed))
    note_wraps(kernel)
    for name in ("plan.grid", "plan.independent"):
        set_fact(kernel, name, None)
    set_fact(kernel, "plan.on_grid", True)
    b, body = with_axes(kernel, blocks, threads)
    if not box:
        return move(b, body)
    if not sizes.is_static([points, *(end for ends in box for end in ends)]):
        return _deal_out_sizes(b, body, box, blocks, threads)
    extents, flat, coordinates = [high - low for low, high in box], AffineExpr.dimension(0), []
    with _points_of_thread(b, points, blocks, threads, points + blocks * threads < 2**31) as counter:
        point = b.convert(counter, plan.INDEX, signed=False)
        for axis, (low, _) in enumerate(box):
            step = math.prod(extents[axis + 1 :])
            position = floordiv(flat, step) if step > 1 else flat
            position = modulo(position, extents[axis]) if axis else position
            coordinates.append(point if position == flat and not low else b.apply(position + low, point))
        move(b, body, coordinates)


def _blocks_for(needed: int) -> int:
    """From those that would give each thread one point. Every thread computes a size, so that has no division."""
    if isinstance(needed, sizes.Size):
        fewer = sizes.greatest(FILLING_BLOCKS, (needed + POINTS_A_THREAD - 1) // POINTS_A_THREAD)
        return sizes.least(MOST_BLOCKS, sizes.least(needed, fewer))
    each = min(-(-needed // FILLING_BLOCKS), POINTS_A_THREAD)
    return min(MOST_BLOCKS, -(-needed // each))


def _deal_out_sizes(b: Builder, body: Block, box: Box, blocks: int, threads: int) -> None:
    """A box of several axes is part of a space, so 32 bits hold its points."""
    points = volume(box)
    most = sizes.most_items(points) if len(box) > 1 else sizes.bounds(points)[1]
    with _points_of_thread(b, points, blocks, threads, most + sizes.bounds(blocks)[1] * threads < 2**31) as counter:
        rest: Index = counter
        positions = []
        for low, high in box[:0:-1]:
            rest, inner = b.div(rest, high - low), rest
            positions.append(b.sub(inner, b.mul(rest, high - low)))
        pairs = zip([rest, *positions[::-1]], box, strict=True)
        move(b, body, [b.add(b.index(position, signed=False), low) for position, (low, _) in pairs])


@contextmanager
def _points_of_thread(b: Builder, points: int, blocks: int, threads: int, is_narrow: bool) -> Iterator[SSAValue]:
    """The compiler narrows a division, the dearest part of an index, where it sees that the counter is narrow."""
    stride, type_ = blocks * threads, i32 if is_narrow else plan.INDEX
    block, thread = (b.insert(arith.IndexCastOp(x, i32)).result if type_ == i32 else x for x in b.block.args)
    first = b.value(b.add(b.mul(block, threads), thread))
    if sizes.at_most(points, stride):
        with b.when(b.compare("ult", first, points)):
            yield first
        return
    bounds = first, b.value(points, type_), b.value(stride, type_)
    with b.inside(Block(arg_types=[type_])) as body:
        yield body.args[0]
        b.insert(scf.YieldOp())
    loop = b.insert(scf.ForOp(*bounds, [], body))
    loop.attributes |= {"unsignedCmp": UnitAttr()} if type_ == i32 else {}


def _flat_loop(sweep: plan.SweepOp) -> None:
    note_wraps(sweep)
    with before(sweep) as b, b.loop(sweep.begin, sweep.end) as flat:
        point = unravel(b, flat, sweep.shape)
        with b.when(b.all(*(is_between(b, x, *ends) for x, ends in zip(point, sweep.box, strict=True)))):
            move(b, sweep.body.block, point)
    Rewriter.erase_op(sweep)
