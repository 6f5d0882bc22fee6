"""Collect by group, as a counting sort. Many groups take two levels: buckets, and then each bucket in the cache."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from localmath.dialects import plan
from localmath.passes.emit.buckets import MOST_BUCKETS, Buckets
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.memory import Elements, Site
from localmath.passes.publish.collect import Collection
from localmath.passes.publish.stage import Effects, Port, Stage
from localmath.sizes import (
    at_most,
    greatest,
    same,
)

Span = tuple[Index, Index]


def group(stage: Stage, port: Port) -> None:
    collection, options = Collection(stage, port), stage.plan.options
    groups, columns = math.prod(port.facts.writes.shape), collection.columns
    fitting = collection.capacity * columns.itemsize * 4 // options.own_cache
    wanted = groups if at_most(groups, min(MOST_BUCKETS, options.chunk)) else fitting
    buckets = Buckets(stage.prepare, groups, greatest(wanted, 8 * stage.workers))
    for b, emit in port.writes(stage.riders):
        buckets.tally(b, Site.of(emit).flat(b))
    collection.judge(buckets.handle, buckets.count)
    if not same(buckets.last, 0):
        _in_two_levels(collection, buckets)
    else:
        for b, emit, row in collection.rows(stage.writes):
            columns.store(b, row, buckets.place(b, Site.of(emit).flat(b)))
        with stage.finish.each("starts", groups) as (b, number):
            collection.starts.store(b, buckets.start(b, number), number)
    collection.close()


def _in_two_levels(collection: Collection, buckets: Buckets) -> None:
    stage, own = collection.stage, Effects()
    staged = stage.gather.cells("staged", [buckets.inner_dtype, *collection.columns.dtypes], collection.capacity)
    for b, emit, row in collection.rows(own):
        site = Site.of(emit).flat(b)
        staged.store(b, [buckets.inner(b, site), *row], buckets.place(b, site))
    stage.run(stage.gather, "partition", own)
    with buckets.each(stage.finish, "place", stage.workers) as (b, groups, places):
        # Only a bucket with far more than its share, which one thread would take long to sort, is asked.
        is_crowded = b.compare("sgt", b.sub(places[1], places[0]), 4 * collection.capacity // buckets.count)
        inner, arguments = functools.partial(staged.arrays[0].load, b), (b, collection, staged, groups, places)
        (is_one_group,) = b.branch(is_crowded, lambda: [b.is_uniform(*places, inner)], lambda: [b.truth(False)])
        b.branch(is_one_group, lambda: _copy_bucket(*arguments), lambda: _sort_bucket(*arguments))


def _copy_bucket(b: Builder, collection: Collection, staged: Elements, groups: Span, places: Span) -> Sequence[Index]:
    only = b.add(groups[0], staged.arrays[0].load_index(b, places[0]))
    with b.loop(*groups) as number:
        collection.starts.store(b, b.select(b.compare("sle", number, only), *places), number)
    with b.loop(*places, independent=True) as position:
        collection.columns.store(b, staged.load(b, position)[1:], position)
    return []


def _sort_bucket(b: Builder, collection: Collection, staged: Elements, groups: Span, places: Span) -> Sequence[Index]:
    """`starts` counts, then holds each group's end, and is counted down as records are placed from the last."""
    records, starts, (begin, end) = collection.port.into, collection.starts, places

    def count(position: Index, step: int) -> Index:
        number = b.add(groups[0], staged.arrays[0].load_index(b, position))
        reached = b.add(starts.load_index(b, number), step)
        starts.store(b, reached, number)
        return reached

    with b.loop(*groups, independent=True) as number:
        starts.store(b, 0, number)
    with b.loop(begin, end, step=records.per_line) as line:
        records.prefetch(b, line)
        with b.loop(line, b.min(b.add(line, records.per_line), end)) as position:
            count(position, 1)
    reached = b.local(plan.INDEX, begin)
    with b.loop(*groups) as number:
        b.advance(reached, starts.load_index(b, number))
        starts.store(b, b.load(reached), number)
    with b.loop(begin, end) as back:
        entry = b.sub(b.sub(b.add(begin, end), 1), back)
        target = count(entry, -1)
        collection.columns.store(b, staged.load(b, entry)[1:], target)
    return []
