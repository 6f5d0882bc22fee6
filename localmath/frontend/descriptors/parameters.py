"""Parameters: the scalars that each execution is given."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from localmath.dialects import law
from localmath.dialects.scalars import COMPOUND_NAMES, NUMBER_NAMES, stored_as
from localmath.float_mode import in_default_float_mode
from localmath.frontend.descriptors.base import Descriptor, Handles, require_text
from localmath.frontend.descriptors.elements import element_of
from localmath.frontend.errors import brief, refusal, require
from localmath.frontend.trace.symbolic import Unknown


class Parameter(Descriptor, Unknown):
    """A scalar given at each execution. Parameters of one name in a law are the same parameter."""

    name: str
    dtype: np.dtype
    bounds: tuple[Any, Any] | None

    def __init__(self, name: str, dtype: Any, bounds: tuple[Any, Any] | None = None) -> None:
        require_text(name, "a parameter's name")
        element, _ = element_of(dtype)
        require(element in NUMBER_NAMES, "a parameter is a scalar", actual=element)
        require(bounds is None or element.kind != "c", "a complex parameter has no bounds")
        super().__init__(name, dtype=element, bounds=checked_bounds(bounds))

    def parts(self) -> list[Parameter]:
        """What a law declares in its place, if no op takes its type. `runtime.parameters` splits a complex value."""
        if self.dtype.kind == "c":
            return [Parameter(f"{self.name}.{part}", stored_as(self.dtype).base) for part in ("real", "imag")]
        return [Parameter(self.name, np.float64, self.bounds)] if self.dtype in COMPOUND_NAMES else []

    def declare(self, handle: Handles) -> law.Declaration:
        return law.ParameterOp(self.name, self.dtype, self.bounds or (None, None))

    def __repr__(self) -> str:
        bounded = "" if self.bounds is None else f", bounds={self.bounds}"
        return f"Parameter({self.name!r}, {self.dtype.name}{bounded})"


@in_default_float_mode
def checked_bounds(bounds: Any) -> tuple[Any, Any] | None:
    """Inclusive bounds as Python numbers; either may be None."""
    if bounds is None:
        return None
    pair = isinstance(bounds, tuple | list) and len(bounds) == 2
    require(pair, "bounds are a pair: (lowest, highest)", actual=brief(bounds))
    for end in bounds:
        require(end is None or (isinstance(end, numbers.Real) and end == end), "a bound is a number", actual=brief(end))
    lowest, highest = (
        None if end is None else int(end) if isinstance(end, numbers.Integral) else float(end) for end in bounds
    )
    require(lowest is None or highest is None or lowest <= highest, "the bounds are in the wrong order", actual=bounds)
    return lowest, highest


def join_parameters(first: Parameter, second: Parameter) -> Parameter:
    """The one parameter that two of the same name stand for: it meets the bounds of both."""
    if first.dtype != second.dtype:
        hint = "parameters of one name are the same parameter: give them one type, or rename one"
        message = f"the parameter {first.name!r} has two types"
        raise refusal("type", message, expected=first.dtype, actual=second.dtype, hint=hint)
    if second.bounds in (None, first.bounds):
        return first
    if first.bounds is None:
        return second
    lowest, highest = (
        [end for end in ends if end is not None] for ends in zip(first.bounds, second.bounds or (), strict=True)
    )
    return Parameter(first.name, first.dtype, (max(lowest, default=None), min(highest, default=None)))
