"""Collect on a GPU in one pass. A block evaluates a tile of items into registers, and looks back for its place."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from xdsl.dialects import arith, math, memref
from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import Attribute, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import set_fact
from localmath.dialects.plan import GROUP, WARP
from localmath.passes.emit import warps
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.items import NONE
from localmath.passes.emit.memory import I64, Site
from localmath.passes.emit.slices import Slice
from localmath.passes.emit.steps import Steps
from localmath.passes.publish.collect import Collection
from localmath.passes.publish.stage import Port, Stage
from localmath.sizes import greatest, least

_MOST_ITEMS = 8
_MOST_SCALARS = 32
_MOST_OPS = 800
"""These three are for one thread."""
_MOST_BLOCKS = 2**12

Store = Callable[[Builder, Sequence[SSAValue], Index], None]


def compact(stage: Stage, port: Port) -> None:
    """If the records may not fit, they wait in the workspace until that is known."""
    collection = Collection(stage, port)
    columns, is_staged = collection.columns, port.facts.keeps or "overflow" in port.facts.fails
    steps, room = stage.judge if is_staged else stage.change, least(port.into.size, stage.size)
    staged = steps.cells("staged", columns.dtypes, room) if is_staged else None

    def held(b: Builder) -> Index:
        return collection.count.load_index(b, 0) if port.facts.keeps else 0

    def store(b: Builder, row: Sequence[SSAValue], place: Index) -> None:
        with b.when(b.below(place, room) if staged else None):
            (staged or columns).store(b, row, place)

    made = _Tiles(collection, steps).run(store)
    collection.judge_total(steps, lambda b: b.add(held(b), steps.get(b, made)))
    if staged:
        with stage.change.each("place", room, made) as (b, place):
            columns.store(b, staged.load(b, place), b.add(held(b), place))
    collection.close()


class _Tiles:
    """Blocks draw their tiles in order, so a block waits only for those that are running.

    A tile's place is the end of the tile `reach` before it, plus the counts of those between: one word for each thread.
    `posted` has each tile's count and then each tile's end, both plus one, so that zero means not yet.
    """

    def __init__(self, collection: Collection, steps: Steps) -> None:
        self.collection, self.stage, self.steps = collection, collection.stage, steps
        ops, scalars = len(Slice(self.stage.body, collection.port.emits).ops), len(collection.columns.scalars)
        self.each = max(1, min(_MOST_ITEMS, _MOST_SCALARS // scalars, _MOST_OPS // ops, steps.options.chunk))
        self.length, self.reach = self.each * GROUP, min(GROUP, steps.options.chunk + 1)
        self.tiles = greatest((self.stage.size + self.length - 1) // self.length, 1)
        self.posted, self.ticket, self.made = steps.array("posted", I64, 2 * self.tiles), steps.word(), steps.word()

    def run(self, store: Store) -> int:
        """Gives a status word with the number of records."""
        steps = self.steps
        with steps.each("clear", 2 * self.tiles) as (b, word):
            self.posted.store(b, 0, word)
        with steps.serial("first_tile") as b:
            steps.set(b, self.ticket, 0)
            steps.set(b, self.made, 0)
        kernel = plan.KernelOp("compact", ((0, least(self.tiles, _MOST_BLOCKS)), (0, GROUP)))
        set_fact(kernel, "plan.on_grid", True)
        with steps.loop(kernel, 1) as b:
            self.thread, drawn, end = b.block.args[1], _shared(b, i64, 1), self.stage.end(b)
            self.counts, self.sums = _shared(b, i32, GROUP // WARP), _shared(b, i64, GROUP // WARP)

            def draw() -> SSAValue:
                with b.when(b.compare("eq", self.thread, 0)):
                    b.store(b.atomic("addi", b.constant(1, i64), steps.plan.status, self.ticket), drawn, 0)
                b.insert(plan.CollectiveOp("sync_block"))
                return b.compare("slt", b.mul(b.index(b.load(drawn, 0)), self.length), end)

            with b.while_(draw):
                self._tile(b, b.index(b.load(drawn, 0)), end, store)
        return self.made

    def _tile(self, b: Builder, tile: Index, end: Index, store: Store) -> None:
        warp, lane, start = b.div(self.thread, WARP), warps.lane_of(b, self.thread), b.mul(tile, self.length)
        first = b.add(b.add(start, b.mul(warp, self.each * WARP)), b.rem(self.thread, WARP))
        records = [self._evaluate(b, b.add(first, turn * WARP), end) for turn in range(self.each)]
        lower = b.sub(b.binary(arith.ShLIOp, 1, lane), 1)
        ranks, in_warp = list[Index](), b.constant(0, i32)
        for is_kept, _ in records:
            lanes = b.insert(plan.CollectiveOp("ballot", is_kept)).results[0]
            ranks.append(b.add(in_warp, b.insert(math.CtPopOp(b.binary(arith.AndIOp, lanes, lower))).result))
            in_warp = b.value(b.add(in_warp, b.insert(math.CtPopOp(lanes)).result))
        counts = self._of_each_warp(b, in_warp, self.counts)
        earlier = _sum(b, [b.select(b.compare("slt", k, warp), count, 0) for k, count in enumerate(counts)])
        count = b.index(_sum(b, counts))
        self._post(b, tile, count)
        place = self._look_back(b, tile)
        self._post(b, b.add(tile, self.tiles), b.add(place, count))
        with b.when(b.all(b.compare("eq", self.thread, 0), b.compare("sge", b.add(start, self.length), end))):
            self.steps.set(b, self.made, b.add(place, count))
        for (is_kept, row), rank in zip(records, ranks, strict=True):
            with b.when(is_kept):
                store(b, row, b.add(place, b.index(b.add(earlier, rank))))

    def _evaluate(self, b: Builder, flat: Index, end: Index) -> tuple[SSAValue, list[SSAValue]]:
        """Whether an item has a record, and that. The last item stands in past the end, so no load needs a branch."""
        collection, item = self.collection, Site(self.stage.shape, (b.min(flat, b.sub(end, 1)),))
        is_kept, row = b.local(i1, 0), [b.local(type_, 0) for type_ in collection.columns.types]

        def take(_: plan.EmitOp, __: Site, values: Sequence[SSAValue]) -> None:
            b.store(b.compare("slt", flat, end), is_kept)
            b.assign(row, [*map(b.convert, collection.row(b, item, values, 0), collection.columns.types)])

        with b.when(self.stage.contains(b, item)):
            self.stage.visit(b, item, collection.port.emits, take, NONE)
        return b.load(is_kept), b.held(row)

    def _of_each_warp(self, b: Builder, value: SSAValue, shared: SSAValue) -> list[SSAValue]:
        with b.when(b.compare("eq", b.rem(self.thread, WARP), 0)):
            b.store(value, shared, b.div(self.thread, WARP))
        b.insert(plan.CollectiveOp("sync_block"))
        return [b.load(shared, warp) for warp in range(GROUP // WARP)]

    def _post(self, b: Builder, word: Index, number: Index) -> None:
        with b.when(b.compare("eq", self.thread, 0)):
            self.posted.update(b, "ori", b.add(number, 1), word)

    def _look_back(self, b: Builder, tile: Index) -> Index:
        other, seen = b.sub(b.sub(tile, 1), self.thread), b.local(i64, 1)
        word = b.select(b.compare("eq", self.thread, self.reach - 1), b.add(other, self.tiles), other)

        def is_missing() -> SSAValue:
            b.store(b.insert(plan.PeekOp(self.posted.memory, [word])).value, seen)
            return b.compare("eq", b.load(seen), 0)

        with b.when(b.all(b.compare("sge", other, 0), b.below(self.thread, self.reach))), b.while_(is_missing):
            pass
        in_warp = warps.reduce(b, b.value(b.sub(b.load(seen), 1)), warps.lane_of(b, self.thread), arith.AddiOp)
        return b.index(_sum(b, self._of_each_warp(b, in_warp, self.sums)))


def _shared(b: Builder, type_: Attribute, size: int) -> SSAValue:
    return b.insert(memref.AllocaOp.get(type_, shape=[size], memory_space=plan.WORKGROUP)).memref


def _sum(b: Builder, values: Sequence[SSAValue]) -> Index:
    return functools.reduce(b.add, values)  # type: ignore[arg-type]
