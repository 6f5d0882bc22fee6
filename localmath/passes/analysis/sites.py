"""Sites that are a static function of the item."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.ir import Operation, SSAValue

from localmath.dialects import law, limits
from localmath.dialects.scalars import constant_value
from localmath.passes.analysis import topology
from localmath.passes.analysis.forms import form_of
from localmath.sizes import (
    Extent,
    Shape,
    at_most,
    bounds,
    greatest,
    is_static,
    least,
    same,
)

Box = tuple[tuple[Extent, Extent], ...]
"""An axis may end before it begins, and is then empty."""


def is_proved(op: Operation) -> bool:
    """Whether law-footprint found that the op cannot fail."""
    return "proved" in op.attributes


def volume(box: Box) -> Extent:
    return math.prod(greatest(0, high - low) for low, high in box)


def items_of(stage: law.StageOp) -> Extent:
    return math.prod(span.count for span in stage.spans)


def is_whole(box: Box, shape: Shape) -> bool:
    """Whether a box in a space is proved to be all of it."""
    return same(box, tuple((0, extent) for extent in shape)) or same(volume(box), math.prod(shape))


def premises(box: Box) -> list[Extent]:
    """What is not negative wherever an item of the box runs."""
    return [high - low - 1 for low, high in box if not is_static((low, high))]


def is_empty(box: Box) -> bool:
    """Whether that is proved."""
    return any(at_most(high, low) for low, high in box)


def meets_shifted(box: Box, offsets: Sequence[int], periodic: Sequence[bool]) -> bool:
    """Whether an item of a box may find another one at these offsets."""
    axes = zip(box, offsets, periodic, strict=True)
    return any(offsets) and not any(step and not wraps and at_most(b - a, abs(step)) for (a, b), step, wraps in axes)


@dataclass(frozen=True)
class Axis:
    """One coordinate: `scale` times a binder (None: zero) plus an offset, which `wraps` if it can leave the extent."""

    binder: int | None
    offset: int
    wraps: bool = False
    scale: int = 1


@dataclass(frozen=True)
class StaticSite:
    """Where the items of `box` go in a space of `shape`. What it says of them is proved for all extents."""

    axes: tuple[Axis, ...]
    shape: tuple[int, ...]
    box: Box
    skips: bool = False
    """Whether the stage has a step, and leaves out some of the box."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StaticSite) and same(vars(self), vars(other))

    @property
    def image(self) -> Box:
        """The box around the sites, before any wrap or check."""
        spans = [(0, 1) if axis.binder is None else self.box[axis.binder] for axis in self.axes]
        ends = (
            [axis.scale * x + axis.offset for x in (low, high - 1)]
            for axis, (low, high) in zip(self.axes, spans, strict=True)
        )
        return tuple((a, b + 1) if axis.scale > 0 else (b, a + 1) for axis, (a, b) in zip(self.axes, ends, strict=True))

    @property
    def is_inside(self) -> bool:
        axes = zip(self.axes, self.image, self.shape, strict=True)
        return all(
            at_most(1 if axis.wraps else high, extent, premises(self.box))
            and (axis.wraps or at_most(0, low, premises(self.box)))
            for axis, (low, high), extent in axes
        )

    @property
    def is_injective(self) -> bool:
        axes = zip(self.axes, self.image, self.shape, strict=True)
        told = {axis.binder for axis, (low, high), extent in axes if not axis.wraps or at_most(high - low, extent)}
        return all(binder in told or at_most(high - low, 1) for binder, (low, high) in enumerate(self.box))

    @property
    def is_stencil(self) -> bool:
        """Whether each coordinate is the binder of its own axis, plus a static offset."""
        is_plain = all(axis.scale == 1 for axis in self.axes) and is_static(self.offsets)
        return is_plain and [axis.binder for axis in self.axes] == list(range(len(self.box)))

    @property
    def offsets(self) -> tuple[int, ...]:
        return tuple(axis.offset for axis in self.axes)

    @property
    def is_own(self) -> bool:
        return self.is_stencil and not any(axis.offset or axis.wraps for axis in self.axes)

    @property
    def reach(self) -> Box:
        """A box that holds every site inside the space."""
        axes = zip(self.axes, self.image, self.shape, strict=True)
        return tuple((0, n) if axis.wraps else (greatest(low, 0), least(high, n)) for axis, (low, high), n in axes)

    @property
    def fills_reach(self) -> bool:
        binders = [axis.binder for axis in self.axes if axis.binder is not None]
        axes = zip(self.axes, self.image, self.shape, strict=True)
        whole_turns = all(not axis.wraps or at_most(extent, high - low) for axis, (low, high), extent in axes)
        # An axis that may be empty must empty the reach too.
        runs = not is_empty(self.box) and all(
            k in binders or at_most(low + 1, high) for k, (low, high) in enumerate(self.box)
        )
        is_dense = not self.skips and all(abs(axis.scale) == 1 for axis in self.axes)
        return runs and is_dense and whole_turns and len(set(binders)) == len(binders)

    @property
    def covers(self) -> bool:
        return self.fills_reach and is_whole(self.reach, self.shape)


