"""What the passes from forms to kernels share: which pass removes which op, and in what order."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from localmath.dialects import plan
from localmath.dialects.levels import require_level
from localmath.dialects.locations import error_at
from localmath.float_mode import in_default_float_mode
from localmath.passes.emit.builder import enclosing
from localmath.passes.emit.steps import Plan
from localmath.passes.pipelines import FORMS_TO_KERNELS

_FAMILIES = {
    **dict.fromkeys(["serial", "owner", "sift", "sift-copies"], "fold-by-owner"),
    **dict.fromkeys(["buckets", "route-items", "route-writes", "sorted"], "fold-by-partition"),
    "logged": "fold-by-logs",
    "tree": "fold-by-tree",
    "atomic": "fold-by-atomics",
    "private": "fold-by-copies",
}
_REMOVERS: dict[type[Operation], str] = {
    **dict.fromkeys([plan.RefreshOp, plan.LookupOp], "lower-relations"),
    plan.TilesOp: "cpu-tile",
    **dict.fromkeys([plan.PortOp, plan.OrderOp], "lower-publications"),
    plan.PartitionOp: "lower-partitions",
    **dict.fromkeys([plan.TakeOp, plan.HaltOp, plan.AssumeOp, plan.NoticeOp, plan.PollOp], "lower-effects"),
    plan.MemoryOp: "allocate",
}


def remover_of(op: Operation) -> str | None:
    """None for an op that outlasts these passes, or goes with another."""
    if isinstance(op, plan.FoldOp):
        return "lower-effects" if enclosing(op, plan.KernelOp) else _FAMILIES[op.facts.method]
    if isinstance(op, plan.CheckOp):
        return "lower-checks" if enclosing(op, plan.MapOp) else "lower-failure"
    if isinstance(op, plan.MapOp):
        return "lower-publications" if "plan.agreement" in op.attributes else "lower-maps"
    return _REMOVERS.get(type(op))


@dataclass(frozen=True)
class PlanPass(ModulePass):
    """It does nothing to a plan that is past it, and refuses one that an earlier pass has yet to lower."""

    @abstractmethod
    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        """`found` has the ops that this pass `takes`, in order."""

    def takes(self, op: Operation, remover: str | None) -> bool:
        """Is asked of each op of the plan dialect, with the name of the pass that lowers it."""
        return remover == self.name

    @in_default_float_mode
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_level(op, "plan", self.name)
        if "plan.options" not in op.attributes:
            return
        whole = Plan(op)
        self.rewrite(whole, self.taken(op))
        if "plan.options" in op.attributes:
            whole.save()

    def taken(self, module: ModuleOp) -> list[Operation]:
        found = []
        earlier = FORMS_TO_KERNELS[: FORMS_TO_KERNELS.index(self.name)] if self.name in FORMS_TO_KERNELS else ()
        for inner in _plan_ops(module, []):
            if (remover := remover_of(inner)) in earlier:
                message = f"{self.name} takes a plan that has no {inner.name} of this kind"
                raise error_at(inner, "pass_order", message, hint=f"run {remover} first")
            if self.takes(inner, remover):
                found.append(inner)
        return found


def _plan_ops(parent: Operation, found: list[Operation]) -> list[Operation]:
    """Several times quicker than `walk`, which every one of these passes would pay for."""
    for region in parent.regions:
        op = region.first_block.first_op if region.first_block else None
        while op is not None:
            if op.name[:5] == "plan.":
                found.append(op)
            if op.regions:
                _plan_ops(op, found)
            op = op.next_op
    return found
