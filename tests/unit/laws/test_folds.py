import numpy as np
import pytest

import localmath as lm

ROWS, CELLS = lm.Space(3), lm.Space(4)
near, x, out = lm.FixedRelation(ROWS, CELLS, degree=3), lm.Field(CELLS, np.float64), lm.Field(ROWS, np.float64)
FULL, THIRD_EMPTY = [[0, -1, 2], [3, 1, 0], [-1, -1, 1]], [[0, -1, 2], [3, 1, 0], [-1, -1, -1]]


@pytest.fixture
def fold(run):
    def fold(function, table, values=(1, -2, 4, 10)):
        @lm.law(ROWS)
        def each(i):
            out[i] = function(lm.samples(x[near(i)]))

        return run(each, {near: table, x: values, out: None})(out).tolist()

    return fold


def test_folds_skip_absent_samples(fold):
    assert fold(sum, THIRD_EMPTY) == [5, 9, 0]
    assert repr(fold(lm.mean, THIRD_EMPTY)) == "[2.5, 3.0, nan]"
    assert fold(min, FULL) == [1, -2, -2]
    assert fold(max, FULL) == [4, 10, -2]
    assert fold(lm.geometric_mean, FULL, (1, 3, 4, 9)) == pytest.approx([2, 3, 3], rel=1e-14)


@pytest.mark.parametrize("function", [min, max, lm.geometric_mean])
def test_some_folds_need_a_value(fold, fails, function):
    with fails("empty_input") as caught:
        fold(function, THIRD_EMPTY, (1, 2, 3, 4))
    assert caught.value.item == 2


def test_a_geometric_mean_needs_positive_values(fold, fails):
    with fails("invalid_value") as caught:
        fold(lm.geometric_mean, FULL, (1, 0, 3, 4))
    assert caught.value.item == 1


def test_values_outside_the_domain(fold, fails):
    def positive_sum(invalid):
        return lambda values: lm.fold(values, init=0.0, domain=lambda v: v > 0, invalid=invalid, empty=-1.0)

    assert fold(positive_sum("skip"), FULL) == [5, 11, -1]
    assert fold(positive_sum(100.0), FULL) == [5, 111, 100]
    with fails("invalid_value"):
        fold(positive_sum("reject"), FULL)


def test_a_fold_maps_combines_from_the_left_and_finishes(fold):
    def function(values):
        return lm.fold(values, map=abs, init=1.0, combine=lambda a, b: 2 * a + b, finish=lambda total, n: total - n)

    assert fold(function, FULL) == [8, 50, 3]
