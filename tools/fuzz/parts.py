"""Stages over parts of a space, affine writes, sweeps whose items need not all wait, and repeats that count."""

from tools.fuzz.reads import Domain, domain_on
from tools.fuzz.stages import OrderedStage, Stage
from tools.fuzz.world import COMMON, FLOATS, Element, Field, Space, World


def parts_steps(world: World) -> str:
    weights = {_anything: 5, _sweep: 5, _in_place: 3, _affine: 3, _rounds: 6, _chains: 2}
    return f"lm.sequence({', '.join(world.weighted(weights)(world) for _ in range(world.between(1, 2)))})"


def part_of(world: World, space: Space, steps: tuple = (1, 1, 1, -1, -1, 2, 2, -2, 3)) -> Domain:
    """Its `reach` stays inside, or wraps."""
    entries, reaches, wraps = [], [], []
    for axis, extent in enumerate(space.shape):
        low, high, step = world.choice([0, 0, 1, 1, 2]), world.choice([0, 0, 1, 1, 2]), world.choice(steps)
        if len(steps) > 2 and extent > 2 and world.chance(0.15):
            entries.append(str(world.choice([0, -1, 1, -2, extent - 1])))
            low = 0
        elif step > 0:
            entries.append(f"{low or ''}:{world.choice([-high, extent - high]) if high else ''}:{step}")
        else:
            entries.append(f"{-1 - high}:{low - 1 if low else ''}:{step}")
        wraps += [axis] * world.chance(0.12)
        reaches.append(
            1 if axis in wraps else 0 if f"{extent - high}:" in entries[-1] and extent < 2 else min(low, high)
        )
    text = f"{space.name}[{', '.join(entries)}]"
    text = f"lm.periodic({text}, {tuple(wraps)})" if wraps else text
    return Domain(text, tuple("ijk"[: len(entries)]), space, tuple(reaches))


def _grid(world: World, lowest_rank: int = 1) -> Space:
    return world.new_space(rank=world.choice([lowest_rank, 2, 2, 3]), scale=world.scale)


def _numbers(world: World, space: Space) -> Field:
    return world.new_field(space, Element(world.choice(COMMON)))


def _anything(world: World) -> str:
    domain = part_of(world, world.space())
    if world.chance(0.2):
        return OrderedStage(world, domain).generate()
    stage = Stage(world, domain)
    stage.controls()
    for _ in range(world.choice([0, 0, 1, 2])):
        stage.statement()
    for _ in range(world.choice([1, 1, 2])):
        stage.write()
    return stage.finish()


def _neighbour(stage: Stage, field: Field, axes: list[int]) -> str:
    """A read that moves along some axes, behind a guard. A stage that may fail leaves the guard too wide."""
    binders, tests = list(stage.domain.binders), []
    for axis in axes:
        if step := stage.choice([-2, -1, -1, 0, 1, 1, 2]):
            binders[axis] = f"{binders[axis]} + {step}"
            if abs(step) > stage.domain.reach[axis]:
                tests.append(f"0 <= {binders[axis]} < {field.space.shape[axis] + stage.world.risky()}")
    read = f"{field.name}[{', '.join(binders)}]"
    return f"({read} if {' and '.join(tests)} else np.{field.element.dtype}(1))" if tests else read


def _mixed(stage: Stage, field: Field, axes: list[int]) -> str:
    """A value that shows the order of what it read."""
    reads = [_neighbour(stage, field, axes) for _ in range(stage.world.between(1, 4))]
    half = "* 0.25" if field.element.dtype.startswith("float") else "* 3"
    return f"np.{field.element.dtype}(({' - '.join(reads)}) {half} + {stage.scalar(field.element.dtype, 0)})"


