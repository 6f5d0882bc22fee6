"""What the runtime needs from a backend.

`lm.prepare` drives an `Engine` in this order:

1. `check` on each borrowed array.
2. On a cache miss: the passes for `target`, and then `build` into a folder that becomes the cache's entry.
3. `allocate` and `upload` for the storage that the plan owns, laid out as the manifest says.
4. `load` and `start`, which gives a `Program`, and that program's `setup`.

The runtime holds a lock around every call of one program, so an engine needs none for it. Calls come from any thread.
"""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from localmath.diagnostics import LocalMathError
from localmath.dialects.manifest import ACTUAL, FAILURE, ITEM, Manifest
from localmath.runtime.memory.arrays import HOST, LEGACY_STREAM, Array, Device
from localmath.runtime.memory.jax_export import host_export
from localmath.runtime.validation import Checks

Outcome = LocalMathError | Literal["done", "latched", "dependency"]
"""How a submission ended: a stage's failure, success, or the reason why nothing ran. "latched" comes first."""


class Ticket(ABC):
    """One submission. It stays valid as a dependency for as long as it is referenced, after its program is gone too."""

    @abstractmethod
    def wait(self) -> Outcome:
        """Block until the submission has ended. It may be called again, and from several threads."""


class Finished(Ticket):
    """A submission that had ended by the time it was made."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome

    def wait(self) -> Outcome:
        return self.outcome


Values = Mapping[str, np.generic | Ticket]
"""Every parameter by name, converted and checked. A ticket stands for a bool: whether that submission succeeded."""


class Program(ABC):
    """Loaded code with its parameter, status and workspace buffers. It frees them all when it is collected."""

    @abstractmethod
    def setup(self) -> Outcome:
        """Set the status word OK, run the entry "setup", and wait."""

    @abstractmethod
    def point_at(self, storage: Mapping[int, Array]) -> None:
        """Use other arrays of the same layout from now on. Nothing may be queued."""

    def can_follow(self, ticket: Ticket) -> bool:
        """Whether `submit` takes this ticket. For any other, the runtime waits on the host and passes what it found."""
        return False

    @abstractmethod
    def submit(self, values: Values, after: Sequence[Ticket]) -> Ticket:
        """Queue the entry "run" behind this program's earlier submissions and the tickets in `after` and `values`.

        Nothing runs if the program is latched, or if a ticket in `after` did not succeed. A program that was loaded
        with `latch` becomes latched when one of its own stages fails; any other starts each submission clean.
        `values` may name parameters that have no buffer.
        """

    @abstractmethod
    def reset(self) -> None:
        """Clear the latch, behind what is queued."""

    @abstractmethod
    def checks(self, relation: str) -> Checks:
        """What has been found of a mutable relation's tables, behind what is queued."""

    @abstractmethod
    def profile(self, values: Values) -> tuple[Outcome, list[float]]:
        """Submit and wait. Also gives the seconds spent in each of the manifest's stages."""


class Backend:
    """A backend's memory. The defaults are for the host's."""

    name: str
    target: Literal["cpu", "cuda"] | None
    """The pipeline that it needs. With None the law is neither lowered nor cached."""
    device: Device = HOST
    """Where its arrays live."""
    stream = LEGACY_STREAM
    """On a GPU, where its work is queued."""

    def threads(self, requested: int | None) -> int:
        """The `threads` of the pipeline."""
        return 1

    def caches(self, threads: int) -> dict[str, int]:
        """The options of law-schedule that come from this machine."""
        return {}

    def spread(self, array: Array, rank: int, threads: int) -> None:
        """Before the host writes to new storage, on a space of `rank` axes that so many threads will share."""

    def check(self, array: Array) -> bool:
        """Whether the code can use a borrowed array in place. The place to order work behind `array.stream`."""
        return array.device == self.device

    def order(self, first: int, second: int) -> None:
        """What the second CUDA stream is given from now on comes behind what the first has been given so far."""

    def allocate(self, size: int) -> Array:
        """`size` zeroed bytes at a multiple of 4,096, freed when `keep` is collected."""
        return Array.zeros(size)

    def upload(self, array: Array, values: np.ndarray) -> None:
        """Copy host values of the array's type and shape into it, behind what is queued. Both have any strides."""
        np.copyto(array.on_host(), values)

    def download(self, array: Array) -> np.ndarray:
        """A contiguous host copy, taken behind what is queued."""
        return array.on_host().copy()

    def expose(self, array: Array) -> object:
        """Owned storage as the user gets it from `prepared[field]`: a view, which keeps the memory alive."""
        return host_export(array.on_host())


class Engine(Backend, ABC):
    """A backend that compiles."""

    @abstractmethod
    def identity(self) -> str:
        """Whatever shapes `build`'s files besides the law and this package: compiler, flags, processor."""

    @abstractmethod
    def build(self, module: ModuleOp, directory: Path) -> None:
        """Write the lowered module's source and code into an empty folder, which is renamed afterwards."""

    @abstractmethod
    def load(self, directory: Path) -> Any:
        """The code that `build` wrote, which any number of programs may share. The folder may then be deleted."""

    @abstractmethod
    def start(self, code: Any, manifest: Manifest, storage: Mapping[int, Array], latch: bool) -> Program:
        """`storage` has each field, collection and table buffer, by its position in the manifest.

        The manifest has a number for each size, and the extents' values. The program keeps those arrays alive.
        """

    def apart(self) -> Self:
        """The same engine, with a stream that `on_stream` may change."""
        return self

    def on_stream(self, stream: int | None) -> AbstractContextManager[None]:
        """Inside it, work goes to a CUDA stream that need not outlive it. At its end nothing is queued."""
        return nullcontext()


def failure_in(manifest: Manifest, status: Sequence[int] | np.ndarray) -> LocalMathError:
    """The error that the first words of a status buffer describe, after a stage has failed."""
    failure = manifest.failures[status[FAILURE]]
    item, word = int(status[ITEM]), int(status[ACTUAL])
    actual = {None: None, "int64": word, "float64": struct.unpack("d", struct.pack("q", word))[0]}[failure.actual]
    return LocalMathError(
        failure.key,
        failure.message,
        origin=failure.origin,
        item=None if item < 0 else item,
        expected=failure.expected_at(dict(zip(manifest.extents, manifest.values, strict=False))),
        actual=actual,
    )
