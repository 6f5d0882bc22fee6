"""Which spaces are split, and how each stage reaches them from its item. What cannot be said that way is refused."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import networkx as nx
from xdsl.ir import Operation, SSAValue

from localmath.diagnostics import LocalMathError
from localmath.dialects import law
from localmath.dialects.locations import error_at
from localmath.passes.analysis import topology, writes
from localmath.passes.analysis.dependencies import can_fail
from localmath.passes.analysis.sites import Box, StaticSite, own_site, static_site
from localmath.passes.analysis.usage import usage
from localmath.passes.distribute.simplify import spell_out_steps

Shape = tuple[int, ...]

LARGE = 2**16
"""Items of a stage's domain from which it is split even if nothing ties it to the largest one."""


@dataclass(frozen=True)
class Path:
    """From an item to a static site, and on through any lane of each relation."""

    start: StaticSite
    hops: tuple[law.Relation, ...] = ()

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
    combined: list[law.ReduceOp] = field(default_factory=list)
    """Reductions from a split domain into a whole field."""

    @property
    def is_local(self) -> bool:
        """Whether each rank evaluates just its own items."""
        return self.items.paths == (self.own,) and not self.items.margins


def refusal(op: Operation, why: str, hint: str | None = None) -> LocalMathError:
    stage = op if isinstance(op, law.StageOp) else law.stage_of(op)
    return error_at(op, "not_distributable", f"the stage {stage.label.data!r} cannot run on ranks: {why}", hint=hint)


def site_op(handle: SSAValue | None) -> law.AtOp:
    assert handle is not None and isinstance(handle.owner, law.AtOp | law.ScalarOp)
    return handle.owner if isinstance(handle.owner, law.AtOp) else handle.owner.at


def path_of(site: law.AtOp, by_tables: bool) -> Path | None:
    """None for computed keys. A stencil's lane is a static site too, unless all lanes go `by_tables`."""
    lane, static = site.coordinates[0].owner, static_site(site)
    is_lane = len(site.coordinates) == 1 and not any(site.offsets) and not site.wrapped
    if isinstance(lane, law.LaneOp) and is_lane and (by_tables or static is None):
        base = path_of(site_op(lane.site), True) if lane.relation.codomain.shape == site.shape else None
        return base and Path(base.start, (*base.hops, lane.relation))
    return None if static is None or any(axis.scale != 1 for axis in static.axes) else Path(static)


def accesses(stage: law.StageOp) -> Iterator[tuple[law.ReadOp | law.PublishOp, law.FieldOp]]:
    for op in stage.body.walk():
        store = op.store if isinstance(op, law.ReadOp) else op.port.store if isinstance(op, law.PublishOp) else None
        if isinstance(store, law.FieldOp):
            yield op, store  # type: ignore[misc]


def split_shapes(stages: Sequence[law.StageOp], split: Collection[Shape], whole: Collection[Shape]) -> list[Shape]:
    """The largest domain, each large one, those asked for, and all that stencils and relations tie to them."""
    ties = nx.Graph()
    ties.add_nodes_from(split)
    domains = [stage.domain.shape for stage in stages if isinstance(stage.domain, law.SpaceOp) and stage.body.ops]
    ties.add_nodes_from(domains)
    for stage in stages:
        for op, _ in accesses(stage) if isinstance(stage.domain, law.SpaceOp) else ():
            if path := path_of(site_op(op.site), False):
                nx.add_path(ties, [stage.domain.shape] * path.start.is_stencil + path.shapes)
    ties.remove_nodes_from([shape for shape in ties if shape in whole or math.prod(shape) <= 1])
    domains = [shape for shape in domains if shape in ties]
    seeds = [*split, *(shape for shape in domains if math.prod(shape) >= min(LARGE, max(map(math.prod, domains))))]
    return sorted({shape for seed in seeds if seed in ties for shape in nx.node_connected_component(ties, seed)})


def needs_tables(stage: law.StageOp, split: Collection[Shape]) -> bool:
    """Whether it reaches a split space other than at static offsets."""
    lanes = (op.relation for op in stage.body.walk() if isinstance(op, law.RelationRead))
    paths = (path_of(site_op(op.site), False) for op, store in accesses(stage) if store.shape in split)
    return any(_ends_in(relation, split) and not relation.is_computed for relation in lanes) or any(
        path and path.hops for path in paths
    )


def _ends_in(relation: law.Relation, split: Collection[Shape]) -> bool:
    return relation.domain.shape in split or relation.codomain.shape in split


