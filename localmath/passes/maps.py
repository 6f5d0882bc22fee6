"""lower-maps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from localmath.dialects import plan
from localmath.dialects.facts import fact, set_fact
from localmath.passes.analysis.sites import is_empty
from localmath.passes.analysis.writes import EXACT_IN_ANY_ORDER
from localmath.passes.emit.builder import Builder, Index, erase, move
from localmath.passes.emit.items import Items
from localmath.passes.emit.memory import Site
from localmath.passes.emit.slices import is_flat
from localmath.passes.emit.steps import Plan, share
from localmath.passes.lowering import PlanPass

_PIECES = 16
"""For each thread, where items are uneven."""
_BY_PART = (plan.EmitOp, plan.TallyOp, plan.PlaceOp, plan.NoticeOp)


@dataclass(frozen=True)
class LowerMaps(PlanPass):
    """Makes each map a kernel over its box, or over parts if its items add to something.

    A part is a thread's sweep of consecutive items on a CPU, and one item on a GPU. Where the items' loops differ in
    length and their order does not matter, each thread takes the next short run whenever it is free.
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
    is_balanced = not on_gpu and items.workers > 1 and _is_uneven(inner) and all(map(_may_go_in_any_order, inner))
    is_box = items.count is None and not adds and not prefetches and not is_balanced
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
    elif is_balanced:
        with _pieces(b, items) as (begin, end), items.sweep(b, begin, end) as item:
            move(b, items.body, item.held)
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


def _is_uneven(ops: Sequence[Operation]) -> bool:
    """Whether items may differ in how many rounds they make."""
    return any(
        isinstance(op, scf.WhileOp)
        or (isinstance(op, scf.ForOp) and not (_is_fixed(op.lb) and _is_fixed(op.ub)))
        or (isinstance(op, scf.ForOp) and isinstance(op.parent_op(), scf.IfOp))
        for op in ops
    )


def _is_fixed(bound: SSAValue) -> bool:
    op = bound.owner
    return _is_fixed(op.input) if isinstance(op, arith.IndexCastOp) else isinstance(op, arith.ConstantOp | plan.SizeOp)


def _may_go_in_any_order(op: Operation) -> bool:
    if isinstance(op, plan.EmitOp) and isinstance(fold := op.to.owner, plan.FoldOp):
        return bool(fold.facts.kinds) and EXACT_IN_ANY_ORDER.issuperset(fold.facts.kinds) and not fold.facts.batches
    return not isinstance(op, plan.EmitOp | plan.BucketUse)


@contextmanager
def _pieces(b: Builder, items: Items) -> Iterator[tuple[Index, Index]]:
    """A loop over the runs of items that this thread is the first to ask for. A step before resets the count."""
    whole, pieces, drawn = items.plan, _PIECES * items.workers, b.local(plan.INDEX)
    with whole.before(items.op) as steps, steps.serial("tickets") as first:
        steps.set(first, tickets := steps.word(), 0)

    def draw() -> SSAValue:
        b.store(piece := b.index(b.atomic("addi", b.constant(1, i64), whole.status, tickets)), drawn)
        return b.compare("slt", piece, pieces)

    with b.while_(draw):
        yield share(b, b.load(drawn), pieces, items.end(b))
