"""Validates and copies stored tables, inverts relations, and indexes a collection by its sources."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint

from localmath.dialects import law, plan
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.manifest import UNSEEN
from localmath.passes.analysis import topology
from localmath.passes.analysis.gaps import is_ragged
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.keys import Packing, bits_for
from localmath.passes.emit.memory import I32, I64, Array, Elements, Site
from localmath.passes.emit.sorting import Sorter, find_starts
from localmath.passes.emit.steps import Steps, memory_op
from localmath.passes.relations.lanes import Lanes, Lists, Table, Tables, keys_of
from localmath.passes.schedule.layouts import contiguous
from localmath.passes.verify.bindings import table_shapes
from localmath.sizes import (
    greatest,
    most_items,
)


class Topology:
    def __init__(self, tables: Tables) -> None:
        self.tables, self.plan = tables, tables.plan
        self.stage: str | None = None
        """The name of the stage for which a table is being built."""
        self._given: dict[law.Relation, dict[str, Array]] = {}
        self._epochs: dict[law.Relation, int] = {}
        """For a mutable relation, the status word that counts its validations."""
        self._freshness: dict[law.Relation, tuple[int, int]] = {}
        """For an inverse that is rebuilt, the words with the version that it was built from and whether it is stale."""

    def refresh(self, steps: Steps, op: plan.RefreshOp) -> None:
        relation = op.of.owner
        if isinstance(relation, law.CollectionOp):
            self._index_sources(steps, relation, Elements.of(op.using[1:]), Array.of(op.using[0]))
            return
        assert isinstance(relation, law.Relation)
        fields = keys_of(relation, op.using)
        if topology.is_constant(relation) or (relation.is_stored and not topology.is_mutable(relation)):
            if relation not in self.tables.rows and relation not in self.tables.lists:
                with self.plan.steps(InsertPoint.at_end(self.plan.setup.body.block), op.location) as setup:
                    self._build(setup, relation, fields)
        elif relation.is_stored:
            self._copy_when_edited(steps, relation)
        elif fields:
            self._build(steps, relation, fields)
        else:
            with steps.when_stale(self._epochs_of(relation), self._words(steps, relation)):
                self._build(steps, relation, fields)

    def _words(self, steps: Steps, relation: law.Relation) -> tuple[int, int]:
        if relation not in self._freshness:
            self._freshness[relation] = steps.word(), steps.word(1)
        return self._freshness[relation]

    def _epochs_of(self, relation: law.Relation) -> tuple[int, ...]:
        return tuple(self._epochs[part] for part in topology.closure([relation]) if part in self._epochs)

    def _kept(self, relation: law.Relation) -> dict[str, Any]:
        """The facts of its workspace."""
        epochs = None if topology.fields_of(relation) and not relation.is_stored else self._epochs_of(relation)
        return {"kept": True, "epochs": epochs, "coherent": relation.is_stored and topology.is_coherent(relation)}

    def _build(self, steps: Steps, relation: law.Relation, fields: Mapping[law.FieldOp, Array]) -> None:
        self._invert(steps, relation, fields) if isinstance(relation, law.InverseOp) else self._copy(steps, relation)

    def _check(self, b: Builder, holds: SSAValue, message: str, expected: str, bound: int, actual: Index) -> None:
        b.check(holds, plan.Reason("bad_table", message, expected, self.stage).up_to(bound), actual)

    def given(self, relation: law.Relation) -> dict[str, Array]:
        """A stored relation's tables, as the caller gave them."""
        if relation not in self._given:
            name, self._given[relation] = relation.label.data, {}
            tables = law.storage_of(relation, {}).get("tables") or {
                part: {"dtype": "int32", "shape": shape, "strides": contiguous(shape, 4)}
                for part, shape in table_shapes(relation, relation.domain.size, 1).items()
            }
            for part, table in tables.items():
                array = np.dtype(table["dtype"]), table["shape"], table["strides"]
                facts = {"parts": (part,), "names": (f"{name}.{part}",), "aligned": table.get("aligned", True)}
                op = self.plan.declare(memory_op(name, [array], role="table", **facts))
                self._given[relation][part] = Array.of(op.arrays[0])
        return self._given[relation]

    def _copy_when_edited(self, steps: Steps, relation: law.Relation) -> None:
        name, manifest = relation.label.data, fact(self.plan.module, "plan.manifest")
        validations = manifest.setdefault("validations", {})
        if relation not in self._epochs:
            self._epochs[relation] = steps.word()
            validations[name] = [steps.word(), steps.word(UNSEEN), steps.word(), self._epochs[relation]]
            set_fact(self.plan.module, "plan.manifest", manifest)
        seen, stale, passed, epoch = validations[name]
        generation, slot = self.given(relation)["generation"], fact(relation, "storage").get("slot", 0)
        with steps.until_done((seen, stale), lambda b: generation.load_index(b, slot)):
            self._copy(steps, relation)
            with steps.serial("epoch") as b:
                steps.set(b, epoch, b.add(steps.get(b, epoch), 1))
                steps.set(b, passed, steps.get(b, seen))

    def _copy(self, steps: Steps, relation: law.Relation) -> None:
        ghosts, name, kept = relation.ghosts, relation.label.data, self._kept(relation)
        rows, degree = relation.domain.size, relation.degree
        if isinstance(relation, law.BoundaryOp):
            rows, degree = math.prod(relation.padded_shape), 1
        if relation not in self.tables.rows:
            lookups = (use.operation for use in relation.handle.uses if isinstance(use.operation, plan.LookupOp))
            counted = not ghosts and (any(op.question.data == "lanes" for op in lookups) or is_ragged(relation))
            lengths = steps.array(f"{name}.lengths", I32, rows, **kept) if counted else None
            self.tables.rows[relation] = Table(steps.array(name, I32, rows, degree, **kept), lengths)
        table, given, size = self.tables.rows[relation], self.given(relation), (ghosts or relation.codomain).size
        with steps.each("validate", rows, cost=4 * degree) as (b, item):
            row, live = self._row(b, relation, item)
            length = b.local(plan.INDEX, 0)
            with b.loop(0, degree) as lane:
                endpoint = b.choose(
                    b.below(lane, live), lambda: given["endpoints"].load_index(b, row, lane), law.ABSENT
                )
                present, absent = b.below(endpoint, size), b.compare("eq", endpoint, law.ABSENT)
                if given["endpoints"].dtype == "uint64":
                    absent = b.negate(b.below(lane, live))
                message = f"the table of {name!r} holds a bad endpoint"
                self._check(b, b.either(present, absent), message, "-1, or 0 <= endpoint <", size, endpoint)
                table.endpoints.store(b, b.select(present, endpoint, law.ABSENT), item, lane)
                b.store(b.select(present, b.add(lane, 1), b.load(length)), length)
            if table.lengths:
                table.lengths.store(b, b.load(length), item)

    def _row(self, b: Builder, relation: law.Relation, item: Index) -> tuple[Index, Index]:
        """Where an item's endpoints are, and how many of them count."""
        given, name, degree = self.given(relation), relation.label.data, relation.degree
        if not isinstance(relation, law.PackedOp):
            if "counts" not in given:
                return item, degree
            count = given["counts"].load_index(b, item)
            self._check(
                b, fits := b.below(count, degree + 1), f"{name!r} has a bad count", "0 <= count <=", degree, count
            )
            return item, b.select(fits, count, 0)
        slot, rows = fact(relation, "storage", {}).get("slot", 0), given["endpoints"].shape[0]
        count, offset = given["counts"].load_index(b, slot), given["offsets"].load(b, slot)
        self._check(b, b.compare("sge", count, 0), f"{name!r} has a negative count", "at least", 0, count)
        wide = b.convert(offset, i64, signed=given["offsets"].dtype.kind == "i")
        row = b.index(b.add(wide, b.convert(item, i64)))
        counted, inside = b.compare("slt", item, count), b.below(row, rows)
        message = f"a row of {name!r} lies outside its bank"
        self._check(b, b.either(b.negate(counted), inside), message, "0 <= row <", rows, row)

        def lanes() -> Index:
            return b.select(b.compare("ne", given["active"].load_index(b, row), 0), degree, 0)

        return row, b.choose(b.all(counted, inside), lanes, 0)

    def _invert(self, steps: Steps, inverse: law.InverseOp, fields: Mapping[law.FieldOp, Array]) -> None:
        forward, name, kept = inverse.parts[0], inverse.label.data, self._kept(inverse)
        items, degree, ends = forward.domain.size, forward.degree, forward.codomain.size
        if inverse not in self.tables.lists:
            starts = steps.array(f"{name}.starts", I32, greatest(ends, 1) + 1, **kept)
            self.tables.lists[inverse] = Lists(starts, steps.array(name, I32, items * degree, **kept), ends)
        lists, count = self.tables.lists[inverse], steps.word(items * degree)
        sorter = Sorter(steps, Packing((bits_for(most_items(ends) + 1),)), items * degree)
        sorter.order = lists.entries
        with steps.each("list_lanes", items, cost=8 * degree) as (b, item), b.loop(0, degree) as lane:
            endpoint = Lanes(self.tables, b, fields, True, self.stage).lane(
                forward, Site(forward.domain.shape, (item,)), lane
            )
            sorter.put(b, b.add(b.mul(item, degree), lane), [b.select(b.below(endpoint, ends), endpoint, ends)], item)
        sorter.sort(steps, count, in_place=True)
        find_starts(steps, sorter.leading, items * degree, count, ends, lists.starts)
        with steps.each("check_degree", ends) as (b, endpoint):
            length, message = lists.span(b, endpoint)[1], f"more items reach an endpoint than the degree of {name!r}"
            reason = plan.Reason("bound_exceeded", message, f"at most {inverse.degree}", self.stage)
            b.check(b.below(length, inverse.degree + 1), reason, length)

    def _index_sources(self, steps: Steps, collection: law.CollectionOp, sources: Elements, held: Array) -> None:
        """The caller may have set the records: of equal sources the last counts, and impossible ones do not."""
        (items,), count = law.sizes_of(collection.attributes["sources"]), steps.word()  # type: ignore[arg-type]
        starts, entries = steps.array("sources", I64, items + 1), steps.array("positions", I64, collection.size)
        self.tables.lists[collection] = lists = Lists(starts, entries, items)
        with steps.serial("count") as b:
            steps.set(b, count, held.load_index(b, 0))
        steps.fill("clear", Elements((starts,)), lambda b: [0])
        with steps.each("count_sources", collection.size, count) as (b, position):
            item = sources.arrays[0].load_index(b, position)
            entries.store(b, law.ABSENT, position)
            with b.when(b.below(item, items)):
                starts.update(b, "addi", 1, item)
        steps.scan(starts)
        with steps.each("place_sources", collection.size, count) as (b, position):
            item, lane = (array.load_index(b, position) for array in sources.arrays)
            with b.when(b.below(item, items)):
                begin, length = lists.span(b, item)
                with b.when(b.below(lane, length)):
                    entries.update(b, "maxsi", position, b.add(begin, lane))
