"""Which rotations of a repeat are done by trading memory."""

from __future__ import annotations

import math

from localmath.dialects import law
from localmath.dialects.law import Options, decide, schedule_of
from localmath.passes.analysis.dependencies import steps_of
from localmath.passes.analysis.rotations import Rotation, rotation_of
from localmath.passes.analysis.sites import volume
from localmath.sizes import typical

LARGEST_UNROLLED = 9000
"""Ops in a repeat, times the rounds after which its fields are back in their own memory."""


def rotations_in(repeat: law.RepeatOp) -> list[Rotation]:
    """Those that its schedule has."""
    stages = [step for step in steps_of(repeat) if isinstance(step, law.StageOp) and schedule_of(step).rotates]
    return [*filter(None, map(rotation_of, stages))]


def obstacle(stage: law.StageOp) -> str | None:
    """The first thing that `rotates` needs and a stage lacks."""
    rotation, repeat = rotation_of(stage), stage.parent_op()
    if rotation is None or not isinstance(repeat, law.RepeatOp):
        return (
            "it stands in a repeat, and only passes each item's elements on to fields whose own are taken or replaced"
        )
    others = [other for other in rotations_in(repeat) if other.stage is not stage]
    if any({*other.fields} & {*rotation.fields} for other in others):
        return "no other stage of the repeat rotates these fields"
    inner = law.stages_in(repeat)
    ports = [port for other in inner if other.parent_op() is repeat for port in law.ports_of(other)]
    if any(port.store in rotation.fields and schedule_of(port).alternates for port in ports):
        return "none of its fields `alternates`"
    if any(other.parent_op() is not repeat and rotation_of(other) for other in inner):
        return "no repeat inside its own has a rotation"
    period = math.lcm(rotation.period, *(other.period for other in others))
    if period * sum(1 for _ in repeat.walk()) > LARGEST_UNROLLED:
        return "the repeat is small enough to be written out until its fields are back in their own memory"
    return None


def choose(repeat: law.RepeatOp, options: Options) -> None:
    """Going home costs up to two copies. A rotation that is not pure also has small kernels of its own."""
    for stage in (step for step in steps_of(repeat) if isinstance(step, law.StageOp) and not schedule_of(step).tiled):
        rotation = None if repeat.rounds in (0, 1, 2) else rotation_of(stage)
        if rotation and (rotation.is_pure or typical(volume(stage.box)) >= options.grain) and not obstacle(stage):
            decide(stage, rotates=True)
