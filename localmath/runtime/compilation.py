"""Lowering a bound law, compiling it through the cache, and loading the code."""

from __future__ import annotations

import dataclasses
import json
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from localmath.dialects.levels import is_scheduled
from localmath.dialects.manifest import Manifest
from localmath.dialects.text import to_text
from localmath.dialects.verification import verify_all
from localmath.float_mode import in_default_float_mode
from localmath.frontend import Law
from localmath.frontend.errors import refusal
from localmath.runtime import cache
from localmath.runtime.cpu.precompiled import PrecompiledEngine
from localmath.runtime.engine import Backend, Engine, Program
from localmath.runtime.lowering import Observer, lower, printing
from localmath.runtime.memory.arrays import Array
from localmath.runtime.printing import with_printing


@dataclass(frozen=True, eq=False)
class Compilation:
    """All that decides a plan's code. It holds no array."""

    law: Law
    module: ModuleOp
    engine: Backend
    threads: int
    fastmath: bool
    tuning: dict[str, int]
    domain_passes: list[dict[str, Any]]
    specialized: str | None = None
    """Why a law with extents is compiled for their values."""

    @property
    def source(self) -> ModuleOp:
        """What the passes start from. Of a law that came lowered, `module` has only the declarations."""
        return self.law.module if self.law.is_lowered else self.module

    @cached_property
    def _fitted(self) -> dict[str, int]:
        """The tuning, with the machine's caches unless it or a schedule has others."""
        is_settled = "cache" in self.tuning or is_scheduled(self.source)
        return self.tuning if is_settled else self.engine.caches(self.threads) | self.tuning

    @in_default_float_mode
    def lowered(self, observe: Observer | None = None) -> tuple[ModuleOp, list[dict[str, Any]]]:
        """A copy of the module at the loop level, and the time of each pass."""
        assert self.engine.target is not None
        module = self.source.clone()
        times = lower(module, self.engine.target, self.threads, self.fastmath, self._fitted, observe)
        if self.law.is_lowered:
            from localmath.passes.verify.manifest import verify_manifest

            verify_manifest(module, self.module)
        return module, times

    @cached_property
    @in_default_float_mode
    def manifest(self) -> Manifest:
        """Found without compiling."""
        if self.engine.target is None:
            from localmath.runtime.reference import interpreted_manifest

            return interpreted_manifest(self.module)
        return Manifest.of(self.lowered()[0])

    def require_lowerable(self) -> None:
        """Raises what the passes do, unless the cache shows that they would not. Their result is kept for the build."""
        assert isinstance(self.engine, Engine)
        if not self._shipped and not cache.holds(self._identity):
            self.__dict__["_kept"] = self._checked()

    @cached_property
    def _identity(self) -> list[str]:
        assert isinstance(self.engine, Engine)
        return [to_text(self.source), self._options, self.engine.identity()]

    @property
    def _options(self) -> str:
        return json.dumps([self.engine.name, self.threads, self.fastmath, self._fitted], sort_keys=True)

    @cached_property
    def _shipped(self) -> tuple[Path, Callable[[Manifest], Manifest]] | None:
        """Its key has no locations, since a package's files move."""
        if not isinstance(self.engine, PrecompiledEngine):
            return None
        parts = [to_text(self.source, locations=False), self._options]
        return self.engine.entry(parts, self.threads, partial(self._build, self.engine))

    def _checked(self) -> tuple[ModuleOp, list[dict[str, Any]]]:
        verifying = os.environ.get("LOCALMATH_VERIFY", "0") not in ("", "0")
        return self.lowered((lambda name, module: verify_all(module)) if verifying else None)

    def levels(self) -> dict[str, str]:
        """The IR as text: as it was bound, and after each pass."""
        texts = {"bound": to_text(self.source)}
        if self.engine.target is not None:
            self.lowered(lambda name, module: texts.update({name: to_text(module)}))
        return texts

    def load(
        self, buffers_for: Callable[[Manifest], Mapping[int, Array]], latch: bool, extents: Mapping[str, int]
    ) -> tuple[Program, dict[str, Any]]:
        """The program, on the storage that `buffers_for` gives, and a report on where its code came from."""
        try:
            if isinstance(self.engine, Engine):
                engine, code, manifest, report = self.code()
                manifest = manifest.at(extents)
                storage = buffers_for(manifest)
                return with_printing(engine.start(code, manifest, storage, latch), engine, manifest, storage), report
            from localmath.runtime.reference import InterpretedProgram

            program = InterpretedProgram(self.module, self.manifest, storage := buffers_for(self.manifest), latch)
            return with_printing(program, self.engine, self.manifest, storage), _nothing_compiled()
        except MemoryError as error:
            raise refusal("memory", "the plan does not fit in memory", actual=str(error) or None) from None

    def code(self) -> tuple[Engine, Any, Manifest, dict[str, Any]]:
        """The engine, the code that it has loaded, its manifest, and a report on where it came from."""
        engine = self.engine
        assert isinstance(engine, Engine)

        def read(directory: Path) -> tuple[Any, Manifest, dict[str, Any]]:
            report = json.loads((directory / "report.json").read_bytes())
            manifest = Manifest.from_data(json.loads((directory / "manifest.json").read_bytes()))
            return engine.load(directory), manifest, report

        if self._shipped:
            directory, moved = self._shipped
            code, manifest, report = read(directory)
            entry = cache.Entry((code, moved(manifest), report), directory.name, True, directory)
        else:
            entry = cache.cached(self._identity, partial(self._build, engine), read)
        (code, manifest, report), folder = entry.value, entry.directory
        report["artefacts"] = {name: folder and str(folder / name) for name in report["artefacts"]}
        report["cache"] = {"hit": entry.hit, "key": entry.key, "directory": folder and str(folder)}
        return engine, code, manifest, report | ({"passes": [], "compiler_seconds": 0.0} if entry.hit else {})

    def _build(self, engine: Engine, directory: Path) -> None:
        module, passes = self.__dict__.pop("_kept", None) or self._checked()
        start = time.perf_counter()
        with printing(self.law):
            engine.build(module, directory)
        seconds = time.perf_counter() - start
        (directory / "manifest.json").write_text(json.dumps(dataclasses.asdict(Manifest.of(module))))
        report = {
            "pipeline": [step["name"] for step in passes],
            "passes": passes,
            "compiler_seconds": seconds,
            "artefacts": sorted(path.name for path in directory.iterdir()),
        }
        (directory / "report.json").write_text(json.dumps(report))

    def summary(self) -> str:
        threads = f", threads={self.threads}" if self.engine.target == "cpu" else ""
        return f"{self.law!r}, backend={self.engine.name!r}{threads}{', fastmath=True' * self.fastmath}"


def _nothing_compiled() -> dict[str, Any]:
    unused = {"hit": False, "key": None, "directory": None}
    return {"pipeline": [], "passes": [], "compiler_seconds": 0.0, "artefacts": {}, "cache": unused}
