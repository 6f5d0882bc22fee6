"""Rows whose stores go past the cache, a whole line at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from localmath.dialects import plan
from localmath.dialects.plan import LINE_BYTES
from localmath.dialects.scalars import width
from localmath.passes.cpu.chunks import Buffers, Chunks, Point
from localmath.passes.cpu.strides import reads_neighbours, streamed_stores
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.memory import subview

BAND = 4
_HELD_LINES = 8
"""Of each row and all the stores together, as long as each store has one."""
_MOST_COPIED = 80
"""Ops of a body that is written twice, so that most of its lines are not asked if they are whole."""


class Band(NamedTuple):
    """Some rounds of the outermost loop, whose rows are streamed side by side to keep more reads in flight."""

    counter: SSAValue
    begin: Index
    end: Index


class Lines(Chunks):
    """A row of at least LINE_BYTES points. `length` of them fill a cache line of the `narrowest` store."""

    def __init__(
        self, b: Builder, body: Block, begin: Index, end: Index, band: Band | None = None, prefetches: bool = False
    ) -> None:
        super().__init__(b, body)
        self.begin, self.end, self.band, self.prefetches = begin, end, band, prefetches
        self.stores = streamed_stores(body)
        self.narrowest = min(self.stores, key=lambda store: width(store.value.type))
        self.length = LINE_BYTES * 8 // width(self.narrowest.value.type)

    def stream(self) -> None:
        """The whole row, a cache line at a time. The rows of a band take turns."""
        b, begin, end = self.b, self.begin, self.end
        beyond = b.add(end, self.length - 1)
        if sum(1 for _ in self.body.walk()) - 1 > _MOST_COPIED:
            return self._cut_lines(begin, beyond)
        # Whatever a row's skew, the lines of the middle are whole. The two ends share their code.
        middle = b.add(begin, self.length), b.sub(end, b.rem(b.sub(end, begin), self.length))
        with b.ends((begin, middle[0]), (middle[1], beyond)) as (leading, low, high):
            self._cut_lines(low, high)
            with b.when(leading):
                self._whole_lines(*middle)

    @contextmanager
    def _rows(self) -> Iterator[Point]:
        """A loop over the rows of the band, or else this row alone."""
        if self.band is None:
            yield {}
        else:
            with self.b.loop(self.band.begin, self.band.end) as outermost:
                yield {self.band.counter: outermost}

    def _whole_lines(self, begin: Index, end: Index) -> None:
        """A band or a stencil evaluates a few lines of every row before it stores any.

        A load waits for an earlier store to the same place in another page. Plain arrays start alike in their pages,
        and would have that between each line and the next.
        """
        b = self.b
        if self.band is None and not reads_neighbours(self.body):
            with self._line_starts(begin, end) as (row, start):
                self._flush(self._line(row, start), row, start)
            return
        step, taken = max(_HELD_LINES // len(self.stores), 1) * self.length, b.local(plan.INDEX)
        held = self.buffers(self.stores, (BAND if self.band else 1) * step)

        def next_buffers() -> Buffers:
            first = b.advance(taken, self.length)
            return {store: subview(b, buffer, first, self.length) for store, buffer in held.items()}

        with b.loop(begin, end, step=step) as first:
            block = first, b.min(b.add(first, step), end)
            b.store(0, taken)
            with self._line_starts(*block) as (row, start):
                self._line(row, start, next_buffers())
            b.store(0, taken)
            with self._line_starts(*block) as (row, start):
                self._flush(next_buffers(), row, start)

    @contextmanager
    def _line_starts(self, begin: Index, end: Index) -> Iterator[tuple[Point, Index]]:
        """For one point in each line: its row, and the point at which the line starts."""
        b = self.b
        with self._rows() as row:
            skew = b.insert(plan.SkewOp(*self.address(self.narrowest, row, self.begin))).before
            with b.loop(b.sub(begin, skew), b.sub(end, skew), step=self.length) as start:
                yield row, start

    def _cut_lines(self, begin: Index, end: Index) -> None:
        """A line at an end of its row is computed whole too, from points inside the row, and cut."""
        b = self.b
        with self._line_starts(begin, end) as (row, start), b.when(b.compare("slt", start, self.end)):
            kept = b.max(start, self.begin), b.min(b.add(start, self.length), self.end)
            first = b.min(kept[0], b.sub(self.end, self.length))
            buffers = self._line(row, first)
            b.branch(
                b.compare("eq", first, start),
                lambda: self._flush(buffers, row, first),
                lambda: self._flush(buffers, row, first, *(b.sub(side, first) for side in kept)),
            )

    def _line(self, row: Point, first: Index, buffers: Buffers | None = None) -> Buffers:
        """Evaluates a line's points into a buffer for each store."""
        if self.prefetches:
            self.prefetch(row, first, self.length, BAND if self.band else 1)
        buffers = buffers or self.buffers(self.stores, self.length)
        self.chunk(row, first, self.length, self.length, {**buffers, **self.buffers(self.strided, self.length)})
        return buffers

    def _flush(self, buffers: Buffers, row: Point, first: Index, *part: Index) -> list[Index]:
        for store, buffer in buffers.items():
            self.b.insert(plan.StreamOp(buffer, [*map(self.b.value, part)], *self.address(store, row, first)))
        return []
