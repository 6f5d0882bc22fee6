"""Overdamped motion under contacts, bonds and motors, in fixed substeps."""

import numpy as np

import localmath as lm

from .bonds import partners
from .contacts import Contacts
from .faults import STIFF
from .geometry import separation, wrapped
from .state import State


def mechanics_law(state: State, contacts: Contacts, thrust: lm.Field) -> lm.Law:
    model, position, radius = state.model, state.position, state.radius
    force, load = state.per_slot("force", (np.float32, model.rank)), state.per_slot("load", np.float32)

    def spring(i: int, j: int, apart: np.ndarray) -> np.ndarray:
        """The pull on i at unit stiffness. Cells at one point part along the first axis."""
        distance = np.linalg.norm(apart)
        stretch = distance - (radius[i] + radius[j])
        if distance == 0:
            return np.array([stretch if i < j else -stretch] + [0] * (model.rank - 1))
        return apart * (stretch / distance)

    @lm.law(state.slots, mask=state.alive)
    def push(i: int) -> None:
        total, stiffness = thrust[i], np.float32(0)
        for j in contacts.near(i):
            apart, touch = separation(model, position[i], position[j]), radius[i] + radius[j]
            if apart @ apart < touch * touch:
                total, stiffness = total + model.stiffness * spring(i, j, apart), stiffness + model.stiffness
        for j in partners(state, i):
            pull = spring(i, j, separation(model, position[i], position[j]))
            total, stiffness = total + model.bond_stiffness * pull, stiffness + model.bond_stiffness
        force[i], load[i] = total, stiffness

    @lm.law(state.slots, mask=state.alive)
    def move(i: int) -> None:
        assert load[i] <= model.substeps, STIFF  # Gershgorin's bound for a stable Euler step
        speed = np.linalg.norm(force[i])
        velocity = force[i] * (model.top_speed / speed) if speed > model.top_speed else force[i]
        position[i] = wrapped(model, position[i] + velocity * (1 / model.substeps))

    return lm.repeat(lm.sequence(push, move), model.substeps)
