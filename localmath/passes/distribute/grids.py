"""Block decomposition: each rank owns a box of every split space, and holds the box around what its items reach."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import SSAValue

from localmath.dialects import law
from localmath.dialects.facts import set_fact
from localmath.passes.analysis.sites import Axis, Box, StaticSite, is_proved, volume
from localmath.passes.distribute.accesses import Items, Path, Shape, Work
from localmath.passes.distribute.parts import Block, Window, best_slabs, even_cuts
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.writing import Writer
from localmath.passes.emit.builder import Index

Span = tuple[int, int]


def blocks_of(
    split: Sequence[Shape],
    rank: int,
    ranks: int,
    asked: Mapping[Shape, Sequence[int]],
    wishes: Sequence[tuple[Shape, set[int]]] = (),
) -> dict[Shape, Block]:
    """Spaces with as many axes are cut alike, so that staggered grids line up.

    `wishes` has the axes along which some stages would have a shape cut. The earlier ones count first.
    """
    slabs = {len(shape): best_slabs(shape, ranks) for shape in sorted(split, key=math.prod)}
    allowed: dict[int, set[int]] = {}
    for shape, axes in wishes:
        common = allowed.get(len(shape), axes) & axes
        if common and math.prod(shape[axis] for axis in common) >= ranks:
            allowed[len(shape)], cut = common, sorted(common)
            counts = dict(zip(cut, best_slabs([shape[axis] for axis in cut], ranks), strict=True))
            slabs[len(shape)] = tuple(counts.get(axis, 1) for axis in range(len(shape)))
    slabs |= {len(shape): tuple(counts) for shape, counts in asked.items()}
    return {shape: Block(rank, [*map(even_cuts, shape, slabs[len(shape)])]) for shape in split}


class Grids(Scheme):
    """A span may run past either end of its axis, and then wraps."""

    def __init__(self, blocks: dict[Shape, Block], works: Sequence[Work]) -> None:
        self.parts: dict[Shape, Block] = blocks
        self.boxes = {items: self._box(items, works) for items in dict.fromkeys(work.items for work in works)}
        held: dict[Shape, list[Box]] = {shape: [] for shape in blocks}
        for work in works:
            for path in dict.fromkeys([work.own, *work.paths.values()]):
                if path.shape in held and volume(image := self._image(work.items, path)):
                    held[path.shape].append(image)
        for shape, block in blocks.items():
            block.hold(held[shape])

    def describe(self) -> None:
        for shape, space in self.spaces.items():
            block = self.parts[shape]
            set_fact(space, "part", {"holds": [(w.low, w.high) for w in block.windows], "owns": block.local_box})

    def _box(self, items: Items, works: Sequence[Work]) -> Box:
        if items.paths is None:
            return items.box
        sites = [path.start for work in works if work.items == items for path in work.paths.values()]
        turning = [
            items.box[binder] == (0, extent) and items.shape in self.parts and _stays_on_axis(binder, items, sites)
            for binder, extent in enumerate(items.shape)
        ]
        if items.margins:
            spans = zip(self.parts[items.shape].owned, items.margins, items.box, items.periodic, strict=True)
            boxes = [
                tuple(
                    (low - margin, high + margin) if wraps else _clip((low - margin, high + margin), within)
                    for (low, high), margin, within, wraps in spans
                )
            ]
        else:
            boxes = [self._preimage(path.start, turning) for path in items.paths]
        if not (boxes := [box for box in boxes if volume(box)]):
            return tuple((0, 0) for _ in items.shape)
        hull = [(min(low for low, _ in spans), max(high for _, high in spans)) for spans in zip(*boxes, strict=True)]
        return tuple(
            (0, n) if high - low >= n else (low, high) for (low, high), n in zip(hull, items.shape, strict=True)
        )

    def _preimage(self, site: StaticSite, turning: Sequence[bool]) -> Box:
        """A box around the items whose site this rank owns."""
        box = list(site.box)
        for axis, (low, high), extent in zip(site.axes, self.parts[site.shape].owned, site.shape, strict=True):
            span = low - axis.offset, high - axis.offset
            if low == high or (axis.binder is None and not span[0] <= 0 < span[1]):
                return tuple((0, 0) for _ in box)
            if axis.binder is None:
                continue
            if axis.wraps and turning[axis.binder]:
                box[axis.binder] = span
            else:
                box[axis.binder] = (
                    _turns_within(span, extent, box[axis.binder]) if axis.wraps else _clip(span, box[axis.binder])
                )
        return tuple(box)

    def _image(self, items: Items, path: Path) -> Box:
        box, site = self.boxes[items], path.start
        if not volume(box):
            return tuple((0, 0) for _ in site.axes)

        def span(axis: Axis, extent: int) -> Span:
            low, high = (0, 1) if axis.binder is None else box[axis.binder]
            turns = axis.wraps or (axis.binder is not None and self._wraps(items, axis.binder))
            moved = low + axis.offset, high + axis.offset
            return moved if turns else _clip(moved, (0, extent))

        axes = enumerate(zip(site.axes, site.shape, strict=True))
        return tuple((0, extent) if k in path.along else span(axis, extent) for k, (axis, extent) in axes)

    def _wraps(self, items: Items, binder: int) -> bool:
        low, high = self.boxes[items][binder]
        return low < 0 or high > items.shape[binder]

    def _windows(self, shape: Shape) -> Sequence[Window]:
        return self.parts[shape].windows if shape in self.parts else [Window(0, extent, extent) for extent in shape]

    def _origin(self, items: Items, binder: int) -> int:
        """What a local coordinate lacks of the global one; modulo the window's length if the items wrap."""
        window, (low, _) = self._windows(items.shape)[binder], self.boxes[items][binder]
        return window.base if self._wraps(items, binder) else low - int(window.held_at(np.array(low)))

    def owner_map(self, shape: Shape) -> Callable[[np.ndarray], np.ndarray]:
        return self.parts[shape].owners_of

    def owner(self, b: Writer, space: law.SpaceOp, coordinates: Sequence[SSAValue]) -> SSAValue:
        """The inverse of `even_cuts`."""
        rank: Index = 0
        for x, extent, slabs in zip(coordinates, space.shape, self.parts[space.shape].slabs, strict=True):
            if slabs > 1:
                rank = b.add(b.mul(rank, slabs), b.div(b.add(b.mul(x, slabs), slabs - 1), extent))
        return b.number(rank)

    def place(self, b: Writer, space: law.SpaceOp, coordinates: Sequence[SSAValue]) -> tuple[SSAValue, SSAValue]:
        block, tests, local = self.parts[space.shape], [], []
        for x, (low, high), (start, _), n in zip(coordinates, block.owned, block.local_box, space.shape, strict=True):
            tests.append(b.compare("ult", b.sub(x, low), high - low) if high - low < n else None)
            local.append(b.add(b.min(b.max(x, low), high - 1), start - low) if low < high else 0)
        return b.all(*tests), b.at(self.spaces[space.shape], local)

    def reached(self, items: Items, path: Path | None) -> np.ndarray:
        if path is None:
            block = self.parts[items.shape]
            spans = zip(block.owned, items.margins, items.periodic, items.shape, strict=True)
            grown = [((low - margin, high + margin), wraps, n) for (low, high), margin, wraps, n in spans]
            box = tuple(span if wraps else _clip(span, (0, n)) for span, wraps, n in grown)
            held = [
                (window.low, window.high) if window.length < window.extent else span
                for window, span in zip(block.windows, box, strict=True)
            ]
            return block.outside(tuple(map(_clip, box, held)))
        return self.parts[path.shape].outside(self._image(items, path))

    def selection(self, items: Items) -> tuple[Box, np.ndarray | None]:
        """Items around the seam take the whole axis. Within margins the others do no harm, so none is left out."""
        windows, box, chosen = self._windows(items.shape), [], None
        if not volume(self.boxes[items]):
            return self.boxes[items], None
        for binder, (window, (low, high)) in enumerate(zip(windows, self.boxes[items], strict=True)):
            if not self._wraps(items, binder):
                box.append((low - self._origin(items, binder), high - self._origin(items, binder)))
                continue
            box.append((0, window.length))
            if not items.margins and high - low < window.length:
                chosen = np.ones([window.length for window in windows], bool) if chosen is None else chosen
                others = np.setdiff1d(np.arange(window.length), window.held_at(np.arange(low, high)))
                chosen[(slice(None),) * binder + (others,)] = False
        return tuple(box), chosen

    def binders(self, b: Writer, work: Work) -> Sequence[SSAValue]:
        items, found = work.items, []
        for binder, (local, window) in enumerate(zip(work.stage.binders, self._windows(items.shape), strict=True)):
            if self._wraps(items, binder) and window.seam is not None:
                beyond = b.add(local, window.extent - window.length)
                found.append(b.select(b.compare("slt", local, window.seam), local, beyond))
            else:
                found.append(b.number(b.add(local, self._origin(items, binder))))
        return found

    def site(self, b: Writer, work: Work, site: law.AtOp, is_own: bool) -> SSAValue:
        static, items = work.paths[site].start, work.items
        if is_own and static.shape == items.shape:  # as it is, even on a part that wraps
            return b.at(self.spaces[static.shape], work.stage.binders)
        coordinates, offsets, wrap = list[SSAValue](), list[int](), list[int]()
        # Only its lane shows that such a site exists. Wrapping it, which never happens, keeps it from being checked.
        by_lane = is_proved(site) and isinstance(site.coordinates[0].owner, law.LaneOp)
        for number, (axis, window) in enumerate(zip(static.axes, self.parts[static.shape].windows, strict=True)):
            if number in work.paths[site].along:
                coordinates.append(site.coordinates[number])
                offsets.append(site.offsets[number])
                wrap += [number] * (number in site.wrapped)
                continue
            origin = 0 if axis.binder is None else self._origin(items, axis.binder)
            coordinates.append(b.number(0) if axis.binder is None else work.stage.binders[axis.binder])
            offsets.append(origin + axis.offset - window.base)
            if window.seam is not None or (axis.wraps and window.length == window.extent) or by_lane:
                wrap.append(number)
        if not is_own and not any(offsets):  # an item may replace its write only to what is its own site
            coordinates[0] = b.binary(arith.AddiOp, coordinates[0], 0)
        return b.at(self.spaces[static.shape], coordinates, offsets, wrap)


def _stays_on_axis(binder: int, items: Items, sites: Sequence[StaticSite]) -> bool:
    """Whether a binder indexes only its own axis of its own shape, so that its items may lie around the seam."""
    uses = [(site.shape, number) for site in sites for number, axis in enumerate(site.axes) if axis.binder == binder]
    return all(use == (items.shape, binder) for use in uses)


def _clip(span: Span, within: Span) -> Span:
    low = max(span[0], within[0])
    return low, max(low, min(span[1], within[1]))


def _turns_within(span: Span, extent: int, within: Span) -> Span:
    """The hull of a span's copies, whole turns apart, that lie within another."""
    first, last = (within[0] - span[1]) // extent + 1, -((span[0] - within[1]) // extent) - 1
    return _clip((span[0] + first * extent, span[1] + last * extent), within) if first <= last else (0, 0)
