"""Derivatives within one stage. The fuzzer's judge compares them with differences and with each other."""

import math
import operator

import numpy as np
import pytest

import localmath as lm
from tools.fuzz_derivatives.judging import judge, partners_of, run

cells, bins, one = lm.Space(4), lm.Space(2), lm.Space(1)
x, y = lm.Field(cells, float, name="x"), lm.Field(cells, float, name="y")
total = lm.Field(bins, float, name="total")
UNARY = "exp exp2 expm1 sin cos tan sinh cosh tanh sqrt cbrt log log2 log10 log1p arcsin arccos arctan arcsinh arctanh"
BINARY = (operator.truediv, operator.pow, operator.mod, np.arctan2, np.hypot, np.copysign, np.fmod, np.logaddexp)


def derivatives(law, values, seeds):
    """The partners after jvp, and after vjp."""
    given = {name: np.array(value, float) for name, value in (values | {f"d{k}": v for k, v in seeds.items()}).items()}
    results = [run(mode(law, partners_of(law, [*seeds])), given) for mode in (lm.jvp, lm.vjp)]
    return [{name: result[f"d{name}"].tolist() for name in seeds} for result in results]


def test_every_function_at_plain_and_special_points():
    unary = (*(getattr(np, name) for name in UNARY.split()), math.erf, lambda a: np.arccosh(1 + a))
    smooth = (
        lambda a, b: lm.fma(a, b, a),
        lambda a, b: np.logaddexp(a, a - b + 0.7),
        lambda a, b: (a - 0.3) ** 3 + np.hypot(a - 0.3, b),
        lambda a, b: np.sqrt(complex(b, a - 0.3)).imag + np.sqrt(complex(a - 0.3, b)).real,
        lambda a, b: np.log(complex(b, a + 0.4)).real + (1 / complex(b, a - 0.3)).imag,
        lambda a, b: np.linalg.cholesky(np.array([[b, a - 0.3], [a - 0.3, 1]])).sum(),
        lambda a, b: np.linalg.solve(np.eye(4) * b + (a - 0.3), np.ones(4))[0],
    )
    pair, out = lm.Field(one, (float, 2), name="pair"), lm.Field(one, (float, 37), name="out")

    @lm.law(one)
    def evaluate(i):
        a, b = pair[i]
        out[i] = np.array([f(a) for f in unary] + [f(b, a) for f in BINARY] + [f(a, b) for f in smooth])

    assert judge(evaluate, {"pair": np.array([[0.3, 0.7]]), "out": np.zeros((1, 37))}, ["pair", "out"]) == "agrees"


