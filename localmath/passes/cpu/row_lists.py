"""The items of a band that compute their own rows, as a linked list for each row of each turn."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.ir import Operation, SSAValue

from localmath.dialects import plan
from localmath.passes.analysis.sites import volume
from localmath.passes.cpu.bands import Band
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.memory import I64, unravel
from localmath.passes.emit.slices import Slice, copy_op
from localmath.passes.emit.steps import Steps
from localmath.sizes import Extent, greatest

_END = -1


class RowLists:
    """A row's items keep their order. An item beyond the `rows` counts as in the nearest."""

    def __init__(self, steps: Steps, band: Band, rows: tuple[Extent, Extent], turns: int) -> None:
        self.band, (self.top, bottom), self.count = band, rows, volume(band.op.box)
        self.height = bottom - self.top
        self.firsts = steps.array("firsts", I64, turns * self.height)
        self.nexts = steps.array("nexts", I64, turns * self.count)

    def _point(self, b: Builder, item: Index) -> list[Index]:
        box = self.band.op.box
        steps = unravel(b, item, [greatest(high - low, 1) for low, high in box])
        return [b.add(step, low) for step, (low, _) in zip(steps, box, strict=True)]

    def _row(self, b: Builder, item: Index) -> Index:
        (base, scale, offset), found = self.band.line, list[SSAValue]()
        assert isinstance(base, SSAValue) and isinstance(source := base.owner, Operation)

        def keep(op: Operation, inputs: list[SSAValue]) -> Sequence[SSAValue]:
            found.extend(copy_op(b, op, inputs))
            return found

        Slice(self.band.op.body.block, [source], {source: source.operands}).copy(b, self._point(b, item), keep)
        row = b.add(b.mul(b.index(found[-1]), scale), offset - self.top)
        return b.min(b.max(row, 0), self.height - 1)

    def make(self, b: Builder, turn: Index) -> None:
        firsts, nexts = b.mul(turn, self.height), b.mul(turn, self.count)
        with b.loop(0, self.height, independent=True) as row:
            self.firsts.store(b, _END, b.add(firsts, row))
        with b.loop(0, self.count) as step:
            item = b.sub(self.count - 1, step)
            first = b.add(firsts, self._row(b, item))
            self.nexts.store(b, self.firsts.load(b, first), b.add(nexts, item))
            self.firsts.store(b, item, first)

    @contextmanager
    def each(self, b: Builder, turn: Index, low: Index, high: Index) -> Iterator[list[Index]]:
        """A loop over the items at some rows."""
        with b.loop(b.max(b.sub(low, self.top), 0), b.min(b.sub(high, self.top), self.height)) as row:
            following = b.local(plan.INDEX, self.firsts.load_index(b, b.add(b.mul(turn, self.height), row)))
            with b.while_(lambda: b.compare("ne", b.load(following), _END)):
                item = b.load(following)
                b.store(self.nexts.load_index(b, b.add(b.mul(turn, self.count), item)), following)
                yield self._point(b, item)
