"""The instructions that make up a rank's calls, and backends/cpu/wire.c, which carries them out without Python."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from localmath.backends.cpu import Call, Toolchain
from localmath.dialects.manifest import FAILURE, INTERRUPTED, OK
from localmath.frontend.errors import refusal
from localmath.runtime import cache
from localmath.runtime.ranks.team import Team

Action = Callable[[], object]
END, COPY, SEND, RECEIVE, WAIT, GATHER, AGREE, HOST = range(8)
_WORDS = 8
_FUNCTIONS = ("MPI_Isend", "MPI_Irecv", "MPI_Wait", "MPI_Allgather", "MPI_Allreduce")


class Instruction(NamedTuple):
    """The words are wire.c's. An action among them stands for its number, and an array for its address."""

    kind: int
    words: tuple[int | np.ndarray | Action, ...]


@dataclass
class Traffic:
    """What this rank has sent to others, and the operations that all ranks made together, within executions."""

    messages: int = 0
    bytes: int = 0
    collectives: int = 0


class _Network(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in (*_FUNCTIONS, "comm", "word", "maximum")),
        ("host", Call),
        ("status", ctypes.c_void_p),
        ("calls", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in ("messages", "bytes", "collectives")),
    )


@functools.cache
def _library() -> ctypes.CDLL:
    toolchain = Toolchain()
    load = functools.partial(cache.load_copy, load=lambda folder: ctypes.CDLL(str(folder / "wire.so")), name="wire.so")
    return cache.cached(["wire", toolchain.identity], toolchain.build_wire, load).value


def _addresses(mpi: Any) -> list[int | None]:
    """Of the functions in the library that mpi4py has loaded."""
    for path in (mpi.__file__, None):
        library = ctypes.CDLL(path)
        if all(hasattr(library, name) for name in _FUNCTIONS):
            return [ctypes.cast(library[name], ctypes.c_void_p).value for name in _FUNCTIONS]
    raise refusal(
        "mpi", "the functions of mpi4py's MPI library cannot be found", hint="link mpi4py to a shared library"
    )


class Wire:
    """`status` has a program's first status words, and `caught` gets an exception that has ended its execution."""

    def __init__(self, team: Team, status: np.ndarray, caught: list[BaseException]) -> None:
        mpi, self._library = team.mpi, _library()
        self._actions: list[Action] = []
        self._status, self._kept = status, []  # type: ignore[var-annotated]
        host = _host(self._actions, team, status, caught)
        next(host)
        handles = map(mpi._handleof, (team.comm, mpi.INT64_T, mpi.MAX))
        self.network = _Network(*_addresses(mpi), *handles, Call(host.send), status.ctypes.data)
        self.call = ctypes.cast(self._library.lm_call, ctypes.c_void_p)

    def _encoded(self, instructions: Sequence[Instruction]) -> np.ndarray:
        table = np.zeros((len(instructions) + 1, _WORDS), np.int64)
        for row, (kind, words) in zip(table, instructions, strict=False):
            row[: 1 + len(words)] = kind, *map(self._word, words)
        return table

    def _word(self, word: int | np.ndarray | Action) -> int:
        if callable(word):
            self._actions.append(word)
            return len(self._actions) - 1
        return word.ctypes.data if isinstance(word, np.ndarray) else word

    def connect(self, calls: Sequence[Sequence[Instruction]]) -> None:
        """Gives `call` the instructions for each of the manifest's calls."""
        tables = [*map(self._encoded, calls)]
        addresses = np.array([table.ctypes.data for table in tables], np.uintp)
        self.network.calls, self._kept = addresses.ctypes.data, [calls, tables, addresses]

    def player(self, instructions: Sequence[Instruction]) -> Action:
        table = self._encoded(instructions)
        arguments = ctypes.byref(self.network), table.ctypes.data_as(ctypes.c_void_p)
        return lambda kept=instructions: self._library.lm_play(*arguments)  # type: ignore[misc]

    def count(self, messages: int = 0, size: int = 0, collectives: int = 0) -> None:
        """What an action has sent."""
        self.network.messages += messages
        self.network.bytes += size
        self.network.collectives += collectives

    @property
    def traffic(self) -> Traffic:
        return Traffic(self.network.messages, self.network.bytes, self.network.collectives)


def _host(
    actions: Sequence[Action], team: Team, status: np.ndarray, caught: list[BaseException]
) -> Generator[None, int, None]:
    """Resuming this runs signal handlers inside a `try`. A rank that stops would leave the others waiting for ever."""
    while True:
        try:
            while (number := (yield)) >= 0:
                actions[number]()
            raise refusal("mpi", "the MPI library has reported an error in a transfer")
        except GeneratorExit:
            return
        except BaseException as interruption:
            team.abort()
            caught.append(interruption)
            status[OK], status[FAILURE] = 0, INTERRUPTED
