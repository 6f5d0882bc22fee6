"""What a stage writes: assignments, contributions, records, and the state of an ordered stage."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from localmath.frontend.descriptors import Collection, Field, KeyedCollection, Store
from localmath.frontend.descriptors.relations import InverseRelation, Lanes, TableRelation
from localmath.frontend.errors import refusal
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.creation import as_value, broadcast
from localmath.frontend.library.folds import within
from localmath.frontend.library.indexing import take
from localmath.frontend.library.operators import augmented, overloads, single_condition
from localmath.frontend.stages import keyed
from localmath.frontend.stages.accesses import Written, add_write
from localmath.frontend.stages.elements import from_scalars, is_one_element, negated, scalars_of
from localmath.frontend.stages.pieces import Piece, read_piece, whole_element
from localmath.frontend.stages.ports import combined, open_port, port_of, subtracts_by_scalar
from localmath.frontend.stages.publications import Collect, Keep, Reduce, Resolve, Unique, Write
from localmath.frontend.stages.sites import endpoint_site, is_volatile, lane, lane_count, locate, require_lanes
from localmath.frontend.trace.arrays import Array
from localmath.frontend.trace.branches import NEXT, Outcomes, Variables, leave, only_if
from localmath.frontend.trace.coercions import stored
from localmath.frontend.trace.dispatch import dispatched
from localmath.frontend.trace.graph import Node, current
from localmath.frontend.trace.kinds import BOOL, FLOAT16, FLOAT32, describe, is_number, kind_of, raw
from localmath.frontend.trace.lazy import Lazy
from localmath.frontend.trace.loops import SHORT, Stream, Style, entries, loop
from localmath.frontend.trace.scalars import check as check_that
from localmath.frontend.trace.scalars import convert
from localmath.frontend.trace.series import Range, Series

AUGMENTED = {
    "add": operator.iadd,
    "subtract": operator.isub,
    "multiply": operator.imul,
    "bitwise_or": operator.ior,
    "bitwise_and": operator.iand,
    "bitwise_xor": operator.ixor,
}


def _publish(store: Store, site: Node | None, scalars: list[Any], keys: list[Any]) -> None:
    """The keys are converted later, to the types that all of the port's writes share."""
    builder = current()
    args = [*([] if site is None else [site]), *map(raw, scalars), *(raw(key) for key in keys if hasattr(key, "node"))]
    builder.add("publish", args, data=(store, site, [raw(scalar) for scalar in scalars], keys), kept=True)


def _note_write(store: Store) -> None:
    builder = current()
    if builder.order is not None and store not in builder.state:
        hint = f"add it to the state, as in `state=[{store.label}, ...]`, or write it in another stage"
        hint = hint if isinstance(store, Field) else "a collection cannot be state: write it in another stage"
        raise refusal("mixed_laws", f"an ordered stage writes only its state, and {store.label} is not", hint=hint)
    if builder.notation and store not in builder.state:
        builder.written |= {store}
    if builder.notation or store in builder.state:
        builder.written |= {*builder.moments.get(store, ())}


def _keys(value: Any, what: str) -> list[Any]:
    if value is None:
        return []
    keys = [value] if is_number(value) else list(value) if isinstance(value, tuple | list | Array | Series) else []
    if not keys or not all(map(is_number, keys)):
        raise refusal("type", f"{what} is a number or a tuple of numbers", actual=describe(value))
    if any(kind_of(key).dtype.kind == "c" for key in keys):
        raise refusal("type", f"{what} is real", hint="complex numbers have no order: take `abs(z)` or `z.real`")
    return [convert(key, FLOAT32) if kind_of(key).dtype == FLOAT16 else key for key in keys]


def write_at(piece: Piece, site: Node, write: Write) -> None:
    """An element, or a piece of one, to one site."""
    builder, field, law, scalars = current(), piece.field, write.law, _scalars(piece, write.value)
    if field in builder.state:
        return _write_state(piece, site, law, scalars)
    scores, ties = _keys(write.score, "a score"), _keys(write.tie, "a tie")
    if isinstance(law, Resolve) != bool(scores) or (ties and not scores):
        raise refusal("type", "a write has a score, and perhaps a tie, if and only if its law is Resolve")
    keys = (len(scores), len(ties)) if scores else None
    port = port_of(piece, law, keys)  # type: ignore[arg-type]
    if isinstance(law, Resolve) and law.bounds is not None:
        _check_scores(scores, as_value(law.bounds))
    if scalars:
        builder.ports.setdefault(field, None)  # its place among the ports, which `share_out` makes
        add_write(Written(field, site, piece.spots(), [*map(raw, scalars)], scores + ties, port))


