import numpy as np
import pytest

import localmath as lm

GRID, ONE = lm.Space((2, 3)), lm.Space(1)
out, count, flag = lm.Field(GRID, np.int32), lm.Field(ONE, np.int64), lm.Field(ONE, np.bool_)


def mark(i, j):
    out[i, j] = lm.unique(10 * i + j, onempty=-1)


def test_a_prefix_counts_flat_items(run):
    law = lm.law(GRID, prefix=count)(mark)
    assert run(law, {count: 4, out: 7})(out).tolist() == [[0, 1, 2], [10, -1, -1]]
    assert run(law, {count: 0, out: 7})(out).tolist() == [[-1] * 3] * 2


@pytest.mark.parametrize("prefix", [-1, 7, 2**32 + 1])
def test_a_prefix_outside_the_domain_fails_only_behind_an_open_gate(run, fails, prefix):
    law = lm.law(GRID, prefix=count, gate=flag)(mark)
    assert run(law, {count: prefix, flag: False, out: 7})(out).tolist() == [[7] * 3] * 2
    with fails("invalid_control") as caught:
        run(law, {count: prefix, flag: True, out: 7})
    assert (caught.value.item, caught.value.actual) == (None, prefix)


def test_the_mask_comes_before_the_subsets_key(run, fails):
    live, key = lm.Field(GRID, np.bool_), lm.Field(GRID, np.int32)
    values = {live: [[True, False, True], [True, True, True]], key: [[0, 5, 0], [0, 5, 0]], out: 7}
    optional, strict = (lm.law(GRID, mask=live, subset=lm.IndexRelation(key, ONE, x))(mark) for x in (True, False))
    assert run(optional, values)(out).tolist() == [[0, -1, 2], [10, -1, 12]]
    with fails("out_of_range") as caught:
        run(strict, values)
    assert caught.value.item == 4


def test_controls_are_read_from_the_snapshot(run):
    @lm.law(GRID, gate=flag, prefix=count)
    def close(i, j):
        flag[0] &= False
        count[0] -= 1
        out[i, j] += 1

    got = run(lm.repeat(close, 2), {flag: True, count: 5, out: 0})
    assert (got(out).tolist(), got(count).tolist()) == ([[1, 1, 1], [1, 1, 0]], [0])


def test_a_stage_without_items_still_seeds(run):
    @lm.law(lm.Space((3, 0)))
    def nothing(i, j):
        count[0] = lm.reduce(1, seed=5)

    assert run(nothing, {count: 0})(count).tolist() == [5]


def test_the_number_of_rounds_is_read_once(run, fails):
    @lm.law(ONE)
    def grow(i):
        count[i] += 10

    assert run(lm.repeat(grow, count), {count: 3})(count).tolist() == [33]
    assert run(lm.repeat(lm.repeat(grow, count), 2), {count: 1})(count).tolist() == [121]
    with fails("invalid_control"):
        run(lm.repeat(grow, count), {count: -1})


def test_until_is_tested_only_after_a_round(run):
    @lm.law(ONE)
    def descend(i):
        left = count[i] - 1
        count[i], flag[i] = left, left <= 0

    law = lm.repeat(descend, 5, until=flag)
    assert [run(law, {count: start, flag: True})(count)[0] for start in (0, 3, 9)] == [-1, 0, 4]
