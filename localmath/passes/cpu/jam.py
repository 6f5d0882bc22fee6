"""cpu-jam."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import memref, scf
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import fact
from localmath.passes.analysis.sites import volume
from localmath.passes.cpu.bands import line_of
from localmath.passes.cpu.lanes import FEWEST, FEWEST_ROUNDS, MOST_LOCAL, Lanes, local_scalars
from localmath.passes.cpu.lockstep import Lockstep
from localmath.passes.emit.builder import Index, erase, move
from localmath.passes.emit.slices import is_flat
from localmath.passes.emit.steps import Plan
from localmath.passes.lowering import PlanPass
from localmath.sizes import greatest, same, typical

_HARMLESS = (plan.SizeOp, plan.AssumeOp, plan.NoticeOp, plan.PollOp)


@dataclass(frozen=True)
class CpuJam(PlanPass):
    """Has neighbouring items go through a loop together, where each round waits for a float of the round before.

    The loop over those items is innermost, so their chains overlap and share vectors, and each keeps its own order.
    They take a branch around such a loop together if all of them take it.
    A loop that items leave in different rounds runs until the last has left, if it touches no memory of their own.
    """

    name = "cpu-jam"

    def takes(self, op: Operation, remover: str | None) -> bool:
        return isinstance(op, plan.MapOp)

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for op in () if whole.options.on_gpu else found:
            assert isinstance(op, plan.MapOp)
            if _can_jam(op, whole.options.grain) and (lanes := Lanes(op)).pays:
                _jam(whole, op, lanes)


def _can_jam(op: plan.MapOp, grain: int) -> bool:
    (low, high), inner = op.box[-1], list(op.body.walk())
    if op.count is not None or fact(op, "plan.prefetches") or is_flat(inner):
        return False
    if typical(high - low) < FEWEST or typical(volume(op.box)) * _work(op.body.block) < grain:
        return False
    arrays = [each.memref for each in inner if isinstance(each, memref.AllocaOp)]
    is_plain = all(isinstance(use.operation, memref.LoadOp | memref.StoreOp) for array in arrays for use in array.uses)
    acts = any(
        isinstance(each, memref.AtomicRMWOp) or (each.dialect_name() == "plan" and not isinstance(each, _HARMLESS))
        for each in inner
    )
    return is_plain and not acts and FEWEST * local_scalars(op) <= MOST_LOCAL


def _work(block: Block) -> int:
    def rounds(op: Operation) -> int:
        ends = [line_of(end) for end in op.operands[:2]] if isinstance(op, scf.ForOp) else []
        is_known = ends and ends[0].base is ends[1].base
        return typical(ends[1].offset - ends[0].offset) if is_known else FEWEST_ROUNDS

    inner = ((op, each) for op in block.ops for region in op.regions for each in region.blocks)
    return len(block.ops) + sum(_work(each) * (1 if isinstance(op, scf.IfOp) else rounds(op)) for op, each in inner)


def _jam(whole: Plan, op: plan.MapOp, lanes: Lanes) -> None:
    """A row's last group has the items that fill no other. If they are few, they go one by one."""
    *outer, (low, high) = op.box
    count = greatest(high - low, 0)
    full, groups = count // lanes.count, -(-count // lanes.count)
    axis = 0 if _rows_share_loads(op, lanes) else len(outer)
    shape, box = [*op.shape[:-1]], outer
    shape[axis:axis], box[axis:axis] = [groups], [(0, groups)]
    jammed = plan.MapOp(op.label.data, (*shape,), (*box,), None)
    with whole.before(op) as steps, steps.loop(jammed, fact(op, "plan.workers", 1)) as b:
        jammed.attributes |= {name: value for name, value in op.attributes.items() if name != "plan.numbers"}
        there: list[SSAValue] = [*b.block.args]
        first = b.add(b.mul(group := there.pop(axis), lanes.count), low)

        def together(items: Index) -> None:
            Lockstep(b, lanes, first, items, dict(zip(op.body.block.args, there, strict=False))).block(
                op.body.block, ()
            )

        is_full = None if same(full, groups) else b.compare("slt", group, full)
        with b.when(is_full):
            together(lanes.count)
        if is_full and lanes.across:
            with b.when(b.negate(is_full)):
                together(count % lanes.count)
        elif is_full:
            with b.when(b.negate(is_full)), b.loop(first, high) as item:
                move(b, op.body.block, [*there, item])
    erase(op)


def _rows_share_loads(op: plan.MapOp, lanes: Lanes) -> bool:
    """Then a group goes down all the rows while those are in the cache. A report needs the items in their order."""
    rows = op.body.block.args[:-1]
    is_shared = [all(line_of(x).base not in rows for x in load.indices) for load in lanes.across]
    return any(is_shared) and not any(isinstance(each, plan.NoticeOp | plan.PollOp) for each in op.body.walk())
