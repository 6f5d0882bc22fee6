"""Tiles in time on a GPU: how a block of threads holds one, and which is worth it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from localmath.dialects import law
from localmath.dialects.law import Options
from localmath.dialects.plan import GROUP
from localmath.passes.schedule.strategies import cost
from localmath.passes.schedule.tiles import BYTE_COST, Run, Tiling, depths
from localmath.sizes import typical_shape

_SHARED_BYTES = 48 << 10
"""What a block may declare."""
_MOST_ROWS = 16
_MOST_OPS = 1000
"""Of a thread in a round. Each of its rows has its own copy of the stages."""
_LAUNCH_COST = 400_000
"""About 2 us, in one multiprocessor's scalar operations."""


class Room(NamedTuple):
    """A tile with its margins, rounded up so that each of a block's threads has as many `rows` of one column."""

    shape: tuple[int, ...]
    rows: int

    @staticmethod
    def around(extents: Sequence[int], rounds: int, reach: Sequence[int]) -> Room:
        first, *last = (extent + 2 * rounds * far for extent, far in zip(extents, reach, strict=True))
        width = [1 << (columns - 1).bit_length() for columns in last]
        abreast = max(GROUP // math.prod(width), 1)
        return Room((-(-first // abreast) * abreast, *width), -(-first // abreast))

    def padded(self, reach: Sequence[int]) -> list[int]:
        """With what its outermost points read."""
        return [extent + 2 * far for extent, far in zip(self.shape, reach, strict=True)]


def fits(run: Run, extents: Sequence[int], rounds: int, options: Options) -> bool:
    room = Room.around(extents, rounds, run.reach)
    held = math.prod(room.padded(run.reach)) * sum(store.dtype.itemsize for store in run.held)
    is_small = held <= min(options.core_cache or _SHARED_BYTES, _SHARED_BYTES) - 1024 and room.rows <= _MOST_ROWS
    return is_small and math.prod(room.shape[1:]) <= GROUP and room.rows * _work(run) <= _MOST_OPS


def _work(run: Run) -> int:
    return sum(cost(stage.body.block) for stage in run.stages)


def best_tiling(run: Run, rounds: int | None, options: Options) -> Tiling | None:
    """By a model of one multiprocessor's time for a round. None if a launch for each stage is about as good."""
    shape, work, units = typical_shape(run.shape), _work(run), options.multiprocessors
    moved = sum(
        store.dtype.itemsize
        for stage, reads in zip(run.stages, run.reads, strict=True)
        for store in (*reads, *(port.store for port in law.ports_of(stage)))
    )
    tiled = sum(store.dtype.itemsize for store in (*run.fetched, *run.writers) if store not in run.hidden)
    byte = BYTE_COST if math.prod(shape) * tiled > options.cache // 2 else BYTE_COST / 2
    candidates = []
    for depth, extents in _tiles(run, rounds, options):
        waves = -(-math.prod(-(-whole // extent) for whole, extent in zip(shape, extents, strict=True)) // units)
        points = waves * math.prod(Room.around(extents, depth, run.reach).shape)
        candidates.append(Tiling(depth, extents, (_LAUNCH_COST + points * byte * tiled) / depth + points * work))
    best = min(candidates, key=lambda tiling: tiling.cost, default=None)
    if best and options.tile:
        return Tiling(best.rounds, best.extents, 0.0)
    plain = len(run.stages) * _LAUNCH_COST + math.prod(shape) / units * max(work, byte * moved)
    return best if best and best.cost < 0.75 * plain and math.prod(shape) * work >= options.grain else None


def _tiles(run: Run, rounds: int | None, options: Options) -> Iterator[tuple[int, tuple[int, ...]]]:
    """The rounds and extents of those that fill a room, and fit."""
    shape, choices = typical_shape(run.shape), depths(rounds)
    choices = [depth for depth in choices if depth <= max(options.tile or depth, choices[0])]
    for depth, rows, width in itertools.product(choices, (1, 2, 4, 8, 16), (32, 64, 128) if shape[1:] else (1,)):
        axes = zip((rows * GROUP // width, width), run.reach, shape, strict=False)
        extents = tuple(min(room - 2 * depth * far, whole, options.tile or whole) for room, far, whole in axes)
        if min(extents) >= 1 and fits(run, extents, depth, options):
            yield depth, extents