def _sweep(world: World) -> str:
    space = _grid(world, 2)
    stage = Stage(world, part_of(world, space, (1, 1, 1, 1, -1, -1, 2)), local=True)
    field, rank = _numbers(world, space), len(space.shape)
    axes = world.random.sample(range(rank), world.choice([0, 1, rank - 1, rank, rank, rank]))
    state = {field.name: world.field(space, field.element).name if world.chance(0.2) else field.name}
    stage.controls()
    if world.chance(0.2):
        stage.statement()
    value = stage.let(_mixed(stage, field, axes))
    if world.chance(0.3):
        stage.line(f"assert {f'not {value} > 9' if world.chance(0.5) else f'{value} != 77.125'}")
    stage.line(f"{field.name}[{stage.shifted() if world.chance(0.2) else stage.domain.own}] = {value}")
    if world.chance(0.3):
        axis = world.between(0, rank - 1)
        total = _numbers(world, world.new_space((space.shape[axis],)))
        state[total.name], at = total.name, f"{total.name}[{stage.domain.binders[axis]}]"
        stage.line(f"{at} = {stage.converted(value, field.element.dtype, total.element.dtype)} - {at} * 2")
    stage.options.append(f"state={{{', '.join(f'{name}: {initial}' for name, initial in state.items())}}}")
    return stage.finish("ordered")


def _in_place(world: World, field: Field | None = None) -> str:
    """A stage that reads around what it writes, and may or may not meet it."""
    field = field or _numbers(world, _grid(world))
    stage = Stage(world, part_of(world, field.space), local=True)
    value, sign = _mixed(stage, field, list(range(len(field.space.shape)))), world.choice(["=", "=", "+="])
    colour = world.choice(["0", "1", world.parameter("int64", [0, 1])])
    test = f"({' + '.join(stage.domain.binders)}) % {world.choice('2234')} {world.choice(['==', '==', '!='])} {colour}"
    guard = f"if {test}: " if world.chance(0.4) else ""
    stage.line(f"{guard}{field.name}[{stage.domain.own}] {sign} {value}")
    return stage.finish()


def _affine(world: World) -> str:
    """Writes at multiples of the binders and of a loop's counter, which may or may not collide."""
    space = world.new_space(rank=world.between(1, 2), scale="small")
    stage = Stage(world, part_of(world, space) if world.chance(0.4) else domain_on(world, space, "whole"), local=True)
    scales, rounds = [world.choice([1, 2, 2, 3]) for _ in space.shape], world.choice([0, 0, 0, 2, 3])
    field = _numbers(world, world.new_space(tuple(n * k + 3 for n, k in zip(space.shape, scales, strict=True))))

    def index(counter: str = "") -> str:
        axes = zip(stage.domain.binders, space.shape, scales, strict=True)
        moved = [f"{k} * {x if flip else f'({n} - 1 - {x})'}" for (x, n, k), flip in zip(axes, flips, strict=True)]
        return ", ".join(f"{x} + {world.between(0, 1)}" for x in moved) + counter

    flips = [world.chance(0.7) for _ in scales]
    value = stage.let(f"{field.name}[{index()}] + {stage.scalar(field.element.dtype, 0)}")
    loop = f"for q in lm.bounded(range(np.int64({rounds}) - (i < 0)), maximum={rounds}): " if rounds else ""
    sign = world.choice(["=", "=", "=", "+="])
    for _ in range(1 if rounds else world.choice([1, 1, 2])):
        stage.line(f"{loop}{field.name}[{index(' + q' * bool(rounds))}] {sign} {value}")
    return stage.finish()


def _chains(world: World) -> str:
    """Each item carries floats through long loops, and through an array of its own."""
    space, line = world.new_space(rank=world.between(1, 2), scale="small"), world.new_space((world.choice([33, 40]),))
    dtype, length = world.choice(FLOATS), line.size
    stage = Stage(world, part_of(world, space) if world.chance(0.5) else domain_on(world, space), local=True)
    own, shared = stage.domain.own, world.new_field(line, Element(dtype))
    rows = space.shape if len(stage.domain.binders) == len(space.shape) else (space.size,)
    lines, result = (world.new_field(on, Element(dtype)) for on in (world.new_space((*rows, length)), space))
    stage.line(f"kept, p, q = np.zeros(41, np.{dtype}), {stage.scalar(dtype, 1)}, np.{dtype}(1)")
    with stage.block(f"for n in range({length})"):
        with stage.block(f"if {world.choice(['n % 3 == 1', 'n > 0', stage.condition()])}"):
            stage.line(f"p, q = q * {shared.name}[n] - {stage.scalar(dtype, 0)}, p")
        stage.line(f"kept[min(n, 40)] = p = p * 0.5 + {lines.name}[{own}, n]")
    with stage.block(f"for n in range({length} - 1, -1, -1)"):
        stage.line("q = q * 0.25 - kept[min(n, 40)]")
        if world.chance(0.5):
            stage.line(f"{world.new_field(lines.space, Element(dtype)).name}[{own}, n] = q")
    stage.line(f"{result.name}[{own}] {world.choice(['=', '+='])} p + q")
    return stage.finish()


