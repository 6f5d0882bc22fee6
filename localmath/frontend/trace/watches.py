"""Containers that a stage has captured. It keeps their contents as constants, so a later edit must not go unseen."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from localmath.diagnostics import LocalMathError, SourceOrigin

Result = TypeVar("Result")


class Watch(ABC):
    """It is also the owner of the stage's view of the container, which is how a change inside the stage is noticed."""

    def __init__(self, container: Any, name: str, origin: SourceOrigin | None) -> None:
        self.container, self.name, self.origin = container, name, origin

    @abstractmethod
    def is_like(self, other: Any) -> bool:
        """Whether another watch of its container has seen the same."""

    @abstractmethod
    def is_unchanged(self) -> bool:
        """Each run asks this, so it is quick."""


class ArrayWatch(Watch):
    def __init__(self, container: np.ndarray, name: str, origin: SourceOrigin | None) -> None:
        super().__init__(container, name, origin)
        self._bytes, self._shape, self._dtype = container.tobytes(), container.shape, container.dtype

    def is_like(self, other: ArrayWatch) -> bool:
        return (self._shape, self._dtype, self._bytes) == (other._shape, other._dtype, other._bytes)

    def is_unchanged(self) -> bool:
        array = self.container
        return array.shape == self._shape and array.dtype == self._dtype and array.tobytes() == self._bytes


class EntriesWatch(Watch):
    """Of a list, a set, a dict or an array of objects. A container inside it has a watch of its own."""

    def __init__(self, container: Any, name: str, origin: SourceOrigin | None) -> None:
        super().__init__(container, name, origin)
        self._entries = self._now()

    def _now(self) -> list[Any]:
        held = self.container
        if isinstance(held, dict):
            return [*held, *held.values()]
        return [held.shape, *held.flat] if isinstance(held, np.ndarray) else [*held]

    def is_like(self, other: EntriesWatch) -> bool:
        return _is_same(tuple(self._entries), tuple(other._entries))

    def is_unchanged(self) -> bool:
        now, then = self._now(), self._entries
        return len(now) == len(then) and (all(map(operator.is_, now, then)) or all(map(_is_same, now, then)))


def _is_same(first: Any, second: Any) -> bool:
    """An equal number may have been put in another's place. `==` would take 1 for 1.0, and 0.0 for -0.0."""
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(_is_same, first, second))
    if isinstance(first, float | complex | np.number):
        return np.asarray(first).tobytes() == np.asarray(second).tobytes()
    return isinstance(first, int | str) and first == second


def distinct(watches: Iterable[Watch]) -> tuple[Watch, ...]:
    """Many stages may capture one table, and a run should look at it once."""
    kept: dict[int, list[Watch]] = {}
    for watch in watches:
        if not any(map(watch.is_like, others := kept.setdefault(id(watch.container), []))):
            others.append(watch)
    return tuple(watch for group in kept.values() for watch in group)


def require_unchanged(watches: Iterable[Watch]) -> None:
    for watch in watches:
        if not watch.is_unchanged():
            message = f"{watch.name} has been edited since the law captured it"
            hint = "define the law again; keep data that changes in an `lm.Field`, or capture a copy to keep the old"
            raise LocalMathError("capture", message, origin=watch.origin, hint=hint)


def watching(watches: Sequence[Watch], call: Callable[[Any, Any], Result]) -> Callable[[Any, Any], Result]:
    """A call that looks at the containers first. Without any it is the call itself, which stays as quick."""

    def checked(first: Any, second: Any) -> Result:
        require_unchanged(watches)
        return call(first, second)

    return checked if watches else call
