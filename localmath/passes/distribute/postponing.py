"""A publication that needs all the items in order gets a stage of its own, so that the other work can be split."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from localmath.dialects import law
from localmath.passes.analysis import writes
from localmath.passes.distribute.accesses import Shape, fits_an_element, lies_in, site_op
from localmath.passes.distribute.distribution import Distribution, Fetch
from localmath.passes.distribute.parts import Block, Route, even_cuts, route_of_ranges
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.surveys import coordinates_of
from localmath.passes.distribute.ways import needs_all_items, needs_visitors
from localmath.passes.distribute.writing import Declarations, Writer, before, erase, place, record_of, zeros
from localmath.passes.emit.memory import Site
from localmath.passes.footprint import describe

_SPARSE = 4
"""With this many items for each record that a collection can hold, it is cheaper for those that append to visit."""


@dataclass(frozen=True)
class Fold:
    """A stage that publishes the `terms` which the one before has kept. Each has the field that it is read from."""

    stage: law.StageOp
    terms: Mapping[law.FieldOp, law.FieldOp]
    run: range | None
    """The items whose terms this rank folds onto the total of the rank before. None: it publishes them all."""

    def link(self, scheme: Scheme, distribution: Distribution, rank: int, ranks: int) -> None:
        """The totals go from rank to rank, and from the last to all."""
        if self.run is None:
            return
        stage, first, end = self.stage, self.run.start, self.run.stop
        for terms, run in self.terms.items():
            part, owners_of = scheme.parts[terms.shape], scheme.owner_map(terms.shape)
            fetch = Fetch(
                terms.label.data, part, route_of_ranges(part, owners_of, [first], [end], partial(np.add, -first))
            )
            place(law.MoveOp(distribution.add(fetch), terms.handle, run.handle), stage)
        totals = list(dict.fromkeys(port.store for port in law.ports_of(stage)))
        handles = [total.handle for total in totals]
        on, out = (
            distribution.add(*(_taken(total, source) for total in totals))
            for source in (rank - 1, ranks - 1 if rank < ranks - 1 else -1)
        )
        place(law.RelayOp(on, handles), stage)
        for number, onward in ((out, False), (out, True), (on, True)):
            place(law.RelayOp(number, handles, onward), stage, after=True)
        for port in law.ports_of(stage) if rank else ():
            if port.blank is not None:
                port.regions[0].erase_block(port.blank)


def _taken(total: law.Store, source: int) -> Fetch:
    """All of a whole field from one rank, or with -1 nothing."""
    sites = np.arange(total.size if source >= 0 else 0)
    return Fetch(total.label.data, Block(0, [[0, total.size]]), Route(sites, np.full(len(sites), source), sites))


def postpone_folds(
    stage: law.StageOp, split: Collection[Shape], declarations: Declarations, rank: int, ranks: int
) -> list[Fold]:
    """Each write to a whole destination is kept at its item. The fold that may overflow comes first."""
    ports, domain = law.ports_of(stage), stage.domain
    if not isinstance(domain, law.SpaceOp) or domain.shape not in split or needs_all_items(stage, split):
        return []
    waiting = [port for port in ports if _can_wait(port, split)]
    if len(waiting) < len(ports):  # the others would be published by the time that one of these fails
        waiting = [port for port in waiting if not writes.can_overflow(port)]
    if not waiting or stage.gate in [port.destination for port in ports]:
        return []
    run = range(*even_cuts(domain.size, ranks)[rank : rank + 2])
    chained = [port for port in waiting if isinstance(port, law.ReduceOp)]
    groups = (chained, run), ([port for port in waiting if port not in chained], None)
    folds = [_fold(stage, ports, run, declarations) for ports, run in groups if ports]
    describe(stage)
    return folds[::-1]


def _fold(stage: law.StageOp, ports: Sequence[law.Port], run: range | None, declarations: Declarations) -> Fold:
    name, domain = stage.label.data, stage.domain
    assert isinstance(domain, law.SpaceOp)
    space = domain if run is None else declarations.space(f"{name}_run", [max(len(run), 1)])
    later = law.StageOp(f"{name}.fold" if run is None else f"{name}.chain", space.handle, gate=stage.gate)
    place(later, stage, after=True)
    b, terms = Writer(later.body.block, stage.location), {}
    for port in ports:
        kept, sites = [_keep(publish, declarations) for publish in writes.in_order(port)], _sites_of(port)
        port.detach()
        b.block.add_op(port)
        for field in kept:
            label = f"{field.label.data}_run"
            terms[field] = field if run is None else declarations.field(label, space, field.dtype, whole=True)
            present, *values = b.element(terms[field], b.at(space, later.binders))
            flat = b.min(b.max(values.pop(), 0), sites.size - 1) if sites and sites.size > 1 else 0
            scalars = len(port.value_types)
            with b.when(present):
                site = None if sites is None else b.at(sites, [flat])
                b.insert(law.PublishOp(port.port, site, values[:scalars], values[scalars:]))
    describe(later)
    return Fold(later, terms, run)


def _sites_of(port: law.Port) -> law.SpaceOp | None:
    return port.store.groups if isinstance(port, law.CollectionPort) else port.store.space  # type: ignore[attr-defined]


def _can_wait(port: law.Port, split: Collection[Shape]) -> bool:
    if isinstance(port, law.CollectionPort):
        sites = _sites_of(port)
        is_dense = port.store.size * _SPARSE >= law.stage_of(port).domain.size
        suits = is_dense and not port.prints and (sites is None or sites.size > 0)
    else:
        suits = isinstance(port, law.ReduceOp | law.ResolveOp) and not (port.is_singly or lies_in(port.store, split))
    is_once = all(writes.write_counts([publish])[1] <= 1 for publish in port.publishes)
    return suits and is_once and fits_an_element(port) and needs_visitors(port, split)


def _keep(publish: law.PublishOp, declarations: Declarations) -> law.FieldOp:
    """Makes it a write to a new field: whether it ran, its scalars and keys, and its site if there is a choice."""
    port, stage = publish.port, law.stage_of(publish)
    has_site = (sites := _sites_of(port)) is not None and sites.size > 1
    dtypes = [np.dtype(bool), *(law.components(port.store.dtype)[k] for k in port.components), *port.key_dtypes]
    dtypes += [np.dtype(np.int64)] * has_site
    field = declarations.field(f"{port.store.label.data}_terms", stage.domain, record_of(dtypes))  # type: ignore[arg-type]
    with before(port) as b:
        keeping = b.insert(law.UniqueOp(field.handle, fill=zeros(field.dtype, publish)))
    with before(publish) as b:
        values = [b.truth(True), *publish.values, *publish.keys]
        if isinstance(port, law.ResolveOp):
            b.check_scores(port, publish.keys)
        if has_site:
            site = site_op(publish.site)
            values.append(b.number(Site(site.shape, tuple(coordinates_of(b, site))).flat(b)))
        b.publish(keeping, b.at(stage.domain, stage.binders), values)
    erase(publish)
    return field
