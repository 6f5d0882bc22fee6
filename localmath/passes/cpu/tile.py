"""cpu-tile."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.plan import VECTOR
from localmath.passes.analysis.sites import Box
from localmath.passes.cpu.windows import Row, Windows
from localmath.passes.emit.builder import Builder, Index, erase
from localmath.passes.emit.memory import Array, Elements, Site, unravel
from localmath.passes.emit.slices import is_flat
from localmath.passes.emit.stencils import Memory, Stencils
from localmath.passes.emit.steps import Plan, Steps, share
from localmath.passes.lowering import PlanPass
from localmath.sizes import (
    most_items,
)

Region = Sequence[tuple[Index, Index]]
"""A box in a tile's own coordinates, in which the tile proper starts at `Tiles.starts`."""

_ROWS_AHEAD = 1


@dataclass(frozen=True)
class CpuTile(PlanPass):
    """Runs stencil maps tile by tile. A tile computes its own margin again, so tiles need nothing of each other.

    With two axes or more a front moves along the first. Each map follows the one before at a lag, so a tile keeps only
    a ring of rows, and loading and storing overlap with computing.
    """

    name = "cpu-tile"

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for op in found:
            assert isinstance(op, plan.TilesOp)
            with whole.before(op) as steps:
                Tiles(steps, Stencils(op), op.tiling.data).sweep(steps)
            erase(op)


