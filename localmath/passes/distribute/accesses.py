"""Which spaces are split, and how each stage reaches them from its item."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx
from xdsl.ir import SSAValue

from localmath.dialects import law, limits
from localmath.dialects.facts import fact
from localmath.passes.analysis import topology, writes
from localmath.passes.analysis.dependencies import can_fail
from localmath.passes.analysis.sites import Box, StaticSite, is_whole, own_site, static_site

Shape = tuple[int, ...]

LARGE = 2**16
"""Items of a stage's domain from which it is split even if nothing ties it to the largest one."""
SMALL = 64
"""Sites below which a destination stays whole, although the items that write to it must then go to every rank."""


@dataclass(frozen=True)
class Path:
    """From an item to a static site, and on through any lane of each relation; or anywhere along some axes."""

    start: StaticSite
    hops: tuple[law.Relation, ...] = ()
    along: tuple[int, ...] = ()

    @property
    def shapes(self) -> list[Shape]:
        return [self.start.shape, *(hop.codomain.shape for hop in self.hops)]

    @property
    def shape(self) -> Shape:
        return self.shapes[-1]


@dataclass(frozen=True)
class Items:
    """The items that a rank evaluates: those that reach a site of its own by one of the paths, or all for None.

    With `margins` they are its own and those within that distance, which wraps around the `periodic` axes.
    """

    shape: Shape
    box: Box
    paths: tuple[Path, ...] | None
    margins: tuple[int, ...] = ()
    periodic: tuple[bool, ...] = ()


@dataclass(eq=False)
class Work:
    """A stage that touches split spaces. `paths` has each site in one, and each site of a lane that is a table's."""

    stage: law.StageOp
    space: law.SpaceOp
    """Its whole domain."""
    own: Path
    items: Items
    paths: dict[law.AtOp, Path] = field(default_factory=dict)
    lanes: dict[law.RelationRead, Path] = field(default_factory=dict)
    reads: dict[tuple[law.FieldOp, Path], None] = field(default_factory=dict)
    combined: list[law.Port] = field(default_factory=list)
    """Reductions and resolves from a split domain into a whole field."""
    far: list[law.ReadOp] = field(default_factory=list)
    """Reads of split fields that no path leads to. They go to a copy."""
    visits: bool = False
    """Whether its items are those of a roster, or it is sifted. No site then has a path."""
    near: list[law.ReadOp] = field(default_factory=list)
    """On a roster: the reads of an item's own elements."""

    @property
    def is_local(self) -> bool:
        """Whether each rank evaluates just its own items."""
        return self.items.paths == (self.own,) and not self.items.margins and not self.visits


def lies_in(store: law.Store, split: Collection[Shape]) -> bool:
    """Whether it is split. A collection that is split has become fields; a copy stands for the whole of one."""
    return isinstance(store, law.FieldOp) and store.shape in split and not fact(store, "whole")


def has_table(relation: law.Relation) -> bool:
    """Whether its lanes are endpoints that are known before the law runs."""
    parts = topology.closure([relation])
    is_plain = not any(isinstance(part, law.PackedOp) or "exterior" in part.properties or part.ghosts for part in parts)
    return is_plain and topology.is_constant(relation)


def site_op(handle: SSAValue | None) -> law.AtOp:
    assert handle is not None and isinstance(handle.owner, law.AtOp | law.ScalarOp)
    return handle.owner if isinstance(handle.owner, law.AtOp) else handle.owner.at


def path_of(site: law.AtOp, by_tables: bool) -> Path | None:
    """None for computed keys. A stencil's lane is a static site too, unless all lanes go `by_tables`."""
    along = tuple(fact(site, "along", ()))
    lane, static = site.coordinates[0].owner, static_site(site, along)
    is_lane = len(site.coordinates) == 1 and not any(site.offsets) and not site.wrapped
    is_hop = isinstance(lane, law.LaneOp) and is_lane and lane.relation.codomain.shape == site.shape
    if is_hop and (by_tables or static is None) and (path := path_through(lane)):  # type: ignore[arg-type]
        return path
    return None if static is None or any(axis.scale != 1 for axis in static.axes) else Path(static, (), along)


def path_through(op: law.RelationRead) -> Path | None:
    base = path_of(site_op(op.site), True) if has_table(op.relation) else None
    return None if base is None or base.along else Path(base.start, (*base.hops, op.relation))


def accesses(stage: law.StageOp) -> Iterator[tuple[law.ReadOp | law.PublishOp, law.FieldOp]]:
    for op in stage.body.walk():
        store = op.store if isinstance(op, law.ReadOp) else op.port.store if isinstance(op, law.PublishOp) else None
        if isinstance(store, law.FieldOp):
            yield op, store  # type: ignore[misc]


