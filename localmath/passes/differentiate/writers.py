"""What becomes of a port's writes in reverse: which of them lasted, and which earlier values they replaced."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import scf
from xdsl.dialects.builtin import StringAttr, UnitAttr, i1, i64
from xdsl.ir import Operation, SSAValue

from localmath.dialects import law
from localmath.passes.analysis import writes
from localmath.passes.differentiate.activity import fold_of
from localmath.passes.differentiate.building import (
    BOOL,
    INT64,
    Body,
    Stage,
    Values,
    Workshop,
    clearing,
    floats_of,
    instead_of,
    narrowed,
    refused,
    type_of,
)
from localmath.passes.differentiate.pruning import prune_stage
from localmath.passes.differentiate.rules import absorbing, beats
from localmath.sizes import at_most


def _kind_of(port: law.Port) -> str:
    if isinstance(port, law.ReduceOp):
        if kind := fold_of(port, floats_of(port.store, port.components)):
            return kind
        hint = "fold in a loop of one item, or in an ordered stage; `lm.jvp` takes any `op=`"
        raise refused(port, "lm.vjp reverses a reduction that is a sum, a product, a minimum or a maximum", hint)
    may_repeat = any(map(writes.may_replace, port.publishes)) and not at_most(writes.most_writes(port), 1)
    return "contest" if isinstance(port, law.ResolveOp) or may_repeat else port.law


def number_writes(port: law.Port) -> None:
    """Gives each write that may need it one more key: how many its item has made to the port before."""
    if _kind_of(port) in ("addf", "subf", "mulf", "unique"):
        return
    is_alone = at_most(writes.most_writes(port), 1)
    counter = law.ArrayOp(1, i64)
    if not is_alone:
        law.stage_of(port).body.block.insert_op_before(counter, port)
    for publish in port.publishes:
        with instead_of(publish) as b:
            number = b.number(0)
            if not is_alone:
                number = b.insert(law.GetOp(counter.array, b.slot(0, 1))).value
                b.insert(law.PutOp(counter.array, b.slot(0, 1), b("addi", number, 1)))
            b.insert(law.PublishOp(publish.through, publish.site, publish.values, [*publish.keys, number]))


class Writer:
    """Of a port whose writes have been numbered. A *ticket* is an item and such a number."""

    def __init__(self, shop: Workshop, port: law.Port, partner: law.FieldOp) -> None:
        self.port, self.partner, self.kind = port, partner, _kind_of(port)
        self.stage, self.floats = law.stage_of(port), floats_of(port.store, port.components)
        self.is_extreme = self.kind in ("minimumf", "maximumf")
        self.tickets: list[law.FieldOp] = []
        """Those of the writes that lasted, or -1: for each float of an extreme, and otherwise for them all."""
        if self.is_extreme or self.kind == "contest":
            dtype = np.dtype((INT64, (len(port.part),))) if port.is_singly else INT64
            count = len(self.floats) if self.is_extreme and not port.is_singly else 1
            self.tickets = [shop.field(f"{port.store.label.data}.winner", partner.on, dtype) for _ in range(count)]
        if self.kind == "collect":
            self.order = shop.like(port.store, "order")
            self.order.properties.update(element=law.ElementAttr(BOOL), provenance=UnitAttr())

    @property
    def replaces(self) -> bool:
        return self.kind not in ("addf", "subf") or self.port.blank is not None

    def places(self, publish: law.PublishOp) -> list[tuple[int, int]]:
        """For each float of a write, its position there and its component."""
        if publish.scalar is not None:
            return [(0, publish.scalar.component)]
        return [(n, k) for n, k in enumerate(self.port.components) if k in self.floats]

    def cotangents(self, b: Stage, publish: law.PublishOp, source: law.FieldOp) -> list[tuple[SSAValue, SSAValue]]:
        """For each float of a write, the value and its cotangent, given those of the destination."""
        values, found = b.values, []
        if self.kind == "collect":
            record = b.insert(law.PositionOp(self.order.handle, b.op.item, values[publish.keys[-1]])).position
            site, slot = b.at(source.on, [b.clamped(record, source.size)]), None
        else:
            site, slot = site_and_slot(publish, values)
        for n, (position, component) in enumerate(self.places(publish)):
            term = b.read(source, site, component, slot)
            if self.tickets:
                winner = self.winner(b, site, n, component, slot)
                term = b.select(b.compare("eq", winner, _ticket(b, b.op, values[publish.keys[-1]])), term, 0)
            found.append((publish.values[position], b("negf", term) if self.kind == "subf" else term))
        return found

    def winner(self, b: Body, site: SSAValue, nth: int, component: int, slot: SSAValue | None = None) -> SSAValue:
        if self.port.is_singly:
            return b.read(self.tickets[0], site, component - self.port.part[0], slot)
        return b.read(self.tickets[nth if self.is_extreme else 0], site)

    def before(self) -> list[Operation]:
        """The stages that find what `cotangents` reads."""
        if self.kind == "collect":
            port = law.CollectOp(self.order.handle, self.port.key_dtypes)
            return [self.rerun("order", port, lambda b, op: (op.site, [b.number(0, i1)], op.keys[:-1]))]
        return [self.contest(nth, tickets) for nth, tickets in enumerate(self.tickets)]

    def contest(self, nth: int, tickets: law.FieldOp) -> Operation:
        port: Any = self.port
        nobody = Stage("", port, tickets.on).constants([-1], [i64])
        if self.is_extreme:
            scores: Sequence[np.dtype] = [BOOL, law.components(port.store.dtype)[self.floats[nth]]]
            made: Any = law.ResolveOp(tickets.handle, scores, (), self.kind == "maximumf", nobody)
        elif isinstance(port, law.ResolveOp):
            scores, ties = port.dtypes_of(port.scores), port.dtypes_of(port.ties)
            made = law.ResolveOp(tickets.handle, scores, ties, port.highest is not None, nobody)
        else:
            made = law.UniqueOp(tickets.handle, fill=nobody, again=True)
        if port.is_singly:
            made.narrow(range(len(port.part)), True)

        def write(b: Body, op: law.PublishOp) -> tuple[Any, ...]:
            site, ticket = op.site, [_ticket(b, law.stage_of(op), op.keys[-1])]
            if op.scalar is not None:
                site = b.insert(
                    law.ScalarOp(op.scalar.element, op.scalar.component - port.part[0], op.scalar.slot)
                ).site
            if not self.is_extreme:
                return site, ticket, op.keys[:-1]
            position, component = self.places(op)[nth]
            value, is_nan = op.values[position], b.compare("uno", op.values[position], op.values[position])
            rank = is_nan if self.kind == "maximumf" else b.compare("ord", value, value)
            wins = beats(b, self.kind, value, self.incumbent(b, op, position, component))
            return site, ticket, [rank, b.select(is_nan, 0, value)], wins

        return self.rerun("winners", made, write)

    def incumbent(self, b: Body, op: law.PublishOp, position: int, component: int) -> SSAValue:
        if self.port.blank is None:
            site, slot = site_and_slot(op)
            return b.read(self.port.store, site, component, slot)
        return b.blank_of(self.port)[position]

    def after(self) -> list[Operation]:
        """The stage that clears the cotangents of what the port has replaced."""
        port, partner = self.port, self.partner
        if not self.replaces:
            return []
        if port.blank is not None or self.kind == "collect":
            return [clearing(partner, self.stage, self.floats, self.stage.gate)]
        if self.tickets:
            b = Stage(f"clear {partner.label.data}", self.stage, partner.on, self.stage.gate)
            site = b.own(partner)
            kept = [b.compare("slt", self.winner(b, site, nth, k), 0) for nth, k in enumerate(self.floats)]
            values = [b.select(c, b.read(partner, site, k), 0) for c, k in zip(kept, self.floats, strict=True)]
            b.assign(partner, values, self.floats)
            return [b.op]
        made = narrowed(law.UniqueOp(partner.handle, again="again" in port.properties), self.floats, port.is_singly)

        def write(b: Body, op: law.PublishOp) -> tuple[Any, ...]:
            return op.site, [b.number(0, type_of(partner, k)) for _, k in self.places(op)], ()

        return [self.rerun("clear", made, write)]

    def rerun(self, label: str, port: Any, write: Callable[[Body, law.PublishOp], Sequence[Any]]) -> Operation:
        """The stage with only this port. For each old write, `write` gives a site, values, keys and any condition."""
        stage: Any = self.stage.clone(values := Values())
        stage.properties["label"], port.location = StringAttr(f"{label} {self.partner.label.data}"), self.port.location
        old: Any = values[self.port.port].owner
        stage.body.block.insert_op_before(port, old)
        for publish in old.publishes:
            with instead_of(publish) as b:
                site, scalars, keys, *condition = write(b, publish)
                made = law.PublishOp(port.port, site, scalars, keys)
                made.location = publish.location
                b.insert(scf.IfOp(condition[0], [], [made, scf.YieldOp()]) if condition else made)
        return prune_stage(stage, [port])


class ProductWriter(Writer):
    """A factor's cotangent is scaled by the product of the others: that of those that are not zero, or else zero."""

    def __init__(self, shop: Workshop, port: law.Port, partner: law.FieldOp) -> None:
        super().__init__(shop, port, partner)
        self.product, self.zeros = shop.like(partner, "product"), shop.like(partner, "zeros")

    def cotangents(self, b: Stage, publish: law.PublishOp, source: law.FieldOp) -> list[tuple[SSAValue, SSAValue]]:
        site, slot = site_and_slot(publish, b.values)
        pairs = zip(super().cotangents(b, publish, source), self.places(publish), strict=True)
        return [(x, self.scaled(b, term, b.values[x], site, k, slot)) for (x, term), (_, k) in pairs]

    def scaled(self, b: Body, term: SSAValue, factor: SSAValue, *place: Any) -> SSAValue:
        product, zeros = (b.read(field, *place) for field in (self.product, self.zeros))
        others = b("divf", product, _nonzero(b, factor))
        others = b.select(b.compare("oeq", zeros, _is_zero(b, factor)), others, 0)
        # At a zero this has not the product's second derivative.
        return absorbing(b, "mulf", term, b.select(b.number(1, i1), others, b("addf", product, zeros), mark="held"))

    def first_factors(self, b: Stage) -> list[SSAValue]:
        if self.port.blank is None:
            return [b.read(self.port.store, b.own(self.partner), k) for k in self.floats]
        seed = b.blank_of(self.port)
        return [seed[0 if self.port.is_singly else self.port.components.index(k)] for k in self.floats]

    def before(self) -> list[Operation]:
        b = Stage(f"factor {self.partner.label.data}", self.stage, self.partner.on, self.stage.gate)
        steps, first = list[Operation]([b.op]), self.first_factors(b)
        for field, kind, part in ((self.product, "mulf", _nonzero), (self.zeros, "addf", _is_zero)):
            b.assign(field, [part(b, x) for x in first], self.floats)

            def write(b: Body, op: law.PublishOp, part: Any = part) -> tuple[Any, ...]:
                return op.site, [part(b, op.values[position]) for position, _ in self.places(op)], ()

            steps.append(self.rerun("factors", b.fold(kind, field, self.floats, self.port.is_singly), write))
        return steps

    def after(self) -> list[Operation]:
        if self.port.blank is not None:
            return super().after()
        b = Stage(f"scale {self.partner.label.data}", self.stage, self.partner.on, self.stage.gate)
        site, pairs = b.own(self.partner), zip(self.first_factors(b), self.floats, strict=True)
        b.assign(
            self.partner, [self.scaled(b, b.read(self.partner, site, k), x, site, k) for x, k in pairs], self.floats
        )
        return [b.op]


def writer_of(shop: Workshop, port: law.Port, partner: law.FieldOp) -> Writer:
    return (ProductWriter if _kind_of(port) == "mulf" else Writer)(shop, port, partner)


def _nonzero(b: Body, factor: SSAValue) -> SSAValue:
    return b.select(b.compare("oeq", factor, 0), 1, factor)


def _is_zero(b: Body, factor: SSAValue) -> SSAValue:
    return b.select(b.compare("oeq", factor, 0), b.number(1, factor.type), 0)


def _ticket(b: Body, stage: law.StageOp, number: SSAValue) -> SSAValue:
    return b("addi", b("shli", stage.item, 31), number)


def site_and_slot(publish: law.PublishOp, values: Values | None = None) -> tuple[Any, Any]:
    site: Any = publish.site if publish.scalar is None else publish.scalar.element
    slot: Any = publish.scalar and publish.scalar.slot
    return (site, slot) if values is None else (values[site], values.get(slot))
