"""Shapes that optimisers recognise, and may replace by instructions that give other bits."""

import itertools
from collections.abc import Iterator, Sequence

from tools.fuzz.world import FLOATS, INTEGERS, Element, World

CONSTANTS = ("0.0", "-0.0", "1.0", "-1.0", "2.0", "0.25", "3.0", "np.inf", "np.nan")
RELATIONS = ("<", "<=", ">", ">=", "==", "!=")
CHOICES = (
    "x if x {r} {c} else {c}",
    "{c} if x {r} {c} else x",
    "x if x {r} y else y",
    "y if x {r} y else x",
    "-x if x {r} {c} else x",
    "x if x {r} {c} else -x",
    "x if x {r} {c} else 0.0 - x",
    "x - y if x {r} y else y - x",
    "x - y if x {r} y else 0.0",
    "x + y if y {r} {c} else x",
    "x * y if y {r} {c} else x",
    "0.0 if x {r} 0 else 1.0 if x > 1 else x",
    "1.0 if x {r} 1 else x if x > 0 else 0.0",
    "abs(x) if abs(x) {r} {c} else {c}",
)
ARITHMETIC = (
    *(f"x {sign} {{c}}" for sign in "+-*/"),
    *(f"{{c}} {sign} x" for sign in "-/"),
    *(f"{name}(x, {{c}})" for name in ("min", "max", "np.fmin", "np.fmax", "np.copysign")),
    *(f"{name}(x, y)" for name in ("min", "max", "np.fmin", "np.fmax", "np.fmod")),
    *("min(max(x, 0), 1)", "np.fmax(np.fmin(x, 1), 0)", "np.sign(x)", "x - x", "x / x", "-(x - y)", "-x + y"),
    *(
        "x * y + x",
        "x * y - y * y",
        "-(x * y) - x",
        "x + x + y",
        "x * {c} + y",
        "x / {c} - y",
        "x * 3 * 5",
        "x + 1 - 1",
    ),
    *(
        "lm.fma(x, y, {c})",
        "lm.fma(x, {c}, y)",
        "-lm.fma(x, y, -x)",
        "lm.fma(-x, y, x)",
        "lm.fma(x, y, -x) * {c}",
        "-np.log(x)",
        "1 / np.sqrt(x)",
    ),
    *(
        "np.sqrt(x * x)",
        "np.sqrt(x) * np.sqrt(x)",
        "0.0 - abs(x)",
        "abs(x) * abs(y)",
        "x - np.floor(x)",
        "-np.ceil(-x)",
    ),
    *("x * (y > 0)", "np.float32(x)", "np.float64(x) * np.float64(y) + x", "np.float32(np.float64(x) / 3)"),
    *(
        "np.float32(np.floor(np.float64(x)))",
        "np.float64(np.float32(x))",
        "np.int32(np.rint(x))",
        "np.int64(np.floor(x))",
    ),
)
CONVERSIONS = ("np.{n}(x)", "0 - {f}(np.{n}(x))", "{f}(np.{n}(x)) + 0.0", "{f}(np.{n}(x)) * 0", "-{f}(np.{n}(x))")
SIGNS_OF_NAN = tuple(
    reading.format(made)
    for reading in ("np.copysign(1, {})", "np.signbit({})", "({}).view(np.{{u}}) % 251", "({}).view(np.{{u}}) >> 20")
    for made in ("x", "-x", "x / y", "x - y", "-(x * y)", "np.sqrt(x)", "min(x, y)", "max(x, y)", "np.log(x)")
)
FAMILIES = (CHOICES, ARITHMETIC, CONVERSIONS, SIGNS_OF_NAN)
PAIRS = (
    ("a * c - b * d", "a * d + b * c"),
    ("a * c + b * d", "b * c - a * d"),
    ("a + (a * c - b * d)", "b + (a * d + b * c)"),
    ("c - (a * c - b * d)", "d - (a * d + b * c)"),
    ("a * 0.6 - b * 0.8", "b * 0.6 + a * 0.8"),
    ("a * c - d", "b * d + c"),
    ("a * c + d", "b * d - c"),
    ("a * c + -d", "b * d + c"),
    ("a * a - b * b + c", "a * b + b * a + d"),
    ("a / 4 - c", "b / 4 + d"),
    ("a + a - c", "b + b + d"),
)
"""Of two pairs, (a, b) and (c, d): complex products, butterflies and rotations."""
SHUFFLES = (
    "r = q * 0\nif {test}:\n    r = np.array([p[k] * 3 + q[j] for j, k in enumerate({order})])",
    "r = np.array([p[k] for k in {order}]) * 3 if {test} else q",
    "r = np.array([p[k] * 3 if q[j] > 0 else q[j] for j, k in enumerate({order})])",
    "c = {test}\nu = (2, 5) if c else (3, 7)\nw = p.copy()\n"
    "r = np.array([lm.where(c, w[k] * u[j % 2], u[j % 2]) for j, k in enumerate({order})], q.dtype)",
)
"""Components that change places under a condition, which a vectoriser loads with a mask."""
COMPOUNDS = (
    *("x * y", "x / y", "x * y + x", "x - 2 * y", "x ** 3", "x ** -2", "np.sqrt(x)", "np.exp(x) * y", "np.log(x)"),
    *("abs(x) * y", "x if abs(x) > abs(y) else -y", "x.conjugate() * y", "x.real + y.imag", "np.tanh(x)", "x == y"),
    *(
        "p[i % {count}]",
        "p.sum()",
        "np.vdot(p, q)",
        "sum(x * (k / 7) for k in range(40))",
        "np.arange(300)[i % 300] * x",
    ),
)
"""Of complex numbers or of float16."""
LIBRARY = (
    *("np.linalg.svd(p).U", "np.linalg.svd(p).Vh * np.linalg.svdvals(q)", "np.linalg.eigh(p).eigenvectors"),
    *("np.linalg.qr(p).Q @ np.linalg.qr(q).R", "np.linalg.cholesky(p @ p.T)"),
    *(f"lm.random.{name}(int(q[0, 0]), i, dtype=p.dtype, shape=p.shape)" for name in ("uniform", "normal")),
    "p * lm.random.integers(7, int(p[0, 0]), low=-i, high=9, dtype=np.int16)",
)
"""Of square matrices."""
_SWEEP = """import numpy as np

import localmath as lm

info = np.finfo(np.{dtype})
sizes = np.array([0, 1, 0.3, 2**31, 1 + info.eps, 3 * info.smallest_subnormal, info.max, np.inf, np.nan], np.{dtype})
xs, ys = (grid.reshape(-1, 1).repeat({count}, 1) for grid in np.meshgrid([sizes, -sizes], [sizes, -sizes]))
items = lm.Space(len(xs))
p, q, results = (lm.Field(items, (np.{dtype}, {count}), name=name) for name in ("p", "q", "results"))

@lm.law(items)
def law(i):
    r = np.zeros({count}, np.{dtype})
{body}    results[i] = r

parameters, tunings = {{}}, [{{}}] * 3

def bind(inputs):
    return {{p: lm.allocate(xs), q: lm.allocate(ys), results: lm.allocate()}}
"""


