"""From a stage's graph to ops of the law dialect. Only nodes that an effect or a check depends on become ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation, Region, SSAValue

from localmath.diagnostics import LocalMathError, SourceOrigin
from localmath.dialects import law
from localmath.dialects.locations import to_location
from localmath.dialects.scalars import value_type
from localmath.frontend.descriptors import Store
from localmath.frontend.descriptors.declarations import Declarations
from localmath.frontend.errors import refusal, relocate
from localmath.frontend.laws import Law
from localmath.frontend.stages.builder import StageBuilder
from localmath.frontend.stages.exits import refuse_certain_exits
from localmath.frontend.stages.memories import settle_memories
from localmath.frontend.stages.own_writes import settle_own_writes
from localmath.frontend.stages.ports import Port, Program
from localmath.frontend.stages.pure_ops import constant, literals, pure_op
from localmath.frontend.stages.shares import Share, share_out
from localmath.frontend.trace.graph import Node, Scope, building, identity
from localmath.frontend.trace.kinds import INT64, Scalar, fits, kind_of, promote
from localmath.frontend.trace.scalars import convert


def live_nodes(nodes: Sequence[Node]) -> set[Node]:
    """Found before any op is made, so that what only dead code reads is never declared and needs no binding.

    xDSL's dce would also leave unused results of branches, unused carried values, and arrays that nothing reads.
    """
    puts: dict[Node, list[Node]] = {}
    for node in nodes:
        if node.op == "put":
            puts.setdefault(node.args[0], []).append(node)
    pending = [node for node in nodes if node.kept]
    live = set(pending)
    while pending:
        node = pending.pop()
        for needed in (
            *node.args,
            node.scope and node.scope.owner,
            node.op == "result" and node.data,
            *puts.get(node, ()),
        ):
            if type(needed) is Node and needed not in live:
                live.add(needed)
                pending.append(needed)
    return live


def _key_dtype(keys: Sequence[Any]) -> np.dtype:
    """A type that holds every write's key. Weak numbers keep their 64 bits, but for constants that fit."""
    strong = [key if type(key) is not Scalar else Scalar(key.node) for key in keys]
    dtype = promote(strong).dtype
    wide = [kind_of(key).dtype for key in strong if kind_of(key).weak and not fits(key, dtype)]
    return np.result_type(dtype, *wide)