def work_of(stage: law.StageOp, split: Collection[Shape], by_tables: bool) -> Work | None:
    """None for a stage that every rank runs as it is."""
    used, ports = usage(stage), law.ports_of(stage)
    fields = [store for store in (*used.reads, *(port.store for port in ports)) if isinstance(store, law.FieldOp)]
    is_split = isinstance(stage.domain, law.SpaceOp) and stage.domain.shape in split and bool(stage.body.ops)
    for port in (port for port in ports if port.prints):
        raise refusal(port, "it prints", "write the values to a field, and print `prepared.numpy(field)` on one rank")
    if not is_split and not any(store.shape in split for store in fields):
        return None
    if stage.ordered:
        raise refusal(stage, "it is an ordered fold, whose items run one after another")
    if not isinstance(stage.domain, law.SpaceOp):
        raise refusal(stage, "its items are a collection's records, and it uses a split field")
    if stage.is_stepped:
        _require_any_order(stage)
        spell_out_steps(stage)
    for relation in used.relations:
        _require_fixed(stage, relation, split)

    own = Path(own_site(stage))
    work = Work(stage, stage.domain, own, Items(stage.domain.shape, stage.box, None))
    for op in stage.body.walk():
        if isinstance(op, law.RelationRead) and by_tables and _ends_in(op.relation, split):
            start = _require_path(op, op.relation.domain.label.data, work, by_tables)
            work.lanes[op] = Path(start.start, (*start.hops, op.relation))
    written = {own: None} if is_split else {}
    for op, store in accesses(stage):
        if store.shape in split:
            path = _require_path(op, store.space.label.data, work, by_tables)
            if isinstance(op, law.ReadOp):
                work.reads[store, path] = None
            else:
                written[path] = None
    shared = [port for port in ports if not isinstance(port.store, law.FieldOp) or port.store.shape not in split]
    for port in ports:
        if port not in shared:
            _require_splittable(port)
        elif is_split and ((port.publishes and port.store.size) or isinstance(port, law.CollectionPort)):
            work.combined.append(_require_combinable(port))
    if is_split or (written and not shared and not can_fail(stage)):
        work.items = Items(stage.domain.shape, stage.box, tuple(written))
    return work


def _require_any_order(stage: law.StageOp) -> None:
    """Ranks go through the whole box, and forwards."""
    ports = law.ports_of(stage)
    if any(isinstance(port, law.ReduceOp) and port.order == "tree" for port in ports):
        raise refusal(stage, "it has a tree reduction over a part with a step", "use a mask in place of the step")
    folds = [
        port for port in ports if port.law != "unique" and not (writes.private_site(port) or writes.is_order_free(port))
    ]
    if min(stage.steps) < 0 and (folds or can_fail(stage)):
        raise refusal(
            stage, "it goes backwards, and its folds or its failures depend on that", "make the step positive"
        )


def _require_path(op: law.ReadOp | law.PublishOp | law.RelationRead, space: str, work: Work, by_tables: bool) -> Path:
    site = site_op(op.site)
    if (path := path_of(site, by_tables)) is None:
        hint = f"use static offsets or a fixed relation; or keep a small space on every rank: {{{space!r}: 'whole'}}"
        raise refusal(op, f"it has computed keys into {space!r}, which is split", f"{hint} as `partition`")
    work.paths[site] = path
    return path


def _require_fixed(stage: law.StageOp, relation: law.Relation, split: Collection[Shape]) -> None:
    parts = topology.closure([relation])
    changes = any(isinstance(part, law.PackedOp) or topology.is_mutable(part) or part.fields for part in parts)
    reads_split = any(mask.shape in split for mask in topology.fields_of(relation))
    is_validated = any(topology.is_mutable(part) or isinstance(part, law.InverseOp) for part in parts)
    if reads_split or (changes and (is_validated or _ends_in(relation, split))):
        raise refusal(stage, f"it uses both a split space and the relation {relation.label.data!r}, which can change")
    if _ends_in(relation, split) and any(part.ghosts for part in parts):
        raise refusal(stage, f"the relation {relation.label.data!r} has a table of ghosts over a split space")


def _require_splittable(port: law.Port) -> None:
    name, stage = port.store.label.data, law.stage_of(port)
    if isinstance(port, law.ReduceOp) and port.order == "tree" and port.publishes:
        raise refusal(port, f"its tree reduction goes into {name!r}, which is split", "reduce into a space of one item")
    if writes.can_miss(port):
        raise refusal(port, f"its writes may not cover {name!r}", "give `onempty` instead of `total`")
    replaces = writes.write_counts([*filter(writes.is_own_write, port.publishes)])[1] > 1
    if isinstance(port, law.UniqueOp) and replaces and port.store.shape != stage.domain.shape:
        why = f"an item may replace its own write to {name!r}, which is on another space"
        raise refusal(port, why, "keep the value in a local variable, and write it once")


def _require_combinable(port: law.Port) -> law.ReduceOp:
    name = port.store.label.data
    if isinstance(port, law.CollectionPort):
        raise refusal(port, f"it writes to the collection {name!r}")
    if port.part:
        why = f"every rank holds {name!r}, and this writes only part of its elements"
        raise refusal(port, why, "give those scalars a field of their own, or write whole elements")
    if not isinstance(port, law.ReduceOp) or not (port.order == "tree" or writes.is_order_free(port)):
        hint = 'reduce with order="tree", or with an integer operation, min or max'
        raise refusal(port, f"every rank holds {name!r}, and these writes to it need all the items in order", hint)
    return port
