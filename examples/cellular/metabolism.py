"""Chemistry inside a cell. A unit of precursor or of body holds a unit of energy, and waste holds none."""

from dataclasses import dataclass

import numpy as np

import localmath as lm

from .controller import Controller
from .faults import NON_FINITE, TOO_LARGE, is_finite
from .geometry import radius_of
from .model import MOST_SHARE, Hooks
from .pairs import add, dustless, post, spendable
from .state import WASTE, A, B, State

DIVISION_BODY = 2.0


@dataclass(frozen=True)
class Metabolism:
    law: lm.Law
    release: lm.Field
    thrust: lm.Field
    starved: lm.Field


def pay(account: np.ndarray, price: np.float32) -> tuple[np.ndarray, np.float32]:
    """What is left, and what was paid: all that there is, if that is less than the price."""
    paid = min(price, spendable(account))
    return post(account, -paid), paid


def metabolism(state: State, controller: Controller, hooks: Hooks) -> Metabolism:
    model = state.model
    release, thrust = state.per_slot("release", (np.float32, 3)), state.per_slot("thrust", (np.float32, model.rank))
    starved = state.per_slot("starved", np.bool_)

    @lm.law(state.slots, mask=state.alive)
    def metabolise(i: int) -> None:
        plan, senses, solutes = controller.plan[i], controller.senses[i], state.solutes[i]
        assert all(is_finite(effort) for effort in plan), NON_FINITE
        matched = min(solutes[0, A], solutes[0, B])

        burnt = dustless(model.burn * matched * max(1 - senses.energy, 0))
        gained = 2 * burnt * model.efficiency
        solutes = post(solutes, np.array([-burnt, -burnt, 2 * burnt]))
        upkeep = model.upkeep * senses.body * (1 + model.toxicity * senses.outside[WASTE])
        energy, kept_up = pay(add(state.energy[i], gained), upkeep)

        wanted = model.thrust * plan.motor[: model.rank]
        price = model.motor_cost * (wanted @ wanted)
        energy, driven = pay(energy, price)

        allotted = min(plan.growth * model.growth, MOST_SHARE / 2 * matched) if senses.body < DIVISION_BODY else 0
        exported = np.float32(0)
        if hooks.export is not None:
            exported = allotted * np.clip(np.float32(hooks.export(senses, state.pedigree[i])), 0, 1)
        built = dustless(allotted - exported)
        cost = 2 * model.growth_cost * built
        energy, laboured = pay(energy, cost)
        if laboured < cost:
            built = dustless(built * (laboured / cost))
        body = add(state.body[i], 2 * built)
        radius = radius_of(model, body[0])
        assert not radius > model.max_radius, TOO_LARGE  # a NaN is left to the checks that end the step

        ledger = add(state.ledger[i], np.array([2 * burnt, driven]))
        ledger = add(add(ledger, np.array([-gained, laboured])), np.array([kept_up, 0]))
        state.solutes[i] = post(solutes, np.array([-built, -built, 0]))
        state.energy[i], state.body[i], state.radius[i], state.ledger[i] = energy, body, radius, ledger
        release[i] = np.array([exported, exported, model.excretion * solutes[0, WASTE]])
        thrust[i] = wanted * np.sqrt(driven / price) if driven < price else wanted
        starved[i] = kept_up < upkeep

    return Metabolism(metabolise, release, thrust, starved)
