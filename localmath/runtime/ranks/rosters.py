"""`law.visit` and `law.migrate` as instructions, which backends/cpu/rosters.h carries out."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from localmath.dialects import law
from localmath.passes.distribute.distribution import SPOT_BITS, Staying, Visiting
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.balance import Balance
from localmath.runtime.ranks.planes import planes_of
from localmath.runtime.ranks.team import Team
from localmath.runtime.ranks.transfers import copy_elements
from localmath.runtime.ranks.wire import REGROUP, Instruction, Wire

MOST_SHARES = 2
"""A rank takes in residents until it has about this many shares. Further items stay where they are, and visit."""


def new_habits(team: Team) -> np.ndarray:
    """The words of an `lm_habits`. At first any other rank may be a sender."""
    return np.array([max(team.size - 1, 1), 0, 0, 0], np.int64)


def _regrouping(
    team: Team,
    lists: Sequence[np.ndarray | None],
    columns: Sequence[np.ndarray],
    most: int,
    habits: np.ndarray,
    weigh: Callable[[], object] | int = -1,
) -> Instruction:
    """`lists` has the count, the items, where they go, their seats and which are residents."""
    assert all(each is None or each.flags.c_contiguous for each in lists)
    planes = planes_of([lists[1], *columns])  # type: ignore[list-item]
    addresses = (0 if each is None else each.ctypes.data for each in (*lists, planes))
    roster = np.array([*addresses, len(planes), team.rank, team.size, most, habits.ctypes.data], np.int64)
    return Instruction(REGROUP, (roster, weigh), (lists, columns, planes, habits))


def visit(team: Team, wire: Wire, visiting: Visiting, op: law.Transfer, arrays: Sequence[Array]) -> list[Instruction]:
    """The rank lists its own items, which then go on as a stay's residents do."""
    guide, count, items, *carried = arrays
    own, half = np.arange(len(visiting.items)), len(carried) // 2
    goes, numbers = wire.allocate(len(own) + 1), wire.allocate(len(own) + 1)
    wire.fill(numbers, len(own) + 1, np.append(visiting.items, len(own)))
    (word,), members = (
        law.members(items.dtype),
        [member for field, _ in op.pairs for member in law.members(field.dtype)],
    )
    steps = copy_elements(count, np.array([0]), numbers, np.array([len(own)]), word)
    steps += copy_elements(items, own, numbers, own, word)
    for column, source, member in zip((goes, *carried[half:]), (guide, *carried[:half]), (word, *members), strict=True):
        steps += copy_elements(column, own, source, visiting.places, member)

    def on_host(count: np.ndarray, items: np.ndarray, goes: np.ndarray, *columns: np.ndarray) -> Instruction:
        return _regrouping(team, [count, items, goes, None, None], columns, 0, new_habits(team))

    steps = [step._replace(kept=(goes, numbers)) for step in steps]
    return [*steps, wire.hosted([count, items, goes, *carried[half:]], on_host)]


def migrate(
    team: Team, wire: Wire, staying: Staying, habits: np.ndarray, balance: Balance | None, arrays: Sequence[Array]
) -> list[Instruction]:
    def on_host(count: np.ndarray, items: np.ndarray, residents: np.ndarray, *rest: np.ndarray) -> Instruction:
        def weigh() -> None:
            assert balance is not None
            spots = seats[: count[0]][residents[: count[0]]] & 2**SPOT_BITS - 1
            habits[1] = balance.weigh(spots[spots > 0] - 1)

        goes, seats, *columns = rest
        most = MOST_SHARES * staying.home.shape[0] // team.size if staying.moves else 0
        lists = [count, items, goes, seats, residents]
        return _regrouping(team, lists, columns, most, habits, weigh if balance and staying.moves else -1)

    habits[2:] = Balance.margins()
    return [wire.hosted(arrays, on_host)]
