"""The resource grids: sources and sinks that spend a budget, and diffusion."""

import numpy as np

import localmath as lm

from .geometry import coordinates_of
from .model import MOST_SHARE, Hooks
from .pairs import dustless, post, spendable
from .state import WASTE, A, B, State


def medium_law(state: State, hooks: Hooks) -> lm.Law:
    model, medium, budgets = state.model, state.medium, state.budgets
    offsets = [
        tuple(sign * int(k == axis) for k in range(model.rank)) for axis in range(model.rank) for sign in (-1, 1)
    ]
    faces = lm.BoundaryRelation(lm.AffineRelation(state.voxels, state.voxels, offsets), lm.PeriodicBoundary())

    @lm.law(state.voxels)
    def supply(v: int) -> None:
        rates = state.rates[v]
        if hooks.habitat is not None:
            rates = np.maximum(hooks.habitat(rates, coordinates_of(v, model.shape), state.clock[0].step), 0)
        drained = dustless(min(rates[WASTE], MOST_SHARE) * medium[v][0, WASTE])
        wanted = np.array([rates[A], rates[B], drained], np.float32)
        moved = np.minimum(wanted, spendable(budgets[v]))
        budgets[v] = post(budgets[v], -moved)
        medium[v] = post(medium[v], np.array([moved[A], moved[B], -moved[WASTE]]))

    @lm.law(state.voxels)
    def diffuse(v: int) -> None:
        here = total = medium[v]
        for there in medium[faces(v)]:
            inward = dustless(model.diffusion * (there[0] - here[0]))  # the other side computes its exact negative
            total = post(total, inward)
        medium[v] = total

    return lm.sequence(supply, diffuse)
