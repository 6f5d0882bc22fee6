"""An exact fold into one cell, such as a largest speed: each lane of a batch has its own total."""

from __future__ import annotations

from xdsl.rewriter import InsertPoint, Rewriter

from localmath.dialects import plan
from localmath.passes.analysis.writes import EXACT_IN_ANY_ORDER
from localmath.passes.emit.builder import Builder, at_end, at_start, before
from localmath.passes.emit.folds import Fold
from localmath.passes.emit.memory import Array, Elements, Site
from localmath.sizes import same

_LANES = 256


def has_one_exact_cell(fold: Fold) -> bool:
    is_exact = bool(fold.facts.kinds) and EXACT_IN_ANY_ORDER.issuperset(fold.facts.kinds)
    return is_exact and same(fold.size, 1) and fold.op.first is None


def fold_by_lanes(b: Builder, sweep: plan.SweepOp, fold: Fold) -> None:
    """Takes the sweep's body. The emits are left for the caller to erase."""
    totals = Elements(tuple(Array.on_stack(b, dtype, _LANES) for dtype in fold.dtypes))
    used = b.min(b.sub(sweep.end, sweep.begin), _LANES)
    with b.loop(0, used, independent=True) as lane:
        totals.store(b, fold.identity(b), lane)
    with b.loop(sweep.begin, sweep.end, step=_LANES) as first:
        inner = b.insert(plan.SweepOp(first, b.value(b.min(b.add(first, _LANES), sweep.end)), sweep.shape, sweep.box))
    Rewriter.inline_block(sweep.body.block, InsertPoint.at_end(inner.body.block), inner.body.block.args)
    with at_start(inner) as there:
        place = there.sub(Site(sweep.shape, tuple(inner.body.block.args)).flat(there), first)
        total = there.variables(totals.load(there, place))
    for emit in fold.emits:
        with before(emit) as there:
            there.assign(total, fold.combine(there, there.held(total), emit.values))
    with at_end(inner) as there:
        totals.store(there, there.held(total), place)
    with b.loop(0, used) as lane:
        fold.into(b, 0, totals.load(b, lane))
