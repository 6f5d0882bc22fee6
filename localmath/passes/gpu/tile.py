"""gpu-tile."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import memref
from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.plan import GROUP
from localmath.passes.analysis.sites import Box, volume
from localmath.passes.emit.builder import Builder, Index, erase
from localmath.passes.emit.memory import Array, Elements, Site, stored_type, unravel
from localmath.passes.emit.stencils import Memory, Stencil, Stencils
from localmath.passes.emit.steps import Plan, Steps
from localmath.passes.kernels import is_between
from localmath.passes.lowering import PlanPass
from localmath.passes.schedule.blocks import Room
from localmath.passes.schedule.layouts import contiguous
from localmath.sizes import at_most, most_items


@dataclass(frozen=True)
class GpuTile(PlanPass):
    """Runs some rounds of stencil maps in a block's shared memory, with margins that each block computes again.

    A thread has a few rows of one column. It evaluates them all before it stores any, so they share their loads, and
    one plane serves a field that is replaced.
    """

    name = "gpu-tile"

    def takes(self, op: Operation, remover: str | None) -> bool:
        return isinstance(op, plan.TilesOp)

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for op in found if whole.options.on_gpu else ():
            assert isinstance(op, plan.TilesOp)
            run = Stencils(op)
            op.require(len(run.shape) <= 2 and not run.cycles, "a GPU's tiles have up to two axes, and do not rotate")
            with whole.before(op) as steps:
                _Tiles(op, run).sweep(steps)
            erase(op)


class _Tiles:
    """A point counts from the corner of the room. Those in the margins go wrong, by the reach in each round."""

    def __init__(self, op: plan.TilesOp, run: Stencils) -> None:
        self.run, self.tiling = run, op.tiling.data
        self.room = Room.around(self.tiling.extents, self.tiling.rounds, run.reach)
        self.margins = [self.tiling.rounds * far for far in run.reach]
        op.require(math.prod(self.room.shape[1:]) <= GROUP, f"a tile and its margins have at most {GROUP} columns")

    def sweep(self, steps: Steps) -> None:
        run, (extents, rounds, left) = self.run, (self.tiling.extents, self.tiling.rounds, self.tiling.left)
        counts = [(whole + extent - 1) // extent for whole, extent in zip(run.shape, extents, strict=True)]
        with steps.kernel("tiles", math.prod(counts) * GROUP) as (b, point):
            corners = zip(unravel(b, b.div(point, GROUP), counts), extents, self.margins, strict=True)
            self.origin = [b.sub(b.mul(tile, extent), margin) for tile, extent, margin in corners]
            self.points = [*self._points_of(b, b.rem(point, GROUP))]
            self.tiles = {memory: Elements(tuple(self._shared(b, x) for x in memory.arrays)) for memory in run.held}
            for memory in (*run.spares, *run.copied):
                self._load(b, memory)
            b.insert(plan.CollectiveOp("sync_block"))
            with b.loop(0, rounds if left is None else b.min(steps.get(b, left), rounds)) as step:
                for stage in run.stages:
                    is_sure = at_most(1, volume(stage.box))
                    with b.when(None if is_sure else b.compare("sgt", volume(stage.box), 0)):
                        self._compute(b, stage, step)
            for memory, writers in run.writers.items():
                if memory not in run.hidden:
                    self._store(b, memory, self._whole if memory in run.spares else writers[0].box)

    def _points_of(self, b: Builder, thread: Index) -> Iterator[list[Index]]:
        rows, (_, *width) = self.room.rows, self.room.shape
        for row in range(rows):
            if width:
                yield [b.add(b.mul(b.div(thread, width[0]), rows), row), b.rem(thread, width[0])]
            else:
                yield [b.add(thread, row * GROUP)]

    def _shared(self, b: Builder, memory: SSAValue) -> Array:
        """The scalars of an element lie together."""
        model = Array.of(memory)
        shape = (*self.room.padded(self.run.reach), *model.inner)
        shared = b.insert(memref.AllocaOp.get(stored_type(model.dtype), shape=shape, memory_space=plan.WORKGROUP))
        return Array(shared.memref, model.dtype, shape, (*contiguous(shape, model.dtype.itemsize),), model.rank)

    @property
    def _whole(self) -> Box:
        return tuple((0, extent) for extent in self.run.shape)

    def _in_tile(self, b: Builder, point: Sequence[Index], offsets: Sequence[int] = (0, 0)) -> Site:
        held = (b.add(x, far + offset) for x, far, offset in zip(point, self.run.reach, offsets, strict=False))
        return Site((*self.room.padded(self.run.reach),), (*held,))

    def _in_space(self, b: Builder, point: Sequence[Index]) -> list[Index]:
        """In 32 bits where they serve: a GPU takes twice as long over 64."""
        types = (i32 if most_items(extent) < 2**30 else plan.INDEX for extent in self.run.shape)
        return [b.add(b.convert(x, t), b.convert(o, t)) for x, o, t in zip(point, self.origin, types, strict=True)]

    def _nearest(self, b: Builder, point: Sequence[Index], box: Box) -> tuple[Site, SSAValue]:
        """The nearest site of a box, and whether the point lies in it."""
        held, tests = list[Index](), list[SSAValue]()
        for x, (low, high), wraps in zip(self._in_space(b, point), box, self.run.periodic, strict=True):
            held.append(b.shift(b.index(x), 0, high) if wraps else b.index(b.max(b.min(x, high - 1), low)))
            tests += [] if wraps else [is_between(b, x, low, high)]
        return Site(self.run.shape, (*held,)), b.all(*tests)

    def _load(self, b: Builder, memory: Memory) -> None:
        source = Elements.of(memory.arrays)
        loaded = [source.load(b, self._nearest(b, point, self._whole)[0]) for point in self.points]
        for point, values in zip(self.points, loaded, strict=True):
            self.tiles[memory].store(b, values, self._in_tile(b, point))

    def _compute(self, b: Builder, stage: Stencil, step: Index) -> None:
        results = [self._evaluate(b, stage, point, step) for point in self.points]
        if stage.turns:
            b.insert(plan.CollectiveOp("sync_block"))
        for point, variables in zip(self.points, results, strict=True):
            with b.when(self._nearest(b, point, stage.box)[1]):
                for memory, values in variables.items():
                    self.tiles[memory].store(b, b.held(values), self._in_tile(b, point))
        b.insert(plan.CollectiveOp("sync_block"))

    def _evaluate(
        self, b: Builder, stage: Stencil, point: Sequence[Index], step: Index
    ) -> dict[Memory, list[SSAValue]]:
        def read(op: Operation, inner: Sequence[SSAValue]) -> SSAValue:
            access, offsets = stage.loads[op]
            array = self.tiles[access.memory].arrays[access.member]
            return b.load(array.memory, *self._in_tile(b, point, offsets).held, *inner)

        item, _ = self._nearest(b, point, stage.box)
        return stage.evaluate(
            b, item.held, step, read, lambda memory: self.tiles[memory].load(b, self._in_tile(b, point))
        )

    def _store(self, b: Builder, memory: Memory, box: Box) -> None:
        target = Elements.of(self.run.spares.get(memory, memory).arrays)
        for point in self.points:
            place, own = self._in_space(b, point), zip(point, self.margins, self.tiling.extents, strict=True)
            tests = [is_between(b, b.convert(x, i32), margin, margin + extent) for x, margin, extent in own]
            with b.when(b.all(*tests, *(is_between(b, x, *ends) for x, ends in zip(place, box, strict=True)))):
                values = self.tiles[memory].load(b, self._in_tile(b, point))
                target.store(b, values, Site(self.run.shape, (*map(b.index, place),)))
