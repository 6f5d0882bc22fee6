"""The system's C compiler."""

from __future__ import annotations

import contextlib
import functools
import platform
import subprocess
from collections.abc import Callable, Iterator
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
    """`CC` (default `cc`) with the extra flags in `LOCALMATH_CFLAGS`. It is for this processor unless `portable`."""

    def __init__(self, portable: bool = False) -> None:
        compiler = compiler_in("CC", ["cc"], "C", "compiler")
        x86 = platform.machine().lower() in ("x86_64", "amd64")
        native = ("-march=native", "-mprefer-vector-width=512") if x86 else ("-mcpu=native",)
        self.command = [*compiler, *FLAGS, *(() if portable else native), *words_of("LOCALMATH_CFLAGS", "compiler")]

    @property
    def identity(self) -> str:
        """Changes whenever the same C could give other machine code."""
        return f"{identity_of(self.command)}\n{_processor()}"

    def build(self, module: ModuleOp, directory: Path, meanwhile: Callable[[bool], object]) -> None:
        """Writes law.c and law.so. While the compiler runs, `meanwhile` is told whether the law uses threads."""
        from localmath.backends.cpu.printer import CpuPrinter

        printer = CpuPrinter(module)
        (directory / "law.c").write_text(printer.print(), encoding="utf-8")
        numerics = FAST if fact(module, "plan.manifest").get("fastmath") else EXACT
        with self._compiling("the law", directory, *numerics, "-DLM_IN_PYTHON", "law.c", "-o", "law.so", "-lm"):
            meanwhile(printer.uses_threads)

    def build_pool(self, directory: Path) -> None:
        """Writes pool.so."""
        source = str(Path(__file__).absolute().parent / "pool.c")
        with self._compiling("the thread pool", directory, "-O1", "-pthread", source, "-o", "pool.so", "-lm"):
            pass

    def build_shortcut(self, directory: Path) -> None:
        """Writes shortcut.so, which finds Python's functions in the process that loads it."""
        source = str(Path(__file__).absolute().parent / "shortcut.c")
        with self._compiling("the shortcut", directory, "-O1", source, "-o", "shortcut.so", "-lm"):
            pass

    def build_wire(self, directory: Path) -> None:
        """Writes wire.so, which is given MPI's functions and so needs no header or library of MPI's."""
        source = str(Path(__file__).absolute().parent / "wire.c")
        with self._compiling("the transfers", directory, "-O2", source, "-o", "wire.so"):
            pass

    @contextlib.contextmanager
    def _compiling(self, what: str, directory: Path, *arguments: str) -> Iterator[None]:
        program, *_ = command = [*self.command, *arguments]
        try:
            process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        except OSError as error:
            raise LocalMathError("compiler", f"{program} cannot be run: {error.strerror}") from None
        with process:
            try:
                yield
                log = process.communicate()[1].decode(errors="replace")[-2000:].strip()
            finally:
                process.kill()
        if process.returncode:
            raise LocalMathError("compiler", f"{program} could not compile {what}", actual=log or process.returncode)
