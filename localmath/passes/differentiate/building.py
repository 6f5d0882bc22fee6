"""Building the stages of a derivative, and declaring what they keep to themselves."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, ModuleOp, StringAttr, f32, i1, i64
from xdsl.dialects.math import Math
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from localmath.diagnostics import LocalMathError
from localmath.dialects import law
from localmath.dialects.facts import set_fact
from localmath.dialects.locations import error_at
from localmath.dialects.scalars import is_float, value_type, width
from localmath.passes.emit.appender import Appender
from localmath.sizes import Extent, Shape

_OPS: dict[str, Any] = {op.name.partition(".")[2]: op for op in (*arith.Arith.operations, *Math.operations)}
INT64, BOOL = np.dtype(np.int64), np.dtype(np.bool_)

Values = dict[SSAValue, SSAValue]
"""What stands for each value of the law in the stage that is being built."""


def refused(op: Operation, what: str, hint: str | None = None) -> LocalMathError:
    return error_at(op, "not_differentiable", what, hint=hint)


def remove(op: Operation) -> None:
    if op.parent is not None:
        op.detach()
    op.erase(safe_erase=False)


def floats_of(store: law.Store, among: Iterable[int] | None = None) -> list[int]:
    dtypes = law.components(store.dtype)
    return [k for k in (range(len(dtypes)) if among is None else among) if dtypes[k].kind == "f"]


def type_of(store: law.Store, component: int) -> Attribute:
    return value_type(law.components(store.dtype)[component])


def record_of(dtypes: Iterable[Any]) -> np.dtype:
    return np.dtype([(f"s{n}", dtype) for n, dtype in enumerate(dtypes)])


def bytes_of(fields: Iterable[Any]) -> Extent:
    return sum(field.size * field.dtype.itemsize for field in fields)


def narrowed(port: Any, part: Sequence[int] | None, singly: bool = False) -> Any:
    if part is not None and (singly or len(part) < len(law.components(port.store.dtype))):
        port.narrow(part, singly)
    return port


def loops_around(op: Any) -> list[law.LoopOp]:
    parent = op.parent_op()
    return [] if parent is None else loops_around(parent) + [parent] * isinstance(parent, law.LoopOp)


class Body(Appender):
    """Builds the inside of a stage. Python's numbers take their neighbour's type."""

    def copy(self, op: Operation, values: Values) -> Any:
        self.block.add_op(made := op.clone(values))
        return made

    def number(self, number: Any, type_: Any = i64) -> SSAValue:
        if isinstance(number, SSAValue):
            return number
        if is_float(type_):
            literal: Any = FloatAttr(float(np.float32(number) if type_ == f32 else number), type_)
        elif isinstance(number, int):
            literal = IntegerAttr(number, type_)
        else:
            return self.once(("extent", str(number)), lambda: law.ExtentOp(number))
        return self.once((repr(number), type_), lambda: arith.ConstantOp(literal))

    def _alike(self, operands: Sequence[Any]) -> list[SSAValue]:
        type_ = next((each.type for each in operands if isinstance(each, SSAValue)), i64)
        return [self.number(each, type_) for each in operands]

    def __call__(self, name: str, *operands: Any) -> SSAValue:
        values = self._alike(operands)
        return self.once((name, *values), lambda: _OPS[name](*values))

    def cast(self, name: str, value: SSAValue, type_: Attribute) -> SSAValue:
        return value if value.type == type_ else self.once((name, value, type_), lambda: _OPS[name](value, type_))

    def widened(self, value: SSAValue, dtype: np.dtype) -> SSAValue:
        return self.cast("extsi" if dtype.kind == "i" else "extui", value, i64)

    def resized(self, value: SSAValue, type_: Attribute) -> SSAValue:
        return self.cast("extf" if width(type_) > width(value.type) else "truncf", value, type_)

    def compare(self, predicate: str, *operands: Any) -> SSAValue:
        left, right = self._alike(operands)
        kind = arith.CmpfOp if is_float(left.type) else arith.CmpiOp
        return self.once((predicate, left, right), lambda: kind(left, right, predicate))

    def select(self, condition: SSAValue, *choices: Any, mark: str | None = None) -> SSAValue:
        values = self._alike(choices)
        chosen: Any = self.once(("select", mark, condition, *values), lambda: arith.SelectOp(condition, *values))
        set_fact(chosen.owner, law.DERIVATIVE, mark)
        return chosen

    def derived(self, value: SSAValue, like: Any) -> SSAValue:
        """The one value, with the derivative of the other."""
        return self.select(self.number(1, i1), value, like, mark="last")

    def all(self, conditions: Iterable[SSAValue]) -> SSAValue:
        holds = None
        for condition in conditions:
            holds = condition if holds is None else self("andi", holds, condition)
        return holds or self.number(1, i1)

    def clamped(self, value: SSAValue, below: Extent) -> SSAValue:
        """For a value that is in range already, so that this is proved."""
        return self("maxsi", self("minsi", value, below - 1), 0)

    def slot(self, position: Any, extent: Any) -> SSAValue:
        position = self.clamped(position, extent) if isinstance(position, SSAValue) else self.number(position)
        return self.once(("slot", position, str(extent)), lambda: law.SlotOp(position, extent))

    def blank_of(self, port: Any) -> list[SSAValue]:
        """The scalars of its seed or fill."""
        (*ops, end), values = port.blank.ops, Values()
        for op in ops:
            self.copy(op, values)
        return [values[value] for value in end.operands]

    def branch(self, condition: SSAValue, arms: Sequence[Block], results: Sequence[Sequence[SSAValue]]) -> Any:
        for arm, values in zip(arms, results, strict=True):
            with self.inside(arm):
                self.insert(scf.YieldOp(*values))
        types = [value.type for value in results[0]]
        return self.insert(scf.IfOp(condition, types, Region(arms[0]), Region(arms[1]))).results

    def at(
        self, space: SSAValue, coordinates: Sequence[Any], offsets: Sequence[int] = (), wrap: Sequence[int] = ()
    ) -> SSAValue:
        values = [self.number(each) for each in coordinates]
        key = ("at", space, *values, tuple(offsets) if any(offsets) else (), tuple(wrap))
        return self.once(key, lambda: law.AtOp(space, values, offsets, wrap))

    def read(self, store: law.Store, site: SSAValue, component: int = 0, slot: SSAValue | None = None) -> SSAValue:
        return self.insert(law.ReadOp(store.handle, site, component, slot)).value

    def element(self, store: law.Store, site: SSAValue) -> list[SSAValue]:
        return [self.read(store, site, k) for k in range(len(law.components(store.dtype)))]

    def zeros(self, store: law.Store, components: Iterable[int] | None = None) -> list[SSAValue]:
        every = range(len(law.components(store.dtype)))
        return [self.number(0, type_of(store, k)) for k in (every if components is None else components)]

    def single(self, source: Any) -> SSAValue:
        """The value of a parameter, or of a field of one element."""
        if isinstance(source, law.ParameterOp):
            return self.insert(law.ValueOp(source.handle)).value
        return self.read(source, self.at(source.on, [0]))


@contextlib.contextmanager
def before(op: Any) -> Iterator[Body]:
    yield (b := Body(Block(), op.location))
    Rewriter.inline_block(b.block, InsertPoint.before(op))


@contextlib.contextmanager
def instead_of(op: Operation) -> Iterator[Body]:
    with before(op) as b:
        yield b
    remove(op)


class Stage(Body):
    """A new stage over a space, or with the domain and the controls of another."""

    def __init__(self, label: str, like: Operation, over: SSAValue | None = None, gate: SSAValue | None = None) -> None:
        self.values: Values = {}
        self.op: law.StageOp
        if over is None:
            assert isinstance(like, law.StageOp)
            self.op = like.clone_without_regions()
            self.op.body.add_block(Block(arg_types=like.body.block.arg_types))
            self.op.properties["label"], self.op.attributes = StringAttr(label), {}
            self.values.update(zip(like.body.block.args, self.op.body.block.args, strict=True))
            for old, new in self.values.items():
                new.name_hint = old.name_hint
        else:
            self.op = law.StageOp(label, over, gate=gate)
        self.op.location = like.location
        super().__init__(self.op.body.block, like.location)

    def port(self, port: Any) -> SSAValue:
        port.location = self.location
        body = self.op.body.block
        body.insert_op_before(port, body.first_op) if body.first_op else body.add_op(port)
        return port.port

    def constants(self, numbers: Iterable[int], types: Iterable[Attribute]) -> Block:
        """For a port's fill."""
        region = Body(Block(), self.location)
        region.insert(law.YieldOp([region.number(*each) for each in zip(numbers, types, strict=False)]))
        return region.block

    def fold(self, kind: str, field: Any, part: Sequence[int], singly: bool = False, order: str = "canonical") -> Any:
        types = [type_of(field, k) for k in part[: 1 if singly else None]]
        region = Body(Block(arg_types=types * 2), self.location)
        totals, terms = region.block.args[: len(types)], region.block.args[len(types) :]
        region.insert(law.YieldOp([region(kind, *pair) for pair in zip(totals, terms, strict=True)]))
        return narrowed(law.ReduceOp(field.handle, region.block, order=order), part, singly)

    def own(self, field: Any) -> SSAValue:
        return self.at(field.on, self.op.binders)

    def assign(
        self, field: Any, values: Sequence[Any], part: Sequence[int] | None = None, site: SSAValue | None = None
    ) -> None:
        types = [type_of(field, k) for k in part or range(len(values))]
        scalars = [self.number(*each) for each in zip(values, types, strict=True)]
        self.insert(
            law.PublishOp(self.port(narrowed(law.UniqueOp(field.handle), part)), site or self.own(field), scalars)
        )


