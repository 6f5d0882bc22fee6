"""The derivatives of svd, eigh and qr, also where values repeat."""

import numpy as np
import pytest

import localmath as lm
from tools.fuzz_derivatives.judging import judge, partners_of, run

TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3))).Q


def law_of(function, matrices, dtype=np.float64):
    items = lm.Space(len(matrices))
    a, out = lm.Field(items, (dtype, matrices[0].shape), name="a"), np.array([*map(function, matrices)], dtype)
    result = lm.Field(items, (dtype, out.shape[1:]), name="result")

    @lm.law(items)
    def evaluate(i):
        result[i] = function(a[i])

    return evaluate, {"a": np.array(matrices, dtype), "result": out}


def flat(*factors):
    return np.concatenate([factor.ravel() for factor in factors])


def every_factor(a):
    return flat(*np.linalg.svd(a), *np.linalg.qr(a, "complete"), *np.linalg.eigh(a[:2, :2], "U"))


def some_factors(a):
    values = np.linalg.svdvals(a), np.linalg.eigvalsh(a @ a.T), np.linalg.qr(a, "r")
    return flat(*np.linalg.svd(a, full_matrices=False), *np.linalg.qr(a), *values)


@pytest.mark.parametrize(
    "function, shape",
    [
        (every_factor, (3, 2)),
        *(pytest.param(every_factor, shape, marks=pytest.mark.long) for shape in ((2, 3), (3, 3), (4, 4))),
        *(pytest.param(some_factors, shape, marks=pytest.mark.long) for shape in ((2, 4), (4, 2))),
    ],
)
def test_each_factor(function, shape):
    law, values = law_of(function, np.random.default_rng(1).normal(size=(2, *shape)))
    assert judge(law, values, [*values]) == "agrees"


def functions_of_the_matrix(a):
    u, s, vh = np.linalg.svd(a)
    w, v = np.linalg.eigh(a + a.T)
    return flat(u @ np.diag(s**3 + s) @ vh, (v * np.exp(w)) @ v.T)


@pytest.mark.parametrize("rows", [2, pytest.param(3, marks=pytest.mark.long)])
def test_a_function_of_the_matrix_at_repeated_values(rows):
    spectra = [1, 1, 1], [0, 0, 0], [1, 1 + 1e-12, 2], [0, 1, 1], [1, 0, 0], [1e-3, 1e-3, 1]
    matrices = [*map(np.diag, spectra), *(TURN * spectrum @ TURN.T for spectrum in spectra)]
    law, values = law_of(functions_of_the_matrix, [matrix[:rows, :rows] for matrix in matrices])
    assert judge(law, values, [*values], rounding=1e-6) == "agrees"


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.long)])
def test_the_rest_state_has_no_force_and_its_rotation_is_exact(dtype):
    def elastic(a):
        u, s, vh = np.linalg.svd(a)
        return np.array([np.sum((a - u @ vh) ** 2) + (s.prod() - 1) ** 2, (u @ vh)[0, 1]])

    law, values = law_of(elastic, [np.eye(2)] * 2, dtype)
    seeds = {"da": 0 * values["a"], "dresult": np.eye(2, dtype=dtype)}
    found = run(lm.vjp(law, partners_of(law, [*values])), values | seeds)["da"]
    assert found.tolist() == [[[0, 0], [0, 0]], [[0, 0.5], [-0.5, 0]]]


def test_a_law_that_is_not_differentiated_computes_no_rule():
    law, values = law_of(lambda a: np.linalg.qr(a).Q, [TURN[:2, :2]])
    levels = lm.compilation_report(lm.prepare(law, values, backend="cpu"), levels=True)["levels"]
    assert "law.derivative" in levels["law-fuse"] and "law.derivative" not in levels["law-schedule"]
