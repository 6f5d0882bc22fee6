"""Functions of a long gather are loops, whose code does not grow with the degree."""

import numpy as np
import pytest

import localmath as lm

FUNCTIONS = {
    "sum": lambda lanes, vector: np.sum(lanes),
    "extremes": lambda lanes, vector: np.max(lanes) - np.min(lanes),
    "mean": lambda lanes, vector: np.mean(lanes),
    "places": lambda lanes, vector: 1000 * np.argmax(lanes) + np.argmin(lanes),
    "any": lambda lanes, vector: ~np.all(lanes) + np.count_nonzero(lanes),
    "dot": lambda lanes, vector: np.dot(lanes, vector) + vector @ lanes,
    "norm": lambda lanes, vector: np.linalg.norm(lanes) + np.linalg.norm(vector),
    "slices": lambda lanes, vector: sum(lanes[1:]) - 2 * np.sum(lanes[::-1][3:-1]) + lanes[2:][-1],
    "search": lambda lanes, vector: 1000 * lanes.count(3) + lanes.index(3) + (11 in lanes),
}


def gathering(function, degree, dtype):
    rows, cells = lm.Space(2), lm.Space(degree + 1)
    source, weights, result = lm.Field(cells, dtype), lm.Field(rows, (np.float64, degree)), lm.Field(rows, np.float64)
    window = lm.AffineRelation(rows, cells, range(degree))

    @lm.law(rows)
    def look(i):
        result[i] = function(source[window(i)], weights[i])

    return look, source, weights, result


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_it_gives_numpys_value_from_code_of_one_size(run, name, dtype):
    law, source, weights, result = gathering(FUNCTIONS[name], 40, dtype)
    values, vectors = (np.arange(41) * 7 % 12).astype(dtype), np.arange(80.0).reshape(2, 40)
    expected = [FUNCTIONS[name](tuple(values[i : i + 40]), vectors[i]) for i in range(2)]
    assert run(law, {source: values, weights: vectors, result: None})(result).tolist() == expected
    longer, *_ = gathering(FUNCTIONS[name], 400, dtype)
    assert len(list(longer.module.walk())) == len(list(law.module.walk()))
