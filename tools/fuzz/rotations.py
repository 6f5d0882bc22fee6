"""Repeats that pass time levels on from field to field."""

from tools.fuzz.reads import Domain, domain_on
from tools.fuzz.stages import Stage
from tools.fuzz.world import COMMON, Element, Field, World


def rotating_steps(world: World) -> str:
    space = world.new_space(rank=world.between(1, 3), scale="small" if world.scale == "large" else world.scale)
    kind, stages = world.choice(["interior", "periodic"]), []
    for _ in range(world.choice([1, 1, 1, 2])):
        element = Element(world.choice(COMMON)) if world.chance(0.8) else world.element()
        levels = [world.new_field(space, element) for _ in range(world.choice([2, 3, 3, 4]))]
        sources = levels if world.chance(0.2) else levels[:-1]
        stages += [_step(world, domain_on(world, space, kind), sources, levels[-1]), _passing(world, levels, kind)]
    if world.chance(0.3):
        stages.insert(world.between(0, len(stages)), _interruption(world, levels))
    if world.chance(0.2):
        stages.append(stages.pop(0))
    until = f", until={world.flag(world.one).name}" if world.chance(0.1) else ""
    rounds = world.between(3, 9) if world.chance(0.5) else world.number_below(10)
    law = f"lm.repeat(lm.sequence({', '.join(stages)}), {rounds}{until})"
    return f"lm.repeat(lm.sequence({law}, {_passing(world, levels, kind)}), 3)" if world.chance(0.1) else law


def _step(world: World, domain: Domain, sources: list[Field], destination: Field, may_fail: bool = False) -> str:
    stage = Stage(world, domain, local=True)
    stage.favourites = sources
    stage.written.update({destination} - {*sources})
    if may_fail:
        stage.line(f"assert {stage.condition()} or {stage.condition()} or {stage.condition()}")
    stage.line(f"{destination.name}[{domain.own}] = {stage.value_for(destination)}")
    return stage.finish()


def _passing(world: World, levels: list[Field], kind: str) -> str:
    """A rotation, or a stage that rotates or shifts all of the space or some."""
    if world.chance(0.4):
        return f"lm.rotate({', '.join(field.name for field in levels)})"
    stage = Stage(world, domain_on(world, levels[0].space, world.choice(["whole", kind])), local=True)
    places = [f"{field.name}[{stage.domain.own}]" for field in levels]
    count = len(places) - world.chance(0.7)
    stage.line(f"{', '.join(places[:count])} = {', '.join([*places[1:], places[0]][:count])}")
    return stage.finish()


def _interruption(world: World, levels: list[Field]) -> str:
    """Another use of a level: a stage that may fail, or a stencil in place in a repeat of its own."""
    field = world.choice(levels)
    domain = domain_on(world, field.space, "periodic")
    if world.chance(0.4):
        return f"lm.repeat({_step(world, domain, [field], field)}, {world.between(1, 3)})"
    return _step(world, domain, levels, world.choice([field, world.new_field(field.space)]), may_fail=True)
