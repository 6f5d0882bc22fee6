"""Products, eliminations, and stencils that are clamped or in place."""

from contextlib import ExitStack

from tools.fuzz.reads import domain_on
from tools.fuzz.stages import Stage
from tools.fuzz.world import FLOATS, Element, World


def dense_stage(world: World) -> str:
    return world.choice([_product, _clamped, _elimination, _in_place, _columns])(world, world.choice(FLOATS))


def _product(world: World, dtype: str) -> str:
    rows, inner, columns = world.choice([1, 3, 9]), world.choice([30, 41]), world.choice([9, 64, 77, 300])
    a, b, c = (world.new_space(shape) for shape in ((rows, inner), (inner, columns), (rows, columns)))
    stage = Stage(world, domain_on(world, c, "whole"))
    with ExitStack() as nest:
        if world.chance(0.4):
            nest.enter_context(stage.block(f"if {world.choice(['j >= 3 * i', 'j % 19', 'j < 50'])}"))
        stage.line(f"t = np.{dtype}(0)")
        with stage.block(f"for k in range(min({a.shape[1]}, {b.shape[0]}))"):
            stage.line(f"t += {world.plain_field(a, dtype)}[i, k] * {world.plain_field(b, dtype)}[k, j]")
        stage.line(f"{world.plain_field(c, dtype)}[i, j] {world.choice(['=', '+='])} t")
    return stage.finish()


def _clamped(world: World, dtype: str) -> str:
    grid = world.new_space((world.choice([1, 3]), world.choice([2, 9, 23, 45, 100])))
    u, stage = world.plain_field(grid, dtype), Stage(world, domain_on(world, grid, "whole"))
    last = [f"{extent} - 1" for extent in grid.shape]
    forms = ["min(max({0}, 0), {1})", "max(0, min({1}, {0}))", "np.clip({0}, 0, {1})"]
    places = [
        ", ".join(
            world.choice(forms).format(f"{x} + {world.between(-3, 3)}", end) for x, end in zip("ij", last, strict=True)
        )
        for _ in range(3)
    ]
    total = " - ".join(f"{u}[{place}]" for place in places)
    stage.line(f"{world.choice([u, world.plain_field(grid, dtype)])}[i, j] {world.choice(['=', '+='])} {total}")
    return stage.finish()


def _elimination(world: World, dtype: str) -> str:
    """Items on one side of a pivot, whose tests may or may not keep their writes from the others' reads."""
    side = world.choice([2, 7, 33])
    grid = world.new_space((side, side + world.choice([0, 5])))
    a, pivot = world.plain_field(grid, dtype), world.number_below(grid.shape[0])
    stage = Stage(world, domain_on(world, grid, "whole"))
    stage.line(f"k = {pivot}{'[0]' * pivot.startswith('f')}")
    forms = ["{} > k", "{} > k", "k < {}", "{} >= k + 1", "{} >= k", "{} != k", "{} + 2 <= k", "not {} <= k", "j > i"]
    tests = f" {world.choice(['and', 'and', 'and', 'or'])} ".join(world.choice(forms).format(x) for x in "ij")
    with stage.block(f"if {tests}"):
        column = world.choice(["k", "k", "k", "max(k - 1, 0)"])
        stage.line(f"{a}[i, j] {world.choice(['=', '-='])} {a}[i, j] - {a}[i, {column}] * {a}[k, j]")
    if world.chance(0.15):
        stage.line(f"{world.plain_field(grid, dtype)}[i, j] = {a}[i, j]")
    return stage.finish()


def _columns(world: World, dtype: str) -> str:
    """Each item exchanges two elements of its own column, and may look at another's."""
    grid = world.new_space((world.choice([3, 8]), world.choice([1, 40])))
    a, line = world.plain_field(grid, dtype), world.new_space((grid.shape[1],))
    rows, stage = (
        world.key_field(line, grid.shape[0], reserved=True).name,
        Stage(world, domain_on(world, line, "whole")),
    )
    with stage.block(f"if {rows}[i] > 0 and i < {grid.shape[1]}"):
        beside = world.choice(["i", "i", "0", "max(i - 1, 0)"])
        stage.line(f"{a}[0, i], {a}[{rows}[i], i] = {a}[{rows}[i], i], {a}[0, {beside}]")
    return stage.finish()


def _in_place(world: World, dtype: str) -> str:
    """A stencil that replaces one or two fields, or part of their elements."""
    shape = (world.choice([1, 4, 9, 40]), *world.choice([(5,), (33,), (3, 20)]))
    grid, inner = world.new_space(shape), world.choice([(), (), (2,)])
    fields = [world.new_field(grid, Element(dtype, inner), reserved=True).name for _ in range(world.between(1, 2))]
    stage = Stage(world, domain := domain_on(world, grid, world.choice(["interior", "periodic"])))

    def near(field: str) -> str:
        steps = (f"{x} + {world.between(-far, far)}" for x, far in zip(domain.binders, domain.reach, strict=True))
        return f"{field}[{', '.join(steps)}]"

    values = [stage.let(f"{near(field)} - {near(world.choice(fields))}") for field in fields]
    for field, value in zip(fields, values, strict=True):
        part = world.choice(["", "[1]"]) if inner else ""
        with stage.block(world.choice(["if True", "if True", "if (i + j) % 3"])):
            stage.line(f"{field}[{domain.own}]{part} {world.choice(['=', '+='])} {value}{part}")
    return stage.finish()
