"""Adding declarations, stages and body ops to a law."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, UnitAttr, i64
from xdsl.ir import Block, Operation, SSAValue
from xdsl.transforms.dead_code_elimination import region_dce

from localmath.dialects import law
from localmath.dialects.facts import set_fact
from localmath.dialects.scalars import is_float, value_type
from localmath.passes.emit.builder import Builder, Index

Declared = TypeVar("Declared", bound=law.Declaration)

_SEGMENTS = "operandSegmentSizes"


class Writer(Builder):
    """Builds inside a stage, where integers are i64 and there are no indices."""

    def number(self, value: Index) -> SSAValue:
        return self.value(value, i64)

    def at(
        self,
        space: law.Declaration,
        coordinates: Sequence[Index],
        offsets: Sequence[int] = (),
        wrap: Sequence[int] = (),
    ) -> SSAValue:
        """A site that is known to exist."""
        site = self.insert(law.AtOp(space.handle, [*map(self.number, coordinates)], offsets, wrap))
        site.attributes["proved"] = UnitAttr()
        return site.site

    def read(self, field: law.FieldOp, site: SSAValue, component: int = 0, slot: SSAValue | None = None) -> SSAValue:
        return self.insert(law.ReadOp(field.handle, site, component, slot)).value

    def element(self, field: law.FieldOp, site: SSAValue) -> list[SSAValue]:
        return [self.read(field, site, component) for component in range(len(law.components(field.dtype)))]

    def single(self, handle: SSAValue) -> SSAValue:
        """The value of an integer control, as an i64."""
        source = handle.owner
        if isinstance(source, law.CollectionOp):
            return self.insert(law.CountOp(handle)).count
        assert isinstance(source, law.FieldOp | law.ParameterOp)
        if isinstance(source, law.FieldOp):
            value = self.read(source, self.at(source.space, [0]))
        else:
            value = self.insert(law.ValueOp(handle)).value
        return self.convert(value, i64, signed=source.dtype.kind == "i")

    def lane(self, relation: law.Relation, site: SSAValue, lane: Index = 0) -> SSAValue:
        return self.insert(law.LaneOp(relation.handle, site, self.number(lane))).endpoint

    def publish(self, port: law.Port, site: SSAValue | None, values: Sequence[SSAValue]) -> law.PublishOp:
        return self.insert(law.PublishOp(port.port, site, values))

    def check_scores(self, port: law.ResolveOp, keys: Sequence[SSAValue]) -> None:
        """Fails as a write with these keys would."""
        for score in (key for key in keys[: len(port.scores)] if is_float(key.type)):
            is_number = self.insert(arith.CmpfOp(score, score, "ord")).result
            self.insert(law.CheckOp(is_number, "invalid_score", "a score is NaN", "a number", score))

    def overwrite(self, field: law.FieldOp, site: SSAValue, values: Sequence[SSAValue]) -> None:
        """The stage's one write to a field."""
        self.publish(self.insert(law.UniqueOp(field.handle)), site, values)

    @contextmanager
    def counting(self, end: Index, maximum: int, begin: Index = 0) -> Iterator[SSAValue]:
        loop = self.insert(law.LoopOp(self.number(begin), self.number(end), maximum))
        with self.inside(loop.body.block) as block:
            yield block.args[0]
            self.insert(law.NextOp())

    def folding(
        self, rounds: int, initial: Sequence[SSAValue], step: Callable[..., Sequence[SSAValue]]
    ) -> Sequence[SSAValue]:
        """`step` takes the number of the round and what is carried."""
        loop = self.insert(law.LoopOp(self.number(0), self.number(rounds), rounds, initial))
        with self.inside(loop.body.block) as block:
            self.insert(law.NextOp(step(*block.args)))
        return loop.final

    def clamped(self, value: Index, extent: int) -> SSAValue:
        return self.number(self.min(self.max(value, 0), extent - 1))

    def inline(self, block: Block, arguments: Sequence[SSAValue]) -> list[SSAValue]:
        """Copies a port's region or a loop's body, and gives what it yields."""
        values: dict[SSAValue, SSAValue] = dict(zip(block.args, arguments, strict=True))
        *ops, end = block.ops
        self.block.add_ops([op.clone(values) for op in ops])
        return [values.get(value, value) for value in end.operands]


@contextmanager
def before(anchor: Operation) -> Iterator[Writer]:
    writer = Writer(Block(), anchor.location)
    yield writer
    assert anchor.parent is not None
    anchor.parent.insert_ops_before([writer.block.detach_op(op) for op in list(writer.block.ops)], anchor)


def record_of(dtypes: Sequence[np.dtype]) -> np.dtype:
    return np.dtype([(f"m{k}", dtype) for k, dtype in enumerate(dtypes)])


def zeros(element: np.dtype, user: Operation) -> Block:
    """As a port's seed or fill."""
    b = Writer(Block(), user.location)
    b.insert(law.YieldOp([b.constant(0, value_type(dtype)) for dtype in law.components(element)]))
    return b.block


def place(step: Operation, anchor: Operation, after: bool = False) -> None:
    assert anchor.parent is not None
    step.location = anchor.location
    (anchor.parent.insert_op_after if after else anchor.parent.insert_op_before)(step, anchor)


