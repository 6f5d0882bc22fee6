"""Removes what a backward sweep does not need. The forward sweep has passed every check, so those go too."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import law
from localmath.passes.analysis import writes
from localmath.passes.analysis.slices import Slice
from localmath.passes.analysis.topology import fields_of
from localmath.passes.analysis.usage import is_temporary
from localmath.passes.differentiate.building import remove
from localmath.passes.verify.flow import without_values


def needed_by(stage: law.StageOp, ops: Iterable[Operation], values: Iterable[SSAValue] = ()) -> set[Any]:
    """The ops and the values that these depend on."""
    part = Slice(stage)
    for op in ops:
        part.add(op, op.operands)
    part.add(stage, values)
    return {*part.ops, *part.values}


def prune_stage(stage: law.StageOp, ports: Sequence[law.Port] | None = None) -> law.StageOp:
    """Down to what some of its ports need."""
    ports = law.ports_of(stage) if ports is None else ports
    halts = [op for op in stage.walk() if isinstance(op, law.HaltOp)] if stage.ordered else []
    _sweep(stage.body.block, needed_by(stage, [*ports, *(op for port in ports for op in port.publishes), *halts]))
    return stage


def _sweep(block: Block, needed: set[Any]) -> None:
    for op in reversed(list(block.ops)):
        if isinstance(op, scf.YieldOp | law.NextOp):
            continue
        if op not in needed:
            remove(op)
        elif isinstance(op, scf.IfOp | law.LoopOp):
            carried = op.body.block.args[1:] if isinstance(op, law.LoopOp) else op.results
            _narrow(op, [k for k, value in enumerate(carried) if value in needed], needed)


def _narrow(op: Any, kept: list[int], needed: set[Any]) -> None:
    for block in (block for region in op.regions for block in region.blocks):
        last = block.last_op
        values = [last.operands[k] for k in kept]
        block.add_op(law.NextOp(values, last.proceed) if isinstance(last, law.NextOp) else scf.YieldOp(*values))
        remove(last)
        _sweep(block, needed)
    if len(kept) == len(op.results):
        return
    if isinstance(op, law.LoopOp):
        body = op.body.detach_block(0)
        for argument in [argument for k, argument in enumerate(body.args[1:]) if k not in kept]:
            body.erase_arg(argument)
        made: Operation = law.LoopOp(op.begin, op.end, op.maximum, [op.initial[k] for k in kept], body)
    else:
        made = scf.IfOp(op.cond, [op.results[k].type for k in kept], op.detach_region(0), op.detach_region(0))
    made.location = op.location
    op.parent.insert_op_before(made, op)
    for k, result in zip(kept, made.results, strict=True):
        op.results[k].replace_all_uses_with(result)
    remove(op)


def stages_of(steps: Iterable[Operation]) -> list[law.StageOp]:
    inner = (law.stages_in(step) if isinstance(step, law.RepeatOp) else [step] for step in steps)
    return [stage for stages in inner for stage in stages if isinstance(stage, law.StageOp)]


def written_by(steps: Iterable[Operation]) -> list[law.Store]:
    return list(dict.fromkeys(port.store for stage in stages_of(steps) for port in law.ports_of(stage)))


def read_by(steps: Iterable[Operation]) -> list[law.Store]:
    """Folds apart, which also go on from what is stored."""
    return stores_in(op for step in steps for op in step.walk())


def stores_in(ops: Iterable[Operation]) -> list[law.Store]:
    found: list[Any] = []
    for op in ops:
        if isinstance(op, law.Step | law.BodyOperation):
            for owner in (handle.owner for handle in op.operands[isinstance(op, law.Port) :]):
                found += fields_of(owner) if isinstance(owner, law.Relation) else [owner]
    return list(dict.fromkeys(store for store in found if isinstance(store, law.Store)))


def inherited(steps: Sequence[Operation], among: Sequence[law.Store]) -> list[law.Store]:
    """The temporaries of which loose steps may read something that they have not written."""
    holder = law.new_module()
    holder.body.block.add_ops(steps)
    faults = without_values(holder, [store for store in among if isinstance(store, law.FieldOp)])
    for step in steps:
        step.detach()
    return [store for store in among if store in faults]


def pruned(steps: Iterable[Any], wanted: Iterable[law.Store]) -> list[Any]:
    """Loose steps, down to what gives these temporaries and all other stores their final values."""
    steps = list(steps)
    _needs(steps, set(wanted), kept := dict[Any, Any]())
    return _keep(steps, kept)


def _needs(steps: Sequence[Any], wanted: set[Any], kept: dict[Any, Any]) -> set[Any]:
    """What is wanted before the steps. Notes the repeats and the ports that matter, and changes nothing."""
    for step in reversed(steps):
        ports = [port for stage in stages_of([step]) for port in law.ports_of(stage)]
        if not (ports := [port for port in ports if port.store in wanted or not is_temporary(port.store)]):
            continue
        if isinstance(step, law.RepeatOp):
            kept[step], known = (), -1
            wanted = wanted | {handle.owner for handle in step.operands}
            while known < len(wanted):
                known, wanted = len(wanted), wanted | _needs(list(step.body.ops), wanted, kept)
            continue
        kept[step] = ports = law.ports_of(step) if step.ordered else [*dict.fromkeys([*kept.get(step, ()), *ports])]
        needed = needed_by(step, [*ports, *(op for port in ports for op in port.publishes)])
        reads = stores_in(op for op in step.walk() if step.ordered or op is step or op in needed)
        wanted = wanted - {port.store for port in ports if _replaces(port)} | set(reads)
    return wanted


def _replaces(port: law.Port) -> bool:
    if law.stage_of(port).gate or port.part or isinstance(port, law.StateOp):
        return False
    if isinstance(port, law.CollectOp) or port.blank is not None:
        return True
    return not isinstance(port, law.ReduceOp) and writes.is_covered(
        writes.whole(port.store), writes.certain_writes(port)
    )


def _keep(steps: Sequence[Any], kept: dict[Any, Any]) -> list[Any]:
    for step in steps:
        if step not in kept:
            remove(step)
        elif isinstance(step, law.RepeatOp):
            _keep(list(step.body.ops), kept)
        else:
            prune_stage(step, kept[step])
    return [step for step in steps if step in kept]
