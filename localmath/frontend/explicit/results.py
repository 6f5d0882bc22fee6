"""The publications of an explicit stage, and what an evaluator gives them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from localmath.diagnostics import SourceOrigin
from localmath.frontend.descriptors import Collection, Field, KeyedCollection, Store
from localmath.frontend.descriptors.relations import IdentityRelation, Lanes, Relation, RuntimeRelation
from localmath.frontend.errors import refusal, require, require_instance
from localmath.frontend.explicit.accesses import require_relation_to
from localmath.frontend.library.creation import as_value
from localmath.frontend.library.operators import single_condition
from localmath.frontend.stages import targets, writes
from localmath.frontend.stages.elements import is_one_element
from localmath.frontend.stages.pieces import whole_element
from localmath.frontend.stages.publications import Collect, OrderedFold, Reduce, Resolve, Unique, Write
from localmath.frontend.trace.branches import only_if
from localmath.frontend.trace.graph import current
from localmath.frontend.trace.loops import entries
from localmath.frontend.trace.merge import Composite

_LAWS = Unique | Reduce | Resolve | Collect | OrderedFold


@dataclass(frozen=True, eq=False)
class Publication:
    """A destination, the relation that leads to it, and its law.

    Without a relation a write goes to the item itself, or to its `Emit`'s `key`: any index of the notation.
    """

    destination: Store
    relation: Any = None
    law: Any = None
    origin: SourceOrigin | None = None

    def __post_init__(self) -> None:
        if self.law is None:
            given = isinstance(self.relation, _LAWS)
            default: Any = Collect() if isinstance(self.destination, Collection) else Unique()
            default = Reduce() if isinstance(self.destination, KeyedCollection) else default
            object.__setattr__(self, "law", self.relation if given else default)
            object.__setattr__(self, "relation", None if given else self.relation)
        require_instance(self.destination, Store, "a publication's destination is a field or a collection")
        require_instance(self.relation, Relation | None, "a publication goes through a relation")
        require_instance(
            self.law, _LAWS, "a law is lm.Unique(), lm.Reduce(), lm.Resolve(), lm.Collect() or lm.OrderedFold()"
        )
        require_instance(self.origin, SourceOrigin | None, "an origin is an lm.SourceOrigin")
        collects = isinstance(self.law, Collect)
        if isinstance(self.destination, KeyedCollection):
            require(isinstance(self.law, Reduce), "a keyed collection takes lm.Reduce()")
        else:
            is_collection = isinstance(self.destination, Collection)
            require(collects == is_collection, "a collection, and nothing else, takes lm.Collect()")
        if isinstance(self.destination, Field):
            require_relation_to(self.destination, self.relation)
        else:
            keyed = isinstance(self.relation, IdentityRelation | RuntimeRelation | None)
            hint = "give each record its place with `lm.Emit(record, group=...)`"
            require(keyed, "records do not go through a relation's lanes", actual=self.relation, hint=hint)


@dataclass(frozen=True, eq=False)
class Emit(Composite):
    """A write, made `when` a condition holds, with its `key` and `part`, `score` and `tie`, or `group` and `by`."""

    value: Any
    _: dataclasses.KW_ONLY
    when: Any = True
    key: Any = None
    part: Any = None
    score: Any = None
    tie: Any = None
    group: Any = None
    by: Any = None


def publish(name: str, result: Any) -> None:
    """Write to one of the stage's publications here and now, for example inside `lm.cond` or `lm.loop`."""
    builder = current()
    if not isinstance(name, str) or name not in builder.publications:
        raise refusal("evaluator", f"the stage has no publication {name!r}", expected=list(builder.publications))
    publication = builder.publications[name]
    builder.published.add(name)
    with builder.located(publication.origin):
        _publish(publication, as_value(result))


def _publish(publication: Publication, result: Any) -> None:
    store, relation = publication.destination, publication.relation
    several = isinstance(result, tuple | list) and any(part is None or isinstance(part, Emit) for part in result)
    if isinstance(result, list) and not result:
        return
    if isinstance(store, Field) and relation is not None and not isinstance(relation, RuntimeRelation):
        return _through_lanes(publication, store, result, several)
    if isinstance(store, Collection) and not isinstance(result, Emit):
        several = several or not is_one_element(result, store.dtype)
    emits = entries(result) if several else [result]
    if isinstance(relation, RuntimeRelation) and isinstance(store, Field) and len(emits) > relation.degree:
        raise refusal("evaluator", "there are more writes than lanes", expected=relation.degree, actual=len(emits))
    for emit in emits:
        if emit is not None:
            _when(emit, lambda emit: _to_key(publication, emit))


def _when(result: Any, write: Callable[[Emit], None]) -> None:
    emit = result if isinstance(result, Emit) else Emit(result)
    emit = Emit(**{field.name: as_value(getattr(emit, field.name)) for field in dataclasses.fields(emit)})
    only_if(single_condition(emit.when), lambda: write(emit))


def _require_unused(emit: Emit, names: tuple[str, ...], why: str) -> None:
    for name in names:
        if getattr(emit, name) is not None:
            raise refusal(
                "evaluator", f"this write takes no `{name}`: {why}", hint=f"leave `{name}` out of the lm.Emit"
            )


def _write(publication: Publication, emit: Emit) -> Write:
    _require_unused(emit, ("group", "by"), "its destination is a field")
    law = Unique() if isinstance(publication.law, OrderedFold) else publication.law
    return Write(law, emit.value, emit.score, emit.tie)


def _to_key(publication: Publication, emit: Emit) -> None:
    store, key = publication.destination, emit.key
    if isinstance(store, KeyedCollection):
        _require_unused(emit, ("part", "score", "tie", "group", "by"), "its destination is a keyed collection")
        if key is None:
            raise refusal("evaluator", f"a write to {store.label} needs a key", hint="give `lm.Emit(value, key=...)`")
        return writes.assign(store, key, Write(publication.law, emit.value))
    if isinstance(store, Collection):
        _require_unused(emit, ("part", "score", "tie"), "its destination is a collection")
        _require_unused(emit, () if emit.group is None else ("key",), "it has a `group`")
        group = key if emit.group is None else emit.group
        return writes.append(store, emit.value, group, emit.by, publication.law.keep)
    assert isinstance(store, Field)
    if key is None and publication.relation is not None:
        raise refusal(
            "evaluator", "a write through a RuntimeRelation needs a key", hint="give `lm.Emit(value, key=...)`"
        )
    steps = [] if emit.part is None else emit.part if isinstance(emit.part, list) else [emit.part]
    target = targets.target_of(store, [current().flat_item() if key is None else key, *steps])
    targets.assign(target, _write(publication, emit))


def _through_lanes(publication: Publication, field: Field, result: Any, several: bool) -> None:
    lanes, degree = Lanes(publication.relation, current().flat_item()), publication.relation.degree

    def write(emit: Emit) -> Write:
        _require_unused(emit, ("key", "part"), "its relation gives the destination")
        return _write(publication, emit)

    def one_lane(position: int, site: Any, present: Any) -> None:
        if result[position] is not None:
            _when(
                result[position],
                lambda emit: only_if(present, lambda: writes.write_at(whole_element(field), site(), write(emit))),
            )

    if not several:
        return None if result is None else _when(result, lambda emit: writes.assign(field, lanes, write(emit)))
    if len(result) != degree:
        raise refusal("evaluator", "a list of results has one per lane", expected=degree, actual=len(result))
    writes.each_lane(field, lanes, one_lane, unroll=True)
