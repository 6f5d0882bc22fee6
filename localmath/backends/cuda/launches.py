"""The entries of a module at the loop level, as plain data. A step is one of:

| Keys | Meaning |
| --- | --- |
| `kernel`, `unit`, `grid`, `block`, `buffers`, `integers` | A launch. The kernel takes those buffers of the manifest, and then the integers. `unit` is "law", "scan" or "sort". |
| `repeat`, `bound`, `early`, `whole`, `steps` | Rounds, while the status word `repeat` is not zero: never more than `bound` (or None), and fewer only after a failure or if `early`. If `whole`, they are part of one stage, and are not to be interrupted. |
| `mark` | The end of that stage of the manifest. |

A `grid` or an integer that depends on the extents is a size's string.
"""  # noqa: E501

from collections.abc import Iterator, Sequence

from xdsl.dialects import func, gpu, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, MemRefType, ModuleOp, i64
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from localmath import sizes
from localmath.backends.cuda.primitives import Step, launch, scan_launches, sort_launches
from localmath.dialects.facts import fact
from localmath.dialects.locations import error_at
from localmath.dialects.scalars import constant_value, width

MOST_BLOCKS = 2**31 - 1
MOST_THREADS = 1024
Shapes = Sequence[Sequence[int | str]]


def gpu_module_of(module: ModuleOp) -> gpu.ModuleOp:
    kernels = [op for op in module.ops if isinstance(op, gpu.ModuleOp)]
    if fact(module, "plan.manifest", {}).get("target") != "cuda" or len(kernels) != 1:
        message = "CUDA is printed from the loop level of the cuda target"
        raise error_at(module, "pass_order", message, hint="run lower-to-cuda first")
    return kernels[0]


def block_size_of(kernel: Operation) -> int:
    known = kernel.known_block_size if isinstance(kernel, gpu.FuncOp) else None
    match known.get_values() if known else None:
        case (threads, 1, 1) if 0 < threads <= MOST_THREADS:
            return threads
    raise error_at(
        kernel, "invalid_ir", f"a kernel is a gpu.func whose known_block_size is up to {MOST_THREADS} by 1 by 1"
    )


def launch_list(module: ModuleOp) -> dict[str, list[Step]]:
    """The steps of "setup" and of "run"."""
    definitions = [*module.ops, *gpu_module_of(module).body.ops]
    functions = {op.sym_name.data: op for op in definitions if isinstance(op, func.FuncOp | gpu.FuncOp)}
    entries = {name: functions.get(f"lm_{name}") for name in ("setup", "run")}
    shapes = [buffer["shape"] for buffer in fact(module, "plan.manifest").get("buffers", ())]
    return {name: list(_steps(entry.body.block, functions, shapes)) if entry else [] for name, entry in entries.items()}


def kernel_launches(steps: list[Step]) -> Iterator[Step]:
    """Every launch, those inside repeats too."""
    for step in steps:
        if "kernel" in step:
            yield step
        yield from kernel_launches(step.get("steps", []))


def _steps(block: Block, functions: dict[str, func.FuncOp | gpu.FuncOp], shapes: Shapes) -> Iterator[Step]:
    for op in block.ops:
        if isinstance(op, gpu.LaunchFuncOp):
            yield _launch(op, functions.get(op.kernel.string_value().rpartition(".")[2]))
        elif isinstance(op, func.CallOp):
            yield from _steps_of_call(op, functions[op.callee.string_value()], shapes)
        elif isinstance(op, scf.WhileOp | scf.ForOp) and "plan.word" in op.attributes:
            yield {
                "repeat": fact(op, "plan.word"),
                "bound": fact(op, "plan.bound"),
                "early": bool(fact(op, "plan.early")),
                "whole": bool(fact(op, "plan.whole")),
                "steps": list(_steps(op.regions[-1].block, functions, shapes)),
            }
        elif op.name not in ("func.return", "scf.yield", "memref.load") and op.dialect_name() != "arith":
            raise error_at(
                op, "invalid_ir", f"an entry of the cuda target holds launches, calls and repeats, not {op.name}"
            )


def _positions(step: Operation, arguments: Sequence[SSAValue]) -> list[int]:
    buffers = [value.index for value in arguments if isinstance(value, BlockArgument)]
    if len(buffers) < len(arguments):
        raise error_at(step, "invalid_ir", "a launch takes only the entry's buffers, and then constants of 64 bits")
    return buffers


def _launch(op: gpu.LaunchFuncOp, kernel: func.FuncOp | gpu.FuncOp | None) -> Step:
    others = [op.gridSizeY, op.gridSizeZ, op.blockSizeX, op.blockSizeY, op.blockSizeZ]
    grid = sizes.of_plain(fact(op, "plan.blocks", constant_value(op.gridSizeX) or 0))
    fits = sizes.at_most(1, grid) and sizes.at_most(grid, MOST_BLOCKS)
    match [*map(constant_value, others)]:
        case [1, 1, int(block), 1, 1] if kernel and block == block_size_of(kernel) and fits:
            buffers, integers = list(op.kernelOperands), list[int]()
            while buffers and buffers[-1].type in (IndexType(), i64) and constant_value(buffers[-1]) is not None:
                integers.insert(0, int(constant_value(buffers.pop()) or 0))
            return launch("law", kernel.sym_name.data, grid, _positions(op, buffers), integers, block)
    raise error_at(
        op,
        "invalid_ir",
        "a launch names a kernel, its block size, and a known grid of one axis",
    )


def _steps_of_call(call: func.CallOp, callee: Operation, shapes: Shapes) -> list[Step]:
    buffers, primitive = _positions(call, call.arguments), fact(callee, "plan.primitive")
    if primitive == "mark":
        return [{"mark": fact(call, "plan.stage")}]
    if primitive == "call":
        return [{"call": fact(call, "plan.call")}]
    if primitive not in ("scan", "sort"):
        raise error_at(call, "invalid_ir", "an entry of the cuda target calls only a mark, a scan or a sort")
    entries, word = call.arguments[0].type, fact(callee, "plan.word")
    assert isinstance(entries, MemRefType)
    shape = shapes[buffers[0]] if DYNAMIC_INDEX in entries.get_shape() else entries.get_shape()
    room = sizes.product(map(sizes.of_plain, shape))
    if primitive == "scan":
        return scan_launches(buffers, word, room - 1)
    bits, in_spares = fact(callee, "plan.bits"), bool(fact(callee, "plan.in_spares"))
    return sort_launches(buffers, word, room, bits, width(entries.element_type), in_spares)
