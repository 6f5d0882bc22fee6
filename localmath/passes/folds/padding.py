"""For a GPU: an emit that the data may skip is always made, with the identity, so that topology gives the sites."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from xdsl.dialects import memref, scf
from xdsl.ir import Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.plan.forms import FoldingAttr
from localmath.passes.emit.builder import at_end, at_start, before, erase
from localmath.passes.emit.folds import Fold
from localmath.passes.emit.items import Items
from localmath.passes.emit.memory import load_within
from localmath.passes.emit.slices import Slice, is_flat

_MOST_EMITS = 32


def pad(items: Items, fold: Fold) -> bool:
    """Whether it did. The emits move to the end of the body, where their sites are found again without the data."""
    body, emits = items.body, items.emits(fold.op)
    if not fold.facts.kinds or items.count is not None or len(emits) > _MOST_EMITS or items.epochs(emits) is not None:
        return False
    branches = (op for op in body.walk() if isinstance(op, scf.IfOp) and any(map(op.is_ancestor, emits)))
    opened = {op for op in branches if Slice(body, [op], {op: [op.cond]}, ()).epochs is None}
    inputs: dict[Operation, Sequence[SSAValue]] = {op: op.site for op in emits}
    inputs |= {op: op.operands for op in body.walk() if isinstance(op, memref.LoadOp | plan.AssumeOp)}
    part = Slice(body, emits, inputs, opened)
    is_known = part.epochs is not None and part.values.isdisjoint(value for op in opened for value in op.results)
    if not is_known or not is_flat(part.ops) or any(isinstance(op, memref.AllocaOp) for op in part.ops):
        return False

    with at_start(items.op) as b:
        held = {emit: b.variables(fold.identity(b)) for emit in emits}
    with at_end(items.op) as b:

        def visit(op: Operation, given: list[SSAValue]) -> Sequence[SSAValue]:
            """No check vouches for an arm that is not taken."""
            if isinstance(op, plan.EmitOp):
                with b.when(b.all(*map(b.below, given, op.shape if len(given) > 1 else [fold.size]))):
                    b.insert(plan.EmitOp(op.to, given, b.held(held[op])))
                return []
            return [b.select(*given) if isinstance(op, plan.AssumeOp) else load_within(b, op, given)]

        part.copy(b, body.args, visit)
        for op in b.block.walk():
            op.attributes.pop("plan.indexes", None)
    for emit in emits:
        with before(emit) as b:
            b.assign(held[emit], emit.values)
        erase(emit)
    writes = dataclasses.replace(fold.writes, least=0, most=len(emits), stamp=())
    fold.op.folding = FoldingAttr(dataclasses.replace(fold.facts, writes=writes))
    return True
