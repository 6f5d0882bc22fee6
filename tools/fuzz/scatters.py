"""Writes that the data may skip, at sites from topology; events beside counters; filters of wide records."""

from contextlib import ExitStack

from tools.fuzz.reads import domain_on
from tools.fuzz.relations import mesh_on
from tools.fuzz.stages import Stage
from tools.fuzz.world import FLOATS, Element, World


def scatter_steps(world: World) -> str:
    return f"lm.sequence({_contacts(world)}, {world.choice([_events, _filter])(world)})"


def _contacts(world: World) -> str:
    items, dtype = world.new_space((world.choice([3, 70, 600]),)), world.choice(FLOATS)
    mesh, stage = mesh_on(world, items), Stage(world, domain_on(world, items, "whole"))
    total, x = world.plain_field(mesh.codomain, dtype), stage.let(f"{world.plain_field(items, dtype)}[i]")
    size, step = mesh.codomain.size, world.between(1, 3)
    writes = {
        f"{total}[{mesh.name}(i)] += [{', '.join(f'{x} * {k + 1}' for k in range(mesh.degree))}]": [],
        f"{total}.flat[i + {step}] += {x}": [f"{x} < 3 and i + {step} < {size}"],
        f"{total}.flat[{size} // (i + 2)] -= {x}": [f"{size} > 1"],
        f"{total}.flat[7 % (i - 1)] += 1": [f"{x} != 0 and i > 1 and {size} > 7"],
    }
    for write in world.random.choices(list(writes), k=world.between(1, 3)):
        conditions = [*world.random.sample([f"{x} > 0", f"{x} < 1", "i % 3"], world.between(0, 2)), *writes[write]]
        with ExitStack() as blocks:
            for condition in conditions[: -1 if world.risky() else None]:
                blocks.enter_context(stage.block(f"if {condition}"))
            stage.line(write)
    return stage.finish()


def _events(world: World) -> str:
    items, cells = world.new_space((world.choice([5, 600]),)), world.new_space((world.choice([4, 90]),))
    state, key = world.plain_field(cells, "int32"), world.key_field(items, cells.size, reserved=True).name
    count, name = world.plain_field(cells, world.choice(["int32", "int64", "int16"])), world.name("events")
    changes = [f"{count}[0] += 1", f"{count}[{key}[i]] -= i", f"{count}[1] = 2 + {count}[1]"] * 3
    changes += [f"{count}[2] = 5 - {count}[2]", f"{count}[0] = {count}[1] + 1", f"{state}[{key}[i]] += {count}[3]"]
    lines = [f"if {state}[{key}[i]] % 3:", f"    {state}[{key}[i]] += i", f"    {world.choice(changes)}"]
    lines += world.random.sample(changes, world.between(0, 2))
    head = f"@lm.ordered({items.name}, state=[{state}, {count}])\ndef {name}(i):"
    world.lines.append("\n    ".join([head, *lines]))
    return name


def _filter(world: World) -> str:
    items, name = world.new_space((world.choice([200, 3000]),)), world.name("Record")
    members = tuple((member, world.element(records=False)) for member in "abcd"[: world.between(2, 4)])
    world.lines.append(f"{name} = NamedTuple({name!r}, [{', '.join(f'({m!r}, {e})' for m, e in members)}])")
    given = world.new_field(items, Element(name, members=members), reserved=True).name
    kept = world.declare("c", f"lm.Collection({name}, capacity={items.size}, provenance={world.chance(0.7)})")
    world.bindings[kept], stage = "lm.allocate()", Stage(world, domain_on(world, items, "whole"))
    with stage.block(f"if {world.plain_field(items, 'int64')}[i] % 3"):
        stage.line(f"{kept}.append({given}[i])")
    return stage.finish()
