"""Builds a law's loops with upstream MLIR and LLVM, in place of the printer and the C compiler.

LM_BACKENDS=cpu python -m pytest -p tools.upstream tests/unit/laws
python -m tools.fuzz --backends mlir
"""

import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest import mock

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from localmath import sizes
from localmath.backends import cpu
from localmath.cli.export.c_text import filled
from localmath.dialects.manifest import OK, Manifest
from localmath.dialects.scalars import known_strides, width
from localmath.dialects.text import to_text
from localmath.runtime.cpu import engine

TO_LLVM = [
    "mlir-opt-22",
    "--expand-strided-metadata",
    "--lower-affine",
    "--arith-expand",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]
TO_NVVM = ["--expand-strided-metadata", "--lower-affine", "--arith-expand", "--memref-expand", "--convert-scf-to-cf"]
TO_NVVM += ["--convert-gpu-to-nvvm", "--convert-math-to-llvm", "--reconcile-unrealized-casts"]
TRANSLATE = ["mlir-translate-22", "--mlir-to-llvmir"]
OPTIMISE = ["opt-22", "-O2", "-mcpu=native", "-S"]
ASSEMBLE = ["llc-22", "-O1", "-mcpu=native", "-relocation-model=pic", "-filetype=obj", "-o", "loops.o"]
IS_INSTALLED = all(shutil.which(command[0]) for command in (TO_LLVM, TRANSLATE, OPTIMISE, ASSEMBLE))

STACK_BYTES = 1 << 28
"""Upstream frees a `memref.alloca` only when its function returns, even one inside a loop."""


def run(command: list[str], text: str, directory: Path | None = None) -> str:
    result = subprocess.run(command, input=text, cwd=directory, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{result.stderr[:3000]}")
    return result.stdout


class UpstreamToolchain(cpu.Toolchain):
    @property
    def identity(self) -> str:
        return f"{super().identity}\n{[TO_LLVM, OPTIMISE, ASSEMBLE]}"

    def build(self, module: ModuleOp, directory: Path, meanwhile: Callable[[bool], object]) -> None:
        text = to_text(module)
        llvm = run(TRANSLATE, run(TO_LLVM, text))
        if re.search(r"strided<\[[^\]]*-", text) or sizes.STRIDE in text:
            llvm = llvm.replace(" nuw", "")  # MLIR 22 puts it on every address, which a negative stride belies
        run(ASSEMBLE, run(OPTIMISE, re.sub(r"@lm_(setup|run)\b", r"@loops_\1", llvm)), directory)
        linking = ["-O1", "-DLM_IN_PYTHON", "loops.o", "-xc", "-", "-o", "law.so", "-lm"]
        run([*self.command, *linking], "\n".join(_entries(module)), directory)


def _entries(module: ModuleOp) -> Iterator[str]:
    """The functions that the runtime calls. They give each buffer to the loops as a memref's descriptor."""
    yield f"#define LM_USES_THREADS 0\n#define LM_STACK_BYTES {STACK_BYTES}ll"
    yield "typedef long long i64; typedef unsigned long long u64;"
    for name in ("target", "float_mode", "stack", "host"):
        yield (Path(cpu.__file__).parent / f"{name}.h").read_text(encoding="utf-8")
    manifest = Manifest.of(module)
    roles = [buffer.role for buffer in manifest.buffers]
    status = roles.index("status")
    symbols = {name: f"((i64 *)buffers[{roles.index('extents')}])[{k}]" for k, name in enumerate(manifest.extents)}
    yield filled("sizes.h", "", type="i64", prefix="lm_", quotient="a / b - (a % b < 0)")

    def spelled(size: int | str, unit: int = 1) -> str:
        return sizes.spelled(sizes.of_plain(size) // unit, symbols, "lm_")

    entry = next(op for op in module.ops if isinstance(op, func.FuncOp) and op.sym_name.data == "lm_run")
    words = []
    for position, (type_, buffer) in enumerate(zip(entry.function_type.inputs, manifest.buffers, strict=True)):
        unit = width(type_.element_type) // 8
        words += [*[f"(i64)buffers[{position}]"] * 2, 0]
        words += [spelled(buffer.shape[k]) if n < 0 else n for k, n in enumerate(type_.get_shape())]
        words += [spelled(buffer.strides[k], unit) if n is None else n for k, n in enumerate(known_strides(type_))]
    for name in ("setup", "run"):
        yield f"""
void loops_{name}({", ".join(["i64"] * len(words))});
static void {name}_part(const void *context, i64 part) {{
  void **const buffers = ((const lm_arguments *)context)->buffers;
  loops_{name}({", ".join(map(str, words))});
}}
LM_ON_OWN_STACK({name}_on_stack, {name}_part)
static i64 {name}_steps(lm_execution *execution) {{
  {name}_on_stack(execution->arguments, 0);
  return ((i64 *)execution->arguments->buffers[{status}])[{OK}];
}}
i64 lm_{name}(const lm_arguments *arguments) {{ return lm_execute({name}_steps, arguments); }}"""


def through_upstream() -> AbstractContextManager[Any]:
    """Laws that are prepared for the CPU meanwhile are built by upstream. Their parts run one after another."""
    return mock.patch.object(engine, "Toolchain", UpstreamToolchain)


def pytest_configure() -> None:
    through_upstream().__enter__()
