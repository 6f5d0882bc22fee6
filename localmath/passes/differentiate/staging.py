"""A costly stage that folds, as two stages: a map leaves the terms in a field, and a cheap stage folds them.

Each fold evaluates the items for itself, and often one by one. A map does so once, and in vectors.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import scf
from xdsl.dialects.builtin import StringAttr, i1
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from localmath.dialects import law
from localmath.dialects.law.schedules import Pin
from localmath.dialects.scalars import constant_value, is_float, width
from localmath.passes.analysis import writes
from localmath.passes.analysis.slices import Slice
from localmath.passes.differentiate.building import Body, Values, Workshop, before, loops_around, record_of
from localmath.passes.differentiate.pruning import prune_stage
from localmath.passes.schedule.strategies import cost, key_slice

_OPS_A_TERM = 16
"""With fewer, storing a term and loading it again costs more than it saves."""


def field_for(shop: Workshop, stage: law.StageOp, values: Sequence[SSAValue], role: str) -> law.FieldOp:
    kinds = ("?" if x.type == i1 else f"{'f' if is_float(x.type) else 'i'}{width(x.type) // 8}" for x in values)
    return shop.field(f"{stage.label.data}.{role}", stage.over, record_of(kinds))


def store(field: law.FieldOp, block: Block, values: Sequence[SSAValue]) -> None:
    """Makes each item leave these values in the field, at the end of a block that it runs once at most."""
    end: Any = block.last_op
    stage = law.stage_of(end)
    with before(stage.body.block.first_op) as b:
        port = b.insert(law.UniqueOp(field.handle))
    b = Body(Block(), stage.location)
    b.insert(law.PublishOp(port.port, b.at(field.on, stage.binders), values))
    Rewriter.inline_block(
        b.block, InsertPoint.before(end) if isinstance(end, scf.YieldOp) else InsertPoint.at_end(block)
    )


def load(field: law.FieldOp, block: Block) -> list[SSAValue]:
    """The same values, at the start of a block of a later stage."""
    first: Any = block.first_op
    with before(first) as b:
        return b.element(field, b.at(field.on, law.stage_of(first).binders))


def unfused(fold: law.StageOp) -> law.StageOp:
    fold.attributes["pin"] = law.PinAttr(Pin(fuse=False))
    return fold


def in_two_stages(shop: Workshop, stage: law.StageOp) -> list[law.StageOp]:
    ports = [port for port in law.ports_of(stage) if _is_worth_apart(port)]
    if not ports or not isinstance(stage.domain, law.SpaceOp):
        return [stage]
    fold: Any = stage.clone(twins := Values(), blocks := dict[Block, Block]())
    fold.properties["label"] = StringAttr(f"{stage.label.data}.sum")
    for block, values in _terms(ports).items():
        store(field := field_for(shop, stage, values, "terms"), block, values)
        found = dict(zip((twins[value] for value in values), load(field, blocks[block]), strict=True))
        for op in blocks[block].ops:
            if isinstance(op, law.PublishOp | scf.IfOp):
                op.operands = [found.get(operand, operand) for operand in op.operands]
    sums: Any = [twins[port.port].owner for port in ports]
    return [
        prune_stage(stage, [each for each in law.ports_of(stage) if each not in ports]),
        unfused(prune_stage(fold, sums)),
    ]


def _terms(ports: Sequence[law.Port]) -> dict[Block, list[SSAValue]]:
    """By block, the floats that are written and the conditions under which they are."""
    found: dict[Any, list[SSAValue]] = {}
    for write in (write for port in ports for write in port.publishes):
        op: Any = write
        values = [x for x in (*write.values, *write.keys) if is_float(x.type) or x.type == i1]
        while not isinstance(op, law.StageOp):
            if terms := [value for value in values if constant_value(value) is None]:
                found[op.parent] = [*dict.fromkeys([*found.get(op.parent, ()), *terms])]
            op = op.parent_op()
            values = [op.cond] if isinstance(op, scf.IfOp) else []
    return found


def _is_worth_apart(port: law.Port) -> bool:
    stage = law.stage_of(port)
    if not isinstance(port, law.ReduceOp | law.ResolveOp) or writes.private_site(port):
        return False
    if any(map(loops_around, port.publishes)):
        return False
    keys = key_slice(port).usage
    is_in_vectors = isinstance(port, law.ReduceOp) and (port.order == "tree" or not keys.is_topological)
    if is_in_vectors and len(law.ports_of(stage)) == 1:
        return False
    count = sum(map(len, _terms([port]).values()))
    whole, rest = Slice(stage).add_writes(port), Slice(stage)
    rest.add(stage, [write.site for write in port.publishes if write.site])
    return cost(stage.body.block, whole) - cost(stage.body.block, rest) > _OPS_A_TERM * count > 0
