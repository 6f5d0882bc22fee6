"""What a stage reads: elements, gathers, samples and a collection's records."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np

from localmath.dialects.law import ABSENT, EXTERIOR, FIRST_GHOST
from localmath.dialects.scalars import NUMBER_NAMES
from localmath.frontend.descriptors import Collection, Field, KeyedCollection, Store
from localmath.frontend.descriptors.extents import plain
from localmath.frontend.descriptors.relations import InverseRelation, Lanes, MaskedRelation, Relation, TableRelation
from localmath.frontend.descriptors.stores import Records
from localmath.frontend.errors import refusal
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.folds import Maybe, Sample
from localmath.frontend.library.indexing import take
from localmath.frontend.library.iterators import length
from localmath.frontend.library.masks import is_mask
from localmath.frontend.stages import keyed
from localmath.frontend.stages.domains import CollectionCount
from localmath.frontend.stages.elements import read_element, zero_element
from localmath.frontend.stages.pieces import read_now
from localmath.frontend.stages.sections import section, spread_index, whole_field
from localmath.frontend.stages.sites import (
    coordinates_in,
    endpoint_site,
    is_volatile,
    known_site,
    lane,
    lane_count,
    locate,
    note_read,
    require_lanes,
)
from localmath.frontend.trace.branches import NEXT, Outcomes, Variables, choose, leave
from localmath.frontend.trace.coercions import as_index
from localmath.frontend.trace.dispatch import dispatched
from localmath.frontend.trace.graph import Node, current, in_stage
from localmath.frontend.trace.kinds import INT64, Scalar, describe, extent_value, raw
from localmath.frontend.trace.loops import SHORT_WITH_EXITS, entries, loop
from localmath.frontend.trace.scalars import check, convert
from localmath.frontend.trace.series import Range, Series, Span, fixed_span, held_bound
from localmath.sizes import same


@dispatched
def read(store: Store, index: Any) -> Any:
    """`f[index]` or `c[group]`."""
    if not in_stage():
        raise refusal("outside_stage", f"{store.label} holds no data: it can be indexed only inside a stage")
    if not isinstance(store, Field) or isinstance(index[0] if type(index) is tuple and index else index, Lanes):
        note_read(store)
    if isinstance(store, KeyedCollection):
        return keyed.read(store, index)
    if isinstance(store, Collection):
        return _group(store, index)
    assert isinstance(store, Field)
    if isinstance(index, Lanes):
        return gather(store, index)
    if type(index) is tuple and len(index) == 2 and isinstance(index[0], Lanes):
        return gather(store, *index)
    if is_mask(index):
        return take(whole_field(store), index)
    if (several := spread_index(store, index)) is not None:
        return section(store, several)
    return read_now(store, locate(store.space, index))


@dataclasses.dataclass
class _Requirement:
    """The checks that every lane is present. `lm.samples` withdraws them, unless a value was used first."""

    checks: list[Node] = dataclasses.field(default_factory=list)
    used: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Gather(Series):
    """`f[rel(i)]`: a tuple whose lanes are read as they are used. Those of state are read at once, into `snapshot`."""

    noun = "a gather"
    field: Field
    relation: Relation
    index: Any
    ghost: Field | None
    snapshot: tuple[Sample, ...] | None = None
    requirement: _Requirement = dataclasses.field(default_factory=_Requirement, compare=False)

    @property
    def site(self) -> Node:
        return locate(self.relation.domain, self.index)

    @property
    def source(self) -> Hashable:
        return self.field, self.relation, self.ghost

    @property
    def vector_type(self) -> np.dtype | None:
        return self.field.dtype if self.field.dtype in NUMBER_NAMES else None

    def span(self) -> Span:
        return fixed_span(self.relation.degree)

    def is_present(self, endpoint: Scalar) -> Any:
        inside = self.relation.total or apply("greater_equal", endpoint, 0)
        return inside if self.ghost is None else apply("logical_or", inside, apply("less_equal", endpoint, FIRST_GHOST))

    def fetch(self, endpoint: Scalar) -> Any:
        """The value of a lane that is present."""
        ghost = self.ghost

        def inside() -> Any:
            return read_element(self.field, endpoint_site(self.relation, self.site, endpoint))

        if ghost is None:
            return inside()
        return choose(
            apply("greater_equal", endpoint, 0),
            inside,
            lambda: read_element(ghost, known_site(ghost.space, apply("subtract", FIRST_GHOST, endpoint))),
        )

    def sample(self, position: Any) -> Sample:
        if self.snapshot is not None:
            return take(self.snapshot, position, safe=True)
        endpoint = lane(self.relation, self.site, position)
        if self.relation.total:
            return Sample(self.fetch(endpoint), True, False, endpoint)
        present = self.is_present(endpoint)
        value = choose(present, lambda: self.fetch(endpoint), lambda: zero_element(self.field))
        shown = apply("maximum", endpoint, ABSENT)
        if self.ghost is not None:
            shown = apply("maximum", shown, apply("subtract", FIRST_GHOST, endpoint))
        return Sample(value, present, apply("equal", endpoint, EXTERIOR), shown)

    def require(self, position: Any) -> Node | None:
        if self.snapshot is not None:
            present = self.sample(position).present
        else:
            present = self.is_present(lane(self.relation, self.site, position))
        message = f"a lane of {self.relation.label} is absent, and {self.field.label} is read through it"
        return check(present, "absent_lane", message)

    def item(self, position: Any) -> Any:
        self.requirement.used = True
        self.require(position)
        if self.snapshot is not None:
            return self.sample(position).value
        return self.fetch(lane(self.relation, self.site, position))


def gather(field: Field, lanes: Lanes, ghost: Any = None) -> Gather:
    relation = lanes.relation
    require_lanes(field, relation)
    if ghost is not None:
        _require_ghost(field, relation, ghost)
    result = Gather(field, relation, lanes.index, ghost)
    locate(relation.domain, lanes.index)
    if is_volatile(relation) or not current().state.isdisjoint((field, ghost)):
        result = dataclasses.replace(result, snapshot=tuple(map(result.sample, entries(range(relation.degree)))))

    def require(position: Any, variables: Variables) -> Outcomes:
        if (node := result.require(position)) is not None:
            result.requirement.checks.append(node)
        return leave(NEXT, variables)

    if not relation.total or relation.can_fail:
        loop(range(relation.degree), {}, require)
    return result


def _require_ghost(field: Field, relation: Relation, ghost: Any) -> None:
    if relation.ghosts is None:
        raise refusal("type", f"{relation.label} has no ghosts", hint="give it an lm.GhostBoundary")
    if (
        not isinstance(ghost, Field)
        or ghost.dtype != field.dtype
        or not same(ghost.space.extents, relation.ghosts.extents)
    ):
        expected = f"a field of {field.element_text} on {relation.ghosts!r}"
        actual = ghost if isinstance(ghost, Field) else describe(ghost)
        raise refusal("type", "this is not a field of the relation's ghosts", expected=expected, actual=actual)
    note_read(ghost)


@dataclasses.dataclass(frozen=True, eq=False)
class Samples(Series):
    """`lm.samples(f[rel(i)])`."""

    noun = "a tuple of samples"
    skips = True
    gather: Gather

    @property
    def source(self) -> Hashable:
        return Samples, self.gather.source

    def span(self) -> Span:
        return self.gather.span()

    def item(self, position: Any) -> Sample:
        return self.gather.sample(position)

    def trimmed(self) -> Samples:
        """For a loop that does nothing with absent lanes."""
        return _Trimmed(self.gather)

    def skipping(self) -> Samples:
        """For a fold."""
        return self if self.gather.snapshot is not None else _Skipping(self.gather)


class _Trimmed(Samples):
    def span(self) -> Span:
        relation = base = self.gather.relation
        while isinstance(base, MaskedRelation):
            base = base.base
        ragged = isinstance(base, TableRelation | InverseRelation) and relation.degree > SHORT_WITH_EXITS
        if self.gather.snapshot is not None or not ragged or current().origin in current().remedies:
            return super().span()
        return Span(0, lane_count(relation, self.gather.site), relation.degree)


class _Skipping(_Trimmed):
    def item(self, position: Any) -> Any:
        endpoint = lane(self.gather.relation, self.gather.site, position)
        return Maybe(self.gather.is_present(endpoint), lambda: self.gather.fetch(endpoint))


def samples(values: Any) -> Samples:
    """A gather's lanes as samples, each with `.value`, `.present`, `.exterior` and `.endpoint`."""
    if isinstance(values, Samples):
        return values
    if not isinstance(values, Gather):
        raise refusal("type", "lm.samples takes a gather", expected="`f[rel(i)]`", actual=describe(values))
    if not values.requirement.used:
        for node in values.requirement.checks:
            node.kept = False
    return Samples(values)


