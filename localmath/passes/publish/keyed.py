"""Reduce and Resolve at sites that items share, as folds by key."""

from __future__ import annotations

from localmath.dialects import plan
from localmath.passes.emit.memory import Access, Site
from localmath.passes.emit.slices import Slice
from localmath.passes.publish.rules import rule_of
from localmath.passes.publish.stage import Effects, Port, Stage
from localmath.passes.publish.winners import Numbered


def fold(stage: Stage, port: Port) -> None:
    facts, recalls = port.facts, port.facts.strategy == "winners"
    rule, method = (Numbered(port), "private") if recalls else (rule_of(port), facts.strategy)
    own: Effects = []
    is_batched = facts.strategy == "private" and facts.law == "reduce" and facts.batches and not facts.checks
    may_ride = method == "tree" or (is_batched and len(stage.ports) > 1)
    if method == "atomic" or (may_ride and _can_ride(stage, port)):
        opening, effects, closing = stage.prefill, stage.writes, stage.finish
    elif method == "logged" or (method == "private" and not facts.batches):
        opening, effects, closing = stage.prepare, stage.riders, stage.finish
    elif method in ("private", "sift-copies", "tree"):
        opening, effects, closing = stage.gather, own, stage.finish
    else:
        opening, effects, closing = stage.gather if facts.checks else stage.change, own, stage.change
    closing = stage.change if recalls else closing  # it evaluates the stage again, so it takes that turn

    cells = opening.cells("cells", rule.dtypes, port.into.size, packed=True) if facts.law == "resolve" else port.into
    if method == "logged" and cells is port.into:
        cells = opening.like("shadow", port.into)
        if not port.has_blank:
            opening.copy("shadow", port.into, cells)
    root = tuple(x for x in port.site.held if isinstance(x, int))
    folding = plan.Folding(method, facts.writes, facts.kinds, facts.batches or "sift" in method, root, **cells.part)  # type: ignore[arg-type]
    handle = opening.add(plan.FoldOp(cells.memories, folding, rule.regions())).handle
    for b, emit in port.writes(effects):
        b.insert(plan.EmitOp(handle, emit.site, rule.contribution(b, emit)))
    if facts.checks:
        own, stage.checks = own + stage.checks, []
    stage.run(opening, "fold", own)
    closing.add(plan.CommitOp(handle))
    if facts.law == "resolve":
        settling = closing if recalls else stage.finish
        with settling.each("settle", port.into.size, cost=16 if recalls else 4, prefetches=recalls) as (b, site):
            rule.settle(b, cells.load(b, site), port.into, Site(port.into.shape, (site,)))
    elif cells is not port.into:
        closing.copy("commit", cells, port.into)


def _can_ride(stage: Stage, folded: Port) -> bool:
    """Whether a fold can share the last evaluation: that only stores, and no item's emit reads another's store."""
    others = [port for port in stage.ports if port is not folded]
    if stage.plan.options.on_gpu or any(port.facts.strategy != "direct" or port.facts.prefills for port in others):
        return False
    owners = {memory.owner: port for port in others for memory in port.into.memories}
    loads = (access for op in Slice(stage.body, folded.emits).ops if (access := Access.of(op)))
    return all(
        access.memory not in owners or access.site == (*owners[access.memory].op.site,) == (*stage.body.args,)
        for access in loads
    )
