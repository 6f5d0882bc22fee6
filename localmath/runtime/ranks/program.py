"""A rank's compiled code, and what it calls back for."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from functools import partial

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from localmath.backends.cpu import Call, Library
from localmath.diagnostics import LocalMathError
from localmath.dialects import law
from localmath.dialects.manifest import FAILURE, INTERRUPTED, OK, Manifest
from localmath.passes.distribute.distribution import Agreement, Distribution
from localmath.passes.distribute.parts import Part
from localmath.runtime.cpu.engine import CpuEngine, CpuProgram
from localmath.runtime.engine import Finished, Outcome, Program, Ticket, Values, failure_in
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.team import Team
from localmath.runtime.ranks.transfers import Action, Exchange, Traffic, gatherer


class RankEngine(CpuEngine):
    def start(self, code: Library, manifest: Manifest, storage: Mapping[int, Array], latch: bool) -> Program:
        return RankProgram(code, manifest, storage, latch)


class Network:
    """The transfers of a rank's law, by their numbers. Making it is collective."""

    def __init__(self, team: Team, module: ModuleOp, distribution: Distribution) -> None:
        self.team, self.agreements, self.traffic = team, distribution.agreements, Traffic()
        self.ops = {op.number.value.data: op for op in module.walk() if isinstance(op, law.Transfer)}
        self.exchanges = {
            number: Exchange(team, fetches, [field.dtype for field in self.ops[number].sources], self.traffic)
            for number, fetches in enumerate(distribution.transfers)
            if fetches
        }

    def action(self, kind: str, number: int, arrays: Sequence[Array]) -> Action:
        halves = arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]
        if kind == "gather":
            return gatherer(self.team, self.ops[number].fields[0].dtype, *halves, self.traffic)
        exchange = self.exchanges[number]
        return (
            exchange.mover(*halves)
            if kind == "move"
            else (exchange.sender if kind == "send" else exchange.receiver)(arrays)
        )

    def describe(self) -> list[dict[str, object]]:
        return [
            {
                "kind": op.name.removeprefix("law."),
                "fields": [field.label.data for field in op.sources],
                "messages": len(self.exchanges[number].sendings) if number in self.exchanges else None,
                "bytes": self.exchanges[number].bytes
                if number in self.exchanges
                else op.fields[0].size * op.fields[0].dtype.itemsize * (self.team.size - 1),
            }
            for number, op in self.ops.items()
        ]


class RankProgram(CpuProgram):
    def connect(self, network: Network) -> None:
        self._team = network.team
        self._verdict = verdict = _Verdict(network, self._manifest, self._status)
        actions = [
            partial(verdict.agree, call["number"])
            if call["kind"] == "agree"
            else network.action(call["kind"], call["number"], [self._arrays[k] for k in call["buffers"]])
            for call in self._manifest.calls
        ]
        calls = _calls(actions, network.team, self._status, self._interruptions)
        next(calls)
        self._arguments.call = Call(calls.send)

    def submit(self, values: Values, after: Sequence[Ticket]) -> Ticket:
        for value in (*values.values(), self._latched):
            self._team.note(np.array(value.wait() == "done" if isinstance(value, Ticket) else value))
        # A dependency may be one rank's own plan, so the others know nothing of its failure.
        failed = any(ticket.wait() != "done" for ticket in after)
        with self._team.talking("parameters, resets, or values of a field that all of them hold", failed) as failed:
            return super().submit(values, [Finished("dependency")] if failed else [])

    def _failure(self) -> Outcome:
        """A stage that every rank runs in full fails on each by itself."""
        agreed, self._verdict.error = self._verdict.error, None
        return agreed or super()._failure()


class _Verdict:
    """Settles whether a stage has failed on any rank, and which failure one process would have reported."""

    def __init__(self, network: Network, manifest: Manifest, status: memoryview) -> None:
        self.network, self.manifest, self.status = network, manifest, status
        self.passed: set[int] = set()
        self.error: LocalMathError | None = None

    def agree(self, number: int) -> None:
        if number in self.passed or (not self.status[OK] and self.status[FAILURE] == INTERRUPTED):  # the job will abort
            return
        team, agreement = self.network.team, self.network.agreements[number]
        self.network.traffic.collectives += 1
        if not team.any(not self.status[OK]):
            self.passed |= {number} if agreement.once else set()
            return
        own = None if self.status[OK] else _in_whole_law(failure_in(self.manifest, self.status), agreement)
        self.error = min(filter(None, team.comm.allgather(own)), key=_precedence)
        self.status[OK] = self.status[FAILURE] = 0


def _in_whole_law(error: LocalMathError, agreement: Agreement) -> LocalMathError:
    def site(part: Part, place: int) -> int:
        return int(part.sites_at(np.array(place)))

    if agreement.domain is not None and error.item is not None:
        error.item = site(agreement.domain, error.item)
    for name, part in agreement.destinations.items():
        if error.contract == "conflict" and error.message.endswith(repr(name)):
            error.actual = site(part, error.actual)
    return error


def _precedence(error: LocalMathError) -> tuple[int, int, int]:
    late = ["conflict", "overflow", "coverage"]
    phase = 1 + late.index(error.contract) if error.contract in late else 0
    return phase, error.item or 0, error.origin.line if error.origin else 0


def _calls(
    actions: Sequence[Action], team: Team, status: memoryview, caught: list[BaseException]
) -> Generator[None, int, None]:
    """Resuming this runs signal handlers inside a `try`. A rank that stops would leave the others waiting for ever."""
    while True:
        try:
            while True:
                actions[(yield)]()
        except GeneratorExit:
            return
        except BaseException as interruption:
            team.abort()
            caught.append(interruption)
            status[OK], status[FAILURE] = 0, INTERRUPTED
