"""Writes to a destination of the item's own: they meet in registers, and are stored once the item has read all."""

from __future__ import annotations

from xdsl.dialects.builtin import i1

from localmath.passes.emit.memory import Elements
from localmath.passes.publish.rules import rule_of
from localmath.passes.publish.stage import Effects, Port, Stage


def direct(stage: Stage, port: Port) -> None:
    if port.facts.prefills:
        port.fill(stage.prefill)
    _write(stage, port, port.into, stage.writes)


def shadow(stage: Stage, port: Port) -> None:
    """The evaluation that makes the checks also writes a copy of the destinations, which is then committed."""
    copy, ends = stage.prepare.like("shadow", port.into), port.facts.reach
    port.op.require(len(ends) in (0, 2 * len(port.into.shape)), "`reach` gives each axis's ends")
    box = tuple(zip(ends[::2], ends[1::2], strict=True)) or None
    is_own = len(port.op.site) == 1 and tuple(port.op.site) == tuple(stage.body.args)
    count = stage.count if is_own and not port.facts.prefills else None
    if port.facts.prefills:
        port.fill(stage.prepare, copy)
    elif not port.facts.covers:
        stage.prepare.copy("shadow", port.into, copy, box, count)
    _write(stage, port, copy, stage.riders)
    stage.finish.copy("commit", copy, port.into, box, count)


def _write(stage: Stage, port: Port, into: Elements, effects: Effects) -> None:
    (_assign if port.facts.law == "unique" else _fold)(stage, port, into, effects)


def _assign(stage: Stage, port: Port, into: Elements, effects: Effects) -> None:
    facts = port.facts
    if port.emits and port.emits[-1].parent is stage.body:
        with stage.at_end(effects) as b:
            into.store(b, port.emits[-1].values, port.site, facts.streams)
        return
    is_filled = port.has_blank and not facts.prefills
    with port.at_start() as b:
        cell = b.variables(port.blank(b) if is_filled else [b.constant(0, type_) for type_ in into.types])
        written = None if is_filled or facts.writes.least else b.local(i1, 0)
    for b, emit in port.writes([]):
        b.assign(cell, emit.values)
        if written:
            b.store(1, written)
    with stage.at_end(effects) as b, b.when(written and b.load(written)):
        into.store(b, b.held(cell), port.site, facts.streams)


def _fold(stage: Stage, port: Port, into: Elements, effects: Effects) -> None:
    rule = rule_of(port)
    with port.at_start() as b:
        cell = b.variables(rule.start(b, into, port.site))
    for b, emit in port.writes([]):
        b.assign(cell, rule.combine(b, b.held(cell), rule.contribution(b, emit)))
    with stage.at_end(effects) as b:
        rule.settle(b, b.held(cell), into, port.site)
