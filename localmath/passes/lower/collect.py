"""Collect: count, scan, and evaluate again into the places that the scan gave."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import f32, i32

from localmath.dialects import law, plan
from localmath.passes.analysis import writes
from localmath.passes.lower.batches import Batch, columns
from localmath.passes.lower.body import Write
from localmath.passes.lower.buffers import I32, I64
from localmath.passes.lower.builder import Builder, Index
from localmath.passes.lower.counting import Counter
from localmath.passes.lower.memory import Elements, Records, Site
from localmath.passes.lower.ordering import Packing, Sorter, bits_for, bits_of, encode, find_starts
from localmath.passes.lower.partitions import MOST_BUCKETS, Partition, Place
from localmath.passes.lower.planner import Reason
from localmath.passes.lower.publisher import Publisher
from localmath.passes.lower.sweeps import Sweeper, Visitor
from localmath.passes.schedule.notes import decided

_LINE = 64
"""Records that fill whole cache lines, whatever their members."""


class Append(Publisher):
    """Canonical order is the order of storage, so records go straight to the collection."""

    destination: Records

    def __init__(self, sweeper: Sweeper, port: law.Port, destination: Elements) -> None:
        super().__init__(sweeper, port, destination)
        self.count = self.planner.word()

    def survey(self) -> list[Visitor]:
        self.counter = Counter(self.sweeper, self.port)
        return [self.counter]

    def total(self) -> Callable[[Builder], Index]:
        """Steps that find the number of records, and a way to read it."""
        self.counter.scan()
        return self.counter.total

    def judge(self) -> None:
        planner, capacity, read_total = self.planner, self.port.store.size, self.total()
        with planner.serial("total") as b:
            total = read_total(b)
            planner.set(b, self.count, b.min(total, capacity))
            if writes.can_overflow(self.port):
                with b.when(b.compare("sgt", total, capacity)):
                    message = f"there are more records than {self.name!r} can hold"
                    planner.fail(b, Reason(self.port, "overflow", message, f"at most {capacity}"), actual=total)

    def write(self) -> list[Visitor]:
        return [_Place(self, self.place)]

    def place(self, b: Builder, position: Index, write: Write, source: Sequence[Index]) -> None:
        self.destination.store(b, write.values, position)
        if self.destination.sources:
            self.destination.sources.store(b, source, position)

    def finish(self) -> None:
        with self.planner.serial("count") as b:
            count = self.planner.get(b, self.count)
            self.destination.count.store(b, count, 0)
            self.destination.starts.store(b, count, self.destination.starts.shape[0] - 1)


class _Place(Visitor):
    needs_parts = True

    def __init__(self, publisher: Append, place: Place) -> None:
        super().__init__(publisher.sweeper, publisher.port)
        self.counter, self.place = publisher.counter, place

    def begin_part(self, b: Builder, part: Index) -> None:
        self.cursor = b.local(plan.INDEX, self.counter.before(b, part))

    def begin_item(self, b: Builder, item: Site) -> None:
        self.first = b.load(self.cursor)

    def write(self, b: Builder, item: Site, write: Write) -> None:
        position = b.advance(self.cursor)
        self.place(b, position, write, [item.flat(b), b.sub(position, self.first)])


class Compress(Append):
    """One append under a condition, without a branch: a batch's records are compressed, and leave in whole lines."""

    def write(self) -> list[Visitor]:
        return []

    def fold(self) -> None:
        sweeper, records = self.sweeper, self.destination
        dtypes = [*law.components(self.port.store.dtype), *([I64] if records.sources else [])]
        batch = Batch(sweeper, self.port, dtypes, lambda b, item, write: ([*write.values, item.flat(b)][: len(dtypes)], None))
        with self.planner.kernel("compress", ((0, sweeper.parts),), sweeper.workers) as (b, (part,)):
            waiting = columns(b, dtypes, batch.length + _LINE + plan.COMPRESS_SLACK)
            held, cursor = b.local(plan.INDEX, 0), b.local(plan.INDEX, self.counter.before(b, part))
            begin, end = self.planner.share(b, part, sweeper.parts, sweeper.end(b))
            with batch.each(b, begin, end) as count:
                first, before = b.load(cursor), b.load(held)
                for source, target in zip(batch.rows[0].arrays, waiting.arrays, strict=True):
                    total = batch.compress(b, count, source, target, before)
                is_last = b.compare("eq", b.add(batch.first, count), end)
                leaving = b.select(is_last, total, b.max(b.sub(total, b.rem(b.add(first, total), _LINE)), 0))
                batch.fetch_next(b, count)
                with b.loop(0, leaving, independent=True) as k:
                    self._publish(b, waiting.load(b, k), b.add(first, k))
                with b.loop(leaving, total) as k:
                    waiting.store(b, waiting.load(b, k), b.sub(k, leaving))
                b.store(b.sub(total, leaving), held)
                b.store(b.add(first, leaving), cursor)

    def _publish(self, b: Builder, values: Sequence[Index], position: Index) -> None:
        records, stream = self.destination, bool(decided(self.port, "streams"))
        records.store(b, values[: len(records.scalars)], position, stream)
        if records.sources:
            records.sources.store(b, [values[-1], 0], position, stream)


