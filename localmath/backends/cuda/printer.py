"""What CUDA adds to the printer: kernels, their threads, atomics, exchanges. Entries become the launch list."""

import math
import re
from collections.abc import Sequence

from xdsl.dialects import affine, arith, func, gpu, memref
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Operation, SSAValue

from localmath.backends.cuda.launches import block_size_of, gpu_module_of
from localmath.backends.cuda.primitives import source_of
from localmath.backends.printer import CPrinter
from localmath.backends.printer.expressions import c_type, literal
from localmath.dialects import manifest, plan
from localmath.dialects.facts import fact
from localmath.dialects.locations import origin_of
from localmath.dialects.scalars import constant_value

_INTRINSICS = {
    "shuffle": "__shfl_sync(0xffffffffu, {}, {})",
    "match": "__match_any_sync(0xffffffffu, {})",
    "ballot": "__ballot_sync(0xffffffffu, {})",
    "sync_warp": "__syncwarp()",
    "sync_block": "__syncthreads()",
    "fence": "__threadfence()",
}
_BARRIERS = ("sync_warp", "sync_block", "fence")


class CudaPrinter(CPrinter):
    atomics = None
    table_qualifier = "static __device__ const"

    def __init__(self, module: ModuleOp, lines: bool = False) -> None:
        super().__init__(module, gpu_module_of(module))
        self.with_lines = lines
        self.helpers: dict[str, None] = {}

    def headers(self) -> tuple[str, str]:
        atomics = any(isinstance(op, memref.AtomicRMWOp) for op in self.module.walk())
        return source_of("target", "floats"), source_of(*["atomics"] * atomics, *self.helpers)

    def restrict(self, buffer: SSAValue, function: func.FuncOp | gpu.FuncOp) -> str:
        """With it, the compiler may keep an element in a register across a barrier, while another thread changes it."""
        callees = (self.functions[op.callee.string_value()] for op in function.walk() if isinstance(op, func.CallOp))
        is_shared = _is_stored(buffer) and any(fact(callee, "plan.primitive") in _BARRIERS for callee in callees)
        return "" if is_shared else "__restrict__"

    def kernel_qualifier(self, kernel: func.FuncOp | gpu.FuncOp) -> str:
        return f'extern "C" __global__ void __launch_bounds__({block_size_of(kernel)})'

    def print_statement(self, op: Operation) -> None:
        match op:
            case gpu.BlockIdOp() | gpu.ThreadIdOp():
                number = "blockIdx" if isinstance(op, gpu.BlockIdOp) else "threadIdx"
                self.texts[op.result] = f"((i64){number}.{op.dimension.data})"
            case gpu.BarrierOp():
                self.line("__syncthreads();")
            case memref.AllocaOp() if op.memref.type.memory_space == plan.WORKGROUP:
                type_ = op.memref.type
                self.line(f"__shared__ {c_type(type_.element_type)} {self.name(op.memref)}[{type_.element_count()}];")
            case gpu.ReturnOp():
                pass
            case _:
                super().print_statement(op)

    def expression(self, op: Operation, operands: Sequence[str]) -> str:
        """Float arithmetic and comparisons are hidden from NVRTC's optimiser: see floats.cuh."""
        is_test_for_nan = isinstance(op, arith.CmpfOp) and op.lhs is op.rhs
        if is_test_for_nan or not isinstance(
            op, arith.AddfOp | arith.SubfOp | arith.MulfOp | arith.DivfOp | arith.CmpfOp
        ):
            return super().expression(op, operands)
        left, right = (f"LM_EXACT({self.bare(value)})" for value in op.operands)
        if isinstance(op, arith.DivfOp) and (factor := _exact_reciprocal(op.rhs)):
            return f"({left} * LM_EXACT({literal(factor, op.rhs.type)}))"
        return super().expression(op, [left, right])

    def print_primitive(self, call: func.CallOp, declaration: func.FuncOp | gpu.FuncOp) -> None:
        kind = fact(declaration, "plan.primitive")
        if kind in _INTRINSICS and _INTRINSICS[kind].count("{}") == len(call.arguments):
            text = _INTRINSICS[kind].format(*(f"({c_type(v.type)}){self.texts[v]}" for v in call.arguments))
            return self.declare(call.results[0], text) if call.results else self.line(f"{text};")
        if kind in ("wide_load", "wide_store"):
            line, *place = call.arguments
            assert isinstance(line.type, MemRefType)
            ends = (self.texts[line], self.address(*place))[:: 1 if kind == "wide_load" else -1]
            self.helpers["wide"] = None
            return self.line(f"lm_move_wide<{line.type.element_count()}>({', '.join(ends)});")
        if kind == "skew":
            address = self.address(*call.arguments)
            return self.declare(call.results[0], f"(u64){address} % {plan.LINE_BYTES} / sizeof *{address}")
        if kind == "peek":
            (seen,), address = call.results, self.address(*call.arguments)
            return self.declare(seen, f"*(volatile {c_type(seen.type)} *){address}")
        if kind == "watch":
            words, item = f"((volatile i64 *){self.bare(call.arguments[0])})", self.texts[call.arguments[1]]
            return self.declare(call.results[0], f"{words}[{manifest.OK}] && {words}[{plan.PENDING}] > {item}")
        if kind != "exchange":
            return super().print_primitive(call, declaration)
        self.helpers["exchange"] = None
        self.declare(call.results[0], f"lm_from_further({', '.join(map(self.bare, call.arguments))})")

    def before_statement(self, op: Operation) -> None:
        if self.with_lines and (origin := origin_of(op)) and 0 < origin.line < 2**31:
            # The name passes through C and then PTX, which takes no escapes and only ASCII.
            name = re.sub(r"[^A-Za-z0-9_./<>+-]", "_", origin.file)[-255:]
            self.lines.append(f'#line {origin.line} "{name or "_"}"')


def _is_stored(memory: SSAValue) -> bool:
    """Whether anything but a load may reach it."""
    views = (memref.ReinterpretCastOp, memref.SubviewOp)
    users = (use.operation for use in memory.uses if not isinstance(use.operation, memref.LoadOp | affine.LoadOp))
    return any(not isinstance(op, views) or _is_stored(op.result) for op in users)


def _exact_reciprocal(divisor: SSAValue) -> float | None:
    """Of a constant power of two, if that is a normal number in either width."""
    number = constant_value(divisor) or 0
    fraction, exponent = math.frexp(number)
    return 1 / number if abs(fraction) == 0.5 and abs(exponent) < 126 else None
