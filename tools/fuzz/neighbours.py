"""Loops over neighbours, products and clamped stencils, in the many ways that people spell them."""

from contextlib import ExitStack

from tools.fuzz.reads import domain_on
from tools.fuzz.stages import Stage
from tools.fuzz.world import FLOATS, Element, Space, World


def neighbour_steps(world: World) -> str:
    kinds = [_pairs, world.choice([_pairs, _product, _clamped])]
    return f"lm.sequence({', '.join(kind(world, world.choice(FLOATS)) for kind in kinds)})"


def _field(world: World, space: Space, dtype: str) -> str:
    return world.new_field(space, Element(dtype), reserved=True).name


def _pairs(world: World, dtype: str) -> str:
    """Each particle meets those of some cells, or all the others."""
    particles, cells = world.new_space((world.choice([7, 60, 60, 300]),)), world.new_space((world.choice([1, 6, 40]),))
    x, home = _field(world, particles, dtype), world.key_field(particles, cells.size, reserved=True).name
    steps, kind = [], world.choice(["groups", "groups", "rows", "table", "all"])
    if kind == "groups":
        members = world.declare("c", f"lm.Collection(np.int32, capacity={particles.size}, groups={cells.name})")
        world.bindings[members], stage = "lm.allocate()", Stage(world, domain_on(world, particles, "whole"))
        stage.line(f"{members}.append(i, group={home}[i])")
        steps, others = [stage.finish()], f"{members}[c]"
    elif kind == "all":
        others = f"range({world.choice(['0', 'i + 1'])}, {particles.size})"
    else:
        order, ends = (world.key_field(each, particles.size, reserved=True).name for each in (particles, cells))
        others = f"{order}[{ends}[c] // 2 : {ends}[c]]" if kind == "rows" else f"range({ends}[c])"
    stage = Stage(world, domain_on(world, particles, "whole"))
    stage.line(f"mine, t, n = np.int64({home}[i]), np.{dtype}(0), 0")
    with ExitStack() as nest:
        if kind != "all":
            _around(world, stage, nest, cells)
        nest.enter_context(stage.block(f"for q in {others}"))
        _meet(world, stage, nest, x, dtype, particles, "d" if kind != "all" and world.chance(0.3) else "1")
    stage.line(f"{_field(world, particles, dtype)}[i], {_field(world, particles, 'int32')}[i] = t, n")
    return f"lm.sequence({', '.join([*steps, stage.finish()])})"


def _around(world: World, stage: Stage, nest: ExitStack, cells: Space) -> None:
    reach = world.choice([1, 2, 2, 40])
    spans = [f"range({-reach}, {reach + 1})", f"range(max({-reach}, -mine), min({reach + 1}, {cells.size} - mine))"]
    spans += [f"range(-min(mine, {reach}), min(mine + 2, {cells.size}))"]  # it has no bound
    nest.enter_context(stage.block(f"for d in {world.choice(spans[reach > 2 :])}"))
    if world.chance(0.15):
        stage.line(world.choice(["t = t * 0.5", "n += t > 0"]))
    stage.line(f"c = {world.choice(['mine + d', 'mine + d', f'(mine + d) % {cells.size}'])}")
    _unless(world, stage, nest, f"c < 0 or c >= {cells.size}")


def _unless(world: World, stage: Stage, nest: ExitStack, condition: str) -> None:
    if world.chance(0.5):
        nest.enter_context(stage.block(f"if not ({condition})"))
        return
    with stage.block(f"if {condition}"):
        stage.line("continue")


def _meet(world: World, stage: Stage, nest: ExitStack, x: str, dtype: str, particles: Space, weight: str) -> None:
    if world.chance(0.5):
        _unless(world, stage, nest, "q == i")
    stage.line(f"s = {x}[i] - {x}[q]")
    stage.line(f"r = {world.choice(['s * s', 'np.sqrt(s * s + 1) / 3', 'abs(s) % 3', 'np.exp(-abs(s))'])}")
    if world.chance(0.8):
        _unless(world, stage, nest, world.choice(["r > 0.6", "r > 0.6", "not r < 2", "r > abs(t) + 1"]))
    term = stage.let(f"(s * 3 - r) / (r + 2) * np.{dtype}({weight}) + {x}[q] / 7")
    stage.line(world.choice([f"t += {term}", f"t += {term}", f"t = t * 0.5 + {term}"]))
    stage.line(world.choice(["n += 1", "n = q", "pass"]))
    if world.chance(0.3):
        stage.line(f"{_field(world, particles, dtype)}[q] += {term}")
    if world.chance(0.15):
        stage.line(f"assert {term} != 0.25 and (i, q) != ({world.choice([5, 200])}, 3)")


def _product(world: World, dtype: str) -> str:
    rows, inner, columns = world.choice([1, 3, 9]), world.choice([30, 41]), world.choice([9, 64, 77, 300])
    a, b, c = (world.new_space(shape) for shape in ((rows, inner), (inner, columns), (rows, columns)))
    stage = Stage(world, domain_on(world, c, "whole"))
    with ExitStack() as nest:
        if world.chance(0.4):
            nest.enter_context(stage.block(f"if {world.choice(['j >= 3 * i', 'j % 19', 'j < 50'])}"))
        stage.line(f"t = np.{dtype}(0)")
        with stage.block(f"for k in range(min({a.shape[1]}, {b.shape[0]}))"):
            stage.line(f"t += {_field(world, a, dtype)}[i, k] * {_field(world, b, dtype)}[k, j]")
        stage.line(f"{_field(world, c, dtype)}[i, j] {world.choice(['=', '+='])} t")
    return stage.finish()


def _clamped(world: World, dtype: str) -> str:
    grid = world.new_space((world.choice([1, 3]), world.choice([2, 9, 23, 45, 100])))
    u, stage = _field(world, grid, dtype), Stage(world, domain_on(world, grid, "whole"))
    last = [f"{extent} - 1" for extent in grid.shape]
    forms = ["min(max({0}, 0), {1})", "max(0, min({1}, {0}))", "np.clip({0}, 0, {1})"]
    places = [
        ", ".join(
            world.choice(forms).format(f"{x} + {world.between(-3, 3)}", end) for x, end in zip("ij", last, strict=True)
        )
        for _ in range(3)
    ]
    total = " - ".join(f"{u}[{place}]" for place in places)
    stage.line(f"{world.choice([u, _field(world, grid, dtype)])}[i, j] {world.choice(['=', '+='])} {total}")
    return stage.finish()
