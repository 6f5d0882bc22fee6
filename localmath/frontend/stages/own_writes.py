"""What an item's reads see of its own writes. It is settled once the body is traced, when every access is known."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from localmath.diagnostics import LocalMathError
from localmath.dialects.law import components
from localmath.frontend.descriptors import Field
from localmath.frontend.descriptors.stores import PRINTS
from localmath.frontend.errors import refusal, relocate
from localmath.frontend.stages.accesses import (
    Place,
    are_apart,
    are_owned,
    components_of,
    in_order,
    may_precede,
    place_of,
    site_of,
)
from localmath.frontend.stages.cells import MOST_SELECTED, Threading
from localmath.frontend.stages.shares import mixed_laws
from localmath.frontend.trace.graph import Node, current
from localmath.sizes import same


class Rows(Exception):  # noqa: N818
    """Each item reads back rows that are its alone, so the stage is an ordered one with this state."""

    def __init__(self, state: Sequence[Field]) -> None:
        self.state = state


def settle_own_writes(live: set[Node]) -> None:
    """Makes each recall a read of the snapshot, or the value that the item wrote."""
    nodes = [node for node in in_order(current().root) if node in live]
    numbers = {node: number for number, node in enumerate(nodes)}
    by_field: dict[Field, list[Node]] = {}
    for node in (node for node in nodes if node.op in ("write", "recall")):
        by_field.setdefault(node.data.field if node.op == "write" else node.data[0], []).append(node)
    plans = {field: _Accesses(field, accesses, numbers) for field, accesses in by_field.items()}
    for plan in plans.values():
        if plan.is_tangled and not plan.fits_cells() and plan.is_owned and _may_be_ordered(plans, nodes):
            raise Rows(list(plans))
    domain = current().domain
    is_alone = all(same(*domain.reach(axis)) for axis in range(len(domain.extents)))
    may_be_ordered = is_alone and _may_be_ordered(plans, nodes, is_alone)
    try:
        for plan in plans.values():
            plan.settle()
    except LocalMathError:
        if may_be_ordered:
            raise Rows(list(plans)) from None
        raise


class _Accesses:
    def __init__(self, field: Field, accesses: list[Node], numbers: dict[Node, int]) -> None:
        self.field, self.numbers = field, numbers
        self.writes = [node for node in accesses if node.op == "write"]
        self.writers: dict[int, list[Node]] = {}
        for write in self.writes:
            for component in components_of(write):
                self.writers.setdefault(component, []).append(write)
        self.recalls = []
        for node in (node for node in accesses if node.op == "recall"):
            if any(may_precede(write, node, numbers) for k in components_of(node) for write in self.writers.get(k, ())):
                self.recalls.append(node)
            else:
                node.op, node.data = "read", (field, node.data[1].component)
        self.places = {node: place_of(site_of(node)) for node in (*self.writes, *self.recalls)}
        self.is_owned = bool(self.places) and are_owned(self.places.values(), field)
        self.is_tangled = bool(self.recalls) or mixed_laws(field, self.writes) is not None

    def fits_cells(self) -> bool:
        return self.is_owned and all(map(_fits_cell, self.places)) and are_apart(self.places.values())

    def settle(self) -> None:
        size = len(components(self.field.dtype))
        has_parts = any(len(write.data.spots) < size for write in self.writes)
        if (self.is_tangled or has_parts) and self.fits_cells():
            self._thread(list(self.places), owned=True)
        elif self.is_tangled:
            self._settle_assigned()

    def _settle_assigned(self) -> None:
        """Any place that the item has assigned is its own: a second writer would fail the stage."""
        by_place: dict[Place, list[Node]] = {}
        for node, place in self.places.items():
            by_place.setdefault(place, []).append(node)
        chosen = []
        for nodes in by_place.values():
            laws = {node.data.port.law if node.op == "write" else "recall" for node in nodes}
            if "unique" in laws and len(laws) > 1 and all(map(_fits_cell, nodes)) and not self.is_owned:
                chosen += nodes
            elif "recall" in laws:
                raise self._refusal(next(node for node in nodes if node.op == "recall"))
        self._thread(chosen, owned=False)

    def _thread(self, nodes: list[Node], owned: bool) -> None:
        accesses = sorted(nodes, key=self.numbers.__getitem__)
        Threading(self.field, accesses, None if owned else self._refusal).run(current().root, {})

    def _refusal(self, access: Node) -> LocalMathError:
        if access.op == "write" and (error := mixed_laws(self.field, self.writes)) is not None:
            return error
        name, place = self.field.label, self.places[access]
        here = [write for write in self.writes if self.places[write] == place]
        if not all(write.data.is_plain for write in self.writes):
            hint = "only `=` and `+=` can be read back: keep the value in a variable, or read it in a second stage"
        elif self.is_owned:
            hint = (
                f"an item may read back its rows if the stage's other fields are read and written in its rows too, or "
                f"only summed into; split the stage, or write `@lm.ordered(space, state=[{name}, ...])`"
            )
        elif here and all(write.data.port.law == "reduce" for write in here):
            hint = (
                f"other items may add there too, so read the total in a second stage; if none does, write "
                f"`{name}[k] = {name}[k] + x`; for a running count, `@lm.ordered(space, state=[{name}])`"
            )
        elif any(map(_is_stepped, place.bases)):
            hint = (
                "if the loop's step keeps the writes apart from the reads, as in red-black, make each colour a part of "
                f"the space: `@lm.law(cells[1:-1:2, 1:-1:2])`; for a sweep, write `@lm.ordered(space, state=[{name}])`"
            )
        else:
            hint = (
                f"for the old value, read it before the write; for every item's new value, use a second stage; for "
                f"those of the earlier items, write `@lm.ordered(space, state=[{name}])`"
            )
        message = f"{name} is read after this item may have written it, and not at a place that is the item's own"
        message = message.partition(",")[0] if self.is_owned else message
        return relocate(refusal("read_after_write", message, hint=hint), access.origin)


def _is_stepped(base: Any) -> bool:
    """Whether a coordinate is a loop's counter times a step, plus a start."""
    if type(base) is not Node or base.op not in ("add", "multiply"):
        return False
    return getattr(base.args[0], "op", None) == "counter" if base.op == "multiply" else any(map(_is_stepped, base.args))


def _fits_cell(access: Node) -> bool:
    spots = access.data.spots if access.op == "write" else access.data[1:]
    return (access.op != "write" or access.data.is_plain) and all(len(spot.reach) <= MOST_SELECTED for spot in spots)


def _may_be_ordered(plans: dict[Field, _Accesses], nodes: Sequence[Node], is_alone: bool = False) -> bool:
    """Whether running the items one at a time, with each written field as state, gives the same."""
    builder = current()
    if builder.ports.keys() - {PRINTS} != plans.keys() or not builder.notation:
        return False
    if any(node.op in ("lane", "lanes") and not plans.keys().isdisjoint(node.data.fields) for node in nodes):
        return False
    for field, plan in plans.items():
        reads = [place_of(site_of(node)) for node in nodes if node.op == "read" and node.data[0] is field]
        only_folds = not reads and not plan.is_tangled and all(write.data.port.combine for write in plan.writes)
        is_private = is_alone or are_owned([*plan.places.values(), *reads], field)
        if not (only_folds or is_private) or not all(write.data.is_plain for write in plan.writes):
            return False
    return True
