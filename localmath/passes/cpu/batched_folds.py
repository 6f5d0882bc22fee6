"""A serial fold a batch at a time: its emits are evaluated in vectors, sifted, and applied with prefetches."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue

from localmath.dialects import plan
from localmath.passes.analysis.writes import EXACT_IN_ANY_ORDER
from localmath.passes.cpu.columns import Batch
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.folds import Fold
from localmath.passes.emit.memory import I32, Array, Site, index_dtype
from localmath.passes.emit.slices import inline
from localmath.passes.emit.steps import Plan
from localmath.sizes import (
    may_be_at_most,
)

_AHEAD = 96
"""Items between a prefetch and its use."""
_SHORT_BATCH, _LONG_BATCH = 3 << 10, 48 << 10
"""In bytes. Prefetches run dry at the end of a batch, so they need a long one."""
_PIECE, _LEFT = 64, 4
_LONGEST_RUN = 4


class BatchedFold:
    """If an item's emits make a stamp, only the first one's site is computed. Between margins it is applied whole."""

    _anchor: SSAValue
    is_large: SSAValue | None
    """Whether it prefetches, if the extents decide that."""

    def __init__(self, whole: Plan, sweep: plan.SweepOp, rule: Fold) -> None:
        self.rule, self.cells, self.is_shared = rule, rule.cells, rule.op.first is not None
        emits = [op for op in sweep.body.walk() if isinstance(op, plan.EmitOp) and op.to is rule.op.handle]
        sites = rule.facts.owned if self.is_shared else rule.size
        self.excess = sites * rule.cells.itemsize - 2 * whole.options.own_cache
        """The bytes of its cells that lie beyond a core's cache. If there are any, it prefetches them."""
        self.may_prefetch, self.may_fit = may_be_at_most(1, self.excess), may_be_at_most(self.excess, 0)
        room = _LONG_BATCH if self.may_prefetch else _SHORT_BATCH
        self.batch = Batch(whole, sweep, emits, [index_dtype(rule.size), *rule.dtypes], room)
        self.is_dense = not self.batch.skips and rule.writes.least == len(emits)
        self.stamp = rule.writes.stamp if len(rule.writes.stamp) == len(emits) else ()
        self.before, self.after = rule.writes.reach if self.stamp else (0, 0)
        if self.stamp:
            self.batch.runs = _runs(self.stamp)

    def _entry(self, b: Builder, emit: Operation) -> tuple[Sequence[Index], SSAValue | None]:
        assert isinstance(emit, plan.EmitOp)
        if self.stamp and emit is not self.batch.sources[0]:
            return [self._anchor, *emit.values], b.truth(False)
        self._anchor = Site.of(emit).narrow(b, self.batch.dtypes[0])
        return [self._anchor, *emit.values], self.rule.is_owned(b, self._anchor, self.after, self.before)

    def build(self, b: Builder) -> None:
        batch, sifts = self.batch, self.is_shared or not self.is_dense
        self.is_large = b.compare("sgt", self.excess, 0) if self.may_prefetch and self.may_fit else None
        if self.is_large:
            batch.step = b.select(self.is_large, batch.length, batch.fitting(_SHORT_BATCH))
        if sifts:
            every, listed = (Array.on_stack(b, I32, batch.length + plan.COMPRESS_SLACK) for _ in range(2))
            with b.loop(0, batch.length, independent=True) as position:
                every.store(b, position, position)
        with batch.each(b, self._entry) as count:
            if self.may_fit:
                with b.when(self.is_large and b.negate(self.is_large)):
                    batch.fetch_next(b)
            chosen = batch.compress(b, every, listed) if sifts else count

            def in_turn() -> Sequence[Index]:
                with self._positions(b, chosen, lambda k: listed.load_index(b, k) if sifts else k) as position:
                    self._apply(b, position)
                return []

            if self.is_dense and (self.stamp or len(batch.sources) == 1):
                b.branch(self._is_one_place(b, count, chosen), lambda: self._apply_in_registers(b, count), in_turn)
            else:
                in_turn()

    def _is_one_place(self, b: Builder, count: Index, chosen: Index) -> SSAValue:
        def anchor(position: Index) -> SSAValue:
            return self.batch.load(b, 0, position)[0]

        def provided(condition: SSAValue, then: Callable[[], SSAValue]) -> SSAValue:
            return b.branch(condition, lambda: [then()], lambda: [b.truth(False)])[0]

        def is_uniform() -> SSAValue:
            ends_agree = b.compare("eq", anchor(0), anchor(b.sub(count, 1)))
            return provided(ends_agree, lambda: b.is_uniform(0, count, anchor))

        return provided(b.compare("eq", chosen, count), is_uniform)

    def _apply_in_registers(self, b: Builder, count: Index) -> Sequence[Index]:
        """Through memory, each write to one place would wait for the store before it."""
        destinations = self._destinations(b, 0)
        totals = [[b.local(type_, 0) for type_ in self.cells.types] for _ in destinations]

        for total, destination in zip(totals, destinations, strict=True):
            with b.when(self.rule.is_owned(b, destination)):
                b.assign(total, self.cells.load(b, destination))
        with b.loop(0, count, step=_PIECE) as first:
            if self.may_prefetch:
                with b.when(self.is_large):
                    self.batch.fetch_next(b, first, _PIECE)
            piece = first, b.min(b.add(first, _PIECE), count)
            if self._halves:
                piece = (
                    first,
                    b.choose(b.compare("eq", b.sub(piece[1], first), _PIECE), lambda: self._halve(b, first), piece[1]),
                )
            with b.when(self._may_change(b, totals, *piece)), b.loop(*piece) as position:
                for write, total in enumerate(totals):
                    b.assign(total, self.rule.combine(b, b.held(total), self.batch.load(b, write, position)[1:]))
        for total, destination in zip(totals, destinations, strict=True):
            with b.when(self.rule.is_owned(b, destination)):
                self.cells.store(b, b.held(total), destination)
        return []

    @property
    def _halves(self) -> bool:
        """Float minima and maxima may go in any order, which a C compiler does not know."""
        kinds = self.rule.facts.kinds
        return EXACT_IN_ANY_ORDER.issuperset(kinds) and not {"minimumf", "maximumf"}.isdisjoint(kinds)

    def _halve(self, b: Builder, first: Index) -> Index:
        """Folds a whole piece's writes onto its first few, in vectors. Gives the end of those."""
        with b.halvings(_PIECE, _LEFT) as half, b.loop(first, b.add(first, half), independent=True) as position:
            for write, columns in enumerate(self.batch.columns):
                low, high = (self.batch.load(b, write, b.add(position, side))[1:] for side in (0, half))
                for (array, member), value in zip(columns[1:], self.rule.combine(b, low, high), strict=True):
                    array.store(b, value, position, member)
        return b.add(first, _LEFT)

    def _may_change(self, b: Builder, totals: list[list[SSAValue]], begin: Index, end: Index) -> SSAValue | None:
        """Whether any of some writes may win, asked in vectors: few of a long run do. None if the fold cannot tell."""
        if not self.rule.op.beats.blocks:
            return None
        found, cells = b.local(i32, 0), [b.held(total) for total in totals]
        with b.loop(begin, end) as position:
            for write, cell in enumerate(cells):
                (changes,) = inline(b, self.rule.op.beats, [*cell, *self.batch.load(b, write, position)[1:]])
                b.store(b.either(b.load(found), b.convert(changes, i32)), found)
        return b.compare("ne", b.load(found), 0)

    @contextmanager
    def _positions(self, b: Builder, count: Index, at: Callable[[Index], Index]) -> Iterator[Index]:
        def prefetch(k: Index) -> None:
            for number, site in enumerate(self._destinations(b, at(k))):
                if not self.stamp or _beside(self.stamp[number], -1) not in self.stamp:
                    self.cells.prefetch(b, site)

        if self.may_prefetch:
            with b.when(self.is_large), b.loop(0, b.min(count, _AHEAD)) as k:
                prefetch(k)
        with b.loop(0, count) as k:
            if self.may_prefetch:
                with b.when(self.is_large):
                    prefetch(b.min(b.add(k, _AHEAD), b.sub(count, 1)))
            yield at(k)

    def _destinations(self, b: Builder, position: Index) -> list[Index]:
        if self.stamp:
            first = b.index(self.batch.load(b, 0, position)[0])
            return [b.add(first, self.rule.writes.distance(offsets)) for offsets in self.stamp]
        return [b.index(self.batch.load(b, write, position)[0]) for write in range(len(self.batch.sources))]

    def _apply(self, b: Builder, position: Index) -> None:
        destinations = self._destinations(b, position)

        def contribution(write: int) -> Sequence[SSAValue]:
            return self.batch.load(b, write, position)[1:]

        def each(tested: bool) -> Sequence[Index]:
            for write, destination in enumerate(destinations):
                with b.when(
                    (self.rule.is_owned(b, destination) or b.compare("sge", destination, 0)) if tested else None
                ):
                    self.rule.into(b, destination, contribution(write))
            return []

        def together() -> Sequence[Index]:
            """With no test or store between their loads, a run of neighbouring writes shares a vector."""
            numbered = enumerate(destinations)
            for length in self.batch.runs:
                run, cells = [*itertools.islice(numbered, length)], self.cells
                if self.rule.facts.margins and self.stamp:
                    cells, run = cells.window(b, run[0][1], length), [(k, k - run[0][0]) for k, _ in run]
                for site, result in [(x, self.rule.combine(b, cells.load(b, x), contribution(k))) for k, x in run]:
                    cells.store(b, result, site)
            return []

        if len(destinations) == 1 or (self.stamp and (not self.is_shared or self.rule.facts.margins)):
            together()
        elif self.stamp:
            inside = self.rule.is_owned(b, destinations[0], -self.before, -self.after)
            b.branch(b.all(inside), together, lambda: each(tested=True))
        else:
            each(tested=self.is_shared or not self.is_dense)


def _beside(offsets: tuple[int, ...], step: int) -> tuple[int, ...]:
    return *offsets[:-1], offsets[-1] + step


def _runs(stamp: Sequence[tuple[int, ...]]) -> list[int]:
    """The lengths of the runs of consecutive destinations."""
    runs = [1]
    for previous, offsets in itertools.pairwise(stamp):
        if offsets == _beside(previous, 1) and runs[-1] < _LONGEST_RUN:
            runs[-1] += 1
        else:
            runs.append(1)
    return runs
