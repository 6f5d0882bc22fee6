"""What is known of a stage while its body is traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from localmath.diagnostics import SourceOrigin
from localmath.frontend.stages.domains import Control, Domain, Order
from localmath.frontend.trace.graph import Builder, Node
from localmath.frontend.trace.kinds import INT64, Scalar


class StageBuilder(Builder):
    """`notation`: the source is Python, whose reader would expect a read to see the item's earlier write."""

    def __init__(
        self,
        label: str,
        domain: Domain,
        control: Control,
        order: Order | None,
        origin: SourceOrigin | None,
        call: Callable[..., Any],
        notation: bool,
    ) -> None:
        super().__init__(call)
        self.label, self.domain, self.order, self.stage_origin, self.notation = label, domain, order, origin, notation
        self.controls = control.sources(domain)
        self.state = frozenset(order.state if order else ())
        self.before_emitting: Callable[[list[Any]], None] = lambda used: None
        self.publications: dict[str, Any] = {}
        self.published: set[str] = set()
        self.searched: set[Any] = set()
        self.assigned: set[Any] = set()
        """Keyed collections that are searched, and those that get a plain assignment."""
        self.rows: frozenset[Any] = frozenset()
        self.wants_rows: set[Any] = set()
        """Grids of which one index takes a row, and those of which it turns out that it should."""
        self.lone_indices: dict[bool, dict[Any, Any]] = {True: {}, False: {}}
        """The grids of which one integer takes a row (True) or an element, and where it first does."""
        self.references: dict[object, Any] = {}
        self.changes: dict[Any, Any] = {}
        """See `references`: by a record's `id` or an array's owner, and by mark."""
        self.writes_through = False
        self.changed_records: set[Any] = set()
        self.part_places: dict[Any, set[Any]] = {}
        """The fields whose records are changed under a name, and the places of records of which a part is written."""
        self.binders = [Node("binder", (), INT64, axis, self.root) for axis in range(len(domain.extents))]
        self.item = self.binders[0] if len(self.binders) == 1 else Node("item", (), INT64, None, self.root)

    def flat_item(self) -> Scalar:
        return Scalar(self.item, weak=True)

    def coordinates(self) -> tuple[Scalar, ...]:
        return tuple(Scalar(binder, weak=True) for binder in self.binders)