def fits_an_element(port: law.Port) -> bool:
    """Whether one field can hold a write's scalars and keys, with a flag and a number."""
    return len(port.value_types) + len(port.key_dtypes) + 2 <= limits.COMPONENTS


def is_combinable(port: law.Port) -> bool:
    """Whether each rank can fold its own items, and leave the rest to a gather."""
    if isinstance(port, law.ResolveOp):
        return not port.part and port.store.size < SMALL and fits_an_element(port)
    return isinstance(port, law.ReduceOp) and not port.part and (port.order == "tree" or writes.is_order_free(port))


def is_outbox(port: law.Port) -> bool:
    """Whether each rank appends the records of its own items, and leaves the rest to a `law.deal`."""
    return bool(fact(port.store, "outbox"))


class Tree(NamedTuple):
    """Its one site, and whether each item of the space gives it just one leaf."""

    destination: tuple[int, ...]
    is_dense: bool


def tree_of(port: law.Port) -> Tree | None:
    """To be asked before the stage is made local."""
    site, stage = writes.common_site(port), law.stage_of(port)
    is_dense = writes.write_counts(port.publishes) == (1, 1) and is_whole(stage.box, stage.domain.shape)
    return Tree(site.offsets, is_dense) if isinstance(port, law.ReduceOp) and port.order == "tree" and site else None


def split_shapes(stages: Sequence[law.StageOp], split: Collection[Shape], whole: Collection[object]) -> list[Shape]:
    """The largest domain, each large one, those asked for, and all that stencils, relations and writes tie to them."""
    ties = nx.DiGraph()
    ties.add_nodes_from(split)
    domains = [stage.domain.shape for stage in stages if isinstance(stage.domain, law.SpaceOp) and stage.body.ops]
    ties.add_nodes_from(domains)
    for stage in stages:
        for op, store in accesses(stage) if isinstance(stage.domain, law.SpaceOp) else ():
            if path := path_of(site_op(op.site), False):
                nx.add_path(ties, chain := [stage.domain.shape] * path.start.is_stencil + path.shapes)
                nx.add_path(ties, reversed(chain))
            if isinstance(op, law.PublishOp) and store.size >= SMALL and not (stage.ordered or is_combinable(op.port)):
                ties.add_edge(stage.domain.shape, store.shape)
    ties.remove_nodes_from([shape for shape in ties if shape in whole or math.prod(shape) <= 1])
    domains = [shape for shape in domains if shape in ties]
    seeds = [*split, *(shape for shape in domains if math.prod(shape) >= min(LARGE, max(map(math.prod, domains))))]
    return sorted({shape for seed in seeds if seed in ties for shape in (seed, *nx.descendants(ties, seed))})


def needs_tables(stage: law.StageOp, split: Collection[Shape]) -> bool:
    """Whether it reaches a split space through a table."""
    lanes = (op for op in stage.body.walk() if isinstance(op, law.RelationRead) and not op.relation.is_computed)
    paths = (path_of(site_op(op.site), False) for op, store in accesses(stage) if lies_in(store, split))
    return any(_ends_in(op.relation, split) and path_through(op) for op in lanes) or any(
        path and path.hops for path in paths
    )


def _ends_in(relation: law.Relation, split: Collection[Shape]) -> bool:
    return relation.domain.shape in split or relation.codomain.shape in split


def work_of(stage: law.StageOp, split: Collection[Shape], by_tables: bool, visits: bool = False) -> Work:
    assert isinstance(stage.domain, law.SpaceOp)
    is_split, own = stage.domain.shape in split, Path(own_site(stage))
    work = Work(stage, stage.domain, own, Items(stage.domain.shape, stage.box, None), visits=visits)
    for op in stage.body.walk() if by_tables and not visits else ():
        if isinstance(op, law.RelationRead) and _ends_in(op.relation, split) and (path := path_through(op)):
            work.paths[site_op(op.site)], work.lanes[op] = Path(path.start, path.hops[:-1]), path
    written = {own: None} if is_split else {}
    for op, store in accesses(stage):
        path = path_of(site := site_op(op.site), by_tables) if lies_in(store, split) else None
        if path is not None and not visits and (by_tables or not path.hops):  # blocks know nothing of tables
            work.paths[site] = path
            if isinstance(op, law.ReadOp):
                work.reads[store, path] = None
            else:
                written[path] = None
        elif isinstance(op, law.ReadOp) and lies_in(store, split):
            (work.near if path == own else work.far).append(op)
    shared = [port for port in law.ports_of(stage) if not lies_in(port.store, split)]
    if is_split:
        work.combined = [port for port in shared if is_combinable(port) and port.publishes and port.store.size]
    if is_split or (written and not shared and not can_fail(stage)):
        work.items = Items(stage.domain.shape, stage.box, tuple(written))
    return work
