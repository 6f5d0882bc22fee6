"""What a descriptor is bound to, where it is not simply an array; and what binding makes of it."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from localmath.dialects.law import StoredKeys
from localmath.frontend import Descriptor
from localmath.frontend.errors import brief
from localmath.runtime.memory.arrays import Array
from localmath.runtime.memory.loans import Loan
from localmath.runtime.validation import Validation

Part = int | str
"""A member's number, or the name of a table or of a collection's column, as in the manifest."""


@dataclass(frozen=True, eq=False, repr=False)
class Allocation:
    values: Any = None

    def __repr__(self) -> str:
        return f"allocate({'' if self.values is None else brief(self.values)})"


@dataclass(frozen=True, eq=False, repr=False)
class Rows:
    values: Any
    at: Any

    def __repr__(self) -> str:
        return f"rows({brief(self.values)}, {brief(self.at)})"


class Temporary:
    def __repr__(self) -> str:
        return "temporary()"


@dataclass(frozen=True, eq=False, repr=False)
class MutableRelationStorage:
    """A relation's tables, which the caller edits. Advance `generation[slot]` to have them validated and used anew."""

    storage: Any
    generation: Any
    slot: int = 0

    def report_from(self, plan: Any, relation: Descriptor) -> None:
        _readers.setdefault(self, weakref.WeakKeyDictionary())[plan] = relation

    @property
    def validations(self) -> list[Validation]:
        """What each prepared plan that it is bound in has found, oldest first."""
        return [plan.validation(relation) for plan, relation in list(_readers.get(self, {}).items())]

    @property
    def status(self) -> str:
        """Of the present generation: "invalid" if a plan has refused it, else "valid" or "unchecked"."""
        found = {each.status for each in self.validations}
        return next((status for status in ("invalid", "valid") if status in found), "unchecked")

    @property
    def validated_generation(self) -> int | None:
        """The highest that has passed."""
        return max((each.validated for each in self.validations if each.validated is not None), default=None)

    def __repr__(self) -> str:
        return f"MutableRelationStorage({brief(self.storage)}, {brief(self.generation)}, slot={self.slot})"


_readers: weakref.WeakKeyDictionary[MutableRelationStorage, weakref.WeakKeyDictionary[Any, Descriptor]]
_readers = weakref.WeakKeyDictionary()


def allocate(values: Any = None) -> Allocation:
    """Storage that the plan owns: a converted copy of `values`, taken at `prepare`, or filled with one value.

    Without `values` it is an empty collection, or a field that the law writes in full before reading it.
    """
    return Allocation(values)


def rows(values: Any, at: Any) -> Rows:
    """As `allocate`, with only some rows of a field or of a fixed relation's table: the other ranks give the rest.

    `at` is a slice or an array, and has their items' numbers.
    """
    return Rows(values, at)


def temporary() -> Temporary:
    """A field that nobody will look at, so the compiler may never store it."""
    return Temporary()


@dataclass(frozen=True)
class Piece:
    """Checked rows of each part, for some of `size` items, in ascending order."""

    size: int
    items: np.ndarray
    rows: dict[Part, np.ndarray]


@dataclass(frozen=True)
class Binding:
    """A checked binding. Each part is borrowed in place, or has host values to start from, or starts as zeros."""

    kind: Literal["borrowed", "owned", "temporary"]
    facts: dict[str, Any] | None = None
    borrowed: dict[Part, Array] = field(default_factory=dict)
    initial: dict[Part, np.ndarray] = field(default_factory=dict)
    source: Any = None
    """The user's own object, if it is borrowed or mutable."""
    keys: StoredKeys = field(default_factory=StoredKeys)
    """What a collection stores of its records' `by`."""
    sized: Descriptor | None = None
    """The descriptor, with the extents' values in its shapes."""
    piece: Piece | None = None
    """If it is given by rows."""

    @property
    def loans(self) -> list[Loan]:
        return list(dict.fromkeys(array.loan for array in self.borrowed.values() if array.loan is not None))
