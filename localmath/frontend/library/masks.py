"""`values[mask]`. How many entries it has is known only when the stage runs, so it stays beside its mask."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from localmath.frontend.errors import refusal
from localmath.frontend.trace.arrays import Array
from localmath.frontend.trace.coercions import stored
from localmath.frontend.trace.dispatch import DISPATCH
from localmath.frontend.trace.kinds import BOOL, FLOAT64, describe, is_number, same_number
from localmath.frontend.trace.lazy import Lazy, common_length, shown
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.scalars import check, convert
from localmath.frontend.trace.series import integer

FUNCTIONS = {getattr(np, name): name for name in ("sum", "prod", "mean", "min", "max", "any", "all")} | {len: "size"}


def numpy(function: Any, *arguments: Any, **options: Any) -> Any:
    return DISPATCH.call_known(function, arguments, options)


@dataclasses.dataclass(frozen=True, eq=False)
class Masked:
    noun = "a selection by a mask"
    values: Any
    mask: Any

    def attribute(self, name: str) -> Any:
        if name in ("var", "std"):
            return functools.partial(numpy, getattr(np, name), self)
        if name not in FUNCTIONS.values():
            return None
        return self.reduced(name) if name == "size" else functools.partial(_reduced, self, name)

    def reduced(self, name: str) -> Any:
        count, dtype = integer("add", numpy(np.count_nonzero, self.mask), 0), self.values.dtype
        if name == "size":
            return count
        if name == "mean":
            wide = self if dtype.kind in "fc" else Masked(numpy(np.multiply, self.values, FLOAT64.type(1)), self.mask)
            return DISPATCH.operate("divide", wide.reduced("sum"), count)
        if name in ("min", "max"):
            check(count, "invalid_value", f"the mask picks nothing, which has no {name}")
        total = numpy(getattr(np, name), numpy(np.where, self.mask, self.values, _neutral(name, dtype)))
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


def _picked(value: Any, mask: Any) -> Any:
    """An operand beside what a mask picks. Its other entries are 1, on which no operation fails."""
    if not isinstance(value, Masked):
        if not is_number(value):
            hint = "pick from both with the mask, as in `a[keep] * b[keep]`; or write a loop with an `if`"
            raise refusal(
                "type",
                "what a mask picks meets numbers, and what it picks elsewhere",
                actual=describe(value),
                hint=hint,
            )
        return value
    is_spelled = isinstance(mask, Array) and isinstance(value.mask, Array) and mask.shape == value.mask.shape
    if not (value.mask is mask or (is_spelled and all(map(same_number, mask.scalars(), value.mask.scalars())))):
        _require_shape(value.values, mask)
        check(numpy(np.all, numpy(np.equal, value.mask, mask)), "invalid_value", "two masks pick different places")
    return numpy(np.where, mask, value.values, value.values.dtype.type(1))


def entrywise(function: Callable[..., Any], operands: Sequence[Any]) -> Masked:
    """`function` takes whole arrays."""
    mask = next(operand.mask for operand in operands if isinstance(operand, Masked))
    return Masked(function(*(_picked(operand, mask) for operand in operands)), mask)


def assigned(array: Any, mask: Any, value: Any) -> Any:
    """The entries that an array has after `array[mask] = value`."""
    _require_shape(array, mask)
    new = _picked(value, mask)
    stored(new.dtype.type(0) if isinstance(value, Masked) else new, array.dtype, "the array")  # refuses a lost kind
    return numpy(
        np.where, mask, new.astype(array.dtype) if isinstance(value, Masked) else convert(new, array.dtype), array
    )


def _require_shape(values: Array | Lazy, mask: Array | Lazy) -> None:
    if len(values.shape) != len(mask.shape):
        hint = "write `np.where(mask[:, None], a, 0)`, or a loop with an `if`"
        facts = {"expected": shown(values.shape), "actual": shown(mask.shape), "hint": hint}
        raise refusal("type", "a mask has the shape of its array", **facts)
    for lengths in zip(values.shape, mask.shape, strict=True):
        common_length(*lengths)


def masked(values: Array | Lazy, mask: Array | Lazy) -> Masked:
    _require_shape(values, mask)
    return Masked(numpy(np.copy, values), numpy(np.copy, mask))
