"""What a rank's compiled code calls for: its transfers, and agreeing on failures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from localmath.diagnostics import LocalMathError
from localmath.dialects import law
from localmath.dialects.manifest import FAILURE, OK, Manifest
from localmath.passes.distribute.distribution import (
    Agreement,
    Dealing,
    Distribution,
    Paging,
    Shift,
    Staying,
    Touring,
    Visiting,
)
from localmath.passes.distribute.parts import Part
from localmath.runtime.engine import failure_in
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.balance import Balance
from localmath.runtime.ranks.dealing import Dealer
from localmath.runtime.ranks.lodgers import Lodgers
from localmath.runtime.ranks.rosters import migrate, new_habits, visit
from localmath.runtime.ranks.routing import Pages
from localmath.runtime.ranks.team import Team
from localmath.runtime.ranks.tours import Tourists
from localmath.runtime.ranks.transfers import Exchange, gather
from localmath.runtime.ranks.wire import AGREE, HOST, Instruction, Wire


class Network:
    """The transfers of a rank's law, by their numbers. Making it is collective."""

    def __init__(self, team: Team, wire: Wire, module: ModuleOp, distribution: Distribution) -> None:
        self.team, self.agreements, self.live = team, distribution.agreements, distribution.live
        self.wire, self.copies, self.parts = wire, distribution.copies, distribution.parts
        self.ops = {op.number.value.data: op for op in module.walk() if isinstance(op, law.Transfer)}
        self.exchanges: dict[int, Exchange] = {}
        for number, fetches in enumerate(distribution.transfers):
            if fetches:
                dtypes, is_move = (
                    [field.dtype for field in self.ops[number].sources],
                    isinstance(self.ops[number], law.MoveOp),
                )
                self.exchanges[number] = Exchange(team, wire, fetches, dtypes, together=is_move)
        self.described = [self._described(number, op) for number, op in self.ops.items()]
        self._rosters: dict[int, Array] = {}
        """The global numbers of the items that each visit or stay lists."""
        # A step has several calls if its repeat is unrolled, and the ranks differ in that. So no call has a state.
        self._passed = np.zeros(len(self.agreements), np.int64)
        self._tours: dict[int, Tourists] = {}
        self._habits: dict[int, np.ndarray] = {}
        self._pages = {
            number: Pages(team, wire, live, op)
            for number, op in self.ops.items()
            if isinstance(op, law.FetchOp) and isinstance(live := self.live[number], Paging)
        }
        shifts = (live.shifting for live in self.live.values() if isinstance(live, Shift))
        self.balances = {shifting: Balance(team, wire, shifting) for shifting in shifts}
        self.agreed: LocalMathError | None = None

    def _described(self, number: int, op: law.Transfer) -> dict[str, object]:
        """What depends on the data is None."""
        messages = size = None
        if number in self.exchanges:
            messages, size = len(self.exchanges[number].outgoing), self.exchanges[number].bytes
        elif isinstance(op, law.GatherOp):
            size = sum(field.size * field.dtype.itemsize for field in op.sources) * (self.team.size - 1)
        fields = [source.label.data for source, _ in op.pairs]
        return {"kind": op.name.removeprefix("law."), "fields": fields, "messages": messages, "bytes": size}

    def connect(self, manifest: Manifest, arrays: Mapping[int, Array]) -> None:
        """The routes are then no longer needed."""
        self._manifest = manifest
        self.wire.connect([self._call(call, [arrays[k] for k in call["buffers"]]) for call in manifest.calls])
        self.exchanges = {}

    def close(self) -> None:
        """The calls refer to this and to the fields, which would otherwise wait for the collector."""
        self.wire.connect([])
        self._rosters.clear()
        self._pages.clear()
        self._tours.clear()
        self.balances.clear()

    def _call(self, call: Mapping[str, Any], arrays: Sequence[Array]) -> list[Instruction]:
        kind, number, halves = call["kind"], call["number"], (arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :])
        if kind == "agree":
            agreement = self.agreements[number]
            return [Instruction(AGREE, (partial(self._settle, agreement), agreement.once, self._passed[number:]))]
        if kind == "gather":
            return gather(self.team, self.wire, self.ops[number].sources, *halves)
        if number in self._pages:
            return [Instruction(HOST, (partial(self._pages[number].fetch, arrays),))]
        if isinstance(live := self.live.get(number), Staying) and kind == "migrate":
            habits = self._habits.setdefault(number, new_habits(self.team))
            return migrate(
                self.team, self.wire, live, habits, self.balances[live.shifting] if live.shifting else None, arrays
            )
        if isinstance(live, Staying):
            lodgers = Lodgers(self.team, self.wire, live, arrays)
            self._rosters[number] = lodgers.items
            return [Instruction(HOST, (lodgers.go_home if kind == "return" else getattr(lodgers, kind),))]
        if isinstance(live, Touring):
            tourists = Tourists(self.team, self.wire, live, self.ops[number], arrays)
            self._rosters[number], self._tours[number] = tourists.items, tourists
            return [Instruction(HOST, (tourists.set_out,))]
        if isinstance(live, Shift):
            shift = partial(self.balances[live.shifting].shift, self.ops[number], live.back, arrays)
            return [Instruction(HOST, (shift,))]
        if isinstance(live, Dealing) and isinstance(op := self.ops[number], law.DealOp):
            return [Instruction(HOST, (Dealer(self.team, self.wire, op, live, self.parts, arrays),))]
        if isinstance(live, Visiting):
            self._rosters[number] = arrays[2]
            return visit(self.team, self.wire, live, self.ops[number], arrays)
        exchange = self.exchanges[number]
        return exchange.move(*halves) if kind == "move" else getattr(exchange, kind)(arrays)

    def _settle(self, agreement: Agreement) -> None:
        """A stage has failed on some rank. This finds the failure that one process would have reported."""
        status = self.wire.status
        own = None if status[OK] else self._in_whole_law(failure_in(self._manifest, status), agreement)
        self.agreed = min(filter(None, self.team.comm.allgather(own)), key=_precedence)
        if isinstance(agreement.domain, int) and agreement.domain in self._tours:
            self._tours[agreement.domain].sort()
        status[OK] = status[FAILURE] = 0

    def _in_whole_law(self, error: LocalMathError, agreement: Agreement) -> LocalMathError:
        def site(part: Part, place: int) -> int:
            return int(part.sites_at(np.array(place)))

        if (domain := agreement.domain) is not None and error.item is not None and error.contract != "coverage":
            if isinstance(domain, Part):
                error.item = site(domain, error.item)
            else:
                error.item = int(self.wire.read(self._rosters[domain].head(error.item + 1))[-1])
        for name, part in agreement.destinations.items():
            if error.contract == "conflict" and error.message.endswith(repr(name)):
                error.actual = site(part, error.actual)
        return error

    def reported(self, error: LocalMathError) -> LocalMathError:
        """An execution's failure: the one that was `agreed`, or that of a stage which every rank runs in full."""
        self.agreed = None
        if error.contract == "overflow":  # that of a split collection is found by a stage of one item
            error.item = None
        for copy, name in self.copies.items() if error.contract != "assertion" else ():
            error.message = error.message.replace(repr(copy), repr(name))
        return error


def _precedence(error: LocalMathError) -> tuple[int, int, int]:
    late = ["conflict", "overflow", "coverage"]
    phase = 1 + late.index(error.contract) if error.contract in late else 0
    return phase, error.item or 0, error.origin.line if error.origin else 0
