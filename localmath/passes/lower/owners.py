"""Canonical order on a CPU without atomics: each destination has one thread, which meets its writes in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from xdsl.ir import SSAValue

from localmath.dialects import law, plan
from localmath.passes.analysis import writes
from localmath.passes.lower.body import Write
from localmath.passes.lower.buffers import I64, index_dtype
from localmath.passes.lower.builder import Builder, Index
from localmath.passes.lower.counting import Counter, rounds
from localmath.passes.lower.folds import fold_of
from localmath.passes.lower.memory import Elements, Site
from localmath.passes.lower.partitions import Partition
from localmath.passes.lower.publisher import Publisher
from localmath.passes.lower.sifting import Sieve
from localmath.passes.lower.sweeps import Sweeper, Visitor
from localmath.passes.lower.topology import when_stale
from localmath.passes.schedule.strategies import has_loose_bound, key_slice

MOST_OWNERS = 16
"""When writes are routed. Every thread keeps a queue for every owner, so this bounds the workspace for each thread."""


class Canonical(Publisher):
    """Subclasses give `fold_cells`. Resolve folds in workspace, since its cells hold keys."""

    def __init__(self, sweeper: Sweeper, port: law.Port, destination: Elements) -> None:
        super().__init__(sweeper, port, destination)
        self.rule, self.size, self.cells = fold_of(self.world, port), port.store.size, destination
        self.owners = max(1, min(sweeper.workers, self.size))

    def fold(self) -> None:
        if isinstance(self.port, law.ResolveOp):
            self.cells = self.buffers.cells("cells", self.rule.dtypes, self.size, packed=True)
            self.planner.fill("clear", self.cells, self.rule.identity)
        else:
            self.prefill()
        with self.buffers.scope():
            self.fold_cells()

    def fold_cells(self) -> None:
        with self.planner.serial("fold") as b:
            self.fold_items(b, None, 0, self.sweeper.end(b))

    def finish(self) -> None:
        if self.cells is not self.destination:
            with self.planner.each("settle", self.size) as (b, site):
                self.rule.settle(b, self.cells.load(b, site), self.destination, site)

    @property
    def share(self) -> int:
        """The destinations of one owner."""
        return max(1, -(-self.size // self.owners))

    def owner_of(self, b: Builder, write: Write) -> Index:
        return b.div(write.site.flat(b), self.share)

    def fold_items(self, b: Builder, owner: Index | None, begin: Index, end: Index) -> None:
        with self.sweeper.items(b, begin, end) as item:
            self.fold_item(b, owner, item)

    def fold_item(self, b: Builder, owner: Index | None, item: Site) -> None:
        visitors = [_FoldOwned(self, owner)]
        self.sweeper.visit(b, item, self.sweeper.slice(visitors), visitors)


class Serial(Canonical):
    """One thread owns everything."""


class Sift(Canonical):
    """Every thread evaluates all the items, in vectors, and keeps those that write to its own destinations."""

    def fold_cells(self) -> None:
        with self.planner.kernel("fold", ((0, self.owners),), self.owners) as (b, (owner,)):
            owned = (b.mul(owner, self.share), self.share) if self.owners > 1 else None
            Sieve(self.sweeper, self.rule, self.cells, owned=owned).fold(b, 0, self.sweeper.end(b))


class Buckets(Canonical):
    """Writes go to their bucket, and buckets are folded in the cache. Their places are counted once for a topology."""

    def fold_cells(self) -> None:
        sweeper, rule = self.sweeper, self.rule
        cell_bytes = self.size * sum(dtype.itemsize for dtype in rule.dtypes)
        wanted = max(8 * sweeper.workers, cell_bytes * 256 // self.planner.options.cache)
        partition = Partition(sweeper, self.port, self.size, wanted, kept=True)
        capacity = sweeper.size * writes.most_writes(self.port)
        inner = self.buffers.array("inner", partition.inner_dtype, capacity, kept=True)
        with when_stale(self.world, key_slice(self.port).usage.relations):
            sweeper.sweep("count", [partition.counter()])
            partition.scan()
            note_inner = partition.placer(lambda b, at, write, _: inner.store(b, partition.inner(b, write), at), False)
            sweeper.sweep("places", [note_inner])
        entries = self.buffers.cells("entries", rule.dtypes, capacity)

        def place(b: Builder, position: Index, write: Write, source: Sequence[Index]) -> None:
            entries.prefetch(b, b.add(position, 2 * entries.per_line))
            entries.store(b, rule.contribution(b, write), position)

        sweeper.sweep("partition", [partition.placer(place)])
        with partition.each_bucket("fold") as (b, (first, _), places), b.loop(*places) as position:
            rule.into(b, self.cells, b.add(first, inner.load_index(b, position)), entries.load(b, position))


class _FoldOwned(Visitor):
    def __init__(self, publisher: Canonical, owner: Index | None) -> None:
        super().__init__(publisher.sweeper, publisher.port)
        self.publisher, self.owner = publisher, owner

    def write(self, b: Builder, item: Site, write: Write) -> None:
        publisher, flat = self.publisher, write.site.flat(b)
        mine = None if self.owner is None else b.below(b.sub(flat, b.mul(self.owner, publisher.share)), publisher.share)
        with b.when(mine):
            site = write.site if publisher.cells is publisher.destination else flat
            publisher.rule.into(b, publisher.cells, site, publisher.rule.contribution(b, write))


class Owner(Canonical):
    """The span of items that touches each owner is found once for each topology."""

    def fold_cells(self) -> None:
        parts = self.sweeper.parts
        self.spans = self.buffers.array("spans", I64, parts * self.owners, 2, kept=True)
        with when_stale(self.world, key_slice(self.port).usage.relations):
            self.sweeper.sweep("spans", [_Span(self)])
        with self.planner.kernel("fold", ((0, self.owners),), self.owners) as (b, (owner,)):
            begin, end = b.local(plan.INDEX, self.sweeper.size), b.local(plan.INDEX, 0)
            with b.loop(0, parts) as part:
                row = b.add(b.mul(part, self.owners), owner)
                b.store(b.min(b.load(begin), self.spans.load_index(b, row, 0)), begin)
                b.store(b.max(b.load(end), self.spans.load_index(b, row, 1)), end)
            self.fold_items(b, owner, b.load(begin), b.load(end))


class _Span(Visitor):
    needs_values = needs_keys = False
    needs_parts = True

    def __init__(self, publisher: Owner) -> None:
        super().__init__(publisher.sweeper, publisher.port)
        self.publisher, self.spans = publisher, publisher.spans

    def begin_part(self, b: Builder, part: Index) -> None:
        self.first_row = b.mul(part, self.publisher.owners)
        with b.loop(self.first_row, b.add(self.first_row, self.publisher.owners)) as row:
            Elements((self.spans,)).store(b, [self.sweeper.size, 0], row)

    def write(self, b: Builder, item: Site, write: Write) -> None:
        row, flat = b.add(self.first_row, self.publisher.owner_of(b, write)), item.flat(b)
        Elements((self.spans,)).store(b, [b.min(self.spans.load_index(b, row, 0), flat), b.add(flat, 1)], row)


class _Routed(Canonical):
    """Round by round, each thread takes the next run of items and fills a queue for each owner; owners then drain them."""

    def __init__(self, sweeper: Sweeper, port: law.Port, destination: Elements) -> None:
        super().__init__(sweeper, port, destination)
        self.owners = min(self.owners, MOST_OWNERS)
        self.most = max(1, writes.most_writes(port))
        self.counter: Counter | None = None

    def survey(self) -> list[Visitor]:
        if has_loose_bound(self.port):
            self.counter = Counter(self.sweeper, self.port, by_item=True)
        return [self.counter] if self.counter else []

    @contextmanager
    def route(
        self, entry: Sequence[np.dtype], per_item: int, router: Callable[[], _Router]
    ) -> Iterator[tuple[Builder, Index, Sequence[SSAValue]]]:
        """Gives each entry of the queues to its owner, in canonical order. An item adds at most `per_item` to a queue."""
        planner, sweeper, counter, parts = self.planner, self.sweeper, self.counter, self.sweeper.parts
        quota = min(planner.options.chunk, -(-sweeper.size * per_item // parts))
        step = max(1, quota if counter else quota // per_item)
        self.capacity = step + per_item if counter else step * per_item
        self.capacity += -self.capacity % 16 + 16 * 17  # apart from the next queue, in lines and in cache sets
        self.queues = self.buffers.cells("queues", entry, parts * self.owners * self.capacity)
        self.ends = self.buffers.array("queue_ends", I64, parts * self.owners)
        if counter:
            counter.scan()
        with rounds(planner, counter.total if counter else sweeper.end, parts * step) as done:
            with planner.kernel("route", ((0, parts),), parts) as (b, (part,)):
                marks = [b.add(planner.get(b, done), b.mul(b.add(part, side), step)) for side in (0, 1)]
                begin, end = (
                    b.min(counter.first_reaching(b, mark) if counter else mark, sweeper.end(b)) for mark in marks
                )
                visitors = [router()]
                visitors[0].begin_part(b, part)
                with sweeper.items(b, begin, end) as item:
                    sweeper.visit(b, item, sweeper.slice(visitors), visitors)
                visitors[0].end_part(b, part)
            with planner.kernel("fold", ((0, self.owners),), self.owners) as (b, (owner,)), b.loop(0, parts) as part:
                queue = b.add(b.mul(part, self.owners), owner)
                with b.loop(b.mul(queue, self.capacity), self.ends.load_index(b, queue)) as position:
                    yield b, owner, self.queues.load(b, position)


class _Router(Visitor):
    def __init__(self, publisher: _Routed) -> None:
        super().__init__(publisher.sweeper, publisher.port)
        self.publisher = publisher

    def begin_part(self, b: Builder, part: Index) -> None:
        owners = self.publisher.owners
        self.cursors = b.local(plan.INDEX, shape=[owners])
        with b.loop(0, owners) as owner:
            b.store(b.mul(b.add(b.mul(part, owners), owner), self.publisher.capacity), self.cursors, owner)

    def send(self, b: Builder, owner: Index, entry: Sequence[Index]) -> None:
        position = b.load(self.cursors, owner)
        self.publisher.queues.store(b, entry, position)
        b.store(b.add(position, 1), self.cursors, owner)

    def end_part(self, b: Builder, part: Index) -> None:
        owners = self.publisher.owners
        with b.loop(0, owners) as owner:
            self.publisher.ends.store(b, b.load(self.cursors, owner), b.add(b.mul(part, owners), owner))


class RouteWrites(_Routed):
    def fold_cells(self) -> None:
        entry = [index_dtype(self.size), *self.rule.dtypes]
        with self.route(entry, self.most, lambda: _WriteRouter(self)) as (b, _, (destination, *contribution)):
            self.rule.into(b, self.cells, b.index(destination), contribution)


class _WriteRouter(_Router):
    def write(self, b: Builder, item: Site, write: Write) -> None:
        publisher = self.publisher
        self.send(b, publisher.owner_of(b, write), [write.site.flat(b), *publisher.rule.contribution(b, write)])


class RouteItems(_Routed):
    """An owner evaluates each item that it is sent, and keeps the writes that are its own."""

    def fold_cells(self) -> None:
        with self.route([index_dtype(self.sweeper.size)], 1, lambda: _ItemRouter(self)) as (b, owner, (item,)):
            self.fold_item(b, owner, Site(self.sweeper.shape, (b.index(item),)))


class _ItemRouter(_Router):
    needs_values = needs_keys = False

    def begin_item(self, b: Builder, item: Site) -> None:
        self.lowest, self.highest = (
            b.local(plan.INDEX, self.publisher.owners * self.publisher.share),
            b.local(plan.INDEX, 0),
        )

    def write(self, b: Builder, item: Site, write: Write) -> None:
        b.store(b.min(b.load(self.lowest), write.site.flat(b)), self.lowest)
        b.store(b.max(b.load(self.highest), write.site.flat(b)), self.highest)

    def end_item(self, b: Builder, item: Site) -> None:
        first, last = (b.div(b.load(variable), self.publisher.share) for variable in (self.lowest, self.highest))
        with b.loop(first, b.add(last, 1)) as owner:
            self.send(b, owner, [item.flat(b)])
