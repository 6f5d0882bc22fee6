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
