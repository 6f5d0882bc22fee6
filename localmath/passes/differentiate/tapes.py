"""A repeat's tape: for each round of a block, the fields that its reverse takes from its forward run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from localmath.dialects import law, limits
from localmath.passes.analysis.sites import items_of, static_site
from localmath.passes.differentiate.building import Body, Stage, Workshop, before, bytes_of, refused
from localmath.passes.differentiate.pruning import prune_stage, read_by, written_by
from localmath.passes.differentiate.residuals import Residual, some_residuals
from localmath.passes.schedule.strategies import cost
from localmath.sizes import Extent, typical

Slot = Callable[[Body], SSAValue]
_OPS_A_BYTE = 8
"""A stage that takes more for what it writes is slower than writing that to a tape and reading it back."""


def is_worth_keeping(step: Operation) -> bool:
    stores = written_by([step])
    if not isinstance(step, law.StageOp) or not all(isinstance(store, law.FieldOp) for store in stores):
        return False
    return cost(step.body.block) * typical(items_of(step)) > _OPS_A_BYTE * max(typical(bytes_of(stores)), 2**6)


class Shelves:
    """Several copies of some fields. A slot is written before it is read, so they start with no values."""

    def __init__(self, shop: Workshop, repeat: law.RepeatOp, fields: Sequence[Any], count: Extent, role: str) -> None:
        self.repeat, self.count = repeat, count
        if any(len(field.shape) == limits.RANK for field in fields):
            raise refused(repeat, f"a checkpoint needs one more axis, and a space has at most {limits.RANK}")
        self.copies = {
            field: shop.field(f"{field.label.data}.{role}", shop.space((count, *field.shape)), field.dtype)
            for field in fields
        }
        shop.unread.update(self.copies.values())

    def transfer(self, field: Any, slot: Slot, saves: bool, gate: Any = None, live: Any = None) -> Operation:
        b = Stage(f"{'save' if saves else 'restore'} {field.label.data}", self.repeat, field.on, gate)
        copies = self.copies[field]
        here, there = b.own(field), b.at(copies.on, [slot(b), *b.op.binders])
        if saves:
            b.assign(copies, b.element(live or field, here), site=there)
        else:
            b.assign(field, b.element(copies, there))
        return b.op

    def transfers(self, slot: Slot, saves: bool, gate: Any = None) -> list[Operation]:
        return [self.transfer(field, self.within(slot), saves, gate) for field in self.copies]

    def within(self, slot: Slot) -> Slot:
        return lambda b: b.clamped(slot(b), self.count)


class Tape(Shelves):
    """Of the `fields` that the steps of a round's `reverse` read as the round found them.

    `kept` gives, for one that stands for a step's result instead, the step's position and the field that it writes.
    """

    def __init__(
        self,
        shop: Workshop,
        repeat: law.RepeatOp,
        reverse: Sequence[Any],
        fields: Sequence[Any],
        length: Extent,
        kept: Mapping[Any, Any],
        residuals: Mapping[Any, Residual],
    ) -> None:
        changed = {*written_by(reverse), *kept}
        more = some_residuals(reverse, [field for field in fields if field not in changed], [*repeat.body.ops])
        self.residuals = {**residuals, **{each.take(shop): each for each in more}}
        replaced = {field for residual in more for field in residual.fields}
        self.sources = {field: kept.get(field, (-1, field)) for field in fields if field not in replaced}
        super().__init__(shop, repeat, [*self.sources, *self.residuals], length, "tape")

    def recording(self, steps: Sequence[Operation], slot: Slot) -> list[Operation]:
        """The slot is not clamped: cpu-skew must see that each round has its own."""
        saves = [(k, self.transfer(field, slot, True, live=live)) for field, (k, live) in self.sources.items()]
        for field, residual in self.residuals.items():
            (b, values), copies = residual.computed(), self.copies[field]
            b.assign(copies, values, site=b.at(copies.on, [slot(b), *b.op.binders]))
            saves.append((residual.position - 1, prune_stage(b.op)))
        return [step for _, step in sorted([*enumerate(steps), *saves], key=lambda pair: pair[0])]

    def playing(self, steps: Sequence[Operation], slot: Slot) -> list[Operation]:
        """What the steps only read, and at static sites, they read from the tape itself."""
        written, slot = written_by(steps), self.within(slot)
        reads = [op for step in steps for op in step.walk() if isinstance(op, law.ReadOp) and op.store in self.copies]
        restored = {*written, *(read.store for read in reads if not _is_direct(read.site.owner))}
        slots: dict[Operation, SSAValue] = {}
        for read in (read for read in reads if read.store not in restored):
            at: Any = read.site.owner
            copies, stage = self.copies[read.store], law.stage_of(read)
            if stage not in slots:
                with before(stage.body.block.first_op) as b:
                    slots[stage] = slot(b)
            with before(read) as b:
                site = b.at(copies.on, [slots[stage], *at.coordinates], (0, *at.offsets), [k + 1 for k in at.wrapped])
            read.operands = [copies.handle, site, *read.operands[2:]]
        return [*(self.transfer(field, slot, False) for field in read_by(steps) if field in self.copies), *steps]


def _is_direct(at: Any) -> bool:
    return len(at.coordinates) == len(at.shape) and static_site(at) is not None
