"""Large collections are split by position. Each becomes fields, which the rest of the pass treats as any others."""

from __future__ import annotations

from collections.abc import Collection

from xdsl.dialects.builtin import ModuleOp

from localmath.dialects import law, limits
from localmath.passes.analysis import writes
from localmath.passes.distribute import accesses, pages
from localmath.passes.distribute.appends import Appends
from localmath.passes.distribute.distribution import Distribution
from localmath.passes.distribute.records import Records
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.writing import Declarations, erase
from localmath.passes.footprint import describe, prove

FEWEST = accesses.LARGE
"""Records of a capacity, or writes to a keyed collection, from which it is split."""
MOST_KEYED_WRITES = 256
"""Of one item. They all wait in an outbox, which must have addresses for as many."""


class Collections:
    def __init__(
        self, module: ModuleOp, whole: Collection[object], declarations: Declarations, distribution: Distribution
    ) -> None:
        self.split = {each: Records(each, declarations, pages.PAGE) for each in _chosen(module, whole)}
        self.appends = Appends(self.split, declarations, distribution)
        self.shapes = [each.shape for each in self.split if each.size >= FEWEST]
        self.shapes += [each.groups.shape for each in self.split if each.groups and each.groups.size >= accesses.SMALL]
        if not self.split:
            return
        for records in self.split.values():
            records.rewrite_reads()
        for stage in law.stages_in(module):
            self.appends.rewrite(stage)
        for collection, records in self.split.items():
            distribution.collections[collection.label.data] = records.dealt
            erase(collection)
        for stage in law.stages_in(module):
            prove(stage)
            describe(stage)

    def find_owners(self, scheme: Scheme) -> None:
        for records in self.split.values():
            for role, field in records.fields.items():
                if accesses.lies_in(field, scheme.parts):
                    records.dealt.owners_of[role] = scheme.owner_map(field.shape)


def _chosen(module: ModuleOp, whole: Collection[object]) -> list[law.CollectionOp]:
    collections = (op for op in module.ops if isinstance(op, law.CollectionOp))
    chosen = [op for op in collections if op.label.data not in whole and op.shape not in whole and _can_split(op)]
    while barred := {store for stage in law.stages_in(module) for store in _barred(stage, chosen)}:
        chosen = [op for op in chosen if op not in barred]
    return chosen


def _can_split(collection: law.CollectionOp) -> bool:
    users = [use.operation for use in collection.handle.uses]
    ports = [op for op in users if isinstance(op, law.Port)]
    size = max([collection.size, *(writes.most_records(port) for port in ports if collection.keyed)])
    is_void = not collection.size or (collection.groups and not collection.groups.size)
    if not users or collection.is_printed or is_void or size < FEWEST:
        return False
    if any(isinstance(op, law.PositionOp) for op in users):
        return False
    if any(isinstance(op, law.StageOp) and op.domain is collection and op.prefix for op in users):
        return False
    if any(
        isinstance(op, law.StageOp) and isinstance(op.domain, law.CollectionOp) and op.domain is not collection
        for op in users
    ):
        return False  # its count is the prefix of a stage over another, which has a count of its own
    return all(map(_can_deal, ports))


def _can_deal(port: law.Port) -> bool:
    fits = writes.most_writes(port) <= MOST_KEYED_WRITES
    fits &= writes.most_records(port) + port.store.size <= limits.TABLE_ROWS
    is_forwards = min(law.stage_of(port).steps) > 0
    return is_forwards and accesses.fits_an_element(port) and (fits or not isinstance(port, law.KeyedOp))


def _barred(stage: law.StageOp, chosen: Collection[law.Store]) -> list[law.Store]:
    """An overflow is found before the stage's other writes are made, so those may have no failure to put first."""
    ports = law.ports_of(stage)
    rivals = (writes.can_conflict(port) or writes.can_overflow(port) for port in ports if port.store not in chosen)
    return [port.store for port in ports if port.store in chosen and writes.can_overflow(port)] * any(rivals)
