"""How a stage runs on ranks: on items that are known beforehand, on items that visit, or on all of them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from localmath.dialects import law
from localmath.passes.analysis import writes
from localmath.passes.analysis.dependencies import can_fail
from localmath.passes.analysis.usage import usage
from localmath.passes.distribute.accesses import (
    Shape,
    is_combinable,
    is_outbox,
    lies_in,
    needs_tables,
    path_of,
    site_op,
)
from localmath.passes.distribute.lines import has_own_lines, mark_sites
from localmath.passes.distribute.parts import Block
from localmath.passes.distribute.relays import Relay, relay_of


@dataclass(frozen=True)
class Way:
    kind: Literal["split", "relayed", "visited", "sifted", "whole"]
    reason: str = ""
    relay: Relay | None = None


def way_of(stage: law.StageOp, split: Collection[Shape], blocks: Mapping[Shape, Block] | None = None) -> Way:
    """With `blocks` it makes use of their uncut axes, unless it needs tables."""
    if blocks and not needs_tables(stage, split):
        mark_sites(stage, blocks)
        if has_own_lines(stage, blocks):
            return Way("split", "each rank has whole lines of its items")
        if relay := relay_of(stage, blocks):
            return Way("relayed", "its state passes from rank to rank", relay)
    ports = law.ports_of(stage)
    is_split = isinstance(stage.domain, law.SpaceOp) and stage.domain.shape in split and bool(stage.body.ops)
    if not is_split and not any(lies_in(store, split) for store in (*usage(stage).reads, *(p.store for p in ports))):
        return Way("whole", "it uses nothing that is split")
    if reason := needs_all_items(stage, split):
        return Way("whole", reason)
    moving = [port for port in ports if needs_visitors(port, split) and (is_split or lies_in(port.store, split))]
    if not moving:
        return Way("split")
    reason = f"it writes to {moving[0].store.label.data!r} at computed keys, or in the order of all its items"
    if moving[0].law == "reduce" and not lies_in(moving[0].store, split):
        reason = f"it folds into {moving[0].store.label.data!r} in order; sum into a variable, and write that once"
    if obstacle := next(filter(None, (_bars_sifting(port, split, is_split) for port in ports)), None):
        return Way("whole", obstacle)
    return Way("visited", reason) if is_split else Way("sifted", f"{reason}, and its domain is not split")


def needs_visitors(port: law.Port, split: Collection[Shape]) -> bool:
    """From a split domain: whether a rank cannot tell beforehand which items write to what it holds."""
    if not lies_in(port.store, split):
        is_void = isinstance(port.store, law.FieldOp) and not port.store.size
        return bool(port.publishes) and not (is_void or is_combinable(port) or is_outbox(port))
    is_elsewhere = _replaces_own_write(port) and port.store.shape != law.stage_of(port).domain.shape
    return is_elsewhere or any(path_of(site_op(publish.site), False) is None for publish in port.publishes)


def _replaces_own_write(port: law.Port) -> bool:
    own = [*filter(writes.is_own_write, port.publishes)]
    return isinstance(port, law.UniqueOp) and writes.write_counts(own)[1] > 1


def needs_all_items(stage: law.StageOp, split: Collection[Shape]) -> str | None:
    ports = law.ports_of(stage)
    trees = [port for port in ports if isinstance(port, law.ReduceOp) and port.order == "tree"]
    if stage.ordered:
        return "its items run one after another"
    if not isinstance(stage.domain, law.SpaceOp):
        return "its items are the records of a collection, which every rank holds"
    if stage.is_stepped and trees:
        return "it has a tree reduction over a part with a step"
    folds = (port.law != "unique" and not (writes.private_site(port) or writes.is_order_free(port)) for port in ports)
    if stage.is_stepped and min(stage.steps) < 0 and (any(folds) or can_fail(stage)):
        return "it goes backwards, and its folds or its failures depend on that"
    for port in ports:
        if port in trees and port.publishes and (port.part or lies_in(port.store, split)):
            return f"its tree reduction goes into {port.store.label.data!r}, which is split or is written in part"
        if lies_in(port.store, split) and writes.can_miss(port):
            return f"its writes must cover {port.store.label.data!r}, and that is not proved"
    return None


def _bars_sifting(port: law.Port, split: Collection[Shape], is_split: bool) -> str | None:
    name = port.store.label.data
    is_shared = is_split and not lies_in(port.store, split)
    if is_shared and needs_visitors(port, split) and writes.write_counts(port.publishes)[0]:
        return f"every item writes to {name!r}, which every rank holds, and their order matters"
    if _replaces_own_write(port) and writes.can_conflict(port) and not all(map(writes.may_replace, port.publishes)):
        return f"an item may replace only some of its writes to {name!r}"
    return None
