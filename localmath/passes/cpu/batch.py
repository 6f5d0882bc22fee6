"""cpu-batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import memref
from xdsl.ir import Operation

from localmath.dialects import plan
from localmath.passes.cpu.batched_folds import BatchedFold
from localmath.passes.cpu.columns import Batch
from localmath.passes.cpu.flatten import flatten
from localmath.passes.cpu.lane_totals import fold_by_lanes, has_one_exact_cell
from localmath.passes.cpu.prefetch import own_reads
from localmath.passes.emit.builder import before, enclosing, erase
from localmath.passes.emit.folds import Fold
from localmath.passes.emit.memory import Access, Array, Elements
from localmath.passes.emit.slices import effects_in, is_flat
from localmath.passes.emit.steps import Plan
from localmath.passes.lowering import PlanPass

_LINE = 64
"""Records that fill whole cache lines, whatever their members."""


@dataclass(frozen=True)
class CpuBatch(PlanPass):
    """Splits a sweep that folds or appends into batches: a loop that evaluates in vectors, and one that applies.

    It takes those that ask for `batches`, have no loop of their own, and do nothing else. One that folds may store too.
    An exact fold into one cell needs no second loop, as each lane keeps a total. Branches in the first loop
    become masks where that is safe.
    """

    name = "cpu-batch"

    def takes(self, op: Operation, remover: str | None) -> bool:
        return op.facts.batches if isinstance(op, plan.FoldOp) else "plan.batches" in op.attributes

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for op in found:
            users = [use.operation for use in op.results[0].uses]
            sweeps = {enclosing(user, plan.SweepOp) for user in users}
            if len(sweeps) != 1 or (sweep := sweeps.pop()) is None or not is_flat(sweep.body.walk()):
                continue
            effects = {each for each in effects_in(sweep.body.block) if not isinstance(each, plan.NoticeOp)}
            if isinstance(op, plan.FoldOp) and {x for x in effects if not isinstance(x, memref.StoreOp)} == {*users}:
                with before(sweep) as b:
                    if has_one_exact_cell(fold := Fold(op)):
                        fold_by_lanes(b, sweep, fold)
                    else:
                        BatchedFold(whole, sweep, fold).build(b)
            elif isinstance(op, plan.TakeOp) and not op.indices and effects == {op, *users}:
                _compress(whole, sweep, op)
            else:
                continue
            evaluation = enclosing(users[0], plan.SweepOp)
            for done in (*users, op, sweep):
                erase(done)
            assert evaluation is not None
            flatten(evaluation.body.block, own_reads(evaluation))


def _compress(whole: Plan, sweep: plan.SweepOp, take: plan.TakeOp) -> None:
    """An append under a condition, without a branch: a batch's records are compressed, and leave in whole lines."""
    stores = [op for op in sweep.body.walk() if isinstance(op, memref.StoreOp) and take.position in op.indices]
    accesses = [access for store in stores if (access := Access.of(store))]
    scalars = [(access.elements.arrays[access.member].as_stored(), access.component) for access in accesses]
    dtypes, cursor = [array.dtype for array, _ in scalars], take.cursors
    batch = Batch(whole, sweep, stores[-1:], dtypes, room=2 << 10)
    with before(sweep) as b:
        waiting = Elements(tuple(Array.on_stack(b, d, batch.length + _LINE + plan.COMPRESS_SLACK) for d in dtypes))
        held = b.local(plan.INDEX, 0)
        with batch.each(b, lambda *_: ([store.value for store in stores], None)) as count:
            first, earlier = b.load(cursor), b.load(held)
            for (source, _), target in zip(batch.columns[0], waiting.arrays, strict=True):
                total = batch.compress(b, source, target, earlier)
            is_last = b.compare("eq", b.add(batch.first, count), sweep.end)
            leaving = b.select(is_last, total, b.max(b.sub(total, b.rem(b.add(first, total), _LINE)), 0))
            batch.fetch_next(b)
            with b.loop(0, leaving, independent=True) as k:
                for (array, component), store, value in zip(scalars, stores, waiting.load(b, k), strict=True):
                    array.store(b, value, b.add(first, k), component, bool(store.nontemporal))
            with b.loop(leaving, total) as k:
                waiting.store(b, waiting.load(b, k), b.sub(k, leaving))
            b.store(b.sub(total, leaving), held)
            b.store(b.add(first, leaving), cursor)
