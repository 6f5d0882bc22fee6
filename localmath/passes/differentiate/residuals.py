"""Taping what an adjoint computes from some fields, where that is no larger: a Laplacian, say, and not its field.

The stage that computes it has the domain of the law's own stage, so law-fuse can join the two.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.scalars import PURE_OPS, is_float
from localmath.passes.analysis.sites import static_site
from localmath.passes.differentiate.building import Stage, Values, Workshop, before, bytes_of, record_of
from localmath.passes.differentiate.pruning import prune_stage, read_by, stores_in
from localmath.sizes import at_most


class Residual(NamedTuple):
    """`values` come from `fields` by `ops`, all of `stage`."""

    stage: law.StageOp
    fields: Sequence[Any]
    ops: Sequence[Operation]
    values: Sequence[SSAValue]

    def computed(self) -> tuple[Stage, list[SSAValue]]:
        b = Stage(f"tape {self.stage.label.data}", self.stage)
        for op in self.ops:
            b.copy(op, b.values)
        return b, [b.values[value] for value in self.values]


def take_residuals(shop: Workshop, steps: Sequence[Any], fields: Sequence[Any]) -> dict[law.FieldOp, Residual]:
    """Makes the steps read new fields instead of some of these, which they do not write."""
    residuals, readers = {}, {step: read_by([step]) for step in steps}
    for stage in (step for step in steps if isinstance(step, law.StageOp) and not step.ordered):
        own = [field for field in fields if [step for step in steps if field in readers[step]] == [stage]]
        if not own or stage.gate or not stage.runs_every_item or not isinstance(stage.domain, law.SpaceOp):
            continue
        copy: Any = stage.clone(twins := Values())
        ops, values = _split(copy, own)
        dtype = record_of(f"f{value.type.bitwidth // 8}" for value in values)  # type: ignore[attr-defined]
        if values and at_most(stage.domain.size * dtype.itemsize, bytes_of(own)):
            field = shop.field(f"{own[0].label.data}.residual", stage.over, dtype)
            residuals[field], originals = Residual(copy, own, ops, values), {new: old for old, new in twins.items()}
            with before(stage.body.block.first_op) as b:
                for value, read in zip(values, b.element(field, b.at(field.on, stage.binders)), strict=True):
                    originals[value].replace_all_uses_with(read)
            prune_stage(stage)
    return residuals


def _split(stage: law.StageOp, fields: Sequence[Any]) -> tuple[list[Operation], list[SSAValue]]:
    """The ops that need only these fields and cannot fail, and the floats that other ops take from the fields."""
    ops, known, varying = list[Operation](), set[SSAValue](stage.body.block.args), dict[SSAValue, None]()
    for op in stage.body.ops:
        if isinstance(op, law.AtOp):
            is_taken = (site := static_site(op)) is not None and site.is_inside and known.issuperset(op.coordinates)
        elif isinstance(op, law.ReadOp):
            is_taken = op.store in fields and known.issuperset(op.operands[1:])
        else:
            is_taken = (op.name in PURE_OPS or op.name == "arith.constant") and known.issuperset(op.operands)
        if is_taken:
            ops.append(op)
            known.update(op.results)
            if isinstance(op, law.ReadOp) or not varying.keys().isdisjoint(op.operands):
                varying[op.results[0]] = None
    taken = set(ops)
    values = [value for value in varying if any(use.operation not in taken for use in value.uses)]
    is_all = not set(fields).intersection(stores_in(op for op in stage.walk() if op not in taken))
    return ops, values if is_all and all(is_float(value.type) for value in values) else []
