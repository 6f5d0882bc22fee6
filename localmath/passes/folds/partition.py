"""fold-by-partition."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from localmath.dialects import plan
from localmath.passes.emit.buckets import Buckets
from localmath.passes.emit.builder import erase
from localmath.passes.emit.folds import Fold
from localmath.passes.emit.items import NONE
from localmath.passes.emit.memory import Site
from localmath.passes.emit.steps import Steps
from localmath.passes.folds.family import Feed, FoldPass
from localmath.passes.folds.padding import pad
from localmath.passes.folds.queues import route_items, route_writes
from localmath.passes.folds.segments import by_segments
from localmath.sizes import (
    greatest,
)


@dataclass(frozen=True)
class FoldByPartition(FoldPass):
    """Moves a fold's emits, in canonical order, to whoever folds their site: by buckets, by queues or by a sort."""

    name = "fold-by-partition"

    def lower(self, fold: Fold, opening: Steps, closing: Steps) -> None:
        ways = {"buckets": by_buckets, "route-items": route_items, "route-writes": route_writes}
        is_sorted = fold.facts.method == "sorted"
        feed = Feed(opening.plan, fold, (plan.NoticeOp,) if is_sorted else ())
        if is_sorted and pad(feed, fold):
            feed = Feed(opening.plan, Fold(fold.op), (plan.NoticeOp,))
        with opening.plan.before(feed.op) as steps:
            if is_sorted:
                by_segments(feed, steps, closing)
            else:
                fold.sow(steps)
                ways[fold.facts.method](feed, steps)
        erase(feed.op)


def by_buckets(feed: Feed, steps: Steps) -> None:
    """Each bucket is folded in the cache. The places of the emits are counted once for a topology."""
    fold, capacity = feed.fold, feed.size * feed.fold.writes.most
    wanted = greatest(8 * feed.workers, fold.size * fold.cells.itemsize * 16 // steps.options.own_cache)
    buckets = Buckets(steps, fold.size, wanted, kept=True)
    inner = steps.array("inner", buckets.inner_dtype, capacity, kept=True)

    def keep_inner(_: plan.EmitOp, site: Site, __: Sequence[SSAValue]) -> None:
        inner.store(b, buckets.inner(b, site.flat(b)), buckets.place(b, site.flat(b)))

    with steps.when_stale(feed.epochs(feed.writes)):
        with feed.each(steps, "count") as (b, item):
            feed.visit(b, item, feed.writes, lambda _, site, __: buckets.tally(b, site.flat(b)), values=NONE)
        steps.add(plan.CommitOp(buckets.handle))
        with feed.each(steps, "places") as (b, item):
            feed.visit(b, item, feed.writes, keep_inner, values=NONE)
    entries = steps.cells("entries", fold.dtypes, capacity)
    with feed.each(steps, "partition") as (b, item):
        feed.visit(
            b, item, feed.writes, lambda _, site, values: entries.store(b, values, buckets.place(b, site.flat(b)))
        )
    with buckets.each(steps, "fold", feed.workers) as (b, (first, _), places), b.loop(*places) as position:
        fold.into(b, b.add(first, inner.load_index(b, position)), entries.load(b, position))
