"""An ordered stage as steps: a map with an order, between the copies that keep a failure from changing its state."""

from __future__ import annotations

from xdsl.dialects.builtin import UnitAttr

from localmath.dialects import law, plan
from localmath.dialects.law.base import optional_integers
from localmath.dialects.law.schedules import StageSchedule
from localmath.dialects.plan.base import word_attribute
from localmath.passes.analysis import regions, sweeps, writes
from localmath.passes.analysis.slices import Slice
from localmath.passes.analysis.usage import usage
from localmath.passes.bufferize.stage import Stage
from localmath.passes.emit.keys import bits_of, encode
from localmath.passes.emit.memory import I64, Elements


class Walk(Stage):
    def _publish(self) -> None:
        """State is changed where it lies only if nothing can fail later, or read what it was."""
        steps, schedule = self.steps, law.schedule_of(self.op)
        if self.part.checks and sweeps.checks_come_first(self.op):
            self._check_beforehand()
        self.states = [port for port in self.ports if isinstance(port, law.StateOp)]
        self.state = {port.store: self._memory_for(port) for port in self.states}
        self.printed = {port: steps.array("printed", I64, 1) for port in self.ports if port.prints}
        counts = [
            (Elements((self.storage.parts_of(port.store).count,)), Elements((own,)))
            for port, own in self.printed.items()
        ]
        for held, own in counts:
            steps.copy("start", held, own)
        if self.part.checks and (schedule.lines or schedule.front or schedule.events):
            with steps.serial("doubt") as b:
                steps.set(b, doubt := steps.word(), 0)
            self._walk(schedule, doubt)
            with steps.within(plan.GuardOp(doubt)):  # some item has failed: one at a time, to find the first
                self._walk(StageSchedule())
        else:
            self._walk(schedule)
        for held, own in counts:
            steps.copy("commit", own, held)
        for port in self.states:
            if self.state[port.store] is not self.destinations[port.store]:
                written = regions.written_by(port) if port.source is port.store else None
                for box in regions.boxes_around(written, port.store):
                    steps.copy("commit", self.state[port.store], self.destinations[port.store], box)

    def _check_beforehand(self) -> None:
        stage, checks = self.op, self.part.checks
        self.part = Slice(stage).add_checks(checks, details=True)
        used = self.part.usage
        with self.steps.when_stale(() if used.is_topological and not used.relations else None):
            body, chosen = self._open(stage.box)
            with body.b.when(chosen):
                body.block(stage.body.block)
        self.part = self._effects(Slice(stage))

    def _memory_for(self, port: law.StateOp) -> Elements:
        stage, elements = self.op, self.storage.source(port.store)
        is_source = any(other is not port and other.source is port.store for other in self.states)
        # A sort reads the controls before any item runs. It can fail, though, after the state has been started.
        is_needed = port.source is not port.store if stage.by else port.store in usage(stage, ()).reads
        return self.steps.like("state", elements) if self.part.checks or is_source or is_needed else elements

    def _start(self, port: law.StateOp) -> None:
        """A copy of the state itself needs only what the items touch, and what is committed."""
        read = regions.read_from(self.op, port.store) if port.source is port.store else None
        boxes = regions.boxes_around(read, port.store)
        if read is not None:
            written = regions.boxes_around(regions.written_by(port), port.store)
            boxes = [*written, *(box for box in boxes if not writes.is_covered(box, written))]
        for box in boxes:
            self.steps.copy("start", self.storage.source(port.source), self.state[port.store], box)

    def _walk(self, schedule: StageSchedule, doubt: int | None = None) -> None:
        storage, stage, outside = self.storage, self.op, self.storage.moved
        for port in self.states:
            if self.state[port.store] is not storage.source(port.source):
                self._start(port)
        body, chosen = self._open(stage.box)
        fields = [handle.owner for handle in stage.by if isinstance(handle.owner, law.FieldOp)]
        keys = [encode(body.b, storage.source(field).read(body.b, body.item), field.dtype) for field in fields]
        order = body.b.insert(plan.OrderOp(chosen if keys else None, keys, [bits_of(field.dtype) for field in fields]))
        facts = {
            "lines": optional_integers(schedule.lines),
            "front": optional_integers(schedule.front),
            "events": UnitAttr() if schedule.events else None,
            "doubt": word_attribute(doubt),
        }
        order.properties |= {name: value for name, value in facts.items() if value is not None}
        storage.moved = outside | self.state
        body.values |= {port.port: count for port, count in self.printed.items()}
        with body.b.when(None if keys else chosen):
            body.block(stage.body.block)
        storage.moved = outside
