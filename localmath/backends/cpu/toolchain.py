"""The system's C compiler."""

from __future__ import annotations

import functools
import platform
import subprocess
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from localmath.backends.commands import compiler_in, identity_of, words_of
from localmath.diagnostics import LocalMathError
from localmath.dialects.facts import fact

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

FLAGS = ("-O3", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing", "-shared", "-fPIC", "-pipe")
EXACT = ("-ffp-contract=off",)
# Not -ffast-math, which would flush denormals in the whole process, and lose the checks for NaN.
FAST = ("-ffp-contract=fast", "-fassociative-math", "-freciprocal-math", "-fno-signed-zeros")


@functools.cache
def _processor() -> str:
    """The first processor's model and features, which is what a native build depends on."""
    cpuinfo = Path("/proc/cpuinfo")
    if not cpuinfo.exists():
        return platform.node()
    with cpuinfo.open() as lines:
        first = iter(lines.readline, "\n")
        wanted = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU implementer", "CPU part")
        return "".join(line for line, _ in zip(first, range(64), strict=False) if line.startswith(wanted))


class Toolchain:
    """`CC` (default `cc`) with the extra flags in `LOCALMATH_CFLAGS`."""

    def __init__(self) -> None:
        compiler = compiler_in("CC", ["cc"], "C", "compiler")
        x86 = platform.machine().lower() in ("x86_64", "amd64")
        native = ("-march=native", "-mprefer-vector-width=512") if x86 else ("-mcpu=native",)
        self.command = [*compiler, *FLAGS, *native, *words_of("LOCALMATH_CFLAGS", "compiler")]

    @property
    def identity(self) -> str:
        """Changes whenever the same C could give other machine code."""
        return f"{identity_of(self.command)}\n{_processor()}"

    def build(self, module: ModuleOp, directory: Path) -> None:
        """Writes law.c and law.so."""
        from localmath.backends.cpu.printer import CpuPrinter

        source = CpuPrinter(module).print()
        (directory / "law.c").write_text(source, encoding="utf-8")
        numerics = FAST if fact(module, "plan.manifest").get("fastmath") else EXACT
        if "#pragma omp parallel" not in source:
            result = self._compile(directory, *numerics)
        elif (result := self._compile(directory, *numerics, "-fopenmp")).returncode:
            result = self._compile(directory, *numerics)
            if not result.returncode:
                warnings.warn(f"{self.command[0]} has no OpenMP, so laws run on one thread", stacklevel=2)
        if result.returncode:
            message = f"{self.command[0]} could not compile the law"
            raise LocalMathError("compiler", message, actual=result.stderr[-2000:].strip() or result.returncode)

    def _compile(self, directory: Path, *flags: str) -> subprocess.CompletedProcess[str]:
        command = [*self.command, *flags, "law.c", "-o", "law.so", "-lm"]
        try:
            return subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")
        except OSError as error:
            raise LocalMathError("compiler", f"{self.command[0]} cannot be run: {error.strerror}") from None
