"""The instructions that make up a rank's calls. On the host backends/cpu/wire.c carries them out, without Python."""

from __future__ import annotations

import ctypes
import functools
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from localmath.backends.cpu import Call, Toolchain
from localmath.dialects.manifest import FAILURE, INTERRUPTED, OK
from localmath.frontend.errors import refusal
from localmath.runtime import cache
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.planes import lies_together, planes_of
from localmath.runtime.ranks.team import Team

Action = Callable[[], object]
Word = int | np.ndarray | Array | Action
END, COPY, SEND, RECEIVE, WAIT, GATHER, AGREE, HOST, REGROUP = range(9)
_WORDS = 8
_FUNCTIONS = ("MPI_Isend", "MPI_Irecv", "MPI_Wait", "MPI_Allgather", "MPI_Allreduce", "MPI_Alltoall")


class Instruction(NamedTuple):
    """The words are wire.c's. An action among them stands for its number, and an array for its address."""

    kind: int
    words: tuple[Word, ...]
    kept: object = None
    """Other memory that it has addresses of."""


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
        ("blocks", ctypes.c_int64 * 20),
    )


@functools.cache
def _library() -> ctypes.CDLL:
    toolchain = Toolchain()
    load = functools.partial(cache.load_copy, load=lambda folder: ctypes.CDLL(str(folder / "wire.so")), name="wire.so")
    return cache.cached(["wire", toolchain.identity], toolchain.build_wire, load).value


def pick(to: np.ndarray, places: np.ndarray | None, source: np.ndarray, rows: np.ndarray | None) -> None:
    """As `to[places] = source[rows]`, in one pass. Either list of 64-bit indices may be None, for the first rows."""
    count = len(places if places is not None else rows if rows is not None else source)
    if places is None and rows is None:
        to[:count] = source
    elif count:
        apart = [not (lies_together(to) and lies_together(source))]
        planes = planes_of([to], apart)
        _call("lm_pick", planes, places, planes_of([source], apart), rows, len(planes), count)


def by_owner(items: np.ndarray, chosen: np.ndarray | None, cuts: Sequence[int]) -> tuple[np.ndarray, ...]:
    """The rows of some 64-bit items in the order of their owners, the items' places there, and each owner's number."""
    ranks, (rows, places) = len(cuts) - 1, np.empty((2, len(items)), np.int64)
    counts = np.zeros(2 * ranks, np.int64)
    _call("lm_by_owner", items, chosen, np.array(cuts, np.int64), rows, places, counts, len(items), ranks)
    return rows[: (total := counts[:ranks].sum())], places[:total], counts[:ranks]


def _call(name: str, *arguments: np.ndarray | int | None) -> None:
    words = (each.ctypes.data if isinstance(each, np.ndarray) else each or 0 for each in arguments)
    getattr(_library(), name)(*map(ctypes.c_int64, words))


def function_in(mpi: Any, name: str) -> Any:
    """Of the library that mpi4py has loaded; None if it has none."""
    return getattr(ctypes.CDLL(mpi.__file__), name, None) or getattr(ctypes.CDLL(None), name, None)


def _addresses(mpi: Any) -> list[int | None]:
    functions = [function_in(mpi, name) for name in _FUNCTIONS]
    if not all(functions):
        raise refusal("mpi", "the functions of MPI cannot be found", hint="link mpi4py to a shared library of MPI")
    return [ctypes.cast(function, ctypes.c_void_p).value for function in functions]


