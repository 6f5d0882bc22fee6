"""The reverse of an ordered stage: run it again to log what each item read, and then walk the items backwards.

Reads in a loop without a bound cannot be logged. If they come before the item's writes, what those replace is logged
instead, and the backward walk puts it back.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from xdsl.dialects.builtin import StringAttr, i1
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import law, limits
from localmath.dialects.scalars import is_float
from localmath.passes.analysis.topology import fields_of
from localmath.passes.differentiate.bodies import Cotangents, Reversal
from localmath.passes.differentiate.building import (
    BOOL,
    INT64,
    Body,
    Stage,
    Values,
    Workshop,
    before,
    clearing,
    copying,
    floats_of,
    instead_of,
    loops_around,
    record_of,
    refused,
    type_of,
)
from localmath.passes.differentiate.pruning import prune_stage, read_by
from localmath.passes.differentiate.writers import site_and_slot
from localmath.spans import Span


def _entries(read: law.ReadOp) -> int | None:
    """How often an item may run it, if an element of a log can hold that many values."""
    count = math.prod(loop.maximum for loop in loops_around(read))
    return max(count, 1) if isinstance(count, int) and count <= limits.COMPONENTS else None


def _can_be_undone(read: law.ReadOp, stage: law.StageOp) -> bool:
    ops = [op for op in stage.walk() if op is read or (isinstance(op, law.PublishOp) and op.port.store is read.store)]
    return ops[0] is read and not any(map(loops_around, ops[1:]))


def _entry(b: Body, read: Any, log: law.FieldOp) -> tuple[SSAValue, SSAValue | None]:
    """The site and the slot of the log for this run of a read."""
    site, position, count = b.at(log.on, law.stage_of(read).binders), b.number(0), _entries(read) or 1
    for loop in loops_around(read) if count > 1 else ():
        position = b("addi", b("muli", position, loop.maximum), b("subi", loop.body.block.args[0], loop.begin))
    return site, b.slot(position, count) if count > 1 else None


class OrderedReversal(Reversal):
    def __init__(
        self,
        shop: Workshop,
        stage: law.StageOp,
        partner: Callable[[Any], Any],
        active: set[Any],
        undoing: Collection[Operation],
    ) -> None:
        self.shop, self.stage, self.partner = shop, stage, partner
        self.states = {port.store: port.source for port in law.ports_of(stage) if isinstance(port, law.StateOp)}
        self.space = shop.space(stage.domain.shape)
        for op in stage.walk():
            if isinstance(op, law.RelationRead) and not self.states.keys().isdisjoint(fields_of(op.relation)):
                raise refused(op, "lm.vjp cannot follow a relation whose keys an ordered stage changes")
        self.logger: Any = stage.clone(twins := Values())
        self.logs: dict[Any, Any] = {}
        """For each, the read of the logger that fills it."""
        self.sources: dict[Operation, tuple[Any, ...]] = {}
        for read in [op for op in stage.walk() if isinstance(op, law.ReadOp) and op.store in self.states]:
            if _entries(read) is None and _can_be_undone(read, stage):
                continue
            dtype = np.dtype((law.components(read.store.dtype)[read.component], (_entries(read) or 1,)))
            log = shop.field(f"{read.store.label.data}.log", self.space, dtype)
            self.logs[log] = twins[read.value].owner
            with instead_of(read) as b:
                site, slot = _entry(b, read, log)
                value: Any = b.read(log, site, 0, slot)
                self.sources[value.owner] = read.store, read.site, read.component, read.slot
                active.update([value] * (read.value in active))
                read.value.replace_all_uses_with(value)
        super().__init__(Stage(f"{stage.label.data}.adjoint", stage), active, undoing)
        self.ports: dict[law.FieldOp, SSAValue] = {}

    def steps(self) -> list[Operation]:
        self.block(self.stage.body.block)
        main, first = prune_stage(self.b.op), self.turn_round()
        for log in (store for store in read_by([main]) if store in self.logs):
            self.log(log, self.logs[log])
        private = {state: self.shop.like(state, "again") for state in self.states}
        for state in {op.store: None for op in main.walk() if isinstance(op, law.ReadOp) and op.store in self.states}:
            first += self.undo(state, private[state])
        self.shop.redirect(main.body.ops, private)
        self.shop.redirect(self.logger.body.ops, private)
        ports: Any = law.ports_of(self.logger)
        starts = {private[state]: source for state, source in self.states.items()}
        for port in (port for port in ports if port.store in starts):
            port.operands = [port.destination, starts[port.store].handle]
        self.logger.properties["label"] = StringAttr(f"{self.stage.label.data}.log")
        return [*first, prune_stage(self.logger), *[main] * bool(self.ports), *self.to_sources()]

    def turn_round(self) -> list[Operation]:
        """By its steps if it can be, and else by the turns that the logger notes. Gives what must come before that."""
        stage, main, logger = self.stage, self.b.op, self.logger
        is_plain = isinstance(stage.domain, law.SpaceOp) and all(abs(step) == 1 for step in stage.steps)
        if is_plain and not stage.by and not any(isinstance(op, law.HaltOp) for op in stage.walk()):
            main.run_over([Span(span.low, span.high, -span.step) for span in stage.spans])
            return []
        name = stage.label.data
        ran, turn = self.shop.field(f"{name}.ran", self.space, BOOL), self.shop.field(f"{name}.turn", self.space, INT64)
        clock = self.shop.field(f"{name}.clock", self.shop.space((1,)), INT64)
        b = Body(logger.body.block, stage.location)
        site, now = b.at(self.space, logger.binders), b("subi", b.single(clock), 1)
        for field, at, value in ((ran, site, b.number(1, i1)), (turn, site, now), (clock, b.at(clock.on, [0]), now)):
            b.insert(law.PublishOp(_state(logger, field), at, [value]))
        controls = {"gate": main.gate, "prefix": main.prefix, "mask": ran.handle, "by": [turn.handle]}
        masked = law.StageOp("", main.over, **controls)  # type: ignore[arg-type]
        main.operands, main.properties["operandSegmentSizes"] = (
            masked.operands,
            masked.properties["operandSegmentSizes"],
        )
        masked.erase()
        return [clearing(ran, stage), clearing(clock, stage)]

    def log(self, log: Any, read: Any) -> None:
        if _entries(read) is None:
            what = f"an ordered item may read here more than {limits.COMPONENTS} times what it has written"
            raise refused(read, what, "give the loops around it a static bound, as with `lm.bounded`")
        with before(read.next_op) as b:
            site, slot = _entry(b, read, log)
            b.insert(law.PublishOp(_state(self.logger, log), b.insert(law.ScalarOp(site, 0, slot)).site, [read.value]))

    def undo(self, state: Any, again: law.FieldOp) -> list[Operation]:
        """Makes each item of the backward walk start by putting back what it replaced. Gives what must come before."""
        main, clears = self.b.op, list[Operation]()
        writes = [op for op in self.logger.walk() if isinstance(op, law.PublishOp) and op.port.store is state]
        port = _state(main, again)
        for write in writes:
            (site, slot), scalar = site_and_slot(write), write.scalar
            at, start = site.owner, scalar.component if scalar else 0
            place = [*at.coordinates, *([slot.owner.position] if slot else [])]
            dtypes = [BOOL, *[INT64] * len(place), *law.components(state.dtype)[start : start + len(write.values)]]
            log = self.shop.field(f"{state.label.data}.replaced", self.space, record_of(dtypes))
            clears.append(clearing(log, self.stage))
            with before(write) as b:
                held = [b.read(state, site, start + k, slot) for k in range(len(write.values))]
                entry = [b.number(1, i1), *place, *held]
                b.insert(law.PublishOp(_state(self.logger, log), b.at(log.on, self.logger.binders), entry))
            with before(next(op for op in main.body.ops if not isinstance(op, law.Port))) as b:
                ran, *entry = b.element(log, b.at(log.on, main.binders))
                with b.inside(Block()) as arm:
                    site = b.at(at.within, entry[: len(at.coordinates)], at.offsets, at.wrapped)
                    if scalar:
                        slot = slot and b.slot(entry[len(place) - 1], slot.owner.extent)
                        site = b.insert(law.ScalarOp(site, start, slot)).site
                    b.insert(law.PublishOp(port, site, entry[len(place) :]))
                b.branch(ran, [arm, Block()], [[], []])
        return clears

    def is_in_order(self, op: Operation) -> bool:
        return isinstance(op, law.PublishOp) or super().is_in_order(op)

    def to_sources(self) -> list[Operation]:
        """A state that starts from another field hands its cotangent on to that."""
        moved = [(state, source) for state, source in self.states.items() if state is not source]
        moved = [(state, source) for state, source in moved if state.handle in self.active]
        copies, clears, sums = [], [], []
        for state, source in moved:
            partner, floats = self.partner(state), floats_of(state)
            clears.append(clearing(partner, self.stage, floats, self.stage.gate))
            if source.handle in self.active:
                copies.append(copying(partner, copy := self.shop.like(partner, "final"), self.stage))
                b = Stage(f"{self.stage.label.data}.start", self.stage, source.on, self.stage.gate)
                terms = [b.read(copy, b.own(copy), k) for k in floats]
                b.insert(law.PublishOp(b.port(b.fold("addf", self.partner(source), floats)), b.own(source), terms))
                sums.append(b.op)
        return [*copies, *clears, *sums]

    def access(self, op: Any, cotangents: Cotangents) -> None:
        b, values = self.b, self.values
        if isinstance(op, law.PublishOp) and op.port.destination in self.active:
            partner, scalar = self.partner(op.port.store), op.scalar
            site, slot = site_and_slot(op, values)
            for k, value in enumerate(op.values, scalar.component if scalar else 0):
                if is_float(value.type):
                    self.give(cotangents, value, b.read(partner, site, k, slot))
                    self.store(partner, site, k, slot, b.number(0, type_of(partner, k)))
        elif isinstance(op, law.ReadOp | law.ValueOp) and (term := cotangents.pop(op.value, None)) is not None:
            if isinstance(op, law.ValueOp):
                partner = self.partner(op.parameter.owner)
                site, k, slot = b.at(partner.on, [0]), 0, None
            else:
                store, site, k, slot = self.sources.get(op, (op.store, op.site, op.component, op.slot))
                partner, site, slot = self.partner(store), values[site], values.get(slot)
                if isinstance(store, law.CollectionOp):
                    at: Any = site.owner
                    site = b.at(partner.on, at.coordinates, at.offsets)
            self.store(partner, site, k, slot, b("addf", b.read(partner, site, k, slot), term))

    def store(self, partner: law.FieldOp, site: SSAValue, component: int, slot: Any, value: SSAValue) -> None:
        if partner not in self.ports:
            self.ports[partner] = _state(self.b.op, partner)
        if len(law.components(partner.dtype)) > 1:
            site = self.b.insert(law.ScalarOp(site, component, slot)).site
        self.b.insert(law.PublishOp(self.ports[partner], site, [value]))


def _state(stage: Any, field: law.FieldOp) -> SSAValue:
    port = law.StateOp(field.handle, field.handle)
    port.location = stage.location
    stage.body.block.insert_op_before(port, stage.body.block.first_op)
    return port.port
