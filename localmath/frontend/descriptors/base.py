"""What all descriptors share: they are immutable, compared by identity, and hold no arrays."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, NoReturn, Self

from xdsl.ir import SSAValue

from localmath.dialects import law
from localmath.frontend.errors import brief, refusal, require
from localmath.frontend.trace.dispatch import DISPATCH


class Frozen:
    """Its attributes are set once, by `_set`."""

    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} is immutable")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} is immutable")

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Displayed:
    """A notebook and IPython show its `lm.describe`. Its `repr` stays one line."""

    def _repr_html_(self) -> str:
        return DISPATCH.describe(self)._repr_html_()

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        display = DISPATCH.describe(self)
        return {"text/plain": repr(display), "text/html": display._repr_html_()}


class Descriptor(Frozen, Displayed):
    """Something that a law declares. Without a name it takes the one it has in the first law that uses it."""

    name: str | None
    is_scratch = False
    """Whether a pass has made it for its own use, so that it needs no binding in any law."""

    def __init__(self, name: str | None, **attributes: Any) -> None:
        if name is not None:
            require_text(name, "a name")
        self._set(name=name, **attributes)

    @property
    def label(self) -> str:
        """Its name, or else what kind of thing it is."""
        return self.name or type(self).__name__.removesuffix("Relation").lower()

    def adopt_name(self, name: str) -> None:
        if self.name is None and name:
            self._set(name=name)

    def declare(self, handle: Handles) -> law.Declaration:
        """Make the op that stands for this descriptor."""
        raise refusal("descriptor", f"{self!r} cannot be used here")

    def _show(self, *parts: str) -> str:
        named = [] if self.name is None else [f"name={self.name!r}"]
        return f"{type(self).__name__}({', '.join([*parts, *named])})"


Handles = Callable[[Descriptor], SSAValue]
"""Gives the handle of a descriptor that another refers to, and declares it if need be."""


def is_importable(kind: type) -> bool:
    """Whether its name leads to it, as pickle needs."""
    found = sys.modules.get(kind.__module__)
    return functools.reduce(lambda outer, name: getattr(outer, name, None), kind.__qualname__.split("."), found) is kind


def require_text(text: Any, what: str) -> None:
    require(isinstance(text, str) and text, f"{what} is a string that is not empty", actual=brief(text))
    require(not any(0xD800 <= ord(letter) <= 0xDFFF for letter in text), f"{what} is valid Unicode", actual=ascii(text))
