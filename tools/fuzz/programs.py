"""Whole programs. Each is a Python module that defines `law`, `parameters`, `tunings` and `bind(inputs)`."""

import operator
from dataclasses import replace

from tools.fuzz.failures import failing_steps
from tools.fuzz.idioms import idiom_stage
from tools.fuzz.keyed import keyed_steps
from tools.fuzz.neighbours import neighbour_steps
from tools.fuzz.parts import parts_steps
from tools.fuzz.reads import Domain, domain_on
from tools.fuzz.rotations import rotating_steps
from tools.fuzz.scatters import scatter_steps
from tools.fuzz.stages import OrderedStage, Stage
from tools.fuzz.textbook import textbook_steps
from tools.fuzz.world import COMMON, FLOATS, Element, Field, Space, World

HEAD = "import math\nimport operator\nfrom typing import NamedTuple\n\nimport numpy as np\n\nimport localmath as lm\n"


def generate(seed: int, scale: str | None = None, has_extents: bool = False) -> str:
    """The source of the program with this seed. `scale` is a key of `EXTENTS`, or None to draw one.

    With `has_extents` most sizes are extents, and the program's `extents` has the values that were drawn.
    """
    world = World(seed, scale, has_extents)
    law = failing_steps(world) if seed % 32 in (2, 17, 31) else _steps(world, depth=0)
    tunings = [_tuning(world) for _ in range(3)]
    if seed % 16 == 6:  # not drawn, so that the seeds which the tests pin stay short
        law = f"lm.sequence({', '.join(world.random.sample([law, _accumulation(world)], 2))})"
    world.collections = []  # the steps below come before their producers
    if seed % 32 in (5, 28, 29):
        law = f"lm.sequence({parts_steps(world)}, {law})"
    if seed % 32 in (16, 26):
        law = f"lm.sequence({(rotating_steps if seed % 32 == 16 else keyed_steps)(world)}, {law})"
    if seed % 32 in (9, 23):
        law = f"lm.sequence({textbook_steps(world)}, {law})"
    if seed % 32 in (3, 13):
        law = f"lm.sequence({neighbour_steps(world)}, {law})"
    if seed % 32 in (20, 22):
        law = f"lm.sequence({scatter_steps(world)}, {law})"
    if world.chance(0.3):
        law = f"lm.sequence({idiom_stage(world)}, {law})"
    if seed % 16 == 11:
        law = f"lm.sequence({law}, {world.twin(law)})"
    bindings = [f"        {name}: {binding}," for name, binding in world.bindings.items()]
    tail = [f"law = {law}", f"parameters = {world.parameters}", f"tunings = {tunings}"]
    if has_extents:
        world.lines.insert(0, 'extent = globals().get("extent", lm.Extent)  # a static twin is given numbers')
        tail.append(f"extents = {world.extents}")
    return "\n".join([HEAD, *world.lines, *tail, "", "def bind(inputs):", "    return {", *bindings, "    }", ""])


def _tuning(world: World) -> dict[str, int]:
    """Small numbers bring out the parallel, chunked, tiled and streaming code at small sizes."""
    choices = {
        "grain": [1, 1, 1, 1, 64, None],
        "chunk": [1, 16, 300, None],
        "cache": [64, 2048, 40_000, None],
        "tile": [2, 3, 7, 20, 50, None],
        "window": [1, 3, 8, None, None],
        "multiprocessors": [1, None],
    }
    return {name: value for name, values in choices.items() if (value := world.choice(values)) is not None}


def _steps(world: World, depth: int) -> str:
    large, shallow = world.scale == "large", depth < 2
    weights = {
        **{_general: 8, _ordered: 1.5, _deposit: 5, _select: 2, _chain: 2, _producers: 2},
        **{_stencil: 3 * shallow, _repeat: 1.5 * (shallow and not large)},
    }
    count = 1 if large else world.weighted({1: 12, 2: 5, 3: not depth})
    steps = [world.weighted(weights)(world, depth) for _ in range(count)]
    if world.collections and not depth and world.chance(0.6):
        steps.append(_general(world, depth))
    return f"lm.sequence({', '.join(steps)})"


def _general(world: World, depth: int) -> str:
    if world.collections and world.chance(0.3):
        collection = world.choice(world.collections)
        stage = Stage(world, Domain(collection.name, ("i",), None, collection=collection))
    else:
        stage = Stage(world, domain_on(world, world.space()))
    stage.controls()
    for _ in range(world.choice([0, 0, 0, 1, 1, 2])):
        stage.statement()
    for _ in range(world.choice([1, 1, 1, 1, 2, 2, 3])):
        stage.write()
    return stage.finish()


def _deposit(world: World, depth: int) -> str:
    stage = Stage(world, domain_on(world, world.space(occupied=True)), local=world.chance(0.7))
    stage.controls()
    stage.deposit()
    return stage.finish()


def _select(world: World, depth: int) -> str:
    stage = Stage(world, domain_on(world, world.space()), local=world.chance(0.8))
    stage.controls()
    stage.select()
    return stage.finish()


