"""Stages of a repeat that only pass elements from field to field, so that the fields can trade their memory instead."""

from __future__ import annotations

import math
from dataclasses import dataclass

from localmath.dialects import law
from localmath.passes.analysis import writes
from localmath.passes.analysis.dependencies import can_fail, steps_of, touched
from localmath.passes.analysis.sites import is_whole, own_site, site_of
from localmath.passes.analysis.writes import writes_every_item
from localmath.sizes import same


@dataclass(frozen=True)
class Debt:
    """A field that gives its elements to `holder` and takes none. It is owed a copy until `writer` replaces them."""

    field: law.Store
    holder: law.Store
    writer: law.StageOp


@dataclass(frozen=True)
class Rotation:
    """In each cycle a field takes the memory of the next, and the last that of the first."""

    stage: law.StageOp
    cycles: tuple[tuple[law.Store, ...], ...]
    debts: tuple[Debt, ...]

    @property
    def fields(self) -> list[law.Store]:
        return [field for cycle in self.cycles for field in cycle]

    @property
    def period(self) -> int:
        return math.lcm(*map(len, self.cycles))

    @property
    def is_pure(self) -> bool:
        """Whether trading memory is all that there is to do."""
        return not self.debts and is_whole(self.stage.box, self.stage.domain.shape)


def sources_of(stage: law.StageOp) -> dict[law.Store, law.Store] | None:
    """For each field that a stage writes, the other one whose element each item copies, if that is all it does."""
    ports = law.ports_of(stage)
    if stage.gate or stage.is_stepped or can_fail(stage) or not all(map(writes_every_item, ports)):
        return None
    sources = {port.store: source for port in ports if (source := _copied(port))}
    return sources if ports and len({*sources.values()}) == len(ports) else None


def _copied(port: law.Port) -> law.Store | None:
    (publish, *others), own = port.publishes, own_site(law.stage_of(port))
    reads = [value.owner for value in publish.values]
    if others or not isinstance(reads[0], law.ReadOp):
        return None
    source = reads[0].store
    is_whole_element = all(
        isinstance(read, law.ReadOp)
        and (read.store, read.component, read.slot) == (source, k, None)
        and site_of(read) == own
        for k, read in enumerate(reads)
    )
    is_alike = (
        isinstance(source, law.FieldOp) and source.dtype == port.store.dtype and same(source.shape, port.store.shape)
    )
    return source if is_whole_element and is_alike and source is not port.store else None


def rotation_of(stage: law.StageOp) -> Rotation | None:
    repeat = stage.parent_op()
    if (
        not isinstance(repeat, law.RepeatOp)
        or isinstance(stage.prev_op, law.Transfer)
        or not (sources := sources_of(stage))
    ):
        return None
    debts = [_debt(stage, repeat, source, field) for field, source in sources.items() if source not in sources]
    if None in debts or any(field.handle is repeat.until for field in (*sources, *sources.values())):
        return None
    cycles = []
    for field in sorted(sources, key=lambda field: field in sources.values()):  # a chain starts where nothing is taken
        cycle = [field]
        while cycle[-1] in sources and (following := sources.pop(cycle[-1])) is not field:
            cycle.append(following)
        cycles += [tuple(cycle)] * (len(cycle) > 1)
    return Rotation(stage, tuple(cycles), tuple(filter(None, debts)))


def _debt(stage: law.StageOp, repeat: law.RepeatOp, field: law.Store, holder: law.Store) -> Debt | None:
    """If the next step to touch the field only assigns to it, and the holder has not changed by then."""
    steps = steps_of(repeat)
    position = steps.index(stage)
    for step in steps[position + 1 :] + steps[:position]:
        reads, written = touched(step)
        if field.label.data in reads | written:
            ports = law.ports_of(step) if isinstance(step, law.StageOp) and not step.gate else []
            assigns = any(
                port.store is field and writes_every_item(port) and writes.certain_writes(port) for port in ports
            )
            return Debt(field, holder, step) if assigns and field.label.data not in reads else None  # type: ignore[arg-type]
        if holder.label.data in written:
            return None
    return None
