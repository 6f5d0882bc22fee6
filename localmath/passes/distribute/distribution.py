"""What law-distribute leaves beside the IR, because it is as long as the mesh: routes, tables, and who holds what."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from localmath.passes.distribute.parts import Part, Route


@dataclass(frozen=True)
class Fetch:
    """One field of a transfer. The owners find its sites in their own `source`."""

    name: str
    source: Part
    route: Route


@dataclass(frozen=True)
class Agreement:
    """A stage that can fail on some ranks only. `once` if its checks depend on nothing that changes."""

    domain: Part | None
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
    agreements: list[Agreement] = field(default_factory=list)
    owners: dict[tuple[int, ...], int] = field(default_factory=dict)
    """A checksum of each mesh space's owners, on which all ranks must agree."""

    def add(self, *fetches: Fetch) -> int:
        self.transfers.append(list(fetches))
        return len(self.transfers) - 1
