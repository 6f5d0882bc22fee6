"""cpu-prefetch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import affine, memref
from xdsl.ir import Operation, SSAValue

from localmath.dialects import law, plan
from localmath.passes.emit.builder import Builder, at_start, before
from localmath.passes.emit.folds import Fold
from localmath.passes.emit.memory import Access, Elements, Site
from localmath.passes.emit.slices import copy_op
from localmath.passes.emit.steps import Plan
from localmath.passes.lowering import PlanPass
from localmath.sizes import (
    same,
    typical,
)

_GATHER_AHEAD = 32
_STREAM_AHEAD = 192
_MOST_PREFETCHES = 8
_LONGEST_PREDICTION = 24
"""Ops that are evaluated only to find one place."""


@dataclass(frozen=True)
class CpuPrefetch(PlanPass):
    """Has a sweep that cannot vectorise ask early for a later item's own elements, and for the places they point to.

    Those are sweeps that fold, that place entries in buckets, or that are marked `plan.prefetches`.
    """

    name = "cpu-prefetch"

    def takes(self, op: Operation, remover: str | None) -> bool:
        return isinstance(op, plan.SweepOp)

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for sweep in () if whole.options.on_gpu else found:
            assert isinstance(sweep, plan.SweepOp)
            inner, is_marked = list(sweep.body.walk()), sweep.attributes.pop("plan.prefetches", None)
            takes = [op for op in inner if isinstance(op, plan.TakeOp) and op.indices]
            is_scalar = is_marked or takes or any(isinstance(op, plan.EmitOp) for op in inner)
            if is_scalar and not any(isinstance(op, plan.PrefetchOp) for op in inner):
                _prefetch(whole.options, sweep, inner, streams=not is_marked)
                for take in takes:
                    _prefetch_places(take)


def _is_large(options: law.Options, elements: Elements) -> bool:
    return typical(elements.size) * elements.itemsize > 2 * options.own_cache


def own_reads(sweep: plan.SweepOp) -> dict[Operation, Access]:
    """The loads that are in range for any item, under any condition."""
    item, shape = sweep.body.block.args, sweep.shape
    loads = {op: Access.of(op) for op in sweep.body.walk() if isinstance(op, memref.LoadOp)}
    return {op: access for op, access in loads.items() if access and access.is_fixed and access.is_at(item, shape)}


def _prefetch(options: law.Options, sweep: plan.SweepOp, inner: Sequence[Operation], streams: bool) -> None:
    own, shape = own_reads(sweep), sweep.shape
    needed: dict[Operation, None] = {}
    places: dict[tuple[Elements, tuple[SSAValue, ...]], tuple[int, ...]] = {}
    for op in inner:
        if isinstance(op, plan.EmitOp) and isinstance(fold := op.to.owner, plan.FoldOp) and not fold.first:
            elements, site, space = Fold(fold).cells, tuple(op.site), op.shape
        elif (access := Access.of(op)) and op not in own:
            elements, site, space = access.elements, access.site, access.elements.shape
        else:
            continue
        steps: dict[Operation, None] = {}
        is_wanted = _is_large(options, elements) and len(places) < _MOST_PREFETCHES
        if is_wanted and all(_trace(sweep, own, index, steps) for index in site):
            guides = [own[step].memory for step in steps if step in own]
            if not all(memory.facts.coherent for memory in guides):
                needed |= steps
                places[elements, site] = space
    with at_start(sweep) as b:
        *outer, last = sweep.body.block.args
        memories = dict.fromkeys(access.elements for access in own.values() if streams)
        for elements in [each for each in memories if _is_large(options, each)][:_MOST_PREFETCHES]:
            _ask(b, elements, Site(shape, (*outer, b.add(last, _STREAM_AHEAD))))
        if places:
            flat = b.min(b.add(Site(shape, (*outer, last)).flat(b), _GATHER_AHEAD), b.sub(sweep.end, 1))
            values: dict[SSAValue, SSAValue] = dict(
                zip((*outer, last), map(b.value, Site(shape, (flat,)).coordinates(b)), strict=True)
            )
            for op in needed:
                operands = [values.get(value, value) for value in op.operands]
                values[op.results[0]] = operands[1] if isinstance(op, plan.AssumeOp) else _speculated(b, op, operands)
            for (elements, site), space in places.items():
                _ask(b, elements, Site(space, tuple(values.get(index, index) for index in site)))


def _ask(b: Builder, elements: Elements, site: Site) -> None:
    elements.prefetch(b, site if same(site.shape, elements.shape) else site.flat(b))


def _speculated(b: Builder, op: Operation, operands: Sequence[SSAValue]) -> SSAValue:
    (result,) = copy_op(b, op, operands)
    if isinstance(result.owner, Operation):
        result.owner.attributes.pop("plan.fits", None)  # the later item may not have been checked
    return result


def _trace(sweep: plan.SweepOp, own: dict[Operation, Access], value: SSAValue, steps: dict[Operation, None]) -> bool:
    """Whether a value follows from a few ops that are safe for any item. They are added in order."""

    def follows(value: SSAValue, depth: int) -> bool:
        op = value.owner
        if op is sweep.body.block or op in steps or not sweep.is_ancestor(op):
            return True
        if not isinstance(op, Operation) or max(depth, len(steps)) >= _LONGEST_PREDICTION:
            return False
        is_safe = op in own or op.dialect_name() == "arith" or isinstance(op, _ADDRESSING)
        found = is_safe and all(
            follows(x, depth + 1) for x in ([op.value] if isinstance(op, plan.AssumeOp) else op.operands)
        )
        steps[op] = None
        return found

    return follows(value, 0)


_ADDRESSING = (plan.AssumeOp, plan.SizeOp, affine.ApplyOp, memref.ReinterpretCastOp)


def _prefetch_places(take: plan.TakeOp) -> None:
    """A bucket's next lines, since the processor follows only a few streams."""
    stores = {access.memory: use.operation for use in take.position.uses if (access := Access.of(use.operation))}
    for memory, store in stores.items():
        elements = Elements.of(memory.arrays)
        with before(store) as b:
            elements.prefetch(b, b.add(take.position, 2 * elements.per_line))
