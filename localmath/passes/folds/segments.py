"""For a GPU: emits are sorted stably by site, and one thread folds each site's run."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

from xdsl.ir import SSAValue

from localmath.dialects import limits, plan
from localmath.passes.emit.folds import Fold
from localmath.passes.emit.items import ALL, NONE, Offsets
from localmath.passes.emit.keys import Packing, bits_for
from localmath.passes.emit.memory import I64, Elements, Site
from localmath.passes.emit.sorting import Sorter
from localmath.passes.emit.steps import Steps
from localmath.passes.folds.family import Feed
from localmath.sizes import (
    at_most,
    greatest,
    least,
    most_items,
)

_BUFFERED_PER_ITEM = 8
_THREADS_PER_CHUNK = 32


def by_segments(feed: Feed, steps: Steps) -> None:
    """If all emits fit the buffer and their sites follow from topology, their order lasts between executions."""
    fold, most, chunk = feed.fold, feed.fold.writes.most, steps.options.chunk
    buffered = greatest(chunk * _THREADS_PER_CHUNK, feed.size * min(_BUFFERED_PER_ITEM, chunk))
    step = least(buffered, limits.TABLE_ROWS // 2)
    total = fold.writes.most_by(feed.size)
    fits = at_most(total, buffered) and at_most(most_items(feed.size) * most, limits.TABLE_ROWS)
    capacity, epochs = (total, feed.epochs(feed.writes)) if fits else (step, None)
    offsets = Offsets(steps.array("offsets", I64, feed.size + 1, kept=epochs is not None))
    sorter = Sorter(steps, Packing((bits_for(most_items(fold.size)),)), capacity, kept=epochs is not None)
    staged = steps.cells("staged", fold.dtypes, capacity)
    count = steps.word()

    def stage(done: int | None, site: slice, values: slice) -> None:
        """The emits of the round. An item whose emits lie in several rounds is evaluated in each."""
        with feed.each(steps, "stage") as (b, item):
            flat, skipped = item.flat(b), 0 if done is None else steps.get(b, done)
            begin, end = (b.sub(offsets.before(b, b.add(flat, side)), skipped) for side in (0, 1))
            with b.when(None if fits else b.compare("slt", b.max(begin, 0), b.min(end, capacity))):
                cursor = b.local(plan.INDEX, begin)

                def put(_: plan.EmitOp, where: Site, given: Sequence[SSAValue]) -> None:
                    position = b.advance(cursor)
                    with b.when(None if fits else b.below(position, capacity)):
                        if where.held:
                            sorter.put(b, position, [where.flat(b)])
                        if given:
                            staged.store(b, given, position)

                feed.visit(b, item, feed.writes, put, site, values)

    def sort_round(done: int | None, values: slice) -> None:
        with steps.serial("round") as b:
            left = offsets.total(b)
            steps.set(b, count, left if done is None else b.min(b.sub(left, steps.get(b, done)), capacity))
        stage(done, ALL, values)
        sorter.sort(steps, count)

    if epochs is None:
        feed.offsets(steps, feed.writes, offsets.array)
        with nullcontext() if fits else steps.rounds(offsets.total, step, total) as done:
            sort_round(done, ALL)
            _fold_runs(steps, fold, sorter, staged, count)
    else:
        with steps.when_stale(epochs):
            feed.offsets(steps, feed.writes, offsets.array)
            sort_round(None, NONE)
        stage(None, NONE, ALL)
        _fold_runs(steps, fold, sorter, staged, count)


def _fold_runs(steps: Steps, fold: Fold, sorter: Sorter, staged: Elements, count: int) -> None:
    with steps.each("fold", sorter.capacity, count) as (b, head):
        site, end = sorter.leading(b, head), steps.get(b, count)
        differs = b.compare("ne", sorter.leading(b, b.max(b.sub(head, 1), 0)), site)
        with b.when(b.either(b.compare("eq", head, 0), differs)):
            total, position = b.variables(fold.cells.load(b, site)), b.local(plan.INDEX, head)

            def continues() -> SSAValue:
                here = b.load(position)
                return b.all(b.below(here, end), b.compare("eq", sorter.leading(b, b.min(here, b.sub(end, 1))), site))

            with b.while_(continues):
                values = staged.load(b, sorter.order.load_index(b, b.advance(position)))
                b.assign(total, fold.combine(b, b.held(total), values))
            fold.cells.store(b, b.held(total), site)
