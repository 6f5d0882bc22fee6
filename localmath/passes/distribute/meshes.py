"""Spaces split into lists. A rank evaluates the items that touch what it owns, in global order, on local tables."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.facts import set_fact
from localmath.dialects.scalars import constant_value
from localmath.passes.analysis.sites import Box, StaticSite, is_whole
from localmath.passes.distribute.accesses import Items, Path, Shape, Work
from localmath.passes.distribute.directory import Directory, Link, send, total
from localmath.passes.distribute.owners import choose_owners, in_runs
from localmath.passes.distribute.parts import Listing, distinct
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.tables import Tables
from localmath.passes.distribute.writing import Declarations, Writer, before, replace
from localmath.passes.emit.memory import Site, unravel

Hop = law.Relation | tuple[StaticSite, Shape]
"""A relation, or a static site with the shape of its stage's domain."""


class Meshes(Scheme):
    """Making it is collective, as are `owner_map` and `owner`. All else may be called by only some ranks."""

    def __init__(
        self,
        split: Sequence[Shape],
        works: Sequence[Work],
        declarations: Declarations,
        tables: Tables,
        asked: Mapping[Shape, np.ndarray],
        givers: Mapping[Shape, np.ndarray],
        rank: int,
        ranks: int,
    ) -> None:
        self.declarations, self.rank, self.ranks = declarations, rank, ranks
        self.ends: dict[Hop, tuple[Shape, Shape]] = {}
        links = self._links(works, tables)
        self.directories = {shape: tables.directory(shape) for shape in split}
        within = [link for hop, link in links.items() if {*self.ends[hop]} <= {*split}]
        self.owners = choose_owners(self.directories, within, asked, givers, ranks)
        owned = {shape: self._owned(directory) for shape, directory in self.directories.items()}
        self.runs = {
            shape: range(sites[0], sites[-1] + 1) if len(sites) else range(0)
            for shape, sites in owned.items()
            if not total(tables.peers, not self._is_in_runs(self.directories[shape]))[0]
        }
        """What the rank owns of each shape that is split into even runs."""

        @functools.cache
        def touching(shape: Shape, *hops: Hop) -> np.ndarray:
            return links[hops[0]].preimage(touching(shape, *hops[1:])) if hops else owned[shape]

        @functools.cache
        def reaching(items: Items, *hops: Hop) -> np.ndarray:
            return links[hops[-1]].image(reaching(items, *hops[:-1])) if hops else self.items[items]

        self.items: dict[Items, np.ndarray] = {}
        for items in dict.fromkeys(work.items for work in works):
            found = [touching(path.shape, *self._hops(items.shape, path)) for path in items.paths or ()]
            sites = np.arange(math.prod(items.shape)) if items.paths is None else _union(found)
            self.items[items] = _inside(sites, items)
        held = {shape: [sites] for shape, sites in owned.items()}
        self.ghosts: dict[tuple[Items, Path | None], np.ndarray] = {}
        for items, path in dict.fromkeys((work.items, path) for work in works for path in _paths(work)):
            if path.shape in held:
                sites = reaching(items, *self._hops(items.shape, path))
                self.ghosts[items, path] = sites[_positions(owned[path.shape], sites) < 0]
                held[path.shape].append(self.ghosts[items, path])
        touching.cache_clear()
        reaching.cache_clear()
        self.parts: dict[Shape, Listing] = {}
        for shape, pieces in held.items():
            sites = _union(pieces) if any(map(len, pieces)) else np.zeros(1, np.intp)
            self.parts[shape] = Listing(rank, shape, sites, self.owner_map(shape)(sites))
        self.rows = {hop: self._rows(link, *self.ends[hop]) for hop, link in links.items()}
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

    def _links(self, works: Sequence[Work], tables: Tables) -> dict[Hop, Link]:
        links: dict[Hop, Link] = {}
        for work in works:
            for hop in (hop for path in _paths(work) for hop in self._hops(work.items.shape, path)):
                if isinstance(hop, law.Relation):
                    tables.add(hop, work.stage)
                    links[hop], self.ends[hop] = tables[hop], (hop.domain.shape, hop.codomain.shape)
                elif hop not in links:
                    links[hop], self.ends[hop] = tables.static(*hop), (hop[1], hop[0].shape)
        return links

    def _owned(self, directory: Directory) -> np.ndarray:
        owners, peers = self.owners[directory], directory.peers
        return directory.sites[owners == self.rank] if peers.size == 1 else send(peers, owners, directory.sites)[0]

    def _is_in_runs(self, directory: Directory) -> bool:
        return np.array_equal(self.owners[directory], in_runs(directory, self.ranks))

    def _rows(self, link: Link, source: Shape, destination: Shape) -> np.ndarray:
        """Only a lane that no item of the rank follows can lead to a site that it does not hold."""
        rows = link.at(self.parts[source].sites if source in self.parts else np.arange(link.source.size))
        return _positions(self.parts[destination].sites, rows) if destination in self.parts else rows

    def owner_map(self, shape: Shape) -> Callable[[np.ndarray], np.ndarray]:
        return functools.partial((directory := self.directories[shape]).read, self.owners[directory])

    def owner(self, b: Writer, space: law.SpaceOp, coordinates: Sequence[SSAValue]) -> SSAValue:
        if space.shape in self.runs:
            site = Site(space.shape, tuple(coordinates)).flat(b)
            return b.number(b.div(b.add(b.mul(site, self.ranks), self.ranks - 1), space.size))
        if (key := ("owners", space.shape)) not in self.relations:
            ranks, name = self.declarations.space("ranks", [self.ranks]), f"{space.label.data}_owners"
            owners = (directory := self.directories[space.shape]).peers.joined(self.owners[directory])
            self.relations[key] = self.declarations.table(name, space, ranks, owners)
        return b.lane(self.relations[key], b.at(space, coordinates))

    def place(self, b: Writer, space: law.SpaceOp, coordinates: Sequence[SSAValue]) -> tuple[SSAValue, SSAValue]:
        part, local = self.parts[space.shape], self.spaces[space.shape]
        if (run := self.runs.get(space.shape)) is not None:
            offset = b.sub(Site(space.shape, tuple(coordinates)).flat(b), run.start)
            first = int(part.places_of(np.array(run.start)))
            there = b.add(b.min(b.max(offset, 0), len(run) - 1), first) if run else 0
            return b.compare("ult", b.number(offset), len(run)), b.at(local, [there])
        if (key := ("places", space.shape)) not in self.relations:
            places = np.full(space.size, law.ABSENT, np.int32)
            places[part.sites[part.local_index]] = part.local_index[0]
            self.relations[key] = self.declarations.table(f"{space.label.data}_places", space, local, places)
        found = b.lane(self.relations[key], b.at(space, coordinates))
        return b.compare("sge", found, 0), b.at(local, [b.max(found, 0)])

    def reached(self, items: Items, path: Path | None) -> np.ndarray:
        return self.ghosts[items, path] if path else self.items[items]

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
        if hop not in self.relations:
            source, destination = self.ends[hop]
            ends = self.spaces.get(source, domain), self.spaces.get(destination, codomain)
            self.relations[hop] = self.declarations.table(f"{name}_local", *ends, self.rows.pop(hop))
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


def _union(pieces: Sequence[np.ndarray]) -> np.ndarray:
    return distinct(np.concatenate([np.zeros(0, np.intp), *pieces]))


def _inside(sites: np.ndarray, items: Items) -> np.ndarray:
    if is_whole(items.box, items.shape) or not len(sites):
        return sites
    axes = zip(np.unravel_index(sites, items.shape), items.box, strict=True)
    return sites[np.logical_and.reduce([(low <= x) & (x < high) for x, (low, high) in axes])]


def _positions(listed: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """In an ascending list; -1 for those that it lacks."""
    positions = np.searchsorted(listed, sites).astype(np.int32)
    positions[np.append(listed, -2)[positions] != sites] = law.ABSENT
    return positions


def _tests_presence(op: Operation) -> bool:
    """A local lane answers that as well as the global one."""
    if not isinstance(op, arith.CmpiOp):
        return False
    return arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data] in ("sge", "slt") and constant_value(op.rhs) == 0
