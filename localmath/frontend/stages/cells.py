"""Keeps what an item writes to a place in variables, so that it can read them, and writes the place once at the end."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from localmath.diagnostics import LocalMathError
from localmath.dialects.law import components
from localmath.frontend.descriptors import Field
from localmath.frontend.stages.accesses import (
    Place,
    Written,
    add_write,
    components_of,
    inner_scopes,
    is_loop,
    place_of,
    scopes_around,
    site_of,
)
from localmath.frontend.stages.pieces import Spot
from localmath.frontend.stages.ports import Port, evaluate
from localmath.frontend.trace.arrays import read
from localmath.frontend.trace.branches import choose, only_if
from localmath.frontend.trace.graph import Node, Scope, current, identity
from localmath.frontend.trace.kinds import Scalar, raw, same_number, wrap
from localmath.frontend.trace.scalars import primitive, select

MOST_SELECTED = 16
"""The scalars among which a computed position may choose."""


class Cell(NamedTuple):
    """One scalar of a place. `value` means something where it is `known`; it is `dirty` once it has been written."""

    value: Any
    known: Any = np.False_
    dirty: Any = np.False_


Cells = dict[tuple[Place, int], Cell]


def _is(flag: Any, value: bool) -> bool:
    return type(flag) is not Scalar and bool(flag) == value


class Threading:
    """Rewrites the `accesses`, which are writes and recalls of one field.

    At a place that is not the item's own, only what it has certainly assigned can be read: else `refuse` is raised.
    """

    def __init__(self, field: Field, accesses: Sequence[Node], refuse: Callable[[Node], LocalMathError] | None) -> None:
        self.builder, self.field, self.dtypes, self.refuse = current(), field, components(field.dtype), refuse
        self.places = {access: place_of(site_of(access)) for access in accesses}
        self.sites = {place: site_of(access) for access, place in reversed(self.places.items())}
        self.inside: dict[Node, list[Node]] = {}
        """The accesses in each branch and loop."""
        for access in accesses:
            for scope in scopes_around(access.scope):
                if scope.owner is not None:
                    self.inside.setdefault(scope.owner, []).append(access)
        writes: dict[Place, list[Node]] = {}
        for access in (access for access in accesses if access.op == "write"):
            writes.setdefault(self.places[access], []).append(access)
        self.ends: dict[Node, list[Node]] = {}
        """The last write of each place that is complete after a node."""
        for place, own in writes.items():
            self.ends.setdefault(_holder(place, own), []).append(own[-1])

    def run(self, scope: Scope, cells: Cells) -> Cells:
        nodes, scope.nodes, cells = scope.nodes, [], dict(cells)
        scope.known = {key: node for key, node in scope.known.items() if node.scope is None}
        with self.builder.inside(scope):
            for node in nodes:
                self.builder.origin = node.origin
                if node in self.places:
                    (self._write if node.op == "write" else self._recall)(node, cells)
                elif node in self.inside:
                    cells = (self._branch if node.op == "if" else self._loop)(node, cells)
                if node.op != "write" or node not in self.places:
                    scope.nodes.append(node)
                for last in self.ends.get(node, ()):
                    self.builder.origin = last.origin
                    self._publish(self.places[last], cells)
        return {key: cell for key, cell in cells.items() if key[0].home is not scope}

    def _blank(self, component: int) -> Cell:
        return Cell(self.dtypes[component].type(0))

    def _value(self, access: Node, site: Node, component: int, cells: Cells) -> Any:
        key = self.places[access], component
        cell = cells.get(key) or self._blank(component)
        if self.refuse is not None and not _is(cell.dirty, True):
            raise self.refuse(access)
        if not _is(cell.known, True):
            stored = functools.partial(read, self.field, site, component, self.dtypes[component])
            cell = cells[key] = Cell(choose(cell.known, lambda: cell.value, stored), np.True_, cell.dirty)
        return cell.value

    def _pick(self, access: Node, spot: Spot, cells: Cells) -> Any:
        value, *others = (self._value(access, site_of(access), component, cells) for component in spot.reach)
        for position, other in enumerate(others, 1):
            value = select(_is_at(spot, position), other, value)
        return value

    def _recall(self, node: Node, cells: Cells) -> None:
        node.args = [raw(self._pick(node, node.data[1], cells))]
        node.op = "same"

    def _write(self, node: Node, cells: Cells) -> None:
        written, place = node.data, self.places[node]
        values = [wrap(scalar) for scalar in written.scalars]
        if written.port.combine is not None:
            values = evaluate(
                written.port.combine, [*(self._pick(node, spot, cells) for spot in written.spots), *values]
            )
        for spot, value in zip(written.spots, values, strict=True):
            for position, component in enumerate(spot.reach):
                new = value
                if spot.slot is not None:
                    new = select(_is_at(spot, position), value, self._value(node, written.site, component, cells))
                cells[place, component] = Cell(new, np.True_, np.True_)

    def _branch(self, node: Node, cells: Cells) -> Cells:
        arms, condition = [self.run(scope, cells) for scope in inner_scopes(node)], wrap(node.args[0])
        merged, results, later = {}, {}, self.builder.scope.nodes

        def meet(pair: Sequence[Any]) -> Any:
            if same_number(*pair):
                return pair[0]
            if [*map(_is, pair, (True, False))] == [True, True] and pair[0].dtype == bool:
                return condition
            args = [*map(raw, pair)]
            if (key := (*map(identity, args),)) not in results:
                results[key] = Node("result", args, args[0].dtype, node, self.builder.scope)
                node.data[1].append(results[key])
            return Scalar(results[key])

        assert later is self.builder.scope.nodes
        for key in arms[0] | arms[1]:
            both = [arm.get(key) or self._blank(key[1]) for arm in arms]
            before = cells.get(key) or self._blank(key[1])
            is_read = all(same_number(cell.dirty, before.dirty) for cell in both) and _is(before.dirty, False)
            merged[key] = before if is_read else Cell(*map(meet, zip(*both, strict=True)))
        return merged

    def _loop(self, node: Node, cells: Cells) -> Cells:
        scope, _, carried, results, *_ = node.data
        accesses = [access for access in self.inside[node] if scope not in scopes_around(self.places[access].home)]
        cells = dict(cells)
        for access in accesses:
            if self.refuse is None and _reads(access) and (site := self._site_before_loop(access)) is not None:
                for component in components_of(access):
                    self._value(access, site, component, cells)
        changed = [
            (self.places[each], k) for each in accesses if each.op == "write" for k in sorted(components_of(each))
        ]
        starts: Cells = {}
        for key in dict.fromkeys(changed):
            value, *flags = cells.get(key) or self._blank(key[1])
            parts = [Scalar(Node("carried", [raw(part)], raw(part).dtype, None, scope)) for part in (value, *flags)]
            starts[key] = Cell(
                parts[0], *(old if _is(old, True) else new for old, new in zip(flags, parts[1:], strict=True))
            )
        ends = self.run(scope, cells | starts)
        runs = node.static and node.args[0] < node.args[1]

        def final(start: Any, end: Any, is_flag: bool) -> Any:
            if type(start) is not Scalar:
                return start
            start.node.args = [start.node.args[0], raw(end)]
            carried.append(start.node)
            results[start.node] = Node("result", [start.node], start.node.dtype, node, self.builder.scope)
            return end if is_flag and runs and _is(end, True) else Scalar(results[start.node])

        return cells | {key: Cell(*map(final, starts[key], ends[key], (False, True, True))) for key in starts}

    def _site_before_loop(self, access: Node) -> Node | None:
        """The site, if it is known to exist even when the loop has no rounds."""
        first = self.sites[self.places[access]]
        if first.visible:
            return first
        is_fixed = all(type(each) is not Node or each.op in ("binder", "item") for each in first.args)
        return self._site(self.places[access]) if is_fixed and not first.kept else None

    def _site(self, place: Place) -> Node:
        if (first := self.sites[place]).visible:
            return first
        args = [np.int64(0) if base is None else base for base in place.bases]
        return self.builder.share("at", args, data=(first.data[0], place.offsets, first.data[2]))

    def _publish(self, place: Place, cells: Cells) -> None:
        groups: dict[Any, list[int]] = {}
        for component in range(len(self.dtypes)):
            if (cell := cells.get((place, component))) is not None and not _is(cell.dirty, False):
                groups.setdefault(identity(raw(cell.dirty)), []).append(component)
        for group in groups.values():
            scalars, spots = [raw(cells[place, k].value) for k in group], [*map(Spot, group)]
            port = Port("unique", False, origin=self.builder.origin)

            def write(spots: Any = spots, scalars: Any = scalars, port: Port = port) -> None:
                add_write(Written(self.field, self._site(place), spots, scalars, [], port))

            only_if(cells[place, group[0]].dirty, write)


def _is_at(spot: Spot, position: int) -> Any:
    assert spot.slot is not None
    return primitive("equal", wrap(spot.slot.args[0]), np.int64(position))


def _reads(access: Node) -> bool:
    written = access.data
    return access.op == "recall" or written.port.combine is not None or any(spot.slot for spot in written.spots)


def _holder(place: Place, writes: Sequence[Node]) -> Node:
    """What holds the last write, in the innermost scope that has them all and does not run again for this place."""
    shared: Collection[Scope] = set.intersection(*(set(scopes_around(write.scope)) for write in writes))
    node, holder = writes[-1], writes[-1]
    for scope in scopes_around(writes[-1].scope):
        if scope is place.home or scope.owner is None:
            break
        node = scope.owner
        if is_loop(scope) or scope not in shared:
            holder = node
    return holder
