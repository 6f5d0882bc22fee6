"""The lanes of relations that never change, and static sites, as tables in directories."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from localmath.dialects import law
from localmath.dialects.facts import fact
from localmath.dialects.locations import error_at
from localmath.passes.analysis import topology
from localmath.passes.analysis.sites import StaticSite
from localmath.passes.distribute.accesses import Shape
from localmath.passes.distribute.directory import Directory, Link, Peers, total

Bound = Mapping[str, Mapping[str, np.ndarray]]
"""This process's run of each stored relation's tables. In text, a relation carries its `endpoints` as a fact."""


def _flatten(coordinates: list, shape: Shape, wrapped: list[int] | tuple[int, ...] = ()) -> np.ndarray:
    flat, inside = np.zeros((), np.int64), np.ones((), bool)
    for axis, (coordinate, extent) in enumerate(zip(coordinates, shape, strict=True)):
        coordinate = coordinate % extent if axis in wrapped and extent else coordinate
        flat, inside = flat * extent + coordinate, inside & (coordinate >= 0) & (coordinate < extent)
    return np.where(inside, flat, law.ABSENT)


class Tables(dict[law.Relation, Link]):
    """They are validated as generated code would, on behalf of the first stage that uses them."""

    def __init__(self, bound: Bound, peers: Peers) -> None:
        self.bound, self.peers = bound, peers
        self._directories: dict[Shape, Directory] = {}

    def directory(self, shape: Shape) -> Directory:
        if shape not in self._directories:
            self._directories[shape] = Directory(self.peers, math.prod(shape))
        return self._directories[shape]

    def _link(self, source: Shape, destination: Shape, rows: np.ndarray, degree: int) -> Link:
        rows = rows.reshape(len(self.directory(source)), degree).astype(np.int32, copy=False)
        return Link(self.directory(source), self.directory(destination), rows)

    def _binders(self, shape: Shape) -> tuple[np.ndarray, ...]:
        sites = self.directory(shape).sites
        return np.unravel_index(sites, shape) if len(sites) else (sites,) * len(shape)

    def static(self, site: StaticSite, domain: Shape) -> Link:
        """One lane for each item of the domain, which is absent where the site does not exist."""
        binders = self._binders(domain)
        coordinates = [axis.offset + (0 if axis.binder is None else binders[axis.binder]) for axis in site.axes]
        wrapped = [number for number, axis in enumerate(site.axes) if axis.wraps]
        rows = np.broadcast_to(_flatten(coordinates, site.shape, wrapped), binders[0].shape)
        return self._link(domain, site.shape, rows, 1)

    def add(self, relation: law.Relation, stage: law.StageOp) -> None:
        for part in topology.closure([relation]):
            if part not in self:
                self[part] = self._link(part.domain.shape, part.codomain.shape, self._derive(part, stage), part.degree)
                total(self.peers, 0)  # another process's error here comes before this one's in the next table

    def _derive(self, relation: law.Relation, stage: law.StageOp) -> np.ndarray:
        if form := topology.stencil(relation):
            binders = self._binders(relation.domain.shape)
            lanes = ([*map(np.add, binders, offset)] for offset in form[0])
            return np.stack([_flatten(lane, relation.codomain.shape, form[1]) for lane in lanes], axis=-1)
        if isinstance(relation, law.FixedOp):
            return self._validate(relation, stage)
        if isinstance(relation, law.InverseOp):
            return self._invert(relation, stage)
        first, *rest = (self[part] for part in relation.parts)
        if isinstance(relation, law.ProductOp):
            binders = self._binders(relation.domain.shape)
            factors = [
                np.expand_dims(link.at(binders[axis]), [1 + k for k in range(len(binders)) if k != axis])
                for axis, link in enumerate((first, *rest))
            ]
            return _flatten(factors, relation.codomain.shape)
        rows = first.rows
        for link in rest:
            rows = link.at(rows)
        return rows

    def _validate(self, relation: law.FixedOp, stage: law.StageOp) -> np.ndarray:
        name, degree, size = relation.label.data, relation.degree, relation.codomain.size
        kept = self.directory(relation.domain.shape)
        given = self.bound.get(name) or {"endpoints": np.array(fact(relation, "endpoints", []), np.int64)}
        if given["endpoints"].size != len(kept) * degree:
            raise error_at(relation, "invalid_ir", f"law-distribute needs the `endpoints` of {name!r}, row by row")
        endpoints = given["endpoints"].reshape(len(kept), degree)
        counts = given.get("counts", np.broadcast_to(degree, len(endpoints)))
        live = np.arange(degree) < counts[:, np.newaxis]
        bad_counts, bad_lanes = (counts < 0) | (counts > degree), live & ((endpoints < -1) | (endpoints >= size))
        for row in np.flatnonzero(bad_counts | bad_lanes.any(axis=1))[:1].tolist():
            if bad_counts[row]:
                message, expected, actual = f"{name!r} has a bad count", f"0 <= count <= {degree}", counts[row]
            else:
                message, expected = f"the table of {name!r} holds a bad endpoint", f"-1, or 0 <= endpoint < {size}"
                actual = endpoints[row, bad_lanes[row].argmax()]
            raise error_at(stage, "out_of_range", message, item=kept.low + row, expected=expected, actual=int(actual))
        return endpoints if live.all() else np.where(live, endpoints.astype(np.int32), law.ABSENT)

    def _invert(self, inverse: law.InverseOp, stage: law.StageOp) -> np.ndarray:
        forward = self[inverse.parts[0]]
        items, starts = forward.reversed()
        counts = np.diff(starts)
        for position in np.flatnonzero(counts > inverse.degree)[:1].tolist():
            message = f"more items reach an endpoint than the degree of {inverse.label.data!r}"
            facts = {"expected": f"at most {inverse.degree}", "actual": int(counts[position])}
            raise error_at(stage, "bound_exceeded", message, item=forward.destination.low + position, **facts)
        table = np.full((len(counts), inverse.degree), law.ABSENT, np.int32)
        table[np.arange(inverse.degree) < counts[:, np.newaxis]] = items
        return table
