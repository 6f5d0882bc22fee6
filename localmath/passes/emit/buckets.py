"""A partition into buckets of neighbouring sites, each of which then fits a cache."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import set_fact
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.steps import Steps, share
from localmath.sizes import (
    at_most,
    bounds,
    greatest,
    is_static,
    least,
    most_items,
    same,
)

MOST_BUCKETS = 1024
"""More places to write at once than this, and their lines leave the cache before they are full."""


class Buckets:
    """A bucket has a power of two of the `size` sites: the least that makes no more buckets than are wanted."""

    def __init__(self, steps: Steps, size: int, wanted: int, kept: bool = False) -> None:
        self.size, wanted = size, least(wanted, MOST_BUCKETS)
        self.last = 0 if at_most(size, wanted) else (greatest(size, 1) - 1) // wanted
        """Its bits are those of a site that count within a bucket."""
        self.count = bounds(wanted)[1]
        if is_static((size, self.last)):
            self.count = (max(size, 1) - 1 >> self.last.bit_length()) + 1
        self.handle = steps.add(plan.PartitionOp(self.count, kept=kept)).handle
        bits = most_items(self.last).bit_length()
        self.inner_dtype = np.dtype("uint16" if bits <= 16 else "uint32" if bits <= 32 else "int64")

    def _bits(self, b: Builder) -> Index:
        if isinstance(self.last, int):
            return self.last.bit_length()
        return b.sub(64, b.index(b.insert(math.CountLeadingZerosOp(b.value(self.last, i64))).result))

    def _bucket(self, b: Builder, site: Index) -> SSAValue:
        return b.value(site) if same(self.last, 0) else _shifted(b, arith.ShRUIOp, site, self._bits(b))

    def _first(self, b: Builder, bucket: Index) -> SSAValue:
        return _shifted(b, arith.ShLIOp, bucket, self._bits(b))

    def tally(self, b: Builder, site: Index) -> None:
        b.insert(plan.TallyOp(self.handle, self._bucket(b, site)))

    def place(self, b: Builder, site: Index) -> Index:
        return b.insert(plan.PlaceOp(self.handle, self._bucket(b, site))).position

    def start(self, b: Builder, bucket: Index) -> Index:
        return b.insert(plan.StartOp(self.handle, b.value(bucket))).position

    def inner(self, b: Builder, site: Index) -> Index:
        """The site, counted from its bucket's first."""
        return b.binary(arith.AndIOp, site, b.sub(self._first(b, 1), 1))

    @contextmanager
    def each(
        self, steps: Steps, name: str, workers: int
    ) -> Iterator[tuple[Builder, tuple[Index, Index], tuple[Index, Index]]]:
        """Gives a bucket's sites and its places. Threads get about as many of the two together."""
        workers = min(workers, self.count)
        with steps.kernel(name, workers) as (b, worker):

            def work_before(bucket: Index) -> Index:
                return b.add(self.start(b, bucket), b.min(self._first(b, bucket), self.size))

            marks = share(b, worker, workers, work_before(self.count))
            begin, end = (b.search(self.count, work_before, mark) for mark in marks)
            with b.loop(begin, end) as bucket:
                first, last = (b.min(self._first(b, b.add(bucket, side)), self.size) for side in (0, 1))
                yield b, (first, last), (self.start(b, bucket), self.start(b, b.add(bucket, 1)))


def _shifted(b: Builder, kind: type[arith.ShLIOp | arith.ShRUIOp], value: Index, bits: Index) -> SSAValue:
    result = b.binary(kind, value, bits)
    assert isinstance(result.owner, Operation)
    set_fact(result.owner, "plan.defined", not isinstance(bits, int) or None)
    return result
