"""A repeat's index."""

import numpy as np
import pytest

import localmath as lm

ONE, t = lm.Space(1), lm.Parameter("t", np.int8)
digits = lm.Field(ONE, np.int64, name="digits")


@lm.law(ONE)
def note(i):
    digits[i] = 10 * digits[i] + t + 1


def test_the_innermost_repeat_sets_it_and_the_caller_only_outside_them_all(run):
    triangle = lm.repeat(lm.sequence(lm.repeat(note, t, index=t), note), 3, index="t")
    assert lm.inspect(triangle)["parameters"] == []
    assert run(lm.sequence(triangle, note), {digits: 0}, t=8)(digits).tolist() == [1_12_123_9]


def test_more_rounds_than_it_can_hold_fail_before_the_first(prepare, fails):
    prepared = prepare(lm.repeat(note, lm.Parameter("times", np.int64), index=t), {digits: 0})
    with fails("parameter", "t is unknown"):
        prepared.run(times=2, t=0)
    prepared.run(times=2)
    with fails("invalid_control", "cannot hold"):
        prepared.run(times=129)
    assert prepared.numpy(digits).tolist() == [12]


@pytest.mark.parametrize("index", ["s", 0, digits, lm.Parameter("x", float), lm.Parameter("s", int, (1, None)), t])
def test_it_is_an_integer_parameter_that_holds_every_round(index, fails):
    with fails("descriptor"):
        lm.repeat(note, 129, index=index)


def test_boundaries_and_receivers_are_tiled_with_it_and_a_late_failure_keeps_what_came_before(fails):
    cells, probes = lm.Space((90, 7)), lm.Space(2)
    u, source = lm.Field(cells, np.int64), lm.Field(lm.Space(8), np.int64)
    row, trace = lm.Field(probes, np.int32), lm.Field(lm.Space((9, 2)), np.int64)

    @lm.law(lm.interior(cells, 1))
    def mix(i, j):
        u[i, j] = u[i - 1, j + 1] - u[i + 1, j - 1]

    @lm.law(lm.Space(7))
    def ends(j):
        u[0, j], u[-1, j] = u[1, j], u[-2, j] + t

    @lm.law(probes)
    def listen(r):
        trace[t, r] = u[row[r], 3]

    @lm.law(probes)
    def drive(r):
        u[row[r], 2] += source[t]

    law, found = lm.repeat(lm.sequence(mix, ends, listen, drive), 9, index=t), []
    values = {u: np.arange(630).reshape(90, 7) ** 3, source: np.arange(8), row: [44, 2], trace: 0}
    for options in ({"backend": "reference"}, {"threads": 2, "tuning": {"tile": 2, "grain": 200}}):
        prepared = lm.prepare(law, {field: lm.allocate(value) for field, value in values.items()}, **options)
        with fails("out_of_range"):
            prepared.run()
        found.append([prepared.numpy(field).tolist() for field in (u, trace)])
    assert found[0] == found[1] and all(found[0][1][8])
    assert all(stage["schedule"]["tiled"].endswith("by rows") for stage in lm.inspect(prepared)["schedule"])


def test_a_tiled_repeat_takes_its_rounds_from_an_extent(backend):
    n, cells = lm.Extent("n"), lm.Space((9, 20))
    u, source = lm.Field(cells, np.int64), lm.Field(lm.Space(n + 1), np.int64)

    @lm.law(cells[1:, :-1])
    def drive(i, j, *, t: int):
        u[i, j] = u[i - 1, j] - u[i, j + 1] + source[t + 1] * j

    law = lm.repeat(drive, n, index="t")
    for rounds in (0, 1, 7):
        want, signal = np.arange(180).reshape(9, 20) ** 2, np.arange(rounds + 1) ** 3
        prepared = lm.prepare(
            law, {u: lm.allocate(want), source: lm.allocate(signal)}, backend=backend, tuning={"tile": 4}
        )
        prepared.run()
        for value in signal[1:]:
            want[1:, :-1] = want[:-1, :-1] - want[1:, 1:] + value * np.arange(19)
        assert np.array_equal(prepared.numpy(u), want)
    assert backend != "cpu" or lm.inspect(prepared)["schedule"][0]["schedule"]["tiled"].startswith("in time")
