"""The entries of a module at the loop level, as plain data. A step is one of:

| Keys | Meaning |
| --- | --- |
| `kernel`, `unit`, `grid`, `block`, `buffers`, `integers` | A launch. The kernel takes those buffers of the manifest, and then the integers. `unit` is "law", "scan" or "sort". |
| `repeat`, `bound`, `early`, `whole`, `steps` | Rounds, while the status word `repeat` is not zero: at most `bound` (or None), and fewer only after a failure or if `early`. If `whole`, they are part of one stage, and are not to be interrupted. |
| `mark` | The end of that stage of the manifest. |
"""  # noqa: E501

from collections.abc import Iterator

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Block, BlockArgument

from localmath.backends.cuda.primitives import Step, launch, scan_launches, sort_launches
from localmath.dialects.facts import fact
from localmath.dialects.locations import error_at
from localmath.dialects.scalars import width

MOST_BLOCKS = 2**31 - 1
MOST_THREADS = 1024


def functions_of(module: ModuleOp) -> dict[str, func.FuncOp]:
    functions = {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp)}
    if fact(module, "plan.manifest", {}).get("target") != "cuda" or "lm_run" not in functions:
        message = "CUDA is printed from the loop level of the cuda target"
        raise error_at(module, "pass_order", message, hint="run lower-to-cuda first")
    return functions


def geometry_of(kernel: func.FuncOp) -> tuple[int, int]:
    """Its blocks, and the threads of each."""
    grid, block = fact(kernel, "plan.grid"), fact(kernel, "plan.block")
    if not (isinstance(grid, int) and isinstance(block, int) and 0 < grid <= MOST_BLOCKS and 0 < block <= MOST_THREADS):
        raise error_at(kernel, "invalid_ir", "a kernel needs a plan.grid and a plan.block within CUDA's limits")
    return grid, block


def launch_list(module: ModuleOp) -> dict[str, list[Step]]:
    """The steps of "setup" and of "run"."""
    functions = functions_of(module)
    entries = {name: functions.get(f"lm_{name}") for name in ("setup", "run")}
    return {name: list(_steps(entry.body.block, functions)) if entry else [] for name, entry in entries.items()}


def kernel_launches(steps: list[Step]) -> Iterator[Step]:
    """Every launch, those inside repeats too."""
    for step in steps:
        if "kernel" in step:
            yield step
        yield from kernel_launches(step.get("steps", []))


def _steps(block: Block, functions: dict[str, func.FuncOp]) -> Iterator[Step]:
    for op in block.ops:
        if isinstance(op, func.CallOp):
            yield from _steps_of_call(op, functions[op.callee.string_value()])
        elif isinstance(op, scf.WhileOp) and "plan.word" in op.attributes:
            yield {
                "repeat": fact(op, "plan.word"),
                "bound": fact(op, "plan.bound"),
                "early": bool(fact(op, "plan.early")),
                "whole": bool(fact(op, "plan.whole")),
                "steps": list(_steps(op.after_region.block, functions)),
            }
        elif op.name not in ("func.return", "scf.yield", "arith.constant"):
            raise error_at(op, "invalid_ir", f"an entry of the cuda target holds calls and repeats, not {op.name}")


def _steps_of_call(call: func.CallOp, callee: func.FuncOp) -> list[Step]:
    buffers = [value.index for value in call.arguments if isinstance(value, BlockArgument)]
    if len(buffers) < len(call.arguments):
        raise error_at(call, "invalid_ir", "a launch takes only the entry's buffers")
    primitive = fact(callee, "plan.primitive")
    if primitive == "mark":
        return [{"mark": fact(call, "plan.stage")}]
    if primitive not in ("scan", "sort"):
        grid, block = geometry_of(callee)
        return [launch("law", callee.sym_name.data, grid, buffers, [], block)]
    entries, word = call.arguments[0].type, fact(callee, "plan.word")
    assert isinstance(entries, MemRefType)
    if primitive == "scan":
        return scan_launches(buffers, word, entries.element_count() - 1)
    return sort_launches(buffers, word, entries.element_count(), fact(callee, "plan.bits"), width(entries.element_type))