def test_ties_and_kinks():
    @lm.law(one)
    def kinks(i):
        y[0], y[1], y[2], y[3] = abs(x[0]), np.maximum(x[1], x[2]), np.clip(x[2], 0, 1), x[3] % 1 + np.floor(x[3])

    forward, backward = derivatives(kinks, {"x": [0, 1, 1, 2], "y": [0] * 4}, {"x": [1, 2, 4, 8], "y": [10] * 4})
    assert forward["y"] == [1, 2, 4, 8] and backward["x"] == [11, 12, 14, 18]

    @lm.law(cells)
    def largest(i):
        total[i // 2] = lm.reduce(x[i], op=np.maximum)

    forward, backward = derivatives(largest, {"x": [5, 5, 3, 3], "total": [0, 3]}, {"x": [1, 2, 4, 8], "total": [7, 9]})
    assert forward["total"] == [1, 9] and backward == {"x": [8, 2, 4, 8], "total": [0, 9]}


def test_the_special_cases_of_the_library_hide_no_slope():
    @lm.law(one)
    def special(i):
        y[0] = np.interp(x[0], [0, 1, 2], [0, 3, 8])
        y[1] = np.linalg.det(np.array([[0, 1, 0, 0], [x[1], 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]))
        y[2] = np.linalg.det(np.diag([1, 2, 3, x[2]]))

    forward, backward = derivatives(special, {"x": [1, 0, 0, 0], "y": [0] * 4}, {"x": [1] * 4, "y": [1] * 4})
    np.testing.assert_equal([forward["y"], backward["x"]], [[5, np.nan, 6, 1], [6, np.nan, 7, 1]])


def test_what_is_not_taken_leaves_no_nan():
    @lm.law(cells)
    def root(i):
        y[i] = np.sqrt(x[i]) * x[i]

    @lm.law(cells)
    def choose(i):
        y[i] = np.where(x[i] > 0, y[i] + np.log(x[i]) * x[i], 2 * x[i])

    law, values = lm.sequence(root, choose), {"x": [-1, 0, 1, -np.inf], "y": [0] * 4}
    forward, backward = derivatives(law, values, {"x": [1] * 4, "y": [1] * 4})
    assert forward["y"] == [2, 2, 2.5, 2] and backward["x"] == [3, 3, 3.5, 3]


def test_a_product_and_an_op_of_ones_own_have_tangents():
    @lm.law(cells)
    def product(i):
        total[i // 2] *= x[i]
        y[0] = lm.reduce(x[i], op=lambda a, b: a * a + b, seed=1.0)

    values = {"x": np.arange(1.0, 5), "total": np.ones(2), "y": np.zeros(4)}
    seeds = {f"d{name}": np.ones_like(value) for name, value in values.items()}
    found = run(lm.jvp(product, partners_of(product, [*values])), values | seeds)
    assert found["dtotal"].tolist() == [5, 19] and found["dy"].tolist() == [2 * 39 * (2 * 6 * 5 + 1) + 1, 0, 0, 0]


def test_a_product_is_reversed_with_its_zeros():
    pairs = lm.Field(one, (float, 2), name="pairs")

    @lm.law(cells)
    def product(i):
        total[i // 2] *= x[i]
        pairs[0][i % 2] *= x[i]

    law = lm.vjp(product, partners_of(product, ["x", "total", "pairs"]))
    given = {"x": [2.0, 3, 0, 5], "total": [7.0, 11], "pairs": [[0.0, 13]], "dx": [0.0] * 4}
    found = run(law, given | {"dtotal": [1.0, 10], "dpairs": [[100.0, 1000]]})
    assert found["dx"].tolist() == [21, 14 + 65_000, 550, 39_000]
    assert found["dtotal"].tolist() == [6, 0] and found["dpairs"].tolist() == [[0, 15_000]]


def test_a_costly_sum_through_a_table_has_a_stage_of_its_own():
    ends = lm.FixedRelation(bins, cells, 2, name="ends")

    @lm.law(bins)
    def energy(e):
        a, b = x[ends(e)]
        total[e] = np.sin(np.exp(a * b)) * np.cos(np.log(total[e] + b))

    values = {"x": np.linspace(0.5, 1, 4), "total": np.ones(2), "ends": np.int32([[3, 0], [0, 2]])}
    stages = lm.inspect(lm.vjp(energy, partners_of(energy, ["x", "total"])))["stages"]
    assert "energy.adjoint.sum" in [stage["name"] for stage in stages]
    assert judge(energy, values, ["x", "total"]) == "agrees"


def test_a_parameter_in_a_seed_and_a_fill():
    start = lm.Parameter("start", float)

    @lm.law(cells[1:])
    def seeded(i):
        total[0] = lm.reduce(x[i] * total[1], seed=start**2)
        y[i] = lm.unique(x[i], onempty=start)

    values = {"x": np.arange(4.0), "y": np.ones(4), "total": np.ones(2), "start": 3.0}
    assert judge(seeded, values, [*values]) == "agrees"


def test_a_long_array_in_an_item():
    """Thomas's algorithm, which also overwrites its array on the way back."""
    row = lm.Field(lm.Space(260), float, name="row")

    @lm.law(one)
    def solve(i):
        c = np.zeros(260)
        for k in range(1, 260):
            c[k] = row[k] / (3 - c[k - 1])
        for k in range(258, -1, -1):
            c[k] = row[k] - c[k] * c[k + 1]
            row[k] = c[k]

    assert judge(solve, {"row": np.linspace(0, 1, 260)}, ["row"]) == "agrees"


def test_an_ordered_item_reads_its_state_in_any_loop():
    @lm.ordered(cells, state=[y, total])
    def relax(i):
        y[i] = np.sin(sum(x[k] * y[k] for k in range(4 - int(x[0]))))
        for k in lm.bounded(range(i), maximum=3):
            total[k % 2] = np.sin(total[1 - k % 2] + y[i])

    values = {"x": np.linspace(0.5, 1, 4), "y": np.linspace(1, 2, 4), "total": np.ones(2)}
    assert judge(relax, values, [*values]) == "agrees"


def test_a_long_while_is_reversed_block_by_block():
    @lm.law(bins)
    def iterate(i):
        value, count = total[i], 0
        while count < 128 + 130 * i:
            value, count = value + 0.01 * np.sin(value * x[count % 4]), count + 1
        total[i] = value

    assert judge(iterate, {"x": np.arange(4.0), "total": np.array([0.4, 0.9])}, ["x", "total"]) == "agrees"


def test_a_sweep():
    @lm.ordered(cells[1:], state=[y])
    def sweep(i):
        y[i] = y[i] * y[i - 1] + x[i]

    _, backward = derivatives(sweep, {"x": [1] * 4, "y": [2, 3, 4, 5]}, {"x": [0] * 4, "y": [0, 0, 0, 1]})
    assert backward == {"x": [0, 20, 5, 1], "y": [60, 40, 35, 29]}


def test_a_rule_of_ones_own_serves_both_modes():
    @lm.custom_derivative(lambda arguments, tangents: (tangents[0][::-1] * arguments[1], 10 * tangents[1]))
    def spectrum(v, scale):
        return np.linalg.eigvalsh(np.diag(v)), scale

    @lm.law(one)
    def use(i):
        values, y[2] = spectrum(np.array([x[0], x[1]]), x[2])
        y[0], y[1], y[3] = values[0], values[1], x[3] * lm.stop_gradient((x[3], 1))[0]

    seeds = {"x": [1, 2, 4, 8], "y": [1, 2, 4, 8]}
    forward, backward = derivatives(use, {"x": [1, 2, 3, 5], "y": [0] * 4}, seeds)
    assert forward["y"] == [6, 3, 40, 40] and backward["x"] == [7, 5, 44, 48]
    assert lm.stop_gradient(2.0) == 2 and spectrum(np.array([2.0, 1.0]), 3)[0].tolist() == [1, 2]
    with pytest.raises(lm.LocalMathError, match="no second derivative"):
        first = lm.jvp(use, partners_of(use, "xy"))
        lm.jvp(first, partners_of(first, ["x", "dy"], "e"))


def test_a_hessian_times_a_vector_where_the_gradient_is_zero():
    @lm.law(lm.periodic(cells))
    def energy(i):
        total[0] += (x[i] * x[i + 1] - 1) ** 2

    gradient = lm.vjp(energy, partners_of(energy, ["x", "total"]))
    values = {"x": np.ones(4), "total": np.zeros(2), "dx": np.zeros(4), "dtotal": np.ones(2)}
    v, pairs = np.array([1.0, 0, 0, 0]), partners_of(gradient, ["x", "dx"], "e")
    assert run(lm.jvp(gradient, pairs), values | {"ex": v, "edx": 0 * v})["edx"].tolist() == [4, 2, 0, 2]
    assert run(lm.vjp(gradient, pairs), values | {"ex": 0 * v, "edx": v})["ex"].tolist() == [4, 2, 0, 2]


_half = lm.Field(cells, np.float16)
_table, _log = lm.KeyedCollection(int, float, 4), lm.Collection(float, 9)
_scale = lm.Parameter("scale", float)


def _decomposes(i):
    y[i] = np.linalg.eigvalsh(np.array([[x[i], 1j], [-1j, 1]]))[0]


def _narrows(i):
    _half[i] = x[i]
    y[i] = x[i]


def _keys(i):
    y[i] = _table.get(i, 0.0)
    _table[i] += x[i]


def _combines(i):
    y[0] = lm.reduce(x[i], op=lambda a, b: a + b * _scale)


def _folds(i):
    y[0] = lm.reduce(x[i], op=np.hypot)


def _logs(i):
    y[i] = x[i]
    _log.append(1.0, keep=True)


@pytest.mark.parametrize(
    "body, text",
    [
        (_decomposes, "eigvalsh"),
        (_narrows, "_half[i] ="),
        (_keys, "_table[i] +="),
        (_combines, "op="),
        (_folds, "hypot"),
        (_logs, "keep="),
    ],
)
def test_what_has_no_derivative_is_refused_at_its_line(body, text, fails):
    law = lm.law(cells)(body)
    with fails("not_differentiable") as caught:
        lm.vjp(law, partners_of(law, [name for name in ("x", "y", "scale") if name in law.descriptors]))
    assert text in str(caught.value).split("\n")[2]


def test_wrong_pairs(fails):
    count = lm.Field(cells, int, name="count")

    @lm.law(cells)
    def copy(i):
        y[i] = x[i] * count[i]

    spare = lm.Field(cells, float)
    for pairs in ({}, [x], {total: spare}, {x: total}, {x: y}, {x: spare, y: spare}, {x: 1}, {x: spare, "x": spare}):
        with fails("descriptor"):
            lm.vjp(copy, pairs)
    with fails("not_differentiable", "count has no derivative"):
        lm.jvp(copy, {count: lm.Field(cells, int)})
