"""An ordered map whose items need not all wait for each other: lines side by side, or skewed fronts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from localmath.dialects import law, plan
from localmath.dialects.plan import WARP
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.items import Items
from localmath.passes.emit.memory import Site
from localmath.passes.emit.slices import Slice, is_flat
from localmath.passes.emit.steps import Steps
from localmath.sizes import Extent, greatest, typical_shape

LANES = 8
"""Lines that one thread takes in turns, so that each one's chain of operations overlaps with the others'."""
_WIDEST_ROW = 2048
"""Of neighbouring lines that go together, so that their last items are still in the cache."""
_TALLEST_TILE = 64


class SideBySide:
    """Positions count from the corner of the box. A failed check only raises the order's `doubt`."""

    def __init__(self, items: Items, order: plan.OrderOp, steps: Steps, effects: Sequence[Operation]) -> None:
        self.items, self.order, self.steps = items, order, steps
        self.counts = [greatest(high - low, 0) for low, high in items.box]
        self.guesses = typical_shape(self.counts)
        self.part = Slice(items.body, effects, {op: [op.holds] for op in effects if isinstance(op, plan.CheckOp)})
        self.shares_vectors = is_flat(self.part.ops) and not self.part.inputs

    def lower(self) -> None:
        if lines := law.values_of(self.order.lines):
            self._lines(lines)
        elif self.steps.options.on_gpu and len(self.order.front or ()) == 2:
            self._by_warps(law.values_of(self.order.front)[0])
        elif self.steps.options.on_gpu:
            self._planes(law.values_of(self.order.front))
        else:
            self._tiles(law.values_of(self.order.front)[0])

    @contextmanager
    def _map(self, name: str, shape: Sequence[Extent], workers: int) -> Iterator[Builder]:
        with self.steps.loop(plan.MapOp(name, shape, [(0, n) for n in shape], None), workers) as b:
            yield b

    @contextmanager
    def _along(self, b: Builder, axes: Iterable[int]) -> Iterator[dict[int, Index]]:
        with ExitStack() as loops:
            yield {axis: loops.enter_context(b.loop(0, self.counts[axis])) for axis in axes}

    def _run(self, b: Builder, position: dict[int, Index]) -> None:
        items = self.items

        def doubt(_: Operation, inputs: list[SSAValue]) -> None:
            assert self.order.doubt is not None
            with b.when(b.negate(inputs[0])):
                b.atomic("maxsi", b.constant(1, i64), self.steps.plan.status, self.order.doubt.value.data)

        item = Site(items.shape, tuple(b.add(position[axis], low) for axis, (low, _) in enumerate(items.box)))
        with b.when(None if items.count is None else b.below(item.flat(b), items.end(b))):
            self.part.copy(b, item.held, doubt)

    def _lines(self, axes: Sequence[int]) -> None:
        """On a CPU the innermost loop goes across lines: a row of them if they lie together, and else a few."""
        others = [axis for axis in range(len(self.counts)) if axis not in axes]
        *outer, across = axes
        count, workers = self.counts[across], self.items.workers
        if self.steps.options.on_gpu or not others:
            with self._map("lines", [self.counts[axis] for axis in axes], workers) as b:
                position: dict[int, Index] = dict(zip(axes, b.block.args, strict=True))
                with self._along(b, others) as rest:
                    self._run(b, position | rest)
            return
        is_row = across > others[-1]
        fewest = 1 if math.prod(self.guesses[axis] for axis in outer) >= 8 * workers else workers
        groups = greatest(-(-count // _WIDEST_ROW), fewest) if is_row else (count + LANES - 1) // LANES
        with self._map("lines", [*(self.counts[axis] for axis in outer), groups], workers) as b:
            *there, group = b.block.args
            if is_row:
                begin, end = (b.div(b.mul(b.add(group, side), count), groups) for side in (0, 1))
            else:
                begin, end = b.mul(group, LANES), b.min(b.mul(b.add(group, 1), LANES), count)
            with self._along(b, others) as rest, b.loop(begin, end, self.shares_vectors and is_row) as lane:
                self._run(b, dict(zip(outer, there, strict=True)) | rest | {across: lane})

    def _planes(self, weights: Sequence[int]) -> None:
        """A launch for each front, with a thread for each of its items."""
        last = len(weights) - 1
        fronts = sum(weight * (count - 1) for weight, count in zip(weights, self.counts, strict=False)) + 1
        with self.steps.rounds(lambda _: fronts, 1, fronts) as done, self._map("front", self.counts[:last], 1) as b:
            position: dict[int, Index] = dict(enumerate(b.block.args))
            position[last] = self.steps.get(b, done)
            for axis in range(last):
                position[last] = b.sub(position[last], b.mul(position[axis], weights[axis]))
            with b.when(b.below(position[last], self.counts[last])):
                with self._along(b, range(last + 1, len(self.counts))) as rest:
                    self._run(b, position | rest)

    def _by_warps(self, skew: int) -> None:
        """A warp has 32 rows, each `skew` columns behind the one above, and takes a slanted tile of them in a launch.

        It runs two launches behind the warp above.
        """
        (rows, columns, *_), width = self.counts, WARP * skew
        bands = (rows + WARP - 1) // WARP
        fronts = 2 * bands + (columns + width - 1) // width
        with (
            self.steps.rounds(lambda _: fronts, 1, fronts) as done,
            self.steps.kernel("front", bands * WARP) as (b, row),
        ):
            begin = b.mul(b.sub(self.steps.get(b, done), b.mul(b.div(row, WARP), 2)), width)
            with b.when(b.below(begin, columns + width)), b.loop(begin, b.add(begin, width)) as lead:
                column = b.sub(lead, b.mul(b.rem(row, WARP), skew))
                with b.when(b.all(b.below(row, rows), b.below(column, columns))):
                    with self._along(b, range(2, len(self.counts))) as rest:
                        self._run(b, {0: row, 1: column} | rest)
                b.insert(plan.CollectiveOp("sync_warp"))

    def _tiles(self, skew: int) -> None:
        """Each thread has two columns of slanted tiles, and a tile runs two fronts after the one above it."""
        (rows, columns, *_), workers = self.counts, self.items.workers
        height = self._height(skew)
        if height is None:
            with self.steps.serial("bands") as b:
                self._bands(b, skew, 0, rows, None)
            return
        width = greatest(skew * height, (columns + skew * (height - 1) + 2 * workers - 1) // (2 * workers))
        fronts = 2 * ((rows + height - 1) // height + workers - 1)
        with self.steps.rounds(lambda _: fronts, 1, fronts) as done, self.steps.kernel("front", workers) as (b, thread):
            front = self.steps.get(b, done)
            top = b.mul(b.sub(b.div(front, 2), thread), height)
            left = b.mul(b.add(b.mul(thread, 2), b.rem(front, 2)), width)
            with b.when(b.below(top, rows)):
                self._bands(b, skew, top, b.min(b.add(top, height), rows), (left, b.add(left, width)))

    def _height(self, skew: int) -> int | None:
        """The rows of a tile that is worth a thread, if there are enough of those."""
        (rows, columns, *inner), workers = self.guesses, self.items.workers
        width = max(columns // (2 * workers), 1)
        height = max(2, -(-self.steps.options.grain // (width * math.prod(inner) * len(self.part.ops))))
        height = -(-height // LANES) * LANES if self.steps.options.grain > LANES else height
        return height if workers > 1 and height <= min(_TALLEST_TILE, rows // workers, width // skew + 2) else None

    def _bands(self, b: Builder, skew: int, top: Index, bottom: Index, window: tuple[Index, Index] | None) -> None:
        """A few rows at a time, each `skew` columns behind the one above. `window` has the columns of the top row."""
        columns = self.counts[1]
        with b.loop(top, bottom, step=LANES) as first:
            lanes = b.min(b.sub(bottom, first), LANES)
            begin, end = 0, b.add(b.mul(b.sub(lanes, 1), skew), columns)
            if window:
                lag = b.mul(b.sub(first, top), skew)
                begin, end = b.max(b.sub(window[0], lag), 0), b.min(b.sub(window[1], lag), end)  # type: ignore[assignment]
            with b.loop(begin, end) as lead:
                finished = b.div(b.max(b.add(b.sub(lead, columns), skew), 0), skew)
                started = b.min(b.add(b.div(lead, skew), 1), lanes)
                with self._along(b, range(2, len(self.counts))) as rest, b.loop(finished, started) as lane:
                    self._run(b, {0: b.add(first, lane), 1: b.sub(lead, b.mul(lane, skew))} | rest)
