"""lower-maps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import memref
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from localmath.dialects import plan
from localmath.dialects.facts import fact, set_fact
from localmath.passes.analysis.sites import is_empty
from localmath.passes.emit.builder import Builder, erase, move
from localmath.passes.emit.items import Items
from localmath.passes.emit.memory import Site
from localmath.passes.emit.slices import is_flat
from localmath.passes.emit.steps import Plan, share
from localmath.passes.lowering import PlanPass

_BY_PART = (plan.EmitOp, plan.TallyOp, plan.PlaceOp, plan.NoticeOp)


@dataclass(frozen=True)
class LowerMaps(PlanPass):
    """Makes each map a kernel over its box, or over parts if its items add to something.

    A part is a thread's sweep of consecutive items on a CPU, and one item on a GPU.
    """

    name = "lower-maps"

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for op in found:
            assert isinstance(op, plan.MapOp)
            lower_map(whole, op)


def lower_map(whole: Plan, op: plan.MapOp) -> None:
    if not is_empty(op.box):
        Rewriter.insert_op(_kernel(Items(whole, op)), InsertPoint.before(op))
    erase(op)


def _kernel(items: Items) -> plan.KernelOp:
    op, on_gpu, inner = items.op, items.plan.options.on_gpu, list(items.body.walk())
    adds = any(isinstance(each, _BY_PART) for each in inner)
    prefetches = fact(op, "plan.prefetches")
    independent = not (adds or prefetches or any(isinstance(each, memref.AtomicRMWOp) for each in inner)) and is_flat(
        inner
    )
    is_box = items.count is None and not adds and not prefetches
    kernel = plan.KernelOp(op.label.data, op.box if is_box else ((0, items.size if on_gpu else items.workers),))
    kernel.location, kernel.attributes = op.location, dict(op.attributes)
    set_fact(kernel, "plan.numbers", None)
    b = Builder(kernel.body.block, op.location)

    first = Site(items.shape, tuple(b.block.args))
    if is_box:
        set_fact(kernel, "plan.independent", independent or None)
        move(b, items.body, first.coordinates(b))
    elif on_gpu:
        with b.when(items.contains(b, first)):
            move(b, items.body, first.coordinates(b))
    else:
        begin, end = share(b, first.held[0], items.workers, items.end(b))
        if independent and len(items.shape) == 1:
            ((low, high),) = items.box
            with b.loop(b.max(begin, low), b.min(end, high), independent=True) as position:
                move(b, items.body, [position])
        else:
            with items.sweep(b, begin, end) as item:
                move(b, items.body, item.held)
            assert b.block.last_op is not None
            set_fact(b.block.last_op, "plan.prefetches", prefetches)
    set_fact(kernel, "plan.prefetches", None)
    return kernel
