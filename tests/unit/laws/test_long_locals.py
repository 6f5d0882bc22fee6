"""Local arrays that are too long to spell out."""

import numpy as np
from numpy.testing import assert_array_equal

import localmath as lm


def test_a_line_solve_has_pythons_bits(prepare):
    n = 66_000
    u = lm.Field(lm.Space((2, n)), np.float64)

    def solve(u, i):
        upper, right = np.zeros(n), np.full(n, u[i, 0] / 3)
        upper[n - 1000] = -0.25
        for k in range(n - 999, n - 1):
            pivot = 4 + upper[k - 1]
            upper[k], right[k] = -1 / pivot, (u[i, k] + right[k - 1]) / pivot
        return right[n - 2] - upper[n - 2] * right[n - 1 - i]

    ends = lm.Field(lines := lm.Space(2), np.float64)

    @lm.law(lines)
    def sweep(i):
        ends[i] = solve(u, i)

    values = np.random.default_rng(0).random((2, n))
    prepared = prepare(sweep, {u: values, ends: None}, threads=2)
    prepared.run()
    assert_array_equal(prepared.numpy(ends), [solve(values, i) for i in range(2)])


def test_any_value_fills_one(run):
    x = lm.Field(items := lm.Space(3), np.complex64)

    def look_up(i):
        turns, signs, table = np.full(300, np.complex64(2 + 1j)), np.full(300, -0.0), np.zeros((2000, 2000), np.int8)
        turns[0], turns[1] = 0, i
        turns[i + 297] = signs[i] = table[i, 1999] = 5
        if i > 0:
            table[1, 1999] += 1
        return np.complex64(turns[299] + turns[i] + np.copysign(1.0, signs[2]) + table[1, 1998 + i % 2])

    @lm.law(items)
    def fill(i):
        x[i] = look_up(i)

    assert_array_equal(run(fill, {x: None})(x), [look_up(i) for i in range(3)])


def test_the_limit_counts_all_of_a_stage(fails):
    x = lm.Field(items := lm.Space(3), np.float32)
    with fails("limit", match="at most 4194304 scalars"):

        @lm.law(items)
        def two(i):
            a, b = np.zeros(3_000_000, np.float32), np.zeros(3_000_000, np.float32)
            a[i], b[i] = x[i], 2
            x[i] = a[1] + b[2]
