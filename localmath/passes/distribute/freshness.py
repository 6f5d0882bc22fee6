"""Places an exchange before each step that reads ghosts which may be stale."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from localmath.dialects import law
from localmath.passes.distribute.accesses import Items, Path, Work
from localmath.passes.distribute.batches import Batch
from localmath.passes.distribute.distribution import Distribution, Fetch
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.writing import place

Need = tuple[law.FieldOp, Items, Path | None]
"""The ghosts of a field that some items reach by a path. It names no rank, so all ranks decide alike."""


class Freshness:
    """Ghosts are fresh after `prepare` and `set`, so those of a field that the law never writes always are."""

    def __init__(
        self, module: ModuleOp, works: Mapping[law.StageOp, Work], batches: Mapping[law.RepeatOp, Batch]
    ) -> None:
        self.works, self.batches, self.changing = works, batches, _written(module)
        self.stale: dict[law.Step, list[Need]] = {}
        self._steps(module, frozenset())

    def _needs(self, step: law.Step) -> list[Need]:
        if isinstance(step, law.RepeatOp) and step in self.batches:
            return [(field, self.batches[step].items, None) for field in self.batches[step].fields]
        work = self.works.get(step) if isinstance(step, law.StageOp) else None
        if work is None:
            return []
        return [(field, work.items, path) for field, path in work.reads if not (work.is_local and path == work.own)]

    def _steps(self, parent: ModuleOp | law.RepeatOp, fresh: frozenset[Need]) -> frozenset[Need]:
        for step in parent.body.ops:
            if isinstance(step, law.Step):
                written = _written(step)
                is_loop = isinstance(step, law.RepeatOp) and step not in self.batches
                needs = self._loop(step, fresh) if is_loop else self._needs(step)  # type: ignore[arg-type]
                self.stale[step] = [need for need in needs if need[0] in self.changing and need not in fresh]
                fresh = frozenset(need for need in (*fresh, *needs) if need[0] not in written)
        return fresh

    def _loop(self, repeat: law.RepeatOp, fresh: frozenset[Need]) -> list[Need]:
        """What each round leaves fresh for the next is fetched only once, before the first."""
        written = _written(repeat)
        left = self._steps(repeat, frozenset(need for need in fresh if need[0] not in written))
        early: list[Need] = []
        spoilt: set[law.Store] = set()
        for step in repeat.body.ops:
            assert isinstance(step, law.Step)
            lasting = [need for need in self.stale[step] if need in left and need[0] not in spoilt]
            self.stale[step] = [need for need in self.stale[step] if need not in lasting]
            early += lasting
            spoilt |= _written(step)
        return early

    def insert_exchanges(self, scheme: Scheme, distribution: Distribution) -> None:
        for step, needs in self.stale.items():
            fields = list(dict.fromkeys(field for field, _, _ in needs))
            fetches = []
            for field in fields:
                sites = [scheme.reached(items, path) for other, items, path in needs if other is field]
                part = scheme.parts[field.shape]
                fetches.append(Fetch(field.label.data, part, part.route(np.concatenate(sites))))
            if fields:
                place(law.ExchangeOp(distribution.add(*fetches), [field.handle for field in fields]), step)


def _written(step: ModuleOp | law.Step) -> set[law.Store]:
    stages = [step] if isinstance(step, law.StageOp) else law.stages_in(step) if step.regions else []  # type: ignore[arg-type]
    return {port.store for stage in stages for port in law.ports_of(stage)}
