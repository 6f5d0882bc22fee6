"""fold-by-owner."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.ir import SSAValue

from localmath.dialects import plan
from localmath.dialects.scalars import value_type
from localmath.passes.emit.builder import Builder, Index, erase
from localmath.passes.emit.folds import APART, Fold
from localmath.passes.emit.items import NONE
from localmath.passes.emit.memory import I64, Array, Elements, Site
from localmath.passes.emit.repeats import steady_epochs
from localmath.passes.emit.slices import Slice
from localmath.passes.emit.steps import Steps, share
from localmath.passes.folds.family import Feed, FoldPass
from localmath.sizes import (
    greatest,
    most_items,
)


@dataclass(frozen=True)
class FoldByOwner(FoldPass):
    """Gives each thread a range of a fold's sites. It sweeps the items in order, and keeps the emits that it owns."""

    name = "fold-by-owner"

    def lower(self, fold: Fold, opening: Steps, closing: Steps) -> None:
        method = fold.facts.method
        feed = Feed(opening.plan, fold, (plan.NoticeOp,) if method == "sift-copies" else ())
        owners = 1 if method == "serial" else max(1, min(feed.workers, most_items(fold.size)))
        owned = greatest(1, -(-fold.size // owners))
        with opening.plan.before(feed.op) as steps:
            if method == "sift-copies":
                _into_copies(feed, steps, closing, owners, owned)
            elif method == "owner" and owners > 1:
                fold.sow(steps)
                _over_spans(feed, steps, owners, owned)
            else:
                fold.sow(steps)
                with steps.kernel("fold", owners) as (b, owner):
                    feed.fold_range(b, 0, feed.end(b), (b.mul(owner, owned), owned) if owners > 1 else None)
        erase(feed.op)


def _into_copies(feed: Feed, steps: Steps, closing: Steps, owners: int, owned: int) -> None:
    """Each owner has a copy of its cells, between margins that take the rest of a stamp which overlaps an end."""
    fold, margin = feed.fold, sum(feed.fold.writes.reach)
    stride = owned + 2 * margin + APART
    copies = steps.cells("copies", fold.dtypes, stride * owners, packed=True)

    @contextmanager
    def each_owner(steps: Steps, name: str) -> Iterator[tuple[Builder, Index, tuple[Index, Index]]]:
        """Gives what an owner adds to a site to find its cell, and its range of sites."""
        with steps.kernel(name, owners) as (b, owner):
            first = b.mul(owner, owned)
            yield b, b.add(b.mul(owner, stride - owned), margin), (first, b.min(b.add(first, owned), fold.size))

    with each_owner(steps, "fold") as (b, base, (first, end)):
        start = b.sub(b.add(base, first), margin)
        with b.loop(start, b.add(start, stride), independent=True) as cell:
            copies.store(b, [b.constant(0, value_type(dtype)) for dtype in fold.dtypes], cell)
        with b.loop(first, end, independent=True) as site:
            copies.store(b, fold.start(b, site), b.add(base, site))
        feed.fold_range(b, 0, feed.end(b), (first, owned) if owners > 1 else None, copies.window(b, base, fold.size))
    with each_owner(closing, "settle") as (b, base, sites), b.loop(*sites, independent=True) as site:
        fold.cells.store(b, copies.load(b, b.add(base, site)), site)


def _over_spans(feed: Feed, steps: Steps, owners: int, owned: int) -> None:
    """An owner sweeps only the span of items that touches it, which is found once while the sites stay the same."""
    spans = steps.array("spans", I64, owners, 2, kept=True)
    epochs, sites = feed.epochs(feed.writes), Slice(feed.body, feed.writes, {op: op.site for op in feed.writes})
    with steps.when_stale(steady_epochs(feed.plan, feed.op, sites) if epochs is None else epochs):
        _find_spans(feed, steps, spans, owners, owned)
        _settle_overlap(feed, steps, spans, owners)
    with steps.kernel("fold", owners) as (b, owner):

        def span(first_owner: Index, end_owner: Index) -> tuple[Index, Index]:
            """The items that touch a range of owners. With none, it ends before it begins."""
            return _joined(b, spans, feed.size, (first_owner, end_owner))

        begin, end = span(owner, b.add(owner, 1))
        # No other owner's span reaches the core, so its emits need no test. The two ends share their code.
        first = b.min(b.max(span(0, owner)[1], begin), end)
        last = b.min(b.max(span(b.add(owner, 1), owners)[0], first), end)
        with b.ends((begin, first), (last, end)) as (leading, low, high):
            feed.fold_range(b, low, high, (b.mul(owner, owned), owned))
            with b.when(leading):
                feed.fold_range(b, first, last)


def _joined(b: Builder, spans: Array, items: int, rows: tuple[Index, Index], step: int = 1) -> tuple[Index, Index]:
    begin, end = b.local(plan.INDEX, items), b.local(plan.INDEX, 0)
    with b.loop(*rows, step=step) as row:
        b.store(b.min(b.load(begin), spans.load_index(b, row, 0)), begin)
        b.store(b.max(b.load(end), spans.load_index(b, row, 1)), end)
    return b.load(begin), b.load(end)


def _settle_overlap(feed: Feed, steps: Steps, spans: Array, owners: int) -> None:
    """If an owner would sweep nearly all the items, the first takes them all: alone, it need not test any emit."""
    with steps.serial("overlap") as b:
        (begin, end), longest = _joined(b, spans, feed.size, (0, owners)), b.local(plan.INDEX, 0)
        with b.loop(0, owners) as owner:
            length = b.sub(spans.load_index(b, owner, 1), spans.load_index(b, owner, 0))
            b.store(b.max(b.load(longest), length), longest)
        with b.when(b.compare("sgt", b.mul(b.load(longest), 4), b.mul(b.sub(end, begin), 3))):
            with b.loop(1, owners) as owner:
                Elements((spans,)).store(b, [feed.size, 0], owner)
            Elements((spans,)).store(b, [begin, end], 0)


def _find_spans(feed: Feed, steps: Steps, joined: Array, owners: int, owned: int) -> None:
    rows = owners + 8  # so that no two parts share a cache line
    spans = steps.array("part_spans", I64, feed.workers * rows, 2)
    with steps.kernel("spans", feed.workers) as (b, part):
        first_row = b.mul(part, rows)
        with b.loop(first_row, b.add(first_row, owners)) as row:
            Elements((spans,)).store(b, [feed.size, 0], row)
        with feed.sweep(b, *share(b, part, feed.workers, feed.end(b))) as item:

            def widen(_: plan.EmitOp, site: Site, __: Sequence[SSAValue]) -> None:
                row, flat = b.add(first_row, b.div(site.flat(b), owned)), item.flat(b)
                with b.when(b.compare("slt", flat, spans.load_index(b, row, 0))):  # a store each time would be a chain
                    spans.store(b, flat, row, 0)
                spans.store(b, b.add(flat, 1), row, 1)

            feed.visit(b, item, feed.writes, widen, values=NONE)
    with steps.each("join_spans", owners, cost=8 * feed.workers) as (b, owner):
        Elements((joined,)).store(b, _joined(b, spans, feed.size, (owner, feed.workers * rows), rows), owner)