def replace(old: SSAValue, new: SSAValue, users: Sequence[Operation] | None = None) -> None:
    for use in list(old.uses):
        if users is None or use.operation in users:
            use.operation.operands[use.index] = new


def set_controls(stage: law.StageOp, over: SSAValue, **controls: Any) -> None:
    """Only the gate is kept."""
    controls.setdefault("gate", stage.gate)
    model = law.StageOp(stage.label.data, over, **controls)
    stage.operands, stage.properties[_SEGMENTS] = list(model.operands), model.properties[_SEGMENTS]
    model.drop_all_references()


def erase(op: Operation) -> None:
    op.detach()
    op.erase()


def remove_ports(ports: Sequence[law.Port]) -> None:
    """The stage keeps all its checks."""
    stage = law.stage_of(ports[0])
    for port in ports:
        for publish in port.publishes:
            if isinstance(port, law.ResolveOp):
                with before(publish) as b:
                    b.check_scores(port, publish.keys)
            erase(publish)
        erase(port)
    region_dce(stage.body)


def flag_success(stage: law.StageOp, flag: law.FieldOp, declarations: Declarations) -> None:
    """A field of one bool is cleared before the stage, which sets it."""
    place(clearing := law.StageOp(f"{stage.label.data}.flag", declarations.unit.handle), stage)
    b, fill = Writer(clearing.body.block, stage.location), Writer(Block(), stage.location)
    b.overwrite(flag, b.at(declarations.unit, clearing.binders), [b.truth(False)])
    fill.insert(law.YieldOp([fill.truth(True)]))
    assert stage.body.block.first_op is not None
    place(law.UniqueOp(flag.handle, fill=fill.block), stage.body.block.first_op)


class Declarations:
    """New declarations get names of their own. Spaces stand first, so that any field can move to one."""

    def __init__(self, module: ModuleOp) -> None:
        self.module, self.block = module, module.body.block
        declared = law.declarations(module)
        self.names = set(declared)
        self.shapes = {op.shape: name for name, op in reversed(declared.items()) if isinstance(op, law.SpaceOp)}
        """The name of the first space of each shape."""
        self.tables: dict[str, np.ndarray] = {}
        """The endpoints of each relation that was added."""
        for step in [op for op in module.ops if isinstance(op, law.Step)]:
            self.block.add_op(self.block.detach_op(step))
        self.unit = self.space("unit", (1,))

    def _name(self, wish: str) -> str:
        name, number = wish, 1
        while name in self.names:
            number += 1
            name = f"{wish}_{number}"
        self.names.add(name)
        return name

    def _add(self, op: Declared) -> Declared:
        ops = (other for other in self.block.ops if isinstance(op, law.SpaceOp) or isinstance(other, law.Step))
        if (anchor := next(ops, None)) is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, anchor)
        return op

    def space(self, name: str, shape: Sequence[int]) -> law.SpaceOp:
        self.shapes.setdefault(tuple(shape), name)
        return self._add(law.SpaceOp(self._name(name), shape))

    def field(self, name: str, space: law.SpaceOp, dtype: np.dtype, whole: bool = False) -> law.FieldOp:
        """It starts as zeros. With `whole` it is not split, even if a space of its shape is."""
        field = self._add(law.FieldOp(self._name(name), space.handle, dtype))
        set_fact(field, "whole", whole or None)
        set_fact(field, "storage", {"kind": "owned", "initialized": True})
        return field

    def collection(self, name: str, dtype: np.dtype, capacity: int, keyed: bool = False) -> law.CollectionOp:
        """Each rank has records of its own in it, which only a `law.deal` reads."""
        collection = self._add(law.CollectionOp(self._name(name), dtype, max(capacity, 1), None, False, keyed))
        set_fact(collection, "scratch", True)
        set_fact(collection, "outbox", True)
        return collection

    def copy_of(self, field: law.FieldOp) -> law.FieldOp:
        """It stands next to the field, and so before the relations that read that."""
        copy = self.field(f"{field.label.data}_whole", field.space, field.dtype)
        self.block.insert_op_after(self.block.detach_op(copy), field)
        return copy

    def table(self, name: str, domain: law.SpaceOp, codomain: law.SpaceOp, endpoints: np.ndarray) -> law.FixedOp:
        endpoints = np.ascontiguousarray(endpoints, np.int32).reshape(domain.size, -1)
        relation = self._add(law.FixedOp(self._name(name), domain.handle, codomain.handle, endpoints.shape[1]))
        self.tables[relation.label.data], relation.attributes["proved"] = endpoints, UnitAttr()
        return relation

    def unmasked(self, boundary: law.BoundaryOp) -> law.BoundaryOp:
        name, wrap = self._name(f"{boundary.label.data}_unmasked"), law.values_of(boundary.wrap)
        return self._add(law.BoundaryOp(name, boundary.base, wrap=wrap, exterior=boundary.exterior is not None))

    def drop_unused(self) -> None:
        """Parameters stay, as each execution gives them all."""
        for name, op in reversed(law.declarations(self.module).items()):
            if op.handle.first_use is None and isinstance(op, law.SpaceOp | law.Relation):
                self.tables.pop(name, None)
                erase(op)
