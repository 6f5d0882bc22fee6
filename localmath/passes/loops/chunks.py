"""Rows that go through buffers on the stack, a chunk at a time: to stream their stores, or to undo wide strides."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from xdsl.dialects import memref, scf
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import fact
from localmath.dialects.scalars import width
from localmath.passes.loops.nests import Nest
from localmath.passes.loops.streams import LINE_BYTES, Access, address_ops, leading_loads, streamed_stores, strided
from localmath.passes.lower.builder import Index

BAND = 4
_PREFETCH_BYTES = 2048
_ROWS_AHEAD = 4
_STAGED = 32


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

    @contextmanager
    def _lines(
        self, store: memref.StoreOp, outer: Sequence[Index], begin: Index, end: Index, length: int
    ) -> Iterator[tuple[Sequence[Index], Index]]:
        """A row, and the point at which one of a store's cache lines starts. The rows of a band take turns."""
        b = self.b

        def skew(row: Sequence[Index]) -> Index:
            return self.primitive(b, "skew", self._address(store, [*row, begin]), [plan.INDEX]).results[0]

        if self.band is None:
            with b.loop(b.sub(begin, skew(outer)), end, step=length) as start:
                yield outer, start
            return
        with b.loop(begin, b.add(end, length - 1), step=length) as point, self.rows(outer) as row:
            skewed = b.sub(point, skew(row))
            with b.when(b.compare("slt", skewed, end)):
                yield row, skewed

    def streamed_row(self, body: Block, outer: Sequence[Index], begin: Index, end: Index) -> None:
        """A cache line at a time, for at least LINE_BYTES points. The ends are computed in whole lines too, and cut."""
        b, stores = self.b, streamed_stores(body)
        narrowest = min(stores, key=lambda store: width(store.value.type))
        length = LINE_BYTES * 8 // width(narrowest.value.type)
        with self._lines(narrowest, outer, begin, end, length) as (outer, start):
            first = b.min(b.max(start, begin), b.sub(end, length))
            for load in leading_loads(body) if isinstance(body.parent_op(), plan.KernelOp) else ():
                ahead = b.add(first, _PREFETCH_BYTES // (BAND if self.band else 1) * 8 // width(load.res.type))
                self.primitive(b, "prefetch", self._address(load, [*outer, ahead]))
            buffers = self._chunk(body, outer, first, length, length, [*stores, *strided(body)])

            def flush(kind: str, *part: Index) -> Sequence[Index]:
                for store in stores:
                    place = self._address(store, [*outer, first])
                    self.primitive(b, kind, [buffers[store], *map(b.value, part), *place])
                return []

            def flush_end() -> Sequence[Index]:
                """A part of a line is stored through the cache, where a miss would hold up the streams behind it."""
                edge = b.select(b.compare("slt", start, begin), begin, b.sub(end, 1))
                for store in stores if outer else ():
                    later = [*outer[:-1], b.add(outer[-1], _ROWS_AHEAD), edge]
                    self.primitive(b, "prefetch", self._address(store, later))
                return flush("copy", *(b.sub(side, first) for side in kept))

            kept = b.max(start, begin), b.min(b.add(start, length), end)
            b.branch(b.compare("eq", first, start), lambda: flush("stream"), flush_end)
        self.has_streamed = True

    def staged_row(self, body: Block, outer: Sequence[Index], begin: Index, end: Index) -> None:
        b = self.b
        with b.loop(begin, end, step=_STAGED) as first:
            count = b.min(b.sub(end, first), _STAGED)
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
        if loads:
            with b.loop(0, count) as position:
                for load in loads:
                    b.store(b.load(*self._address(load, [*outer, b.add(first, position)])), buffers[load], position)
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
