"""A law loaded on a CUDA device. Gates, counts, dependencies and the latch are all decided there."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from localmath import sizes
from localmath.backends.cuda.primitives import Step
from localmath.diagnostics import LocalMathError
from localmath.dialects.manifest import Buffer, Manifest
from localmath.runtime.cuda.drivers import Driver, Launch, Replay, words_of
from localmath.runtime.cuda.graphs import Loop, Part, Scheduler
from localmath.runtime.cuda.interruptions import Brake, Interruption
from localmath.runtime.cuda.options import chosen
from localmath.runtime.cuda.tickets import ADMITTED, BY_DEPENDENCY, CudaTicket, Report, Reports
from localmath.runtime.engine import Finished, Outcome, Program, Ticket, Values
from localmath.runtime.memory.arrays import Array, span_of
from localmath.runtime.validation import Checks, checks_in

# As in control.cuh.
_CONTROL_BYTES = 16
_STORED_AT_ONCE = 8


class ControlKernel:
    """A kernel of control.cuh, on one thread, with other arguments at each call."""

    def __init__(self, driver: Driver, name: str, count: int) -> None:
        self.words = words_of(*[0] * count)
        self.replay = driver.launcher(Launch(driver.unit("control"), name, 1, 1, self.words))

    def __call__(self, *arguments: int) -> None:
        self.words[:] = list(arguments)
        self.replay()


class CudaProgram(Program):
    """Made inside `with driver:`."""

    def __init__(
        self,
        driver: Driver,
        module: object,
        entries: Mapping[str, list[Step]],
        manifest: Manifest,
        storage: Mapping[int, Array],
        latch: bool,
    ) -> None:
        # First, so that it is freed first: that waits for the stream, before any borrowed array is let go.
        self.control = driver.allocate(_CONTROL_BYTES)
        self.driver, self.module, self.entries, self.manifest, self.latch = driver, module, entries, manifest, latch
        self.parameters = [buffer.owner or "" for buffer in manifest.buffers if buffer.role == "parameter"]
        self.stored: dict[int, list[int]] = {}
        self.parameter_words = driver.allocate(8 * (len(self.parameters) + _STORED_AT_ONCE))
        self.buffers = list(self._buffers(storage))
        self.status = next(
            array.pointer
            for array, buffer in zip(self.buffers, manifest.buffers, strict=True)
            if buffer.role == "status"
        )
        self.reports, self.word_read = Reports(driver), driver.allocate_pinned(1)

        self.begin, self.end = ControlKernel(driver, "lm_begin", 3), ControlKernel(driver, "lm_end", 4)
        self.require = ControlKernel(driver, "lm_require", 3)
        self.store = ControlKernel(driver, "lm_store", 1 + _STORED_AT_ONCE)
        self.store_success = ControlKernel(driver, "lm_store_success", 2)
        self.interrupt = ControlKernel(driver, "lm_interrupt", 2)
        self._store_extents()
        self.brake: Brake | None = None
        self.counters: list[Array] = []
        self.parts = self._parts("run")
        self.loops = any(isinstance(part, Loop) for part in self.parts)
        self.interruption = Interruption()
        self.has_begun = False
        """Whether the last execution came to its end, which begins the next."""

    def _buffers(self, storage: Mapping[int, Array]) -> Iterator[Array]:
        # Apart, a sanitizer sees a kernel that strays from one workspace buffer into the next.
        shared = chosen("LOCALMATH_CUDA_WORKSPACE", "shared", "apart") == "shared"
        workspace = self.driver.allocate(self.manifest.workspace if shared else 0)
        for position, buffer in enumerate(self.manifest.buffers):
            layout = (np.dtype(buffer.dtype), buffer.shape, buffer.strides)
            if buffer.role == "parameter":
                yield self.parameter_words.view(8 * self.parameters.index(buffer.owner or ""), *layout)
            elif buffer.role == "workspace" and shared:
                yield workspace.view(buffer.offset, *layout)
            elif buffer.role == "extents":
                yield self.driver.allocate(8 * (len(self.manifest.values) + _STORED_AT_ONCE))
            elif buffer.role in ("workspace", "status"):
                yield self.driver.allocate(_bytes_of(buffer))
            else:
                yield storage[position]

    def _store_extents(self) -> None:
        values = self.manifest.values
        for array, buffer in zip(self.buffers, self.manifest.buffers, strict=True):
            for start in range(0, len(values), _STORED_AT_ONCE) if buffer.role == "extents" else ():
                group = (values[start:] + [0] * _STORED_AT_ONCE)[:_STORED_AT_ONCE]
                self.store(array.pointer + 8 * start, *(value % 2**64 for value in group))

    def _parts(self, entry: str) -> list[Part]:
        if self.driver.has_loops and entry == "run":
            # Not every GPU and mode of a driver has loops, and only its refusal says so.
            with contextlib.suppress(LocalMathError):
                condition = functools.partial(self._condition, itertools.count())
                return Scheduler(self.driver, self._resolve, condition).parts(self.entries[entry])
        return Scheduler(self.driver, self._resolve, None).parts(self.entries[entry])

    def _condition(self, numbers: Iterator[int], loop: Loop) -> tuple[Launch, Launch]:
        driver, watched = self.driver, -1 if loop.lead is None else loop.word
        if self.brake is None:
            self.brake = Brake(weakref.ref(self), driver.allocate_pinned(1), driver.event())
            self.brake.stop[0] = 0
            driver.brakes.add(self.brake)
        if (number := next(numbers)) == len(self.counters):
            self.counters.append(driver.allocate(8))
        count = 0, self.status, watched, self.counters[number].pointer
        stop = self.brake.stop.ctypes.data, -1 if loop.whole else loop.word
        first, again = (
            Launch(driver.unit("loops"), "lm_go_on", 1, 1, words_of(*count, batches, *stop))
            for batches in (loop.batches or -1, 0)
        )
        return first, again

    def _resolve(self, step: Step) -> Launch | Replay:
        return self._launch(step)

    def _launch(self, step: Step) -> Launch:
        module = self.module if step["unit"] == "law" else self.driver.unit(step["unit"])
        extents = dict(zip(self.manifest.extents, self.manifest.values, strict=True))
        grid, *integers = (sizes.evaluate(sizes.of_plain(n), extents) for n in (step["grid"], *step["integers"]))
        words = words_of(*(self.buffers[position].pointer for position in step["buffers"]), *integers)
        return Launch(module, step["kernel"], grid, step["block"], words)

    def setup(self) -> Outcome:
        with self.driver:
            parts = self._parts("setup")
            return self._execute(lambda: self._play(parts), {}, (), latch=False).wait()

    def point_at(self, storage: Mapping[int, Array]) -> None:
        moved = any(array.pointer != self.buffers[position].pointer for position, array in storage.items())
        self.buffers = [storage.get(position, array) for position, array in enumerate(self.buffers)]
        if moved:  # a graph holds its kernels' arguments
            with self.driver:
                self.parts = self._parts("run")

    def can_follow(self, ticket: Ticket) -> bool:
        return isinstance(ticket, Finished) or (isinstance(ticket, CudaTicket) and ticket.driver is self.driver)

    def submit(self, values: Values, after: Sequence[Ticket]) -> Ticket:
        with self.interruption.held_back() if self.loops else contextlib.nullcontext(), self.driver:
            return self._execute(lambda: self._play(self.parts), values, after, self.latch)

    def reset(self) -> None:
        self.has_begun = False
        with self.driver:
            self.driver.clear(self.control.pointer, _CONTROL_BYTES)

    def checks(self, relation: str) -> Checks:
        with self.driver:
            words = {word: self._read(word) for word in self.manifest.validations.get(relation, ())}
        return checks_in(self.manifest, words, relation)

    def profile(self, values: Values) -> tuple[Outcome, list[float]]:
        ticket, seconds = self.submit_timed(values)
        return ticket.wait(), seconds

    def submit_timed(self, values: Values) -> tuple[Ticket, list[float]]:
        seconds = [0.0] * len(self.manifest.stages)
        with self.interruption.held_back(), self.driver:
            parts = self._timed(self.entries["run"], seconds)
            return self._execute(lambda: self._play(parts), values, (), self.latch), seconds

    def _execute(self, play: Callable[[], None], values: Values, after: Sequence[Ticket], latch: bool) -> CudaTicket:
        if values:
            self._store_parameters(values)
        with _held(after) as tickets:
            refused = any(map(_known_to_have_failed, after))
            has_begun, self.has_begun = self.has_begun, False
            if refused or not has_begun:
                self.begin(self.status, self.control.pointer, BY_DEPENDENCY if refused else ADMITTED)
            for ticket in tickets:
                if ticket.report is not None:
                    self.require(self.status, self.control.pointer, ticket.report.pointer)
        play()
        report = self.reports.take()
        ticket = CudaTicket(self.reports, report, self.manifest)
        self.end(self.status, self.control.pointer, report.pointer, latch)
        self.has_begun = True
        if self.brake:
            self.driver.record(self.brake.ended)
        self.driver.record(report.written)
        return ticket

    def _store_parameters(self, values: Values) -> None:
        """Each has a word, and only those that have changed are stored."""
        given = [values[name] for name in self.parameters]
        with _held(given):
            words = [_word_of(value) for value in given]
            for start in range(0, len(words), _STORED_AT_ONCE):
                group = (words[start:] + [0] * _STORED_AT_ONCE)[:_STORED_AT_ONCE]
                if self.stored.pop(start, None) != group:
                    self.store(self.parameter_words.pointer + 8 * start, *group)
                self.stored[start] = group
            for position, value in enumerate(given):
                if isinstance(value, CudaTicket) and value.report is not None:
                    self.stored.pop(position - position % _STORED_AT_ONCE, None)
                    self.store_success(self.parameter_words.pointer + 8 * position, value.report.pointer)

    def _play(self, parts: Sequence[Part]) -> None:
        for part in parts:
            self._loop(part) if isinstance(part, Loop) else part()

    def _loop(self, loop: Loop) -> None:
        looks: collections.deque[Report] = collections.deque()
        for _ in itertools.count() if loop.batches is None else range(loop.batches):
            if self.interruption.error is not None and not loop.whole:
                self.interrupt(self.status, loop.word)  # what follows the repeat still runs, and tidies up
                break
            if loop.lead is not None and len(looks) > loop.lead:
                self.driver.wait(looks[0].written)
                if not looks[0].words[0]:
                    break
                self.reports.free.append(looks.popleft())
            self._play(loop.body)
            if loop.lead is not None:
                looks.append(self.reports.take())
                self.store_success(looks[-1].pointer, self.status + 8 * loop.word)
                self.driver.record(looks[-1].written)
        self.reports.free.extend(looks)

    def _read(self, word: int) -> int:
        self.driver.copy_to_host(self.word_read, self.status + 8 * word)
        self.driver.synchronize()
        return self.word_read[0]

    def _timed(self, steps: Sequence[Step], seconds: list[float]) -> list[Part]:
        """A graph for each stage, between two events, and a look at the device after every round."""
        parts: list[Part] = []
        launches: list[Launch] = []
        for step in steps:
            if "kernel" in step:
                launches.append(self._launch(step))
                continue
            if launches:
                graph = self.driver.graph(launches)
                parts.append(self._stopwatch(graph, seconds, step["mark"]) if "mark" in step else graph)
            if "call" in step:
                parts.append(self._resolve(step))  # type: ignore[arg-type]
            if "repeat" in step:
                body = self._timed(step["steps"], seconds)
                parts.append(Loop(step["repeat"], step["bound"], 0, step["whole"], body))
            launches = []
        return [*parts, self.driver.graph(launches)] if launches else parts

    def _stopwatch(self, graph: Callable[[], None], seconds: list[float], stage: int) -> Part:
        start, stop = self.driver.event(timed=True), self.driver.event(timed=True)

        def timed() -> None:
            self.driver.record(start)
            graph()
            self.driver.record(stop)
            self.driver.wait(stop)
            seconds[stage] += self.driver.seconds_between(start, stop)

        return timed


@contextlib.contextmanager
def _held(candidates: Sequence[object]) -> Iterator[list[CudaTicket]]:
    """The tickets among them, which meanwhile no other thread can settle."""
    tickets = sorted({each for each in candidates if isinstance(each, CudaTicket)}, key=id)
    with contextlib.ExitStack() as stack:
        for ticket in tickets:
            stack.enter_context(ticket.lock)
        yield tickets


def _word_of(value: np.generic | Ticket) -> int:
    if isinstance(value, np.generic):
        return int.from_bytes(value.tobytes(), "little")
    return not _known_to_have_failed(value)


def _known_to_have_failed(ticket: Ticket) -> bool:
    return (ticket.outcome if isinstance(ticket, CudaTicket) else ticket.wait()) != "done"


def _bytes_of(buffer: Buffer) -> int:
    itemsize = np.dtype(buffer.dtype).itemsize
    return span_of([max(extent, 1) for extent in buffer.shape], buffer.strides, itemsize)[1]
