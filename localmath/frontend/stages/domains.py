"""The items that a stage runs: its domain, its controls and its order."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from localmath.dialects import limits
from localmath.dialects.scalars import DTYPE_NAMES
from localmath.frontend.descriptors import Collection, Field, Space
from localmath.frontend.descriptors.boundaries import checked_axes, require_mask
from localmath.frontend.descriptors.extents import plain
from localmath.frontend.descriptors.relations import require_relation
from localmath.frontend.descriptors.spaces import Part
from localmath.frontend.errors import brief, listed, require, require_instance, whole_numbers
from localmath.frontend.laws import require_single
from localmath.sizes import same
from localmath.spans import Span, inside_rim


@dataclass(frozen=True)
class Domain:
    """A collection, a space, or the part of one that `spans` give. Coordinates into it wrap on the `wrap` axes."""

    over: Space | Collection
    spans: tuple[Span, ...] | None = None
    wrap: tuple[int, ...] = ()

    @property
    def extents(self) -> tuple[int, ...]:
        return extents_of(self.over)

    def reach(self, axis: int) -> tuple[int, int]:
        """The lowest and the highest value of a coordinate."""
        span = self.spans[axis] if self.spans else Span(0, self.extents[axis])
        return span.low, span.high - 1

    def __repr__(self) -> str:
        items = repr(Part(self.over, self.spans) if self.spans and isinstance(self.over, Space) else self.over)
        return f"periodic({items}, {self.wrap})" if self.wrap else items


def extents_of(place: Space | Collection) -> tuple[int, ...]:
    return place.extents if isinstance(place, Space) else (plain(place.capacity),)


def interior(space: Space, halo: int | tuple[int, ...]) -> Part:
    """The items at least `halo` from the edge."""
    require_instance(space, Space, "lm.interior takes an lm.Space")
    depths, rank = whole_numbers(halo, "a halo", 0, limits.ITEMS), len(space.extents)
    require(len(depths) == rank or np.ndim(halo) == 0, "give one halo, or one per axis", expected=rank, actual=depths)
    return Part(space, tuple(map(inside_rim, space.extents, depths if len(depths) == rank else depths * rank)))


def periodic(space: Space | Part, axes: int | tuple[int, ...] | None = None) -> Domain:
    """The items of a space or of a part, where coordinates into the space wrap on the listed axes (default: all)."""
    require_instance(space, Space | Part, "lm.periodic takes an lm.Space, or a part of one")
    domain = domain_of(space)
    return Domain(domain.over, domain.spans, checked_axes(axes, len(domain.extents)))


def domain_of(value: Any) -> Domain:
    if isinstance(value, Part):
        return Domain(value.space, value.spans)
    expected = "a space, a part such as cells[1:-1], lm.periodic(...) or a collection"
    hint = "the decorator needs its domain: `@lm.law(cells)`" if callable(value) else None
    valid = isinstance(value, Domain | Space | Collection)
    require(valid, "this is not a stage's domain", expected=expected, actual=brief(value), hint=hint)
    return value if isinstance(value, Domain) else Domain(value)


@dataclass(frozen=True)
class CollectionCount:
    """The number of live records: a read of an explicit stage, or a prefix."""

    collection: Collection

    def __post_init__(self) -> None:
        require_instance(self.collection, Collection, "only a collection has a count")


@dataclass(frozen=True, kw_only=True)
class Control:
    """An item runs behind an open gate, below the prefix, where the mask is true and the subset's lane is present."""

    prefix: Any = None
    mask: Any = None
    subset: Any = None
    gate: Any = None

    def __post_init__(self) -> None:
        if self.gate is not None:
            require_single(self.gate, "b", "a gate")
        if self.prefix is not None and not isinstance(self.prefix, CollectionCount):
            require_single(self.prefix, "iu", "a prefix")
        if self.mask is not None:
            require_mask(self.mask)
        if self.subset is not None:
            require_relation(self.subset, "a subset")
            require(self.subset.degree == 1, "a subset has degree 1", actual=self.subset)

    def sources(self, domain: Domain) -> dict[str, Any]:
        """The descriptor behind each control that is given."""
        if self.mask is not None:
            _require_on(domain, self.mask.space, "the mask")
        if self.subset is not None:
            _require_on(domain, self.subset.domain, "the subset")
        prefix = self.prefix.collection if isinstance(self.prefix, CollectionCount) else self.prefix
        controls = {"gate": self.gate, "prefix": prefix, "mask": self.mask, "subset": self.subset}
        return {name: source for name, source in controls.items() if source is not None}


def _require_on(domain: Domain, space: Space, what: str) -> None:
    tagged_alike = isinstance(domain.over, Collection) or domain.over.tag_text == space.tag_text
    alike = same(space.extents, domain.extents) and tagged_alike
    require(alike, f"{what} is not on the stage's domain", expected=domain.over, actual=space)


@dataclass(frozen=True)
class Order:
    """An ordered stage's keys, and the initial field of each field of its state."""

    by: tuple[Field, ...]
    state: dict[Field, Field]


def order_of(domain: Domain, by: Any, state: Any) -> Order:
    keys = () if by is None else listed(by)
    for key in keys:
        require(
            isinstance(key, Field) and key.dtype in DTYPE_NAMES, "an order key is a scalar field", actual=brief(key)
        )
        _require_on(domain, key.space, "an order key")
    for store in state if isinstance(state, Mapping) else listed(state):
        hint = "fill it in one stage and read it in the next; `c[key] = lm.reduce(i, op=min)` keeps the first item"
        require(not isinstance(store, Collection), "a collection cannot be an ordered stage's state", hint=hint)
        require_instance(store, Field, "state is a list of fields, or maps each to its initial field")
    if not isinstance(state, Mapping):
        state = {field: field for field in listed(state)}
    for field, initial in state.items():
        require_instance(initial, Field, "the initial value of state is a field: itself, to work in place")
        alike = same(field.space.extents, initial.space.extents) and field.dtype == initial.dtype
        require(alike, "the initial field has another shape or type", expected=field, actual=initial)
    return Order(keys, dict(state))
