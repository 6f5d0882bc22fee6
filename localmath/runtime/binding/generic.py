"""Binding to code that serves any extents: the `storage` facts of a class of layouts, and the sizes that it serves."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from localmath import sizes
from localmath.dialects import law, limits
from localmath.passes.verify.bindings import table_shapes
from localmath.runtime.binding.extents import Equation
from localmath.runtime.memory.arrays import contiguous_strides


class Layouts:
    """Makes a binding's facts symbolic. The symbols that this takes are added to `values`."""

    def __init__(self, values: dict[str, int]) -> None:
        self.values = values

    def facts(self, op: law.Declaration, facts: dict[str, Any]) -> dict[str, Any]:
        if isinstance(op, law.FieldOp) and "strides" in facts:
            members = zip(law.members(op.dtype), facts["strides"], strict=True)
            strides = [self._strides(op.shape + each.shape, own, each.dtype.itemsize, facts) for each, own in members]
            return facts | {"strides": strides}
        if isinstance(op, law.Relation):
            rows = facts["tables"]["endpoints"]["shape"][0]
            rows = self._symbol("_rows", rows) if isinstance(op, law.PackedOp) else op.domain.size
            shapes = table_shapes(op, rows, 0)
            if isinstance(op, law.PackedOp):
                del shapes["offsets"], shapes["counts"]
            else:
                shapes["counts"] = [rows]
            tables = {part: self._table(table, shapes.get(part)) for part, table in facts["tables"].items()}
            return facts | {"tables": tables}
        return facts

    def _table(self, facts: dict[str, Any], shape: Sequence[int] | None) -> dict[str, Any]:
        if shape is None:
            return facts
        itemsize = np.dtype(facts["dtype"]).itemsize
        return facts | {"shape": shape, "strides": self._strides(shape, facts["strides"], itemsize, facts)}

    def _strides(self, shape: Sequence[int], strides: Sequence[int], itemsize: int, facts: dict[str, Any]) -> list[int]:
        if tuple(strides) == contiguous_strides([sizes.evaluate(size, self.values) for size in shape], itemsize):
            lengths = [size if isinstance(size, sizes.Size) else max(size, 1) for size in shape]
            return [itemsize * math.prod(lengths[axis + 1 :]) for axis in range(len(shape))]
        unit = itemsize if facts["aligned"] else 1
        return [unit * self._symbol(sizes.STRIDE, stride // unit) for stride in strides]

    def _symbol(self, prefix: str, value: int) -> int:
        name = next(name for k in itertools.count() if (name := f"{prefix}{k}") not in self.values)
        self.values[name] = value
        return sizes.symbol(name)


def layout_equations(made_for: Any, given: Any, name: str) -> Iterator[Equation]:
    """What a binding's facts say of the symbols in those that lowered IR was made for."""
    if isinstance(made_for, sizes.Size) and isinstance(given, int):
        if any(symbol.startswith((sizes.STRIDE, "_rows")) for symbol in sizes.symbols_in([made_for])):
            yield Equation(made_for, given, f"the layout of {name} has the number {given}")
    elif isinstance(made_for, dict) and isinstance(given, dict):
        for key in made_for.keys() & given.keys():
            yield from layout_equations(made_for[key], given[key], name)
    elif isinstance(made_for, list) and isinstance(given, list | tuple):
        for own, other in zip(made_for, given, strict=False):
            yield from layout_equations(own, other, name)


def served_sizes(module: ModuleOp) -> Iterator[tuple[int, int]]:
    """Sizes, each with the highest value for which the module's generic code is right."""
    for op in module.walk():
        own = law.sizes_in(op)
        yield from ((sizes.symbol(name), sizes.LARGEST) for name in sizes.symbols_in(own))
        if isinstance(op, law.LoopOp) and own:
            yield op.maximum, limits.TRIPS
        elif isinstance(op, law.ArrayOp) and op.room is not None:
            yield op.size, op.room.value.data
        elif isinstance(op, law.SpaceOp | law.CollectionOp) and not sizes.is_static(own):
            yield math.prod(sizes.greatest(size, 1) for size in own), sizes.LARGEST
        elif isinstance(op, law.InverseOp):
            yield op.parts[0].domain.size * op.parts[0].degree, limits.TABLE_ROWS
        elif isinstance(op, law.BoundaryOp) and op.ghosts:
            yield math.prod(op.padded_shape), limits.TABLE_ROWS
        elif isinstance(op, law.PackedOp) and "tables" in (storage := law.storage_of(op, {})):
            yield storage["tables"]["endpoints"]["shape"][0], sizes.LARGEST
        elif isinstance(op, law.StageOp) and op.within:
            yield from ((end - extent, 0) for (_, end), extent in zip(op.box, op.domain.shape, strict=True))
