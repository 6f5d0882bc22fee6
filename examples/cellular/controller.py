"""A recurrent network, whose weights are the genome, turns what a cell senses into a plan."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import localmath as lm

from .footprints import Footprints
from .model import Hooks
from .state import ACTIONS, HIDDEN, HIDDEN_GENES, SENSES, WASTE, State


class Senses(NamedTuple):
    outside: np.dtype((np.float32, 3))
    inside: np.dtype((np.float32, 2))
    energy: np.float32
    body: np.float32


class Plan(NamedTuple):
    """Efforts lie in 0..1, and `motor` in -1..1 on each axis. A cell seeks bonds while `adhesion` is over half."""

    uptake: np.dtype((np.float32, 2))
    growth: np.float32
    exchange: np.float32
    adhesion: np.float32
    motor: np.dtype((np.float32, 3))


@dataclass(frozen=True)
class Controller:
    law: lm.Law
    senses: lm.Field
    plan: lm.Field


def respond(genome: np.ndarray, hidden: np.ndarray, marks: np.ndarray, senses: Senses) -> tuple[np.ndarray, Plan]:
    inputs = np.array([*senses.outside, *senses.inside, senses.energy, senses.body - 1.5, *hidden, 1])
    hidden = np.tanh(genome[:HIDDEN_GENES].reshape(HIDDEN, SENSES + HIDDEN + 1) @ inputs + marks)
    actions = np.tanh(genome[HIDDEN_GENES:].reshape(ACTIONS, HIDDEN + 1) @ np.array([*hidden, 1]))
    efforts = 0.5 + 0.5 * actions[:5]
    return hidden, Plan(efforts[:2], efforts[2], efforts[3], efforts[4], actions[5:])


def within_limits(plan: Plan) -> Plan:
    return Plan(*[np.clip(effort, 0, 1) for effort in plan[:-1]], np.clip(plan.motor, -1, 1))


def controller(state: State, footprints: Footprints, hooks: Hooks) -> Controller:
    senses, plan = state.per_slot("senses", Senses), state.per_slot("plan", Plan)

    @lm.law(state.slots, mask=state.alive)
    def sense(i: int) -> None:
        outside = np.zeros(3, np.float32)
        for voxel, weight in footprints.touched(i):
            outside = outside + weight * state.medium[voxel][0]
        senses[i] = Senses(outside, state.solutes[i][0, :WASTE], state.energy[i][0], state.body[i][0])

    @lm.law(state.slots, mask=state.alive)
    def think(i: int) -> None:
        marks = state.marks[i]
        hidden, chosen = respond(state.genome[i], state.hidden[i], marks, senses[i])
        if hooks.plan is not None:
            chosen = within_limits(hooks.plan(chosen, senses[i], state.pedigree[i]))
        state.hidden[i], plan[i] = hidden, chosen
        state.marks[i] = marks + state.model.plasticity * (senses[i].energy * hidden - marks)

    return Controller(lm.sequence(sense, think), senses, plan)
