"""What stops a world for good. A stage asserts, and the plan's latch refuses every later step."""

import numpy as np

import localmath as lm

from .state import NOBODY, State

NON_FINITE = "non-finite: a number is infinite or NaN"
TOO_LARGE = "radius: a cell's radius lies outside 0..max_radius"
UNRESOLVED = "resolution: a cell is too small to reach a voxel's centre"
OUTSIDE = "resolution: a cell lies outside the box"
CROWDED = "resolution: a cell has more than most_neighbours neighbours"
STIFF = "resolution: the substeps are too few for the springs on a cell"
EXHAUSTED = "identity: every identity has been used"
UNKNOWN = "identity: a cell's identity was never issued, or is not after its parent's"
ONE_SIDED = "identity: a bond is not returned, once, by a living cell"
LOST = "precision: a debit is too small to change its account"
INTERRUPTED = "interrupted: the world may have stopped between two substeps, or amid a restart"
REASONS = (NON_FINITE, TOO_LARGE, UNRESOLVED, OUTSIDE, CROWDED, STIFF, EXHAUSTED, UNKNOWN, ONE_SIDED, LOST)


class Fault(RuntimeError):
    """`kind` is the first word of the reason. `item` is the lowest one that failed: a slot, or a flat voxel."""

    def __init__(self, reason: str, item: int | None = None) -> None:
        super().__init__(reason if item is None else f"{reason} (item {item})")
        self.reason, self.kind, self.item = reason, reason.partition(":")[0], item


def fault_behind(error: lm.LocalMathError) -> Fault | None:
    if error.contract != "assertion":
        return None
    return next((Fault(reason, error.item) for reason in REASONS if reason in error.message), None)


def is_finite(values: np.ndarray) -> bool:
    return np.isfinite(np.sum(values))


def checking_law(state: State) -> lm.Law:
    model = state.model

    @lm.law(state.voxels)
    def check_voxel(v: int) -> None:
        assert is_finite(state.medium[v]) and is_finite(state.budgets[v]), NON_FINITE

    @lm.law(state.slots, mask=state.alive)
    def check_cell(i: int) -> None:
        position, radius, pedigree = state.position[i], state.radius[i], state.pedigree[i]
        accounts = state.solutes[i], state.body[i], state.energy[i], state.ledger[i]
        assert all(is_finite(x) for x in (position, radius, state.hidden[i], state.marks[i], *accounts)), NON_FINITE
        assert 0 < radius <= model.max_radius, TOO_LARGE
        assert all(0 <= x < side for x, side in zip(position, model.shape, strict=True)), OUTSIDE
        to_centre = position - np.floor(position) - 0.5
        assert to_centre @ to_centre < 0.999 * radius * radius, UNRESOLVED
        assert NOBODY <= pedigree.parent < pedigree.identity < state.clock[0].next_identity, UNKNOWN
        previous = i
        for j in state.bonds[i]:
            if j != NOBODY:
                is_other = previous != NOBODY and j != i and 0 <= j < model.capacity
                assert is_other and state.alive[j] and np.sum(state.bonds[j] == i) == 1, ONE_SIDED
            previous = j

    return lm.sequence(check_voxel, check_cell)
