"""Spaces split into lists. A rank evaluates the items that touch what it owns, in global order, on local tables."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.facts import set_fact
from localmath.dialects.scalars import constant_value
from localmath.passes.analysis.sites import Box, StaticSite
from localmath.passes.distribute.accesses import Items, Path, Shape, Work
from localmath.passes.distribute.owners import choose_owners
from localmath.passes.distribute.parts import Listing
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.tables import Bound, Tables, static_table
from localmath.passes.distribute.writing import Declarations, Writer, before, replace
from localmath.passes.emit.memory import unravel

Hop = law.Relation | tuple[StaticSite, Shape]
"""A relation, or a static site with the shape of its stage's domain."""


class Meshes(Scheme):
    def __init__(
        self,
        split: Sequence[Shape],
        works: Sequence[Work],
        declarations: Declarations,
        bound: Bound,
        given: Mapping[Shape, np.ndarray],
        rank: int,
        ranks: int,
    ) -> None:
        self.declarations, self.rank, self.ranks, self.tables = declarations, rank, ranks, Tables(bound)
        self.hops: dict[Hop, tuple[Shape, Shape, np.ndarray]] = {}
        for work in works:
            for path in _paths(work):
                for relation in path.hops:
                    self.tables.add(relation, work.stage)
                for hop in self._hops(work.items.shape, path):
                    self.hops[hop] = self.hops.get(hop) or self._link(hop)
        links = [link for link in self.hops.values() if link[0] in split and link[1] in split]
        self.owners = choose_owners(split, links, given, ranks)
        self.items = {items: self._items(items) for items in dict.fromkeys(work.items for work in works)}
        held = {shape: owners == rank for shape, owners in self.owners.items()}
        for items, path in dict.fromkeys((work.items, path) for work in works for path in _paths(work)):
            if path.shape in held:
                held[path.shape][self.reached(items, path)] = True
        self.parts: dict[Shape, Listing] = {}
        for shape, holds in held.items():
            sites = np.flatnonzero(holds) if holds.any() else np.zeros(1, np.intp)
            self.parts[shape] = Listing(rank, shape, sites, self.owners[shape][sites])
        self.relations: dict[object, law.FixedOp] = {}
        self.places: dict[SSAValue, SSAValue] = {}
        """The local lane behind each global one."""

    def describe(self) -> None:
        for shape, space in self.spaces.items():
            set_fact(space, "part", {"owned": self.parts[shape].owned_shape[0]})

    @staticmethod
    def _hops(domain: Shape, path: Path) -> list[Hop]:
        is_own = path.start.is_own and path.start.shape == domain
        return [*([] if is_own else [(path.start, domain)]), *path.hops]

    def _link(self, hop: Hop) -> tuple[Shape, Shape, np.ndarray]:
        if isinstance(hop, tuple):
            return hop[1], hop[0].shape, static_table(*hop)
        return hop.domain.shape, hop.codomain.shape, self.tables[hop]

    def _items(self, items: Items) -> np.ndarray:
        chosen = np.full(math.prod(items.shape), items.paths is None)
        for path in items.paths or ():
            touches = self.owners[path.shape] == self.rank
            for hop in reversed(self._hops(items.shape, path)):
                touches = np.append(touches, False)[self.hops[hop][2]].any(axis=1)
            chosen |= touches
        inside = np.zeros(items.shape, bool)
        inside[tuple(slice(*span) for span in items.box)] = True
        return np.flatnonzero(chosen & inside.ravel())

    def owner_map(self, shape: Shape) -> Callable[[np.ndarray], np.ndarray]:
        return self.owners[shape].__getitem__

    def owner(self, b: Writer, space: law.SpaceOp, coordinates: Sequence[SSAValue]) -> SSAValue:
        if (key := ("owners", space.shape)) not in self.relations:
            ranks, name = self.declarations.space("ranks", [self.ranks]), f"{space.label.data}_owners"
            self.relations[key] = self.declarations.table(name, space, ranks, self.owners[space.shape])
        return b.lane(self.relations[key], b.at(space, coordinates))

    def place(self, b: Writer, space: law.SpaceOp, coordinates: Sequence[SSAValue]) -> tuple[SSAValue, SSAValue]:
        part, local = self.parts[space.shape], self.spaces[space.shape]
        if (key := ("places", space.shape)) not in self.relations:
            places = np.full(space.size, law.ABSENT, np.int32)
            places[part.sites[part.local_index]] = part.local_index[0]
            self.relations[key] = self.declarations.table(f"{space.label.data}_places", space, local, places)
        found = b.lane(self.relations[key], b.at(space, coordinates))
        return b.compare("sge", found, 0), b.at(local, [b.max(found, 0)])

    def reached(self, items: Items, path: Path | None) -> np.ndarray:
        sites = self.items[items]
        for hop in self._hops(items.shape, path) if path else ():
            _, shape, table = self.hops[hop]
            found = np.zeros(math.prod(shape) + 1, bool)
            found[table[sites]] = True
            sites = np.flatnonzero(found[:-1])
        return sites

    def selection(self, items: Items) -> tuple[Box, np.ndarray | None]:
        part, places = self.parts.get(items.shape), self.items[items]
        if part is None and items.paths is None:
            return items.box, None
        places = places if part is None else part.places_of(places)
        shape = items.shape if part is None else part.local_shape
        if not len(places):
            return tuple((0, 0) for _ in shape), None
        chosen = np.zeros(shape, bool)
        chosen.flat[places] = True
        box = items.box if part is None else ((int(places[0]), int(places[-1]) + 1),)
        return box, None if chosen[tuple(slice(*span) for span in box)].all() else chosen

    def _own(self, b: Writer, work: Work) -> SSAValue:
        return b.at(work.stage.domain, work.stage.binders)

    def _global(self, b: Writer, shape: Shape, place: SSAValue, space: law.SpaceOp) -> SSAValue:
        if shape not in self.relations:
            name, sites = f"{space.label.data}_sites", self.parts[shape].sites
            self.relations[shape] = self.declarations.table(name, self.spaces[shape], space, sites)
        return b.number(b.max(b.lane(self.relations[shape], place), 0))

    def binders(self, b: Writer, work: Work) -> Sequence[SSAValue]:
        shape = work.items.shape
        if shape not in self.parts:
            return work.stage.binders
        return [*map(b.number, unravel(b, self._global(b, shape, self._own(b, work), work.space), shape))]

    def _local(self, hop: Hop, name: str, domain: law.SpaceOp, codomain: law.SpaceOp) -> law.FixedOp:
        """Only a lane that no item of the rank follows can lead to a site that it does not hold."""
        if hop not in self.relations:
            source, destination, table = self.hops[hop]
            table = table[self.parts[source].sites] if source in self.parts else table
            if destination in self.parts:
                places = np.full(math.prod(destination) + 1, law.ABSENT, np.int32)
                places[self.parts[destination].sites] = np.arange(len(self.parts[destination].sites))
                table = places[table]
            ends = self.spaces.get(source, domain), self.spaces.get(destination, codomain)
            self.relations[hop] = self.declarations.table(f"{name}_local", *ends, table)
        return self.relations[hop]

    def site(self, b: Writer, work: Work, site: law.AtOp, is_own: bool) -> SSAValue:
        path = work.paths[site]
        if path.hops:
            place = self.places[site.coordinates[0]]
        elif hops := self._hops(work.items.shape, path):
            assert isinstance(site.place, law.SpaceOp)
            place = b.lane(self._local(hops[0], site.place.label.data, work.space, site.place), self._own(b, work))
        else:
            return self._own(b, work)
        return b.at(self.spaces[path.shape], [b.max(place, 0)])

    def lane(self, op: law.RelationRead, work: Work) -> None:
        relation, following = op.relation, op.next_op
        op.operands[0] = self._local(relation, relation.label.data, relation.domain, relation.codomain).handle
        shape = relation.codomain.shape
        if isinstance(op, law.LaneOp) and shape in self.parts and following is not None:
            users = [use.operation for use in op.endpoint.uses if not _tests_presence(use.operation)]
            with before(following) as b:
                there = b.at(self.spaces[shape], [b.max(op.endpoint, 0)])
                site = b.select(
                    b.compare("sge", op.endpoint, 0), self._global(b, shape, there, relation.codomain), law.ABSENT
                )
            replace(op.endpoint, site, users)
            self.places[site] = op.endpoint


def _paths(work: Work) -> list[Path]:
    return list(dict.fromkeys([work.own, *work.paths.values(), *work.lanes.values()]))


def _tests_presence(op: Operation) -> bool:
    """A local lane answers that as well as the global one."""
    if not isinstance(op, arith.CmpiOp):
        return False
    return arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data] in ("sge", "slt") and constant_value(op.rhs) == 0
