"""`values[mask]`. How many entries it has is known only when the stage runs, so it can only be reduced."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from localmath.frontend.errors import refusal
from localmath.frontend.trace.arrays import Array
from localmath.frontend.trace.dispatch import DISPATCH
from localmath.frontend.trace.lazy import Lazy, common_length, shown
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.scalars import BOOL, FLOAT64, check, convert
from localmath.frontend.trace.series import integer

FUNCTIONS = {getattr(np, name): name for name in ("sum", "prod", "mean", "min", "max", "any", "all")} | {len: "size"}


def _numpy(function: Any, *arguments: Any) -> Any:
    return DISPATCH.call_known(function, arguments, {})


@dataclasses.dataclass(frozen=True, eq=False)
class Masked:
    noun = "a selection by a mask"
    values: Any
    mask: Any

    def attribute(self, name: str) -> Any:
        if name not in FUNCTIONS.values():
            return None
        return self.reduced(name) if name == "size" else functools.partial(_reduced, self, name)

    def reduced(self, name: str) -> Any:
        count, dtype = integer("add", _numpy(np.count_nonzero, self.mask), 0), self.values.dtype
        if name == "size":
            return count
        if name == "mean":
            wide = self if dtype.kind in "fc" else Masked(_numpy(np.multiply, self.values, FLOAT64.type(1)), self.mask)
            return DISPATCH.operate("divide", wide.reduced("sum"), count)
        if name in ("min", "max"):
            check(count, "invalid_value", f"the mask picks nothing, which has no {name}")
        total = _numpy(getattr(np, name), _numpy(np.where, self.mask, self.values, _neutral(name, dtype)))
        return either(integer("greater", count, 0), total, convert(0, total.dtype)) if name == "sum" else total


def _reduced(selection: Masked, name: str, /) -> Any:
    return selection.reduced(name)


def _neutral(name: str, dtype: np.dtype) -> Any:
    if name in ("min", "max") and dtype.kind != "b":
        ends = (np.iinfo(dtype).max, np.iinfo(dtype).min) if dtype.kind in "iu" else (np.inf, -np.inf)
        return dtype.type(ends[name == "max"])
    return dtype.type(1 if name in ("prod", "all", "min") else complex(-0.0, -0.0) if dtype.kind == "c" else -0.0)


def is_mask(index: Any) -> bool:
    return isinstance(index, Array | Lazy) and index.dtype == BOOL


def masked(values: Array | Lazy, mask: Array | Lazy) -> Masked:
    if len(values.shape) != len(mask.shape):
        hint = "write `np.where(mask[:, None], a, 0)`, or a loop with an `if`"
        facts = {"expected": shown(values.shape), "actual": shown(mask.shape), "hint": hint}
        raise refusal("type", "a mask has the shape of its array", **facts)
    for lengths in zip(values.shape, mask.shape, strict=True):
        common_length(*lengths)
    return Masked(_numpy(np.copy, values), _numpy(np.copy, mask))
