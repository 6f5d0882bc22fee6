"""Communication as calls of the host, and the work that overlaps with an exchange."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.ir import SSAValue

from localmath.dialects import law, manifest, plan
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
    if isinstance(transfer, law.DealOp):
        arrays += [storage.single(transfer.source).memory, *storage.source(transfer.collection).memories]
    steps.add(plan.CallOp(kind, transfer.number.value.data, arrays))


def communicate(storage: Storage, steps: Steps, transfer: law.Transfer) -> None:
    if isinstance(transfer, law.RelayOp) and transfer.onward is not None:
        return call_host(storage, steps, "onward", transfer)
    if isinstance(transfer, law.ReturnOp) and transfer.last is not None:
        with steps.within(plan.GuardOp(steps.word(1))), steps.always():  # on a GPU a call needs a guard
            return call_host(storage, steps, "leave", transfer)
    if not isinstance(transfer, law.ExchangeOp):
        return call_host(storage, steps, transfer.name.removeprefix("law."), transfer)
    call_host(storage, steps, "send", transfer)
    if not isinstance(transfer.next_op, law.StageOp) or inside_of(transfer.next_op, steps.options) is None:
        call_host(storage, steps, "receive", transfer)


def item_numbers(storage: Storage, stage: law.StageOp) -> list[SSAValue]:
    """The memory that has the items' numbers in the whole law, if the stage runs over those of a visit or a stay."""
    users = (use.operation for use in stage.prefix.uses) if stage.prefix else ()
    return [storage.single(op.items).memory for op in users if isinstance(op, law.VisitOp | law.LodgeOp)]


@contextmanager
def forgiving(steps: Steps, stage: law.StageOp) -> Iterator[None]:
    """Around a stage. If it is `forgiven`, the law goes on after its failure."""
    if not fact(stage, "forgiven") or not can_fail(stage):
        yield
        return
    with steps.always(), steps.serial("entered") as b:
        steps.set(b, entered := steps.word(), steps.is_set(b, manifest.OK))
    yield
    with steps.within(plan.GuardOp(entered)), steps.always(), steps.serial("forgive") as b:
        is_failure = b.compare("ne", steps.get(b, manifest.FAILURE), manifest.INTERRUPTED)
        steps.set(b, manifest.OK, b.either(steps.is_set(b, manifest.OK), is_failure))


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
