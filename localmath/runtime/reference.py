"""The `reference` backend, which interprets the law and compiles nothing."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from localmath.backends.reference import CollectionState, Interpreter
from localmath.diagnostics import LocalMathError
from localmath.dialects import law
from localmath.dialects.facts import fact
from localmath.dialects.manifest import Buffer, Manifest
from localmath.float_mode import in_default_float_mode
from localmath.passes.verify import verify_law
from localmath.runtime.binding.contents import columns_of
from localmath.runtime.engine import Backend, Outcome, Values
from localmath.runtime.host_program import HostProgram
from localmath.runtime.memory.arrays import Array, contiguous_strides
from localmath.runtime.validation import Checks


class Reference(Backend):
    name = "reference"
    target = None


def interpreted_manifest(module: ModuleOp) -> Manifest:
    """The storage that the interpreter uses. What the plan owns is contiguous, and temporaries are stored."""
    verify_law(module)
    declarations, written = law.declarations(module), law.written_storage(module)
    buffers = [buffer for name in law.used_storage(module) for buffer in _buffers(declarations[name], name in written)]
    stages = [{"name": stage.label.data} for stage in law.stages_in(module)]
    return Manifest("reference", 1, 0, buffers, [], stages)


def _buffers(op: law.Declaration, written: bool) -> Iterator[Buffer]:
    name, facts = op.label.data, fact(op, "storage", {})
    if isinstance(op, law.FieldOp):
        for number, member in enumerate(law.members(op.dtype)):
            shape = [*op.shape, *member.shape]
            strides = (
                facts["strides"][number] if "strides" in facts else contiguous_strides(shape, member.dtype.itemsize)
            )
            yield Buffer(name, "field", member.dtype.name, shape, list(strides), name, number, written=written)
    elif isinstance(op, law.CollectionOp):
        groups = op.groups.size if op.groups else 1
        columns = columns_of(op.dtype, op.size, groups, op.provenance is not None, law.stored_keys(op))
        for part, (dtype, extents) in columns.items():
            strides = contiguous_strides(extents, dtype.itemsize)
            yield Buffer(name, "collection", dtype.name, list(extents), list(strides), name, part, written=written)
    else:
        for table, layout in facts["tables"].items():
            yield Buffer(name, "table", layout["dtype"], layout["shape"], layout["strides"], name, table)


class InterpretedProgram(HostProgram):
    def __init__(self, module: ModuleOp, manifest: Manifest, storage: Mapping[int, Array], latch: bool) -> None:
        parameters = law.given_parameters(module)
        super().__init__({name: np.zeros(1, op.dtype) for name, op in parameters.items()}, latch)
        self._module, self._manifest = module, manifest
        self.point_at(storage)

    def point_at(self, storage: Mapping[int, Array]) -> None:
        """`setup` must follow."""
        module, declarations = self._module, law.declarations(self._module)
        parts: dict[str, dict[Any, np.ndarray]] = {}
        for position, buffer in enumerate(self._manifest.buffers):
            parts.setdefault(buffer.name, {})[buffer.part] = storage[position].on_host()
        self._interpreter = Interpreter(module, {name: _arranged(declarations[name], parts[name]) for name in parts})

    def setup(self) -> Outcome:
        try:
            self._interpreter.setup()
        except LocalMathError as failure:
            return failure
        return "done"

    @in_default_float_mode
    def launch(self) -> Outcome:
        if self._latched:
            return "latched"
        try:
            with _interruptions() as caught:
                self._interpreter.run({name: cell[0] for name, cell in self.cells.items()}, caught.__len__)
        except LocalMathError as failure:
            self._latched = self._latch
            return failure.with_traceback(None)
        return "done"

    def checks(self, relation: str) -> Checks:
        return Checks(*self._interpreter.topology.checks.get(relation, ()))

    def profile(self, values: Values) -> tuple[Outcome, list[float]]:
        seconds = self._interpreter.seconds
        seconds.update(dict.fromkeys(seconds, 0.0))
        return self.submit(values, ()).wait(), list(seconds.values())


def _arranged(op: law.Declaration, parts: dict[Any, np.ndarray]) -> Any:
    members = [array for part, array in parts.items() if isinstance(part, int)]
    named = {part: array for part, array in parts.items() if isinstance(part, str)}
    if isinstance(op, law.CollectionOp):
        by = [named.pop(part) for part in law.stored_keys(op).columns]
        return CollectionState(members, by=by, **named)
    return members if isinstance(op, law.FieldOp) else named


@contextlib.contextmanager
def _interruptions() -> Iterator[list[int]]:
    """Holds back the first Ctrl-C, so that a repeat stops between its rounds. A second one stops it at once."""
    caught: list[int] = []
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield caught
        return

    def hold_back(number: int, frame: object) -> None:
        caught.append(number)
        signal.signal(signal.SIGINT, signal.default_int_handler)

    try:
        signal.signal(signal.SIGINT, hold_back)
        yield caught
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if caught:
            raise KeyboardInterrupt
