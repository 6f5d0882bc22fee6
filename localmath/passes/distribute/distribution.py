"""What law-distribute leaves beside the IR, because it is as long as the mesh: routes, tables, and who holds what."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from localmath.passes.distribute.parts import Block, Part, Route


@dataclass(frozen=True)
class Fetch:
    """One field of a transfer. The owners find its sites in their own `source`."""

    name: str
    source: Part
    route: Route


@dataclass(frozen=True)
class Paging:
    """Of a `law.fetch`. `owners_of` takes any sites, and is collective."""

    source: Part
    owners_of: Callable[[np.ndarray], np.ndarray]
    page: int


@dataclass(frozen=True)
class Visiting:
    """Of a `law.visit`: the places of the rank's own items in its part, and their global numbers."""

    places: np.ndarray
    items: np.ndarray


@dataclass(frozen=True, eq=False)
class Shifting:
    """A grid whose writes the ranks fold in other blocks than they own. None may be larger than the `room`."""

    grid: Block
    room: tuple[int, ...]


@dataclass(frozen=True)
class Shift:
    """Of a `law.shift`."""

    shifting: Shifting
    back: bool


SPOT_BITS = 43
"""A *seat* has a rank, above as many bits of a site that the item writes there. Both count from one; 0 is none."""


@dataclass(frozen=True)
class Staying:
    """Of the transfers of a stay. `moves` if residents may move at this one, which then weighs the ranks' loads."""

    home: Block
    moves: bool = False
    shifting: Shifting | None = None


@dataclass(frozen=True)
class Touring:
    """Of a `law.tour`. A record's `component` names an item. The first `joins` pairs are for the records."""

    home: Block
    listing: Block
    component: int
    joins: int


@dataclass
class Dealt:
    """A split collection: the names of its fields by their roles, and the owners of those that are split."""

    fields: dict[str, str]
    page: int
    owners_of: dict[str, Callable[[np.ndarray], np.ndarray]] = field(default_factory=dict)


@dataclass(frozen=True)
class Dealing:
    """Of a `law.deal`: the role of each of its fields. `is_once` if no item appends twice."""

    dealt: Dealt
    roles: tuple[str, ...]
    keeps: bool
    is_once: bool


Live = Paging | Visiting | Staying | Shift | Touring | Dealing


@dataclass(frozen=True)
class Agreement:
    """A stage that can fail on some ranks only. `once` if its checks depend on nothing that changes.

    Its items are those of a part, or of the `law.visit`, `law.lodge` or `law.tour` with some number, or else global.
    """

    domain: Part | int | None
    destinations: dict[str, Part]
    once: bool


@dataclass
class Distribution:
    """Transfers and agreements are listed by their numbers in the IR. A gather has no routes."""

    parts: dict[str, Part] = field(default_factory=dict)
    """For each of the law's split fields."""
    tables: dict[str, np.ndarray] = field(default_factory=dict)
    """The endpoints of each relation that the pass has added."""
    replaced: set[str] = field(default_factory=set)
    """The stored relations that those were made from."""
    transfers: list[list[Fetch]] = field(default_factory=list)
    live: dict[int, Live] = field(default_factory=dict)
    """The transfers whose routes are found as the law runs."""
    copies: dict[str, str] = field(default_factory=dict)
    """The field that each copy stands for."""
    collections: dict[str, Dealt] = field(default_factory=dict)
    stages: list[dict[str, object]] = field(default_factory=list)
    """How each of the law's stages runs, for `lm.inspect`."""
    agreements: list[Agreement] = field(default_factory=list)

    def add(self, *fetches: Fetch) -> int:
        self.transfers.append(list(fetches))
        return len(self.transfers) - 1

    def add_live(self, transfer: Live) -> int:
        self.live[number := self.add()] = transfer
        return number
