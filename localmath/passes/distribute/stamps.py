"""Reads at fixed distances from a computed site, such as the cells around a particle. A survey marks one corner."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from localmath.dialects import law
from localmath.passes.analysis.writes import without_constant
from localmath.passes.distribute.writing import Writer
from localmath.passes.emit.builder import Index
from localmath.passes.emit.memory import Site
from localmath.passes.schedule.layouts import contiguous

FEWEST = 4
_WIDEST = 8


@dataclass(frozen=True)
class Stamp:
    """Its sites lie in a box, which begins `low` from the `bases`."""

    sites: tuple[law.AtOp, ...]
    bases: tuple[SSAValue, ...]
    low: tuple[int, ...]
    widths: tuple[int, ...]

    @property
    def anchor(self) -> Operation:
        """An op at or before all the sites, where the bases are known."""
        op: Operation = self.sites[0]
        while op.parent and not all(map(op.parent.is_ancestor, self.sites)):
            op = op.parent_op()  # type: ignore[assignment]
        return op

    def corner(self, b: Writer) -> Index:
        """Moved into the space, from where the box still covers those of the sites that exist."""
        shape = self.sites[0].shape
        axes = zip(self.bases, self.low, shape, strict=True)
        return Site(shape, tuple(b.clamped(b.add(b.convert(x, i64), low), n) for x, low, n in axes)).flat(b)

    def steps(self, page: int) -> set[int]:
        """From the corner's page to any that the box may reach."""
        *strides, _ = contiguous(self.sites[0].shape, 1)
        rows = (sum(map(operator.mul, row, strides)) for row in itertools.product(*map(range, self.widths[:-1])))
        return {step for row in rows for step in range(row // page, (row + self.widths[-1] + page - 2) // page + 1)}


def stamps_of(sites: Iterable[law.AtOp]) -> list[Stamp]:
    """The sites are in the order of the body."""
    alike: dict[tuple, dict[law.AtOp, Sequence[int]]] = {}
    for site in sites:
        if not site.wrapped and len(site.coordinates) == len(site.shape) and site.place.size < 2**30:
            bases, offsets = zip(*map(without_constant, site.coordinates, site.offsets), strict=True)
            if max(map(abs, offsets)) < _WIDEST:
                alike.setdefault((site.shape, bases), {})[site] = offsets
    found = []
    for (_, bases), group in alike.items():
        low, high = (tuple(map(pick, zip(*group.values(), strict=True))) for pick in (min, max))
        if len(set(group.values())) >= FEWEST:
            found.append(Stamp(tuple(group), bases, low, tuple(b - a + 1 for a, b in zip(low, high, strict=True))))
    return found
