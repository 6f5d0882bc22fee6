"""The forward mode: each stage computes the tangents beside its values, and publishes them by the same laws."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import law
from localmath.passes.differentiate.activity import fold_of
from localmath.passes.differentiate.building import Stage, Values, Workshop, floats_of, refused, type_of
from localmath.passes.differentiate.rules import carriers, scaled


def push_forward(shop: Workshop, steps: Sequence[Any], partners: dict[Any, Any], active: set[SSAValue]) -> list[Any]:
    made: list[Operation] = []
    for step in steps:
        if isinstance(step, law.RepeatOp):
            made.append(repeat := step.clone_without_regions())
            repeat.body.add_block(Block(push_forward(shop, list(step.body.ops), partners, active)))
        elif any(port.destination in active for port in law.ports_of(step)):
            made += _Tangents(shop, step, partners, active).steps()
        else:
            made.append(step.clone())
    return made


class _Tangents:
    def __init__(self, shop: Workshop, stage: law.StageOp, partners: dict[Any, Any], active: set[SSAValue]) -> None:
        self.shop, self.stage, self.partners, self.active = shop, stage, partners, active
        self.b = Stage(stage.label.data, stage)
        self.values, self.tangents = self.b.values, Values()
        self.joint: dict[law.Port, law.FieldOp] = {}
        """Where a fold that is not a sum keeps each total with its tangent."""

    def steps(self) -> list[Operation]:
        self.block(self.stage.body.block)
        ports = self.joint.items()
        before = [self.pack(port, joint) for port, joint in ports if port.blank is None or self.stage.gate]
        return [*before, self.b.op, *(self.unpack(port, joint) for port, joint in ports)]

    def partner(self, store: Any) -> Any:
        if store not in self.partners:
            self.partners[store] = self.shop.like(store, "tangent")
        return self.partners[store]

    def tangent(self, value: SSAValue) -> SSAValue:
        return self.tangents.get(value) or self.b.number(0, value.type)

    def with_tangents(self, values: Sequence[SSAValue], chosen: Sequence[int]) -> list[SSAValue]:
        return [*(self.values[value] for value in values), *(self.tangent(values[k]) for k in chosen)]

    def define(self, values: Sequence[SSAValue], chosen: Sequence[int], made: Sequence[SSAValue]) -> None:
        self.values.update(zip(values, made, strict=False))
        self.tangents.update(zip((values[k] for k in chosen), made[len(values) :], strict=True))

    def block(self, block: Block | None) -> Sequence[SSAValue]:
        """Gives what the block ends with."""
        for op in block.ops if block else ():
            self.b.location = op.location
            if isinstance(op, scf.YieldOp | law.YieldOp | law.NextOp):
                return op.operands
            if isinstance(op, scf.IfOp):
                self.branch(op)
            elif isinstance(op, law.LoopOp):
                self.loop(op)
            else:
                self.plain(op, self.b.copy(op, self.values))
        return ()

    def plain(self, op: Any, made: Any) -> None:
        b, tangents, tangent = self.b, self.tangents, None
        if isinstance(op, law.Port):
            tangent = self.port(op) if op.destination in self.active else None
        elif isinstance(op, law.PublishOp) and op.through in tangents:
            self.publish(op, made)
        elif isinstance(op, law.PutOp) and op.array in tangents:
            b.insert(law.PutOp(tangents[op.array], made.slot, self.tangent(op.value)))
        elif not op.results or op.results[0] not in self.active:
            return
        elif isinstance(op, law.ArrayOp):
            tangent = b.insert(law.ArrayOp(op.size, op.scalar)).array
        elif isinstance(op, law.GetOp):
            tangent = b.insert(law.GetOp(tangents[op.array], made.slot)).value
        elif isinstance(op, law.ValueOp):
            tangent = b.single(self.partners[op.parameter.owner])
        elif isinstance(op, law.ReadOp):
            partner, site = self.partner(op.store), made.site
            if isinstance(partner, law.CollectionOp):
                site = b.at(partner.handle, site.owner.coordinates, site.owner.offsets)
            tangent = b.read(partner, site, op.component, made.slot)
        else:
            for k in (k for k in carriers(op) if op.operands[k] in tangents):
                term = scaled(b, op, k, made.operands, made.results[0], tangents[op.operands[k]])
                term = b.resized(term, op.results[0].type)
                tangent = term if tangent is None else b("addf", tangent, term)
        if tangent is not None:
            tangents[op.results[0]] = tangent

    def branch(self, op: scf.IfOp) -> None:
        chosen = [k for k, result in enumerate(op.results) if result in self.active]
        arms, results = [Block(), Block()], []
        for arm, region in zip(arms, op.regions, strict=True):
            with self.b.inside(arm):
                results.append(self.with_tangents(self.block(region.first_block), chosen))
        self.define(op.results, chosen, self.b.branch(self.values[op.cond], arms, results))

    def loop(self, op: law.LoopOp) -> None:
        b, (counter, *carried) = self.b, op.body.block.args
        chosen = [k for k, pair in enumerate(zip(carried, op.final, strict=True)) if self.active.intersection(pair)]
        initial = self.with_tangents(op.initial, chosen)
        with b.inside(Block(arg_types=[i64, *(value.type for value in initial)])) as body:
            self.values[counter] = body.args[0]
            self.define(carried, chosen, body.args[1:])
            self.block(op.body.block)
            proceed = op.next.proceed and self.values[op.next.proceed]
            b.insert(law.NextOp(self.with_tangents(op.next.carried, chosen), proceed))
        made = b.insert(law.LoopOp(self.values[op.begin], self.values[op.end], op.maximum, initial, body))
        self.define(op.final, chosen, made.final)

    def port(self, port: law.Port) -> SSAValue | None:
        b, partner = self.b, self.partner(port.store)
        floats = floats_of(port.store, port.components)
        if isinstance(port, law.StateOp):
            return b.insert(law.StateOp(partner.handle, self.partner(port.source).handle)).port
        if not floats:
            return None
        if isinstance(port, law.ReduceOp) and fold_of(port, floats) not in ("addf", "subf"):
            return self.joint_port(port, floats)
        if isinstance(port, law.CollectOp):
            return b.insert(law.CollectOp(partner.handle, port.key_dtypes)).port
        types = [type_of(partner, k) for k in floats[: 1 if port.is_singly else None]]
        zeros = port.blank and b.constants([0] * len(types), types)
        if isinstance(port, law.ReduceOp):
            made: Any = b.sum_port(partner, floats, port.is_singly, port.order).owner
            return self._with_blank(made, zeros)
        made = port.clone_without_regions({port.destination: partner.handle})
        made.attributes = {}
        b.port(made, floats, port.is_singly)
        return self._with_blank(made, zeros)

    @staticmethod
    def _with_blank(port: Any, blank: Block | None) -> SSAValue:
        if blank is not None:
            port.regions[0].add_block(blank)
        return port.port

    def joint_port(self, port: law.ReduceOp, floats: list[int]) -> SSAValue:
        if port.is_singly:
            raise refused(port, "only a sum has a derivative at a computed position of an element")
        b, dtypes = self.b, law.components(port.store.dtype)
        element = np.dtype([(f"s{n}", dtypes[k]) for n, k in enumerate([*port.components, *floats])])
        joint = self.joint[port] = self.shop.field(f"{port.store.label.data}.joint", port.store.operands[0], element)
        chosen, types = self.positions(port), [type_of(joint, k) for k in range(len(element.names or ()))]

        def region(block: Block | None) -> Any:
            if block is None:
                return None
            with b.inside(Block(arg_types=types * (2 if block.args else 0)), isolated=True) as made:
                half = len(block.args) // 2
                if block.args:
                    self.define(block.args[:half], chosen, made.args[: len(types)])
                    self.define(block.args[half:], chosen, made.args[len(types) :])
                b.insert(law.YieldOp(self.with_tangents(self.block(block), chosen)))
            return made

        # An extreme is the same in any order, and in this one the earliest of equal writes gives the tangent.
        order = port.order if port.order == "tree" and fold_of(port, floats) is None else "canonical"
        return b.port(law.ReduceOp(joint.handle, region(port.combine.block), region(port.blank), order))

    @staticmethod
    def positions(port: law.Port) -> list[int]:
        """Of the floats among the scalars of a write."""
        floats = floats_of(port.store, port.components)
        return [0] if port.is_singly else [k for k, component in enumerate(port.components) if component in floats]

    def publish(self, op: law.PublishOp, made: law.PublishOp) -> None:
        port = op.port
        if port in self.joint:
            values = self.with_tangents(op.values, self.positions(port))
        elif isinstance(port, law.FieldPort):
            values = [self.tangent(op.values[k]) for k in self.positions(port)]
            if isinstance(port, law.ReduceOp) and fold_of(port, floats_of(port.store, port.components)) == "subf":
                values = [self.b("negf", value) for value in values]
        else:
            values = [*map(self.tangent, op.values)]
        self.b.insert(law.PublishOp(self.tangents[op.through], made.site, values, made.keys))

    def pack(self, port: law.Port, joint: law.FieldOp) -> Operation:
        b, store = Stage(f"pack {port.store.label.data}", port, joint.on), port.store
        site = b.own(joint)
        totals = b.zeros(store, port.components) if port.blank else [b.read(store, site, k) for k in port.components]
        b.assign(joint, [*totals, *(b.read(self.partner(store), site, k) for k in floats_of(store, port.components))])
        return b.op

    def unpack(self, port: law.Port, joint: law.FieldOp) -> Operation:
        b = Stage(f"unpack {port.store.label.data}", port, joint.on)
        tangents = b.element(joint, b.own(joint))[len(port.components) :]
        b.assign(self.partner(port.store), tangents, floats_of(port.store, port.components))
        return b.op
