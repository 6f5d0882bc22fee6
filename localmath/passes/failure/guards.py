"""lower-failure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, f64, i64
from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from localmath.dialects import manifest, plan
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.locations import origin_of
from localmath.dialects.scalars import is_float
from localmath.passes.emit.builder import before, enclosing, erase
from localmath.passes.emit.steps import Plan
from localmath.passes.lowering import PlanPass


@dataclass(frozen=True)
class LowerFailure(PlanPass):
    """Makes a failed check write its report to the status words and clear OK, and guards the steps by that word."""

    name = "lower-failure"

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        facts = fact(whole.module, "plan.manifest")
        if "failures" in facts:
            return
        failing = {enclosing(check, plan.KernelOp) for check in found}
        for op in (op for kernel in failing if kernel for op in kernel.walk()):
            op.attributes.pop("plan.tentative", None)  # a report gives the exact number
        failures: dict[str, tuple[int, dict[str, Any]]] = {}
        for check in found:
            assert isinstance(check, plan.CheckOp)
            if check.reason.data.key == manifest.INTERRUPTION:
                _report(whole, check, manifest.INTERRUPTED)
                continue
            failure = _describe(whole, check)
            _report(whole, check, failures.setdefault(repr(failure), (len(failures), failure))[0])
        for entry in whole.module.ops:
            if isinstance(entry, plan.EntryOp):
                _guard(entry.body.block, failing)
        set_fact(whole.module, "plan.manifest", facts | {"failures": [failure for _, failure in failures.values()]})


def _describe(whole: Plan, check: plan.CheckOp) -> dict[str, Any]:
    """Its entry in the manifest."""
    places, origin, reason = [], origin_of(check), check.reason.data
    while origin is not None:
        places.append({"file": origin.file, "line": origin.line, "column": origin.column, "label": origin.label})
        origin = origin.caller
    actual = check.actual and ("float64" if is_float(check.actual.type) else "int64")
    texts = {"key": reason.key, "message": reason.message, "expected": reason.expected, "bound": reason.bound}
    return {**texts, "places": places, "stage": reason.stage or whole.stage_name(check), "actual": actual}


def _report(whole: Plan, check: plan.CheckOp, number: int) -> None:
    with before(check) as b, b.when(b.negate(check.holds)):
        with b.when(b.compare("ne", b.load(whole.status, manifest.OK), 0)):
            actual = check.actual
            if actual and is_float(actual.type):
                actual = b.bitcast(b.insert(arith.ExtFOp(actual, f64)).result if actual.type == f32 else actual, i64)
            report = {manifest.FAILURE: number, manifest.ITEM: check.item or -1, manifest.ACTUAL: actual or 0}
            for word, value in (report | {manifest.OK: 0}).items():
                b.store(b.convert(value, i64), whole.status, word)
    erase(check)


def _guard(block: Block, failing: set[plan.KernelOp | None]) -> None:
    """Neighbouring steps share a guard, as far as one that may clear the word."""
    guard = None
    for op in list(block.ops):
        if isinstance(op, plan.MemoryOp):
            if guard:
                op.detach()
                Rewriter.insert_op(op, InsertPoint.before(guard))
        elif isinstance(op, plan.StageOp | plan.GuardOp | plan.RepeatOp):
            _guard(op.body.block, failing)
            guard = None
        elif op.attributes.pop("plan.always", None):
            guard = None
        else:
            if guard is None:
                Rewriter.insert_op(guard := plan.GuardOp(manifest.OK), InsertPoint.before(op))
                guard.location = op.location
            op.detach()
            guard.body.block.add_op(op)
            guard = None if op in failing or isinstance(op, plan.CallOp) else guard
