"""Bonds form by mutual proposal, last until a death, and carry precursors. A cell's partners fill its first lanes."""

from collections.abc import Iterable

import numpy as np

import localmath as lm

from .contacts import Contacts
from .geometry import separation
from .pairs import dustless, post
from .state import NOBODY, WASTE, State


def degree(state: State, i: int) -> int:
    return sum(int(j != NOBODY) for j in state.bonds[i])


def partners(state: State, i: int) -> Iterable[int]:
    return (state.bonds[i][k] for k in range(degree(state, i)))


def bonding_law(state: State, contacts: Contacts, plan: lm.Field) -> lm.Law:
    proposal = state.per_slot("proposal", np.int32)

    def is_willing(i: int) -> bool:
        return plan[i].adhesion > 0.5 and state.bonds[i][-1] == NOBODY

    @lm.law(state.slots, mask=state.alive)
    def propose(i: int) -> None:
        chosen, least = NOBODY, np.float32(np.inf)
        if is_willing(i):
            for j in contacts.near(i):
                distance = np.linalg.norm(separation(state.model, state.position[i], state.position[j]))
                closest = distance < least or (distance == least and j < chosen)
                touching = distance < state.radius[i] + state.radius[j]
                if closest and touching and is_willing(j) and not any(state.bonds[i] == j):
                    chosen, least = j, distance
        proposal[i] = chosen

    @lm.law(state.slots, mask=state.alive)
    def accept(i: int) -> None:
        j = proposal[i]
        if j != NOBODY and proposal[j] == i:
            lanes = state.bonds[i]
            lanes[degree(state, i)] = j
            state.bonds[i] = lanes

    return lm.sequence(propose, accept)


def exchange_law(state: State, plan: lm.Field) -> lm.Law:
    gift = state.per_slot("gift", (np.float32, 2))

    @lm.law(state.slots, mask=state.alive)
    def offer(i: int) -> None:
        each = state.model.exchange * plan[i].exchange / np.float32(max(degree(state, i), 1))
        gift[i] = each * state.solutes[i][0, :WASTE]

    @lm.law(state.slots, mask=state.alive)
    def exchange(i: int) -> None:
        solutes = state.solutes[i]
        for j in partners(state, i):
            solutes = post(solutes, np.array([*dustless(gift[j] - gift[i]), 0]))
        state.solutes[i] = solutes

    return lm.sequence(offer, exchange)


def unbonding_law(state: State) -> lm.Law:
    """Runs between deaths and births, so that no bond passes to a slot's next cell."""

    @lm.law(state.slots, mask=state.alive)
    def unbond(i: int) -> None:
        kept, n = np.full(state.model.most_bonds, NOBODY, np.int32), 0
        for j in partners(state, i):
            if state.alive[j]:
                kept[n] = j
                n += 1
        state.bonds[i] = kept

    return unbond
