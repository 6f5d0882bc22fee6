"""`lm.Precompiled`: the `cpu` backend, with code that a package ships, so that its users need no C compiler.

Its folder has `THREADS/KEY/` for each compiled law, and `support/KEY/` for the pool of threads and the shortcut.
"""

from __future__ import annotations

import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from xdsl.dialects.builtin import ModuleOp

from localmath.backends.cpu import Toolchain
from localmath.diagnostics import LocalMathError
from localmath.dialects.manifest import Manifest
from localmath.frontend.errors import brief, refusal
from localmath.runtime import cache
from localmath.runtime.cpu import pool, shortcut
from localmath.runtime.cpu.affinity import default_threads
from localmath.runtime.cpu.engine import CpuEngine
from localmath.runtime.options import flag_option


@dataclass(frozen=True)
class Precompiled:
    """A backend, accepted wherever "cpu" is. It looks in `folder` for a law's code, and only then compiles as usual.

    With `build`, what is missing is compiled into the folder instead, for any processor of this machine's kind.
    """

    folder: str | os.PathLike[str]
    build: bool = False
    name: ClassVar[str] = "cpu"

    def __post_init__(self) -> None:
        if not isinstance(self.folder, str | os.PathLike):
            raise refusal("option", "this is not a folder", expected="a path", actual=brief(self.folder))
        object.__setattr__(self, "folder", Path(self.folder).absolute())
        flag_option("build", self.build)


class PrecompiledEngine(CpuEngine):
    def __init__(self, options: Precompiled) -> None:
        self._folder, self._builds = Path(options.folder), options.build

    def threads(self, requested: int | None) -> int:
        """By default the most that were shipped and can be kept busy."""
        shipped = sorted(int(path.name) for path in self._folder.glob("*") if path.name.isdecimal())
        if requested or self._builds or not shipped:
            return super().threads(requested)
        return max((count for count in shipped if count <= default_threads()), default=shipped[0])

    def caches(self, threads: int) -> dict[str, int]:
        """Shipped code has one key on every machine."""
        return {}

    def entry(
        self, parts: Sequence[str], threads: int, build: Callable[[Path], None]
    ) -> tuple[Path, Callable[[Manifest], Manifest]] | None:
        """The folder of the code that `parts` identify, and what moves its failures to where the sources are now."""
        directory = self._found(str(threads), parts, build)
        support = directory and self._found("support", [], self._build_support)
        if not directory or not support:
            return None
        pool.adopt(support)
        shortcut.adopt(support)
        return directory, lambda manifest: _moved(manifest, (directory / "root").read_text(), str(self._folder.parent))

    def _found(self, group: str, parts: Sequence[str], build: Callable[[Path], None]) -> Path | None:
        directory = self._folder / group / cache.key_of([sys.platform, platform.machine(), *parts])
        if self._builds and not cache.is_intact(directory):
            try:
                with tempfile.TemporaryDirectory(prefix="localmath-") as scratch:
                    build(draft := Path(scratch))
                    (draft / "root").write_text(str(self._folder.parent))
                    cache.seal(draft, directory.name)
                    shutil.rmtree(directory, ignore_errors=True)
                    directory.mkdir(parents=True)
                    for file in draft.iterdir():
                        shutil.copyfile(file, directory / file.name)
            except OSError as error:
                raise LocalMathError("cache", f"compiled code cannot be written to {self._folder}: {error}") from None
        return directory if cache.is_intact(directory) else None

    def build(self, module: ModuleOp, directory: Path) -> None:
        if self._builds:
            Toolchain(portable=True).build(module, directory, lambda uses_threads: None)
        else:
            super().build(module, directory)

    @staticmethod
    def _build_support(directory: Path) -> None:
        Toolchain(portable=True).build_pool(directory)
        Toolchain(portable=True).build_shortcut(directory)


def _moved(manifest: Manifest, old: str, new: str) -> Manifest:
    def place(known: dict[str, Any]) -> dict[str, Any]:
        file = known["file"]
        return known | {"file": new + file.removeprefix(old)} if file.startswith(old + os.sep) else known

    return replace(manifest, failures=[replace(each, places=[*map(place, each.places)]) for each in manifest.failures])
