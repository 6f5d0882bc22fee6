"""Evenly spaced coordinates along one axis: what a slice picks, and what a stage or a footprint has for each axis."""

from __future__ import annotations

from dataclasses import dataclass

from localmath.sizes import Extent, at_most, greatest, is_static, same


@dataclass(frozen=True, eq=False)
class Span:
    """From `low` up to before `high`, or with a negative step from `high - 1` down to no less than `low`.

    At some values of the extents it may end before it begins.
    """

    low: Extent
    high: Extent
    step: int = 1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Span) and same(vars(self), vars(other))

    def __hash__(self) -> int:
        return hash((self.low, self.high, self.step))

    @property
    def first(self) -> Extent:
        return self.low if self.step > 0 else self.high - 1

    @property
    def count(self) -> Extent:
        return greatest((self.high - self.low + abs(self.step) - 1) // abs(self.step), 0)

    @property
    def is_tight(self) -> bool:
        """Whether it is proved to hold both its ends, unless it is empty."""
        return same((self.high - self.low - 1) % abs(self.step), 0)

    def tight(self, extent: Extent) -> Span:
        """The same coordinates on an axis, in the plainest form."""
        low, high, step = self.low, self.high, self.step
        if is_static((low, high, extent)) and high <= low:
            return Span(min(low, extent), min(low, extent))
        if step == 1:
            return self
        if isinstance(spare := (high - low - 1) % abs(step), int) and not at_most(high, low):
            low, high = (low, high - spare) if step > 0 else (low + spare, high)
        return Span(low, high, 1 if at_most(high - low, 1) else step)

    def values(self, below: int | None = None) -> range:
        """Of one that is static."""
        every = (
            range(self.low, self.high, self.step) if self.step > 0 else range(self.high - 1, self.low - 1, self.step)
        )
        if below is None:
            return every
        return range(self.low, min(self.high, below), self.step) if self.step > 0 else every


def inside_rim(extent: Extent, rim: int) -> Span:
    if not isinstance(extent, int):
        return Span(0, 0) if at_most(extent, 2 * rim) else Span(rim, extent - rim)
    return Span(rim, extent - rim).tight(extent)