def _spread(piece: Piece, value: Any) -> Any:
    spreads = piece.spreads or (is_number(value) and current().notation)
    if not spreads or not piece.shape or piece.dtype.base.names is not None:
        return value
    value = value.spelled_out(piece.shape) if isinstance(value, Lazy) and value.ndim == len(piece.shape) else value
    numbers = (stored(number, piece.dtype.base, piece.label) for number in broadcast(value, piece.shape))
    return Array.of(numbers, piece.shape, piece.dtype.base)


def _scalars(piece: Any, value: Any) -> list[Any]:
    return scalars_of(piece, _spread(piece, value))


def _check_scores(scores: list[Any], bounds: Any) -> None:
    """Each end is a number for every part of the score, or a tuple with one for each."""
    ends = [end if isinstance(end, tuple | list) else [end] * len(scores) for end in bounds]
    if any(len(end) != len(scores) for end in ends):
        raise refusal("type", "a bound is a number, or a tuple as long as the score", expected=len(scores))
    for score, lowest, highest in zip(scores, *ends, strict=True):
        static = not any(hasattr(end, "node") for end in (lowest, highest))
        expected = f"{'' if lowest is None else lowest}..{'' if highest is None else highest}" if static else None
        check_that(within(score, lowest, highest), "invalid_score", "a score is outside its bounds", expected, score)


def _write_state(piece: Piece, site: Node, law: Any, scalars: list[Any]) -> None:
    field, spots = piece.field, piece.spots()
    if isinstance(law, Reduce) and isinstance(law.seed, Keep) and law.order == "canonical":
        scalars = combined(piece, law.op, _scalars(piece, read_piece(piece, site)), scalars)  # type: ignore[arg-type]
    elif not isinstance(law, Unique) or law.total or not isinstance(law.onempty, Keep):
        hint = "state is written as in a plain loop, and starts from its initial field"
        raise refusal("mixed_laws", f"{field.label} is state, so it takes no seed, fill or score", hint=hint)
    if spots == whole_element(field).spots():
        return _publish(field, site, scalars, [])
    for (component, slot), scalar in zip(spots, scalars, strict=True):
        _publish(field, current().add("scalar", [site] if slot is None else [site, slot], data=component), [scalar], [])


def _per_lane(value: Any, degree: int) -> Callable[[Any], Any]:
    if not isinstance(value, tuple | list | Array | Series) or len(value) != degree:
        expected = f"one element, or {degree} of them"
        raise refusal(
            "type", "give one element for all lanes, or one per lane", expected=expected, actual=describe(value)
        )
    return lambda position: take(value, position, safe=True)


def _by_lane(field: Field, value: Any, degree: int) -> Callable[[Any], Any]:
    """What each lane gets. A score or a tie differs by lane if it is a list, an array or a gather."""
    if isinstance(value, Write):
        parts = {"value": _by_lane(field, value.value, degree)}
        for name, key in (("score", value.score), ("tie", value.tie)):
            nested = isinstance(key, tuple) and key and isinstance(key[0], tuple)
            if nested or isinstance(key, list | Array | Series):
                parts[name] = _per_lane(key, degree)
        return lambda position: dataclasses.replace(value, **{name: part(position) for name, part in parts.items()})
    if isinstance(value, Stream):
        value = tuple(entries(value))
    several = isinstance(value, tuple | list) and any(isinstance(part, Write) for part in value)
    return _per_lane(value, degree) if several or not is_one_element(value, field.dtype) else lambda position: value


def each_lane(
    field: Field, lanes: Lanes, action: Callable[[Any, Callable[[], Node], Any], None], unroll: bool = False
) -> None:
    """`action(position, site, present)` for each lane. The lanes of state are all found before any is written."""
    relation, builder = lanes.relation, current()
    require_lanes(field, relation)
    site = locate(relation.domain, lanes.index)
    found = tuple(lane(relation, site, k) for k in entries(range(relation.degree))) if is_volatile(relation) else None

    def step(position: Any, variables: Variables) -> Outcomes:
        endpoint = lane(relation, site, position) if found is None else take(found, position, safe=True)
        present = relation.total or apply("greater_equal", endpoint, 0)
        action(position, lambda: endpoint_site(relation, site, endpoint), present)
        return leave(NEXT, variables)

    positions: Any = range(relation.degree)
    if isinstance(relation, TableRelation | InverseRelation) and relation.degree > SHORT and not (found or unroll):
        positions = Range(0, lane_count(relation, site), 1, positions)
    written = builder.written
    loop(positions, {}, step, Style(unroll=unroll))
    builder.written |= written