def instances(
    form: str, dtype: str, relations: Sequence[str] = RELATIONS, constants: Sequence[str] = CONSTANTS
) -> Iterator[str]:
    """An expression in `x` and `y` for each relation, constant and integer type that the form has a place for."""
    places = {"r": relations, "c": [f"np.{dtype}({c})" for c in constants], "n": INTEGERS}
    wanted = {key: values for key, values in places.items() if f"{{{key}}}" in form}
    for chosen in itertools.product(*wanted.values()):
        yield form.format(**dict(zip(wanted, chosen, strict=True)), f=f"np.{dtype}", u=dtype.replace("float", "uint"))


def sweep(dtype: str, expressions: Sequence[str]) -> str:
    """A program that evaluates each on every pair of special values. None shares an operand, which could hide it."""
    body = (f"    x, y = p[i][{k}], q[i][{k}]\n    r[{k}] = {text}\n" for k, text in enumerate(expressions))
    return _SWEEP.format(dtype=dtype, count=len(expressions), body="".join(body))


def sweeps() -> Iterator[tuple[str, str]]:
    """Every instance of every form, as named programs."""
    for dtype in FLOATS:
        expressions = [text for forms in FAMILIES for form in forms for text in instances(form, dtype)]
        for start in range(0, len(expressions), 100):
            yield f"idioms_{dtype}_{start}", sweep(dtype, expressions[start : start + 100])