class Tiles:
    def __init__(self, steps: Steps, run: Stencils, tiling: plan.Tiling) -> None:
        self.run, self.tiling, self.extents = run, tiling, tiling.extents
        self.counts = [-(-whole // extent) for whole, extent in zip(run.shape, self.extents, strict=True)]
        self.workers = min(
            max(fact(stage.op, "plan.workers", 1) for stage in run.stages), most_items(math.prod(self.counts))
        )
        # Rows are computed in whole vectors, whose ends read a little further than the margin.
        *outer, last = (tiling.rounds * reach for reach in run.reach)
        self.starts = [*outer, sum(-(-margin // VECTOR) * VECTOR for margin in (last, run.reach[-1]))]
        room = [extent + 2 * start for extent, start in zip(self.extents, self.starts, strict=True)]
        self.has_front = len(room) > 1
        if self.has_front:
            room[0] = self.ring = (tiling.rounds * len(run.stages) + 1) * run.lag + 1
        self.flips = {store: sum(store in stage.turns for stage in run.stages) for store in run.held}
        self.tiles: dict[Memory, Elements] = {}
        for store in run.held:
            if store not in self.tiles:
                tile = steps.like("tile", Elements.of(store.arrays), (self.workers * self._planes(store), *room))
                self.tiles |= dict.fromkeys(run.cycles[store][0] if store in run.cycles else [store], tile)

    def _planes(self, store: Memory) -> int:
        return len(self.run.cycles[store][0]) if store in self.run.cycles else 2 if self.flips[store] else 1

    def _turned(self, b: Builder, store: Memory, rounds: Index, stages: int | None = None, written: int = 0) -> Index:
        """How many planes a store has moved on by after some rounds, and then for one stage's reads or writes."""
        if store in self.run.cycles:
            return b.add(rounds, int(stages is not None and stages >= self.run.cycles[store][1]))
        done = self.run.stages[: 0 if stages is None else stages + written]
        return b.add(b.mul(rounds, self.flips[store]), sum(store in stage.turns for stage in done))

    def sweep(self, outside: Steps) -> None:
        """Each carried field is left, whole, in its spare."""
        run, left, rounds = self.run, self.tiling.left, self.tiling.rounds
        with outside.kernel("tiles", self.workers) as (b, self.worker):
            steps = rounds if left is None else b.min(outside.get(b, left), rounds)
            with b.loop(*share(b, self.worker, self.workers, math.prod(self.counts))) as tile:
                corner = [
                    b.mul(k, extent) for k, extent in zip(unravel(b, tile, self.counts), self.extents, strict=True)
                ]
                self.origin = [b.sub(x, start) for x, start in zip(corner, self.starts, strict=True)]
                self.sizes = [b.min(b.sub(n, x), t) for n, x, t in zip(run.shape, corner, self.extents, strict=True)]
                if self.has_front:
                    last = b.add(b.add(self.sizes[0], self.starts[0]), b.mul(steps, len(run.stages) * run.lag))
                    with b.loop(0, last) as front:
                        self._advance(b, front, steps)
                else:
                    self._advance(b, 0, steps)

    def _advance(self, b: Builder, front: Index, steps: Index) -> None:
        run, stages = self.run, len(self.run.stages)
        margins = [b.mul(steps, reach) for reach in run.reach]
        self.row = front
        for store in (*run.spares, *run.copied):
            self._load(b, store, margins)
        with b.loop(0, steps) as step:
            self.row = b.add(front, _ROWS_AHEAD)
            for store in run.fetched if self.has_front else ():
                self._prefetch(b, store, margins, step, steps)
            for position in range(stages):
                self.row = b.sub(front, b.mul(b.add(b.mul(step, stages), position + 1), run.lag))
                self._compute(b, position, step, b.sub(b.sub(steps, step), 1))
        self.row = b.sub(front, b.mul(steps, stages * run.lag))
        for store, writers in run.writers.items():
            if store in run.spares:
                self._store(b, store, run.spares[store], self._whole, steps)
            elif store not in run.hidden:
                self._store(b, store, store, writers[0].box, steps)

    def _prefetch(self, b: Builder, store: Memory, margins: Sequence[Index], step: Index, steps: Index) -> None:
        """Each step takes a share of the lines."""
        *outer, (begin, end) = self._region(b, margins, self._whole)
        source, width = Elements.of(store.arrays), b.add(b.sub(end, begin), steps)
        set_fact(division := b.insert(arith.DivUIOp(*b.pair(width, steps))), "plan.defined", True)
        lines = division.result
        first = b.add(begin, b.mul(step, lines))
        with self._points(b, outer, False) as row, b.loop(first, b.add(first, lines), step=source.per_line) as column:
            *there, _ = self._in_space(b, [*row, column])
            source.prefetch(b, Site(self.run.shape, (*there, b.add(column, self.origin[-1]))))

    @property
    def _whole(self) -> Box:
        return tuple((0, extent) for extent in self.run.shape)

    def _region(self, b: Builder, margins: Sequence[Index], box: Box, vectors: bool = False) -> Region:
        """The current row of the tile with some margins, cut to a box along the axes that do not wrap."""
        region = []
        for axis, (start, margin, (low, high)) in enumerate(zip(self.starts, margins, box, strict=True)):
            begin, end = b.sub(start, margin), b.add(b.add(self.sizes[axis], start), margin)
            if vectors and axis == len(box) - 1:
                begin, end = b.mul(b.div(begin, VECTOR), VECTOR), b.mul(b.div(b.add(end, VECTOR - 1), VECTOR), VECTOR)
            if not self.run.periodic[axis]:
                begin, end = b.max(begin, b.sub(low, self.origin[axis])), b.min(end, b.sub(high, self.origin[axis]))
            if axis == 0 and self.has_front:
                begin, end = b.max(begin, self.row), b.min(end, b.add(self.row, 1))
            region.append((begin, end))
        return region

    @contextmanager
    def _points(self, b: Builder, region: Region, independent: bool = True) -> Iterator[list[SSAValue]]:
        with ExitStack() as loops:
            yield [
                loops.enter_context(b.loop(*span, independent and axis == len(region) - 1))
                for axis, span in enumerate(region)
            ]

    def _in_space(self, b: Builder, point: Sequence[Index]) -> list[Index]:
        axes = zip(point, self.origin, self.run.shape, self.run.periodic, strict=False)
        return [b.shift(b.add(x, origin), 0, extent if wraps else None) for x, origin, extent, wraps in axes]

    def _site(self, b: Builder, store: Memory, turned: Index, point: Sequence[Index]) -> Site:
        planes, start = self._planes(store), self.run.cycles[store][0].index(store) if store in self.run.cycles else 0
        plane = b.add(b.mul(self.worker, planes), b.rem(b.add(turned, start), planes))
        first, *others = point
        return Site(self.tiles[store].shape, (plane, b.rem(first, self.ring) if self.has_front else first, *others))

    def _load(self, b: Builder, store: Memory, margins: Sequence[Index]) -> None:
        """Row by row, in pieces that do not wrap. What no stage writes must be in both planes."""
        region, width = self._region(b, margins, self._whole), self.run.shape[-1]
        *outer, (begin, end) = region
        boxes = [self._region(b, margins, stage.box) for stage in self.run.writers.get(store, ())]
        inside = b.all(
            *(
                b.compare("eq", x, y)
                for box in boxes
                for spans in zip(box, region, strict=True)
                for x, y in zip(*spans, strict=True)
            )
        )
        with (
            b.loop(0, b.select(inside, 1, 2) if self.flips[store] else 1) as plane,
            self._points(b, outer, False) as row,
        ):
            cursor = b.local(plan.INDEX, begin)
            with b.while_(lambda: b.compare("slt", b.load(cursor), end)):
                first = b.load(cursor)
                *there, column = self._in_space(b, [*row, first])
                length = b.min(b.sub(end, first), b.sub(width, column))
                with b.loop(0, length, independent=True) as k:
                    values = Elements.of(store.arrays).load(b, Site(self.run.shape, (*there, b.add(column, k))))
                    self.tiles[store].store(b, values, self._site(b, store, plane, [*row, b.add(first, k)]))
                b.advance(cursor, length)

    def _store(self, b: Builder, store: Memory, target: Memory, box: Box, rounds: Index) -> None:
        with self._points(b, self._region(b, [0] * len(box), box)) as point:
            values = self.tiles[store].load(b, self._site(b, store, self._turned(b, store, rounds), point))
            Elements.of(target.arrays).store(
                b, values, Site(self.run.shape, tuple(map(b.add, point, self.origin))), stream=True
            )

    def _compute(self, b: Builder, position: int, step: Index, steps_after: Index) -> None:
        run, stage = self.run, self.run.stages[position]
        later = [other.radius for other in run.stages[position + 1 :]]
        margins = [
            b.add(b.mul(steps_after, reach), sum(r[axis] for r in later)) for axis, reach in enumerate(run.reach)
        ]

        def locate(store: Memory, point: Sequence[Index], offsets: Sequence[int]) -> Site:
            return self._site(b, store, self._turned(b, store, step, position), [*map(b.add, point, offsets)])

        def evaluate(point: Sequence[Index]) -> None:
            def read(op: Operation, inner: Sequence[SSAValue]) -> SSAValue:
                access, offsets = stage.loads[op]
                array, there = self.tiles[access.memory].arrays[access.member], locate(access.memory, point, offsets)
                return windows.read(b, op) or b.load(array.memory, *there.held, *inner)

            def held(store: Memory) -> list[SSAValue]:
                return self.tiles[store].load(b, locate(store, point, [0] * len(point)))

            results = stage.evaluate(b, self._in_space(b, point), step, read, held)
            for store, variables in results.items():
                there = self._site(b, store, self._turned(b, store, step, position, written=1), point)
                self.tiles[store].store(b, b.held(variables), there)

        def place(row: Row, column: Index) -> tuple[Array, Site]:
            site = locate(row.memory, [*outer_point, column], [*row.offsets, 0])
            return self.tiles[row.memory].arrays[row.member], site

        windows = Windows(stage)
        *outer, (begin, end) = self._region(b, margins, stage.box, vectors=True)
        # A row may start or end inside a vector, at the rim of the space. Those two ends share their code.
        first = b.max(b.min(b.mul(b.div(b.add(begin, VECTOR - 1), VECTOR), VECTOR), end), begin)
        last = first
        if windows.distances:
            whole = b.max(b.mul(b.div(b.max(end, 0), VECTOR), VECTOR), first)
            last = b.select(b.insert(plan.SlidesOp()).answer, whole, first)
        with b.loop(b.select(b.compare("slt", begin, first), 0, 1), 2) as side:
            is_head = b.compare("eq", side, 0)
            piece = b.select(is_head, begin, last), b.select(is_head, first, end)
            with b.when(b.compare("slt", *piece)), self._points(b, [*outer, piece], is_flat(stage.part.ops)) as point:
                evaluate(point)
        if windows.distances:
            with b.when(b.compare("slt", first, last)), self._points(b, outer, False) as outer_point:
                with windows.columns(b, first, last, place) as column:
                    evaluate([*outer_point, column])
