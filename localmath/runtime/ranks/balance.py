"""`law.shift`, and the choice of the cuts that give each rank as many particles."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

import numpy as np

from localmath.dialects import law
from localmath.passes.distribute.distribution import Fetch, Shifting
from localmath.passes.distribute.parts import Block, Window, route_of_ranges
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.routing import Rerouted
from localmath.runtime.ranks.team import Team
from localmath.runtime.ranks.wire import Wire

LEEWAY, FEWEST = 1.05, 512
"""New cuts must relieve the busiest rank by this factor, and of this many particles."""
_BINS = 4096
_LONGEST_PAUSE = 256


class Balance:
    """Every rank comes to the same cuts. They last from one execution to the next."""

    def __init__(self, team: Team, wire: Wire, shifting: Shifting) -> None:
        self.team, self.wire, self.grid, self.room = team, wire, shifting.grid, shifting.room
        self.block = self.chosen = self._block(self.grid.cuts)
        self.loads = np.zeros(0, np.int64)
        """Of the ranks, when they were last weighed."""
        self._pause = 0
        self._routes: dict[law.Transfer, Rerouted] = {}

    def _block(self, cuts: Sequence[Sequence[int]]) -> Block:
        block = Block(self.team.rank, cuts)
        firsts = [min(low, n - room) for (low, _), n, room in zip(block.owned, block.shape, self.room, strict=True)]
        block.windows = [Window(x, x + room, n) for x, n, room in zip(firsts, block.shape, self.room, strict=True)]
        block.local_shape = self.room
        return block

    def _summed(self, counts: np.ndarray) -> np.ndarray:
        self.team.comm.Allreduce(self.team.mpi.IN_PLACE, counts)
        self.wire.count(collectives=1)
        return counts

    @staticmethod
    def margins() -> tuple[int, int]:
        """By how many percent and items the busiest rank must pass the mean, for `weigh` to be called."""
        return round(100 * LEEWAY**2), FEWEST

    def weigh(self, spots: np.ndarray) -> int:
        """From a site that each resident writes. Gives the rounds until the next attempt, more after each vain one."""
        grid = self.grid
        cuts = map(self._cuts_along, np.unravel_index(spots, grid.shape), grid.shape, grid.slabs, self.room)
        blocks = self.block, self._block([*cuts])
        loads = np.stack([np.bincount(block.owners_of(spots), minlength=self.team.size) for block in blocks])
        now, then = self._summed(loads).max(axis=1)
        gains = bool(now > max(LEEWAY * then, then + FEWEST))
        self.chosen, self.loads = blocks[gains], loads[int(gains)]
        self._pause = 2 if gains else min(2 * self._pause + 2, _LONGEST_PAUSE)
        return self._pause

    def _cuts_along(self, coordinates: np.ndarray, extent: int, slabs: int, room: int) -> list[int]:
        """The fullest slab is as light as it can be, and none is wider than the room."""
        if slabs == 1:
            return [0, extent]
        width = max(extent // max(_BINS, 64 * slabs), 1)
        counts = np.bincount(coordinates // width, minlength=-(-extent // width))
        before = np.append(0, self._summed(counts).cumsum())

        def filled(load: int) -> list[int]:
            bins = [0]
            for _ in range(slabs):
                furthest = int(before.searchsorted(before[bins[-1]] + load, "right")) - 1
                bins.append(min(furthest, len(counts) if room == extent else bins[-1] + room // width))
            return [min(width * each, extent) for each in bins]

        return filled(bisect.bisect_left(range(before[-1]), True, key=lambda load: filled(load)[-1] == extent))

    def shift(self, op: law.Transfer, back: bool, arrays: Sequence[Array]) -> None:
        """The chosen cuts take over once the blocks are back, and so before the next survey."""
        if op not in self._routes:
            source, taker = (self.block, self.grid) if back else (self.grid, self.block)
            *rows, (low, high) = taker.owned
            firsts = taker.sites_within((*rows, (low, low + 1)))
            route = route_of_ranges(source, source.owners_of, firsts, firsts + (high - low), taker.places_of)
            self._routes[op] = Rerouted(self.team, self.wire, Fetch("", source, route), op)
        self._routes[op].move(arrays)
        if back and self.chosen is not self.block:
            self.block = self.chosen
            self._routes.clear()
            with self.wire.writing(arrays[0]) as distances:
                for row, cuts, even in zip(distances, self.block.cuts, self.grid.cuts, strict=True):
                    row[: len(cuts)] = np.subtract(cuts, even)

    def described(self) -> dict[str, object]:
        return {"cuts": [[*cuts] for cuts in self.block.cuts], "items": self.loads.tolist()}
