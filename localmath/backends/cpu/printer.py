"""What the CPU adds to the printer: the entries, the parts that threads run, and calls of the primitives."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from xdsl.dialects import affine, arith, func, scf
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from localmath import sizes
from localmath.backends.cpu.choices import blend, masked_selects
from localmath.backends.cpu.gathers import narrow_gathers
from localmath.backends.cpu.interleaving import interleaved_loads
from localmath.backends.cpu.stacks import own_stacks
from localmath.backends.printer import CPrinter
from localmath.backends.printer.expressions import c_type
from localmath.backends.printer.statements import ENTRIES
from localmath.dialects import manifest, plan
from localmath.dialects.facts import fact
from localmath.dialects.locations import error_at
from localmath.dialects.scalars import width
from localmath.dialects.upstream import PrefetchOp

if TYPE_CHECKING:
    from localmath.backends.printer.statements import Function

_HEADERS = {name: name for name in ("scan", "sort", "compress", "slide", "gather")}
_HEADERS |= {"slides": "slide"} | dict.fromkeys(("skew", "stream", "stream_part", "fence"), "stream")


def _header(name: str) -> str:
    return (Path(__file__).parent / f"{name}.h").read_text(encoding="utf-8")


def _bounds_of(loop: affine.ParallelOp) -> tuple[int, int]:
    (begin,), (end,) = loop.lowerBoundsMap.data.eval((), ()), loop.upperBoundsMap.data.eval((), ())
    return begin, end


def _calls(op: Operation, names: Collection[str]) -> bool:
    return any(isinstance(inner, func.CallOp) and inner.callee.string_value() in names for inner in op.walk())


def _gives_up(op: scf.IfOp) -> bool:
    return not op.false_region.blocks and any(fact(inner, "plan.gives_up") for inner in op.true_region.ops)


class CpuPrinter(CPrinter):
    def __init__(self, module: ModuleOp) -> None:
        super().__init__(module)
        if fact(module, "plan.manifest", {}).get("target") != "cpu" or "lm_run" not in self.functions:
            raise error_at(module, "pass_order", "C is printed from the loop level of the cpu target")
        self.manifest = manifest.Manifest.of(module)
        self.primitives = {name: _header(name) for name in ("float_mode", "stack", "host", "unmasked")}
        self.status = ""
        self.uses_threads = False
        self.stacks = own_stacks(self.functions)
        self.stack_bytes = max(self.stacks.values(), default=0)
        self.part_functions: dict[Operation, str] = {}
        watches = {name for name, op in self.functions.items() if fact(op, "plan.primitive") == "watch"}
        self.watched = {name for name, op in self.functions.items() if watches and _calls(op, watches)}
        """The kernels with loops that may be endless."""
        inner = [op for name, op in self.functions.items() if name not in ENTRIES]
        self.interleaved, self.masked = interleaved_loads(inner), masked_selects(inner)
        self.gathers = narrow_gathers(inner)
        self.has_calls = any(op.name in ("math.sqrt", "math.fma") for function in inner for op in function.walk())

    def headers(self) -> tuple[str, str]:
        needs = f"#define LM_USES_THREADS {int(self.uses_threads)}\n#define LM_STACK_BYTES {self.stack_bytes}ll\n"
        return _header("target") + _header("uncarried") * self.has_calls, "\n".join([needs, *self.primitives.values()])

    def kernel_qualifier(self, kernel: Function) -> str:
        return f"static __attribute__(({'cold, ' if fact(kernel, 'plan.cold') else ''}noinline)) LM_ONE_COPY void"

    def print_entries(self) -> None:
        for name, entry in self.functions.items():
            if name in ENTRIES and isinstance(entry, func.FuncOp) and entry.body.blocks:
                self.line("")
                self.print_entry(entry)

    def print_entry(self, entry: func.FuncOp) -> None:
        name, parts = entry.sym_name.data, list(self.steps_in_parts(entry.body.block))
        for step in parts:
            self.print_part_function(step, entry)
        in_parts = {op for step in parts for op in step.walk()}
        with self.braces(f"static __attribute__((noinline)) i64 {name}_steps(lm_execution *execution)"):
            self.line("const lm_arguments *const arguments = execution->arguments;")
            roles = zip(entry.args, self.manifest.buffers, strict=True)
            status = next(value for value, buffer in roles if buffer.role == "status")
            used = {value for op in entry.walk() if op not in in_parts for value in op.operands}
            self.declare_buffers(entry, {status, *used})
            self.status = self.texts[status]
            self.line("lm_mark(execution, -1);")
            self.print_block(entry.body.block)
            self.line(f"return (i64){self.status}[{manifest.OK}];")
        self.line("")
        self.line(f"i64 {name}(const lm_arguments *arguments) {{ return lm_execute({name}_steps, arguments); }}")

    def declare_buffers(self, entry: func.FuncOp, used: Collection[SSAValue]) -> None:
        self.named = 0
        for position, value in enumerate(entry.args):
            assert isinstance(value.type, MemRefType)
            if value in used:
                name = self.name(value, "b")
                self.line(f"{self.pointer_type(value.type)}const {name} = arguments->buffers[{position}];")

    def steps_in_parts(self, block: Block) -> Iterator[Operation]:
        """The steps that become functions of a part's number: parallel loops, and calls with a stack or a watch."""
        for op in block.ops:
            if isinstance(op, affine.ParallelOp) or (not op.regions and _calls(op, {*self.stacks, *self.watched})):
                yield op
                continue
            for inner in (inner for region in op.regions for inner in region.blocks):
                yield from self.steps_in_parts(inner)

    def print_part_function(self, step: Operation, entry: func.FuncOp) -> None:
        name = f"lm_part_{len(self.part_functions)}"
        used = dict.fromkeys(value for op in step.walk() for value in op.operands)
        with self.braces(f"static void {name}(const void *context, i64 part __attribute__((unused)))"):
            self.line("const lm_arguments *const arguments = context;")
            self.declare_buffers(entry, used)
            for value in used:
                if isinstance(value.owner, arith.ConstantOp):
                    self.print_expression(value.owner)
                elif value.owner is not entry.body.block and not step.is_ancestor(value.owner):
                    raise error_at(step, "invalid_ir", "a step of an entry takes only buffers and constants")
            self.part_functions[step] = name
            self.print_parallel(step) if isinstance(step, affine.ParallelOp) else super().print_statement(step)
        if _calls(step, self.stacks):
            self.part_functions[step] = f"{name}_on_stack"
            self.line(f"LM_ON_OWN_STACK({name}_on_stack, {name})")
        self.line("")

    def parts_of(self, step: Operation) -> int:
        if not isinstance(step, affine.ParallelOp):
            return 1
        begin, end = _bounds_of(step)
        return max(1, min(self.manifest.threads, end - begin))

    def print_statement(self, op: Operation) -> None:
        if isinstance(op, scf.IfOp) and _gives_up(op):
            with self.braces(f"if (__builtin_expect({self.bare(op.cond)}, 0))"):
                self.print_block(op.true_region.block)
                return self.line("return;")
        if op not in self.part_functions:
            return super().print_statement(op)
        self.uses_threads |= self.parts_of(op) > 1
        function, parts, work = self.part_functions[op], self.parts_of(op), fact(op, "plan.work")
        is_small = work is not None and parts > 1 and f"{self.size(work)} < {2 * (self.manifest.grain or 0)}ll"
        if _calls(op, self.watched):
            threads = f"{is_small} ? 1 : {parts}" if is_small else parts
            return self.line(f"lm_watched(execution, {self.status}, {function}, {parts}, {threads});")
        if is_small:
            self.line(f"if ({is_small})")
            self.line(f"  for (int part = 0; part < {parts}; ++part) {function}(arguments, part);")
            self.line("else")
        self.line(f"lm_parallel(arguments, {function}, arguments, {parts});")

    def size(self, size: int | str) -> str:
        """In an entry."""
        positions = [k for k, buffer in enumerate(self.manifest.buffers) if buffer.role == "extents"]
        values = [f"((const i64 *)arguments->buffers[{k}])" for k in positions]
        symbols = {name: f"{values[0]}[{k}]" for k, name in enumerate(self.manifest.extents)}
        return sizes.spelled(sizes.of_plain(size), symbols, "lm_")

    def print_parallel(self, loop: affine.ParallelOp) -> None:
        index, (begin, end) = self.name(loop.body.block.args[0], "k"), _bounds_of(loop)
        with self.braces(f"for (i64 {index} = {begin} + part; {index} < {end}; {index} += {self.parts_of(loop)})"):
            self.print_block(loop.body.block)

    def expression(self, op: Operation, operands: Sequence[str]) -> str:
        if op not in self.masked:
            return super().expression(op, operands)
        self.primitives.setdefault("blend", _header("blend"))
        return blend(op.results[0].type, *operands)

    def loaded(self, load: Operation) -> str:
        plain, type_ = super().loaded(load), load.results[0].type
        if load in self.gathers:
            memory, _, offset = plain.partition("[")
            plain = f"{memory}[(i32)({offset[:-1]})]"
        if load not in self.interleaved:
            return plain
        if load.name == "vector.load":
            return f"LM_UNMASKED_BYTES({c_type(type_)[1:]}, {self.address(*load.operands)})"
        return f"LM_UNMASKED({c_type(type_)}, {max(width(type_), 8)}, {plain})"

    def print_prefetch(self, op: PrefetchOp) -> None:
        self.line(f"__builtin_prefetch({self.address(*op.operands)});")

    def before_loop(self, loop: Operation) -> None:
        if fact(loop, "plan.independent"):
            self.line("LM_INDEPENDENT")

    def before_round(self, loop: Operation) -> None:
        if fact(loop, "plan.scalar"):
            self.line('__asm__ volatile("" :);')  # no compiler vectorises it

    def after_round(self, loop: scf.WhileOp) -> None:
        if "plan.word" in loop.attributes and not fact(loop, "plan.whole"):
            with self.braces(f"if ({self.status}[{manifest.OK}] && lm_interrupted(execution))"):
                self.line(f"{self.status}[{manifest.OK}] = 0;")
                self.line(f"{self.status}[{manifest.FAILURE}] = (u64){manifest.INTERRUPTED};")
                self.line("break;")

    def print_primitive(self, call: func.CallOp, declaration: Function) -> None:
        primitive, texts = fact(declaration, "plan.primitive"), [self.bare(value) for value in call.arguments]
        if header := _HEADERS.get(primitive):
            self.primitives.setdefault(header, _header(header))
        count, threads = f"(i64){self.status}[{fact(declaration, 'plan.word')}]", self.manifest.threads
        self.uses_threads |= primitive in ("scan", "sort") and threads > 1
        match primitive:
            case "mark":
                self.line(f"lm_mark(execution, {fact(call, 'plan.stage')});")
            case "call":
                self.line(f"lm_call_back(execution, {fact(call, 'plan.call')});")
            case "scan":
                self.line(f"lm_scan(arguments, {', '.join(texts[:-1])}, {count}, {threads});")
            case "sort":
                assert isinstance(keys := call.arguments[0].type, MemRefType)
                key, bits = c_type(keys.element_type), fact(declaration, "plan.bits")
                self.primitives.setdefault(f"sort {key}", f"LM_SORT({key})")
                self.line(f"lm_sort_{key}(arguments, {', '.join(texts[:-1])}, {count}, {bits}, {threads});")
            case "compress":
                self.declare(call.results[0], f"lm_compress({', '.join(texts)}, sizeof *{texts[2]})")
            case "slides":
                self.declare(call.results[0], "LM_SLIDES")
            case "slide":
                self.line(f"lm_slide({texts[0]}, {self.address(*call.arguments[1:])}, sizeof *{texts[0]});")
            case "shifted":
                place, distance = self.address(*call.arguments[2:]), fact(declaration, "plan.distance")
                self.line(f"lm_shifted({texts[0]}, {texts[1]}, {place}, {distance}, sizeof *{texts[0]});")
            case "skew":
                self.declare(call.results[0], f"LM_SKEW({self.address(*call.arguments)})")
            case "stream":
                assert isinstance(buffer := call.arguments[0].type, MemRefType)
                size = f"{buffer.element_count()} * sizeof *{texts[0]}"
                self.line(f"lm_stream({self.address(*call.arguments[1:])}, {texts[0]}, {size});")
            case "stream_part":
                self.line(f"LM_STREAM_PART({self.address(*call.arguments[3:])}, {', '.join(texts[:3])});")
            case "gather":
                assert isinstance(line := call.arguments[0].type, MemRefType)
                bits, stride = width(line.element_type), fact(declaration, "plan.stride")
                self.line(f"LM_GATHER({bits}, {texts[0]}, {self.address(*call.arguments[1:])}, {stride})")
            case "watch":
                words = {"OK": manifest.OK, "FAILURE": manifest.FAILURE, "PENDING": plan.PENDING}
                text = _header("watch").replace("LM_INTERRUPTED", str(manifest.INTERRUPTED))
                self.primitives.setdefault("watch", re.sub(r"\[LM_(\w+)\]", lambda word: f"[{words[word[1]]}]", text))
                self.declare(call.results[0], f"lm_goes_on({', '.join(texts)})")
            case "fence":
                self.line("lm_stream_fence();")
            case _:
                super().print_primitive(call, declaration)
