"""Derivatives that are taken at a nearby point, as those of singular vectors are where two values meet.

A select marked "beside" gives its first choice, and starts a shadow with its second. The body is computed again from
the shadows, under the conditions and at the sites of the law itself, and a write has the derivatives of both. So
`U @ diag(f(S)) @ Vh` meets the vectors' derivatives with the same values, moved apart, that gave them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.scalars import PURE_OPS, is_float
from localmath.passes.differentiate.activity import flows_in, reached
from localmath.passes.differentiate.building import Body, before, remove
from localmath.passes.differentiate.rewriting import Shadowing
from localmath.passes.differentiate.rules import mark_of


def with_shadows(stage: law.StageOp) -> law.StageOp:
    if not (starts := [op.results[0] for op in stage.walk() if mark_of(op) == "beside"]):
        return stage
    flows = [(a, z) for a, z in flows_in([stage], _floats_in) if not isinstance(z.owner, law.Declaration)]
    rewriter = _Nearby(stage, reached(starts, flows))
    rewriter.block(stage.body.block)
    rewriter.b.op.attributes = dict(stage.attributes)
    return rewriter.b.op


def _floats_in(op: Operation) -> Sequence[int]:
    """A select marked "joins" ends its operand's shadow, so that a second decomposition is not computed twice."""
    return range(len(op.operands)) if op.name in PURE_OPS and mark_of(op) != "joins" else ()


class _Nearby(Shadowing):
    def default(self, value: SSAValue) -> SSAValue:
        return self.b.derived(self.values[value], 0) if is_float(value.type) else self.values[value]

    def whole(self, b: Body, value: SSAValue) -> SSAValue:
        made = self.values[value]
        return b.derived(made, b("addf", made, self.shadows[value])) if value in self.shadows else made

    def follow(self, op: Any, made: Any) -> SSAValue | None:
        if isinstance(op, law.PublishOp):
            with before(made) as b:
                wholes = {self.values[value]: self.whole(b, value) for value in op.values}
            made.operands = [wholes.get(operand, operand) for operand in made.operands]
        elif mark_of(op) in ("joins", "beside"):
            self.values[op.result] = self.whole(self.b, op.lhs)
            remove(made)
            return self.values[op.rhs] if mark_of(op) == "beside" else None
        elif op.results and op.results[0] in self.chosen:
            return self.b.copy(op, {value: self.shadow(value) for value in op.operands}).results[0]
        return None
