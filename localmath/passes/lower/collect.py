"""Collect: count, scan, and evaluate again into the places that the scan gave."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import f32, i32

from localmath.dialects import law, plan
from localmath.passes.analysis import writes
from localmath.passes.lower.body import Write
from localmath.passes.lower.buffers import I32, I64
from localmath.passes.lower.builder import Builder, Index
from localmath.passes.lower.counting import Counter
from localmath.passes.lower.memory import Elements, Records, Site
from localmath.passes.lower.ordering import Packing, Sorter, bits_for, bits_of, encode, find_starts
from localmath.passes.lower.partitions import Place
from localmath.passes.lower.planner import Reason
from localmath.passes.lower.publisher import Publisher
from localmath.passes.lower.sweeps import Sweeper, Visitor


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
