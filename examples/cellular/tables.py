"""A world's results as pandas data frames. An account is its pair's sum, in float64."""

import numpy as np
import pandas as pd

from .census import Statistics
from .geometry import separation
from .state import HIDDEN, NOBODY
from .world import World

SPECIES, AXES = ("a", "b", "waste"), "xyz"


def history(world: World) -> pd.DataFrame:
    """A row for each batch that `queue` has run, by step."""
    world.settle()
    columns = {}
    for name, kind in Statistics.__annotations__.items():
        values = np.array([getattr(row, name) for row in world.history], np.dtype(kind).base)
        columns |= _by_species(name, values.reshape(-1, 3)) if np.dtype(kind).shape else {name: values}
    return pd.DataFrame(columns).set_index("step")


def cells(world: World) -> pd.DataFrame:
    """A row for each living cell, by identity."""
    arrays = world.arrays(
        "alive", "pedigree", "age", "position", "radius", "solutes", "body", "energy", "bonds", "marks"
    )
    living = {name: array[arrays["alive"]] for name, array in arrays.items()}
    columns = {name: living["pedigree"][name] for name in living["pedigree"].dtype.names}
    columns |= {"slot": np.flatnonzero(arrays["alive"]), "age": living["age"]}
    columns |= dict(zip(AXES, living["position"].T, strict=False)) | {"radius": living["radius"]}
    columns |= {name: _value(living[name]) for name in ("body", "energy")}
    columns |= _by_species("solute", _value(living["solutes"])) | {"bonds": np.sum(living["bonds"] != NOBODY, axis=1)}
    columns |= {f"mark_{k}": living["marks"][:, k] for k in range(HIDDEN)}
    return pd.DataFrame(columns).set_index("identity").sort_index()


def bonds(world: World) -> pd.DataFrame:
    """A row for each bond: the two identities, the older first, and the distance between their centres."""
    arrays = world.arrays("alive", "pedigree", "position", "bonds")
    slots, lanes = np.nonzero(arrays["alive"][:, None] & (arrays["bonds"] != NOBODY))
    partners, identity, position = arrays["bonds"][slots, lanes], arrays["pedigree"]["identity"], arrays["position"]
    lengths = np.linalg.norm(separation(world.model, position[slots], position[partners]), axis=1)
    halves = pd.DataFrame({"older": identity[slots], "younger": identity[partners], "length": lengths})
    return halves[halves.older < halves.younger].set_index(["older", "younger"]).sort_index()


def voxels(world: World) -> pd.DataFrame:
    """A row for each voxel, by its coordinates."""
    shape, columns = world.model.shape, {}
    for name, pairs in world.arrays("medium", "budgets").items():
        columns |= _by_species(name, _value(pairs.reshape(-1, 2, 3)))
    return pd.DataFrame(columns, pd.MultiIndex.from_product([*map(range, shape)], names=[*AXES[: len(shape)]]))


TABLES = {"history": history, "cells": cells, "bonds": bonds, "voxels": voxels}


def _value(pairs: np.ndarray) -> np.ndarray:
    return pairs.sum(axis=1, dtype=np.float64)


def _by_species(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{name}_{species}": column for species, column in zip(SPECIES, values.T, strict=True)}
