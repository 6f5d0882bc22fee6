"""Emits or items are queued, a bounded number at a time, for the thread that owns their site."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from xdsl.ir import SSAValue

from localmath.dialects import plan
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.items import NONE
from localmath.passes.emit.memory import I64, Site, index_dtype
from localmath.passes.emit.steps import Steps
from localmath.passes.folds.family import Feed
from localmath.sizes import (
    greatest,
    most_items,
)

_MOST_ROOMY_QUEUES = 256
"""Of so many, each has room for all that its sender may send. With more, a sender counts its entries first."""
_OWNER = np.dtype("uint16")

Send = Callable[[Index, Sequence[Index]], None]
"""Takes an owner, and an entry for its queue."""
Router = Callable[[Builder, Send], Callable[[Site], None]]
"""At the start of a thread's run, gives what sends an item's entries."""


def _owners(feed: Feed) -> tuple[int, int]:
    """How many there are, and the sites of each."""
    owners = max(1, min(feed.workers, most_items(feed.fold.size)))
    return owners, greatest(1, -(-feed.fold.size // owners))


def _is_counted(parts: int, owners: int) -> bool:
    return parts * owners > _MOST_ROOMY_QUEUES


def _padded(entries: int) -> int:
    """Apart from the next queue, in lines and in cache sets."""
    return entries + -entries % 16 + 16 * 17


class _Queues:
    """`bounds` has the first place and the end of each sender's queue for each owner."""

    def __init__(self, steps: Steps, entry: Sequence[np.dtype], parts: int, owners: int, capacity: int) -> None:
        self.owners, self.capacity, self.is_counted = owners, _padded(capacity), _is_counted(parts, owners)
        self.room = self.capacity * (1 if self.is_counted else owners)
        self.entries = steps.cells("queues", entry, parts * self.room)
        self.bounds = steps.array("queue_bounds", I64, parts * owners, 2)
        if self.is_counted:
            self.sent = steps.cells("sent", entry, parts * self.room)
            self.receivers = steps.array("receivers", _OWNER, parts * self.room)

    @contextmanager
    def filled_by(self, b: Builder, part: Index) -> Iterator[Send]:
        cursors, first = b.local(plan.INDEX, shape=[self.owners]), b.mul(part, self.room)

        def enqueue(owner: Index, values: Sequence[Index]) -> None:
            self.entries.store(b, values, b.insert(plan.TakeOp(cursors, [b.value(owner)])).position)

        def note_bounds(side: int) -> None:
            with b.loop(0, self.owners) as owner:
                self.bounds.store(b, b.load(cursors, owner), b.add(b.mul(part, self.owners), owner), side)

        def hold(owner: Index, values: Sequence[Index]) -> None:
            position = b.advance(held)
            self.sent.store(b, values, position)
            self.receivers.store(b, owner, position)
            b.store(b.add(b.load(cursors, owner), 1), cursors, owner)

        with b.loop(0, self.owners) as owner:
            b.store(0 if self.is_counted else b.add(first, b.mul(owner, self.capacity)), cursors, owner)
        if self.is_counted:
            held, reached = b.local(plan.INDEX, first), b.local(plan.INDEX, first)
            yield hold
            with b.loop(0, self.owners) as owner:
                b.store(b.advance(reached, b.load(cursors, owner)), cursors, owner)
            note_bounds(0)
            with b.loop(first, b.load(held)) as position:
                enqueue(self.receivers.load_index(b, position), self.sent.load(b, position))
        else:
            note_bounds(0)
            yield enqueue
        note_bounds(1)

    @contextmanager
    def each_entry(self, b: Builder, sender: Index, owner: Index) -> Iterator[Sequence[SSAValue]]:
        queue = b.add(b.mul(sender, self.owners), owner)
        with b.loop(self.bounds.load_index(b, queue, 0), self.bounds.load_index(b, queue, 1)) as position:
            yield self.entries.load(b, position)


@contextmanager
def _routed(
    feed: Feed, steps: Steps, entry: Sequence[np.dtype], per_item: int, router: Router
) -> Iterator[tuple[Builder, Index, Sequence[SSAValue]]]:
    """Round by round, each thread takes a run of items and fills a queue for each owner; owners then drain them.

    Gives each entry to its owner, in canonical order. An item adds no more than it emits, and at most `per_item`
    to the queues that share their room.
    """
    parts, (owners, _) = feed.workers, _owners(feed)
    offsets = feed.offsets(steps, feed.writes) if feed.fold.writes.is_loose else None
    shares = parts if _is_counted(parts, owners) else -(-parts * owners // 2)  # a counted entry is held twice
    quota = min(steps.options.buffered(shares), -(-most_items(feed.size) * per_item // parts))
    step = max(1, quota if offsets else quota // per_item)
    queues = _Queues(steps, entry, parts, owners, step + per_item if offsets else step * per_item)
    with steps.rounds(offsets.total if offsets else feed.end, parts * step) as done:
        with steps.kernel("route", parts) as (b, part):
            marks = [b.add(steps.get(b, done), b.mul(b.add(part, side), step)) for side in (0, 1)]
            begin, end = (b.min(offsets.first_reaching(b, mark) if offsets else mark, feed.end(b)) for mark in marks)
            with queues.filled_by(b, part) as send:
                route = router(b, send)
                with feed.sweep(b, begin, end) as item:
                    route(item)
        with (
            steps.kernel("fold", owners) as (b, owner),
            b.loop(0, parts) as sender,
            queues.each_entry(b, sender, owner) as values,
        ):
            yield b, owner, values


def route_writes(feed: Feed, steps: Steps) -> None:
    fold, (_, owned) = feed.fold, _owners(feed)

    def router(b: Builder, send: Send) -> Callable[[Site], None]:
        def route(_: plan.EmitOp, site: Site, values: Sequence[SSAValue]) -> None:
            send(b.div(site.flat(b), owned), [site.flat(b), *values])

        return lambda item: feed.visit(b, item, feed.writes, route)

    entry = [index_dtype(fold.size), *fold.dtypes]
    with _routed(feed, steps, entry, max(1, fold.writes.most), router) as (b, _, (site, *values)):
        fold.into(b, b.index(site), values)


def route_items(feed: Feed, steps: Steps) -> None:
    """An owner evaluates each item that it is sent, and keeps the emits that are its own."""
    owners, owned = _owners(feed)

    def router(b: Builder, send: Send) -> Callable[[Site], None]:
        latest = b.local(plan.INDEX, shape=[owners])
        with b.loop(0, owners) as owner:
            b.store(-1, latest, owner)

        def route(item: Site) -> None:
            def send_once(_: plan.EmitOp, site: Site, __: Sequence[SSAValue]) -> None:
                owner = b.div(site.flat(b), owned)
                with b.when(b.compare("ne", b.load(latest, owner), item.flat(b))):
                    b.store(item.flat(b), latest, owner)
                    send(owner, [item.flat(b)])

            feed.visit(b, item, feed.writes, send_once, values=NONE)

        return route

    per_item = max(1, min(feed.fold.writes.most, owners)) if _is_counted(feed.workers, owners) else 1
    with _routed(feed, steps, [index_dtype(feed.size)], per_item, router) as (b, owner, (flat,)):
        serial = feed.fold.serial(b, owned=(b.mul(owner, owned), owned))
        feed.apply(b, Site(feed.shape, (b.index(flat),)), serial)
