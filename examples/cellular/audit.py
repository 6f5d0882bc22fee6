"""The conserved totals, summed on the host in float64."""

import math
from typing import NamedTuple

import numpy as np

from .model import Model
from .state import WASTE, Arrays


class Totals(NamedTuple):
    material: float
    energy: float


def audit(model: Model, arrays: Arrays) -> Totals:
    def total(*parts: np.ndarray) -> float:
        return math.fsum(part.sum(dtype=np.float64) for part in parts)

    medium, budgets, solutes, body = (arrays[name] for name in ("medium", "budgets", "solutes", "body"))
    rich = total(medium[..., :WASTE], budgets[..., :WASTE], solutes[..., :WASTE], body)
    drained = np.float32(model.sink_budget) - budgets[..., WASTE].sum(axis=-1, dtype=np.float64)
    return Totals(
        material=rich + total(medium[..., WASTE], solutes[..., WASTE], drained),
        energy=rich + total(arrays["energy"], arrays["ledger"]),
    )