def own_site(stage: law.StageOp) -> StaticSite:
    return _site_in(stage, [Axis(axis, 0) for axis in range(len(stage.binders))], stage.domain.shape)


def _site_in(stage: law.StageOp, axes: Sequence[Axis], shape: Shape) -> StaticSite:
    return StaticSite(tuple(axes), shape, stage.box, stage.is_stepped and any(abs(step) > 1 for step in stage.steps))


def static_site(site: law.AtOp, ignored: Collection[int] = ()) -> StaticSite | None:
    """The coordinates that are `ignored` count as zero."""
    stage = law.stage_of(site)
    if same(site.place.size, 0):
        return None
    axes, wrapped = _lane_axes(site) or (_direct_axes(site, stage, ignored), site.wrapped)
    if axes is None or any(axes[k].scale != 1 or not is_static([axes[k].offset]) for k in wrapped):
        return None
    plain = _site_in(stage, axes, site.shape)
    for k in wrapped:
        (low, high), extent = plain.image[k], site.shape[k]
        turns = (low + high - 1) // 2 // extent * extent if is_static((low, high, extent)) else 0
        axes[k] = Axis(
            axes[k].binder,
            axes[k].offset - turns,
            not (at_most(turns, low) and at_most(high, turns + extent, premises(stage.box))),
        )
    return _site_in(stage, axes, site.shape)


def _direct_axes(site: law.AtOp, stage: law.StageOp, ignored: Collection[int]) -> list[Axis] | None:
    binders: dict[SSAValue, int] = {binder: axis for axis, binder in enumerate(stage.binders)}
    if site.is_own and same(site.shape, stage.domain.shape):
        return list(own_site(stage).axes)
    axes = []
    for number, (coordinate, offset) in enumerate(zip(site.coordinates, site.offsets, strict=True)):
        if number in ignored:
            axes.append(Axis(None, 0))
            continue
        form = form_of(coordinate)
        (base, scale), *others = form.terms.items() or [(None, 1)]
        if others or (base is not None and base not in binders) or not is_static([scale]):
            return None
        if max(abs(scale), *map(abs, bounds(form.constant))) > limits.ITEMS:
            return None
        axes.append(Axis(None if base is None else binders[base], offset + form.constant, scale=scale))
    if len(axes) == len(site.shape):
        return axes
    if (
        axes[0].binder is not None
        or site.wrapped
        or not is_static((*site.shape, axes[0].offset))
        or not 0 <= axes[0].offset < site.place.size
    ):
        return None
    return [Axis(None, int(coordinate)) for coordinate in np.unravel_index(axes[0].offset, site.shape)]


def _lane_axes(site: law.AtOp) -> tuple[list[Axis], tuple[int, ...]] | None:
    """A present lane of a stencil relation is its item's site plus an offset."""
    lane = site.coordinates[0].owner
    if not isinstance(lane, law.LaneOp) or len(site.coordinates) != 1 or any(site.offsets) or site.wrapped:
        return None
    form, number = topology.stencil(lane.relation), constant_value(lane.lane)
    if form is None or number is None or not 0 <= number < lane.relation.degree or not is_proved(site):
        return None
    start = lane.site.owner
    assert isinstance(start, law.AtOp)
    if isinstance(start.coordinates[0].owner, law.LaneOp) or not same(site.shape, lane.relation.codomain.shape):
        return None
    base = static_site(start)
    if base is None or any(axis.wraps for axis in base.axes):
        return None
    offsets = form[0][int(number)]
    return [replace(axis, offset=axis.offset + step) for axis, step in zip(base.axes, offsets, strict=True)], form[1]


def site_of(op: law.ReadOp | law.PublishOp) -> StaticSite | None:
    site = op.site and op.site.owner
    return static_site(site) if isinstance(site, law.AtOp) else None
