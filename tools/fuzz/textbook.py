"""Shapes of textbook programs that have passes of their own, which random statements seldom draw."""

from contextlib import nullcontext

from tools.fuzz.reads import domain_on
from tools.fuzz.stages import Stage
from tools.fuzz.world import FLOATS, Element, World


def textbook_steps(world: World) -> str:
    kinds = world.random.sample([_escape, _histogram, _norm, _nearest], 2)
    stages = []
    for kind in kinds:
        shape = world.choice(
            [(world.choice([9, 16, 50, 1100, 2100]),), (world.choice([1, 3, 30]), world.choice([16, 37]))]
        )
        stage = Stage(world, domain_on(world, world.new_space(shape)), local=True)
        kind(world, stage, world.choice(FLOATS))
        stages.append(stage.finish())
    if world.chance(0.5):
        stages.append(_edges(world))
    return f"lm.sequence({', '.join(stages)})"


def _own(world: World, stage: Stage, dtype: str) -> str:
    """An element of a new field."""
    return f"{world.plain_field(stage.domain.space, dtype)}[{stage.domain.own}]"


def _edges(world: World) -> str:
    """Rounds of fluxes along a list of edges, which may be in order, and may change between rounds or repeats."""
    edges, nodes = (world.new_space((world.choice(sizes),)) for sizes in ([5, 64, 900], [4, 30, 200]))
    dtype, stage = world.choice(FLOATS), Stage(world, domain_on(world, edges, "whole"))
    values, totals = (world.plain_field(nodes, dtype) for _ in range(2))
    key = world.key_field(edges, nodes.size).name
    near = f"min(i * {nodes.size} // {edges.size} + ({key}[i] & 1), {nodes.size} - 1)"
    first, second = (stage.let(world.choice([near, near, f"{key}[i]"]) + step) for step in ("", " // 2 * 2"))
    flux = stage.let(f"{values}[{first}] - {values}[{second}] * 0.5")
    stage.line(f"{totals}[{first}] = lm.reduce({flux}, seed=0)")
    stage.line(f"{totals}[{second}] = lm.reduce(-{flux}, seed=0)")
    steps, stage = [stage.finish()], Stage(world, domain_on(world, nodes, "whole"))
    stage.line(f"{values}[i] += {totals}[i] * 0.25")
    steps.append(stage.finish())
    stage = Stage(world, domain_on(world, edges, "whole"))
    stage.line(f"{key}[i] = {key}[i] {world.choice(['// 2', '+ 1'])}")
    change, where = stage.finish(), world.choice(["never", "between repeats", "between repeats", "between rounds"])
    law = f"lm.repeat(lm.sequence({', '.join(steps + [change] * (where == 'between rounds'))}), 4)"
    return f"lm.repeat(lm.sequence({law}, {change}), 2)" if where == "between repeats" else law


def _escape(world: World, stage: Stage, dtype: str) -> None:
    """Items leave a loop in different rounds."""
    stage.line(f"x, y, n = {_own(world, stage, dtype)}, {_own(world, stage, dtype)}, 0")
    head = world.choice(["for k in range(40)", "while n < 40", "while n < 40 and abs(x) < 9"])
    with stage.block(head):
        with stage.block(f"if {world.choice(['x * x > 30', 'x < y', 'not abs(y) < 5'])}"):
            stage.line("break")
        stage.line("x, y, n = x * x - y, y * 0.5 + x if x > 0 else y, n + 1")
        if world.chance(0.3):
            stage.line(f"assert n < {world.choice([39, 41])} or x == x")
    stage.line(f"{_own(world, stage, dtype)}, {_own(world, stage, 'int32')} = x + y, n")


def _histogram(world: World, stage: Stage, dtype: str) -> None:
    """Several fields take writes at the same converted keys."""
    bins = world.new_space((world.choice([3, 9]),))
    x, last = stage.let(_own(world, stage, dtype)), bins.shape[0] - 2
    clamps = [f"min(max(int({x} * 3), 0), {last})"] * 4 + [f"min(int(abs({x})), {last})", f"max(int({x}), 0)"]
    key, steps = world.choice(clamps), world.choice(["0", "01"])
    form = world.choice(["+= {}", "= lm.reduce({}, op=max)", "= lm.reduce({}, seed=0)"])
    dtypes = (dtype, "int64", "float32")[: world.between(2, 3)]
    fields = [world.plain_field(bins, each) for each in dtypes]
    values = [stage.let(f"np.{each}({world.choice(['1', x, f'{fields[1]}[0]'])})") for each in dtypes]
    with stage.block(f"if -9 <= {x} < 9 and {_own(world, stage, dtype)} > -1") if world.chance(0.5) else nullcontext():
        key = stage.let(key)
        for step in steps:
            for field, value in zip(fields, values, strict=True):
                stage.line(f"{field}[{key} + {step}] {form.format(value)}")


def _norm(world: World, stage: Stage, dtype: str) -> None:
    """A stage that stores, and also folds into one place."""
    place = _own(world, stage, dtype)
    x = stage.let(f"{place} * 0.5 + {_own(world, stage, dtype)}")
    stage.line(f"{world.choice([place, _own(world, stage, dtype)])} = {x}")
    options = world.choice(['order="tree"', 'order="tree", seed=0', "op=max", "op=min, seed=1"])
    for _ in range(world.between(1, 2)):
        total = world.new_field(world.one, Element(dtype), reserved=True)
        stage.line(f"{total.name}[0] = lm.reduce({x} * {world.choice([x, '2'])}, {options})")


def _nearest(world: World, stage: Stage, dtype: str) -> None:
    """A nest of choices."""
    centres = world.new_field(world.new_space((7,)), Element(dtype), reserved=True)
    stage.line(f"x, best, label = {_own(world, stage, dtype)}, np.{dtype}(9), -1")
    with stage.block("for k in range(7)"), stage.block(f"if abs(x - {centres.name}[k]) < best"):
        stage.line(f"best, label = abs(x - {centres.name}[k]), k")
    stage.line(f"{_own(world, stage, dtype)}, {_own(world, stage, 'int32')} = best, label")
