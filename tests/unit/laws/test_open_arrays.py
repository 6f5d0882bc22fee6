"""Local arrays whose lengths are extents, against the same functions run by Python on NumPy's arrays."""

import re

import numpy as np
import pytest

import localmath as lm
from tools.fuzz_python import arrays

n, m = lm.Extent("n"), lm.Extent("m")
rows, table = lm.Space(n), lm.Space((n, m))
a, b, out = (lm.Field(table, np.float64, name=name) for name in ("a", "b", "out"))


def tridiagonal(a, b, i):
    size = a.shape[1]
    c, d = np.empty(size), b[i, :].copy()
    for k in range(size):
        pivot = 30 + a[i, k] - (c[k - 1] if k else 0)
        c[k] = 1 / pivot
        d[k] = (d[k] - (d[k - 1] if k else 0)) / pivot
    for k in range(size - 2, -1, -1):
        d[k] -= c[k] * d[k + 1]
    return d


def swapped_levels(a, b, i):
    old, new = a[i, :].copy(), np.zeros_like(a[i, :])
    for _ in range(i + 1):
        new[1:-1] = old[:-2] + old[2:]
        old, new = new, old
    return old - new


def new_in_each_round(a, b, i):
    older, old = np.ones(len(a[i, :])), np.zeros(a.shape[1])
    for k in range(len(a)):
        new = np.zeros(a.shape[1])
        new[::2] += older[::2] + k
        if b[k, :].sum() > 0:
            older, old = old, new + 0
        new[:] = -1
    return older + 2 * old


def rebound_sum(a, b, i):
    total = a[i, :]
    for k in range(len(b)):
        total = total + b[k, :] * k
    return total


def chosen_rows(a, b, i):
    return a[i - 1, :] if i > 0 else b[i, :]


def results_keep_their_values(a, b, i):
    v = a[i, :] * 2
    before, view = v + 1, v[1:]
    v[1:] = v[:-1]
    view *= 3
    v[v < 0] = 7
    return before - v


def _scale(values, factor):
    for k in range(len(values)):
        values[k] *= factor


def through_helpers(a, b, i):
    v = a[i, :] + b[i, :]
    pair = (v, np.full(len(v), 2, np.int8))
    _scale(pair[0][1:], 3)
    pair[1].fill(i)
    return v * pair[1]


def elimination(a, b, i):
    size = a.shape[1]
    matrix = np.eye(size) * 64 + np.outer(a[i, :], b[i, :])
    for k in range(size):
        for j in range(k + 1, size):
            matrix[j, k:] -= matrix[j, k] / matrix[k, k] * matrix[k, k:]
    x = np.empty(size)
    for k in range(size):
        x[k] = matrix[k][k] + matrix.T[k, 0]
    return x


def sorted_rows(a, b, i):
    v = np.where(a[i, :] == 3, np.nan, a[i, :] * 0.5)
    order = np.argsort(v, kind="stable")
    v.sort()
    return np.where(np.isnan(v), 99, v) + 100 * order + np.sort(b[i, :])[::-1]


def rearranged(a, b, i):
    size = a.shape[1]
    twice = np.concatenate((a[i, :], [1.0], np.flip(b[i, :])))[1:]
    grid = np.arange(2 * size).reshape(2, -1)
    points = np.linspace(-1, i, size) + np.linspace(0, 1, size, endpoint=False)
    return np.roll(twice, i - 3)[:size] + np.cumsum(a[i, :]) * grid[1] + points + np.append(b[i, :], 4)[1:]


def counted_buffers(a, b, i):
    kept, count = np.zeros(12), 0
    for value in a[i, :]:
        if value > 0 and count < 12:
            kept[count] = value
            count += 1
    kept[:count].sort()
    kept[count:] = -1
    few = np.ones(min(count, 3), np.complex64)
    few[1:] *= 2j
    return a[i, :] * kept[:count].sum() + kept[0] + kept[-1] + few.sum().imag + np.array([1, 2, 4])[:count].sum()


def from_the_end(a, b, i):
    size, total = a.shape[1], 0.0
    for k in range(size):
        total += a[i, k - 1] * k + b[i, size - 2] - b[i, -k] + (1, 2, 3)[min(size, 3) - 2]
    return (
        total + a[i, 1 : size - 1].sum() + a[i, : size - 9].sum() + b[i, size - 2 :: -1].sum() + a[i, size - 8 :].sum()
    )


CASES = (
    *(tridiagonal, swapped_levels, new_in_each_round, rebound_sum, chosen_rows, results_keep_their_values),
    *(through_helpers, elimination, sorted_rows, rearranged, counted_buffers, from_the_end),
)


def law_of(*cases):
    @lm.law(rows)
    def each(i):
        for case in cases:
            out[i, :] += case(a, b, i)

    return each