def _accumulation(world: World) -> str:
    """Stages that add to one collection, which starts empty, with contents from outside, or replaced by a stage."""
    spaces = [world.space() for _ in range(world.between(1, 3))]
    collection = world.new_collection(None, world.choice([2, 6, 20]) * sum(space.size for space in spaces), 0.4)
    comparable = [
        (*FLOATS, "int8", "int32", "int64", "uint32", "bool_"),
        ("uint8", "uint64", "bool_"),
        ("int16", "uint8"),
    ]
    keys = [world.choice(comparable) for _ in range(world.choice([0, 0, 0, 1, 1, 2]))]
    if world.chance(0.5):
        world.bindings[collection.name] = f"inputs.contents({collection.name}, {world.seed()}, {len(keys)})"
    world.collections = [collection]
    stages = []
    for space in spaces:
        keep = bool(stages) or len(spaces) == 1 or world.chance(0.6)
        over_itself = keep and world.chance(0.2)
        domain = Domain(collection.name, ("i",), None, collection=collection)
        stage = Stage(world, domain if over_itself else domain_on(world, space), local=world.chance(0.5))
        stage.controls()
        stage.written.update([] if keep else [collection])
        stage.add_to(collection, keys, keep)
        if not over_itself and world.chance(0.25):
            stage.write()
        stages.append(_repeated(world, stage.finish(), most=2) if keep and world.chance(0.2) else stage.finish())
    return f"lm.sequence({', '.join(stages)})"


def _ordered(world: World, depth: int) -> str:
    return OrderedStage(world, domain_on(world, world.space())).generate()


def _repeated(world: World, law: str, most: int) -> str:
    rounds = world.between(0, most) if world.chance(0.6) else world.number_below(most + 1)
    until = f", until={world.flag(world.one).name}" if world.chance(0.2) else ""
    return f"lm.repeat({law}, {rounds}{until})"


def _repeat(world: World, depth: int) -> str:
    return _repeated(world, _steps(world, depth + 1), most=3)


def _local_stage(
    world: World, domain: Domain, sources: list[Field], destinations: list[Field], certain: bool = False
) -> str:
    """Writes each item's own site from its neighbours. If `certain`, every item writes."""
    stage = Stage(world, domain, local=True)
    stage.favourites = sources
    if not certain and world.chance(0.1):
        stage.controls()
    if not certain and world.chance(0.15):
        stage.statement()
    stage.written.update(set(destinations) - set(sources) if certain else ())
    values = [stage.let(stage.value_for(field)) for field in destinations]
    for field, value in zip(destinations, values, strict=True):
        stage.line(f"{field.name}[{domain.own}] = {value}")
    return stage.finish()


def _intermediate(world: World, space: Space, element: Element, sources: list[Field], depth: int) -> tuple[Field, str]:
    """A stage that defines a new field everywhere, so that it needs no initial value or no storage."""
    field = world.new_field(space, element, reserved=True)
    kind = world.weighted({"temporary": 4, "blank": not depth, "bound": 2})
    if kind != "bound":
        world.bindings[field.name] = f"inputs.temporary({field.name})" if kind == "temporary" else "lm.allocate()"
    domain = domain_on(world, space, world.choice(["whole", "whole", "periodic"]))
    return field, _local_stage(world, domain, sources, [field], certain=True)


def _chain(world: World, depth: int) -> str:
    """Stages that hand values on, for fusion."""
    space, stages = world.space(), []
    sources = [world.field(space)]
    for _ in range(world.between(1, 3)):
        field, stage = _intermediate(world, space, world.element(), sources[-2:], depth)
        sources.append(field)
        stages.append(stage)
    last = Stage(world, domain_on(world, space), local=world.chance(0.7))
    last.favourites = sources[-2:]
    last.write()
    return f"lm.sequence({', '.join([*stages, last.finish()])})"


def _producers(world: World, depth: int) -> str:
    """Stencils of stencils through temporaries, for tiling. Halos add up, so that every value read was written."""
    space = world.new_space(rank=world.between(1, 3), scale=world.scale)
    kind, sources, stages = world.choice(["interior", "periodic"]), [world.field(space)], []
    halo = (0,) * len(space.shape)
    for is_last in [False] * world.between(1, 2) + [True]:
        field = world.new_field(
            space, Element(world.choice(COMMON)) if world.chance(0.8) else None, reserved=not is_last
        )
        if not is_last:
            world.bindings[field.name] = f"inputs.temporary({field.name})"
        domain = domain_on(world, space, kind)
        if kind == "interior":
            halo = tuple(map(operator.add, halo, domain.reach))
            domain = replace(domain, text=f"lm.interior({space.name}, {halo})")
        stages.append(_local_stage(world, domain, sources[-world.between(1, 2) :], [field], certain=True))
        sources.append(field)
    return f"lm.sequence({', '.join(stages)})"


def _stencil(world: World, depth: int) -> str:
    """Rounds of one to three stencils, in place or back and forth, for tiling in time."""
    space = world.new_space(rank=world.between(1, 3), scale=world.scale)
    kind, stages = world.choice(["interior", "periodic"]), []
    fields = [world.new_field(space, Element(world.choice(COMMON)) if world.chance(0.8) else None) for _ in range(2)]
    plan = world.choice([[[0]], [[0]], [[0, 1]], [[1], [0]], [[0], [0]]])
    sources = fields[: 1 + max(map(max, plan))]
    if world.chance(0.2):
        field, stage = _intermediate(world, space, fields[0].element, sources, depth + 1)
        sources, stages = [*sources, field], [stage]
    for written in plan:
        stages.append(_local_stage(world, domain_on(world, space, kind), sources, [fields[k] for k in written]))
    return _repeated(world, f"lm.sequence({', '.join(stages)})", most=3 if depth or space.size > 9000 else 11)
