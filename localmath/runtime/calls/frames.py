"""Frames: loaded code with its workspace, for one set of extents. A law keeps those that no call is using."""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from localmath.frontend import Descriptor, Field
from localmath.runtime import cache
from localmath.runtime.background import LENT, wait_for_memory
from localmath.runtime.binding.bind import Bound
from localmath.runtime.binding.kinds import Binding
from localmath.runtime.calls.codes import Code
from localmath.runtime.cpu.engine import CpuProgram
from localmath.runtime.cpu.shortcut import NO_PATTERN, array_pattern
from localmath.runtime.engine import Outcome, Program, Values
from localmath.runtime.memory.arrays import HOST, Array
from localmath.runtime.parameters import Rule
from localmath.runtime.printing import with_printing
from localmath.runtime.receipts import error_of, raise_first
from localmath.runtime.storage import Storage, place

MOST_FRAMES = 32
"""For each law."""

_numbers = itertools.count()


class Frame:
    """One call at a time uses it. Between calls it holds none of the caller's arrays."""

    def __init__(self, key: Hashable, code: Code, extents: Mapping[str, int]) -> None:
        self.key, self.code, self.extents, self.number = key, code, extents, next(_numbers)
        self.engine, self.manifest = code.engine.apart(), code.manifest.at(extents)
        self.program: Program | None = None
        self.is_at_rest = False
        """Whether it has a program, and its last call ran to an end or never began."""
        self.pattern = NO_PATTERN
        self._named_by_pattern: list[object] = []
        self._generation: Array | None = None
        self._buffers: dict[int, Array] = {}

    def execute(
        self, bindings: Mapping[Descriptor, Binding], values: Values, stream: int | None
    ) -> tuple[Outcome, dict[str, Any]]:
        """Run and wait. Also gives `results_of`."""
        bound = self.code.bound.holding(bindings, self.extents)
        if LENT:
            wait_for_memory([array.span for binding in bindings.values() for array in binding.borrowed.values()])
        with self.engine.on_stream(stream):
            copies = self._copy_to_device(bound)
            storage = Storage(bound, self.engine, self.manifest)
            storage.acquire()
            self.pattern, self.is_at_rest = NO_PATTERN, False
            program = self._point_at(storage.buffers)
            outcome = program.submit(values, ()).wait()
            for original, copy in copies:
                np.copyto(original.on_host(), self.engine.download(copy))
            # What stands in for an empty array stays, since the shortcut would use it again.
            self._buffers |= {
                position: array if 0 in array.shape else replace(array, keep=None, loan=None)
                for position, array in storage.buffers.items()
                if self._buffers[position] is array
            }
            program.point_at(self._buffers)
            self.is_at_rest = True
            return outcome, results_of(bound, storage) if outcome == "done" else {}

    def _copy_to_device(self, bound: Bound) -> list[tuple[Array, Array]]:
        """Rebinds the fields that are on the host while the code is not. Gives those to copy back, and their copies."""
        pairs = []
        for name in bound.used if self.engine.device != HOST else ():
            field = bound.law.descriptors.get(name)
            arrays = bound.bindings[field].borrowed if isinstance(field, Field) and field in bound.bindings else {}
            for part, array in list(arrays.items()):
                if array.device == HOST and array.size:
                    arrays[part] = place(self.engine, array.dtype, array.shape, array.strides)
                    self.engine.upload(arrays[part], array.on_host())
                    pairs += [(array, arrays[part])] * (name in bound.written)
        return pairs

    def _point_at(self, buffers: Mapping[int, Array]) -> Program:
        """Every table has the frame's own generation, which each call advances, so that the code reads it anew."""
        generations = [position for position in buffers if self.manifest.buffers[position].part == "generation"]
        self._buffers = dict(buffers)
        if generations:
            slots = max(buffers[position].size for position in generations)
            self._generation = cell = self._generation or place(self.engine, np.uint64, (slots,))
            self.engine.upload(cell, self.engine.download(cell) + 1)
            self._buffers |= dict.fromkeys(generations, cell)
        if self.program is None:
            started = self.engine.start(self.code.loaded, self.manifest, self._buffers, False)
            self.program = with_printing(started, self.engine, self.manifest, self._buffers)
            raise_first([error_of(self.program.setup())])
        self.program.point_at(self._buffers)
        return self.program

    def remember(self, arguments: Mapping[str, Any], rules: list[Rule]) -> bool:
        """Let the shortcut take calls like the one just made, if that had only plain arrays and scalars."""
        scalars = {rule.name for rule in rules}
        arrays = {name: value for name, value in arguments.items() if name not in scalars}
        members: dict[str | None, list[tuple[int, int, int]]] = {name: [] for name in arrays}
        if not isinstance(self.program, CpuProgram) or any(type(array) is not np.ndarray for array in arrays.values()):
            return False
        for position, array in self._buffers.items():
            buffer = self.manifest.buffers[position]
            if buffer.owner not in arrays or buffer.role == "collection":
                return False
            if array is not self._generation and 0 not in array.shape:
                whole = Array.of(arrays[buffer.owner])
                if not whole.span[0] <= array.pointer < whole.span[1]:  # it stood in for the argument
                    return False
                alignment = array.dtype.itemsize if array.aligned else 1
                members[buffer.owner].append((position, array.pointer - whole.pointer, alignment))
        # The names of a structured type can be assigned to, so the pattern compares with a copy.
        dtypes = [_copy_of(array.dtype) for array in arrays.values()]
        patterns = [
            array_pattern(name, dtype, array, name in self.code.bound.written, members[name])
            for (name, array), dtype in zip(arrays.items(), dtypes, strict=True)
        ]
        self._named_by_pattern = [*arrays, *dtypes, *rules]
        self.pattern = self.program.pattern(rules, patterns, self._generation.pointer if self._generation else 0)
        return True


