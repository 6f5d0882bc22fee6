"""A costly adjoint that sums through a table, as two stages: a fold evaluates items one by one, a map in vectors."""

from __future__ import annotations

from typing import Any

from xdsl.dialects.builtin import StringAttr

from localmath.dialects import law
from localmath.dialects.scalars import width
from localmath.passes.analysis.slices import Slice
from localmath.passes.differentiate.building import Body, Values, Workshop, before, record_of
from localmath.passes.differentiate.pruning import prune_stage
from localmath.passes.schedule.strategies import cost, key_slice

_OPS_A_TERM = 16
"""With fewer, storing a term and loading it again costs more than vectors save."""


def in_two_stages(shop: Workshop, stage: law.StageOp) -> list[law.StageOp]:
    ports = [port for port in law.ports_of(stage) if _sums_through_a_table(port)]
    part = Slice(stage)
    for port in ports:
        part.add_writes(port, sites=False)
    terms = [*dict.fromkeys(value for port in ports for write in port.publishes for value in write.values)]
    is_plain = isinstance(stage.domain, law.SpaceOp) and not any(op.regions for op in part.ops)
    if not (terms and is_plain and cost(stage.body.block, part) > _OPS_A_TERM * len(terms)):
        return [stage]
    field = shop.field(f"{stage.label.data}.terms", stage.over, record_of(f"f{width(x.type) // 8}" for x in terms))
    fold: Any = stage.clone(twins := Values())
    fold.properties["label"] = StringAttr(f"{stage.label.data}.sum")
    with before(fold.body.block.first_op) as b:
        stored = {twins[x]: read for x, read in zip(terms, b.element(field, b.at(field.on, fold.binders)), strict=True)}
    sums: Any = [twins[port.port].owner for port in ports]
    for write in (write for port in sums for write in port.publishes):
        write.operands = [stored.get(operand, operand) for operand in write.operands]
    with before(stage.body.block.first_op) as b:
        port = b.insert(law.UniqueOp(field.handle))
    b = Body(stage.body.block, stage.location)
    b.insert(law.PublishOp(port.port, b.at(field.on, stage.binders), terms))
    return [prune_stage(stage, [each for each in law.ports_of(stage) if each not in ports]), prune_stage(fold, sums)]


def _sums_through_a_table(port: law.Port) -> bool:
    keys = key_slice(port).usage
    return isinstance(port, law.ReduceOp) and keys.is_topological and any(each.is_stored for each in keys.relations)