def idiom_stage(world: World) -> str:
    """Adds a stage on fields of its own to the program, and gives its name."""
    space, dtype = world.new_space((world.choice([1, 7, 64, 257]),)), world.choice(FLOATS)
    family = world.choice([_scalars, _pairs, _shuffle, _compounds, _library])
    element, lines = family(world, dtype)
    layout = "contiguous" if family is _shuffle else None  # in which the components are interleaved
    first, second, result = (world.new_field(space, element, reserved=True, layout=layout).name for _ in range(3))
    name = world.name("stage")
    body = [f"p, q = {first}[i], {second}[i]", *lines, f"{world.choice([result, first])}[i] = r"]
    world.lines += ["", f"@lm.law({space.name})", f"def {name}(i):", *(f"    {line}" for line in body), ""]
    return name


def _scalars(world: World, dtype: str) -> tuple[Element, list[str]]:
    count = world.between(1, 6)
    lines = [f"r = np.zeros({count}, np.{dtype})"]
    for k in range(count):
        form = world.choice(world.choice(FAMILIES))
        lines += [f"x, y = p[{k}], q[{k}]", f"r[{k}] = {world.choice(list(instances(form, dtype)))}"]
    return Element(dtype, (count,)), lines


def _pairs(world: World, dtype: str) -> tuple[Element, list[str]]:
    """Neighbours in a record, in an array, or in a local array that a loop indexes."""
    pair, count = ", ".join(world.choice(PAIRS)), world.choice([1, 1, 2, 4, 40])
    if world.chance(0.3):
        name = world.name("Record")
        world.lines.append(f"{name} = NamedTuple({name!r}, [('re', np.{dtype}), ('im', np.{dtype})])")
        element = Element(name, members=(("re", Element(dtype)), ("im", Element(dtype))))
        return element, ["a, b, c, d = p.re, p.im, q.re, q.im", f"r = {name}({pair})"]
    rounds = f"lm.bounded(range(i % {count + 1}), maximum={count})" if world.chance(0.3) else f"range({count})"
    return Element(dtype, (2 * count,)), [
        f"r = np.zeros({2 * count}, np.{dtype})",
        f"for k in {rounds}:",
        "    a, b, c, d = p[2 * k], p[2 * k + 1], q[2 * k], q[2 * k + 1]",
        f"    r[2 * k], r[2 * k + 1] = {pair}",
    ]


def _compounds(world: World, _: str) -> tuple[Element, list[str]]:
    dtype, count = world.choice(["complex64", "complex128", "float16"]), world.between(1, 4)
    lines = [f"r = np.zeros({count}, np.{dtype})"]
    for k in range(count):
        lines += [f"x, y = p[{k}], q[{k}]", f"r[{k}] = {world.choice(COMPOUNDS).format(count=count)}"]
    return Element(dtype, (count,)), lines


def _library(world: World, dtype: str) -> tuple[Element, list[str]]:
    return Element(dtype, (world.between(1, 4),) * 2), [f"r = {world.choice(LIBRARY)}"]


def _shuffle(world: World, dtype: str) -> tuple[Element, list[str]]:
    count, test = world.between(2, 4), world.choice(["i % 2 == 1", "q[0] > 0"])
    order = tuple(world.between(0, count - 1) for _ in range(count))
    text = world.choice(SHUFFLES).format(test=test, order=order)
    return Element(world.choice([dtype, "int32"]), (count,)), text.splitlines()