class Wire(ABC):
    """It carries out instructions on one backend's memory."""

    status: np.ndarray
    """The program's first status words, while a call is being made."""
    counts: Any
    """It has the attributes of `Traffic`."""

    @abstractmethod
    def allocate(self, words: int) -> Array:
        """For a message."""

    @abstractmethod
    def read(self, array: Array) -> np.ndarray:
        """A view or a copy."""

    @abstractmethod
    def writing(self, array: Array) -> AbstractContextManager[np.ndarray]:
        """The same, to be changed."""

    @abstractmethod
    def player(self, instructions: Sequence[Instruction]) -> Action: ...

    @abstractmethod
    def hosted(self, roster: Sequence[Array], make: Callable[..., Instruction]) -> Instruction:
        """For one that needs a count and some columns in the host's memory. `make` is given them there."""

    @abstractmethod
    def connect(self, calls: Sequence[Sequence[Instruction]]) -> None:
        """Takes the instructions for each of the manifest's calls."""

    def fill(self, array: Array, rows: int, values: np.ndarray | int) -> None:
        """Sets the first rows."""
        with self.writing(array.head(rows)) as elements:
            elements[:] = values

    def count(self, messages: int = 0, size: int = 0, collectives: int = 0) -> None:
        self.counts.messages += messages
        self.counts.bytes += size
        self.counts.collectives += collectives

    def count_dealt(self, counts: np.ndarray, rank: int, width: int, collectives: int = 0) -> None:
        """For so many rows of `width` bytes to each rank. Those that `rank` keeps take no message."""
        others = np.delete(counts, rank)
        self.count(int(np.count_nonzero(others)), width * int(others.sum()), collectives)

    @property
    def traffic(self) -> Traffic:
        return Traffic(self.counts.messages, self.counts.bytes, self.counts.collectives)


class HostWire(Wire):
    """`caught` gets an exception that has ended an execution."""

    def __init__(self, team: Team, status: np.ndarray, caught: list[BaseException]) -> None:
        mpi, self._library, self.status = team.mpi, _library(), status
        self._actions: list[Action] = []
        host = _host(self._actions, team, status, caught)
        next(host)
        handles = map(mpi._handleof, (team.comm, mpi.INT64_T, mpi.MAX))
        self.network = self.counts = _Network(*_addresses(mpi), *handles, Call(host.send), status.ctypes.data)
        weakref.finalize(self, self._library.lm_release, ctypes.byref(self.network))
        self.call = ctypes.cast(self._library.lm_call, ctypes.c_void_p)

    def allocate(self, words: int) -> Array:
        return Array.of(np.zeros(words, np.int64))

    def read(self, array: Array) -> np.ndarray:
        return array.on_host()

    def writing(self, array: Array) -> AbstractContextManager[np.ndarray]:
        return nullcontext(array.on_host())

    def hosted(self, roster: Sequence[Array], make: Callable[..., Instruction]) -> Instruction:
        return make(*(array.on_host() for array in roster))

    def _encoded(self, instructions: Sequence[Instruction]) -> np.ndarray:
        table = np.zeros((len(instructions) + 1, _WORDS), np.int64)
        for row, (kind, words, _) in zip(table, instructions, strict=False):
            row[: 1 + len(words)] = kind, *map(self._word, words)
        return table

    def _word(self, word: Word) -> int:
        if callable(word):
            self._actions.append(word)
            return len(self._actions) - 1
        array = Array.of(word) if isinstance(word, np.ndarray) else word
        return array.pointer if isinstance(array, Array) else array

    def connect(self, calls: Sequence[Sequence[Instruction]]) -> None:
        self._actions.clear()
        tables = [*map(self._encoded, calls)]
        addresses = np.array([table.ctypes.data for table in tables], np.uintp)
        self.network.calls, self._kept = addresses.ctypes.data, [calls, tables, addresses]

    def player(self, instructions: Sequence[Instruction]) -> Action:
        table = self._encoded(instructions)
        arguments = ctypes.byref(self.network), table.ctypes.data_as(ctypes.c_void_p)
        return lambda kept=instructions: self._library.lm_play(*arguments)  # type: ignore[misc]


def _host(
    actions: Sequence[Action], team: Team, status: np.ndarray, caught: list[BaseException]
) -> Generator[None, int, None]:
    """Resuming this runs signal handlers inside a `try`. A rank that stops would leave the others waiting for ever."""
    while True:
        try:
            while (number := (yield)) >= 0:
                actions[number]()
            raise refusal("mpi", "a transfer has failed: the MPI library reported an error, or memory ran out")
        except GeneratorExit:
            return
        except BaseException as interruption:
            team.abort()
            caught.append(interruption)
            status[OK], status[FAILURE] = 0, INTERRUPTED
