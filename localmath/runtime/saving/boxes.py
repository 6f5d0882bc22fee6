"""Boxes of an array: a low and a high end on each axis."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

Box = Sequence[Sequence[int]]


def whole(shape: Sequence[int]) -> Box:
    return tuple((0, extent) for extent in shape)


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(max(high - low, 0) for low, high in box)


def volume(box: Box) -> int:
    return math.prod(shape_of(box))


def common(first: Box, second: Box) -> Box:
    return tuple((max(a[0], b[0]), min(a[1], b[1])) for a, b in zip(first, second, strict=True))


def within(inner: Box, outer: Box) -> tuple[slice, ...]:
    """The index of one box in an array that holds the other."""
    return tuple(slice(low - origin, high - origin) for (low, high), (origin, _) in zip(inner, outer, strict=True))


def tiles(box: Box, most: int) -> Iterator[Box]:
    """Consecutive stretches of a box in row-major order, each of at most so many entries."""
    shape = shape_of(box)
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    step, (low, high) = most // math.prod(shape[axis + 1 :]), box[axis]
    for leading in itertools.product(*(range(*ends) for ends in box[:axis])):
        for start in range(low, high, step):
            yield (*((k, k + 1) for k in leading), (start, min(start + step, high)), *box[axis + 1 :])
