"""A fold that needs all the items in order gets a stage of its own, so that the rest of the work can be split."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from xdsl.ir import Block

from localmath.dialects import law
from localmath.dialects.scalars import value_type
from localmath.passes.analysis import writes
from localmath.passes.distribute.accesses import Shape, lies_in, site_op
from localmath.passes.distribute.surveys import coordinates_of
from localmath.passes.distribute.ways import needs_all_items, needs_visitors
from localmath.passes.distribute.writing import Declarations, Writer, before, erase, place
from localmath.passes.emit.memory import Site
from localmath.passes.footprint import describe


def postpone_folds(stage: law.StageOp, split: Collection[Shape], declarations: Declarations) -> law.StageOp | None:
    """Each write into a whole field is kept at its item. Gives the stage that then folds them, if there are any."""
    ports, domain = law.ports_of(stage), stage.domain
    if not isinstance(domain, law.SpaceOp) or domain.shape not in split or needs_all_items(stage, split):
        return None
    folds = [port for port in ports if _can_wait(port, split)]
    if not folds or stage.gate in [port.destination for port in ports]:
        return None
    place(later := law.StageOp(f"{stage.label.data}.fold", stage.over, gate=stage.gate), stage, after=True)
    b = Writer(later.body.block, stage.location)
    for port in folds:
        publishes, store = writes.in_order(port), port.store
        assert isinstance(store, law.FieldOp)
        terms = [_keep(publish, declarations) for publish in publishes]
        port.detach()
        b.block.add_op(port)
        for field in terms:
            present, *values = b.element(field, b.at(domain, later.binders))
            flat = b.min(b.max(values.pop(), 0), store.size - 1) if store.size > 1 else 0
            with b.when(present):
                b.publish(port, b.at(store.space, [flat]), values)
    describe(stage)
    describe(later)
    return later


def _can_wait(port: law.Port, split: Collection[Shape]) -> bool:
    is_fold = isinstance(port, law.ReduceOp) and not port.is_singly and not lies_in(port.store, split)
    is_once = all(writes.write_counts([publish])[1] <= 1 for publish in port.publishes)
    return is_fold and needs_visitors(port, split) and is_once


def _keep(publish: law.PublishOp, declarations: Declarations) -> law.FieldOp:
    """Makes it a write to a new field: whether it ran, its scalars, and its site if there is a choice."""
    port, stage = publish.port, law.stage_of(publish)
    dtypes = [np.dtype(bool), *(law.components(port.store.dtype)[k] for k in port.components)]
    dtypes += [np.dtype(np.int64)] * (port.store.size > 1)
    element = np.dtype([(f"m{k}", dtype) for k, dtype in enumerate(dtypes)])
    field = declarations.field(f"{port.store.label.data}_terms", stage.domain, element)  # type: ignore[arg-type]
    blank = Writer(Block(), publish.location)
    blank.insert(law.YieldOp([blank.constant(0, value_type(dtype)) for dtype in dtypes]))
    with before(port) as b:
        keeping = b.insert(law.UniqueOp(field.handle, fill=blank.block))
    with before(publish) as b:
        site = site_op(publish.site)
        flat = [b.number(Site(site.shape, tuple(coordinates_of(b, site))).flat(b))] if port.store.size > 1 else []
        b.publish(keeping, b.at(stage.domain, stage.binders), [b.truth(True), *publish.values, *flat])
    erase(publish)
    return field
