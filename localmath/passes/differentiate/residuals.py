"""Taping what an adjoint computes from some fields, where that is no larger: a Laplacian, say, and not its field.

The stage that computes it has the domain of the law's own stage, so law-fuse can join the two.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.scalars import PURE_OPS, is_float, width
from localmath.passes.analysis.sites import static_site
from localmath.passes.differentiate.building import Stage, Values, Workshop, bytes_of, record_of
from localmath.passes.differentiate.pruning import prune_stage, read_by, stores_in, written_by
from localmath.passes.differentiate.staging import load
from localmath.sizes import Extent, at_most


class Residual:
    """What a stage of a round's reverse takes from some fields, which is found before the forward step at `position`.

    `fields` gives for each the forward field that it is, or is a saved copy of.
    """

    def __init__(self, stage: law.StageOp, fields: Mapping[Any, Any], position: int) -> None:
        self.stage, self.fields, self.position, self.twins = stage, fields, position, Values()
        self.model = stage.clone(self.twins)
        self.ops, self.values = _split(self.model, [*fields])
        self.dtype = record_of(f"f{width(value.type) // 8}" for value in self.values)
        self.size = stage.domain.size * self.dtype.itemsize

    def take(self, shop: Workshop) -> law.FieldOp:
        """Makes the stage read a new field instead."""
        stage, originals = self.stage, {new: old for old, new in self.twins.items()}
        field = shop.field(f"{next(iter(self.fields.values())).label.data}.residual", stage.over, self.dtype)
        for value, read in zip(self.values, load(field, stage.body.block), strict=True):
            originals[value].replace_all_uses_with(read)
        prune_stage(stage)
        return field

    def computed(self) -> tuple[Stage, list[SSAValue]]:
        b = Stage(f"tape {self.stage.label.data}", self.model)
        b.values.update((copy.handle, field.handle) for copy, field in self.fields.items())
        for op in self.ops:
            b.copy(op, b.values)
        return b, [b.values[value] for value in self.values]


def _residual(stage: Any, fields: Mapping[Any, Any], position: int) -> Residual | None:
    is_plain = isinstance(stage, law.StageOp) and not (stage.ordered or stage.gate) and stage.runs_every_item
    if not (is_plain and isinstance(stage.domain, law.SpaceOp) and all(isinstance(f, law.FieldOp) for f in fields)):
        return None
    return found if (found := Residual(stage, fields, position)).values else None


def every_residual(positions: Mapping[Any, int], versions: Mapping[Any, Any], room: Extent) -> list[Residual]:
    """All that these adjoints take from the stores of `versions`, if it fits. Then no forward step runs again."""
    found = []
    for step, position in positions.items():
        if fields := {store: versions[store] for store in read_by([step]) if store in versions}:
            if (residual := _residual(step, fields, position)) is None:
                return []
            found.append(residual)
    return found if at_most(sum(each.size for each in found), room) else []


def some_residuals(steps: Sequence[Any], fields: Sequence[Any], forward: Sequence[Any]) -> list[Residual]:
    """Those of fields that the steps do not write, and that only one of them reads."""
    found, readers = [], {step: read_by([step]) for step in steps}
    for step in steps:
        if own := {field: field for field in fields if [each for each in steps if field in readers[each]] == [step]}:
            first = next(k for k, each in enumerate(forward) if own.keys() & written_by([each]))
            if (residual := _residual(step, own, first)) and at_most(residual.size, bytes_of(own)):
                found.append(residual)
    return found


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
