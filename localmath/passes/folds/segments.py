"""For a GPU: emits are staged in canonical order, and each site's are folded in that order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from xdsl.dialects.builtin import f32, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from localmath.dialects import limits, plan
from localmath.passes.emit.builder import Builder, Index, enclosing
from localmath.passes.emit.items import ALL, NONE, Items
from localmath.passes.emit.memory import I64, Site
from localmath.passes.emit.slices import Slice
from localmath.passes.emit.steps import Steps
from localmath.passes.folds.family import Feed
from localmath.passes.folds.inverse import Inverse
from localmath.passes.folds.runs import ENTRY_BYTES, Runs
from localmath.sizes import at_most, greatest, is_static, least, most_items, typical_shape

_BUFFERED_PER_ITEM = 8
_KEPT_PER_ITEM = 64
_CHUNKS_PER_WINDOW = 32
_MOST_PARTS = 5

Put = Callable[[Builder, Index, Index, Index, Sequence[SSAValue]], None]
"""Is given an emit's position in its window, its slot, its flat site and its values."""
Notices = Sequence[Operation]


def by_segments(feed: Feed, checking: Steps, steps: Steps) -> None:
    """If the sites follow from topology, and all emits can be staged at once, their order lasts between executions.

    The feed's checks, if it has any, are made in `checking`, and `steps` run only if they pass.
    """
    writes, epochs = feed.fold.writes, feed.epochs(feed.writes)
    notices: Notices = [op for op in feed.effects if isinstance(op, plan.NoticeOp)]
    feed.fold.sow(steps)
    is_bounded = is_static([writes.most]) and writes.most <= _KEPT_PER_ITEM and not writes.is_loose
    is_small = at_most(writes.most_by(feed.size), _shortest_window(steps))
    if epochs is not None and (is_bounded or is_small):
        feed.run(checking, "check", notices)
        _in_kept_order(feed, steps, epochs)
    else:
        _in_windows(feed, checking if notices else steps, notices, steps)


def _shortest_window(steps: Steps) -> int:
    return min(steps.options.chunk * _CHUNKS_PER_WINDOW, limits.TABLE_ROWS)


