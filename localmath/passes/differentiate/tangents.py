"""The forward mode: each stage computes the tangents beside its values, and publishes them by the same laws."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import law
from localmath.passes.differentiate.activity import fold_of
from localmath.passes.differentiate.building import Stage, Workshop, floats_of, narrowed, record_of, refused, type_of
from localmath.passes.differentiate.rewriting import Shadowing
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


class _Tangents(Shadowing):
    def __init__(self, shop: Workshop, stage: law.StageOp, partners: dict[Any, Any], active: set[SSAValue]) -> None:
        super().__init__(stage, active)
        self.shop, self.partners = shop, partners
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

    def default(self, value: SSAValue) -> SSAValue:
        return self.b.number(0, value.type)

    def follow(self, op: Any, made: Any) -> SSAValue | None:
        b, tangents, tangent = self.b, self.shadows, None
        if isinstance(op, law.Port):
            return self.port(op) if op.destination in self.chosen else None
        if isinstance(op, law.PublishOp) and op.through in tangents:
            self.publish(op, made)
        if not op.results or op.results[0] not in self.chosen:
            return None
        if isinstance(op, law.ValueOp):
            return b.single(self.partners[op.parameter.owner])
        if isinstance(op, law.ReadOp):
            partner, site = self.partner(op.store), made.site
            if isinstance(partner, law.CollectionOp):
                site = b.at(partner.handle, site.owner.coordinates, site.owner.offsets)
            return b.read(partner, site, op.component, made.slot)
        for k in (k for k in carriers(op) if op.operands[k] in tangents):
            term = scaled(b, op, k, made.operands, made.results[0], tangents[op.operands[k]])
            term = b.resized(term, op.results[0].type)
            tangent = term if tangent is None else b("addf", tangent, term)
        return tangent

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
            made = b.fold("addf", partner, floats, port.is_singly, port.order)
        else:
            made = narrowed(port.clone_without_regions({port.destination: partner.handle}), floats, port.is_singly)
            made.attributes = {}
        if zeros is not None:
            made.regions[0].add_block(zeros)
        return b.port(made)

    def joint_port(self, port: law.ReduceOp, floats: list[int]) -> SSAValue:
        if port.is_singly:
            raise refused(port, "only a sum has a derivative at a computed position of an element")
        b, dtypes = self.b, law.components(port.store.dtype)
        element = record_of(dtypes[k] for k in (*port.components, *floats))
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
                b.insert(law.YieldOp(self.joined(self.block(block), chosen)))
            return made

        # An extreme is the same in any order, and in this one the earliest of equal writes gives the tangent.
        order = port.order if port.order == "tree" and fold_of(port, floats) in (None, "mulf") else "canonical"
        return b.port(law.ReduceOp(joint.handle, region(port.combine.block), region(port.blank), order))

    @staticmethod
    def positions(port: law.Port) -> list[int]:
        """Of the floats among the scalars of a write."""
        floats = floats_of(port.store, port.components)
        return [0] if port.is_singly else [k for k, component in enumerate(port.components) if component in floats]

    def publish(self, op: law.PublishOp, made: law.PublishOp) -> None:
        port = op.port
        if port in self.joint:
            values = self.joined(op.values, self.positions(port))
        elif isinstance(port, law.FieldPort):
            values = [self.shadow(op.values[k]) for k in self.positions(port)]
            if isinstance(port, law.ReduceOp) and fold_of(port, floats_of(port.store, port.components)) == "subf":
                values = [self.b("negf", value) for value in values]
        else:
            values = [*map(self.shadow, op.values)]
        self.b.insert(law.PublishOp(self.shadows[op.through], made.site, values, made.keys))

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
