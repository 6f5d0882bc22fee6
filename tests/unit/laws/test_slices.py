"""Slices of fields, against the same function run by Python on NumPy's arrays."""

import itertools
import types

import numpy as np
import pytest

import localmath as lm

ROWS, LONG = 5, 40
n, m = lm.Extent("n"), lm.Extent("m")


def in_python(function, shape, arrays):
    """The plain loop, with each field that the function captures replaced by a copy of its array."""
    arrays = {field: np.array(values, field.dtype.base) for field, values in arrays.items()}

    def array_for(value):
        return arrays[value] if isinstance(value, lm.Field) else value

    cells = [types.CellType(array_for(cell.cell_contents)) for cell in function.__closure__]
    plain = types.FunctionType(function.__code__, function.__globals__, closure=tuple(cells))
    for index in np.ndindex(shape):
        plain(*index)
    return arrays


def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(float)


@pytest.mark.parametrize(("shape", "backend"), [((ROWS, LONG), "reference"), ((n, m), "reference"), ((n, m), "cpu")])
def test_reads(run, shape):
    rows = lm.Space(shape[0])
    a, x, edges = (lm.Field(lm.Space(each), np.float64) for each in (shape, shape[1], shape[1]))
    v, out = lm.Field(rows, (np.float64, 3)), lm.Field(rows, (np.float64, 23))

    def cases(i):
        row = a[i, :]
        out[i] = [
            np.dot(a[i, :], x[:]) + a[i] @ x[:] + np.dot(row, x),
            (row * x[:] + 1).sum() + np.sum(np.abs(row[1:] - row[:-1]) ** 2),
            a[:, i].max() - row[::-1].argmin() + row[2:-3:3].mean(),
            np.dot([1, -2, 1], x[i : i + 3]) + x[3 * i : 3 * (i + 1)][1],
            a[-1, -2] + x[-1] + row[-3] + row[i] + a[i, -5:][1] + a[i, :1000].size,
            a.shape[1] + 100 * len(a) + a.size * a.ndim + len(row[i : i + 2]),
            np.linalg.norm(row) + np.linalg.norm(row - 1, np.inf),
            (a[:, :] @ x[:])[i] + (a[:, :].T @ a[:, 0])[i] + np.outer(x[:], row)[i, 2],
            a[1:, ::2].sum() + a.sum(axis=0)[i] + a[:, :].min(axis=1, keepdims=True)[i, 0],
            sum(p * q for p, q in zip(row, x, strict=True)) + max(row) + (3 in row),
            np.where(row > 0, row, x[:]).sum() + np.count_nonzero(row.clip(0, 4)) + (row < 0).sum(),
            np.searchsorted(edges, x[i]) + np.searchsorted(edges[:], 3, side="right"),
            np.interp(i + 0.5, edges, x),
            v[i, 1] + v[:, 2].sum() + (v[:] - v[i]).max() + v[i, ::-1][0],
            (row if i % 2 else a[0, :]).sum(),
            np.diff(row)[i] + row.astype(np.int32).sum() + row.copy()[i],
            x[i + 4 : i + 1 : -1][0] + x[5:2].size + x[:0].size,
            (row[:, None] * x[None, :])[i, 1],
            row.var() * 0 + row[:4].reshape(2, 2).T[0, 1] if shape_is_static else 0,
            np.any(row > 8) + 2 * (row == x[:]).all(),
            np.zeros_like(row).sum() + np.ones_like(row, a.dtype).sum(),
            v[1:][i % 2] @ v[0] + np.cross(a[i, :3], v[i])[1] + sum(value for value in x) + (row * x).sum(),
            x[np.abs(row[i:]).astype(np.int64)].sum() + a[i, [0, -2]].sum() + x[max(i - 1, 0) : 20 * i].sum(),
        ]

    shape_is_static = shape[0] is ROWS
    values = {a: whole_numbers(ROWS, LONG), x: whole_numbers(LONG), edges: np.arange(LONG) * 2.0 - 6}
    values |= {v: whole_numbers(ROWS, 3), out: np.zeros((ROWS, 23))}
    np.testing.assert_array_equal(run(lm.law(rows)(cases), values)(out), in_python(cases, ROWS, values)[out])


