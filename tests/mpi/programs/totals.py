import numpy as np
from harness import RANKS, case, compare

import localmath as lm

one = lm.Space(1)


@case
def a_tree_has_the_same_bits_with_any_operation_and_absent_items():
    cells = lm.Space((61, 53))
    u, total, pair = lm.Field(cells, np.float32), lm.Field(one, np.float32), lm.Field(lm.Space(3), (np.float64, 2))

    @lm.law(lm.interior(cells, 1))
    def add_up(i, j):
        if u[i, j] > -1:
            total[0] = lm.reduce(u[i - 1, j], op=lambda total, x: 0.5 * total - x, order="tree")
            total[0] = lm.reduce(u[i, j + 1], op=lambda total, x: 0.5 * total - x, order="tree")
        pair[2] = lm.reduce(np.array([u[i, j], j]), seed=1, order="tree")

    compare(add_up, partition={cells: (1, RANKS)})


@case
def a_tree_with_more_blocks_than_are_gathered():
    cells = lm.Space(4_300_001)
    total = lm.Field(one, np.float32)

    @lm.law(cells)
    def add_up(i):
        total[0] = lm.reduce(np.float32(i % 1001) * np.float32(0.37), seed=0, order="tree")

    prepared, _ = compare(add_up, against="cpu")
    assert [step["kind"] for step in lm.inspect(prepared)["ranks"]["transfers"]] == ["move", "move", "gather"]


@case
def integers_minima_and_maxima_count_each_item_once():
    cells, bins = lm.Space(50), lm.Space((2, 3))
    u, spread = lm.Field(cells, np.float32), lm.Field(cells, np.float32)
    histogram, extremes = lm.Field(bins, np.int32), lm.Field(one, (np.float32, 2))
    any_large = lm.Field(one, np.bool_)

    @lm.law(lm.periodic(cells))
    def survey(i):
        spread[i + 1] += u[i]
        histogram[int(abs(u[i])) % 6] += i
        extremes[0] = lm.reduce(np.array([u[i], -u[i]]), op=np.minimum)
        any_large[0] |= u[i] > 20

    compare(survey, {any_large: False}, [{}, {}])


@case
def a_stage_closes_its_own_gate_and_ends_a_repeat():
    cells = lm.Space(40)
    u, going, done = lm.Field(cells, np.float64), lm.Field(one, np.bool_), lm.Field(one, np.bool_)
    norm, rounds = lm.Field(one, np.float64), lm.Field(one, np.int32)

    @lm.law(lm.periodic(cells), gate=going)
    def decay(i):
        going[0] = lm.reduce(abs(u[i]) > 1, op=np.maximum, seed=False)
        norm[0] = lm.reduce(u[i] * u[i], seed=0, order="tree")
        u[i] = 0.3 * (u[i - 1] + u[i])

    @lm.law(one)
    def judge(i):
        done[i], rounds[i] = not going[i], rounds[i] + 1

    law = lm.repeat(lm.sequence(decay, judge), 100, until=done)
    prepared, _ = compare(law, {going: True, rounds: 0}, [{}, {}])
    assert 3 < prepared.numpy(rounds)[0] < 50


@case
def failures_travel_with_the_totals():
    cells = lm.Space(3000)
    u, norm, peak = lm.Field(cells, np.float64), lm.Field(one, np.float64), lm.Field(one, np.float64)

    @lm.law(cells)
    def measure(i, *, first: np.int64):
        assert i != first, "in the norm"
        norm[0] = lm.reduce(u[i] * u[i], order="tree")

    @lm.law(cells)
    def watch(i, *, second: np.int64):
        assert i < second, "in the peak"
        peak[0] = lm.reduce(u[i] + i, op=np.maximum, seed=0)

    @lm.law(cells)
    def scale(i):
        u[i] = u[i] / peak[0] + 1

    law = lm.repeat(lm.sequence(measure, watch, scale), 5)
    runs = [{"first": first, "second": second} for first, second in ((-1, 3000), (2999, 7), (-1, 1200), (-1, 3000))]
    prepared, failures = compare(law, None, runs, against="cpu")
    assert [failure and failure.item for failure in failures] == [None, 2999, 1200, None]
    before = prepared.traffic.collectives
    prepared.run(**runs[0])
    assert prepared.traffic.collectives - before == 5