def _copy_of(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.names is None else dtype.newbyteorder("|")


def results_of(bound: Bound, storage: Storage) -> dict[str, Any]:
    """A host copy of what the law has written in storage that is not the caller's."""
    owned = (held for held in storage.held.values() if held.binding.kind == "owned")
    return {held.name: storage.copy(held) for held in owned if held.name in bound.written}


Entry = tuple[bytes, Frame]
_pools: weakref.WeakValueDictionary[int, Pool] = weakref.WeakValueDictionary()


class Pool:
    """A law's idle frames, the latest used first.

    Whoever removes an entry from the list has its frame. That is one step, so threads, signals and forks need no lock.
    """

    def __init__(self) -> None:
        self.idle: list[Entry] = []
        _pools[next(_numbers)] = self

    def take(self, key: Hashable) -> Frame | None:
        return next((entry[1] for entry in self.idle.copy() if entry[1].key == key and self.remove(entry)), None)

    def give(self, frame: Frame) -> None:
        self.idle.insert(0, (frame.pattern, frame))
        del self.idle[MOST_FRAMES:]

    def remove(self, entry: Entry) -> bool:
        with contextlib.suppress(ValueError):
            self.idle.remove(entry)
            return True
        return False


def workspace_limit() -> int:
    """The bytes that all laws' idle frames may hold together."""
    return cache.megabytes("LOCALMATH_WORKSPACE_MB", 1024)


def make_room(frame: Frame, limit: int) -> bool:
    """Free any law's oldest frames until a new one fits. False if it never would."""
    room = limit - frame.manifest.workspace
    if 0 <= room < limit:
        pools = filter(None, (reference() for reference in _pools.valuerefs()))
        kept = [(entry[1], entry, pool) for pool in pools for entry in pool.idle.copy() if entry[1].manifest.workspace]
        for other, entry, pool in sorted(kept, key=lambda each: -each[0].number):
            room -= other.manifest.workspace
            if room < 0:
                pool.remove(entry)
    return frame.manifest.workspace <= limit
