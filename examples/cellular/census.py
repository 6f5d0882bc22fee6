"""Statistics, reduced where the world lives into one small record."""

from typing import NamedTuple

import numpy as np

import localmath as lm

from .bonds import degree
from .pairs import merge
from .state import HEAT, WORK, State


class Statistics(NamedTuple):
    step: np.int64
    births: np.int64
    deaths: np.int64
    blocked: np.int64
    population: np.int32
    bonds: np.int32
    last_generation: np.int32
    largest_radius: np.float32
    body: np.float32
    energy: np.float32
    heat: np.float32
    work: np.float32
    medium: np.dtype((np.float32, 3))
    budgets: np.dtype((np.float32, 3))


REMEMBERED = 1024
"""The latest statistics that the world keeps where it lives, in `recent`. `censuses` counts them all."""


def census_law(state: State, statistics: lm.Field) -> lm.Law:
    def total(name: str, dtype: object) -> lm.Field:
        return lm.Field(state.one, dtype, name=name)

    grids, ledger = total("grid_totals", (np.float32, 6)), total("ledger_total", state.ledger.dtype)
    counts, stocks = total("cell_counts", (np.int32, 2)), total("cell_totals", (np.float32, 2))
    generation, radius = total("last_generation", np.int32), total("last_radius", np.float32)
    recent, censuses = lm.Field(lm.Space(REMEMBERED), Statistics, name="recent"), total("censuses", np.int64)

    @lm.law(state.voxels)
    def survey_voxels(v: int) -> None:
        grids[0] = lm.reduce(np.array([*state.medium[v][0], *state.budgets[v][0]]), seed=0, order="tree")

    @lm.law(state.slots)
    def survey_slots(i: int) -> None:
        ledger[0] = lm.reduce(state.ledger[i], op=merge, seed=0, order="tree")
        if state.alive[i]:
            stocks[0] = lm.reduce(np.array([state.body[i][0], state.energy[i][0]]), seed=0, order="tree")
            counts[0] = lm.reduce(np.array([1, degree(state, i)]), seed=0)
            generation[0] = lm.reduce(state.pedigree[i].generation, op=max, seed=0)
            radius[0] = lm.reduce(state.radius[i], op=max, seed=0)

    @lm.law(state.one)
    def summarise(_: int) -> None:
        clock = state.clock[0]
        statistics[0] = Statistics(
            step=clock.step,
            births=clock.births,
            deaths=clock.deaths,
            blocked=clock.blocked,
            population=counts[0][0],
            bonds=counts[0][1] // 2,
            last_generation=generation[0],
            largest_radius=radius[0],
            body=stocks[0][0],
            energy=stocks[0][1],
            heat=ledger[0][0, HEAT],
            work=ledger[0][0, WORK],
            medium=grids[0][:3],
            budgets=grids[0][3:],
        )

    @lm.law(state.one)
    def remember(i: int) -> None:
        recent[censuses[i] % REMEMBERED] = statistics[i]
        censuses[i] += 1

    return lm.sequence(survey_voxels, survey_slots, summarise, remember)
