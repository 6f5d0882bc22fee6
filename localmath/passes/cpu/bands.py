"""The maps of a repeat as work on rows, the first axis of what they change, and how far each must trail the others."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects import arith, memref
from xdsl.ir import BlockArgument, Operation, SSAValue

from localmath.dialects import plan
from localmath.passes.emit.builder import as_index
from localmath.passes.emit.memory import Access, Elements
from localmath.passes.emit.slices import Slice, effects_in
from localmath.passes.kernels import shift_of
from localmath.sizes import Extent, at_most, same

Memory = plan.MemoryOp
FARTHEST = 8
"""Rows from an item's own to another that it touches."""


class Line(NamedTuple):
    """An index as `scale * base + offset`. Without a base it is the same for every item."""

    base: SSAValue | None
    scale: int
    offset: Extent

    def distance_to(self, other: Line) -> int | None:
        gap = other.offset - self.offset
        is_near = other.base is self.base and other.scale == self.scale and isinstance(gap, int)
        return gap if is_near and abs(gap) <= FARTHEST else None  # type: ignore[return-value]


def line_of(index: SSAValue) -> Line:
    op, number = index.owner, as_index(index)
    if isinstance(number, Extent):
        return Line(None, 1, number)
    if isinstance(op, arith.IndexCastOp):
        return line_of(op.input)
    if (shift := shift_of(op)) and shift.wrap is None:
        base, scale, offset = line_of(op.operands[0])  # type: ignore[union-attr]
        return Line(base, scale, offset + shift.offset)
    if isinstance(op, arith.AddiOp | arith.SubiOp | arith.MuliOp) and (right := line_of(op.rhs)).base is None:
        base, scale, offset = line_of(op.lhs)
        if not isinstance(op, arith.MuliOp):
            return Line(base, scale, offset + right.offset * (1 if isinstance(op, arith.AddiOp) else -1))
        if isinstance(right.offset, int) and 0 < right.offset <= FARTHEST:
            return Line(base, scale * right.offset if base else 1, offset * right.offset)
    return Line(index, 1, 0)


class Touch(NamedTuple):
    """`site` is empty if it is not known."""

    memory: Memory
    writes: bool
    site: Sequence[SSAValue] = ()


def touches(op: Operation) -> Iterator[Touch]:
    """Of the op itself, apart from those inside it."""
    if isinstance(op, plan.EmitOp) and isinstance(fold := op.to.owner, plan.FoldOp):
        cells = Elements.of(fold.cells)
        is_placed = same(op.shape, cells.shape) and len(op.site) == len(cells.shape)
        yield from (Touch(memory, True, op.site if is_placed else ()) for memory in _memories(fold))
    elif access := Access.of(op):
        is_placed = len(access.site) == access.memory.facts.rank
        yield Touch(access.memory, isinstance(op, memref.StoreOp), access.site if is_placed else ())
    elif not isinstance(op, memref.ReinterpretCastOp):
        yield from (Touch(memory, not isinstance(op, memref.LoadOp | plan.PrefetchOp)) for memory in _memories(op))


def _memories(op: Operation) -> Iterator[Memory]:
    for source in (value.owner for value in op.operands):
        if isinstance(source, memref.ReinterpretCastOp | memref.SubviewOp):
            yield from _memories(source)
        elif isinstance(source, Memory):
            yield source


@dataclass(eq=False)
class Band:
    """Some of a map's effects. An item is at the row `line`, and `reach` has the offsets of what it touches."""

    op: plan.MapOp
    line: Line
    effects: list[Operation] = field(default_factory=list)
    reach: set[tuple[Memory, bool, int]] = field(default_factory=set)
    lags: tuple[int, int] = (0, 0)
    """The rows by which it trails the first band of its round: going down the rows, and going up."""

    @property
    def axis(self) -> int | None:
        """The one of its map that gives the row."""
        base = self.line.base
        return base.index if isinstance(base, BlockArgument) and base.block is self.op.body.block else None

    @property
    def rows(self) -> tuple[Extent, Extent] | None:
        """None if each item computes its own."""
        base, scale, offset = self.line
        if base is None:
            return offset, offset + 1
        if self.axis is None:
            return None
        low, high = self.op.box[self.axis]
        return scale * low + offset, scale * (high - 1) + offset + 1

    def gaps_to(self, later: Band) -> list[int]:
        """From the row of a later band's item to those of the items here that it must wait for."""
        gaps = [b - a for x, p, a in self.reach for y, q, b in later.reach if x is y and (p or q)]
        if (own := self.rows) and (other := later.rows):
            return [gap for gap in gaps if not (at_most(other[1] + gap, own[0]) or at_most(own[1], other[0] + gap))]
        return gaps


def bands_of(op: plan.MapOp, changing: Collection[Memory]) -> list[Band] | None:
    """Several only where it writes to fixed rows that lie apart. None unless each item keeps to a few rows."""
    bands: list[Band] = []
    for effect in effects_in(op.body.block):
        found = [touch for inner in Slice(op.body.block, [effect]).ops for touch in touches(inner)]
        found = sorted((touch for touch in found if touch.memory in changing), key=lambda touch: not touch.writes)
        if not all(touch.site for touch in found):
            return None
        lines = [line_of(touch.site[0]) for touch in found]
        own = lines[0] if lines else Line(None, 1, 0)
        band = next((band for band in bands if band.line.distance_to(own) is not None), None)
        if band is None:
            bands.append(band := Band(op, own))
        band.effects.append(effect)
        for touch, line in zip(found, lines, strict=True):
            # Two items of a fold keep their order only if they are at the same row.
            if (gap := band.line.distance_to(line)) is None or (
                gap and touch.writes and isinstance(effect, plan.EmitOp)
            ):
                return None
            band.reach.add((touch.memory, touch.writes, gap))
    if len(bands) > 1 and not _are_separate(bands):
        return None
    return bands if all(band.rows or _is_known_early(band, changing) for band in bands) else None


def _are_separate(bands: Sequence[Band]) -> bool:
    """Whether an item may be cut into these: none is a fold's, and none touches a row that another writes."""
    if any(band.line.base or any(isinstance(op, plan.EmitOp) for op in band.effects) for band in bands):
        return False
    return not any(first.gaps_to(second) for first in bands for second in bands if first is not second)


def _is_known_early(band: Band, changing: Collection[Memory]) -> bool:
    """Whether an item can tell its row before it is that row's turn."""
    base, body = band.line.base, band.op.body.block
    if base is None or not isinstance(base.owner, Operation) or base.owner.parent is not body:
        return False
    return not any(touch.memory in changing for op in Slice(body, [base.owner]).ops for touch in touches(op))


def set_lags(bands: Sequence[Band]) -> tuple[int, int]:
    """Gives the rows by which each round trails the one before, going down and going up."""
    gaps = [(first, second, gap) for first in bands for second in bands for gap in {*first.gaps_to(second)}]
    for position, band in enumerate(bands):
        earlier = [(first.lags, gap) for first, second, gap in gaps if second is band and first in bands[:position]]
        down, up = ([0, *(lags[side] + sign * gap for lags, gap in earlier)] for side, sign in enumerate((1, -1)))
        band.lags = max(down), max(up)
    down, up = (
        [0, *(a.lags[side] + sign * gap - b.lags[side] for a, b, gap in gaps)] for side, sign in enumerate((1, -1))
    )
    return max(down), max(up)
