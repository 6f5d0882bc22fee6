"""The first state of a world."""

import numpy as np

from .geometry import radius_of, wrapped
from .model import Model
from .state import GENES, NOBODY, WASTE, A, Arrays, B, blank

WAVELENGTH = 32
"""Roughly the distance between the stripes of one precursor's sources."""


def found(model: Model, founders: int, seed: int = 0) -> Arrays:
    """Random cells at random places. Sources of A lie in stripes across the first axis, and those of B the second."""
    if not 0 <= founders <= model.capacity:
        raise ValueError(f"founders must lie between 0 and the capacity, {model.capacity}, not {founders}")
    if not 0 <= seed < 2**64:
        raise ValueError(f"seed must fit 64 unsigned bits, not {seed}")
    arrays, random = blank(model), np.random.default_rng(seed)
    arrays["clock"]["seed"], arrays["clock"]["next_identity"] = seed, founders

    for precursor, index, side in zip((A, B), np.indices(model.shape), model.shape, strict=False):
        waves = max(1, round(side / WAVELENGTH))
        stripes = np.cos(2 * np.pi * waves * (index + 0.5) / side) if side > 1 else 0
        arrays["rates"][..., precursor] = model.supply * (1 + stripes)
    arrays["rates"][..., WASTE] = model.drain
    arrays["budgets"][..., 0, :] = model.source_budget, model.source_budget, model.sink_budget
    arrays["medium"][..., 0, :] = 0.03, 0.03, 0.01

    cells = {name: array[:founders] for name, array in arrays.items()}
    cells["alive"][:] = True
    cells["pedigree"]["identity"] = cells["pedigree"]["lineage"] = np.arange(founders)
    cells["pedigree"]["parent"] = NOBODY
    cells["age"][:] = random.integers(0, model.lifespan, founders)
    cells["position"][:] = wrapped(model, (random.random((founders, model.rank)) * model.shape).astype(np.float32))
    cells["genome"][:] = random.normal(0, 0.5, (founders, GENES))
    cells["solutes"][:, 0, :WASTE], cells["energy"][:, 0] = 0.1, 0.2
    cells["body"][:, 0] = random.uniform(1, 2, founders)
    cells["radius"][:] = radius_of(model, cells["body"][:, 0])
    return arrays
