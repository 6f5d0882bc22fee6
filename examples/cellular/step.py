"""The complete step, as one law."""

import localmath as lm

from .bonds import bonding_law, exchange_law, unbonding_law
from .contacts import contacts
from .controller import controller
from .footprints import Footprints
from .lifecycle import death_law, division_law
from .mechanics import mechanics_law
from .medium import medium_law
from .metabolism import metabolism
from .model import Hooks
from .state import State
from .uptake import uptake_law


def step_law(state: State, footprints: Footprints, hooks: Hooks) -> lm.Law:
    mind = controller(state, footprints, hooks)
    chemistry = metabolism(state, mind, hooks)
    neighbours = contacts(state)
    return lm.sequence(
        medium_law(state, hooks),
        footprints.law,
        mind.law,
        chemistry.law,
        uptake_law(state, footprints, mind.plan, chemistry.release),
        neighbours.law,
        bonding_law(state, neighbours, mind.plan),
        exchange_law(state, mind.plan),
        mechanics_law(state, neighbours, chemistry.thrust),
        death_law(state, chemistry.starved),
        unbonding_law(state),
        division_law(state, hooks),
    )
