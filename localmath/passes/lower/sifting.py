"""Folds a range of items into cells a batch at a time: evaluated in vectors, sifted, and applied with prefetches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from xdsl.ir import SSAValue

from localmath.dialects import plan
from localmath.passes.lower.batches import Batch, columns
from localmath.passes.lower.body import Write
from localmath.passes.lower.buffers import I32, index_dtype
from localmath.passes.lower.builder import Builder, Index
from localmath.passes.lower.folds import Fold
from localmath.passes.lower.memory import Elements, Site
from localmath.passes.lower.sweeps import Sweeper

_AHEAD = 48
"""Items between a prefetch and its use."""


class Sieve:
    """Destination `d` folds into the cell `base + d`. With `owned`, a first destination and a count, no others do."""

    def __init__(
        self,
        sweeper: Sweeper,
        rule: Fold,
        cells: Elements,
        base: Index = 0,
        owned: tuple[Index, int] | None = None,
    ) -> None:
        self.sweeper, self.rule, self.cells, self.base, self.owned = sweeper, rule, cells, base, owned
        size = rule.port.store.size
        self.batch = Batch(sweeper, rule.port, [index_dtype(size), *rule.dtypes], self._entry)
        cell_bytes = (owned[1] if owned else size) * sum(dtype.itemsize for dtype in rule.dtypes)
        self.prefetches = cell_bytes > sweeper.planner.options.cache // 32

    def _is_owned(self, b: Builder, destination: SSAValue) -> SSAValue | None:
        if self.owned is None:
            return None
        first, count = self.owned
        return b.below(b.sub(destination, b.convert(first, destination.type)), count)

    def _entry(self, b: Builder, item: Site, write: Write) -> tuple[Sequence[Index], SSAValue | None]:
        destination = write.site.narrow(b, self.batch.dtypes[0])
        return [destination, *self.rule.contribution(b, write)], self._is_owned(b, destination)

    def fold(self, b: Builder, begin: Index, end: Index) -> None:
        batch = self.batch
        every, listed = columns(b, [I32, I32], batch.length + plan.COMPRESS_SLACK).arrays
        sifts = self.owned is not None or not batch.is_dense
        if sifts:
            with b.loop(0, batch.length, independent=True) as position:
                every.store(b, position, position)
        with batch.each(b, begin, end) as count:
            batch.fetch_next(b, count)
            at: Callable[[Index], Index] = (lambda k: listed.load_index(b, k)) if sifts else (lambda k: k)
            count = batch.compress(b, count, every, listed) if sifts else count
            with self._positions(b, count, at) as position:
                for row in batch.rows:
                    destination, *contribution = row.load(b, position)
                    with b.when(self._applies(b, destination)):
                        self.rule.into(b, self.cells, b.add(self.base, b.index(destination)), contribution)

    def _applies(self, b: Builder, destination: SSAValue) -> SSAValue | None:
        """A chosen item's only write does."""
        if len(self.batch.rows) == 1 or (self.owned is None and self.batch.is_dense):
            return None
        return self._is_owned(b, destination) or b.compare("sge", destination, 0)

    @contextmanager
    def _positions(self, b: Builder, count: Index, at: Callable[[Index], Index]) -> Iterator[Index]:
        def prefetch(k: Index) -> None:
            for row in self.batch.rows:
                self.cells.prefetch(b, b.add(self.base, row.arrays[0].load_index(b, at(k))))

        if self.prefetches:
            with b.loop(0, b.min(count, _AHEAD)) as k:
                prefetch(k)
        with b.loop(0, count) as k:
            if self.prefetches:
                prefetch(b.min(b.add(k, _AHEAD), b.sub(count, 1)))
            yield at(k)
