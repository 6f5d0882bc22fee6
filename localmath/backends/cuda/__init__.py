"""The CUDA target: CUDA C from the one printer, PTX from NVRTC, and the list of launches that runs it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from localmath.backends.cuda.launches import kernel_launches, launch_list
from localmath.backends.cuda.primitives import source_of
from localmath.dialects.facts import fact

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

__all__ = ["emit_cuda", "emit_ptx", "law_source", "launch_list"]


def law_source(module: ModuleOp, lines: bool = False) -> str:
    """The law's own kernels. With `lines`, #line directives tie each statement to the user's source."""
    from localmath.backends.cuda.printer import CudaPrinter

    return CudaPrinter(module, lines).print()


def emit_cuda(module: ModuleOp, lines: bool = False) -> str:
    """Self-contained CUDA C for a module at the loop level: every kernel that its launch list names."""
    steps = [step for entry in launch_list(module).values() for step in entry]
    units = sorted({launch["unit"] for launch in kernel_launches(steps)} - {"law"})
    return source_of(*units) + law_source(module, lines)


def emit_ptx(module: ModuleOp, architecture: str = "sm_80") -> str:
    """Needs the `cuda` extra, but no GPU."""
    from localmath.backends.cuda.nvrtc import compile_to_ptx

    source = emit_cuda(module, lines=True)
    return compile_to_ptx(source, architecture, fact(module, "plan.manifest").get("fastmath", False))