class _Emitter:
    def __init__(self, builder: StageBuilder) -> None:
        self.builder, self.declarations = builder, Declarations()
        self.handle = self.declarations.handle
        self.location = functools.cache(to_location)
        nodes = list(builder.root.every_node())
        self.live = live_nodes(nodes)
        self.values: dict[Any, Any] = {}
        self.header: list[Operation] = []
        self.checked: set[Any] = set()
        keys: dict[Store, list[Any]] = {}
        for node in nodes:
            if node.op == "publish":
                keys.setdefault(node.data[0], []).append(node.data[3])
        self.keys = {store: [_key_dtype(column) for column in zip(*rows, strict=True)] for store, rows in keys.items()}

    def place(self, op: Any, ops: list[Operation], origin: SourceOrigin | None) -> Any:
        op.location = self.location(origin)
        ops.append(op)
        return op.results[0] if len(op.results) == 1 else op.results

    def value(self, argument: Any, origin: SourceOrigin | None) -> Any:
        """Constants, parameters and extents go to the top of the stage."""
        key = identity(argument)
        if type(argument) is not Node and argument.dtype.kind == "u":
            key = identity(argument.view(f"i{argument.itemsize}"))
        if key not in self.values:
            op = self.outer(argument.op, argument.data) if type(argument) is Node else constant(argument)
            self.values[key] = self.place(op, self.header, origin)
        return self.values[key]

    def outer(self, op: str, data: Any) -> Operation:
        return law.ExtentOp(data) if op == "extent" else law.ValueOp(self.handle(data))

    def stage(self) -> law.StageOp:
        builder, handle = self.builder, self.handle
        order = builder.order
        stage = law.StageOp(
            builder.label,
            handle(builder.domain.over),
            spans=builder.domain.spans or (),
            ordered=order is not None,
            by=[handle(key) for key in order.by] if order else (),
            **{name: handle(source) for name, source in builder.controls.items()},
        )
        stage.location = self.location(builder.stage_origin)
        self.values[builder.item] = stage.item
        for binder, argument, name in zip(builder.binders, stage.binders, "ijklmnop", strict=False):
            self.values[binder], argument.name_hint = argument, name
        for node in builder.root.known.values():
            if node.op == "parameter":
                handle(node.data)
        for field, initial in order.state.items() if order else ():
            self.values[field] = self.place(
                law.StateOp(handle(field), handle(initial)), self.header, builder.stage_origin
            )
        for key, port in builder.ports.items():
            op = self.port(key.field if isinstance(key, Share) else key, port, self.keys.get(key, []))
            if isinstance(key, Share) and isinstance(op, law.FieldPort):
                op.narrow(key.only, key.singly)
            self.values[key] = self.place(op, self.header, port.origin)
        body = self.scope(builder.root)
        stage.body.block.add_ops([*self.header, *body])
        return stage

    def port(self, store: Store, port: Port, keys: list[np.dtype]) -> Operation:
        handle = self.handle(store)
        blank = port.blank and self.region(port.blank, (), port.origin)
        if port.law == "unique":
            return law.UniqueOp(handle, port.option, blank, port.again)
        if port.law == "keyed" and port.combine is not None:
            combine = self.region(port.combine, law.components(store.dtype["value"]) * 2, port.origin)
            return law.KeyedOp(
                handle, combine, blank, port.drop and self.region(port.drop, (), port.origin), port.option
            )
        if port.combine is not None:
            dtypes = [port.combine.instructions[result].dtype for result in port.combine.results]
            return law.ReduceOp(handle, self.region(port.combine, dtypes * 2, port.origin), blank, port.option)
        if port.law == "resolve":
            scores = port.keys[0] if port.keys else 0
            return law.ResolveOp(handle, keys[:scores] or [INT64], keys[scores:], port.option, blank)
        return law.CollectOp(handle, keys, port.option)

    def region(self, program: Program, arguments: Sequence[np.dtype], origin: SourceOrigin | None) -> Block:
        block, ops = Block(arg_types=[value_type(dtype) for dtype in arguments]), list[Operation]()
        values: list[SSAValue] = []
        for op, dtype, data, args in program.instructions:
            if op == "argument":
                values.append(block.args[data])
            elif op in ("constant", "parameter", "extent"):
                made = constant(np.frombuffer(data, dtype)[0]) if op == "constant" else self.outer(op, data)
                values.append(self.place(made, ops, origin))
            else:
                source = program.instructions[args[-1]].dtype
                values.append(self.pure(op, [values[k] for k in args], source, dtype, ops, origin))
        self.place(law.YieldOp([values[k] for k in program.results]), ops, origin)
        block.add_ops(ops)
        return block

    def pure(
        self, op: str, operands: list[Any], source: np.dtype, target: np.dtype, ops: list[Operation], origin: Any
    ) -> Any:
        made = pure_op(op, operands, source, target)
        return operands[0] if made is None else self.place(made, ops, origin)

    def scope(self, scope: Scope) -> list[Operation]:
        ops: list[Operation] = []
        checked = []
        for node in scope.nodes:
            if node not in self.live:
                continue
            if node.op == "check":
                if (condition := identity(node.args[0])) in self.checked:
                    continue
                self.checked.add(condition)
                checked.append(condition)
            self.values[node] = self.node(node, ops)
        self.checked.difference_update(checked)
        return ops

    def node(self, node: Node, ops: list[Operation]) -> Any:
        if node.op in ("if", "loop", "publish", "array"):
            return self.place(getattr(self, f"_{node.op}")(node, ops), ops, node.origin)
        operands = [self.value(argument, node.origin) for argument in node.args]
        if node.op == "same":
            return operands[0]
        if node.op == "end":
            return operands[0][node.data]
        if (op := self.law_op(node.op, node.data, operands)) is not None:
            return self.place(op, ops, node.origin)
        return self.pure(node.op, operands, node.args[-1].dtype, node.dtype, ops, node.origin)

    def law_op(self, op: str, data: Any, operands: list[Any]) -> Operation | None:
        match op:
            case "at":
                return law.AtOp(self.handle(data[0]), operands, data[1], data[2])
            case "read":
                return law.ReadOp(self.handle(data[0]), operands[0], data[1], *operands[1:])
            case "scalar":
                return law.ScalarOp(operands[0], data, *operands[1:])
            case "slot":
                return law.SlotOp(operands[0], data)
            case "check":
                return law.CheckOp(operands[0], *data, *operands[1:])
            case "get" | "put" | "halt":
                return _PLAIN[op](*operands)
            case "find":
                return law.FindOp(self.handle(data), *operands)
            case "lane" | "lanes" | "count" | "group" | "position":
                return _PLAIN[op](self.handle(data), *operands)
        return None

    def _array(self, node: Node, ops: list[Operation]) -> Operation:
        values = literals(node.args, node.dtype)
        return law.ArrayOp(node.data, value_type(node.dtype), values or None)

    def _publish(self, node: Node, ops: list[Operation]) -> Operation:
        store, site, scalars, keys = node.data
        converted = []
        for key, dtype in zip(keys, self.keys[store], strict=True):
            value = self.value(key.node if type(key) is Scalar else convert(key, dtype), node.origin)
            if type(key) is Scalar and key.node.dtype != dtype:
                value = self.pure("convert", [value], key.node.dtype, dtype, ops, node.origin)
            converted.append(value)
        values = [self.value(scalar, node.origin) for scalar in scalars]
        return law.PublishOp(self.values[store], site and self.values[site], values, converted)

    def _if(self, node: Node, ops: list[Operation]) -> Operation:
        scopes, results = node.data[0], [result for result in node.data[1] if result in self.live]
        arms = []
        for side, scope in enumerate(scopes):
            arm = self.scope(scope)
            self.place(
                scf.YieldOp(*(self.value(result.args[side], node.origin) for result in results)), arm, node.origin
            )
            arms.append(arm)
        otherwise = Region(Block(arms[1])) if results or len(arms[1]) > 1 else None
        types = [value_type(result.dtype) for result in results]
        op = scf.IfOp(self.value(node.args[0], node.origin), types, Region(Block(arms[0])), otherwise)
        self.values.update(zip(results, op.results, strict=True))
        return op

    def _loop(self, node: Node, ops: list[Operation]) -> Operation:
        scope, counter, candidates, results, maximum = node.data
        carried = [value for value in candidates if value in self.live]
        block = Block(arg_types=[i64, *(value_type(value.dtype) for value in carried)])
        self.values.update(zip([counter, *carried], block.args, strict=True))
        body = self.scope(scope)
        begin, end, *proceed = (self.value(argument, node.origin) for argument in node.args)
        initial, following = ([self.value(value.args[side], node.origin) for value in carried] for side in (0, 1))
        self.place(law.NextOp(following, *proceed), body, node.origin)
        block.add_ops(body)
        op = law.LoopOp(begin, end, maximum, initial, block)
        self.values.update(
            (results[value], final) for value, final in zip(carried, op.results, strict=True) if value in results
        )
        return op


_PLAIN: dict[str, Any] = {
    op.name.removeprefix("law."): op
    for op in (law.GetOp, law.PutOp, law.HaltOp, law.LaneOp, law.LanesOp, law.CountOp, law.GroupOp, law.PositionOp)
}


def build_stage(builder: StageBuilder, body: Callable[[], None]) -> Law:
    """Trace a body, emit its ops and verify them. The notation and the explicit form both come through here."""
    try:
        with building(builder):
            body()
            settle_memories()
            if builder.order is None:
                settle_own_writes(live_nodes(list(builder.root.every_node())))
                share_out()
        refuse_certain_exits(builder)
        builder.origin = builder.stage_origin
        emitter = _Emitter(builder)
        stage = emitter.stage()
        builder.before_emitting(list(emitter.declarations.ops))
        return Law.assembled(*emitter.declarations.finish([stage]), watches=builder.watches)
    except LocalMathError as error:
        raise relocate(error, builder.origin).with_traceback(None) from error.__cause__
    except RecursionError:
        raise relocate(refusal("limit", "the stage's code or values nest too deeply"), builder.origin) from None
