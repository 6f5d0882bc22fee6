"""law-schedule and law-verify-schedule."""

import dataclasses
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from localmath.dialects import law
from localmath.dialects.law import Options, decide, pin_of, schedule_of
from localmath.dialects.levels import require_level
from localmath.dialects.locations import error_at
from localmath.dialects.scalars import constant_value
from localmath.float_mode import in_default_float_mode
from localmath.passes.analysis.fingerprint import is_vouched, vouch
from localmath.passes.footprint import annotate
from localmath.passes.fuse import fuse
from localmath.passes.schedule import checker, choice, dependencies, layouts, repeats, walks
from localmath.passes.schedule.strategies import snapshots
from localmath.passes.verify import verify_law


@dataclass(frozen=True)
class LawSchedule(Options, ModulePass):
    """Lays out owned storage, and picks threads, tiles and a strategy for each publication, with its reason.

    It keeps each `pin`, runs law-fuse first if that has not run, and replaces any schedule that the law has.
    """

    name = "law-schedule"

    @in_default_float_mode
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_level(op, "law", self.name)
        self.validate(op)
        _drop_derivatives(op)
        annotate(op)
        if not all(schedule_of(stage).not_fused for stage in law.stages_in(op)):
            fuse(op)
        _forget_schedule(op)
        op.attributes["plan.options"] = law.OptionsAttr(Options(**dataclasses.asdict(self)))
        dependencies.record(op)
        for store in op.ops:
            if isinstance(store, law.Store):
                store.attributes["layout"] = law.LayoutAttr(layouts.choose(store, self))
        for stage in law.stages_in(op):
            _schedule_stage(stage, self)
        repeats.choose(op, self)
        if any("pin" in inner.attributes for inner in op.walk()):
            checker.check(op)
        vouch(op, "footprints", "schedule")


def _drop_derivatives(module: ModuleOp) -> None:
    """It is too late for law-differentiate, so what only that would read is not computed."""
    for op in [op for op in module.walk() if law.DERIVATIVE in op.attributes and isinstance(op, arith.SelectOp)]:
        if constant_value(op.cond):
            Rewriter.replace_op(op, [], [op.lhs])


def _forget_schedule(module: ModuleOp) -> None:
    """All but what law-fuse noted. Choices in a law that was never scheduled as a whole would be lost unseen."""
    for op in module.walk():
        is_lost = op.attributes.pop("layout", None) is not None
        if "schedule" in op.attributes and isinstance(op, law.StageOp | law.Port | law.RepeatOp):
            before, kept = schedule_of(op), ("fused", "not_fused") if isinstance(op, law.StageOp) else ()
            del op.attributes["schedule"]
            decide(op, **{key: getattr(before, key) for key in kept})
            is_lost = schedule_of(op) != before
        if is_lost and "plan.options" not in module.attributes:
            hint = "keep `plan.options` on the module, or fix single choices with `pin = #law.pin<...>`"
            raise error_at(op, "invalid_schedule", "this has a schedule, and the law has none", hint=hint)


def _schedule_stage(stage: law.StageOp, options: Options) -> None:
    workers = pin_of(stage).workers
    workers = choice.workers_for(stage, options) if workers is None else workers
    for port in law.ports_of(stage):
        name, reason = choice.best_strategy(port, options, workers)
        if (pinned := pin_of(port).strategy) is not None:
            checker.check_strategy(port, name := pinned, options)
        otherwise = "" if pinned else choice.other_strategy(port, options, workers)
        decide(port, strategy=name, reason=reason, otherwise=otherwise)
    choice.refine(stage, options)
    walks.choose(stage, options)
    decide(stage, workers=workers, snapshot=tuple(store.label.data for store in snapshots(stage)))


@dataclass(frozen=True)
class LawVerifySchedule(ModulePass):
    """Refuses a schedule that could give other bits than the plain loop, and derives again what follows from it.

    It trusts nothing in the text: it verifies the law, and finds the footprints again. It has nothing to do if the
    module is as law-schedule left it.
    """

    name = "law-verify-schedule"

    @in_default_float_mode
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_level(op, "law", self.name)
        verify_schedule(op)


def verify_schedule(module: ModuleOp) -> None:
    if not is_vouched(module, "schedule"):
        Options.of(module)
        verify_law(module)
        annotate(module)
        checker.check(module)
        vouch(module, "footprints", "schedule")
