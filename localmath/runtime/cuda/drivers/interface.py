"""What the engine asks of a device."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from localmath.backends.cuda.primitives import source_of
from localmath.runtime.cache import cached
from localmath.runtime.cuda.interruptions import Brakes
from localmath.runtime.memory.arrays import Array, Device

Replay = Callable[[], None]


class Launch(NamedTuple):
    """`words` are the kernel's arguments: pointers and 64-bit integers."""

    module: Any
    kernel: str
    grid: int
    block: int
    words: ctypes.Array


class While(NamedTuple):
    """A loop in a graph. `first` and `again` decide whether the body runs. The driver gives them their first word."""

    first: Launch
    again: Launch
    body: Sequence[Launch | While]


def words_of(*arguments: int) -> ctypes.Array:
    return (ctypes.c_uint64 * len(arguments))(*arguments)


class Driver(ABC):
    """One stream of one device. All that it makes is freed when collected, once the stream has run dry.

    Everything but `identity` and `build` is called inside `with driver:`, which makes its context current.
    A call that fails raises LocalMathError.
    """

    device: Device
    options: dict[str, int] = {}
    """Those of law-schedule that come from the device."""
    has_loops = False
    """Whether its graphs take a `While`."""

    def __init__(self) -> None:
        self._units: dict[str, Any] = {}
        self.brakes = Brakes()

    def unit(self, name: str) -> Any:
        """The module of the hand-written kernels with this name, which all laws share."""
        if name not in self._units:
            entry = cached([name, self.identity()], lambda folder: self.build(source_of(name), folder), self.load)
            self._units[name] = entry.value
        return self._units[name]

    @abstractmethod
    def __enter__(self) -> None: ...

    @abstractmethod
    def __exit__(self, *exception: object) -> None: ...

    @abstractmethod
    def identity(self) -> str:
        """Whatever shapes `build`'s files besides the source."""

    @abstractmethod
    def build(self, source: str, directory: Path, fastmath: bool = False) -> None:
        """Write law.cu and its code into a folder."""

    @abstractmethod
    def load(self, directory: Path) -> Any:
        """The module that `build` wrote."""

    @abstractmethod
    def allocate(self, size: int) -> Array:
        """At least one byte, zeroed."""

    @abstractmethod
    def allocate_pinned(self, words: int) -> np.ndarray:
        """Host int64 words that kernels and copies reach, at the same address, while the host goes on."""

    @abstractmethod
    def clear(self, pointer: int, size: int) -> None:
        """Queued."""

    @abstractmethod
    def copy_to_device(self, pointer: int, values: np.ndarray) -> None:
        """Queued: the values are contiguous, and stay as they are until the stream has been waited for."""

    @abstractmethod
    def copy_to_host(self, values: np.ndarray, pointer: int) -> None:
        """Queued, likewise."""

    @abstractmethod
    def launcher(self, launch: Launch) -> Replay:
        """Each call queues the launch, with what its words hold at that time."""

    @abstractmethod
    def graph(self, launches: Sequence[Any]) -> Replay:
        """Each call queues all the launches and loops in order. No signal's handler runs between two."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all that is queued."""

    @abstractmethod
    def event(self, timed: bool = False) -> Any: ...

    @abstractmethod
    def record(self, event: Any) -> None: ...

    @abstractmethod
    def wait(self, event: Any) -> None:
        """Wait for what was queued before the event was last recorded."""

    @abstractmethod
    def seconds_between(self, first: Any, second: Any) -> float:
        """Both events are timed, and have happened."""

    @abstractmethod
    def holds(self, array: Array) -> bool:
        """Whether kernels can use a borrowed array. If so, they come behind its owner's work."""
