"""Communication as calls of the host, and the work that overlaps with an exchange."""

from __future__ import annotations

from localmath.dialects import law, plan
from localmath.dialects.facts import fact
from localmath.passes.analysis.dependencies import can_fail
from localmath.passes.analysis.sites import Box, volume
from localmath.passes.analysis.usage import usage
from localmath.passes.bufferize.storage import Storage
from localmath.passes.emit.steps import Steps
from localmath.passes.schedule.strategies import cost, is_prefilled


def call_host(storage: Storage, steps: Steps, kind: str, transfer: law.Transfer) -> None:
    """The memory is that which holds the fields at this point of the plan."""
    arrays = [memory for field in transfer.fields for memory in storage.source(field).memories]
    steps.add(plan.CallOp(kind, transfer.number.value.data, arrays))


def communicate(storage: Storage, steps: Steps, transfer: law.Transfer) -> None:
    if not isinstance(transfer, law.ExchangeOp):
        call_host(storage, steps, transfer.name.removeprefix("law."), transfer)
        return
    call_host(storage, steps, "send", transfer)
    if not isinstance(transfer.next_op, law.StageOp) or inside_of(transfer.next_op, steps.options) is None:
        call_host(storage, steps, "receive", transfer)


def inside_of(stage: law.StageOp, options: law.Options) -> Box | None:
    """The items that read none of the ghosts that are on their way, if the stage is one sweep and they are many."""
    exchange, ports = stage.prev_op, law.ports_of(stage)
    is_one_sweep = bool(ports) and all(
        law.schedule_of(port).strategy == "direct" and not is_prefilled(port) for port in ports
    )
    if not isinstance(exchange, law.ExchangeOp) or not is_one_sweep or not stage.runs_every_item:
        return None
    if stage.gate or stage.is_stepped or can_fail(stage) or law.schedule_of(stage).tiled:
        return None
    box, reads = list(stage.box), usage(stage).reads
    for field in exchange.fields:
        owned = fact(field.space, "part", {}).get("owns")
        for site in reads.get(field, ()):
            if site is None or owned is None:
                return None
            for axis, (low, high), extent in zip(site.axes, owned, site.shape, strict=True):
                if axis.binder is None and not low <= axis.offset < high:
                    return None
                if axis.binder is not None and high - low < extent:
                    first, end = box[axis.binder]
                    box[axis.binder] = max(first, low - axis.offset), min(end, high - axis.offset)
    return tuple(box) if volume(tuple(box)) * cost(stage.body.block) >= options.grain else None
