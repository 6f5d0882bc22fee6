"""A rank on a GPU. Kernels pack and unpack its messages, and the host waits for the device before each call."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from localmath.backends.cuda.primitives import MOST_BLOCKS, THREADS, Step
from localmath.diagnostics import LocalMathError
from localmath.dialects.manifest import FAILURE, OK
from localmath.dialects.plan import GUARDED_COUNT
from localmath.runtime.cuda.drivers import Driver, Launch, Replay, calls, words_of
from localmath.runtime.cuda.engine import CudaEngine
from localmath.runtime.cuda.options import CUDA, chosen
from localmath.runtime.cuda.program import CudaProgram
from localmath.runtime.engine import Backend, Finished, Outcome, Ticket, Values
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.network import Network
from localmath.runtime.ranks.program import RankProgram
from localmath.runtime.ranks.team import Team
from localmath.runtime.ranks.wire import (
    AGREE,
    COPY,
    GATHER,
    HOST,
    RECEIVE,
    SEND,
    WAIT,
    Action,
    HostWire,
    Instruction,
    Wire,
    function_in,
)

_WORD = np.dtype(np.int64)


def own_gpu(seat: int) -> CUDA:
    """The ranks of a machine take its GPUs in turn."""
    options = CUDA()
    return options if options.driver == "emulated" else CUDA(seat % max(calls.device_count(), 1))


def on_ranks(engine: Backend) -> CudaEngine:
    assert isinstance(engine, CudaEngine)
    engine = copy.copy(engine)
    engine.program = CudaRankProgram
    return engine


def _takes_device_buffers(mpi: Any) -> bool:
    if (choice := chosen("LOCALMATH_MPI_BUFFERS", "auto", "host", "device")) != "auto":
        return choice == "device"
    query = function_in(mpi, "MPIX_Query_cuda_support")
    return bool(query and query())


class DeviceWire(Wire):
    """Each kind of instruction has a method, which takes its words and gives what carries it out."""

    def __init__(self, team: Team, backend: Backend, driver: Driver, status: int) -> None:
        self.team, self.backend, self.driver, self._device_status = team, backend, driver, status
        self.status = np.zeros(GUARDED_COUNT + 1, _WORD)
        self._host = HostWire(team, self.status, [])
        self.counts = self._host.counts
        self._is_direct = _takes_device_buffers(team.mpi)
        self._pending: dict[int, tuple[Any, Action]] = {}
        self._calls: list[Action] = []

    def allocate(self, words: int) -> Array:
        return self.backend.allocate(words * _WORD.itemsize).view(0, _WORD, [words], [_WORD.itemsize])

    def read(self, array: Array) -> np.ndarray:
        return self.backend.download(array)

    @contextmanager
    def writing(self, array: Array) -> Iterator[np.ndarray]:
        yield (values := self.read(array))
        self.backend.upload(array, values)

    def player(self, instructions: Sequence[Instruction]) -> Action:
        tables: dict[int, Array] = {}
        kinds: dict[int, Callable[..., Action]] = {
            COPY: partial(self._copy, tables),
            SEND: self._send,
            RECEIVE: self._receive,
            WAIT: self._wait,
            GATHER: self._gather,
            AGREE: self._agree,
            HOST: lambda action: action,
        }
        with self.driver:
            steps = [kinds[kind](*words) for kind, words, _ in instructions]

        def play(kept: object = (instructions, tables)) -> None:
            with self.driver:
                for step in (self.driver.synchronize, *steps, self.driver.synchronize):
                    step()

        return play

    def hosted(self, roster: Sequence[Array], make: Callable[..., Instruction]) -> Instruction:
        mirrors = [np.zeros(array.shape, array.dtype) for array in roster]
        play = self._host.player([make(*mirrors)])

        def heads(count: int) -> list[tuple[Array, np.ndarray]]:
            return [(array.head(len(rows[:count])), rows[:count]) for array, rows in zip(roster, mirrors, strict=True)]

        def there_and_back() -> None:
            count = max(int(self.read(roster[0])[0]), 1)
            for array, rows in heads(count):
                rows[:] = self.read(array)
            play()
            for array, rows in heads(max(count, mirrors[0][0])):
                self.backend.upload(array, rows)

        return Instruction(HOST, (there_and_back,))

    def connect(self, calls: Sequence[Sequence[Instruction]]) -> None:
        self._calls = [*map(self.player, calls)]

    def call(self, number: int) -> None:
        """The launch before it has left word of whether its guards hold."""
        self.driver.copy_to_host(self.status, self._device_status)
        self.driver.synchronize()
        if self.status[GUARDED_COUNT]:
            self._calls[number]()

    def _copy(self, tables: dict[int, Array], to: int, source: int, runs: np.ndarray, *numbers: int) -> Action:
        if id(runs) not in tables:  # the components of a member share it
            table = tables[id(runs)] = self.allocate(runs.size)
            self.backend.upload(table, np.column_stack([runs[:, :2], np.cumsum(runs[:, 2])]).ravel())
        grid = min(-(-int(runs[:, 2].sum()) // THREADS), MOST_BLOCKS)
        arguments = words_of(to, source, tables[id(runs)].pointer, *(number % 2**64 for number in numbers))
        return self.driver.launcher(Launch(self.driver.unit("runs"), "lm_runs", grid, THREADS, arguments))

    def _for_mpi(self, message: Array) -> tuple[Any, Action, Action]:
        """The buffer that MPI is given, what fills it from the device and waits, and what brings it there."""
        driver, mpi = self.driver, self.team.mpi
        if self._is_direct:
            memory = mpi.buffer.fromaddress(message.pointer, message.size * _WORD.itemsize)
            return [memory, mpi.INT64_T], driver.synchronize, bool
        staging = driver.allocate_pinned(max(message.size, 1))[: message.size]

        def fill() -> None:
            driver.copy_to_host(staging, message.pointer)
            driver.synchronize()

        return [staging, mpi.INT64_T], fill, partial(driver.copy_to_device, message.pointer, staging)

    def _send(self, message: Array, words: int, peer: int, request: np.ndarray) -> Action:
        buffer, fill, _ = self._for_mpi(message)

        def send() -> None:
            fill()
            self._pending[id(request)] = self.team.comm.Isend(buffer, peer), bool
            self.count(1, words * _WORD.itemsize)

        return send

    def _receive(self, message: Array, words: int, peer: int, request: np.ndarray) -> Action:
        buffer, _, bring = self._for_mpi(message)
        return lambda: self._pending.update({id(request): (self.team.comm.Irecv(buffer, peer), bring)})

    def _wait(self, request: np.ndarray) -> Action:
        def wait() -> None:
            posted, bring = self._pending.pop(id(request))
            posted.Wait()
            bring()

        return wait

    def _gather(self, own: Array, words: int, rows: Array, others: int) -> Action:
        (source, fill, _), (destination, _, bring) = self._for_mpi(own), self._for_mpi(rows)

        def gather() -> None:
            fill()
            self.team.comm.Allgather(source, destination)
            bring()
            self.count(0, words * _WORD.itemsize * others, 1)

        return gather

    def _agree(self, settle: Action, once: bool, passed: np.ndarray) -> Action:
        def agree() -> None:
            if not passed[0]:
                self.count(collectives=1)
                if has_failed := self.team.any(not self.status[OK]):
                    settle()
                    self.driver.copy_to_device(self._device_status, self.status[: FAILURE + 1])
                passed[0] = once and not has_failed

        return agree


class CudaRankProgram(CudaProgram, RankProgram):
    _is_latched = False

    def new_wire(self, team: Team, backend: Backend) -> Wire:
        return DeviceWire(team, backend, self.driver, self.status)

    def connect(self, network: Network) -> None:
        self.network = network
        network.connect(self.manifest, dict(enumerate(self.buffers)))

    def _resolve(self, step: Step) -> Launch | Replay:
        if "call" in step:
            rank = weakref.proxy(self)  # it holds what is given here, and must be freed as soon as it is dropped
            return lambda: rank.network.wire.call(step["call"])
        return super()._resolve(step)

    def submit(self, values: Values, after: Sequence[Ticket]) -> Ticket:
        with self.together(values, after, self._is_latched) as agreed:
            return Finished(self._settled(super().submit(values, agreed)))

    def profile(self, values: Values) -> tuple[Outcome, list[float]]:
        with self.together(values, (), self._is_latched):
            ticket, seconds = self.submit_timed(values)
            return self._settled(ticket), seconds

    def _settled(self, ticket: Ticket) -> Outcome:
        """After an agreement the status words name no failure."""
        with self.driver:
            self.driver.synchronize()
        outcome = self.network.agreed or ticket.wait()
        if not isinstance(outcome, LocalMathError):
            return outcome
        self._is_latched = self.latch
        return self.network.reported(outcome)

    def reset(self) -> None:
        self._is_latched = False
        super().reset()
