"""The fields that last from one step to the next: exactly what a checkpoint holds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import localmath as lm

from .model import Model

A, B, WASTE = range(3)
HEAT, WORK = range(2)
NOBODY = -1

SENSES, HIDDEN, ACTIONS = 7, 4, 8
HIDDEN_GENES = HIDDEN * (SENSES + HIDDEN + 1)
GENES = HIDDEN_GENES + ACTIONS * (HIDDEN + 1)

Arrays = dict[str, np.ndarray]


class Pedigree(NamedTuple):
    identity: np.int32
    parent: np.int32
    lineage: np.int32
    generation: np.int32


class Clock(NamedTuple):
    seed: np.uint64
    step: np.int64
    next_identity: np.int32
    births: np.int64
    deaths: np.int64
    blocked: np.int64


@dataclass(frozen=True)
class State:
    model: Model
    voxels: lm.Space
    slots: lm.Space
    one: lm.Space

    clock: lm.Field
    medium: lm.Field
    budgets: lm.Field
    rates: lm.Field
    alive: lm.Field
    pedigree: lm.Field
    age: lm.Field
    position: lm.Field
    radius: lm.Field
    genome: lm.Field
    hidden: lm.Field
    marks: lm.Field
    solutes: lm.Field
    body: lm.Field
    energy: lm.Field
    ledger: lm.Field
    bonds: lm.Field

    def per_slot(self, name: str, dtype: object) -> lm.Field:
        return lm.Field(self.slots, dtype, name=name)


def layout(model: Model) -> dict[str, tuple[str, object]]:
    """Each field's space and element. A leading axis of 2 is a compensated pair."""
    real = np.float32
    return {
        "clock": ("one", Clock),
        "medium": ("voxels", (real, (2, 3))),
        "budgets": ("voxels", (real, (2, 3))),
        "rates": ("voxels", (real, (3,))),
        "alive": ("slots", np.bool_),
        "pedigree": ("slots", Pedigree),
        "age": ("slots", np.int32),
        "position": ("slots", (real, (model.rank,))),
        "radius": ("slots", real),
        "genome": ("slots", (real, (GENES,))),
        "hidden": ("slots", (real, (HIDDEN,))),
        "marks": ("slots", (real, (HIDDEN,))),
        "solutes": ("slots", (real, (2, 3))),
        "body": ("slots", (real, (2,))),
        "energy": ("slots", (real, (2,))),
        "ledger": ("slots", (real, (2, 2))),
        "bonds": ("slots", (np.int32, (model.most_bonds,))),
    }


def _shapes(model: Model) -> dict[str, tuple[int, ...]]:
    return {"voxels": model.shape, "slots": (model.capacity,), "one": (1,)}


def declare(model: Model) -> State:
    spaces = {name: lm.Space(shape, name=name) for name, shape in _shapes(model).items()}
    fields = {name: lm.Field(spaces[space], element, name=name) for name, (space, element) in layout(model).items()}
    return State(model, **spaces, **fields)


def blank(model: Model) -> Arrays:
    """Host arrays of a world with nothing in it."""
    arrays = {}
    for name, (space, element) in layout(model).items():
        dtype = list(element.__annotations__.items()) if element in (Clock, Pedigree) else element
        arrays[name] = np.zeros(_shapes(model)[space], dtype)
    arrays["bonds"][:] = NOBODY
    return arrays


def mismatch(model: Model, arrays: Arrays) -> str | None:
    """Why these arrays are not a state of the model."""
    expected = blank(model)
    if odd := sorted(expected.keys() ^ arrays.keys()):
        return f"missing or unknown arrays: {', '.join(odd)}"
    for name, wanted in expected.items():
        given = arrays[name]
        if (given.dtype, given.shape) != (wanted.dtype, wanted.shape):
            return f"{name} is {given.dtype} {given.shape}, and the model needs {wanted.dtype} {wanted.shape}"
    return None
