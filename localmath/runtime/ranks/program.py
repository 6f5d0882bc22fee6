"""A rank's compiled code."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence

import numpy as np

from localmath.backends.cpu import Library
from localmath.dialects.manifest import Manifest
from localmath.runtime.cpu.engine import CpuEngine, CpuProgram
from localmath.runtime.engine import Finished, Outcome, Program, Ticket, Values
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.network import Network


class RankEngine(CpuEngine):
    def start(self, code: Library, manifest: Manifest, storage: Mapping[int, Array], latch: bool) -> Program:
        return RankProgram(code, manifest, storage, latch)


class RankProgram(CpuProgram):
    def connect(self, network: Network) -> None:
        self._network = network
        network.connect(self._manifest, self._arrays, np.asarray(self._status), self._interruptions)
        self._arguments.call, self._arguments.network = network.wire.call, ctypes.addressof(network.wire.network)

    def submit(self, values: Values, after: Sequence[Ticket]) -> Ticket:
        team = self._network.team
        for value in (*values.values(), self._latched):
            team.note(np.array(value.wait() == "done" if isinstance(value, Ticket) else value))
        # A dependency may be one rank's own plan, so the others know nothing of its failure.
        failed = any(ticket.wait() != "done" for ticket in after)
        with team.talking("parameters, resets, or values of a field that all of them hold", failed) as failed:
            return super().submit(values, [Finished("dependency")] if failed else [])

    def _failure(self) -> Outcome:
        return self._network.failure()
