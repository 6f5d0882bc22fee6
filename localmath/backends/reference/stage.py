"""Runs one stage: its controls, its topology, its items, and then its publications."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from localmath.backends.reference.body import Body
from localmath.backends.reference.publication import State, rank, settle
from localmath.backends.reference.storage import Snapshot
from localmath.backends.reference.topology import Topology, flatten, is_settled_at_setup, needs_rows, with_parts
from localmath.diagnostics import LocalMathError
from localmath.dialects import law
from localmath.dialects.locations import error_at, origin_of

Item = tuple[int, ...]
"""The flat index, then the coordinates."""


class Stage:
    def __init__(self, op: law.StageOp, relations: Sequence[law.Relation], snapshot: Snapshot, topology: Topology):
        """`relations` are all the module's, in the order of declaration."""
        self.op, self.snapshot, self.topology = op, snapshot, topology
        self.body = Body(op, snapshot, topology)
        self.subset = None if op.subset is None else op.target(op.subset, law.Relation, "a relation")
        read = [inner.relation for inner in op.walk() if isinstance(inner, law.RelationRead)]
        used = with_parts([*read, self.subset] if self.subset else read)
        tabled = [relation for relation in relations if relation in used and needs_rows(relation)]
        self.fixed_topology = [relation for relation in tabled if is_settled_at_setup(relation)]
        self.changing_topology = [relation for relation in tabled if not is_settled_at_setup(relation)]

    def refresh(self, relations: Iterable[law.Relation]) -> None:
        try:
            for relation in relations:
                self.topology.refresh(relation)
        except LocalMathError as error:
            error.origin = origin_of(self.op)
            raise

    def run(self) -> None:
        if self.op.gate is not None and not self.snapshot.control(self.op.gate.owner):
            return
        publications = list(self.body.publications.values())
        try:
            prefix = self._prefix()
            self.refresh(self.changing_topology)
            items: Iterable[Item] = self._items(prefix)
            if self.op.ordered:
                items = self._in_order(list(items))
                self.snapshot.update(
                    {state.name: state.initial() for state in publications if isinstance(state, State)}
                )
            self._evaluate(items)
            settle(publications)
        finally:
            self.snapshot.renew()
            for publication in publications:
                publication.reset()

    def _prefix(self) -> int:
        """The flat index below which items run."""
        domain = self.op.domain
        prefix = domain.size if self.op.prefix is None else self.snapshot.control(self.op.prefix.owner)
        if not 0 <= prefix <= domain.size:
            facts = {"expected": f"0 <= prefix <= {domain.size}", "actual": prefix}
            raise error_at(self.op, "invalid_control", "the prefix is outside the domain", **facts)
        return min(prefix, self.snapshot.count(domain)) if isinstance(domain, law.CollectionOp) else prefix

    def _items(self, prefix: int) -> Iterator[Item]:
        """The items that the controls let through. Lazy, so that a subset's key fails in its item's turn."""
        op, shape = self.op, self.op.domain.shape
        mask = None if op.mask is None else self.snapshot[op.target(op.mask, law.FieldOp, "a field").label.data][0]
        subset = None if self.subset is None else self.topology.lanes(self.subset)
        for coordinates in itertools.product(*(span.values(below=prefix) for span in op.spans)):
            item = flatten(coordinates, shape)
            if item is None or item >= prefix:
                if op.is_stepped:
                    continue
                return
            if mask is not None and not mask[item]:
                continue
            try:
                absent = subset is not None and subset(item, 0) in (law.ABSENT, law.EXTERIOR)
            except LocalMathError as error:
                error.item, error.origin = item, origin_of(op)
                raise
            if not absent:
                yield item, *coordinates

    def _in_order(self, items: list[Item]) -> list[Item]:
        fields = [self.op.target(handle, law.FieldOp, "a field") for handle in self.op.by]
        if not fields:
            return items
        columns, dtypes = [self.snapshot[field.label.data][0] for field in fields], [field.dtype for field in fields]
        by_rank: dict[tuple, Item] = {}
        for item in items:
            place = rank([column[item[0]] for column in columns], dtypes)
            if place in by_rank:
                raise error_at(self.op, "duplicate_order", "two items have equal keys", item=item[0])
            by_rank[place] = item
        return [by_rank[place] for place in sorted(by_rank)]

    def _evaluate(self, items: Iterable[Item]) -> None:
        body = self.body
        body.halted = False
        for item in items:
            try:
                body.run_item(*item)
            except LocalMathError as error:
                error.item = item[0]
                raise
            if body.halted:
                return
