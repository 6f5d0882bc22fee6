"""Checking the values that an execution gives to a law's parameters."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from localmath.dialects import law
from localmath.float_mode import in_default_float_mode
from localmath.frontend.errors import brief, refusal
from localmath.runtime.binding.conversion import integer_range
from localmath.runtime.engine import Ticket, Values
from localmath.runtime.receipts import Receipt, Success

_ACCEPTED = {
    "b": (bool, np.bool_),
    "i": (int, np.bool_, np.integer),
    "f": (int, float, np.bool_, np.integer, np.floating),
}
_WANTED = {"b": "a bool", "i": "an integer", "f": "a real number"}


class Signature:
    """A law's parameters."""

    def __init__(self, module: ModuleOp) -> None:
        self.rules = {name: Rule(name, op.dtype, op.bounds) for name, op in law.given_parameters(module).items()}

    @in_default_float_mode
    def convert(self, given: Mapping[str, Any]) -> Values:
        if given.keys() != self.rules.keys():
            missing = [f"{name} is missing" for name in self.rules if name not in given]
            unknown = [f"{name} is unknown" for name in given if name not in self.rules]
            message = f"the parameters do not match the law's: {', '.join(missing + unknown)}"
            raise refusal("parameter", message, expected=list(self.rules), actual=list(given))
        return {name: rule.convert(given[name]) for name, rule in self.rules.items()}


class Rule:
    """One parameter. A number of its kind between `lowest` and `highest` is valid."""

    def __init__(self, name: str, dtype: np.dtype, bounds: tuple[float | None, float | None]) -> None:
        self.name, self.dtype, self.bounds = name, dtype, bounds
        self.kind = dtype.kind.replace("u", "i")
        self.lowest: float
        self.highest: float
        lowest, highest = (
            end if bound is None else bound for bound, end in zip(bounds, (-math.inf, math.inf), strict=True)
        )
        if self.kind == "f":
            # The bounds are rounded as a value is, so that a bound such as 0.1 lies within them.
            self.lowest, self.highest = float(self._rounded(lowest)), float(self._rounded(highest))
        else:
            first, last = integer_range(dtype)
            self.lowest, self.highest = max(first, lowest), min(last, highest)

    def convert(self, value: Any) -> np.generic | Ticket:
        if isinstance(value, Receipt | Success) and self.kind == "b":
            return value.ticket
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        if not isinstance(value, _ACCEPTED[self.kind]):
            expected = f"{_WANTED[self.kind]}, for {self.dtype}"
            raise refusal("parameter", f"{self.name} is of the wrong kind", expected=expected, actual=brief(value))
        number = float(self._rounded(value)) if self.kind == "f" else int(value)
        if not self.lowest <= number <= self.highest and (self.kind != "f" or self.bounds != (None, None)):
            lowest, highest = self.bounds
            expected = f"{self.lowest if lowest is None else lowest} to {self.highest if highest is None else highest}"
            hint = f"give a value that fits {self.dtype} and lies within the parameter's bounds"
            actual = value if abs(number) < 2**128 else "a huge number"
            raise refusal("parameter", f"{self.name} is out of range", expected=expected, actual=actual, hint=hint)
        return self.dtype.type(number)

    def _rounded(self, value: Any) -> np.generic:
        try:
            with np.errstate(over="ignore"):
                return self.dtype.type(value)
        except OverflowError:
            return self.dtype.type(math.inf if value > 0 else -math.inf)
