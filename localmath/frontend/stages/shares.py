"""From a stage's writes to ports. Scalars that are always written together share one."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from localmath.diagnostics import LocalMathError
from localmath.dialects.law import components, member_of, members
from localmath.frontend.descriptors import Field
from localmath.frontend.errors import refusal, relocate
from localmath.frontend.stages.accesses import are_owned, in_loop, in_order, place_of, site_of
from localmath.frontend.stages.ports import Port, disagreement, restricted
from localmath.frontend.trace.graph import Node, current


class Share(NamedTuple):
    """What a port writes of a field: see `law.unique`."""

    field: Field
    only: tuple[int, ...]
    singly: bool = False


def _shares(field: Field, writes: Sequence[Node]) -> dict[int, Share]:
    """That of each component that is written. A member with a computed position goes scalar by scalar."""
    shares, writers = dict[int, Share](), dict[int, list[Node]]()
    for write in writes:
        for spot in write.data.spots:
            if spot.slot is not None and spot.component not in shares:
                member = members(field.dtype)[member_of(field.dtype, spot.component)]
                only = tuple(range(member.first, member.first + member.size))
                shares |= dict.fromkeys(only, Share(field, only, singly=True))
        for component in {spot.component for spot in write.data.spots}:
            writers.setdefault(component, []).append(write)
    groups: dict[tuple[Node, ...], list[int]] = {}
    for component in sorted(writers.keys() - shares.keys()):
        groups.setdefault(tuple(writers[component]), []).append(component)
    for group in groups.values():
        shares |= dict.fromkeys(group, Share(field, tuple(group)))
    return shares


def _pieces(field: Field, writes: Sequence[Node]) -> Iterator[tuple[Node, Share, list[int], Port | None]]:
    """Each write, cut up by port: the positions of those scalars in it, and its law on them if it has one."""
    shares = _shares(field, writes)
    for write in writes:
        spots, done = write.data.spots, set()
        positions = {spot.component: position for position, spot in enumerate(spots)}
        for component, position in sorted(positions.items()):
            if (share := shares[component]).singly or share.only[0] not in done:
                done.add(component)
                own = [position] if share.singly else [positions[k] for k in share.only]
                yield write, share, own, restricted(write.data.port, own, len(spots))


def mixed_laws(field: Field, writes: Sequence[Node]) -> LocalMathError | None:
    """The refusal, if two of these writes give one scalar different laws."""
    known: dict[int, Port] = {}
    for write, share, _, port in _pieces(field, writes):
        if port is None:
            message = f"{field.label} is written in parts, and under an `op` that mixes the scalars of those parts"
            return relocate(refusal("mixed_laws", message, hint="give every write the same part"), write.origin)
        if known.setdefault(share.only[0], port) != port:
            return relocate(disagreement(field, known[share.only[0]], port), write.origin)
        if share.singly and port.law == "unique" and port.option:
            hint = "write the whole array, or fill what is left with `onempty=`"
            return relocate(
                refusal("not_static", "`total` needs static positions in an element", hint=hint), write.origin
            )
    return None


def share_out() -> None:
    """Makes each `write` node the publications of its ports, which take the field's place among the stage's ports."""
    builder, by_field = current(), dict[Field, list[Node]]()
    for node in in_order(builder.root):
        if node.op == "write":
            by_field.setdefault(node.data.field, []).append(node)
    ports, made = dict[Any, Port](), dict[Node, list[Node]]()
    for field, declared in builder.ports.items():
        if (writes := by_field.get(field)) is None:
            ports |= {} if declared is None else {field: declared}
            continue
        if (error := mixed_laws(field, writes)) is not None:
            raise error
        again = _may_repeat(field, writes)
        for write, share, positions, port in _pieces(field, writes):
            assert port is not None
            key = share if share.singly or len(share.only) < len(components(field.dtype)) else field
            if key not in ports:
                ports[key] = dataclasses.replace(
                    port, again=port.law == "unique" and again, origin=(declared or port).origin
                )
            made.setdefault(write, []).extend(_publication(write, key, positions))
    builder.ports = ports
    for scope in {write.scope for write in made if write.scope is not None}:
        scope.nodes = [new for node in scope.nodes for new in made.get(node, (node,))]


def _may_repeat(field: Field, writes: Sequence[Node]) -> bool:
    """Whether they stay in the item's rows, and may meet there other than as writes to its own element do."""
    builder, places = current(), {place_of(site_of(write)) for write in writes}
    is_own = all(not any(offsets) and bases in ((builder.item,), (*builder.binders,)) for bases, offsets in places)
    if any(spot.slot for write in writes for spot in write.data.spots):
        return are_owned(places, field)
    return are_owned(places, field) and not is_own and (len(writes) > 1 or in_loop(writes[0].scope))


def _publication(write: Node, key: Any, positions: Sequence[int]) -> list[Node]:
    written, nodes = write.data, []
    site, scalars = written.site, [written.scalars[position] for position in positions]
    if isinstance(key, Share) and key.singly:
        component, slot = written.spots[positions[0]]
        nodes.append(site := Node("scalar", [site] if slot is None else [site, slot], None, component, write.scope))
    args = [site, *scalars, *(each.node for each in written.keys if hasattr(each, "node"))]
    nodes.append(Node("publish", args, None, (key, site, scalars, written.keys), write.scope))
    nodes[-1].kept = True
    for node in nodes:
        node.origin = write.origin
    return nodes
