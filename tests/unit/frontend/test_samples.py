import numpy as np
import pytest

import localmath as lm


@pytest.mark.parametrize("element", [(), (2,)])
def test_samples_can_be_named_and_then_go_out_of_use(run, element):
    cells = lm.Space(3)
    u, slope = lm.Field(cells, (np.float64, element)), lm.Field(cells, (np.float64, element))
    sides = lm.AffineRelation(cells, cells, [(-1,), (1,)])

    @lm.law(cells)
    def differentiate(i):
        left, right = lm.samples(u[sides(i)])
        difference = right.value - left.value
        slope[i] = difference

    ones = np.ones(element)
    result = run(differentiate, {u: np.multiply.outer([1, 2, 4], ones), slope: 0})
    assert np.array_equal(result(slope), np.multiply.outer([2, 3, -2], ones))


line = lm.Space(3)
height, answer = lm.Field(line, np.float32), lm.Field(line, np.float64)
around = lm.AffineRelation(line, line, [-1, 0, 1])


def of_samples(function):
    @lm.law(line)
    def look(i):
        answer[i] = function(lm.samples(height[around(i)]))

    return look


@pytest.mark.parametrize(
    ("function", "expected"),
    [(np.argmin, [2, 1, 0]), (np.argmax, [1, 2, 1]), (lambda lanes: 0 in lanes or 7 in lanes, [0, 1, 1])],
)
def test_a_search_skips_absent_samples_and_names_a_lane(run, function, expected):
    assert run(of_samples(function), {height: [5, 2, 7], answer: None})(answer).tolist() == expected


@pytest.mark.parametrize(
    "function", [np.linalg.norm, lambda lanes: np.sum(lanes, dtype=np.float64), lambda lanes: np.max(lanes[:2])]
)
def test_a_sample_is_not_four_numbers(fails, function):
    with fails("type", match="a sample"):
        of_samples(function)


def test_a_group_and_the_records_have_members_and_a_truth(run):
    kept = lm.Collection(np.int32, 3, groups=line)

    @lm.law(line)
    def keep(i):
        if height[i] > 0:
            kept.append(i, group=i // 2)

    @lm.law(line)
    def look(i):
        answer[i] = (1 in lm.bounded(kept[i], maximum=2)) + (10 if kept.records else 0)

    for heights, expected in ((1, [11, 10, 10]), (0, [0, 0, 0])):
        assert run(lm.sequence(keep, look), {height: heights, kept: None, answer: None})(answer).tolist() == expected


def test_a_reduction_gives_the_type_and_the_axes_that_are_asked_for(run):
    @lm.law(line)
    def wrap(i):
        answer[i] = np.sum(np.array([200, 100, i]), dtype=np.uint8, keepdims=1)[0]

    assert run(wrap, {answer: None})(answer).tolist() == [44, 45, 46]
