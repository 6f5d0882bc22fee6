"""cpu-skew."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import memref
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from localmath.dialects import plan
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.law import Options
from localmath.passes.analysis.sites import volume
from localmath.passes.cpu.bands import FARTHEST, Band, set_lags
from localmath.passes.cpu.postponing import Postponed
from localmath.passes.cpu.row_lists import RowLists
from localmath.passes.emit.builder import Builder, Index, enclosing, erase, steps_in
from localmath.passes.emit.folds import Fold
from localmath.passes.emit.memory import Array, Elements, Site
from localmath.passes.emit.slices import Slice, copy_op
from localmath.passes.emit.steps import Plan, Steps
from localmath.passes.kernels import note_wraps
from localmath.passes.lowering import PlanPass
from localmath.sizes import greatest, least, same, typical, typical_shape

_DEEPEST = 16
_STRIDE_BYTES = 2**17
"""Of all the memories together, in the rows that a band takes at a time."""
_BYTES_A_LISTED_ITEM = 256
"""One thread makes the lists, so they must be short beside the memories."""


@dataclass(frozen=True)
class CpuSkew(PlanPass):
    """Tiles a repeat in time where it lies, whatever its stages' domains: boundaries, sources and receivers too.

    The steps that count and check run some rounds ahead, and note the maps that they pass. Those then go down the rows
    together, each a few rows behind the one before. A thread takes a slab that narrows round by round, and then a gap
    between two slabs. Items that compute their rows, such as receivers, are listed by row while the steps run ahead.
    """

    name = "cpu-skew"

    def takes(self, op: Operation, remover: str | None) -> bool:
        return isinstance(op, plan.RepeatOp) and not fact(op, "plan.whole") and not fact(op, "plan.untiled")

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for op in () if whole.options.on_gpu else found:
            assert isinstance(op, plan.RepeatOp)
            if (postponed := Postponed(op)).bands and (skew := _Skew(whole, postponed)).pays:
                skew.apply()


class _Skew:
    """A turn is one run of the repeat's body, which has two rounds if buffers take turns."""

    def __init__(self, whole: Plan, postponed: Postponed) -> None:
        self.whole, self.postponed, self.repeat, self.bands = whole, postponed, postponed.repeat, postponed.bands
        self.period = set_lags(self.bands)
        self.workers = max(fact(op, "plan.workers", 1) for op in postponed.maps)
        memories = [Elements.of(memory.arrays) for memory in postponed.changing]
        ends = [band.rows for band in self.bands if band.rows] + [(0, each.shape[0]) for each in memories]
        self.top = functools.reduce(least, [low for low, _ in ends]) - FARTHEST
        self.bottom = functools.reduce(greatest, [high for _, high in ends]) + FARTHEST
        used = {touch.memory for op in postponed.maps for touch in postponed.touched[op]}
        rank = max(len(each.shape) for each in memories)  # a round uses one layer of a memory with more axes
        shapes = [(typical_shape(each.shape[-rank:]), each.itemsize) for each in (Elements.of(x.arrays) for x in used)]
        (rows, *_), _ = max(shapes, key=lambda found: math.prod(found[0]))
        self.rows, self.bytes = max(rows, 1), sum(math.prod(shape) * itemsize for shape, itemsize in shapes)
        self.stride, self.depth = self._size(whole.options)

    def _size(self, options: Options) -> tuple[int, int]:
        """The rows that a band takes at a time, and the turns that go together."""
        if options.tile:
            return options.tile, min(options.tile, 3)
        row, period = max(self.bytes // self.rows, 1), max(self.period[0], 1)
        stride = max(min(_STRIDE_BYTES, options.own_cache // 4) // row, 1)
        near, far = (
            (room // row - stride) // period
            for room in (2 * options.own_cache // 3, options.cache // (8 * self.workers))
        )
        most = min(self.repeat.bound.value.data if self.repeat.bound else _DEEPEST, _DEEPEST)
        return stride, min(near if near > 1 else min(far, 4), most, self.rows // (4 * self.workers * period))

    @property
    def pays(self) -> bool:
        if self.whole.options.tile:
            return True
        listed = sum(typical(volume(band.op.box)) for band in self.bands if not band.rows)
        is_large = self.bytes > self.whole.options.own_cache * self.workers
        return is_large and self.depth > 1 and _BYTES_A_LISTED_ITEM * listed < self.bytes

    def _lags(self, band: Band, turn: Index, b: Builder) -> list[Index]:
        return [b.add(b.mul(turn, period), lag) for period, lag in zip(self.period, band.lags, strict=True)]

    def apply(self) -> None:
        whole, repeat, maps = self.whole, self.repeat, self.postponed.maps
        stages = [stage.number.value.data for op in maps if (stage := enclosing(op, plan.StageOp))]
        for memory in [op for op in steps_in(repeat.body.block) if op in self.postponed.changing or self._is_used(op)]:
            memory.detach()
            Rewriter.insert_op(memory, InsertPoint.before(repeat))
        with whole.before(repeat) as steps:
            self.passed = steps.array("passed", np.dtype(bool), self.depth, len(maps))
            self.logs: dict[Operation, Array] = {
                load: steps.array("log", access.elements.arrays[access.member].as_stored().dtype, self.depth)
                for op in maps
                for load, access in self.postponed.logged(op)
            }
            self.lists = {
                band: RowLists(steps, band, (self.top, self.bottom), self.depth) for band in self.bands if not band.rows
            }
            self.turns = steps.word()
        steps = Steps(whole, repeat.location)
        with steps.always():
            self._run_ahead(steps)
            with ExitStack() as marked:
                for number in stages[:1]:
                    marked.enter_context(steps.within(plan.StageOp(number)))
                self._catch_up(steps)
        Rewriter.inline_block(steps.block, InsertPoint.at_end(repeat.body.block))
        repeat.bound = None
        self._describe(stages)
        for number, op in enumerate(maps):
            self._postpone(op, number)
        for fold in self.postponed.folds:
            erase(fold)

    def _is_used(self, op: Operation) -> bool:
        return any(touch.memory is op for each in self.postponed.maps for touch in self.postponed.touched[each])

    def _describe(self, stages: Sequence[int]) -> None:
        manifest, each = fact(self.whole.module, "plan.manifest"), [*steps_in(self.repeat.body.block)]
        runs = [op.number.value.data for op in each if isinstance(op, plan.StageOp)]
        for number in set(stages) if "stages" in manifest else ():
            rounds = self.depth * (runs.count(stages[0]) - 1)
            manifest["stages"][number].setdefault("schedule", {})["tiled"] = (
                f"in time, {rounds} rounds at once, by rows"
            )
        set_fact(self.whole.module, "plan.manifest", manifest)

    def _run_ahead(self, steps: Steps) -> None:
        ahead, going = steps.word(), self.repeat.word.value.data
        with steps.serial("first_turn") as b:
            steps.set(b, self.turns, 0)
            steps.set(b, ahead, 1)
            with b.loop(0, self.depth) as turn, b.loop(0, len(self.postponed.maps)) as number:
                self.passed.store(b, 0, turn, number)
        with steps.within(_uninterrupted(ahead)):
            steps.block.add_ops([self.repeat.body.block.detach_op(op) for op in list(self.repeat.body.ops)])
            with steps.serial("next_turn") as b:
                steps.set(b, self.turns, turns := b.add(steps.get(b, self.turns), 1))
                steps.set(b, ahead, b.all(steps.is_set(b, going), b.compare("slt", turns, self.depth)))

    def _postpone(self, op: plan.MapOp, number: int) -> None:
        with self.whole.before(op) as steps, steps.serial("postpone") as b:
            turn = steps.get(b, self.turns)
            self.passed.store(b, 1, turn, number)
            for load, access in self.postponed.logged(op):
                self.logs[load].store(
                    b, access.elements.arrays[access.member].as_stored().load(b, 0, access.component), turn
                )
            for lists in (lists for band, lists in self.lists.items() if band.op is op):
                lists.make(b, turn)
        erase(op)

    def _catch_up(self, steps: Steps) -> None:
        """One kernel runs twice: for the slabs, and for the gaps."""
        left = steps.word()
        with steps.serial("slabs") as b:
            steps.set(b, left, 1 + (self.workers > 1))
        down, up = (
            max(band.lags[side] for band in self.bands) + (self.depth - 1) * self.period[side] for side in (0, 1)
        )
        height = self.bottom - self.top
        reach = max(abs(gap) for band in self.bands for *_, gap in band.reach)
        slabs = greatest(least(height // (down + up + 2 * reach + 1), self.workers), 1)
        with steps.within(_uninterrupted(left)):
            with steps.kernel("rows", self.workers) as (b, thread):
                in_slab = b.compare("eq", steps.get(b, left), 1 + (self.workers > 1))
                begin, end = (b.add(b.div(b.mul(b.add(thread, side), height), slabs), self.top) for side in (0, 1))
                end = b.select(b.compare("eq", b.add(thread, 1), slabs), b.add(end, down), end)
                end = b.select(in_slab, end, b.add(begin, down + up))
                edge = b.select(b.compare("eq", thread, 0), b.sub(begin, up), begin)
                with b.when(b.below(thread, slabs)), b.loop(begin, end, step=self.stride) as front:
                    self._advance(b, steps, (front, b.min(b.add(front, self.stride), end)), edge, in_slab)
            with steps.serial("gaps") as b:
                steps.set(b, left, b.sub(steps.get(b, left), 1))

    def _advance(self, b: Builder, steps: Steps, front: tuple[Index, Index], edge: Index, in_slab: SSAValue) -> None:
        with b.loop(0, steps.get(b, self.turns)) as turn:
            for band in self.bands:
                down, up = self._lags(band, turn, b)
                low, high, border = b.sub(front[0], down), b.sub(front[1], down), b.add(edge, up)
                low, high = b.select(in_slab, b.max(low, border), low), b.select(in_slab, high, b.min(high, border))
                if rows := band.rows:
                    low, high = b.max(low, rows[0]), b.min(high, rows[1])
                was_passed = self.passed.load(b, turn, self.postponed.maps.index(band.op))
                with b.when(b.all(was_passed, b.compare("slt", low, high))):
                    self._run(b, band, turn, low, high)

    def _run(self, b: Builder, band: Band, turn: SSAValue, low: Index, high: Index) -> None:
        """The items of a band that are at some rows."""
        op, scale = band.op, band.line.scale
        logged = {load: b.load(log.memory, turn) for load, log in self.logs.items() if op.is_ancestor(load)}
        b.location, box = op.location, list[tuple[Index, Index]](op.box)
        if band.axis is not None and band.rows:
            ends = (b.div(b.add(b.sub(row, band.rows[0]), scale - 1), scale) for row in (low, high))
            box[band.axis] = tuple(b.add(end, op.box[band.axis][0]) for end in ends)  # type: ignore[assignment]

        def visit(inner: Operation, inputs: list[SSAValue]) -> Sequence[SSAValue]:
            if inner in logged:
                return [logged[inner]]
            if isinstance(inner, plan.EmitOp):
                assert isinstance(fold := inner.to.owner, plan.FoldOp)
                Fold(fold).into(b, Site(inner.shape, tuple(inputs[: len(inner.site)])), inputs[len(inner.site) :])
            elif isinstance(inner, memref.StoreOp):
                b.store(*inputs)  # it stays in the cache
            else:
                return copy_op(b, inner, inputs)
            return []

        inputs: dict[Operation, Sequence[SSAValue]] = {
            x: x.operands[isinstance(x, plan.EmitOp) :] for x in band.effects
        }
        inputs |= dict.fromkeys(logged, ())
        if band in self.lists:
            with self.lists[band].each(b, turn, low, high) as listed:
                return Slice(op.body.block, band.effects, inputs).copy(b, listed, visit)
        is_free = not any(isinstance(effect, plan.EmitOp) for effect in band.effects)
        inner = max((axis for axis, (a, z) in enumerate(op.box) if not same(z - a, 1)), default=None)
        note_wraps(op)
        with ExitStack() as nest:
            point = [
                ends[0] if same(z - a, 1) else nest.enter_context(b.loop(*ends, is_free and axis == inner))
                for axis, (ends, (a, z)) in enumerate(zip(box, op.box, strict=True))
            ]
            row_loop = b.block
            Slice(op.body.block, band.effects, inputs).copy(b, point, visit)
        if is_free and inner == len(box) - 1 and (loop := row_loop.parent_op()):
            loop.attributes["plan.row"] = plan.RowAttr(plan.Row(*op.box[inner]))


def _uninterrupted(word: int) -> plan.RepeatOp:
    set_fact(repeat := plan.RepeatOp(word, None), "plan.whole", True)
    return repeat
