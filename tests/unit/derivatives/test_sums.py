"""Adjoints that sum into shared places or go through long loops, which the pass rearranges."""

import numpy as np
import pytest

import localmath as lm
from localmath.passes.differentiate import bodies
from tools.fuzz_derivatives.__main__ import COMPILED
from tools.fuzz_derivatives.judging import judge, partners_of, run

n = lm.Extent("n")
line, square, one = lm.Space(n), lm.Space((n, n)), lm.Space(1)
x, y = (lm.Field(line, float, name=name) for name in "xy")
a, b, c = (lm.Field(square, float, name=name) for name in "abc")
loss = lm.Field(one, float, name="loss")


@lm.law(square)
def multiply(i, j):
    c[i, j] = a[i, :] @ b[:, j]


@lm.law(line)
def attract(i):
    force = 0.0
    for j in range(n):
        if j != i:
            force += x[j] * (1 + (x[j] - x[i]) ** 2) ** -1.5
    x[i] = np.sin(force)


@lm.law(line)
def stop_short(i):
    y[i] = sum(x[k + 1] * y[i] for k in range(n) if k + 1 < n)


@lm.law(line)
def weigh(i):
    weight, other = x[i], y[i]
    if weight > 0.3:
        weight, other = np.sin(other), np.cos(weight)
    y[i] = sum(weight * x[k] ** 2 for k in range(n)) + other**2


@lm.law(line)
def bend(i, *, w: float):
    if x[i] > 0.3:
        y[i // 2] += np.exp(np.sin(w * x[i // 2]) * np.cos(x[i]))


def values_for(law, size):
    random, shapes = np.random.default_rng(0), {"x": 1, "y": 1, "a": 2, "b": 2, "c": 2, "w": 0}
    return {name: random.random((size,) * rank)[()] for name, rank in shapes.items() if name in law.descriptors}


def stages_of(law):
    backward = lm.vjp(law, partners_of(law, [*values_for(law, 1)]))
    return [stage["name"].rpartition(".")[2] for stage in lm.inspect(backward)["stages"]]


@pytest.mark.parametrize(
    "law, role", [(multiply, "across"), (attract, "across"), (stop_short, "across"), (weigh, "across"), (bend, "sum")]
)
def test_sums_into_shared_places_get_stages_of_their_own(law, role):
    values = values_for(law, 4)
    assert role in stages_of(law) and judge(law, values, [*values]) == "agrees"


@pytest.mark.long
@pytest.mark.parametrize("law", [multiply, attract, stop_short, bend])
@pytest.mark.parametrize("size", [0, 1, 19])
def test_those_stages_have_the_same_bits_everywhere(law, size):
    values = values_for(law, size)
    assert judge(law, values, [*values], COMPILED) == "agrees"


def test_a_sum_that_is_zero_still_has_a_derivative():
    @lm.law(line)
    def misfit(i):
        loss[0] += (a[i, :] @ x[:]) ** 2

    backward, matrix = lm.vjp(misfit, partners_of(misfit, ["x", "loss"])), np.array([[1.0, 2], [3, 4]])
    given = {name: np.zeros(2) for name in ("x", "dx", "edx")} | {"ex": np.array([1.0, 0]), "a": matrix}
    found = run(lm.jvp(backward, partners_of(backward, ["x", "dx"], "e")), given | {"loss": [0.0], "dloss": [1.0]})
    assert found["edx"].tolist() == (2 * matrix.T @ matrix)[0].tolist()


@pytest.mark.parametrize("size", [pytest.param(2, marks=pytest.mark.long), 5])
def test_a_long_loop_runs_again_from_its_marks(size, monkeypatch):
    monkeypatch.setattr(bodies, "_ROUNDS", 3)
    monkeypatch.setattr(bodies, "_MARKS", 2)

    @lm.law(line)
    def wander(i):
        here, seen = x[i], np.zeros(20)
        for k in lm.bounded(range(4 * i + n), maximum=30):
            seen[k % 3] += here * x[k % n]
            here = np.sin(here + seen[(k + 1) % 3])
            if k == 17:
                break
        y[i] = here * seen[i % 3]

    assert judge(wander, values_for(wander, size), ["x", "y"]) == "agrees"


def test_records_that_are_only_counted_have_a_tangent_that_nothing_reads():
    kept = lm.Collection(float, n, name="kept")

    @lm.law(line)
    def keep_squares(i):
        kept.append(x[i] ** 2)

    @lm.law(line)
    def scale(i):
        x[i] *= lm.count(kept)

    @lm.law(line)
    def keep(i):
        kept.append(x[i])

    @lm.law(kept)
    def unpack(k):
        y[k] = kept.records[k]

    law = lm.sequence(keep_squares, scale, keep, unpack)
    assert judge(law, values_for(law, 3), ["x", "y"]) == "agrees"
