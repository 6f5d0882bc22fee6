"""Loops over a particle's neighbours, in the many ways that people spell them."""

from contextlib import ExitStack

from tools.fuzz.dense import dense_stage
from tools.fuzz.reads import domain_on
from tools.fuzz.stages import Stage
from tools.fuzz.world import FLOATS, Space, World


def neighbour_steps(world: World) -> str:
    return f"lm.sequence({_pairs(world, world.choice(FLOATS))}, {dense_stage(world)}, {dense_stage(world)})"


def _pairs(world: World, dtype: str) -> str:
    """Each particle meets those of some cells, or all the others."""
    particles, cells = world.new_space((world.choice([7, 60, 60, 300]),)), world.new_space((world.choice([1, 6, 40]),))
    x, home = world.plain_field(particles, dtype), world.key_field(particles, cells.size, reserved=True).name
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
    stage.line(f"{world.plain_field(particles, dtype)}[i], {world.plain_field(particles, 'int32')}[i] = t, n")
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
        stage.line(f"{world.plain_field(particles, dtype)}[q] += {term}")
    if world.chance(0.15):
        stage.line(f"assert {term} != 0.25 and (i, q) != ({world.choice([5, 200])}, 3)")
