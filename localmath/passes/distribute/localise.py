"""Moves a stage onto the rank's part. Every integer keeps its global value: only the sites change."""

from __future__ import annotations

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.facts import fact
from localmath.passes.analysis import topology, writes
from localmath.passes.analysis.sites import volume
from localmath.passes.analysis.slices import Slice
from localmath.passes.analysis.usage import checks, usage
from localmath.passes.distribute.accesses import Work
from localmath.passes.distribute.distribution import Agreement
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.writing import Declarations, Writer, before, replace, set_controls
from localmath.passes.emit.memory import Site
from localmath.spans import Span


def agreement_of(work: Work, scheme: Scheme) -> Agreement | None:
    """If the whole stage can fail, all ranks settle that before any of them writes."""
    stage, found = work.stage, checks(work.stage)
    ports = law.ports_of(stage)
    disputed = [port for port in ports if writes.can_conflict(port)]
    if not (found or disputed) or fact(stage, "forgiven"):
        return None
    deciding = Slice(stage).add_checks(found)
    for port in disputed:
        deciding.add_writes(port, values=False)
    once = deciding.usage.is_topological and all(map(topology.is_constant, deciding.usage.relations))
    destinations = {port.store.label.data: port.store.shape for port in disputed if port.store.shape in scheme.parts}
    parts = {name: scheme.parts[shape] for name, shape in destinations.items()}
    return Agreement(scheme.parts.get(work.items.shape), parts, once and not work.visits)


def localise(work: Work, scheme: Scheme, declarations: Declarations) -> None:
    stage, (box, chosen) = work.stage, scheme.selection(work.items)
    body, ops = stage.body.block, list(stage.body.walk())
    domain = scheme.spaces.get(work.items.shape, work.space)
    for port in law.ports_of(stage):
        if port.store.shape in scheme.parts:
            port.properties.pop("total", None)  # it has been proved, and ghosts need not be written
    changing = [relation for relation in usage(stage).relations if not topology.is_constant(relation)]
    own = {site for site in work.paths if site.is_own}
    whole = tuple(body.args)
    if domain is not work.space:
        for name in ("item", *(binder.name_hint for binder in whole[1:]))[: 1 + len(domain.shape)]:
            body.insert_arg(i64, len(body.args)).name_hint = name
    subset = None if chosen is None else selecting(declarations, f"{stage.label.data}_items", domain, chosen)
    steps = stage.steps if stage.is_stepped and volume(box) else [1] * len(box)  # only an ordered stage has kept any
    set_controls(stage, domain.handle, subset=subset and subset.handle)
    stage.run_over([Span(low, max(low, high), step) for (low, high), step in zip(box, steps, strict=True)])
    if domain is not work.space:
        _globalise(work, scheme, whole, keep=bool(volume(box)))
    if not volume(box):
        for op in reversed([op for op in body.ops if not isinstance(op, law.Port)]):
            op.detach()
            op.erase(safe_erase=False)
        b = Writer(body, stage.location)
        for relation in changing:  # to use one is to have it validated, which fails on all ranks or on none
            b.insert(law.LanesOp(relation.handle, b.at(relation.domain, [0])))
        return
    for op in ops:
        if isinstance(op, law.AtOp) and op in work.paths and op.shape in scheme.parts:
            _move_site(op, op in own, work, scheme)
        elif isinstance(op, law.RelationRead) and op in work.lanes:
            scheme.lane(op, work)


def selecting(declarations: Declarations, name: str, domain: law.SpaceOp, chosen: np.ndarray) -> law.FixedOp:
    """A relation, and not a mask, so that what follows from it alone is worked out once."""
    return declarations.table(name, domain, declarations.unit, np.where(chosen, 0, law.ABSENT))


def _globalise(work: Work, scheme: Scheme, whole: tuple[SSAValue, ...], keep: bool) -> None:
    """Replaces the body's first arguments, which are the global item and coordinates, by what computes them."""
    body = work.stage.body.block
    stand_ins = [arith.ConstantOp(IntegerAttr(0, i64)) for _ in whole]
    for argument, stand_in in zip(whole, stand_ins, strict=True):
        replace(argument, stand_in.result)
        body.erase_arg(argument)  # type: ignore[arg-type]
    if keep and body.first_op is not None:
        with before(body.first_op) as b:
            b.location = work.stage.location
            binders = scheme.binders(b, work)
            values = [b.number(Site(work.items.shape, tuple(binders)).flat(b)), *binders]
        for stand_in, value in zip(stand_ins, values, strict=True):
            replace(stand_in.result, value)


def _move_site(site: law.AtOp, is_own: bool, work: Work, scheme: Scheme) -> None:
    """The global site stays for its check, so that a failure reads as on one process, and for computed lanes."""
    users = [use.operation for use in site.site.uses if _holds_data(use.operation, work)]
    if users and site.next_op is not None:
        with before(site.next_op) as b:
            b.location = site.location
            replace(site.site, scheme.site(b, work, site, is_own), users)


def _holds_data(op: Operation, work: Work) -> bool:
    if isinstance(op, law.ReadOp | law.PublishOp):
        store = op.store if isinstance(op, law.ReadOp) else op.port.store
        return isinstance(store, law.FieldOp) and not fact(store, "whole")
    return isinstance(op, law.ScalarOp) or op in work.lanes
