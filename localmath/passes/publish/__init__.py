"""lower-publications."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.ir import Operation

from localmath.dialects import manifest, plan
from localmath.dialects.facts import fact
from localmath.passes.analysis.sites import volume
from localmath.passes.emit.builder import erase
from localmath.passes.emit.items import Items
from localmath.passes.emit.repeats import steady_epochs
from localmath.passes.emit.slices import Slice
from localmath.passes.emit.steps import Plan, Steps
from localmath.passes.lowering import PlanPass
from localmath.passes.publish import by_key, claims, collect, compact, direct, group, keyed
from localmath.passes.publish.ordered import Ordered
from localmath.passes.publish.stage import Effects, Port, Stage
from localmath.passes.schedule.strategies import STRATEGIES
from localmath.sizes import typical

_FEW_ROUNDS = 4
_NOT_FOLDS: dict[str, Callable[[Stage, Port], None]] = {
    "direct": direct.direct,
    "shadow": direct.shadow,
    "scatter": claims.scatter,
    "contest": claims.contest,
    "append": collect.append,
    "compress": lambda stage, port: (compact.compact if stage.plan.options.on_gpu else collect.append)(stage, port),
    "sort": collect.sort,
    "group": group.group,
    "merge": by_key.merge,
}


@dataclass(frozen=True)
class LowerPublications(PlanPass):
    """Makes each port stores, a fold or a partition, and an ordered map a sort and a sweep.

    A stage's checks come first, and then what changes its destinations.
    """

    name = "lower-publications"

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for op in dict.fromkeys(op if isinstance(op, plan.MapOp) else op.parent_op() for op in found):
            assert isinstance(op, plan.MapOp)
            with whole.before(op) as steps:
                if order := next((inner for inner in op.body.ops if isinstance(inner, plan.OrderOp)), None):
                    Ordered(Items(whole, op), order, steps).lower()
                else:
                    _publish(Stage(whole, op), steps)
            erase(op)


def _publish(stage: Stage, steps: Steps) -> None:
    for port in stage.ports:
        known = STRATEGIES.get(port.facts.strategy)
        port.op.require(known and port.facts.law in known.laws, "this strategy is not one for its law")
        _NOT_FOLDS.get(port.facts.strategy, keyed.fold)(stage, port)
    with _agreeing(stage, steps):
        steps.extend(stage.prepare)
        _decide(stage, steps)
        steps.extend(stage.gather)
    steps.extend(stage.change)
    steps.extend(stage.prefill)
    stage.run(steps, "write", stage.writes)
    steps.extend(stage.finish)


def _decide(stage: Stage, steps: Steps) -> None:
    """All that can fail the stage, but for checks that a port has taken.

    Topology needs to pass only once, and what a repeat does not change only in its first round.
    """
    claimed, epochs = claims.Claims(stage), None
    deciding = stage.checks + claimed.effects
    rides_open_loop = stage.riders and any(isinstance(op, plan.PollOp) for op in stage.body.walk())
    if (deciding or claimed.ports) and stage.count is None and stage.judge.block.is_empty and not rides_open_loop:
        epochs = (part := Slice(stage.body, deciding)).epochs
        is_worth_it = typical(volume(stage.box)) * len(part.ops) * _FEW_ROUNDS >= stage.plan.options.grain
        if epochs is None and is_worth_it and not stage.riders and not claimed.ports:
            epochs = steady_epochs(stage.plan, stage.op, part)
    riders = stage.riders if epochs is None else []
    apart = _not_in_rounds(stage, riders)
    with steps.when_stale(epochs):
        steps.extend(claimed.opening)
        stage.run(steps, "check" if stage.checks else "survey", deciding + [op for op in riders if op not in apart])
        stage.run(steps, "survey", apart)
        claimed.find_conflicts(steps)
        steps.extend(stage.judge)
        claimed.find_gaps(steps)
    if epochs is not None:
        apart = _not_in_rounds(stage, stage.riders)
        stage.run(steps, "survey", [op for op in stage.riders if op not in apart])
        stage.run(steps, "survey", apart)


def _not_in_rounds(stage: Stage, riders: Effects) -> Effects:
    """Those that need each thread to have one run of items, if a logged fold deals them out round by round."""

    def method_of(op: Operation) -> str | None:
        fold = op.to.owner if isinstance(op, plan.EmitOp) else None
        return fold.facts.method if isinstance(fold, plan.FoldOp) else None

    if stage.workers == 1 or "logged" not in map(method_of, riders):
        return []
    return [op for op in riders if isinstance(op, plan.TallyOp) or method_of(op) == "private"]


@contextmanager
def _agreeing(stage: Stage, steps: Steps) -> Iterator[None]:
    """Around the steps that can fail a stage: afterwards it has failed on every rank, or on none."""
    if (number := fact(stage.op, "plan.agreement")) is None:
        yield
        return
    with steps.always(), steps.serial("entered") as b:
        steps.set(b, entered := steps.word(), steps.is_set(b, manifest.OK))
    yield
    with steps.within(plan.GuardOp(entered)), steps.always():
        steps.add(plan.CallOp("agree", number, []))
