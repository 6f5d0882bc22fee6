"""A stage's writes to a field, and the reads that may follow them: where they are, and in what order they can run."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from localmath.frontend.descriptors import Field
from localmath.frontend.stages.pieces import Spot
from localmath.frontend.stages.ports import Port
from localmath.frontend.trace.graph import Node, Scope, current, identity


@dataclasses.dataclass(frozen=True, eq=False)
class Written:
    """The data of a `write` node. `port` is its law on just these scalars."""

    field: Field
    site: Node
    spots: Sequence[Spot]
    scalars: Sequence[Any]
    keys: Sequence[Any]
    port: Port

    @property
    def is_plain(self) -> bool:
        """Whether it means what Python's `=` or `+=` does."""
        port = self.port
        return port.blank is None and (port.law, port.option) in (("unique", False), ("reduce", "canonical"))


def add_write(written: Written) -> Node:
    slots = [spot.slot for spot in written.spots if spot.slot is not None]
    args = [written.site, *written.scalars, *(key.node for key in written.keys if hasattr(key, "node")), *slots]
    return current().add("write", args, data=written, kept=True)


class Place(NamedTuple):
    """A site, whichever node gives it: for each coordinate a node or None, and an offset."""

    bases: tuple[Node | None, ...]
    offsets: tuple[int, ...]

    @property
    def home(self) -> Scope:
        """The outermost scope in which it is one place."""
        scopes = [base.scope for base in self.bases if base is not None and base.scope is not None]
        return max(scopes, key=lambda scope: scope.depth, default=current().root)


def site_of(access: Node) -> Node:
    return access.args[0]


def place_of(site: Node) -> Place:
    bases, offsets = [], []
    for base, offset in zip(site.args, site.data[1], strict=True):
        while type(base) is Node and base.op == "add" and type(base.args[1]) is not Node:
            base, offset = base.args[0], offset + int(base.args[1])
        bases.append(identity(base) if type(base) is Node else None)
        offsets.append(offset if type(base) is Node else offset + int(base))
    return Place(tuple(bases), tuple(offsets))


def components_of(access: Node) -> set[int]:
    spots = access.data.spots if access.op == "write" else access.data[1:]
    return {component for spot in spots for component in spot.reach}


def scopes_around(scope: Scope | None) -> Iterator[Scope]:
    """From this one outwards."""
    while scope is not None:
        yield scope
        scope = scope.parent


def is_loop(scope: Scope) -> bool:
    return scope.owner is not None and scope.owner.op == "loop"


def in_loop(scope: Scope | None) -> bool:
    return any(map(is_loop, scopes_around(scope)))


def inner_scopes(node: Node) -> Sequence[Scope]:
    return node.data[0] if node.op == "if" else node.data[:1] if node.op == "loop" else ()


def in_order(scope: Scope) -> Iterator[Node]:
    for node in scope.nodes:
        yield node
        for inner in inner_scopes(node):
            yield from in_order(inner)


def may_precede(first: Node, second: Node, numbers: dict[Node, int]) -> bool:
    """`numbers` gives the order of the text."""
    paths = ([*scopes_around(node.scope)][::-1] for node in (first, second))
    for one, other in zip(*paths, strict=False):
        if one is not other:
            return one.owner is not other.owner and numbers[first] < numbers[second]
        if is_loop(one):
            return True
    return numbers[first] < numbers[second]


def are_owned(places: Iterable[Place], field: Field) -> bool:
    """Whether each binder stands on the same axis of them all, so that no other item reaches any of them."""
    builder = current()
    wrapped = builder.domain.wrap if field.space is builder.domain.over else ()
    axes = ({(len(place.bases), *axis) for axis in enumerate(zip(*place, strict=True))} for place in places)
    shared = set.intersection(*axes)
    bases = {
        base for rank, axis, (base, _) in shared if rank == 1 or axis not in wrapped or base is builder.binders[axis]
    }
    return builder.item in bases or bases.issuperset(builder.binders)


def are_apart(places: Iterable[Place]) -> bool:
    """Whether they are proved to differ from each other, and each from itself in another round of a loop."""
    groups: dict[tuple[Node | None, ...], list[tuple[int | None, ...]]] = {}
    for place in set(places):
        if any(is_loop(scope) and scope.owner.data[1] not in place.bases for scope in scopes_around(place.home)):  # type: ignore[union-attr]
            return False
        steady = (None if base and in_loop(base.scope) else offset for base, offset in zip(*place, strict=True))
        groups.setdefault(place.bases, []).append(tuple(steady))
    if any(len(set(group)) < len(group) for group in groups.values()):
        return False
    for (left, ones), (right, others) in itertools.combinations(groups.items(), 2):
        shared = [axis for axis, pair in enumerate(zip(left, right, strict=False)) if pair[0] is pair[1]]
        marks = [{tuple(offsets[axis] for axis in shared) for offsets in group} for group in (ones, others)]
        if len(left) != len(right) or not marks[0].isdisjoint(marks[1]):
            return False
    return True
