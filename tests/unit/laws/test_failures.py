"""Which failure is reported when a stage has several, and what is left in storage."""

import numpy as np
import pytest

import localmath as lm

ITEMS = lm.Space(4)
first, second, left, right, tally = (lm.Field(ITEMS, np.int32) for _ in range(5))
kept = lm.Collection(np.int32, capacity=2)


@lm.law(ITEMS)
def busy(i):
    tally[i] += 1
    assert first[i] != 9
    left[first[i]] = i
    if second[i] != -1:
        right[second[i]] = lm.unique(i, total=True)
        kept.append(i)


@pytest.mark.parametrize(
    ("firsts", "seconds", "contract", "item", "text"),
    [
        ([0, 0, 2, 9], [0, 1, 2, 3], "assertion", 3, "assert"),
        ([0, 0, 2, 9], [0, 1, 4, 3], "out_of_range", 2, "right["),
        ([0, 4, 2, 3], [0, 4, 2, 3], "out_of_range", 1, "left["),
        ([0, 1, 2, 0], [3, 1, 1, 3], "conflict", 2, "right["),
        ([0, 1, 0, 0], [3, 1, 1, 3], "conflict", 2, "left["),
        ([0, 1, 2, 3], [0, 1, 2, -1], "overflow", None, "kept.append"),
        ([0, 1, 2, 3], [3, 0, -1, -1], "coverage", 1, "right["),
    ],
)
def test_the_order_of_failures(prepare, fails_at, firsts, seconds, contract, item, text):
    prepared = prepare(busy, {first: firsts, second: seconds, left: 7, right: 7, tally: 7, kept: None})
    with fails_at(contract, item, text):
        prepared.run()
    assert [prepared.numpy(field).tolist() for field in (left, right, tally)] == [[7] * 4] * 3
    assert prepared.numpy(kept).count == 0


def test_earlier_rounds_stay_and_the_next_execution_starts_clean(prepare, fails_at):
    @lm.law(lm.periodic(ITEMS))
    def rotate(i, *, limit: np.int32):
        assert left[i] < limit
        left[i] = left[i - 1] + 1

    @lm.law(ITEMS)
    def count(i):
        tally[i] += 1

    prepared = prepare(lm.repeat(lm.sequence(rotate, count), 5), {left: [0, 0, 10, 0], tally: 0})
    with fails_at("assertion", 1, "assert"):
        prepared.run(limit=13)
    assert (prepared.numpy(left).tolist(), prepared.numpy(tally).tolist()) == ([3, 13, 3, 3], [3] * 4)
    prepared.run(limit=99)
    assert (prepared.numpy(left).tolist(), prepared.numpy(tally).tolist()) == ([8, 8, 18, 8], [8] * 4)


def test_a_computed_position_is_checked(run, fails_at):
    @lm.law(ITEMS)
    def look_up(i):
        left[i] = (5, 6, 7)[first[i]]

    assert run(look_up, {first: [2, 0, 1, 2], left: None})(left).tolist() == [7, 5, 6, 7]
    with fails_at("out_of_range", 2, "(5, 6, 7)"):
        run(look_up, {first: [2, 0, 3, 2], left: None})


def test_a_loop_past_its_bound_fails_even_if_it_would_break(run, fails_at):
    @lm.law(ITEMS)
    def search(i):
        for k in lm.bounded(range(first[i]), maximum=5):
            tally[i] += 1
            if k == 1:
                break

    assert run(search, {first: [5, -3, 1, 0], tally: 0})(tally).tolist() == [2, 0, 1, 0]
    with fails_at("bound_exceeded", 1, "maximum=5"):
        run(search, {first: [5, 6, 1, 7], tally: 0})


def test_each_coordinate_is_checked_on_its_own(run, fails_at):
    grid = lm.Field(lm.Space((3, 3)), np.int32)

    @lm.law(ITEMS)
    def deposit(i):
        grid[first[i], second[i]] += 1

    with fails_at("out_of_range", 1, "grid["):
        run(deposit, {first: [0, 1, 0, 0], second: [0, -1, 4, 0], grid: 0})
