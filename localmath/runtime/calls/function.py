"""Calling a law: by the shortcut if the call is like an earlier one, and else by checking it and finding a frame."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from localmath.float_mode import in_default_float_mode
from localmath.frontend import Law
from localmath.frontend.errors import refusal
from localmath.frontend.trace.dispatch import dispatched
from localmath.frontend.trace.watches import watching
from localmath.runtime.binding.bind import bind_unverified
from localmath.runtime.binding.kinds import Binding
from localmath.runtime.calls.codes import Codes
from localmath.runtime.calls.devices import placement
from localmath.runtime.calls.frames import Entry, Frame, Pool, make_room, results_of, workspace_limit
from localmath.runtime.calls.keywords import Keywords
from localmath.runtime.complex_parameters import ComplexParameters
from localmath.runtime.cpu.engine import CpuProgram
from localmath.runtime.cpu.shortcut import DONE, decline, shortcut
from localmath.runtime.engine import Values
from localmath.runtime.memory.arrays import HOST
from localmath.runtime.plan import Plan, check_options, plan
from localmath.runtime.receipts import error_of, raise_first

Results = dict[str, Any] | None


@dispatched
def function_of(law: Law) -> Callable[[tuple[Any, ...], dict[str, Any]], Results]:
    return watching(law.watches, ComplexParameters(law).before(Function(law).call))


class Function:
    """The code and the frames of one law."""

    def __init__(self, law: Law) -> None:
        check_options(**law.options)
        self._law, self._backend, self._pool = law, law.options.get("backend"), Pool()
        self._keywords, self._codes = Keywords(law), Codes(law)
        self._idle = self._pool.idle
        self._shortcut: Callable[[list[Entry], dict[str, Any]], Any] = decline

    def call(self, positional: tuple[Any, ...], given: dict[str, Any]) -> Results:
        if positional or not (answer := self._shortcut(self._idle, given)):
            return self._check_and_run(positional, given)
        if answer != DONE:
            self._fail(answer[1])
        return None

    def _fail(self, frame: Frame) -> None:
        assert isinstance(frame.program, CpuProgram)
        try:
            raise_first([error_of(frame.program.stopped())])
        finally:
            self._pool.give(frame)

    @in_default_float_mode
    def _check_and_run(self, positional: tuple[Any, ...], given: dict[str, Any]) -> Results:
        wanted, values, stated = self._keywords.sort(positional, given)
        if self._keywords.is_settled or getattr(self._backend, "name", self._backend) == "reference":
            return self._prepare_and_run(given, wanted, values, stated)
        arguments = self._codes.check(wanted, stated)
        backend, stream = placement(self._law, self._backend, bindings := self._codes.by_descriptor(arguments))
        arguments.backend = None if backend is self._backend else backend

        if (frame := self._pool.take(arguments.key)) is None:
            with self._keywords.blaming(given):
                frame = Frame(arguments.key, *self._codes.find(arguments))
        is_new = frame.program is None
        room = workspace_limit() if is_new else 0
        try:
            outcome, results = frame.execute(bindings, values, stream)
            if frame.remember(given, self._keywords.rules(stated)):
                self._shortcut = shortcut().call
        except MemoryError as error:
            raise refusal("memory", "the call does not fit in memory", actual=str(error) or None) from None
        finally:
            if frame.is_at_rest and (not is_new or make_room(frame, room)):
                self._pool.give(frame)
        raise_first([error_of(outcome)])
        return results or None

    def _prepare_and_run(
        self, given: Mapping[str, Any], wanted: Mapping[str, Any], values: Values, stated: Mapping[str, Any]
    ) -> Results:
        with self._keywords.blaming(given):
            bound = bind_unverified(self._law, wanted, stated)
            planned = plan(bound, placement(self._law, self._backend, bound.bindings)[0])
            unheld = {key: _unheld(binding) for key, binding in bound.bindings.items()}
            prepared = Plan(planned.bound.holding(unheld, planned.bound.extents), planned.compilation).prepare()
        prepared.run(**values)
        return results_of(planned.bound, prepared._storage) or None


def _unheld(binding: Binding) -> Binding:
    """The interpreter lasts until a collection of garbage, so it gets host arrays that only the call keeps alive."""
    bare = {part: replace(a, keep=None, loan=None) for part, a in binding.borrowed.items() if a.device == HOST}
    return replace(binding, borrowed=binding.borrowed | bare)
