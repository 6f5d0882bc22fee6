"""Trade between cells and voxels. A voxel that cannot meet all requests grants the same part of each."""

import numpy as np

import localmath as lm

from .faults import LOST
from .footprints import Footprints
from .model import MOST_SHARE
from .pairs import RESOLUTION, dustless, merge, pair_of, post
from .state import WASTE, State


def uptake_law(state: State, footprints: Footprints, plan: lm.Field, release: lm.Field) -> lm.Law:
    request = state.per_slot("request", (np.float32, 2))
    names = "demand", "granted", "least_debit"
    demand, granted, least = (lm.Field(state.voxels, (np.float32, 2), name=name) for name in names)

    @lm.law(state.slots, mask=state.alive)
    def ask(i: int) -> None:
        request[i] = state.model.uptake * plan[i].uptake * np.maximum(1 - state.solutes[i][0, :WASTE], 0)

    @lm.law(state.slots, mask=state.alive)
    def gather_demand(i: int) -> None:
        for voxel, weight in footprints.touched(i):
            demand[voxel] = lm.reduce(weight * request[i], seed=0)

    @lm.law(state.voxels)
    def ration(v: int) -> None:
        offered = MOST_SHARE * state.medium[v][0, :WASTE]
        granted[v] = np.where(demand[v] > offered, offered / demand[v], 1)
        least[v] = RESOLUTION * state.medium[v][0, :WASTE]

    @lm.law(state.slots, mask=state.alive)
    def trade(i: int) -> None:
        solutes = state.solutes[i]
        for voxel, weight in footprints.touched(i):
            inward = dustless(np.array([*(weight * request[i] * granted[voxel]), 0]) - weight * release[i])
            assert not np.any((inward[:WASTE] > 0) & (inward[:WASTE] < least[voxel])), LOST  # a fold cannot look
            solutes = post(solutes, inward)
            state.medium[voxel] = lm.reduce(pair_of(-inward), op=merge)
        state.solutes[i] = solutes

    return lm.sequence(ask, gather_demand, ration, trade)
