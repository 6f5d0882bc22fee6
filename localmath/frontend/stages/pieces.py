"""A piece of a field's element: what members and indices pick from it."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from localmath.dialects.law import members
from localmath.frontend.descriptors import Field
from localmath.frontend.errors import refusal
from localmath.frontend.library.indexing import split_index
from localmath.frontend.stages.elements import Path, from_scalars, read_element
from localmath.frontend.stages.references import remember
from localmath.frontend.trace.arrays import read, slot
from localmath.frontend.trace.coercions import static_integer
from localmath.frontend.trace.graph import Node, current
from localmath.frontend.trace.kinds import Scalar, is_number
from localmath.frontend.trace.series import integer


class Spot(NamedTuple):
    """One scalar of an element: a component, plus a computed slot if there is one."""

    component: int
    slot: Node | None = None

    @property
    def reach(self) -> range:
        return range(self.component, self.component + (1 if self.slot is None else self.slot.data))


class _Run(NamedTuple):
    """What is left of one member: its components, each plus a computed `shift` below `reach`."""

    path: Path
    grid: np.ndarray
    shift: Any = 0
    reach: int = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Piece:
    """It stands for a store whose elements are just this. After an index it `spreads` a value, as NumPy does."""

    field: Field
    dtype: np.dtype
    label: str
    runs: tuple[_Run, ...]
    path: Path = ()
    spreads: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.dtype.shape

    @property
    def record_classes(self) -> dict[Path, Any]:
        depth = len(self.path)
        return {path[depth:]: each for path, each in self.field.record_classes.items() if path[:depth] == self.path}

    def spots(self) -> list[Spot]:
        """In the order of its own components."""
        found = []
        for run in self.runs:
            plus = slot(run.shift, run.reach, safe=True) if type(run.shift) is Scalar else None
            found += [Spot(component, plus) for component in run.grid.ravel().tolist()]
        return found

    def at(self, step: Any) -> Piece:
        """One step on: a member's name, or an index."""
        names = self.dtype.names
        if names is not None and is_number(step) and -len(names) <= static_integer(step, "a member") < len(names):
            step = names[int(step)]
        if names is not None and isinstance(step, str) and step in names:
            path = (*self.path, step)
            runs = tuple(run for run in self.runs if run.path[: len(path)] == path)
            return Piece(self.field, self.dtype[step], f"{self.label}.{step}", runs, path)
        if names is not None:
            hint = f"its members are {', '.join(names)}"
            raise refusal("type", f"an element of {self.label} has no such member", hint=hint)
        if isinstance(step, str) or not self.shape:
            what = "an array, which takes indices" if self.shape else "a number, which has no parts"
            hint = "assign to the element or to its entries, as in `f[i] = x` or `f[i][0] = x`"
            raise refusal("type", f"this part of an element of {self.label} is {what}", hint=hint)
        return self._indexed(step)

    def _indexed(self, index: Any) -> Piece:
        static, computed = split_index(self.shape, index, False)
        picks = np.asarray(np.arange(math.prod(self.shape)).reshape(self.shape)[static])
        runs = []
        for path, grid, shift, reach in self.runs:
            lowest = 0
            for axis, position in computed.items():
                strides = np.unique(np.diff(grid, axis=axis)).tolist() or [0]
                if len(strides) > 1:
                    raise refusal("not_static", "a computed index cannot follow a list of indices in a write")
                far = strides[0] * (self.shape[axis] - 1)
                shift = integer("add", shift, integer("add", integer("multiply", position, strides[0]), -min(far, 0)))
                lowest, reach = lowest + min(far, 0), reach + abs(far)
            picked = grid.reshape(-1, *grid.shape[len(self.shape) :])[picks] + lowest
            runs.append(_Run(path, np.asarray(picked), shift if reach > 1 else 0, reach))
        dtype = np.dtype((self.dtype.base, picks.shape)) if picks.shape else self.dtype.base
        return Piece(self.field, dtype, self.label, tuple(runs), self.path, spreads=True)


def whole_element(field: Field) -> Piece:
    runs = (_Run(m.path, np.arange(m.first, m.first + m.size).reshape(m.shape)) for m in members(field.dtype))
    return Piece(field, field.dtype, field.label, tuple(runs))


def read_now(field: Field, site: Node) -> Any:
    value = read_piece(whole_element(field), site) if field in current().written else read_element(field, site)
    return remember(field, site, value)


def read_piece(piece: Piece, site: Node) -> Any:
    """Its value now. A read that may follow the item's write is a `recall`, which is settled when the body is known."""
    builder, field, spots = current(), piece.field, piece.spots()

    def scalar(position: int, dtype: np.dtype) -> Scalar:
        component, plus = spot = spots[position]
        if field in builder.written:
            return Scalar(builder.add("recall", [site] if plus is None else [site, plus], dtype, (field, spot)))
        return read(field, site, component, dtype, plus)

    return from_scalars(piece, scalar)  # type: ignore[arg-type]
