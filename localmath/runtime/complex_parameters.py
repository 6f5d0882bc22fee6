"""A law declares a complex parameter `c` as the two floats `c.real` and `c.imag`. Its caller gives one number."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from localmath.frontend import Law, Parameter
from localmath.frontend.errors import brief, refusal

Result = TypeVar("Result")


class ComplexParameters:
    def __init__(self, law: Law) -> None:
        declared = {name for name, descriptor in law.descriptors.items() if isinstance(descriptor, Parameter)}
        stems = {name.removesuffix(".real") for name in declared if name.endswith(".real")} - law.descriptors.keys()
        self.parts = {stem: (f"{stem}.real", f"{stem}.imag") for stem in stems if f"{stem}.imag" in declared}

    def split(self, given: Mapping[str, Any]) -> dict[str, Any]:
        values = dict(given)
        for name, (real, imag) in self.parts.items():
            if name in values and real not in values and imag not in values:
                value = values.pop(name)
                value = value[()] if isinstance(value, np.ndarray) else value
                if not isinstance(value, complex | float | int | np.number):
                    raise refusal("parameter", f"{name} is of the wrong kind", expected="a number", actual=brief(value))
                values[real], values[imag] = value.real, value.imag
            elif real not in values and imag not in values:
                raise refusal("parameter", f"the parameters do not match the law's: {name} is missing")
        return values

    def before(self, call: Callable[[Any, dict[str, Any]], Result]) -> Callable[[Any, dict[str, Any]], Result]:
        """A call whose keywords are split first. Without any such parameter it is the call itself."""
        return (lambda first, given: call(first, self.split(given))) if self.parts else call