@dataclasses.dataclass(frozen=True, eq=False)
class Group(Range):
    """Records that lie next to each other in a collection."""

    noun = "a group"
    skips = True
    collection: Any = None

    def item(self, position: Any) -> Any:
        return read_element(self.collection, known_site(self.collection, position))


class _Keys(Group):
    def item(self, position: Any) -> Any:
        return super().item(position)[0]


class _Values(Group):
    def item(self, position: Any) -> Any:
        return super().item(position)[1]


def _group(collection: Collection, index: Any) -> Group:
    if collection.groups is None:
        raise refusal("type", f"{collection.label} has no groups", hint="one of its records is `c.records[k]`")
    builder = current()
    node = builder.share("group", (locate(collection.groups, index),), data=collection)
    begin, end = (Scalar(builder.share("end", (node,), INT64, which), weak=True) for which in (0, 1))
    return Group(begin, end, 1, held_bound(plain(collection.capacity)), collection=collection)


@dispatched
def all_records(collection: Collection, member: int | None = None) -> Group:
    kind = Group if member is None else (_Keys, _Values)[member]
    return kind(0, count(collection), 1, held_bound(plain(collection.capacity)), collection=collection)


@dispatched
def read_record(collection: Collection, index: Any) -> Any:
    port = current().ports.get(collection)
    grows_at_end = port is not None and port.option and not any(port.keys or ()) and collection.groups is None
    if not grows_at_end:  # which leaves each held record where it is
        note_read(collection)
    return read_element(collection, locate(collection, index))


