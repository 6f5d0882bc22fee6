"""Rows that go through buffers on the stack, a chunk at a time: to stream their stores, or to undo wide strides."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

from xdsl.dialects import memref, scf
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import fact
from localmath.dialects.scalars import width
from localmath.passes.loops.nests import Nest
from localmath.passes.loops.streams import LINE_BYTES, Access, address_ops, leading_loads, streamed_stores, stride_of, strided
from localmath.passes.lower.builder import Index

BAND = 4
_PREFETCH_BYTES = 2048
_ROWS_AHEAD = 4
_STAGED = 32
_MOST_COPIED = 80
"""Ops of a body that is written twice, so that most of its lines are not asked if they are whole."""


class _Lines:
    """A row whose stores are streamed. `length` points fill a cache line of the `narrowest` one."""

    def __init__(self, body: Block, outer: Sequence[Index], begin: Index, end: Index) -> None:
        self.body, self.outer, self.begin, self.end = body, outer, begin, end
        self.stores = streamed_stores(body)
        self.narrowest = min(self.stores, key=lambda store: width(store.value.type))
        self.length = LINE_BYTES * 8 // width(self.narrowest.value.type)


class ChunkNest(Nest):
    has_streamed = False
    band: tuple[Index, Index] | None = None
    """Some of the outermost axis, whose rows are streamed side by side to keep more reads in flight."""
    _buffered: Mapping[Operation, tuple[SSAValue, Index]] = {}
    """For each access that is being redirected, its buffer and its position there."""

    def operation(self, op: Operation) -> None:
        b = self.b
        if op in self._buffered and isinstance(op, memref.LoadOp):
            self.values[op.res] = b.load(*self._buffered[op])
        elif op in self._buffered:
            b.store(self.values[op.operands[0]], *self._buffered[op])
        elif self._buffered and isinstance(op, scf.YieldOp) and op.parent is next(iter(self._buffered)).parent:
            return  # the loop over a chunk has its own
        elif isinstance(op, scf.ForOp) and fact(op, "plan.independent") and streamed_stores(op.body.block):
            begin, end = self.values[op.lb], self.values[op.ub]
            is_long = b.compare("sge", b.sub(end, begin), LINE_BYTES)
            with b.when(is_long):
                self.streamed_row(op.body.block, [], begin, end)
            with b.when(b.negate(is_long)):
                super().operation(op)
        else:
            super().operation(op)

    def copy_unwrapped(self, body: Block, coordinates: Sequence[Index]) -> None:
        self.unwrapped.add(body.args[-1])
        self.copy(body, coordinates)
        self.unwrapped.remove(body.args[-1])

    @contextmanager
    def rows(self, outer: Sequence[Index]) -> Iterator[Sequence[Index]]:
        """A loop over the rows of the band, or else this row alone."""
        if self.band is None:
            yield outer
        else:
            with self.b.loop(*self.band) as outermost:
                yield [outermost, *outer[1:]]

    def streamed_row(self, body: Block, outer: Sequence[Index], begin: Index, end: Index) -> None:
        """A cache line at a time, for at least LINE_BYTES points. The rows of a band take turns."""
        b = self.b
        lines = _Lines(body, outer, begin, end)
        beyond = b.add(end, lines.length - 1)
        if sum(1 for _ in body.walk()) > _MOST_COPIED:
            self._cut_lines(lines, begin, beyond)
        else:
            # Whatever a row's skew, the lines of the middle are whole. The two ends share their code.
            middle = b.add(begin, lines.length), b.sub(end, b.rem(b.sub(end, begin), lines.length))
            with b.loop(0, 2) as side:
                leading = b.compare("eq", side, 0)
                self._cut_lines(lines, b.select(leading, begin, middle[1]), b.select(leading, middle[0], beyond))
                with b.when(leading), self._line_starts(lines, *middle) as (row, start):
                    self._flush(self._line(lines, row, start), [*row, start], "stream")
        self.has_streamed = True

    @contextmanager
    def _line_starts(self, lines: _Lines, begin: Index, end: Index) -> Iterator[tuple[Sequence[Index], Index]]:
        """For one point in each line: its row, and the point at which the line starts."""
        b = self.b

        def skew(row: Sequence[Index]) -> Index:
            return self.primitive(b, "skew", self._address(lines.narrowest, [*row, lines.begin]), [plan.INDEX]).results[0]

        shared = None if self.band else skew(lines.outer)
        with b.loop(begin, end, step=lines.length) as point, self.rows(lines.outer) as row:
            yield row, b.sub(point, skew(row) if shared is None else shared)

    def _cut_lines(self, lines: _Lines, begin: Index, end: Index) -> None:
        """A line at an end of its row is computed whole too, from points inside the row, and cut."""
        b = self.b
        with self._line_starts(lines, begin, end) as (row, start), b.when(b.compare("slt", start, lines.end)):
            kept = b.max(start, lines.begin), b.min(b.add(start, lines.length), lines.end)
            first = b.min(kept[0], b.sub(lines.end, lines.length))
            buffers = self._line(lines, row, first)

            def flush_part() -> Sequence[Index]:
                """It is stored through the cache, where a miss would hold up the streams behind it."""
                edge = b.select(b.compare("slt", start, lines.begin), lines.begin, b.sub(lines.end, 1))
                for store in buffers if row else ():
                    self.primitive(b, "prefetch", self._address(store, [*row[:-1], b.add(row[-1], _ROWS_AHEAD), edge]))
                return self._flush(buffers, [*row, first], "copy", *(b.sub(side, first) for side in kept))

            b.branch(b.compare("eq", first, start), lambda: self._flush(buffers, [*row, first], "stream"), flush_part)

    def _line(self, lines: _Lines, row: Sequence[Index], first: Index) -> dict[Access, SSAValue]:
        """Evaluates a line's points into a buffer for each store."""
        b, body = self.b, lines.body
        if isinstance(body.parent_op(), plan.KernelOp):
            self._prefetch(body, row, first, lines.length)
        buffers = self._chunk(body, row, first, lines.length, lines.length, [*lines.stores, *strided(body)])
        return {store: buffers[store] for store in lines.stores}

    def _prefetch(self, body: Block, row: Sequence[Index], first: Index, count: int) -> None:
        """What some later points read."""
        b = self.b
        for load, apart in leading_loads(body):
            ahead = b.add(first, max(_PREFETCH_BYTES // (BAND if self.band else 1) // apart, 2 * count))
            lines = min(count * apart // LINE_BYTES, count)
            with b.loop(0, lines) if lines > 1 else nullcontext(0) as line:
                point = b.add(ahead, b.div(b.mul(line, count), lines))
                self.primitive(b, "prefetch", self._address(load, [*row, point]))

    def _flush(self, buffers: Mapping[Access, SSAValue], point: Sequence[Index], kind: str, *part: Index) -> list[Index]:
        for store, buffer in buffers.items():
            self.primitive(self.b, kind, [buffer, *map(self.b.value, part), *self._address(store, point)])
        return []

    def staged_row(self, body: Block, outer: Sequence[Index], begin: Index, end: Index) -> None:
        b = self.b
        with b.loop(begin, end, step=_STAGED) as first:
            count = b.min(b.sub(end, first), _STAGED)
            self._prefetch(body, outer, first, _STAGED)
            buffers = self._chunk(body, outer, first, count, _STAGED, strided(body))
            if stores := [op for op in buffers if isinstance(op, memref.StoreOp)]:
                with b.loop(0, count) as position:
                    point = [*outer, b.add(first, position)]
                    for store in stores:
                        b.store(b.load(buffers[store], position), *self._address(store, point))

    def _chunk(
        self, body: Block, outer: Sequence[Index], first: Index, count: Index, room: int, accesses: Sequence[Access]
    ) -> dict[Access, SSAValue]:
        """Fills the loads' buffers, and runs the body, in vectors, which fills those of the stores."""
        b = self.b
        loads = [op for op in accesses if isinstance(op, memref.LoadOp)]
        buffers = {op: b.local((op.results or op.operands)[0].type, shape=[room]) for op in accesses}

        def one_by_one() -> Sequence[Index]:
            with b.loop(0, count) as position:
                for load in loads:
                    b.store(b.load(*self._address(load, [*outer, b.add(first, position)])), buffers[load], position)
            return []

        def by_vectors() -> Sequence[Index]:
            for load in loads:
                operands = [buffers[load], *self._address(load, [*outer, first])]
                self.primitive(b, "gather", operands, bits=width(load.res.type), stride=stride_of(load, body))
            return []

        if any(width(load.res.type) < 32 or room * width(load.res.type) < 8 * LINE_BYTES for load in loads):
            one_by_one()
        elif loads and not isinstance(count, int):
            b.branch(b.compare("eq", count, room), by_vectors, one_by_one)
        else:
            by_vectors()
        with b.loop(0, count, independent=True) as position:
            self._buffered = {op: (buffer, position) for op, buffer in buffers.items()}
            self.copy_unwrapped(body, [*outer, b.add(first, position)])
        self._buffered = {}
        return buffers

    def _address(self, access: Access, point: Sequence[Index]) -> list[SSAValue]:
        """The memory and the indices of an access of a loop's body, at a point where nothing wraps."""
        body = access.parent
        assert body is not None
        self.values.update(zip(body.args, map(self.b.value, point), strict=True))
        self.unwrapped.add(body.args[-1])
        for op in address_ops(access, body):
            self.operation(op)
        self.unwrapped.remove(body.args[-1])
        return [self.values[value] for value in (access.memref, *access.indices)]