def copying(source: Any, destination: Any, like: Operation) -> law.StageOp:
    b = Stage(f"copy {source.label.data}", like, source.on)
    b.assign(destination, b.element(source, b.own(source)))
    return b.op


def clearing(field: Any, like: Operation, part: Sequence[int] | None = None, gate: Any = None) -> law.StageOp:
    b = Stage(f"clear {field.label.data}", like, field.on, gate)
    b.assign(field, b.zeros(field, part), part)
    return b.op


class Workshop:
    """Adds declarations to a module. The stores are temporaries, under names that the law does not use."""

    def __init__(self, module: ModuleOp) -> None:
        self.module, self.names = module, set(law.declarations(module))
        self.added: list[law.Declaration] = []
        self.unread: set[law.Declaration] = set()
        """Fields whose first values do not matter, though that cannot be proved."""
        self._made: dict[Hashable, Any] = {}

    def name(self, wanted: str) -> str:
        name = next(
            name for k in itertools.count(1) if (name := wanted if k == 1 else f"{wanted}.{k}") not in self.names
        )
        self.names.add(name)
        return name

    def declare(self, op: Any) -> Any:
        op.location = self.module.location
        if isinstance(op, law.Store):
            law.make_scratch(op)
        self.module.body.block.add_op(op)
        self.added.append(op)
        return op

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def space(self, shape: Shape) -> SSAValue:
        return self.once(str(shape), lambda: self.declare(law.SpaceOp(self.name("derivative.space"), shape)).handle)

    def field(self, name: str, space: SSAValue, dtype: np.dtype) -> law.FieldOp:
        return self.declare(law.FieldOp(self.name(name), space, dtype))

    def like(self, op: law.Declaration, role: str, handles: Values | None = None) -> Any:
        made = op.clone(dict(handles or {}))
        made.properties["label"], made.attributes = StringAttr(self.name(f"{op.label.data}.{role}")), {}
        made.handle.name_hint = None
        return self.declare(made)

    def redirect(self, steps: Iterable[Operation], stores: Mapping[Any, Any]) -> None:
        """Makes the steps use other stores, also through the relations that read them."""
        handles: Values = {old.handle: new.handle for old, new in stores.items()}

        def redirected(handle: Any) -> SSAValue:
            relation = handle.owner
            if isinstance(relation, law.Relation) and handle not in handles:
                operands = [*map(redirected, relation.operands)]
                is_same = operands == [*relation.operands]
                if relation.is_stored and not is_same:
                    raise refused(relation, "lm.vjp cannot follow a ghost relation whose mask the law writes")
                handles[handle] = handle if is_same else self._relation(relation, operands)
            return handles.get(handle, handle)

        for op in (op for step in steps for op in step.walk()):
            if (operands := [*map(redirected, op.operands)]) != [*op.operands]:
                op.operands = operands

    def _relation(self, like: law.Relation, operands: list[SSAValue]) -> SSAValue:
        handles = dict(zip(like.operands, operands, strict=True))
        return self.once((like, *operands), lambda: self.like(like, "copy", handles).handle)