def _each_destination(field: Store, index: Any, value: Any, action: Callable[[Piece, Node, Any], None]) -> None:
    if not isinstance(field, Field):
        raise refusal("type", f"{field.label} is a collection", hint="write to it with `c.append(record)`")
    piece, builder = whole_element(field), current()
    if not isinstance(index, Lanes):
        return action(piece, locate(field.space, index), value)
    pick = _by_lane(field, value, index.relation.degree)

    def write_lane(position: Any, site: Callable[[], Node], present: Any) -> None:
        element, now = pick(position), builder.written
        only_if(present, lambda: action(piece, site(), element))
        builder.written = now  # all the values were read before the first lane was written

    each_lane(field, index, write_lane)
    _note_write(field)


def assign(field: Any, index: Any, value: Any) -> None:
    """`f[index] = value`."""
    if isinstance(field, KeyedCollection):
        _note_write(field)
        return keyed.write(field, index, value)
    _each_destination(field, index, value, assign_piece)


def assign_piece(piece: Piece, site: Node, value: Any) -> None:
    if current().order is not None and piece.field not in current().state:
        _note_write(piece.field)
    write_at(piece, site, value if isinstance(value, Write) else Write(Unique(), value))
    _note_write(piece.field)


def updated(piece: Any, op: str, old: Any, operand: Any) -> Any:
    """A value after `+=` and its like. Records combine as they do in a reduction, where Python would join tuples."""
    if not isinstance(old, tuple) or op not in AUGMENTED or overloads(old, op):
        return augmented(op, old, operand)
    scalars = combined(piece, AUGMENTED[op], scalars_of(piece, old), scalars_of(piece, operand))
    return from_scalars(piece, lambda component, _: scalars[component])


def contribute(field: Any, index: Any, op: str, value: Any) -> None:
    """`f[index] += value` and its like, through lanes or to a keyed collection."""
    if op not in AUGMENTED and field not in current().state:
        hint = "give the operation to `lm.reduce(x, op=...)`"
        raise refusal("unsupported_syntax", "several writers take only +=, -=, *=, |=, &= and ^=", hint=hint)
    _require_no_law(value)
    if isinstance(field, KeyedCollection):
        return assign(field, index, Write(Reduce(AUGMENTED[op]), value))
    _each_destination(field, index, value, functools.partial(contribute_piece, op))


def _require_no_law(value: Any) -> None:
    if isinstance(value, Write):
        raise refusal("mixed_laws", "an augmented assignment is a reduction already", hint="assign with `=`")


def contribute_piece(op: str, piece: Any, site: Node, value: Any) -> None:
    """On state it is a read and then a write. An operand is spread over an array, as in NumPy."""
    _require_no_law(value)
    if piece.field in current().state:
        return assign_piece(piece, site, updated(piece, op, read_piece(piece, site), value))
    piece, combine = dataclasses.replace(piece, spreads=True), AUGMENTED[op]
    if op == "subtract" and subtracts_by_scalar(piece):
        combine, value = np.add, negated(piece, _spread(piece, value))
    assign_piece(piece, site, Write(Reduce(combine), value))


@dispatched
def append(collection: Collection, record: Any, group: Any = None, by: Any = None, keep: Any = False) -> None:
    _note_write(collection)
    record, group, by = as_value((record, group, by))
    if (group is None) != (collection.groups is None):
        missing = group is None
        hint = "say `group=`" if missing else "give the collection `groups=`, a space"
        raise refusal("type", f"{collection.label} {'is' if missing else 'is not'} stored by group", hint=hint)
    keys, scalars = _keys(by, "`by`"), scalars_of(collection, record)
    open_port(collection, Collect(keep), (len(keys),))
    _publish(collection, None if collection.groups is None else locate(collection.groups, group), scalars, keys)


def append_scalars(collection: Collection, scalars: list[Any]) -> None:
    """After the records that it holds. Nothing may read the collection."""
    open_port(collection, Collect(keep=True), (0,))
    _publish(collection, None, scalars, [])


def halt_when(test: Any) -> None:
    """In an ordered stage: if the condition holds, finish this item and skip the rest."""
    if current().order is None:
        hint = "use `lm.ordered`; to stop a `lm.repeat`, give it `until=`"
        raise refusal("unsupported_syntax", "only an ordered stage can halt", hint=hint)
    if (halts := single_condition(test)) is not False:
        current().add("halt", (raw(convert(halts, BOOL)),), kept=True)


def check(test: Any, message: str = "an assertion failed", actual: Any = None) -> None:
    """Fail the stage with a message unless the condition holds. `actual` is a number to report with it."""
    if not isinstance(message, str):
        raise refusal("type", "a message is a string", actual=describe(message))
    check_that(single_condition(test), "assertion", message.encode(errors="replace").decode(), actual=actual)