class Group(Append):
    """A counting sort. Many groups take two levels: a partition into buckets, and then each bucket in the cache."""

    def survey(self) -> list[Visitor]:
        collection = self.port.store
        assert isinstance(collection, law.CollectionOp) and collection.groups
        self.dtypes = [*law.components(collection.dtype), *([I64, I32] if collection.provenance else [])]
        self.capacity = min(collection.size, self.sweeper.size * writes.most_writes(self.port))
        fitting = self.capacity * sum(dtype.itemsize for dtype in self.dtypes) * 256 // self.planner.options.cache
        groups = collection.groups.size
        wanted = groups if groups <= min(MOST_BUCKETS, self.planner.options.chunk) else fitting
        self.partition = Partition(self.sweeper, self.port, groups, max(wanted, 8 * self.sweeper.workers))
        return [self.partition.counter()]

    def total(self) -> Callable[[Builder], Index]:
        self.partition.scan()
        return lambda b: self.partition.start(b, self.partition.buckets)

    def gather(self) -> None:
        if self.partition.shift:
            self.staged = self.buffers.cells("staged", [self.partition.inner_dtype, *self.dtypes], self.capacity)
            self.sweeper.sweep("partition", [self.partition.placer(self._stage)])

    def _stage(self, b: Builder, position: Index, write: Write, source: Sequence[Index]) -> None:
        self.staged.prefetch(b, b.add(position, 2 * self.staged.per_line))
        entry = [self.partition.inner(b, write), *write.values, *source]
        self.staged.store(b, entry[: len(self.dtypes) + 1], position)

    def write(self) -> list[Visitor]:
        return [] if self.partition.shift else [self.partition.placer(self.place)]

    def finish(self) -> None:
        partition, starts = self.partition, self.destination.starts
        if partition.shift:
            with partition.each_bucket("place") as (b, groups, places):
                self._sort_bucket(b, groups, places)
        else:
            with self.planner.each("starts", partition.size) as (b, group):
                starts.store(b, partition.start(b, group), group)
        super().finish()

    def _sort_bucket(self, b: Builder, groups: tuple[Index, Index], places: tuple[Index, Index]) -> None:
        """`starts` counts, then holds each group's end, and is counted down as records are placed from the last."""
        records, starts, (begin, end) = self.destination, self.destination.starts, places

        def count(position: Index, step: int) -> Index:
            group = b.add(groups[0], self.staged.arrays[0].load_index(b, position))
            number = b.add(starts.load_index(b, group), step)
            starts.store(b, number, group)
            return number

        with b.loop(*groups, independent=True) as group:
            starts.store(b, 0, group)
        with b.loop(begin, end, step=records.per_line) as line:
            records.prefetch(b, line)
            with b.loop(line, b.min(b.add(line, records.per_line), end)) as position:
                count(position, 1)
        reached = b.local(plan.INDEX, begin)
        with b.loop(*groups) as group:
            b.advance(reached, starts.load_index(b, group))
            starts.store(b, b.load(reached), group)
        with b.loop(begin, end) as back:
            position = b.sub(b.sub(b.add(begin, end), 1), back)
            target, (_, *values) = count(position, -1), self.staged.load(b, position)
            records.store(b, values[: len(records.scalars)], target)
            if records.sources:
                records.sources.store(b, values[len(records.scalars) :], target)


class Sort(Append):
    """A record of at most 32 bits, without provenance, rides through the sort in place of its position."""

    def gather(self) -> None:
        collection = self.port.store
        assert isinstance(collection, law.CollectionOp)
        self.groups, dtypes = collection.groups, law.components(collection.dtype)
        self.capacity = min(collection.size, self.sweeper.size * writes.most_writes(self.port))
        widths = ([bits_for(self.groups.size)] if self.groups else []) + [*map(bits_of, self.port.key_dtypes)]
        self.sorter = Sorter(self.planner, Packing(tuple(widths)), self.capacity)
        self.rides = (
            len(dtypes) == len(self.sorter.words) == 1 and dtypes[0].itemsize <= 4 and not collection.provenance
        )
        if not self.rides:
            self.staged = self.buffers.cells(
                "staged", [*dtypes, *([I64, I32] if collection.provenance else [])], self.capacity
            )
        self.sweeper.sweep("stage", [_Place(self, self._stage)])
        self.sorter.sort(self.count)

    def _stage(self, b: Builder, position: Index, write: Write, source: Sequence[Index]) -> None:
        keys: list[Index] = [write.site.flat(b)] if self.groups else []
        keys += [encode(b, key, dtype) for key, dtype in zip(write.keys, self.port.key_dtypes, strict=True)]
        if self.rides:
            (value,) = write.values
            self.sorter.put(b, position, keys, b.bitcast(value, i32) if value.type == f32 else value)
        else:
            self.sorter.put(b, position, keys)
            self.staged.store(b, [*write.values, *(source if self.destination.sources else [])], position)

    def write(self) -> list[Visitor]:
        return []

    def finish(self) -> None:
        records, order, types = self.destination, self.sorter.order, self.port.value_types
        with self.planner.each("place", self.capacity, self.count, independent=True) as (b, position):
            if self.rides:
                bits = order.load(b, position)
                records.store(b, [b.bitcast(bits, f32) if types == [f32] else b.convert(bits, types[0])], position)
            else:
                values = self.staged.load(b, order.load_index(b, position))
                records.store(b, values[: len(types)], position)
                if records.sources:
                    records.sources.store(b, values[len(types) :], position)
        if self.groups:
            find_starts(self.planner, self.sorter.leading, self.capacity, self.count, self.groups.size, records.starts)
        super().finish()
