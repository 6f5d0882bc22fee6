"""The lanes of relations that never change, and static sites, as arrays on the whole space."""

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

Bound = Mapping[str, Mapping[str, np.ndarray]]
"""The tables of each stored relation. In text, a relation carries its `endpoints` as a fact instead."""


def follow(table: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """The table's row at each site, and absent lanes for an absent site."""
    rows = table[np.maximum(sites, 0)] if len(table) else np.zeros((*sites.shape, table.shape[1]), table.dtype)
    return np.where(sites[..., np.newaxis] < 0, law.ABSENT, rows)


def static_table(site: StaticSite, domain: Shape) -> np.ndarray:
    """One lane for each item of the domain, which is absent where the site does not exist."""
    binders = np.indices(domain, sparse=True)
    coordinates = [axis.offset + (0 if axis.binder is None else binders[axis.binder]) for axis in site.axes]
    wrapped = [number for number, axis in enumerate(site.axes) if axis.wraps]
    return np.broadcast_to(_flatten(coordinates, site.shape, wrapped), domain).reshape(-1, 1)


def _flatten(coordinates: list, shape: Shape, wrapped: list[int] | tuple[int, ...] = ()) -> np.ndarray:
    flat, inside = np.zeros((), np.int64), np.ones((), bool)
    for axis, (coordinate, extent) in enumerate(zip(coordinates, shape, strict=True)):
        coordinate = coordinate % extent if axis in wrapped and extent else coordinate
        flat, inside = flat * extent + coordinate, inside & (coordinate >= 0) & (coordinate < extent)
    return np.where(inside, flat, law.ABSENT)


class Tables(dict[law.Relation, np.ndarray]):
    """They are validated as generated code would, on behalf of the first stage that uses them."""

    def __init__(self, bound: Bound) -> None:
        self.bound = bound

    def add(self, relation: law.Relation, stage: law.StageOp) -> None:
        for part in topology.closure([relation]):
            if part not in self:
                self[part] = self._derive(part, stage).reshape(part.domain.size, part.degree).astype(np.int32)

    def _derive(self, relation: law.Relation, stage: law.StageOp) -> np.ndarray:
        shape = relation.domain.shape
        if form := topology.stencil(relation):
            binders = np.indices(shape, sparse=True)
            lanes = ([*map(np.add, binders, offset)] for offset in form[0])
            return np.stack([_flatten(lane, relation.codomain.shape, form[1]) for lane in lanes], axis=-1)
        if isinstance(relation, law.FixedOp):
            return self._validate(relation, stage)
        if isinstance(relation, law.InverseOp):
            return self._invert(relation, stage)
        first, *rest = (self[part] for part in relation.parts)
        if isinstance(relation, law.ProductOp):
            axes = len(shape)
            factors = [
                np.expand_dims(table, [k for k in range(2 * axes) if k not in (axis, axes + axis)])
                for axis, table in enumerate((first, *rest))
            ]
            return _flatten(factors, relation.codomain.shape)
        for table in rest:
            first = follow(table, first)
        return first

    def _validate(self, relation: law.FixedOp, stage: law.StageOp) -> np.ndarray:
        name, degree, size = relation.label.data, relation.degree, relation.codomain.size
        given = self.bound.get(name) or {"endpoints": np.array(fact(relation, "endpoints", []), np.int64)}
        if given["endpoints"].size != relation.domain.size * degree:
            raise error_at(relation, "invalid_ir", f"law-distribute needs the `endpoints` of {name!r}, row by row")
        endpoints = given["endpoints"].reshape(-1, degree)
        counts = given.get("counts", np.broadcast_to(degree, len(endpoints)))
        live = np.arange(degree) < counts[:, np.newaxis]
        bad_counts, bad_lanes = (counts < 0) | (counts > degree), live & ((endpoints < -1) | (endpoints >= size))
        for row in np.flatnonzero(bad_counts | bad_lanes.any(axis=1))[:1].tolist():
            if bad_counts[row]:
                message, expected, actual = f"{name!r} has a bad count", f"0 <= count <= {degree}", counts[row]
            else:
                message, expected = f"the table of {name!r} holds a bad endpoint", f"-1, or 0 <= endpoint < {size}"
                actual = endpoints[row, bad_lanes[row].argmax()]
            raise error_at(stage, "out_of_range", message, item=row, expected=expected, actual=int(actual))
        return np.where(live, endpoints.astype(np.int32), law.ABSENT)

    def _invert(self, inverse: law.InverseOp, stage: law.StageOp) -> np.ndarray:
        forward, size = self[inverse.parts[0]], math.prod(inverse.domain.shape)
        lanes = np.flatnonzero(forward >= 0)
        lanes = lanes[np.argsort(forward.flat[lanes], kind="stable")]
        endpoints = forward.flat[lanes]
        counts = np.bincount(endpoints, minlength=size)
        for endpoint in np.flatnonzero(counts > inverse.degree)[:1].tolist():
            message = f"more items reach an endpoint than the degree of {inverse.label.data!r}"
            facts = {"item": endpoint, "expected": f"at most {inverse.degree}", "actual": int(counts[endpoint])}
            raise error_at(stage, "bound_exceeded", message, **facts)
        table = np.full((size, inverse.degree), law.ABSENT, np.int32)
        table[endpoints, np.arange(len(lanes)) - (np.cumsum(counts) - counts)[endpoints]] = lanes // forward.shape[1]
        return table
