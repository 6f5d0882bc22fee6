"""Conversions to integers are exact, whether or not the compiler may do them in 32 bits."""

import numpy as np

import localmath as lm

FAR = np.array([0.5, -0.5, 3.9, 7.0, -3.0, 2.0**31, -(2.0**31) - 5, 2.0**40, -(2.0**40), 1e300, -1e300, np.nan])
EXACT = [0, 0, 3, 7, -3, 2**31, -(2**31) - 5, 2**40, -(2**40), 2**63 - 1, -(2**63), 0]


def test_clamps_and_guards_see_the_whole_number(run):
    items = lm.Space(len(FAR))
    x, table, out = lm.Field(items, float), lm.Field(lm.Space(8), np.int64), lm.Field(items, (np.int64, 6))

    @lm.law(items)
    def convert(i):
        a, b, c, d, e, f = (int(x[i] + 1e-9 * k * np.sign(x[i])) for k in range(6))
        guarded = table[b] if 0 <= b < 8 else -1
        out[i] = min(max(a, 0), 7), guarded, min(c, 5), d + 1 > 0, e > 2**35, int(float(max(f, -9)) / 4)

    def expected(k):
        return [min(max(k, 0), 7), 10 + k if 0 <= k < 8 else -1, min(k, 5), 0 <= k < 2**63 - 1, k > 2**35]

    got = run(convert, {x: FAR, table: np.arange(10, 18), out: None})(out)
    assert got[:, :5].tolist() == [*map(expected, EXACT)]
    assert got[:, 5].tolist() == [int(float(max(k, -9)) / 4) for k in EXACT]


def test_a_failure_reports_the_whole_number(prepare, fails):
    items = lm.Space(3)
    x, counts = lm.Field(items, float), lm.Field(lm.Space(8), np.int64)

    @lm.law(items)
    def count(i):
        counts[min(int(x[i]), 7)] += 1

    with fails("out_of_range") as caught:
        prepare(count, {x: [1e300, -(2.0**40), 3], counts: 0}).run()
    assert (caught.value.item, caught.value.actual) == (1, -(2**40))
