"""What one rank holds of a split space: the sites that it owns, and ghosts of others' sites, in global order.

A *site* is a flat index in the whole space, and a *place* is one in the rank's part.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from localmath.passes.analysis.sites import Box
from localmath.passes.analysis.writes import subtract


def begins_run(numbers: np.ndarray) -> np.ndarray:
    """Which are the first of a run of equal ones."""
    return np.append(True, numbers[1:] != numbers[:-1])[: len(numbers)]


def distinct(numbers: np.ndarray) -> np.ndarray:
    """As `np.unique`, whose hashing is many times slower on millions of indices."""
    numbers = np.sort(numbers)
    return numbers[begins_run(numbers)]


@dataclass(frozen=True)
class Route:
    """What a rank fetches: each site from its owner, into a place. With `lengths` each begins a run along a row."""

    sites: np.ndarray
    owners: np.ndarray
    places: np.ndarray
    lengths: np.ndarray | None = None


def counting_from(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """So many consecutive numbers from each of the firsts."""
    return np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def route_of_ranges(
    source: Part,
    owners_of: Callable[[np.ndarray], np.ndarray],
    firsts: np.ndarray | Sequence[int],
    ends: np.ndarray | Sequence[int],
    places_of: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Route:
    """For ranges of sites. Those of blocks are cut into runs, which each lie in one row of one block."""
    firsts, ends = np.asarray(firsts, np.int64), np.minimum(np.asarray(ends, np.int64), math.prod(source.shape))
    firsts, ends = firsts[firsts < ends], ends[firsts < ends]
    if not isinstance(source, Block):
        sites = counting_from(firsts, ends - firsts)
        return Route(sites, owners_of(sites), places_of(sites))
    cuts, width = distinct(np.array(source.cuts[-1]))[:-1], source.shape[-1]
    low, high = (x // width * len(cuts) + cuts.searchsorted(x % width, "right") - 1 for x in (firsts, ends - 1))
    pieces = counting_from(low, high + 1 - low)
    begins, stops = (k // len(cuts) * width + cuts[k % len(cuts)] for k in (pieces, pieces + 1))
    sites = np.maximum(begins, np.repeat(firsts, high + 1 - low))
    lengths = np.minimum(stops, np.repeat(ends, high + 1 - low)) - sites
    return Route(sites, owners_of(sites), places_of(sites), lengths)


class Part(ABC):
    rank: int
    shape: tuple[int, ...]
    local_shape: tuple[int, ...]

    @property
    @abstractmethod
    def index(self) -> tuple:
        """Selects what the rank owns from an array on the whole space."""

    @property
    @abstractmethod
    def local_index(self) -> tuple:
        """Selects the same from an array on the part."""

    @property
    @abstractmethod
    def owned_shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def sites_at(self, places: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def places_of(self, sites: np.ndarray) -> np.ndarray:
        """Of sites that it holds; as is `owners_of`."""

    @abstractmethod
    def owners_of(self, sites: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def ghosts(self) -> Route: ...

    @abstractmethod
    def index_within(self, box: Box) -> tuple:
        """Selects from an array on the part what the rank owns of a box."""

    @abstractmethod
    def sites_within(self, box: Box | None = None) -> np.ndarray:
        """Of the same, in the same order. None is the whole space."""

    def route(self, sites: np.ndarray) -> Route:
        """For those of the sites that other ranks own."""
        sites = distinct(sites)
        owners = self.owners_of(sites)
        foreign = owners != self.rank
        return Route(sites[foreign], owners[foreign], self.places_of(sites[foreign]))


@dataclass(frozen=True)
class Window:
    """The coordinates `low..high` of an axis, which may run past either end and so wrap. They are held in order."""

    low: int
    high: int
    extent: int

    @staticmethod
    def around(spans: Sequence[tuple[int, int]], extent: int) -> Window:
        low, high = min(low for low, _ in spans), max(high for _, high in spans)
        return Window(0, extent, extent) if high - low >= extent else Window(low, high, extent)

    @property
    def length(self) -> int:
        return self.high - self.low

    @property
    def seam(self) -> int | None:
        """If it wraps: how many of its coordinates lie at the start of the axis. The others lie at the end."""
        return self.high if self.low < 0 else self.high - self.extent if self.high > self.extent else None

    @property
    def base(self) -> int:
        """Coordinate x, counted as `low` and `high` are, is held at `(x - base) % length`."""
        return 0 if self.low < 0 else self.extent if self.high > self.extent else self.low

    def held_at(self, coordinates: np.ndarray) -> np.ndarray:
        return ((coordinates - self.low) % self.extent + self.low - self.base) % self.length

    def coordinates_at(self, positions: np.ndarray) -> np.ndarray:
        return ((positions + self.base - self.low) % self.length + self.low) % self.extent


@dataclass
class Block(Part):
    """A box of a grid. `cuts` has, for each axis, where each slab of ranks starts, and the end."""

    rank: int
    cuts: Sequence[Sequence[int]]
    windows: Sequence[Window] = ()

    def __post_init__(self) -> None:
        self.shape = tuple(cuts[-1] for cuts in self.cuts)
        self.slabs = tuple(len(cuts) - 1 for cuts in self.cuts)
        position = map(int, np.unravel_index(self.rank, self.slabs))
        self.owned: Box = tuple((cuts[k], cuts[k + 1]) for cuts, k in zip(self.cuts, position, strict=True))
        self.hold([])

    def hold(self, boxes: Sequence[Box]) -> None:
        """A rank that owns nothing still holds a site, so that no space is empty."""
        own = [
            (min(low, n - 1), max(high, min(low + 1, n))) for (low, high), n in zip(self.owned, self.shape, strict=True)
        ]
        self.windows = [Window.around(spans, n) for n, *spans in zip(self.shape, own, *boxes, strict=True)]  # type: ignore[misc]
        self.local_shape = tuple(window.length for window in self.windows)

    @property
    def local_box(self) -> Box:
        starts = [int(window.held_at(np.array(low))) for window, (low, _) in zip(self.windows, self.owned, strict=True)]
        return tuple((start, start + size) for start, size in zip(starts, self.owned_shape, strict=True))

    @property
    def index(self) -> tuple:
        return tuple(slice(*span) for span in self.owned)

    @property
    def local_index(self) -> tuple:
        return tuple(slice(*span) for span in self.local_box)

    @property
    def owned_shape(self) -> tuple[int, ...]:
        return tuple(high - low for low, high in self.owned)

    def sites_at(self, places: np.ndarray) -> np.ndarray:
        axes = zip(self.windows, np.unravel_index(places, self.local_shape), strict=True)
        return np.ravel_multi_index([window.coordinates_at(positions) for window, positions in axes], self.shape)

    @property
    def runs(self) -> list[int] | None:
        """Where each rank's sites start, and the end, if only the first axis is cut."""
        return (
            [cut * math.prod(self.shape[1:]) for cut in self.cuts[0]] if max(self.slabs[1:], default=1) == 1 else None
        )

    def places_of(self, sites: np.ndarray) -> np.ndarray:
        axes = zip(self.windows, np.unravel_index(sites, self.shape), strict=True)
        return np.ravel_multi_index([window.held_at(coordinates) for window, coordinates in axes], self.local_shape)

    def owners_of(self, sites: np.ndarray) -> np.ndarray:
        axes = zip(self.cuts, np.unravel_index(sites, self.shape), strict=True)
        return np.ravel_multi_index([np.searchsorted(cuts, x, "right") - 1 for cuts, x in axes], self.slabs)

    def outside(self, box: Box) -> np.ndarray:
        """The sites of a box, which may wrap, without most of those that the rank owns."""
        pieces = [np.ix_(*(np.arange(*span) for span in piece)) for piece in subtract(box, self.owned)]
        sites = [np.ravel_multi_index(piece, self.shape, mode="wrap").ravel() for piece in pieces]
        return np.concatenate([np.zeros(0, np.intp), *sites])

    def ghosts(self) -> Route:
        return self.route(self.outside(tuple((window.low, window.high) for window in self.windows)))

    def _owned_of(self, box: Box) -> Box:
        return tuple((max(a, c), max(a, c, min(b, d))) for (a, b), (c, d) in zip(self.owned, box, strict=True))

    def index_within(self, box: Box) -> tuple:
        axes = zip(self._owned_of(box), self.local_box, self.owned, strict=True)
        return tuple(slice(low + start - first, high + start - first) for (low, high), (start, _), (first, _) in axes)

    def sites_within(self, box: Box | None = None) -> np.ndarray:
        spans = self._owned_of(box or self.owned)
        return np.ravel_multi_index(np.ix_(*(np.arange(*span) for span in spans)), self.shape).ravel()


