"""The engine of the `cpu` backend."""

from __future__ import annotations

import ctypes
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from localmath.backends.cpu import Arguments, Library, Poll, Toolchain
from localmath.dialects.manifest import FAILURE, INTERRUPTED, OK, Manifest
from localmath.runtime.background import stopped
from localmath.runtime.cache import load_copy
from localmath.runtime.cpu.affinity import default_threads
from localmath.runtime.cpu.caches import caches_for
from localmath.runtime.cpu.pool import thread_pool, touch
from localmath.runtime.cpu.shortcut import pattern, scalar_pattern, shortcut
from localmath.runtime.engine import Engine, Outcome, Program, Ticket, Values, failure_in
from localmath.runtime.host_program import HostProgram
from localmath.runtime.memory.arrays import Array
from localmath.runtime.parameters import Rule
from localmath.runtime.validation import Checks, checks_in

_WORTH_SPREADING = 4 << 20


class CpuEngine(Engine):
    name = "cpu"
    target = "cpu"

    def threads(self, requested: int | None) -> int:
        return requested or default_threads()

    def caches(self, threads: int) -> dict[str, int]:
        return caches_for(threads)

    def spread(self, array: Array, rank: int, threads: int) -> None:
        if threads > 1 and array.size * array.dtype.itemsize >= _WORTH_SPREADING:
            touch(*array.planes(rank), threads)

    def identity(self) -> str:
        return Toolchain().identity

    def build(self, module: ModuleOp, directory: Path) -> None:
        Toolchain().build(module, directory, _build_support)

    def load(self, directory: Path) -> Library:
        return load_copy(directory, Library)

    def start(self, code: Library, manifest: Manifest, storage: Mapping[int, Array], latch: bool) -> Program:
        return CpuProgram(code, manifest, storage, latch)


def _build_support(uses_threads: bool) -> None:
    if uses_threads:
        thread_pool()
    shortcut()


class CpuProgram(HostProgram):
    def __init__(self, library: Library, manifest: Manifest, storage: Mapping[int, Array], latch: bool) -> None:
        self._library, self._manifest = library, manifest
        self._arrays, parameters = dict(storage), {}
        workspace = Array.zeros(manifest.workspace)
        for position, buffer in enumerate(manifest.buffers):
            if buffer.role == "workspace":
                self._arrays[position] = workspace.view(
                    buffer.offset, np.dtype(buffer.dtype), buffer.shape, buffer.strides
                )
            elif buffer.role == "parameter":
                cell = parameters[str(buffer.owner)] = np.zeros(1, buffer.dtype)
                self._arrays[position] = Array.of(cell)
            elif buffer.role == "extents":
                self._arrays[position] = Array.of(np.array(manifest.values, np.int64))
            elif buffer.role == "status":
                status = np.zeros(buffer.shape, np.int64)
                self._arrays[position], self._status = Array.of(status), status.data
        super().__init__(parameters, latch)

        self._interruptions: list[BaseException] = []
        polls = _polls(self._interruptions)
        next(polls)
        pointers = [self._arrays[position].pointer for position in range(len(manifest.buffers))]
        self._arguments = Arguments((ctypes.c_void_p * len(pointers))(*pointers), Poll(polls.__next__), None)
        if library.uses_threads:
            self._arguments.pool = library.pool = library.pool or thread_pool()
        if library.stack_bytes:
            self._stacks = Array.zeros(manifest.threads * library.stack_bytes)
            self._arguments.stacks = self._stacks.pointer
        self._reference, self._run = ctypes.byref(self._arguments), library.run

    def setup(self) -> Outcome:
        self._status[OK] = 1
        return "done" if self._library.setup(self._reference) else failure_in(self._manifest, self._status)

    def point_at(self, storage: Mapping[int, Array]) -> None:
        self._arrays.update(storage)
        for position, array in storage.items():
            self._arguments.buffers[position] = array.pointer

    def launch(self) -> Outcome:
        if self._latched:
            return "latched"
        self._status[OK] = 1
        return "done" if self._run(self._reference) else self.stopped()

    def work(self, values: Values, after: Sequence[Ticket], stop: ctypes.c_int | None) -> Ticket:
        """`submit`, on a thread that no signal can stop, but a word can."""
        try:
            self._arguments.stop = None if stop is None else ctypes.addressof(stop)
            return self.submit(values, after)
        finally:
            self._arguments.stop = None

    def checks(self, relation: str) -> Checks:
        return checks_in(self._manifest, self._status, relation)

    def pattern(self, rules: Iterable[Rule], arrays: Sequence[bytes] = (), generation: int = 0) -> bytes:
        """For the shortcut. `generation` is the address of a word that each execution advances."""
        run, buffers = (ctypes.cast(each, ctypes.c_void_p).value or 0 for each in (self._run, self._arguments.buffers))
        head = run, ctypes.addressof(self._arguments), buffers, np.asarray(self._status)[OK:].ctypes.data, generation
        cells = {name: array.ctypes.data for name, array in self._parameters.items()}
        return pattern(head, [scalar_pattern(rule, cells.get(rule.name)) for rule in rules], arrays)

    def stopped(self) -> Outcome:
        """Why the code has just stopped early."""
        if self._status[FAILURE] == INTERRUPTED:
            if not self._interruptions:
                return stopped()
            interruption = self._interruptions[0]
            self._interruptions.clear()
            raise interruption
        self._latched = self._latch
        return self._failure()

    def _failure(self) -> Outcome:
        return failure_in(self._manifest, self._status)

    def profile(self, values: Values) -> tuple[Outcome, list[float]]:
        seconds = (ctypes.c_double * len(self._manifest.stages))()
        self._arguments.seconds = seconds
        try:
            return self.submit(values, ()).wait(), list(seconds)
        finally:
            self._arguments.seconds = None


def _polls(caught: list[BaseException]) -> Generator[int, None, None]:
    """Resuming this runs Python's signal handlers inside a `try`. From a plain callback, ctypes drops their error."""
    while True:
        try:
            while True:
                yield len(caught)
        except GeneratorExit:
            return
        except BaseException as interruption:
            caught.append(interruption)
