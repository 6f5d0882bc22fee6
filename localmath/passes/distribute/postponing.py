"""A publication that needs all the items in order gets a stage of its own, so that the other work can be split."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from xdsl.ir import Block

from localmath.dialects import law, limits
from localmath.dialects.scalars import value_type
from localmath.passes.analysis import writes
from localmath.passes.distribute.accesses import Shape, lies_in, site_op
from localmath.passes.distribute.surveys import coordinates_of
from localmath.passes.distribute.ways import needs_all_items, needs_visitors
from localmath.passes.distribute.writing import Declarations, Writer, before, erase, place
from localmath.passes.emit.memory import Site
from localmath.passes.footprint import describe

_SPARSE = 4
"""With this many items for each record that a collection can hold, it is cheaper for those that append to visit."""


def postpone_folds(stage: law.StageOp, split: Collection[Shape], declarations: Declarations) -> law.StageOp | None:
    """Each write to a whole destination is kept at its item. Gives the stage that then publishes them, if any."""
    ports, domain = law.ports_of(stage), stage.domain
    if not isinstance(domain, law.SpaceOp) or domain.shape not in split or needs_all_items(stage, split):
        return None
    folds = [port for port in ports if _can_wait(port, split)]
    if len(folds) < len(ports):  # the others would be published by the time that one of these fails
        folds = [port for port in folds if not writes.can_overflow(port)]
    if not folds or stage.gate in [port.destination for port in ports]:
        return None
    place(later := law.StageOp(f"{stage.label.data}.fold", stage.over, gate=stage.gate), stage, after=True)
    b = Writer(later.body.block, stage.location)
    for port in folds:
        terms, sites = [_keep(publish, declarations) for publish in writes.in_order(port)], _sites_of(port)
        port.detach()
        b.block.add_op(port)
        for field in terms:
            present, *values = b.element(field, b.at(domain, later.binders))
            flat = b.min(b.max(values.pop(), 0), sites.size - 1) if sites and sites.size > 1 else 0
            scalars = len(port.value_types)
            with b.when(present):
                site = b.at(sites, [flat]) if sites else None
                b.insert(law.PublishOp(port.port, site, values[:scalars], values[scalars:]))
    describe(stage)
    describe(later)
    return later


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
    fits = len(port.value_types) + len(port.key_dtypes) + 2 <= limits.COMPONENTS
    return suits and is_once and fits and needs_visitors(port, split)


def _keep(publish: law.PublishOp, declarations: Declarations) -> law.FieldOp:
    """Makes it a write to a new field: whether it ran, its scalars and keys, and its site if there is a choice."""
    port, stage = publish.port, law.stage_of(publish)
    has_site = (sites := _sites_of(port)) is not None and sites.size > 1
    dtypes = [np.dtype(bool), *(law.components(port.store.dtype)[k] for k in port.components), *port.key_dtypes]
    dtypes += [np.dtype(np.int64)] * has_site
    element = np.dtype([(f"m{k}", dtype) for k, dtype in enumerate(dtypes)])
    field = declarations.field(f"{port.store.label.data}_terms", stage.domain, element)  # type: ignore[arg-type]
    blank = Writer(Block(), publish.location)
    blank.insert(law.YieldOp([blank.constant(0, value_type(dtype)) for dtype in dtypes]))
    with before(port) as b:
        keeping = b.insert(law.UniqueOp(field.handle, fill=blank.block))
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
