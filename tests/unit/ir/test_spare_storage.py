"""Strategies that work in a copy of a field leave alone what the law does not write."""

import numpy as np

import localmath as lm

CELLS, BINS = lm.Space(40), lm.Space(3)
u, v = lm.Field(CELLS, np.float64), lm.Field(CELLS, np.float64)
VALUES = np.arange(40.0) ** 2 + 1


def test_buffers_that_take_turns_share_the_rim(run):
    @lm.law(lm.interior(CELLS, 1))
    def smooth(i):
        u[i] = (u[i - 1] + u[i + 1]) / 2

    expected = VALUES.copy()
    for _ in range(3):
        expected[1:-1] = (expected[:-2] + expected[2:]) / 2
    assert run(lm.repeat(smooth, 3), {u: VALUES})(u).tolist() == expected.tolist()


def test_a_shadow_keeps_the_elements_that_are_skipped(prepare, backend):
    @lm.law(CELLS)
    def halve(i):
        value = u[i]
        for _ in lm.bounded(range(int(u[i]) % 7), maximum=100):
            value = np.sqrt(value * value) / 2
        assert value > 0
        if i % 2:
            v[i] = value

    prepared = prepare(halve, {u: VALUES, v: -1})
    prepared.run()
    assert prepared.numpy(v).tolist() == np.where(np.arange(40) % 2, VALUES / 2 ** (VALUES % 7), -1).tolist()
    assert backend == "reference" or prepared.manifest.stages[0]["ports"][0]["strategy"] == "shadow"


def test_private_copies_keep_a_negative_zero(prepare):
    sums = lm.Field(BINS, np.float64)

    @lm.law(CELLS)
    def add(i):
        sums[int(u[i]) % 2] = lm.reduce(1.0, order="relaxed")

    prepared = prepare(add, {u: VALUES, sums: -0.0}, threads=2, tuning={"grain": 1})
    prepared.run()
    assert prepared.numpy(sums).tobytes() == np.array([20, 20, -0.0]).tobytes()
