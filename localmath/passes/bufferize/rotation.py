"""Fields that trade their memory between the rounds of a repeat, and go home when it ends or fails."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from localmath.dialects import law, plan
from localmath.passes.analysis import writes
from localmath.passes.analysis.rotations import Rotation
from localmath.passes.analysis.sites import Box
from localmath.passes.bufferize.storage import Storage
from localmath.passes.emit.memory import Elements
from localmath.passes.emit.steps import Steps


class Rotor:
    """Its repeat is written out for a whole number of periods. Status words say how far it has turned as it runs."""

    def __init__(self, storage: Storage, steps: Steps, rotation: Rotation) -> None:
        self.storage, self.steps, self.rotation, self.turns = storage, steps, rotation, 0
        self.homes = self._places()
        self.away: list[tuple[int, dict[law.Store, Elements]]] = []
        """After each turn but the last of a period: the word that is set while the fields are there, and where."""
        self.owed = {debt: steps.word() for debt in rotation.debts}

    def _places(self) -> dict[law.Store, Elements]:
        return {field: self.storage.source(field) for field in self.rotation.fields}

    def turn(self) -> None:
        """In place of the stage. What lies outside its box stays with its field."""
        steps, storage, rotation, before = self.steps, self.storage, self.rotation, self._places()
        for cycle in rotation.cycles:
            storage.moved = storage.moved | {
                field: before[cycle[(k + 1) % len(cycle)]] for k, field in enumerate(cycle)
            }
        for rim in writes.subtract(writes.whole(rotation.fields[0]), rotation.stage.box):
            self._move("rim", before, self._places(), rim)
        self.turns += 1
        if self.turns < rotation.period:
            self.away.append((steps.word(), self._places()))
        with steps.serial("turn") as b:
            for turns, (word, _) in enumerate(self.away, 1):
                steps.set(b, word, int(turns == self.turns % rotation.period))
            for word in self.owed.values():
                steps.set(b, word, 1)

    @contextmanager
    def around(self, stages: Sequence[law.Step]) -> Iterator[None]:
        """A stage that replaces what a field is owed needs a copy only of the rest."""
        steps, debts = self.steps, [debt for debt in self.rotation.debts if debt.writer in stages]
        for debt in debts:
            with steps.within(plan.GuardOp(self.owed[debt])):
                for rest in writes.subtract(self.rotation.stage.box, debt.writer.box):
                    steps.copy("rim", self.storage.source(debt.holder), self.storage.source(debt.field), rest)
        yield
        for debt in debts:
            with steps.serial("settled") as b:
                steps.set(b, self.owed[debt], 0)

    def go_home(self) -> None:
        steps = self.steps
        for word, places in self.away:
            with self._once(word):
                self._move("home", places, self.homes, None)
        for debt, word in self.owed.items():
            with self._once(word):
                steps.copy("owed", self.homes[debt.holder], self.homes[debt.field], self.rotation.stage.box)

    @contextmanager
    def _once(self, word: int) -> Iterator[None]:
        with self.steps.within(plan.GuardOp(word)), self.steps.always():
            yield
            with self.steps.serial("home") as b:
                self.steps.set(b, word, 0)

    def _move(
        self, name: str, sources: Mapping[law.Store, Elements], targets: Mapping[law.Store, Elements], box: Box | None
    ) -> None:
        """All at once: an item loads every scalar before it stores any."""
        fields = [field for field in sources if sources[field] is not targets[field]]
        source, target = (
            Elements(tuple(array for field in fields for array in side[field].arrays)) for side in (sources, targets)
        )
        self.steps.copy(name, source, target, box)
