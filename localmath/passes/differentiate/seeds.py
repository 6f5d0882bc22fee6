"""Seeds and fills that use a parameter, as stages of their own. A port's region cannot read a partner."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from xdsl.ir import SSAValue

from localmath.dialects import law
from localmath.passes.differentiate.building import Stage, Workshop, remove


def without_seeds(shop: Workshop, stage: law.StageOp, parameters: Collection[SSAValue]) -> tuple[list[Any], list[Any]]:
    """Gives the stages before and after. The port goes to a temporary, so a failure still changes nothing."""
    before, after, ports = [], [], law.ports_of(stage)
    for port in () if any(port.destination is stage.gate for port in ports) else ports:
        uses = (op.parameter for op in port.blank.walk() if isinstance(op, law.ValueOp)) if port.blank else ()
        if isinstance(port, law.FieldPort) and any(parameter in parameters for parameter in uses):
            field: Any = port.store
            seeded, part = shop.like(field, "seeded"), port.components
            b = Stage(f"seed {field.label.data}", port, field.on, stage.gate)
            values = b.blank_of(port)
            b.assign(seeded, values * (len(part) // len(values)), part)
            before.append(b.op)
            b = Stage(f"publish {field.label.data}", port, field.on, stage.gate)
            b.assign(field, [b.read(seeded, b.own(seeded), k) for k in part], part)
            after.append(b.op)
            for op in reversed(list((blank := port.regions[0].detach_block(0)).ops)):
                remove(op)
            blank.erase()
            port.operands = [seeded.handle]
    return before, after
