"""lower-partitions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import scf
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from localmath.dialects import plan
from localmath.passes.analysis.sites import volume
from localmath.passes.emit import warps
from localmath.passes.emit.builder import Builder, Index, at_end, at_start, before, enclosing, erase, move
from localmath.passes.emit.memory import I64, Array
from localmath.passes.emit.steps import Plan
from localmath.passes.kernels import with_axes
from localmath.passes.lowering import PlanPass
from localmath.sizes import typical


@dataclass(frozen=True)
class LowerPartitions(PlanPass):
    """Has each part count its entries by bucket. A scan of the counts gives it a cursor in each bucket.

    On a GPU a part is one item or, in a large map, a warp of them.
    """

    name = "lower-partitions"

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        ops = [op for op in found if isinstance(op, plan.PartitionOp)]
        may_share = whole.options.on_gpu and all(op.buckets.value.data == 1 for op in ops)
        partitions = [_Partition(whole, op, may_share) for op in ops]
        for kernel in dict.fromkeys(kernel for each in partitions if each.within for kernel in each.tallying):
            _fill_warps(kernel)
        for partition in partitions:
            partition.lower()


def _fill_warps(kernel: plan.KernelOp) -> None:
    points = volume(kernel.box)
    b, body = with_axes(kernel, warps.whole_warps(points))
    with b.when(b.below(kernel.body.block.args[0], points)):
        move(b, body, kernel.body.block.args)


class _Partition:
    """`offsets` has a count, and after the scan a first place, for each bucket and part.

    Where a part is a warp, `within` has for each item the entries of the items before it in its warp.
    """

    def __init__(self, whole: Plan, op: plan.PartitionOp, may_share: bool) -> None:
        self.plan, self.op, self.buckets = whole, op, op.buckets.value.data
        self.users = [use.operation for use in op.handle.uses]
        op.require(sum(isinstance(user, plan.CommitOp) for user in self.users) == 1, "it has one plan.commit")
        self.kernels: dict[plan.KernelOp, list[plan.BucketUse]] = {}
        for user in self.users:
            if isinstance(user, plan.TallyOp | plan.PlaceOp):
                kernel = enclosing(user, plan.KernelOp)
                user.require(kernel and len(kernel.box) == 1, "it stands in a map")
                assert kernel is not None
                self.kernels.setdefault(kernel, []).append(user)
        sizes = {volume(kernel.box) for kernel in self.kernels}
        op.require(len(sizes) <= 1, "the maps that tally and place have the same items and workers")
        self.parts, self.within = max(sizes, default=0), None
        self.tallying = [kernel for kernel, users in self.kernels.items() if isinstance(users[0], plan.TallyOp)]
        with whole.before(op) as steps:
            if may_share and typical(self.parts) * 16 >= whole.options.grain:
                self.parts = (self.parts + plan.WARP - 1) // plan.WARP
                self.within = steps.array("within", self._narrowest(), self.parts * plan.WARP, kept=bool(op.kept))
            self.offsets = steps.array("offsets", I64, self.buckets * self.parts + 1, kept=bool(op.kept))

    def _narrowest(self) -> np.dtype:
        tallies = [user for user in self.users if isinstance(user, plan.TallyOp)]
        repeats = any(enclosing(tally, loop) for tally in tallies for loop in (scf.ForOp, scf.WhileOp))
        return I64 if repeats else np.min_scalar_type(len(tallies) * (plan.WARP - 1))

    def lower(self) -> None:
        for kernel, users in self.kernels.items():
            self._count_in(kernel, users)
        for user in self.users:
            if isinstance(user, plan.StartOp):
                with before(user) as b:
                    start = b.value(self._place(b, b.mul(user.bucket, self.parts)))
                erase(user, start)
            elif isinstance(user, plan.CommitOp):
                with self.plan.before(user) as steps:
                    steps.scan(self.offsets)
                erase(user)
        erase(self.op)

    def _place(self, b: Builder, slot: Index) -> Index:
        held = Array.of(self.op.after).load_index(b, 0) if self.op.after else 0
        return b.add(held, self.offsets.load_index(b, slot))

    def _count_in(self, kernel: plan.KernelOp, users: Sequence[plan.BucketUse]) -> None:
        tallies, is_single = isinstance(users[0], plan.TallyOp), self.buckets == 1
        (part,) = kernel.body.block.args

        @contextmanager
        def each_bucket(b: Builder) -> Iterator[tuple[Sequence[SSAValue], Index]]:
            """Gives the indices of its cursor, and its slot."""
            if is_single:
                yield (), b.div(part, plan.WARP) if self.within else part
            else:
                with b.loop(0, self.buckets) as bucket:
                    yield (bucket,), b.add(b.mul(bucket, self.parts), part)

        with at_start(kernel) as b:
            cursors = b.local(plan.INDEX, shape=[] if is_single else [self.buckets])
            with each_bucket(b) as (indices, slot):
                earlier = self.within.load_index(b, part) if self.within and not tallies else 0
                b.store(0 if tallies else b.add(self._place(b, slot), earlier), cursors, *indices)
        for user in users:
            with before(user) as b:
                take = b.insert(plan.TakeOp(cursors, [] if is_single else [user.bucket]))
                take.attributes = dict(user.attributes)
            erase(user, take.position)
        if tallies and self.within:
            with at_end(kernel) as b:
                lane = warps.lane_of(b, part)
                count = b.convert(b.load(cursors), i64 if self.within.dtype == I64 else i32)
                so_far = warps.sum_so_far(b, count, lane)
                self.within.store(b, b.sub(so_far, count), part)
                with b.when(b.compare("eq", lane, plan.WARP - 1)):
                    self.offsets.store(b, so_far, b.div(part, plan.WARP))
        elif tallies:
            with at_end(kernel) as b, each_bucket(b) as (indices, slot):
                self.offsets.store(b, b.load(cursors, *indices), slot)