def assert_like_python(law, cases, shape):
    first, second = np.random.default_rng(shape).integers(-9, 10, (2, *shape)).astype(float)
    found, expected = np.zeros(shape), np.zeros(shape)
    for i in range(shape[0]):
        for case in cases:
            expected[i] += case(first, second, i)
    law(**{name: value for name, value in dict(a=first, b=second, out=found).items() if name in law.descriptors})
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("case", CASES)
def test_like_numpy(case):
    law = law_of(case).using(backend="reference")
    for shape in (4, 7), (2, 1), (2, 0):
        assert_like_python(law, [case], shape)


@pytest.mark.long
def test_all_compiled(backend):
    law = law_of(*CASES).using(backend=backend)
    for shape in (5, 7), (2, 0), (3, 40):
        assert_like_python(law, CASES, shape)


def test_code_serves_sizes_up_to_a_power_of_two():
    law = law_of(tridiagonal).using(threads=1)
    for shape in (3, 5), (2, 70), (2, 1):
        assert_like_python(law, [tridiagonal], shape)
    plans = (
        lm.plan(lm.bind(law, dict.fromkeys((a, b, out), lm.allocate(0)), extents={n: 2, m: k})) for k in (0, 64, 65)
    )
    small, full, larger = (str(plan.bound.module) for plan in plans)
    assert small == full != larger and "room 128" in larger


def test_random_stages_agree_with_python(tmp_path):
    for seed in (3, 4, 79, 81):
        verdict, source = arrays.judge(seed, tmp_path, {"backend": "reference"})
        assert verdict.kind == "agrees", f"{verdict.detail}\n{source}"


def test_failures(fails_at):
    @lm.law(rows)
    def inner(i):
        v = np.zeros(m - 2)
        v[i] = 1
        out[i, 0] = v.sum()

    law = inner.using(backend="reference")
    with fails_at("out_of_range", 2, "v[i] = 1"):
        law(out=np.zeros((3, 4)))
    with fails_at("invalid_value", 0, "np.zeros"):
        law(out=np.zeros((3, 1)))
    assert law(out=np.zeros((0, 1))) is None


def test_indices_that_cannot_be_negative_are_left_alone():
    @lm.law(rows)
    def sweep(i):
        total = 0.0
        for k in range(m - 2, -1, -1):
            total += a[i, k] + a[i, k + 1] + a[i, m - 1 - k] + a[i, m - 1] + a[i, ::-1].sum()
        for j, k in np.ndindex(n, m):
            total += a.flat[j * m + k] + a[i, 1 : m - 1].sum()
        out[i, 0] = total

    assert not re.search(r"arith.select .*: i64", str(sweep.module))


def test_a_window_does_not_count_from_the_end(fails_at):
    @lm.law(rows)
    def windows(i):
        for k in range(m):
            out[i, k] = a[i, k - 1 : k + 1].sum()

    with fails_at("out_of_range", 0, "k - 1"):
        windows.using(backend="reference")(a=np.ones((1, 3)), out=np.zeros((1, 3)))


def test_too_long_for_a_stage(fails):
    with fails("limit"):
        lm.prepare(law_of(tridiagonal), dict.fromkeys((a, b, out), lm.allocate(0)), extents={n: 0, m: 2**22})


def test_lowered_text_refuses_more_than_its_room(fails):
    bound = lm.bind(law_of(tridiagonal), dict.fromkeys((a, b, out), lm.allocate(0)), extents={n: 2, m: 5})
    *_, text = lm.plan(bound).compilation.levels().values()
    bindings = dict.fromkeys(("a", "b", "out"), lm.allocate(0))
    assert lm.bind(lm.parse(text), bindings, extents={"n": 2, "m": 64}).extents["m"] == 64
    with fails("binding") as caught:
        lm.bind(lm.parse(text), bindings, extents={"n": 2, "m": 65})
    assert "room" in caught.value.message


def _changes_a_chosen_slice(a, b, i):
    row = a[i, :] if i else b[i, :] + 1
    row[0] = 1
    return row


def _has_no_bound(a, b, i):
    return np.zeros(int(a[i, 0])).sum()


def _grows(a, b, i):
    v = np.zeros(a.shape[1])
    for k in range(i):
        v = np.append(v, k)
    return v.sum()


def _outdates_a_small_view(a, b, i):
    v = np.zeros(a.shape[1])
    square = v[:4].reshape(2, 2)
    v[0] = 1
    return square[0, 0]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (_changes_a_chosen_slice, "has chosen"),
        (_has_no_bound, "no bound"),
        (_grows, "may grow"),
        (_outdates_a_small_view, "square is a copy"),
    ],
)
def test_refusals(fails, case, message):
    with fails("unsupported_syntax", match=message):
        law_of(case)
