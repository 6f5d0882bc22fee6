"""lower-effects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from localmath.dialects import plan
from localmath.dialects.facts import set_fact
from localmath.dialects.scalars import constant_value
from localmath.passes.cpu.brief_loops import add_brief_version
from localmath.passes.emit.builder import Index, at_end, at_start, before, enclosing, erase, inserting, move
from localmath.passes.emit.folds import Fold
from localmath.passes.emit.memory import Site
from localmath.passes.emit.slices import is_flat
from localmath.passes.emit.steps import Plan
from localmath.passes.lowering import PlanPass


@dataclass(frozen=True)
class LowerEffects(PlanPass):
    """Makes what is left in kernels of folds, cursors, checks, polls and halts into loads, stores and loops.

    On a CPU a counted loop that is brief polls only once. A store that tells of a failure gets `plan.gives_up`: the
    thread may leave its kernel after it, so the code after it need not keep a failed item's accesses in range.
    """

    name = "lower-effects"

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        if not whole.options.on_gpu and (polls := [op for op in found if isinstance(op, plan.PollOp)]):
            for poll in polls:
                add_brief_version(poll)
            found = self.taken(whole.module)
        flags: dict[plan.BoxLoop, SSAValue] = {}
        halts: dict[plan.SweepOp, list[plan.HaltOp]] = {}
        polling = {_part_of(op) for op in found if isinstance(op, plan.PollOp)}
        allowances: dict[plan.KernelOp, SSAValue] = {}
        parts = () if whole.options.on_gpu else {_part_of(op) for op in found if isinstance(op, plan.NoticeOp)}
        scalar = polling | {*filter(_is_scalar, parts)}
        for op in found:
            match op:
                case plan.FoldOp():
                    _fold(Fold(op))
                case plan.TakeOp():
                    with before(op) as b:
                        position = b.load(op.cursors, *op.indices)
                        b.store(b.add(position, 1), op.cursors, *op.indices)
                    erase(op, position)
                case plan.AssumeOp():
                    with before(op) as b:
                        kept = b.select(op.holds, op.value, op.fallback)
                    erase(op, kept)
                case plan.PollOp():
                    _poll(whole, op, allowances)
                # Other parts' loops may be waiting to hear of it. And in scalar code a branch costs less than a flag.
                case plan.NoticeOp() if _part_of(op) in scalar:
                    with before(op) as b, b.when(b.negate(op.holds)):
                        whole.suspect(b, _first_item(_part_of(op)))
                        assert b.block.last_op is not None
                        set_fact(b.block.last_op, "plan.gives_up", not whole.options.on_gpu or None)
                    erase(op)
                case plan.NoticeOp():
                    _notice(whole, op, flags)
                case plan.HaltOp():
                    sweep = enclosing(op, plan.SweepOp)
                    op.require(sweep and len(sweep.box) == 1, "it stands in a sweep over one axis")
                    halts.setdefault(sweep, []).append(op)  # type: ignore[arg-type]
        for sweep, stops in halts.items():
            _halting(sweep, stops)


def _is_scalar(part: plan.BoxLoop) -> bool:
    """Whether its items cannot share a vector: they loop, or fold at sites that they compute."""
    inner = list(part.body.walk())
    sites = (index for op in inner if isinstance(op, plan.EmitOp) for index in op.site)
    return not is_flat(inner) or any(constant_value(index) is None for index in sites)


def _fold(fold: Fold) -> None:
    for emit in fold.emits:
        with before(emit) as b:
            site = Site.of(emit)
            with b.when(fold.op.first and fold.is_owned(b, site.flat(b))):
                fold.into(b, site, emit.values)
        erase(emit)
    erase(fold.op)


def _part_of(op: plan.NoticeOp | plan.PollOp) -> plan.BoxLoop:
    part = enclosing(op, plan.BoxLoop)
    ranks = (0, 1) if isinstance(op, plan.PollOp) else (1,)
    op.require(isinstance(part, plan.SweepOp) or (part and len(part.box) in ranks), "it stands in a map")
    assert part is not None
    return part


def _first_item(part: plan.BoxLoop) -> Index:
    return part.begin if isinstance(part, plan.SweepOp) else part.body.block.args[0] if part.box else 0


def _poll(whole: Plan, op: plan.PollOp, allowances: dict[plan.KernelOp, SSAValue]) -> None:
    """A thread looks only when its allowance of rounds is spent. Once it must stop, it gets no more."""
    item, kernel = _first_item(_part_of(op)), enclosing(op, plan.KernelOp)
    assert kernel is not None
    if kernel not in allowances:
        with at_start(kernel) as b:
            allowances[kernel] = b.local(i32, plan.ROUNDS_A_POLL)
    with before(op) as b:
        left = b.sub(b.load(allowances[kernel]), op.rounds.value.data)

        def look() -> list[Index]:
            goes_on = b.insert(plan.WatchOp(whole.status, b.value(item))).goes_on
            return [goes_on, b.select(goes_on, b.constant(plan.ROUNDS_A_POLL, i32), 0)]

        goes_on, renewed = b.branch(b.compare("slt", left, 0), look, lambda: [b.truth(True), left])
        b.store(renewed, allowances[kernel])
    erase(op, goes_on)


def _notice(whole: Plan, op: plan.NoticeOp, flags: dict[plan.BoxLoop, SSAValue]) -> None:
    """A part that has failed makes its first item a suspect."""
    part = _part_of(op)
    if part not in flags:
        is_sweep = isinstance(part, plan.SweepOp)
        with before(part) if is_sweep else at_start(part) as b:
            flags[part] = b.local(i32, 0)  # not a bool, which C compilers do not vectorise as a reduction
        with inserting(InsertPoint.after(part), part.location) if is_sweep else at_end(part) as b:
            with b.when(b.compare("ne", b.load(flags[part]), 0)):
                whole.suspect(b, _first_item(part))
    with before(op) as b:
        b.store(b.either(b.load(flags[part]), b.convert(b.negate(op.holds), i32)), flags[part])
    erase(op)


def _halting(sweep: plan.SweepOp, halts: Sequence[plan.HaltOp]) -> None:
    with before(sweep) as b:
        following, end = b.variables([sweep.begin, sweep.end])
        for halt in halts:
            with before(halt) as there:
                there.store(there.select(halt.condition, 0, there.load(end)), end)
            erase(halt)
        with b.while_(lambda: b.compare("slt", b.load(following), b.load(end))):
            move(b, sweep.body.block, [b.advance(following)])
    erase(sweep)