def test_a_window_wraps_on_a_periodic_axis_and_fails_elsewhere(run, fails):
    cells = lm.Space((4, 3))
    u, v = lm.Field(cells, np.float64), lm.Field(cells, np.float64)

    def smooth(i, j):
        v[i, j] = u[i - 1 : i + 2, j].sum()

    values = whole_numbers(4, 3)
    got = run(lm.law(lm.periodic(cells))(smooth), {u: values, v: 0})(v)
    assert np.array_equal(got, values + np.roll(values, 1, 0) + np.roll(values, -1, 0))
    with fails("out_of_range"):
        run(lm.law(cells)(smooth), {u: values, v: 0})


@pytest.mark.parametrize(("shape", "backend"), [((ROWS, 4), "reference"), ((ROWS, LONG), "reference"), ((n, m), "cpu")])
def test_writes(prepare, shape):
    rows, grid = lm.Space(shape[0]), lm.Space(shape)
    a, scaled, hot, shifted, grown, stack = (lm.Field(grid, np.float64) for _ in range(6))
    v = lm.Field(rows, (np.float64, 3))

    def normalise(source, target):
        centred = source - source.min()
        centred /= 2
        target[:] = centred

    def cases(i):
        normalise(a[i, :], scaled[i])
        hot[i, :] = 0
        hot[i, i % 4] = 1
        shifted[i, 1:] = shifted[i, :-1]
        row = grown[i, :]
        row /= 4
        stack[0, :] += a[i, :]
        stack[1:3, ::2] -= i
        stack[-1][i % 4] += 1
        v[i, 1:] = a[i, 1], 7

    shape = shape if shape[0] is ROWS else (ROWS, LONG)
    values = {field: whole_numbers(*shape) for field in (a, hot, shifted, grown, stack)} | {v: whole_numbers(ROWS, 3)}
    prepared = prepare(lm.law(rows)(cases), values | {scaled: None})
    prepared.run()
    for field, expected in in_python(cases, ROWS, values | {scaled: np.zeros(shape)}).items():
        np.testing.assert_array_equal(prepared.numpy(field), expected)


@pytest.mark.parametrize("backend", ["reference"])
@pytest.mark.parametrize("length", [7, m], ids=["static", "extent"])
def test_every_cut_is_numpys(run, length):
    ends = (None, -9, -2, 0, 3, 9)
    cuts = [*itertools.product(ends, ends, (None, 2, -1, -3))]
    moving = [*itertools.product(range(9), range(9))]
    x, ab = lm.Field(lm.Space(length), np.int64), lm.Field(lm.Space(len(moving)), (np.int32, 2))
    fixed, computed = lm.Field(lm.Space(len(cuts)), np.int64), lm.Field(ab.space, (np.int64, 5))

    def digits(values):
        total = 0
        for value in values:
            total = 10 * total + value
        return total

    def static(_):
        for k, (start, stop, step) in enumerate(cuts):
            fixed[k] = digits(x[start:stop:step])

    def moved(i):
        a, b = ab[i]
        computed[i] = [digits(cut) for cut in (x[a:b], x[a:b:-2], x[a :: b + 1], x[-5:b], x[:a:-1][1:])]

    values = {x: np.arange(1, 8), ab: moving, fixed: np.zeros(len(cuts)), computed: np.zeros((len(moving), 5))}
    got = run(lm.sequence(lm.law(lm.Space(1))(static), lm.law(ab.space)(moved)), values)
    assert got(fixed).tolist() == in_python(static, 1, values)[fixed].tolist()
    assert got(computed).tolist() == in_python(moved, len(moving), values)[computed].tolist()


@pytest.mark.parametrize("backend", ["reference"])
def test_an_ordered_stage_combines_rows_in_place(run):
    rows = lm.Space(n)
    a = lm.Field(lm.Space((n, m)), np.float64)

    def eliminate(p):
        for r in range(p + 1, len(a)):
            a[r, :] -= a[r, p] * a[p, :]
        if p:
            a[p, 1:] = a[p - 1, :-1] + a[p, 1:]

    def overlapping(p):
        a[p, 1:] = a[p, :-1]

    def outdated(p):
        doubled = 2 * a[p, :]
        a[p, 0] = 0
        a[0, 0] = doubled.sum()

    values = {a: whole_numbers(4, 6)}
    for function in (eliminate, overlapping, outdated):
        assert np.array_equal(run(lm.ordered(rows, state=[a])(function), values)(a), in_python(function, 4, values)[a])