def _probe(world: World, field: Field, times: Space, index: str) -> str:
    """A few sources or receivers, at fixed or computed places."""
    space, probes = field.space, world.new_space((world.between(1, 3),))
    stage = Stage(world, domain_on(world, probes, "whole"))
    computed = [f"{world.key_field(probes, extent).name}[i]" for extent in space.shape]
    place = f"{field.name}[{', '.join(x if world.chance(0.6) else world.choice(['0', '-1']) for x in computed)}]"
    row = world.choice([index, index, f"{index} // 2", "0"])  # several rounds may share one
    trace = f"{world.new_field(world.new_space((*times.shape, *probes.shape)), field.element).name}[{row}, i]"
    stage.line(world.choice([f"{trace} = {place}", f"{trace} = {trace} * 3 + {place}", f"{place} += {trace}"]))
    return stage.finish()


def _boundary(world: World, field: Field, value: str) -> str:
    """One face of a grid, as a part or over a space with an axis less."""
    space, axis, is_last = field.space, world.between(0, len(field.space.shape) - 1), world.chance(0.5)
    binders, extent = list("ijk"[: len(space.shape)]), space.shape[axis]
    if len(binders) > 1 and world.chance(0.5):
        face = world.new_space(space.shape[:axis] + space.shape[axis + 1 :])
        domain = Domain(face.name, tuple(binders[:axis] + binders[axis + 1 :]), face, (0,) * len(face.shape))
        here, there = (extent - 1, extent - 2) if is_last else (0, 1)
    else:
        index = ", ".join(str(-is_last) if k == axis else world.choice([":", "1:-1"]) for k in range(len(binders)))
        domain = Domain(f"{space.name}[{index}]", tuple(binders), space, (0,) * len(binders))
        here, there = binders[axis], f"{binders[axis]} {'+-'[is_last]} 1"
    stage = Stage(world, domain, local=True)
    target, source = (", ".join([*binders[:axis], str(x), *binders[axis + 1 :]]) for x in (here, there))
    stage.line(f"{field.name}[{target}] = {field.name}[{source}] + {value}")
    return stage.finish()


def _rounds(world: World) -> str:
    """A stencil with boundaries, a source and a receiver, which read the round."""
    space, dtype = _grid(world), world.choice(["int64", "int32", "uint8"])
    field, rounds = _numbers(world, space), world.choice([0, 1, 2, 3, 5, 8, 11] if space.size < 9000 else [3])
    times = world.new_space((rounds,))
    index, source = world.name("t"), world.new_field(times, field.element)
    world.lines.append(f"{index} = lm.Parameter({index!r}, np.{dtype})")
    stage = Stage(world, domain_on(world, space, world.choice(["interior", "interior", "periodic"])), local=True)
    value = world.choice([f"{source.name}[{index}]", f"np.{field.element.dtype}({index})", "1"])
    stage.line(f"{field.name}[{stage.domain.own}] = {_mixed(stage, field, list(range(len(space.shape))))} + {value}")
    stages = [stage.finish()]
    if min(space.shape) > 1:
        stages += [_boundary(world, field, value) for _ in range(world.choice([0, 1, 2, 3]))]
    if world.chance(0.3):
        stages.append(_in_place(world, field))
    if space.size:
        stages += [_probe(world, field, times, index) for _ in range(world.choice([0, 0, 1, 2]))]
    world.random.shuffle(stages)
    count = world.number_below(rounds + 1) if world.chance(0.2) else times.size
    law = f"lm.repeat(lm.sequence({', '.join(stages)}), {count}, index={index})"
    return f"lm.repeat(lm.repeat({law}, {index}), 3, index={index})" if world.chance(0.1) and space.size < 999 else law
