"""lower-checks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from localmath.dialects import manifest, plan
from localmath.passes.emit.builder import before, enclosing, erase
from localmath.passes.emit.items import Items
from localmath.passes.emit.memory import Site
from localmath.passes.emit.slices import Slice
from localmath.passes.emit.steps import NOTHING, Plan, Steps
from localmath.passes.lowering import PlanPass


@dataclass(frozen=True)
class LowerChecks(PlanPass):
    """Has a map only notice that a check has failed. A serial kernel then finds the lowest such item, and says why."""

    name = "lower-checks"

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        maps: dict[plan.MapOp, list[plan.CheckOp]] = {}
        for check in found:
            maps.setdefault(enclosing(check, plan.MapOp), []).append(check)  # type: ignore[arg-type]
        for op, checks in maps.items():
            with whole.steps(InsertPoint.after(op), op.location) as steps:
                _report(Items(whole, op), checks, steps)
            for check in checks:
                with before(check) as b:
                    b.insert(plan.NoticeOp(check.holds))
                erase(check)


def _report(items: Items, checks: Sequence[plan.CheckOp], steps: Steps) -> None:
    """No item before the suspect has failed."""
    with steps.serial("report", cold=True) as b:
        following = b.local(plan.INDEX, steps.get(b, plan.PENDING))
        steps.set(b, plan.PENDING, NOTHING)
        with b.while_(lambda: b.all(b.compare("slt", b.load(following), items.size), steps.is_set(b, manifest.OK))):
            flat = b.advance(following)

            def check(op: Operation, inputs: list[SSAValue]) -> None:
                assert isinstance(op, plan.CheckOp)
                b.check(inputs[0], op.reason.data, inputs[1] if op.actual else None, items.number(b, item))

            item = Site(items.shape, (flat,))
            with b.when(items.contains(b, item)):
                Slice(items.body, checks, {op: op.operands for op in checks}).copy(b, item.coordinates(b), check)
