"""A rank's compiled code."""

from __future__ import annotations

import ctypes
import mmap
import sys
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from localmath.backends.cpu import Library
from localmath.dialects.manifest import Manifest
from localmath.runtime.cpu.engine import CpuEngine, CpuProgram
from localmath.runtime.engine import Backend, Finished, Outcome, Program, Ticket, Values, failure_in
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.network import Network
from localmath.runtime.ranks.team import Team
from localmath.runtime.ranks.wire import HostWire, Wire

_MAP_NORESERVE = 0x4000
"""On x86 and Arm. Python names it from 3.13."""


class RankProgram(Program):
    """An execution has ended by the time that it is submitted."""

    network: Network

    @abstractmethod
    def new_wire(self, team: Team, backend: Backend) -> Wire: ...

    @abstractmethod
    def connect(self, network: Network) -> None: ...

    @contextmanager
    def together(self, values: Values, after: Sequence[Ticket], is_latched: bool) -> Iterator[list[Ticket]]:
        """Around a submission. Gives what stands for its dependencies."""
        team = self.network.team
        for value in (*values.values(), is_latched):
            team.note(np.array(value.wait() == "done" if isinstance(value, Ticket) else value))
        # A dependency may be one rank's own plan, so the others know nothing of its failure.
        failed = any(ticket.wait() != "done" for ticket in after)
        with team.talking("parameters, resets, or values of a field that all of them hold", failed) as failed:
            yield [Finished("dependency")] if failed else []


class CpuRankEngine(CpuEngine):
    """With `sparse` some arrays span a whole space and are mostly untouched, so they may exceed the memory."""

    def __init__(self, sparse: bool) -> None:
        self.sparse = sparse

    def allocate(self, size: int) -> Array:
        try:
            return super().allocate(size)
        except MemoryError:
            with suppress(OSError, OverflowError):
                if self.sparse and sys.platform == "linux":
                    flags = mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", _MAP_NORESERVE)
                    return Array.of(np.frombuffer(mmap.mmap(-1, size, flags), np.uint8))
            raise

    def start(self, code: Library, manifest: Manifest, storage: Mapping[int, Array], latch: bool) -> Program:
        return CpuRankProgram(code, manifest, storage, latch)


class CpuRankProgram(CpuProgram, RankProgram):
    def new_wire(self, team: Team, backend: Backend) -> Wire:
        return HostWire(team, np.asarray(self._status), self._interruptions)

    def connect(self, network: Network) -> None:
        self.network, wire = network, network.wire
        assert isinstance(wire, HostWire)
        network.connect(self._manifest, self._arrays)
        self._arguments.call, self._arguments.network = wire.call, ctypes.addressof(wire.network)

    def submit(self, values: Values, after: Sequence[Ticket]) -> Ticket:
        with self.together(values, after, self._latched) as agreed:
            return super().submit(values, agreed)

    def _failure(self) -> Outcome:
        return self.network.reported(self.network.agreed or failure_in(self._manifest, self._status))
