"""From an index to a site: binders, offsets, wrapping and lanes."""

from __future__ import annotations

import math
from typing import Any

from localmath.dialects import limits
from localmath.frontend.descriptors import Collection, Field, Space
from localmath.frontend.descriptors.relations import IdentityRelation, Lanes, Relation, RuntimeRelation
from localmath.frontend.errors import refusal
from localmath.frontend.library.creation import as_value
from localmath.frontend.stages.domains import extents_of
from localmath.frontend.trace.arrays import Array
from localmath.frontend.trace.coercions import as_index
from localmath.frontend.trace.graph import Node, current
from localmath.frontend.trace.kinds import INT64, WEAK_INT, Scalar, extent_value, kind_of, raw, static_range
from localmath.frontend.trace.scalars import convert
from localmath.frontend.trace.series import Series
from localmath.frontend.trace.slicing import from_the_end
from localmath.sizes import at_most, same


def note_read(*stores: Any) -> None:
    builder = current()
    for store in stores:
        if store in builder.written:
            raise refusal("read_after_write", f"{store.label} is read after this item may have written it")


def _affine(argument: Any) -> tuple[Any, int]:
    """A binder and a static offset, or else the coordinate itself."""
    if type(argument) is Node and argument.op == "add" and type(argument.args[1]) is not Node:
        base, offset = argument.args[0], int(argument.args[1])
        if base.op in ("binder", "item") and abs(offset) <= limits.ITEMS:
            return base, offset
    return argument, 0


def binder_of(index: Any) -> Any:
    """The binder, if an index is one plus a static offset."""
    return _affine(index.node)[0] if type(index) is Scalar and index.kind == WEAK_INT else None


def coordinates_in(place: Space | Collection, index: Any) -> list[Any]:
    index = as_value(index)
    parts = list(index) if isinstance(index, tuple | list | Array | Series) else [index]
    if any(isinstance(part, slice | Lanes) or part is ... for part in parts):
        hint = "only a field takes slices; a relation's lanes are a whole index, as in `f[rel(i)]`"
        raise refusal("unsupported_syntax", "an index is one integer, one per axis, or a relation's lanes", hint=hint)
    if not parts and isinstance(place, Space) and not place.shape:
        return [0]
    rank = len(extents_of(place))
    if len(parts) not in (1, rank):
        hint = "the entries of an element come after the item: `f[i][k]`"
        message = f"{place.label} has {rank} ax{'i' if rank == 1 else 'e'}s"
        raise refusal("type", message, expected="one index per axis, or a flat one", actual=len(parts), hint=hint)
    return parts


def locate(place: Space | Collection, index: Any) -> Node:
    """The site at an index. Unless it is plainly inside, it is checked even if nothing uses it."""
    builder, extents = current(), extents_of(place)
    parts = coordinates_in(place, index)
    pairs = [_affine(raw(convert(position, INT64))) for position in _positions(place, parts)]
    for part, (base, _) in zip(parts, pairs, strict=True):
        if type(base) is Node and base.op in ("binder", "item") and kind_of(part).weak:
            _check_binder(place, base, len(parts))
    if pairs[0][0] is builder.item and len(pairs) == 1 and not pairs[0][1] and same(extents, builder.domain.extents):
        pairs = [(binder, 0) for binder in builder.binders]
    per_axis = len(pairs) == len(extents)
    wrap = builder.domain.wrap if place is builder.domain.over and per_axis else ()
    safe = isinstance(place, Space) or place is builder.domain.over and pairs == [(builder.item, 0)]
    for axis, (base, offset) in enumerate(pairs):
        extent = extents[axis] if per_axis else math.prod(extents)
        reach = _reach(base)
        inside = reach is not None and at_most(0, reach[0] + offset) and at_most(reach[1] + offset + 1, extent)
        safe = safe and (inside or (axis in wrap and not same(extent, 0)))
    bases, offsets = zip(*pairs, strict=True)
    return builder.share("at", bases, data=(place, offsets, wrap), kept=not safe)


def _positions(place: Space | Collection, parts: list[Any]) -> list[Any]:
    """Static negative indices count from the end."""
    builder, positions = current(), [as_index(part) for part in parts]
    if isinstance(place, Collection):
        counted = type(positions[0]) is int and positions[0] < 0
        return [from_the_end(positions[0], Scalar(builder.share("count", (), INT64, place)))] if counted else positions
    extents = place.extents if len(parts) == len(place.extents) else [math.prod(place.extents)]
    return [from_the_end(position, extent_value(n)) for position, n in zip(positions, extents, strict=True)]


def _reach(argument: Any) -> tuple[int, int] | None:
    if type(argument) is Node and argument.op == "binder":
        return current().domain.reach(argument.data)
    if type(argument) is Node and argument.op == "item":
        return 0, math.prod(current().domain.extents) - 1
    return static_range(argument)


def _check_binder(place: Space | Collection, binder: Node, count: int) -> None:
    over, rank = current().domain.over, len(extents_of(place))
    if not isinstance(over, Space) or not isinstance(place, Space):
        return
    own_rank = len(over.extents)
    if count == 1 and rank > 1 and own_rank > 1 and binder.op == "binder":
        hint = "give one index per axis, or take a single flat binder"
        raise refusal("type", f"one axis's binder alone cannot index {place.label}, which has {rank} axes", hint=hint)
    if over.tag_text != place.tag_text and (rank == own_rank or None not in (over.tag_text, place.tag_text)):
        hint = "reach the other space through a relation, or make the binder a key: `np.int64(i)`"
        message = "a binder indexes a space with another tag"
        raise refusal("type", message, expected=repr(over.tag), actual=repr(place.tag), hint=hint)


def require_lanes(field: Field, relation: Relation) -> None:
    if isinstance(relation, RuntimeRelation):
        raise refusal("type", "a RuntimeRelation has no lanes of its own", hint="index by the key itself: `f[key]`")
    if not relation.codomain.is_like(field.space):
        message = f"{relation.label} does not lead to the space of {field.label}"
        raise refusal("type", message, expected=field.space, actual=relation.codomain)
    note_read(*relation.fields)


def is_volatile(relation: Relation) -> bool:
    """Whether its lanes depend on the state of an ordered stage."""
    return not current().state.isdisjoint(relation.fields)


def lane(relation: Relation, site: Node, position: Any) -> Scalar:
    """An endpoint, or a negative number: see `law.lane`."""
    make = current().add if is_volatile(relation) else current().share
    return Scalar(make("lane", (site, raw(convert(position, INT64))), INT64, relation, relation.can_fail), weak=True)


def lane_count(relation: Relation, site: Node) -> Scalar:
    """A number of lanes past which all are absent."""
    return Scalar(current().share("lanes", (site,), INT64, relation), weak=True)


def known_site(place: Space | Collection, position: Any) -> Node:
    """The site at a flat position that is known to exist."""
    return current().share("at", (raw(convert(position, INT64)),), data=(place, (0,), ()))


def endpoint_site(relation: Relation, site: Node, endpoint: Scalar) -> Node:
    return site if isinstance(relation, IdentityRelation) else known_site(relation.codomain, endpoint)