class _Emits:
    """Their positions in canonical order, which need no count if every item makes the same number.

    Their slots never do: every item's first emit comes before any item's second, so neighbours store side by side.
    """

    def __init__(self, feed: Feed, steps: Steps, notices: Notices = ()) -> None:
        self.feed, self.each, self.most = feed, feed.fold.writes.most, feed.fold.writes.most_by(feed.size)
        is_even = feed.is_whole and is_static([self.each]) and feed.fold.writes.least == self.each
        self.offsets = None if is_even else feed.offsets(steps, [*feed.writes, *notices])
        self.checking, self.notices = steps, notices if is_even else ()
        """Those that no count has taken."""

    def before(self, b: Builder, item: Index) -> Index:
        return self.offsets.before(b, item) if self.offsets else b.mul(item, self.each)

    def total(self, b: Builder) -> Index:
        return self.before(b, self.feed.size)

    def window(self, steps: Steps, parts: int, per_item: int) -> tuple[int, int | None]:
        """The entries of a window, for at least some parts; and the most rounds, if that is known."""
        size, shortest = self.feed.size, _shortest_window(steps)
        if is_static([self.each]) and self.each <= per_item * parts:
            parts = max(parts, -(-most_items(size) * self.each // limits.TABLE_ROWS))
            return least(self.most, greatest(shortest, (self.most + parts - 1) // parts)), parts
        return least(self.most, least(greatest(shortest, size * per_item), limits.TABLE_ROWS)), None

    @contextmanager
    def sorted(self, steps: Steps, runs: Runs, rounds: int | None, values: slice, put: Put) -> Iterator[None]:
        """Steps for each window. An item is evaluated for each window that it reaches. An only one takes the checks."""
        feed, room = self.feed, runs.capacity
        is_single = rounds == 1 or at_most(self.most, room)
        staging, riders = (self.checking, self.notices) if is_single and self.notices else (steps, ())
        feed.run(self.checking, "check", () if riders else self.notices)
        with nullcontext() if is_single else steps.rounds(self.total, greatest(room, 1), self.most, rounds) as done:

            def skipped(b: Builder) -> Index:
                return 0 if done is None else steps.get(b, done)

            with steps.serial("round") as b:
                steps.set(b, runs.count, b.min(b.sub(self.total(b), skipped(b)), room))
            with feed.each(staging, "stage") as (b, item):
                begin, end = (b.sub(self.before(b, b.add(item.flat(b), side)), skipped(b)) for side in (0, 1))
                with b.when(None if is_single else b.compare("slt", b.max(begin, 0), b.min(end, room))):
                    cursor = b.local(plan.INDEX, begin)

                    def take(_: plan.EmitOp, site: Site, given: Sequence[SSAValue]) -> None:
                        position = b.advance(cursor)
                        with b.when(None if is_single else b.below(position, room)):
                            slot = b.add(b.mul(b.sub(position, begin), feed.size), item.flat(b))
                            put(b, position, slot, site.flat(b), given)

                    feed.visit(b, item, [*feed.writes, *riders], take, ALL, values)
            runs.sort(steps)
            yield


def _in_windows(feed: Feed, checking: Steps, notices: Notices, steps: Steps) -> None:
    """A value of up to 32 bits rides through the sort. Windows keep the workspace within twice the values' bytes."""
    fold, emits, size = feed.fold, _Emits(feed, checking, notices), feed.fold.cells.itemsize
    rides = len(fold.dtypes) == 1 and size <= 4
    parts = min((ENTRY_BYTES + size * (not rides)) // (2 * size) + 1, _MOST_PARTS)
    room, rounds = emits.window(steps, parts, min(_BUFFERED_PER_ITEM, steps.options.chunk))
    runs, staged = Runs(checking, fold.size, room), None if rides else checking.cells("staged", fold.dtypes, room)

    def put(b: Builder, position: Index, _: Index, site: Index, values: Sequence[SSAValue]) -> None:
        if staged:
            staged.store(b, values, position)
        runs.put(b, position, site, position if staged else _as(b, values[0], i32))

    def read(b: Builder, carried: SSAValue) -> list[SSAValue]:
        return staged.load(b, b.index(carried, signed=False)) if staged else [_as(b, carried, fold.cells.types[0])]

    with emits.sorted(steps, runs, rounds, ALL, put):
        runs.fold(steps, "fold", fold.cells, read, fold.combine)


def _as(b: Builder, value: SSAValue, type_: Attribute) -> SSAValue:
    return b.bitcast(value, type_) if f32 in (value.type, type_) else b.convert(value, type_)


def _in_kept_order(feed: Feed, steps: Steps, epochs: Sequence[int]) -> None:
    """An execution only stages the values and folds them. Emits that are fewer than the sites keep their keys."""
    fold, capacity = feed.fold, feed.fold.writes.most_by(feed.size)
    most, (entries, sites) = most_items(feed.size) * most_items(fold.writes.most), typical_shape([capacity, fold.size])
    order: Runs | Inverse
    if entries < sites and most <= limits.TABLE_ROWS:
        order = runs = Runs(steps, fold.size, capacity, kept=True)
        with _once(feed, steps, epochs) as (early, _):
            emits = _Emits(feed, early)
            with emits.sorted(early, runs, 1, NONE, lambda b, at, slot, site, _: runs.put(b, at, site, slot)):
                pass
    else:
        order = Inverse(steps, fold.size, capacity, most)
        with _once(feed, steps, epochs) as (early, at_setup):
            # The sort is to fit where the values will be staged. But an execution launches each round, even idly.
            _invert(feed, order, early, min(ENTRY_BYTES // fold.cells.itemsize + 1, _MOST_PARTS) if at_setup else 1)
    staged = steps.cells("staged", fold.dtypes, capacity)
    with feed.each(steps, "stage") as (b, item):
        cursor, step = b.local(plan.INDEX, item.flat(b)), feed.size
        feed.visit(b, item, feed.writes, lambda _, __, values: staged.store(b, values, b.advance(cursor, step)), NONE)
    if isinstance(order, Inverse):
        order.fold(steps, fold, staged)
    else:
        order.fold(steps, "fold", fold.cells, lambda b, slot: staged.load(b, b.index(slot, False)), fold.combine)


def _invert(feed: Feed, inverse: Inverse, steps: Steps, parts: int) -> None:
    emits = _Emits(feed, steps)
    room, rounds = emits.window(steps, parts, _KEPT_PER_ITEM)
    inverse.clear(steps)
    with feed.each(steps, "tally") as (b, item):
        feed.visit(b, item, feed.writes, lambda _, site, __: inverse.tally(b, site.flat(b)), values=NONE)
    inverse.open(steps)
    runs = Runs(steps, feed.fold.size + 1, room)
    wide = steps.array("wide_slots", I64, room) if inverse.slots.dtype == I64 else None

    def put(b: Builder, position: Index, slot: Index, site: Index, _: Sequence[SSAValue]) -> None:
        if wide:
            wide.store(b, slot, position)
        runs.put(b, position, inverse.end_of(b, site), position if wide else slot)

    with emits.sorted(steps, runs, rounds, NONE, put):
        inverse.extend(steps, runs, lambda b, carried: wide.load_index(b, carried) if wide else carried)


@contextmanager
def _once(feed: Feed, steps: Steps, epochs: Sequence[int]) -> Iterator[tuple[Steps, bool]]:
    """Steps that follow from topology, and whether they are part of setup.

    They are only for items that pass their checks. So setup tries those, and leaves it to the execution to fail.
    """
    whole, checks = steps.plan, None if epochs else _constant_checks(feed)
    if checks is None:
        with steps.when_stale(epochs):
            yield steps, False
        return
    with whole.steps(InsertPoint.at_end(whole.setup.body.block), steps.location) as setup:
        passes = setup.word(1)
        for items, part in checks:
            with items.each(setup, "trial") as (b, item):

                def notice(_: Operation, inputs: list[SSAValue], b: Builder = b) -> None:
                    with b.when(b.negate(inputs[0])):
                        b.atomic("minsi", b.constant(0, i64), whole.status, passes)

                part.copy(b, item.held, notice)
        with setup.within(plan.GuardOp(passes)):
            yield setup, True


def _constant_checks(feed: Feed) -> list[tuple[Items, Slice]] | None:
    """Those of each map of the feed's stage, if none can change or run for ever."""
    stage, found = enclosing(feed.op, plan.StageOp), []
    if stage is None or any(isinstance(op, plan.PollOp) for op in stage.walk()):
        return None
    for op in (op for op in stage.walk() if isinstance(op, plan.MapOp)):
        if notices := [inner for inner in op.walk() if isinstance(inner, plan.NoticeOp)]:
            part = Slice(op.body.block, notices, {notice: notice.operands for notice in notices})
            if op.count is not None or part.epochs != []:
                return None
            found.append((Items(feed.plan, op), part))
    return found
