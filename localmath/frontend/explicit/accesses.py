"""The reads of an explicit stage."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from localmath.frontend.descriptors import Collection, Field, KeyedCollection
from localmath.frontend.descriptors.relations import Lanes, Relation, RuntimeRelation
from localmath.frontend.descriptors.stores import Records
from localmath.frontend.errors import refusal, require, require_instance
from localmath.frontend.stages import reads
from localmath.frontend.stages.domains import CollectionCount
from localmath.frontend.trace.graph import current
from localmath.frontend.trace.series import bounded
from localmath.frontend.trace.symbolic import Dispatching, Unknown


@dataclass(frozen=True, eq=False)
class Access:
    """A field's values at the item's lanes of a relation, or with `required=False` its samples.

    Through a `RuntimeRelation`, or without a relation, the read is indexed by keys.
    """

    field: Field
    relation: Relation | None = None
    required: bool = True
    ghost: Field | None = None

    def __post_init__(self) -> None:
        require_instance(self.field, Field, "an lm.Access reads a field; a collection takes an lm.CollectionAccess")
        require_instance(self.relation, Relation | None, "an lm.Access goes through a relation")
        require_instance(self.ghost, Field | None, "`ghost` is a field")
        require_relation_to(self.field, self.relation)
        has_ghosts = self.relation is not None and self.relation.ghosts is not None
        require(self.ghost is None or has_ghosts, "`ghost` needs a relation with an lm.GhostBoundary")


def require_relation_to(field: Field, relation: Relation | None) -> None:
    if relation is not None:
        alike = relation.codomain.is_like(field.space)
        require(
            alike, "the relation does not lead to the field's space", expected=field.space, actual=relation.codomain
        )


@dataclass(frozen=True, eq=False)
class CollectionAccess:
    """The item's group of at most `maximum` records. `read[g]` is another group, and `read.records[k]` one record."""

    collection: Collection
    maximum: int | None = None

    def __post_init__(self) -> None:
        require_instance(self.collection, Collection, "an lm.CollectionAccess reads a collection")


@dataclass(frozen=True, eq=False)
class SourcePositionAccess:
    """Where the producer's item of the same number put the `lane`-th of its appends, or -1."""

    collection: Collection
    lane: int = 0

    def __post_init__(self) -> None:
        require_instance(self.collection, Collection, "an lm.SourcePositionAccess reads a collection")


AnyAccess = Access | CollectionAccess | CollectionCount | SourcePositionAccess


class _Keyed(Unknown):
    """A read that is indexed by keys."""

    noun = "a read by keys"
    __iter__ = None

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read

    def __getitem__(self, key: Any) -> Any:
        return self._read(key)


class _Groups(_Keyed, Dispatching):
    noun = "a read of a collection"

    def __init__(self, access: CollectionAccess) -> None:
        self.records = Records(access.collection)
        self._maximum = access.collection.capacity if access.maximum is None else access.maximum
        super().__init__(lambda key: bounded(access.collection[key], self._maximum))

    def as_series(self) -> Any:
        if self.records.collection.groups is None:
            return bounded(self.records, self._maximum)
        return self[current().flat_item()]

    def __iter__(self) -> Any:  # type: ignore[override]
        return iter(self.as_series())


def _value(access: AnyAccess) -> Any:
    if isinstance(access, CollectionCount):
        return reads.count(access.collection)
    if isinstance(access, SourcePositionAccess):
        return reads.source_position(access.collection, current().flat_item(), access.lane)
    if isinstance(access, CollectionAccess):
        return access.collection if isinstance(access.collection, KeyedCollection) else _Groups(access)
    field, relation = access.field, access.relation
    if relation is None or isinstance(relation, RuntimeRelation):
        return _Keyed(field.__getitem__ if access.required else lambda key: reads.sample_at(field, key))
    values = reads.gather(field, Lanes(relation, current().flat_item()), access.ghost)
    return values if access.required else reads.samples(values)


class Named(Mapping[str, Any]):
    """An evaluator's reads or parameters. A read happens where it is looked up, so only a branch that runs can fail."""

    def __init__(self, what: str, sources: Mapping[str, Any], read: Callable[[Any], Any] = _value) -> None:
        self._what, self._sources, self._read = what, sources, read

    def __getitem__(self, name: str) -> Any:
        if name not in self._sources:
            hint = f"declare it in the stage's `{self._what}s`"
            raise refusal(
                "evaluator", f"the stage has no {self._what} {name!r}", expected=list(self._sources), hint=hint
            )
        return self._read(self._sources[name])

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def get(self, name: str, default: Any = None) -> Any:
        return self._read(self._sources[name]) if name in self._sources else default

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)
