"""The ends of a stay: `law.lodge` and `law.return`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from localmath.dialects.manifest import FAILURE, INTERRUPTED, OK
from localmath.passes.distribute.distribution import Staying
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.routing import Passage
from localmath.runtime.ranks.team import Team
from localmath.runtime.ranks.wire import Wire


class Lodgers:
    """One call. All that lasts between calls is in the arrays."""

    def __init__(self, team: Team, wire: Wire, staying: Staying, arrays: Sequence[Array]) -> None:
        self.team, self.wire, self.home = team, wire, staying.home
        self.count, self.items, self.residents, *carried = arrays
        self.sources, self.destinations = carried[: len(carried) // 2], carried[len(carried) // 2 :]

    def lodge(self) -> None:
        own = np.arange(*self.home.owned[0])
        self.wire.fill(self.count, 1, len(own))
        self.wire.fill(self.items, len(own), own)
        self.wire.fill(self.residents, len(own), True)
        for field, column in zip(self.sources, self.destinations, strict=True):
            self.wire.fill(column, len(own), self.wire.read(field)[self.home.local_index])

    def go_home(self) -> None:
        count = int(self.wire.read(self.count)[0])
        items, residents, *columns = (
            self.wire.read(x.head(count)) for x in (self.items, self.residents, *self.sources)
        )
        passage = Passage(self.team, self.wire, self.home, items, residents)
        for field, column in zip(self.destinations, columns, strict=True):
            with self.wire.writing(field) as elements:
                passage.push(column, elements)

    def leave(self) -> None:
        """It also runs after a failure. If that came before the stay, the list is still empty."""
        if self.wire.status[OK] or self.wire.status[FAILURE] != INTERRUPTED:  # else the job is about to be aborted
            self.go_home()
            self.wire.fill(self.count, 1, 0)
