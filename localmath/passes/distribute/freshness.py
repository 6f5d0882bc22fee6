"""Places a transfer before each step that reads ghosts or copies which may be stale."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from localmath.dialects import law
from localmath.passes.distribute.accesses import Items, Path, Work
from localmath.passes.distribute.batches import Batch
from localmath.passes.distribute.copies import Copies
from localmath.passes.distribute.distribution import Distribution, Fetch
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.writing import place

Need = tuple[law.FieldOp, Items | None, Path | None]
"""The ghosts of a field that some items reach by a path, or its copy. It names no rank, so all ranks decide alike."""


class Freshness:
    """Ghosts are fresh after `prepare` and `set`, so those of a field that the law never writes always are."""

    def __init__(
        self, module: ModuleOp, works: Mapping[law.StageOp, Work], batches: Mapping[law.RepeatOp, Batch], copies: Copies
    ) -> None:
        self.works, self.batches, self.copies, self.changing = works, batches, copies, _written(module)
        self.stale: dict[law.Step, list[Need]] = {}
        self._steps(module, frozenset())

    def _needs(self, step: law.Step) -> list[Need]:
        if isinstance(step, law.RepeatOp) and step in self.batches:
            return [(field, self.batches[step].items, None) for field in self.batches[step].fields]
        if not isinstance(step, law.StageOp):
            return []
        needs: list[Need] = [(field, None, None) for field in self.copies.gathered.get(step, ())]
        if (work := self.works.get(step)) is not None:
            needs += [(field, work.items, path) for field, path in work.reads if not work.is_local or path != work.own]
        return needs

    def _steps(self, parent: ModuleOp | law.RepeatOp, fresh: frozenset[Need]) -> frozenset[Need]:
        for step in parent.body.ops:
            if isinstance(step, law.Step):
                written = _written(step)
                is_loop = isinstance(step, law.RepeatOp) and step not in self.batches
                needs = self._loop(step, fresh) if is_loop else self._needs(step)  # type: ignore[arg-type]
                may_change = (need for need in needs if need[1] is None or need[0] in self.changing)
                self.stale[step] = [need for need in may_change if need not in fresh]
                fresh = frozenset(need for need in (*fresh, *needs) if need[0] not in written)
                fresh |= {(field, None, None) for field in self.copies.returns.get(step, ())}  # type: ignore[call-overload]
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

    def insert_transfers(self, scheme: Scheme, distribution: Distribution) -> None:
        for step, needs in self.stale.items():
            for field in dict.fromkeys(field for field, items, _ in needs if items is None):
                self.copies.gather(field, step, scheme, distribution)
            fields = list(dict.fromkeys(field for field, items, _ in needs if items))
            fetches = []
            for field in fields:
                sites = [scheme.reached(items, path) for other, items, path in needs if other is field and items]
                part = scheme.parts[field.shape]
                fetches.append(Fetch(field.label.data, part, part.route(np.concatenate(sites))))
            if fields:
                place(law.ExchangeOp(distribution.add(*fetches), [field.handle for field in fields]), step)


def _written(step: ModuleOp | law.Step) -> set[law.Store]:
    transfers = (op for op in step.walk() if isinstance(op, law.Transfer))
    stages = [step] if isinstance(step, law.StageOp) else law.stages_in(step) if step.regions else []  # type: ignore[arg-type]
    ports = (port for stage in stages for port in law.ports_of(stage))
    return {port.store for port in ports} | {field for transfer in transfers for field in transfer.destinations}
