"""Sums that many items make at the same places, as stages over those places.

The adjoint of `c[i, j] += a[i, k] * b[k, j]` adds to `b[k, j]` for every `i`, so its items cannot run side by side.
A stage over `k` and `j` that loops over `i` can. The binders and counters that a site depends on are *kept*.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1, i64
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from localmath.dialects import law, limits
from localmath.dialects.scalars import PURE_OPS, is_float
from localmath.passes.analysis.forms import form_of
from localmath.passes.differentiate.arrays import repeatable
from localmath.passes.differentiate.building import Stage, Values, Workshop, loops_around, remove
from localmath.passes.differentiate.pruning import needed_by, prune_stage, read_by, written_by
from localmath.passes.differentiate.staging import field_for, load, store, unfused
from localmath.sizes import at_most, greatest, typical_shape
from localmath.spans import Span

_FEWEST = 4
"""Places, and items that add to each, below which nothing is won."""
_MOST_STORED = 64
_FREE = PURE_OPS | {"arith.constant", "law.extent", "law.value"}


def contracted(shop: Workshop, stage: law.StageOp) -> list[law.StageOp]:
    is_plain = isinstance(stage.domain, law.SpaceOp) and not (stage.mask or stage.prefix or stage.subset)
    if not is_plain or stage.is_stepped:
        return [stage]
    groups: dict[Any, list[law.PublishOp]] = {}
    for port in (port for port in law.ports_of(stage) if isinstance(port, law.ReduceOp)):
        for write in port.publishes:
            spans, kept = _spans(write), _variables(write.site)
            if spans is not None and kept is not None and _is_worth_it(write, spans, kept):
                groups.setdefault((*spans, None, *(each for each in spans if each in kept)), []).append(write)
    written = written_by([stage])
    sums = [step for group in groups.values() for step in _contract(shop, stage, group, written)]
    return [prune_stage(stage, [port for port in law.ports_of(stage) if port.publishes]), *sums] if sums else [stage]


def _spans(write: law.PublishOp) -> dict[SSAValue, Span] | None:
    """Of the binders and the counters around it, if every item has the same."""
    stage = law.stage_of(write)
    spans: dict[SSAValue, Span] = dict(zip(stage.binders, stage.spans, strict=True))
    for loop in loops_around(write):
        begin, end = form_of(loop.begin), form_of(loop.end)
        if begin.terms or end.terms or loop.next.proceed or not at_most(0, begin.constant):
            return None
        spans[loop.body.block.args[0]] = Span(begin.constant, end.constant)
    return spans


def _is_free(value: SSAValue) -> bool:
    return isinstance(value.owner, Operation) and value.owner.name in _FREE and not is_float(value.type)


def _cone(value: Any, found: dict[Any, None]) -> dict[Any, None]:
    """Adds the integers that a site is computed from, each after its operands, and then the site."""
    if value not in found and not isinstance(value.owner, law.Declaration):
        for operand in value.owner.operands if _is_free(value) or isinstance(value.owner, law.AtOp) else ():
            _cone(operand, found)
        found[value] = None
    return found


def _variables(site: Any) -> set[SSAValue] | None:
    """The block arguments that a site follows from by integer arithmetic, if it does."""
    sources = {value for value in _cone(site, {}) if value is not site and not _is_free(value)}
    return sources if isinstance(site.owner, law.AtOp) and all(isinstance(x, BlockArgument) for x in sources) else None


def _is_worth_it(write: Any, spans: dict[SSAValue, Span], kept: set[SSAValue]) -> bool:
    """With more variables than coordinates, there would be more sums than places."""
    counts = dict(zip(spans, typical_shape([span.count for span in spans.values()]), strict=True))
    if not kept.issubset(spans) or len(kept) > len(write.site.owner.coordinates) or max(counts.values()) > limits.TRIPS:
        return False
    places, sharers = (math.prod(counts[x] for x in each) for each in (kept, {*law.stage_of(write).binders} - kept))
    return min(places, sharers) >= _FEWEST


def _contract(shop: Workshop, stage: law.StageOp, group: Sequence[law.PublishOp], written: list[Any]) -> list[Any]:
    """Takes these writes out of the stage, if it can. Gives the stages that make them instead."""
    model: Any = stage.clone(twins := Values())
    originals = {new: old for old, new in twins.items()}
    pairs = zip(*([op for op in each.walk() if isinstance(op, law.PublishOp)] for each in (stage, model)), strict=True)
    writes = []
    for old, new in pairs:
        if old in group:
            writes.append(new)
        else:
            remove(new)
    shared = _shared(model, writes, written)
    terms = sum(len(write.values) for write in writes)
    if len(shared) > (_MOST_STORED if loops_around(writes[0]) else terms // _FEWEST):
        return []
    if shared:
        field = field_for(shop, stage, shared, "shared")
        for value, read in zip(shared, load(field, model.body.block), strict=True):
            value.replace_all_uses_with(read)
    if not _can_be_turned(prune_stage(model, [*dict.fromkeys(write.port for write in writes)]), writes, written):
        return []
    if shared:
        store(field, stage.body.block, [originals[value] for value in shared])
    for write in group:
        remove(write)
    return _Turned(shop, model, writes).steps()


def _around(writes: Sequence[Any]) -> set[Any]:
    """The branches and loops that hold them."""
    parents = {write.parent_op() for write in writes}
    inner = [op for op in parents if not isinstance(op, law.StageOp)]
    return {*inner, *(_around(inner) if inner else ())}


def _shared(stage: law.StageOp, writes: Sequence[law.PublishOp], written: list[Any]) -> list[SSAValue]:
    """The values that an item must leave behind: those that several terms or rounds need, and that take work."""
    around, users, shared = _around(writes), dict[SSAValue, set[Any]](), list[SSAValue]()
    needed = needed_by(stage, writes)
    for op in reversed(list(stage.body.ops)):
        if isinstance(op, law.PublishOp):
            for position, value in enumerate(op.operands):
                users.setdefault(value, set()).add((op, position))
            continue
        terms = {"several", "rounds"} if op in around else {x for result in op.results for x in users.get(result, ())}
        is_plain = op.name in _FREE or isinstance(op, law.AtOp | law.ReadOp | law.Port | law.ArrayOp | law.SlotOp)
        is_stale = isinstance(op, law.ReadOp) and op.store in written
        takes_work = op.name in PURE_OPS and any(is_float(x.type) for x in op.operands) and len(terms) > 1
        if op not in around and (is_stale or takes_work or not is_plain):
            shared += [result for result in op.results if result in users]
        elif terms:
            for operand in (operand for inner in op.walk() for operand in inner.operands if operand in needed):
                users.setdefault(operand, set()).update(terms)
    return shared


def _can_be_turned(stage: law.StageOp, writes: Sequence[law.PublishOp], written: list[Any]) -> bool:
    """Whether each round stands by itself, and nothing costly lies outside it."""
    around, loops = _around(writes), loops_around(writes[0])
    if stage.item.first_use or any(op.results for op in around) or not {*written}.isdisjoint(read_by([stage])):
        return False
    others = (op for op in stage.walk() if isinstance(op, law.LoopOp | law.PutOp) and op not in around)
    homes = (op.array.owner if isinstance(op, law.PutOp) else op for op in others)
    return all(loops_around(op)[: len(loops)] == loops for op in homes)


class _Turned:
    """One stage sums the terms of each place. Another adds the sums, where an item has made the write."""

    def __init__(self, shop: Workshop, model: law.StageOp, writes: Sequence[Any]) -> None:
        self.shop, self.model, self.writes, self.around = shop, model, writes, _around(writes)
        self.spans, variables = _spans(writes[0]) or {}, _variables(writes[0].site) or ()
        self.kept = [each for each in self.spans if each in variables]
        self.space = shop.space(tuple(greatest(self.spans[each].high, 0) for each in self.kept))
        self.b = b = self.stage("across")
        self.ran = {write.parent: b.insert(law.ArrayOp(1, i1)).array for write in writes}
        self.totals = {write: [b.insert(law.ArrayOp(1, x.type)).array for x in write.values] for write in writes}

    def stage(self, role: str) -> Stage:
        b = Stage(f"{self.model.label.data}.{role}", self.model, self.space, self.model.gate)
        b.op.run_over([self.spans[each] for each in self.kept])
        b.values.update(zip(self.kept, b.op.binders, strict=True))
        return b

    def steps(self) -> list[Operation]:
        b, arrays = self.b, [*self.ran.values(), *(array for totals in self.totals.values() for array in totals)]
        self.loops([each for each in self.spans if each not in self.kept])
        sums = [b.insert(law.GetOp(array, b.slot(0, 1))).value for array in arrays]
        store(field := field_for(self.shop, b.op, sums, "sums"), b.block, sums)
        first, b = repeatable(b.op, set())[0], self.stage("add")
        found = dict(zip(arrays, b.element(field, b.own(field)), strict=True))
        ports = {port: b.port(port.clone()) for port in dict.fromkeys(write.port for write in self.writes)}
        for block, ran in self.ran.items():
            with b.inside(Block()) as arm:
                values = dict(b.values)
                for write in (write for write in self.writes if write.parent is block):
                    for value in (value for value in _cone(write.site, {}) if value not in values):
                        b.copy(value.owner, values)
                    terms = [found[array] for array in self.totals[write]]
                    b.insert(law.PublishOp(ports[write.port], values[write.site], terms))
            b.branch(found[ran], [arm, Block()], [[], []])
        return [first, unfused(b.op)]

    def loops(self, variables: Sequence[SSAValue]) -> None:
        if not variables:
            return self.block(self.model.body.block)
        b, span = self.b, self.spans[variables[0]]
        with b.inside(Block(arg_types=[i64])) as body:
            b.values[variables[0]] = body.args[0]
            self.loops(variables[1:])
            b.insert(law.NextOp([]))
        b.insert(law.LoopOp(b.number(span.low), b.number(span.high), span.count, [], body))

    def block(self, block: Block | None) -> None:
        b = self.b
        for op in block.ops if block else ():
            b.location = op.location
            if isinstance(op, law.PublishOp):
                b.insert(law.PutOp(self.ran[block], slot := b.slot(0, 1), b.number(1, i1)))
                for array, value in zip(self.totals[op], op.values, strict=True):
                    b.insert(law.PutOp(array, slot, b("addf", b.insert(law.GetOp(array, slot)).value, b.values[value])))
            elif op in self.around and isinstance(op, scf.IfOp):
                for arm, region in zip(arms := [Block(), Block()], op.regions, strict=True):
                    with b.inside(arm):
                        self.block(region.first_block)
                b.branch(b.values[op.cond], arms, [[], []])
            elif op in self.around:
                self.block(op.regions[0].block)
            elif not isinstance(op, law.Port | scf.YieldOp | law.NextOp):
                b.copy(op, b.values)
