"""What the CPU adds to the printer: OpenMP, the entries, and calls of the hand-written primitives."""

from pathlib import Path

from xdsl.dialects import affine, func, scf
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Operation, SSAValue

from localmath.backends.printer import CPrinter
from localmath.backends.printer.expressions import c_type
from localmath.dialects import manifest
from localmath.dialects.facts import fact
from localmath.dialects.locations import error_at

_HEADERS = {name: name for name in ("scan", "sort", "compress", "slide", "gather")}
_HEADERS |= {"slides": "slide"} | dict.fromkeys(("skew", "stream", "copy", "fence"), "stream")


def _header(name: str) -> str:
    return (Path(__file__).parent / f"{name}.h").read_text(encoding="utf-8")


class CpuPrinter(CPrinter):
    def __init__(self, module: ModuleOp) -> None:
        super().__init__(module)
        if fact(module, "plan.manifest", {}).get("target") != "cpu" or "lm_run" not in self.functions:
            raise error_at(module, "pass_order", "C is printed from the loop level of the cpu target")
        self.manifest = manifest.Manifest.of(module)
        self.primitives = {"host": _header("host")}
        self.status = ""

    def headers(self) -> tuple[str, str]:
        return _header("target"), "\n".join(self.primitives.values())

    def kernel_qualifier(self, kernel: func.FuncOp) -> str:
        return f"static __attribute__(({'cold, ' if fact(kernel, 'plan.cold') else ''}noinline)) void"

    def print_entry(self, entry: func.FuncOp) -> None:
        self.named = 0
        with self.braces(f"i64 {entry.sym_name.data}(const lm_arguments *arguments)"):
            for position, (value, buffer) in enumerate(zip(entry.args, self.manifest.buffers, strict=True)):
                assert isinstance(value.type, MemRefType)
                if value.first_use is not None or buffer.role == "status":
                    name = self.name(value, "b")
                    self.line(f"{self.pointer_type(value.type)}const {name} = arguments->buffers[{position}];")
                if buffer.role == "status":
                    self.status = self.texts[value]
            self.line("double since __attribute__((unused)) = 0, due __attribute__((unused)) = 0;")
            self.line("lm_mark(arguments, -1, &since);")
            self.print_block(entry.body.block)
            self.line(f"return (i64){self.status}[{manifest.OK}];")

    def print_parallel(self, loop: affine.ParallelOp, index: str, begin: int, end: int) -> None:
        self.line(f"#pragma omp parallel for num_threads({min(self.manifest.threads, end - begin)}) schedule(static)")
        self.line(f"for (i64 {index} = {begin}; {index} < {end}; ++{index})")

    def before_loop(self, loop: Operation) -> None:
        if fact(loop, "plan.independent"):
            self.line("LM_INDEPENDENT")

    def after_round(self, loop: scf.WhileOp) -> None:
        if "plan.word" in loop.attributes and not fact(loop, "plan.whole"):
            with self.braces(f"if ({self.status}[{manifest.OK}] && lm_interrupted(arguments, &due))"):
                self.line(f"{self.status}[{manifest.OK}] = 0;")
                self.line(f"{self.status}[{manifest.FAILURE}] = (u64){manifest.INTERRUPTED};")
                self.line("break;")

    def address(self, memory: SSAValue, *indices: SSAValue) -> str:
        return f"&{self.place(memory, [self.texts[index] for index in indices])}"

    def print_primitive(self, call: func.CallOp, declaration: func.FuncOp) -> None:
        primitive, texts = fact(declaration, "plan.primitive"), [self.bare(value) for value in call.arguments]
        if header := _HEADERS.get(primitive):
            self.primitives.setdefault(header, _header(header))
        count, threads = f"(i64){self.status}[{fact(declaration, 'plan.word')}]", self.manifest.threads
        match primitive:
            case "mark":
                self.line(f"lm_mark(arguments, {fact(call, 'plan.stage')}, &since);")
            case "call":
                self.line(f"arguments->call({fact(call, 'plan.call')});")
            case "scan":
                self.line(f"lm_scan({', '.join(texts[:-1])}, {count}, {threads});")
            case "sort":
                assert isinstance(keys := call.arguments[0].type, MemRefType)
                key, bits = c_type(keys.element_type), fact(declaration, "plan.bits")
                self.primitives.setdefault(f"sort {key}", f"LM_SORT({key})")
                self.line(f"lm_sort_{key}({', '.join(texts[:-1])}, {count}, {bits}, {threads});")
            case "prefetch":
                self.line(f"__builtin_prefetch({self.address(*call.arguments)});")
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
            case "copy":
                self.line(f"LM_STREAM_PART({self.address(*call.arguments[3:])}, {', '.join(texts[:3])});")
            case "gather":
                bits, stride = fact(declaration, "plan.bits"), fact(declaration, "plan.stride")
                self.line(f"LM_GATHER({bits}, {texts[0]}, {self.address(*call.arguments[1:])}, {stride})")
            case "fence":
                self.line("lm_stream_fence();")
            case _:
                super().print_primitive(call, declaration)
