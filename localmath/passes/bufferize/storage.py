"""The memory of a law's fields, collections and parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from localmath.dialects import law
from localmath.dialects.facts import fact
from localmath.passes.analysis import topology
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.memory import I32, I64, Array, Elements
from localmath.passes.emit.steps import Plan, memory_op
from localmath.passes.schedule.layouts import layout_of


@dataclass(frozen=True)
class Parts:
    """What a collection holds beside its records. `sources` has each one's item and lane, and `keys` its `by`."""

    count: Array
    starts: Array
    sources: list[SSAValue]
    keys: list[SSAValue]


class Storage:
    def __init__(self, whole: Plan) -> None:
        self.plan = whole
        self.moved: dict[law.Store, Elements] = {}
        """Stores that are read, for now, from somewhere else than their own memory."""
        self.parts: dict[law.Store, Parts] = {}
        self.rounds: dict[SSAValue, Array] = {}
        """The parameters that the repeats around this point set."""
        self._homes: dict[law.Declaration, Elements] = {}

    def _declare(self, owner: law.Declaration, arrays: Sequence[Any], **facts: Any) -> Elements:
        written = any(isinstance(use.operation, law.Port) and use.index == 0 for use in owner.handle.uses)
        op = memory_op(owner.label.data, arrays, role=owner.name.removeprefix("law."), written=written, **facts)
        op.location = owner.location
        return Elements.of(self.plan.declare(op).arrays)

    def home(self, store: law.Store) -> Elements:
        if store not in self._homes:
            members, name = law.members(store.dtype), store.label.data
            layouts = zip(members, layout_of(store).strides, strict=True)
            self._homes[store] = self._declare(
                store,
                [(member.dtype, (*store.shape, *member.shape), strides) for member, strides in layouts],
                rank=len(store.shape),
                parts=tuple(range(len(members))),
                names=tuple(".".join((name, *member.path)) for member in members if member.path),
                aligned=fact(store, "storage", {}).get("aligned", True),
            )
            if isinstance(store, law.CollectionOp):
                self.parts[store] = self._parts(store)
        return self._homes[store]

    def _parts(self, collection: law.CollectionOp) -> Parts:
        def part(name: str, dtype: np.dtype, size: int = collection.size) -> Array:
            facts = {"parts": (name,), "names": (f"{collection.label.data}.{name}",)}
            return self._declare(collection, [(dtype, [size], [dtype.itemsize])], **facts).arrays[0]

        sources = [part("source_item", I64), part("source_lane", I32)] if collection.provenance else []
        count, starts = (
            part("count", I64, 1),
            part("starts", I64, (collection.groups.size if collection.groups else 1) + 1),
        )
        keys = [part(name, dtype) for name, dtype in law.stored_keys(collection).columns.items()]
        return Parts(count, starts, [array.memory for array in sources], [array.memory for array in keys])

    def parts_of(self, collection: law.Store) -> Parts:
        """They change only when a stage's last evaluation is over, so they never move."""
        self.home(collection)
        return self.parts[collection]

    def source(self, store: law.Store) -> Elements:
        return self.moved.get(store) or self.home(store)

    def fields_of(self, relation: law.Relation) -> list[SSAValue]:
        return [self.source(field).arrays[0].memory for field in topology.fields_of(relation)]

    def single(self, handle: SSAValue) -> Array:
        """A parameter, a field of one element, or a collection's count."""
        owner = handle.owner
        if handle in self.rounds:
            return self.rounds[handle]
        if isinstance(owner, law.ParameterOp):
            if owner not in self._homes:
                self._homes[owner] = self._declare(owner, [(owner.dtype, [1], [owner.dtype.itemsize])])
            return self._homes[owner].arrays[0]
        assert isinstance(owner, law.Store)
        return self.parts_of(owner).count if isinstance(owner, law.CollectionOp) else self.source(owner).arrays[0]

    def control(self, b: Builder, handle: SSAValue) -> Index:
        """A bool, or an integer as an index."""
        array = self.single(handle)
        return array.load(b, 0) if array.dtype.kind == "b" else array.load_index(b, 0)
