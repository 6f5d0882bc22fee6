"""Stages that fail for one planted reason, beside writes of every kind, which must then leave no trace.

They have few other checks, since a stage that cannot otherwise fail is where a schedule writes in place.
"""

from tools.fuzz.reads import Domain
from tools.fuzz.stages import Stage
from tools.fuzz.world import Element, Field, World


def failing_steps(world: World) -> str:
    """A permutation is spoilt in one of the executions, or in both, or in a repeat's second round."""
    space = world.new_space(rank=1, scale=world.scale)
    keys = world.new_field(space, Element("int64"), space.size, reserved=True, spread="even")
    domain, is_outside = Domain(space.name, ("i",), space, (0,)), world.chance(0.3)
    spoiler = Stage(world, domain)
    spoiler.options.append(f"gate={world.parameter('bool_', [world.chance(0.4), True])}")
    with spoiler.block(f"if {keys.name}[i] == {space.size} - 1"):
        spoiler.line(f"{keys.name}[i] = {space.size if is_outside else 0}")
    spoil, victim = spoiler.finish(), (_ordered if world.chance(0.3) else _parallel)(world, domain, keys, is_outside)
    return f"lm.repeat(lm.sequence({victim}, {spoil}), 2)" if world.chance(0.25) else f"lm.sequence({spoil}, {victim})"


def _control(world: World, domain: Domain, keys: Field) -> str:
    """One that fails on a key past the end."""
    if world.chance(0.5):
        relation = world.declare("r", f"lm.IndexRelation({keys.name}, {keys.space.name})")
        return f"subset={relation}"
    return f"prefix={world.parameter('int64', [domain.size, world.choice([-1, domain.size + 1])])}"


def _ordered(world: World, domain: Domain, keys: Field, is_outside: bool) -> str:
    stage = Stage(world, domain, local=True)
    stage.options += [f"by={keys.name}"] * (not is_outside or world.chance(0.5))
    if is_outside and world.chance(0.4):
        stage.line(f"assert {keys.name}[i] < {domain.size}")
    elif is_outside:
        stage.options.append(_control(world, domain, keys))
    state = [world.new_field(world.choice([keys.space, world.one]), reserved=True) for _ in range(world.between(1, 2))]
    starts = [world.new_field(f.space, f.element, reserved=True) if world.chance(0.6) else f for f in state]
    stage.options.append(
        f"state={{{', '.join(f'{f.name}: {start.name}' for f, start in zip(state, starts, strict=True))}}}"
    )
    for field in state:
        adds = not field.element.members and field.element.dtype != "bool_" and world.chance(0.5)
        stage.line(f"{field.name}[{'0' if field.space == world.one else 'i'}] {'+' * adds}= {stage.value_for(field)}")
    return stage.finish("ordered")


def _parallel(world: World, domain: Domain, keys: Field, is_outside: bool) -> str:
    stage, before = Stage(world, domain, local=True), world.between(0, 2)
    for _ in range(before):
        stage.write()
    (_plant_bad_key if is_outside else _plant_double_key)(stage, keys)
    for _ in range(world.between(0, 2 - before)):
        stage.write()
    return stage.finish()


def _destination(stage: Stage, keys: Field) -> tuple[str, str, str]:
    """A new field's element at the item's key, a value for it, and a fill."""
    field = stage.world.new_field(keys.space, reserved=True)
    return f"{field.name}[{keys.name}[i]]", stage.value_for(field), stage.element(field.element, stage.constant)


def _plant_bad_key(stage: Stage, keys: Field) -> None:
    world, key, size = stage.world, f"{keys.name}[i]", keys.space.size
    place, value, fill = _destination(stage, keys)
    match world.choice(["control", "unique", "reduce", "score", "coverage", "group", "assertion"]):
        case "control":
            stage.options.append(_control(world, stage.domain, keys))
            stage.line(f"{place.replace(key, 'i')} = {value}")
        case "unique":
            stage.line(f"{place} = {world.choice([value, f'lm.unique({value}, onempty={fill})'])}")
        case "reduce":
            stage.line(f"{place} = lm.reduce({value}, op=lambda total, v: v{world.choice(['', f', seed={fill}'])})")
        case "score":
            options = f"score={key}, bounds=(0, {size} - 1){world.choice(['', f', onempty={fill}'])}"
            stage.line(f"{place.replace(key, 'i // 2')} = lm.resolve(payload={value}, {options})")
        case "coverage":
            with stage.block(f"if {key} < {size}"):
                stage.line(f"{place} = lm.unique({value}, total=True)")
        case "group":
            name = _collection(world, f"lm.Collection(np.int64, 3 * {size}, groups={keys.space.name})")
            stage.line(f"{name}.append(i, group={key}, keep={world.chance(0.5)})")
        case _:
            stage.line(f"assert {key} < {size}")
            stage.line(f"{place.replace(key, 'i')} = {value}")


def _plant_double_key(stage: Stage, keys: Field) -> None:
    """The last key has become a second 0."""
    world, key, size = stage.world, f"{keys.name}[i]", keys.space.size
    match world.choice(["conflict", "conflict", "overflow", "overflow", "keyed"]):
        case "conflict":
            place, value, fill = _destination(stage, keys)
            options = world.choice(["", ", total=True", f", onempty={fill}"])
            stage.line(f"{place} = lm.unique({value}{options})")
        case "overflow":
            groups = world.choice([None, keys.space.name])
            name = _collection(world, f"lm.Collection(np.int64, {size} // 2, groups={groups})")
            options = world.choice(["", ", keep=True", f", by=-{key}"]) + ", group=i // 2" * bool(groups)
            with stage.block(f"if {key} < {size} // 2"):
                stage.line(f"{name}.append(i{options})")
        case _:
            name = _collection(world, f"lm.KeyedCollection(np.int64, np.int64, capacity={size} // 2)", may_hold=False)
            with stage.block(f"if {key} < {size} // 2"):
                stage.line(f"{name}[i] += 1")


def _collection(world: World, source: str, may_hold: bool = True) -> str:
    name = world.declare("c", source)
    world.bindings[name] = (
        f"inputs.contents({name}, {world.seed()}, 0)" if may_hold and world.chance(0.5) else "lm.allocate()"
    )
    return name
