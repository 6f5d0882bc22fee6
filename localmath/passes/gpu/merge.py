"""gpu-merge: fewer launches, since a small kernel takes less time than its launch."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from localmath.dialects import plan
from localmath.dialects.facts import set_fact
from localmath.passes.emit.builder import move
from localmath.passes.emit.slices import is_flat
from localmath.passes.gpu.reach import reaches_of
from localmath.passes.kernels import is_barrier, is_between, is_on_grid, is_shared, with_axes
from localmath.passes.verify.plans import target_of
from localmath.sizes import Extent, at_most, greatest, same, typical

_MOST_OPS = 1200
"""Larger kernels stay apart, so that share-kernels can find their copies."""
_FEW_OPS = 150
"""So few need no more registers than any kernel that they join."""


@dataclass(frozen=True)
class GpuMerge(ModulePass):
    """Makes one launch of consecutive kernels.

    Those of one block each take turns, with a barrier between them. Those that need nothing of each other, such as the
    edges of a grid, get a range of blocks each.
    """

    name = "gpu-merge"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if target_of(op, self.name) == "cuda":
            _merge(op.body.block)


class _Launch:
    def __init__(self, kernel: plan.KernelOp) -> None:
        ops, self.kernel, self.reaches = list(kernel.body.walk()), kernel, reaches_of(kernel)
        (_, self.blocks), (_, self.threads) = kernel.box
        set_fact(kernel, "plan.reach", None)
        self.ops, self.is_light = len(ops), len(ops) <= _FEW_OPS and is_flat(ops)
        self.waits = any(map(is_barrier, ops))
        """Then it cannot have other threads."""
        self.shares = any(map(is_shared, ops))

    def take(self, later: _Launch) -> bool:
        """Whether the later one could be made part of this launch."""
        both, threads = (self, later), max(self.threads, later.threads)
        takes_turns = same(self.blocks, 1) and same(later.blocks, 1)
        if self.ops + later.ops > _MOST_OPS or (self.shares and later.shares) or _may_overlap(self, later):
            return False
        if any(each.threads < threads and each.waits for each in both):
            return False
        if not takes_turns:
            pays = any(
                one.is_light and (other.is_light or other.threads == threads) for one, other in (both, both[::-1])
            )
            if not pays or any(first.meets(second) for first in self.reaches for second in later.reaches):
                return False
        self._join(later, threads, takes_turns)
        return True

    def _join(self, later: _Launch, threads: int, takes_turns: bool) -> None:
        """The launch stays in the stage of the larger one. The smaller one's blocks come first, to start early."""
        smaller, larger = sorted((self, later), key=lambda each: typical(each.blocks) * each.threads)
        bodies = {smaller: smaller.kernel.body.detach_block(0)}
        b, bodies[larger] = with_axes(larger.kernel, 1 if takes_turns else self.blocks + later.blocks, threads)
        (block, thread), first = b.block.args, 0
        for each in (self, later) if takes_turns else (smaller, larger):
            if each is later and takes_turns and threads > 1:
                b.insert(plan.CollectiveOp("sync_block"))
            with b.when(None if takes_turns else is_between(b, block, first, first + each.blocks)):
                with b.when(b.below(thread, each.threads) if each.threads < threads else None):
                    move(b, bodies[each], [b.sub(block, first), thread])
            first += 0 if takes_turns else each.blocks
        set_fact(larger.kernel, "plan.cold", None)
        Rewriter.erase_op(smaller.kernel)
        self.kernel, self.blocks, self.threads = larger.kernel, larger.kernel.box[0][1], threads
        self.reaches, self.ops = self.reaches + later.reaches, self.ops + later.ops
        self.is_light, self.shares = self.is_light and later.is_light, self.shares or later.shares
        self.waits = self.waits or later.waits or (takes_turns and threads > 1)


def _may_overlap(first: _Launch, second: _Launch) -> bool:
    """Workspace that no one kernel uses together may share its bytes, and a kernel's arguments must not."""
    ours, theirs = ({reach.buffer.owner for reach in each.reaches} for each in (first, second))
    pairs = itertools.product(filter(None, map(_bytes, ours - theirs)), [*filter(None, map(_bytes, theirs - ours))])
    return not all(at_most(one[1], other[0]) or at_most(other[1], one[0]) for one, other in pairs)


def _bytes(buffer: object) -> tuple[Extent, Extent] | None:
    assert isinstance(buffer, plan.BufferOp)
    facts = buffer.facts.data
    if facts.role != "workspace":
        return None
    start = 0 if facts.offset is None else facts.offset
    last = sum(greatest(extent - 1, 0) * stride for extent, stride in zip(facts.shape, facts.strides, strict=True))
    return start, start + last + np.dtype(facts.dtype).itemsize


def _in_turn(block: Block) -> Iterator[Operation]:
    for op in list(block.ops):
        yield from _in_turn(op.body.block) if isinstance(op, plan.StageOp) else [op]


def _merge(block: Block) -> None:
    earlier = None
    for op in list(_in_turn(block)):
        if isinstance(op, plan.KernelOp) and is_on_grid(op):
            launch = _Launch(op)
            earlier = earlier if earlier and earlier.take(launch) else launch
            continue
        if isinstance(op, plan.Container) and not isinstance(op, plan.KernelOp):
            _merge(op.body.block)
        earlier = None
