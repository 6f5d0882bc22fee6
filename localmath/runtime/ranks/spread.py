"""The rows that the ranks give of a field or of a table, put in a directory where each can find those that it needs."""

from __future__ import annotations

import numpy as np

from localmath.frontend.errors import refusal
from localmath.passes.distribute.directory import Directory
from localmath.runtime.binding.kinds import Part, Piece
from localmath.runtime.ranks.team import Team


def own_run(team: Team, whole: np.ndarray) -> np.ndarray:
    """What this rank keeps of an array that all of them have."""
    directory = Directory(team, len(whole))
    return whole[directory.low : directory.high]


class Spread:
    """It is all collective. Several ranks may give a row, as on the edge of their blocks, if they give the same."""

    def __init__(self, team: Team, piece: Piece, name: str) -> None:
        self.team, self.directory = team, Directory(team, piece.size)
        parts = sorted(piece.rows, key=str)
        team.note(repr(parts).encode())
        team.meet(f"tables of {name}")
        columns = [self._alike(piece.rows[part]) for part in parts]
        positions, givers, *columns = self.directory.send(piece.items, np.full(len(piece.items), team.rank), *columns)
        firsts = np.full(len(self.directory), len(positions))
        np.minimum.at(firsts, positions, np.arange(len(positions)))
        for position in np.flatnonzero(firsts == len(positions))[:1].tolist():
            hint = "between them the ranks give every row, and `at` has the items' numbers in the whole space"
            raise refusal("storage", f"no rank gives a row of {name}", item=self.directory.low + position, hint=hint)
        again = np.flatnonzero(firsts[positions] != np.arange(len(positions)))
        for column in columns if len(again) else ():
            one, other = (
                column[rows].reshape(len(rows), -1).view(np.uint8) for rows in (firsts[positions[again]], again)
            )
            for row in again[(one != other).any(axis=1)][:1].tolist():
                message = f"ranks {givers[firsts[positions[row]]]} and {givers[row]} give different rows of {name}"
                item, hint = self.directory.low + int(positions[row]), "`at` has the items' numbers in the whole space"
                raise refusal("ranks_disagree", message, item=item, hint=hint)
        self.givers = givers[firsts].astype(np.int32)
        self.runs: dict[Part, np.ndarray] = {part: column[firsts] for part, column in zip(parts, columns, strict=True)}

    def _alike(self, rows: np.ndarray) -> np.ndarray:
        """A table keeps a wide type only where it has a bad endpoint that needs it."""
        types = self.team.joined(np.array([rows.dtype.str], "S8"))
        return rows if (types == types[0]).all() else rows.astype(np.int64)

    def at(self, sites: np.ndarray) -> dict[Part, np.ndarray]:
        read = self.directory.reader(sites)
        return {part: read(run) for part, run in self.runs.items()}

    def whole(self) -> dict[Part, np.ndarray]:
        return {part: self.team.joined(run) for part, run in self.runs.items()}
