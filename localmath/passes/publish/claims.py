"""Writers that compete for destinations through folds of minima: Unique anywhere, and Resolve on a GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import i64
from xdsl.ir import Region, SSAValue

from localmath.dialects import plan
from localmath.passes.emit.builder import Builder, Index, region
from localmath.passes.emit.keys import Packing, bits_for, bits_of
from localmath.passes.emit.memory import I64, Array, Site
from localmath.passes.emit.steps import NOTHING, Steps
from localmath.passes.publish.rules import Resolve
from localmath.passes.publish.stage import Effects, Port, Stage
from localmath.sizes import at_most, greatest, most_items


def _ordinals(stage: Stage, ports: Sequence[Port]) -> dict[plan.EmitOp, Index]:
    """Each write's place in canonical order. An item's writes to its own site share the first one's."""
    ordinals: dict[plan.EmitOp, Index] = {}
    most, room = sum(port.facts.writes.most for port in ports), 2**62 // max(most_items(stage.size), 1)
    fits = at_most(most, room)
    with ports[0].at_start() as b:
        start = b.mul(stage.item.flat(b), greatest(1, most) if fits else room)
        following = b.local(plan.INDEX, start)
        firsts = [b.local(plan.INDEX, NOTHING) for _ in ports]
    for port, first in zip(ports, firsts, strict=True):
        for b, emit in port.writes([]):
            ordinals[emit] = b.advance(following)
            if emit.own:
                ordinals[emit] = b.min(ordinals[emit], b.load(first))
                b.store(ordinals[emit], first)
    if not fits:
        with stage.at_end(stage.checks) as b:
            made = b.sub(b.load(following), start)
            reason = plan.Reason("limit", "an item makes more writes than can be put in order", "at most").up_to(room)
            b.check(b.compare("sle", made, room), reason, made)
    return ordinals


def _minima(steps: Steps, port: Port, least: Array, kind: str, seed: int) -> SSAValue:
    start = region([], lambda b: [b.constant(seed, least.memory.type.element_type)], port.op.location)  # type: ignore[attr-defined]
    facts = plan.Folding("atomic", port.facts.writes, (kind,))  # type: ignore[arg-type]
    return steps.add(plan.FoldOp([least.memory], facts, [start, Region(), Region()])).handle


class Claims:
    """The earliest writer of each destination, for all the Unique ports of a stage that need to know."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.ports = [port for port in stage.ports if port.facts.strategy == "scatter" and port.facts.fails]
        self.opening, self.handles = stage.phase(), []
        self.effects: Effects = []
        self.earliest = [self.opening.array("claims", I64, port.into.size) for port in self.ports]
        self.ordinals = _ordinals(stage, self.ports) if self.ports else {}
        for port, earliest in self._each():
            self.handles.append(_minima(self.opening, port, earliest, "minsi", NOTHING))
            for b, emit in port.writes(self.effects):
                b.insert(plan.EmitOp(self.handles[-1], emit.site, [b.convert(self.ordinals[emit], i64)]))

    def _each(self, contract: str | None = None) -> Iterator[tuple[Port, Array]]:
        pairs = zip(self.ports, self.earliest, strict=True)
        return (pair for pair in pairs if contract is None or contract in pair[0].facts.fails)

    def find_conflicts(self, steps: Steps) -> None:
        disputes: Effects = []
        for handle in self.handles:
            steps.add(plan.CommitOp(handle))
        for port, earliest in self._each("conflict"):
            message = f"two writes reach one element of {port.facts.target!r}"
            for b, emit in port.writes(disputes):
                site = Site.of(emit).flat(b)
                is_first = b.compare("eq", earliest.load_index(b, site), self.ordinals[emit])
                element = b.div(site, port.into.shape[-1]) if port.facts.singly else site
                b.check(is_first, plan.Reason("conflict", message, "a destination that is not yet written"), element)
        self.stage.run(steps, "conflicts", disputes)

    def find_gaps(self, steps: Steps) -> None:
        for port, earliest in self._each("coverage"):
            with steps.each("coverage", port.into.size, cost=2) as (b, site):
                reason = plan.Reason("coverage", f"an element of {port.facts.target!r} was not written")
                b.check(b.compare("ne", earliest.load(b, site), NOTHING), reason).location = port.op.location


def scatter(stage: Stage, port: Port) -> None:
    """Once no two writers share a destination, each simply stores."""
    port.fill(stage.prefill)
    for b, emit in port.writes(stage.writes):
        port.into.store(b, emit.values, Site.of(emit))


def contest(stage: Stage, port: Port) -> None:
    """One round for each word that the keys and the order are packed in: only writes that are best so far take part."""
    rule, steps, ordinals = Resolve(port), stage.gather, _ordinals(stage, [port])
    most = port.facts.writes.most
    writes = min(most_items(stage.size) * max(most, 1), 2**62) if isinstance(most, int) else 2**62
    packing = Packing((*map(bits_of, port.key_dtypes), bits_for(writes)))
    words = {emit: packing.pack(b, [*rule.encoded(b, port.keys(emit)), ordinals[emit]]) for b, emit in port.writes([])}
    best: list[Array] = []

    def leads(b: Builder, emit: plan.EmitOp) -> SSAValue | None:
        site, pairs = Site.of(emit).flat(b), zip(best, words[emit], strict=False)
        return b.all(*(b.compare("eq", array.load(b, site), word) for array, word in pairs)) if best else None

    for dtype in packing.dtypes:
        opening, own = steps if best else stage.prepare, Effects()  # the first round rides with the checks
        least = opening.array("best", dtype, port.into.size)
        handle = _minima(opening, port, least, "minui", -1)
        for b, emit in port.writes(own if best else stage.riders):
            with b.when(leads(b, emit)):
                b.insert(plan.EmitOp(handle, emit.site, [words[emit][len(best)]]))
        stage.run(steps, "contest", own)
        steps.add(plan.CommitOp(handle))
        best.append(least)
    port.fill(stage.prefill)
    for b, emit in port.writes(stage.writes):
        with b.when(leads(b, emit)):
            port.into.store(b, port.values(emit), Site.of(emit))