@dataclass
class Listing(Part):
    """Any sites of a space, in ascending order on one axis, each with its owner."""

    rank: int
    shape: tuple[int, ...]
    sites: np.ndarray
    owners: np.ndarray

    def __post_init__(self) -> None:
        self.local_shape = self.sites.shape

    @property
    def index(self) -> tuple:
        return np.unravel_index(self.sites[self.local_index], self.shape)

    @property
    def local_index(self) -> tuple:
        return np.nonzero(self.owners == self.rank)

    @property
    def owned_shape(self) -> tuple[int, ...]:
        return (int(np.count_nonzero(self.owners == self.rank)),)

    def sites_at(self, places: np.ndarray) -> np.ndarray:
        return self.sites[places]

    def places_of(self, sites: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.sites, sites)

    def owners_of(self, sites: np.ndarray) -> np.ndarray:
        return self.owners[self.places_of(sites)]

    def ghosts(self) -> Route:
        return self.route(self.sites)

    def index_within(self, box: Box) -> tuple:
        inside = [(low <= x) & (x < high) for x, (low, high) in zip(self.index, box, strict=True)]
        return (self.local_index[0][np.logical_and.reduce(inside)],)

    def sites_within(self, box: Box | None = None) -> np.ndarray:
        return self.sites[self.index_within(box) if box else self.local_index]


def even_cuts(extent: int, slabs: int) -> list[int]:
    return [extent * k // slabs for k in range(slabs + 1)]


def best_slabs(shape: Sequence[int], ranks: int) -> tuple[int, ...]:
    """The ranks along each axis that give the smallest block, and then the least surface. Ties cut the outer axes."""

    def factorings(count: int, axes: int) -> list[tuple[int, ...]]:
        if axes == 1:
            return [(count,)]
        divisors = [divisor for divisor in range(count, 0, -1) if count % divisor == 0]
        return [(divisor, *rest) for divisor in divisors for rest in factorings(count // divisor, axes - 1)]

    def badness(slabs: Sequence[int]) -> tuple[int, int]:
        busy = math.prod(map(min, slabs, shape))
        return -busy, sum(
            (count - 1) * (math.prod(shape) // extent) for count, extent in zip(slabs, shape, strict=True)
        )

    return min(factorings(ranks, len(shape)), key=badness)