def count(values: Any) -> Any:
    """The number of a collection's live records, in a stage or as a `prefix`; or the length of a group."""
    values = values.collection if isinstance(values, Records) else values
    if not in_stage():
        return CollectionCount(values)
    if not isinstance(values, Collection):
        return length(values)
    note_read(values)
    return Scalar(current().share("count", (), INT64, values), weak=True)


def source_position(collection: Collection, item: Any, lane: Any = 0) -> Any:
    """Where the producer's flat `item` put the `lane`-th of its appends that ran, or -1."""
    if not isinstance(collection, Collection):
        raise refusal("type", "lm.source_position takes a collection", actual=describe(collection))
    if not collection.provenance:
        raise refusal("type", f"{collection.label} keeps no provenance", hint="make it with `provenance=True`")
    note_read(collection)
    args = [raw(convert(as_index(number), INT64)) for number in (item, lane)]
    return Scalar(current().share("position", args, INT64, collection), weak=True)


def sample_at(field: Field, index: Any) -> Sample:
    """A sample at computed keys, absent if they are outside the space and do not wrap."""
    parts = [as_index(part) for part in coordinates_in(field.space, index)]
    domain, present, flat = current().domain, True, 0
    if field.space is domain.over and len(parts) == len(domain.extents):
        for axis in domain.wrap:
            parts[axis] = apply("remainder", parts[axis], extent_value(domain.extents[axis]))
    extents = field.space.extents if len(parts) > 1 else [field.space.size]
    for part, extent in zip(parts, map(extent_value, extents), strict=True):
        inside = apply("logical_and", apply("greater_equal", part, 0), apply("less", part, extent))
        present, flat = apply("logical_and", present, inside), apply("add", apply("multiply", flat, extent), part)
    value = choose(present, lambda: read_element(field, known_site(field.space, flat)), lambda: zero_element(field))
    return Sample(value, present, False, apply("where", present, flat, ABSENT))
