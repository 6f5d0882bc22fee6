"""What is known of a stage while its body is traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from localmath.diagnostics import SourceOrigin
from localmath.frontend.stages.domains import Control, Domain, Order
from localmath.frontend.trace.graph import Builder, Node
from localmath.frontend.trace.scalars import INT64, Scalar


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
        self.moments: dict[Any, list[Any]] = {}
        """When values were taken from each field that can change."""
        self.lone_indices: dict[bool, Any] = {}
        """A grid of which one index takes a row (True), and one of which it takes an element."""
        self.copies_of: dict[object, Any] = {}
        """The store from which a changed array was read, by the array's owner."""
        self.binders = [Node("binder", (), INT64, axis, self.root) for axis in range(len(domain.extents))]
        self.item = self.binders[0] if len(self.binders) == 1 else Node("item", (), INT64, None, self.root)

    def flat_item(self) -> Scalar:
        return Scalar(self.item, weak=True)

    def coordinates(self) -> tuple[Scalar, ...]:
        return tuple(Scalar(binder, weak=True) for binder in self.binders)
