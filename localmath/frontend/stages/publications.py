"""The publication laws and their options, and the forms of a write in notation."""

from __future__ import annotations

import enum
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from localmath.dialects.law.ports import ORDERS
from localmath.frontend.errors import require
from localmath.frontend.trace.merge import Composite


class Keep(enum.Enum):
    """What an option says when a destination keeps the value that it has."""

    PRESERVE = enum.auto()
    EXISTING = enum.auto()

    def __repr__(self) -> str:
        return f"lm.{self.name}"


PRESERVE, EXISTING = Keep.PRESERVE, Keep.EXISTING


def _require_word(value: Any, name: str, words: tuple[str, ...]) -> None:
    expected = " or ".join(map(repr, words))
    require(isinstance(value, str) and value in words, f"`{name}` is {expected}", hint=f"give {expected}")


@dataclass(frozen=True, eq=False)
class Unique(Composite):
    """At most one write to each destination. An unwritten one is filled with `onempty`, or with `total` fails."""

    total: bool = False
    onempty: Any = PRESERVE

    def __post_init__(self) -> None:
        require(isinstance(self.total, bool | np.bool_), "`total` is True or False, and static")


@dataclass(frozen=True, eq=False)
class Reduce(Composite):
    """A left fold of `op(total, value)` onto the existing value, or onto `seed`.

    A keyed collection leaves out the keys whose value ends as `drop`.
    """

    op: Any = operator.add
    seed: Any = EXISTING
    order: str = "canonical"
    drop: Any = None

    def __post_init__(self) -> None:
        require(callable(self.op), "`op` is a function of a total and a value")
        _require_word(self.order, "order", ORDERS)


@dataclass(frozen=True, eq=False)
class Resolve(Composite):
    """The payload with the best score; then the lowest tie; then the earliest."""

    sense: str = "min"
    bounds: Any = None
    onempty: Any = PRESERVE

    def __post_init__(self) -> None:
        _require_word(self.sense, "sense", ("min", "max"))
        pair = isinstance(self.bounds, tuple | list) and len(self.bounds) == 2
        require(self.bounds is None or pair, "`bounds` are a pair: (lowest, highest)")


@dataclass(frozen=True, eq=False)
class Collect:
    """Replaces a collection with the records that are emitted: by group, then by key, then in canonical order.

    With `keep` the records that it holds stay, and come before new ones of the same group and key.
    """

    keep: bool = False

    def __post_init__(self) -> None:
        hint = "to choose when the law runs, write two stages and give each a gate"
        require(isinstance(self.keep, bool | np.bool_), "`keep` is True or False, and static", hint=hint)


@dataclass(frozen=True, eq=False)
class OrderedFold:
    """Makes a stage ordered by the fields `by`, and its destination state that starts as `initial` (default: itself).

    `state` gives the initial fields of several destinations at once, as it does in `lm.ordered`.
    """

    by: Any = ()
    state: Any = None
    initial: Any = None


@dataclass(frozen=True, eq=False)
class Write(Composite):
    """A value with its law, on the right of an assignment."""

    noun = "a write under a law"
    law: Any
    value: Any
    score: Any = None
    tie: Any = None


def unique(value: Any, total: bool = False, onempty: Any = PRESERVE) -> Any:
    """`f[d] = lm.unique(v)`: with `total` an unwritten destination fails the stage; `onempty` fills it instead."""
    return Write(Unique(total, onempty), value)


def reduce(value: Any, op: Any = operator.add, seed: Any = EXISTING, order: str = "canonical", drop: Any = None) -> Any:
    """`f[d] = lm.reduce(v)`: fold the contributions with `op(total, v)`. A `seed` starts every destination."""
    return Write(Reduce(op, seed, order, drop), value)


def resolve(
    score: Any, payload: Any, tie: Any = None, sense: str = "min", bounds: Any = None, onempty: Any = PRESERVE
) -> Any:
    """`f[d] = lm.resolve(...)`: keep the payload of the best score, then of the lowest tie, then the earliest."""
    return Write(Resolve(sense, bounds, onempty), payload, score, tie)
