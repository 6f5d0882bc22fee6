"""plan-outline: from a plan to functions."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import affine, func, memref
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.transforms.dead_code_elimination import region_dce

from localmath.dialects import law, plan, upstream
from localmath.dialects.attributes import to_plain
from localmath.dialects.facts import fact, from_attribute, set_fact
from localmath.dialects.locations import error_at
from localmath.float_mode import in_default_float_mode
from localmath.passes import primitives
from localmath.passes.emit.builder import Builder, before, move
from localmath.passes.expand.arithmetic import may_be_undefined
from localmath.passes.expand.sizes import Evaluation
from localmath.passes.expand.unaligned import is_unaligned
from localmath.passes.gpu.guards import needs_host
from localmath.passes.kernels import buffers_with, is_on_grid, is_on_threads, status_of, too_early
from localmath.passes.verify.plans import target_of

NAME = "plan-outline"
_SPENT = ("plan.row", "plan.defined")


@dataclass(frozen=True)
class PlanOutline(ModulePass):
    """Makes a function of each kernel, each entry and each primitive, which leaves only upstream dialects."""

    name = NAME

    @in_default_float_mode
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (target := target_of(op, self.name)):
            return
        buffers = [buffer for buffer in op.ops if isinstance(buffer, plan.BufferOp)]
        for buffer in filter(is_unaligned, buffers):
            raise too_early(buffer, self.name, "expand-unaligned")
        outliner = (_ForGpu if target == "cuda" else _ForCpu)(op)
        entries = [outliner.entry(entry) for entry in op.ops if isinstance(entry, plan.EntryOp)]
        facts = [{"name": buffer.label.data, **to_plain(buffer.facts.data)} for buffer in buffers]
        set_fact(op, "plan.manifest", fact(op, "plan.manifest") | {"buffers": facts, "calls": outliner.calls or None})
        op.body.block.drop_all_references()
        op.body.detach_block(0)
        op.body.add_block(outliner.host)
        outliner.host.add_ops(entries)


class _Outliner(ABC):
    def __init__(self, module: ModuleOp) -> None:
        self.buffers: list[SSAValue] = [op.memory for op in module.ops if isinstance(op, plan.BufferOp)]
        self.status, self.parameters = status_of(module), set(buffers_with(module, "parameter"))
        self.host = self.device = Block()
        """Where what an entry calls is defined, and where kernels and what they use are."""
        self.calls: list[dict[str, object]] = []
        self._symbols: dict[object, str] = {}
        self._callees: dict[str, func.FuncOp] = {}

    @abstractmethod
    def kernel(self, b: Builder, op: plan.KernelOp) -> None:
        """Defines its function, and starts it."""

    def symbol(self, key: object, stem: str) -> tuple[str, bool]:
        """The name for something, and whether it is new."""
        is_new = key not in self._symbols
        return self._symbols.setdefault(key, f"lm_{re.sub('[^a-z]+', '_', stem)}_{len(self._symbols)}"), is_new

    def entry(self, entry: plan.EntryOp) -> func.FuncOp:
        block = _block_for(self.buffers)
        self.arguments = dict(zip(self.buffers, block.args, strict=True))
        self.steps(Builder(block), entry.body.block)
        block.add_op(func.ReturnOp())
        return func.FuncOp(f"lm_{entry.label.data}", (block.arg_types, ()), Region(block))

    def steps(self, b: Builder, block: Block) -> None:
        for op in block.ops:
            b.location = op.location
            self.step(b, op)

    def step(self, b: Builder, op: Operation) -> None:
        status = self.arguments[self.status]
        arguments = [*(self.arguments[value] for value in op.operands), status]

        def is_set(word: IntegerAttr) -> SSAValue:
            return b.compare("ne", b.load(status, word.value.data), 0)

        match op:
            case plan.KernelOp():
                self.kernel(b, op)
            case plan.StageOp():
                self.steps(b, op.body.block)
                set_fact(self.primitive(b, self.host, "mark", ()), "plan.stage", op.number.value.data)
            case plan.GuardOp():
                with b.when(is_set(op.word)):
                    self.steps(b, op.body.block)
            case plan.RepeatOp():
                count = op.bound.value.data if op.bound and fact(op, "plan.counted") else None
                with b.while_(lambda: is_set(op.word)) if count is None else b.loop(0, count):
                    self.steps(b, op.body.block)
                loop = b.block.last_op
                assert loop is not None
                loop.attributes |= op.attributes | {f"plan.{name}": value for name, value in op.properties.items()}
                set_fact(loop, "plan.tested", None)
            case plan.ScanOp() | plan.SortOp():
                facts = {name: value == UnitAttr() or from_attribute(value) for name, value in op.properties.items()}
                self.primitive(b, self.host, op.name.removeprefix("plan."), arguments, **facts)
            case plan.CallOp():
                set_fact(self.primitive(b, self.host, "call", arguments), "plan.call", len(self.calls))
                positions = [self.buffers.index(value) for value in op.buffers]
                self.calls.append({"kind": op.kind.data, "number": op.number.value.data, "buffers": positions})
            case _:
                raise error_at(op, "invalid_ir", f"{op.name} is not a step of a plan")

    def primitive(
        self, b: Builder, home: Block, kind: str, arguments: Sequence[SSAValue], *outputs: Attribute, **facts: object
    ) -> func.CallOp:
        """A call of a primitive, which is defined in `home`. What the host or a warp does is only declared."""
        types = [value.type for value in arguments]
        name, is_new = self.symbol((kind, *types, *facts.items()), kind)
        if is_new:
            if kind not in primitives.DEFINITIONS:
                callee = func.FuncOp.external(name, types, outputs)
            else:
                inner = Builder(Block(arg_types=types))
                results = [*map(inner.value, primitives.DEFINITIONS[kind](inner, *inner.block.args, **facts))]
                inner.insert(func.ReturnOp(*results))
                callee = func.FuncOp(name, (types, [value.type for value in results]), Region(inner.block), "private")
            for key, value in {"primitive": kind, **facts}.items():
                set_fact(callee, f"plan.{key}", value)
            home.add_op(self._callees.setdefault(name, callee))
        return b.insert(func.CallOp(name, arguments, self._callees[name].function_type.outputs.data))

    def table(self, table: plan.TableOp) -> str:
        name, is_new = self.symbol((table.memory.type, table.values), "table")
        if is_new:
            type_ = table.memory.type
            numbers = [value.value.data for value in table.values if isinstance(value, IntegerAttr | FloatAttr)]
            data = DenseIntOrFPElementsAttr.from_list(TensorType(type_.element_type, type_.get_shape()), numbers)  # type: ignore[call-overload]
            self.device.add_op(memref.GlobalOp.get(StringAttr(name), type_, data, constant=UnitAttr()))
        return name

    def isolate(self, kernel: plan.KernelOp) -> tuple[Builder, list[SSAValue]]:
        """Starts a block whose arguments stand for the kernel's buffers, and that loads its tables and parameters.

        Gives the entry's arguments for them too.
        """
        inner = list(kernel.body.walk())
        used = dict.fromkeys(value for op in inner for value in op.operands)
        buffers = [value for value in used if value in self.arguments]
        b = Builder(_block_for(buffers), kernel.location)
        values: dict[SSAValue, SSAValue] = dict(zip(buffers, b.block.args, strict=True))
        for value in used:
            if isinstance(value.owner, plan.TableOp):
                values[value] = b.insert(memref.GetGlobalOp(self.table(value.owner), value.type)).memref
        loaded = {value: b.load(values[value], 0) for value in buffers if value in self.parameters}
        for op in inner:
            if may_be_undefined(op):
                raise too_early(op, NAME, "expand-arith")
            if isinstance(op, plan.SizeOp):
                raise too_early(op, NAME, "expand-sizes")
            for name in _SPENT:
                op.attributes.pop(name, None)
            if isinstance(op, memref.LoadOp) and op.memref in loaded:
                Rewriter.replace_op(op, [], [loaded[op.memref]])
                continue
            for position, value in enumerate(op.operands):
                if value in values:
                    op.operands[position] = values[value]
            if op.name.startswith("plan."):
                with before(op) as local:
                    results = self.lower_primitive(local, op)
                Rewriter.replace_op(op, [], results)
        return b, [self.arguments[value] for value in buffers]

    @abstractmethod
    def lower_primitive(self, b: Builder, op: Operation) -> Sequence[SSAValue]:
        """Builds what stands for an op of the plan dialect inside a kernel."""

    def define(self, op: plan.KernelOp, function: Operation) -> None:
        region_dce(function.regions[0])
        function.location = op.location
        set_fact(function, "plan.kernel", op.label.data)
        set_fact(function, "plan.cold", fact(op, "plan.cold"))
        self.device.add_op(function)


class _ForCpu(_Outliner):
    def kernel(self, b: Builder, op: plan.KernelOp) -> None:
        if not is_on_threads(op):
            raise too_early(op, NAME, "cpu-nest")
        inner, arguments = self.isolate(op)
        thread = [inner.block.insert_arg(plan.INDEX, len(arguments)) for _ in op.box]
        for argument in thread:
            argument.name_hint = "thread"
        move(inner, op.body.block, thread)
        inner.insert(func.ReturnOp())
        name, _ = self.symbol(op, op.label.data)
        self.define(op, func.FuncOp(name, (inner.block.arg_types, ()), Region(inner.block), "private"))
        if not op.box:
            b.insert(func.CallOp(name, arguments, ()))
            return
        body = Block(arg_types=[plan.INDEX])
        body.add_ops([func.CallOp(name, [*arguments, *body.args], ()), affine.YieldOp.get()])
        groups = DenseIntOrFPElementsAttr.from_list(TensorType(i32, [1]), [1])
        lower, upper = (AffineMapAttr(AffineMap.constant_map(bound)) for bound in op.box[0])
        bounds = {
            "lowerBoundsMap": lower,
            "lowerBoundsGroups": groups,
            "upperBoundsMap": upper,
            "upperBoundsGroups": groups,
        }
        steps = {"steps": ArrayAttr([IntegerAttr(1, i64)]), "reductions": ArrayAttr([])}
        loop = b.insert(affine.ParallelOp.create(properties=bounds | steps, regions=[Region(body)]))
        set_fact(loop, "plan.work", fact(op, "plan.work"))

    def lower_primitive(self, b: Builder, op: Operation) -> Sequence[SSAValue]:
        kind, facts = op.name.removeprefix("plan."), {}
        match op:
            case plan.SweepOp():
                raise too_early(op, NAME, "cpu-nest")
            case plan.PrefetchOp():
                return b.insert(upstream.PrefetchOp(op.memory, op.indices)).results
            case plan.SlideOp():
                place = [op.window, op.memory, *op.indices]
                self.primitive(b, self.device, "slide", place)
                for line, distance in zip(op.shifted, law.values_of(op.distances), strict=True):
                    self.primitive(b, self.device, "shifted", [line, *place], distance=distance)
                return []
            case plan.StreamOp() if op.part:
                kind = "stream_part"
            case plan.GatherOp():
                facts = {"stride": op.stride.value.data}
            case plan.ExchangeOp() | plan.CollectiveOp() | plan.WideOp() | plan.PeekOp():
                raise error_at(op, "invalid_ir", f"{op.name} is not for a CPU")
        return self.primitive(b, self.device, kind, op.operands, **facts).results


class _ForGpu(_Outliner):
    def __init__(self, module: ModuleOp) -> None:
        from xdsl.dialects import gpu

        super().__init__(module)
        self.device = Block()
        self.extents, self.names = buffers_with(module, "extents"), fact(module, "plan.manifest").get("extents", [])
        self.host.add_op(
            gpu.ModuleOp.create(properties={"sym_name": StringAttr("lm_kernels")}, regions=[Region(self.device)])
        )
        module.attributes["gpu.container_module"] = UnitAttr()

    def step(self, b: Builder, op: Operation) -> None:
        if needs_host(op):
            raise too_early(op, NAME, "gpu-guards")
        super().step(b, op)

    def kernel(self, b: Builder, op: plan.KernelOp) -> None:
        from xdsl.dialects import gpu

        if not is_on_grid(op):
            raise too_early(op, NAME, "gpu-grid")
        inner, arguments = self.isolate(op)
        x, grid, block = gpu.DimensionAttr(gpu.DimensionEnum.X), *((high, 1, 1) for _, high in op.box)
        ids = zip(op.body.block.args, (gpu.BlockIdOp, gpu.ThreadIdOp), strict=True)
        move(inner, op.body.block, [inner.insert(make(x)).results[0] if axis.first_use else 0 for axis, make in ids])
        inner.insert(gpu.ReturnOp([]))
        name, _ = self.symbol(op, op.label.data)
        function = gpu.FuncOp(name, (inner.block.arg_types, ()), Region(inner.block), known_block_size=block)
        function.attributes["gpu.kernel"] = UnitAttr()
        self.define(op, function)
        blocks, threads = ([self.size(b, op, extent) for extent in extents] for extents in (grid, block))
        launch = gpu.LaunchFuncOp(SymbolRefAttr("lm_kernels", [name]), blocks, threads, kernelOperands=arguments)
        set_fact(b.insert(launch), "plan.blocks", None if isinstance(grid[0], int) else grid[0])

    def size(self, b: Builder, kernel: plan.KernelOp, size: int) -> SSAValue:
        if isinstance(size, int):
            return b.constant(size)
        if not self.extents:
            raise too_early(kernel, NAME, "expand-sizes")
        return b.value(Evaluation(b, self.arguments[self.extents[0]], self.names).of(size))

    def lower_primitive(self, b: Builder, op: Operation) -> Sequence[SSAValue]:
        if isinstance(op, plan.SweepOp):
            raise too_early(op, NAME, "gpu-grid")
        if isinstance(op, plan.WatchOp | plan.SkewOp | plan.PeekOp | plan.FenceOp):
            return self.primitive(b, self.device, op.name.removeprefix("plan."), op.operands).results
        if isinstance(op, plan.WideOp):
            return self.primitive(b, self.device, f"wide_{op.kind.data}", op.operands).results
        if isinstance(op, plan.CollectiveOp):
            return self.primitive(b, self.device, op.kind.data, op.operands, *op.result_types).results
        if not isinstance(op, plan.ExchangeOp):
            raise error_at(op, "invalid_ir", f"{op.name} is not for a GPU")
        value = b.load(op.local)
        name, is_new = self.symbol(type_ := primitives.workgroup_type(value.type), "offered")
        if is_new:
            self.device.add_op(memref.GlobalOp.get(StringAttr(name), type_, UnitAttr()))
        b.store(self.primitive(b, self.device, "exchange", [value, op.distance], memory=name).results[0], op.local)
        return []


def _block_for(buffers: Sequence[SSAValue]) -> Block:
    block = Block(arg_types=[value.type for value in buffers])
    for argument, value in zip(block.args, buffers, strict=True):
        argument.name_hint = value.name_hint
    return block
