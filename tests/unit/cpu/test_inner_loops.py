"""Loops that are chained, sieved, narrowed or run in lockstep, and rows that are stored late, keep the serial bits."""

import math

import numpy as np
import pytest

import localmath as lm
from tools.fuzz.machine_code import features_of_code

rng = np.random.default_rng(0)


def push(x, order, starts, i, reach):
    total = 0.0
    for cell in range(max(int(x[i]) - reach, 0), min(int(x[i]) + reach + 1, len(starts) - 1)):
        for j in order[starts[cell] : starts[cell + 1]]:
            if j == i:
                continue
            r = math.sqrt((x[i] - x[j]) * (x[i] - x[j]) + 0.1)
            if r < 3:
                total = 0.5 * total + (3 - r) / r * x[j] / (cell + 1)
    return total


def test_a_cell_list_with_more_cells_and_neighbours_than_fit_one_run(fails):
    particles = lm.Space(None)
    x, force, order = lm.Field(particles, float), lm.Field(particles, float), lm.Field(particles, np.int32)
    starts = lm.Field(lm.Space(None), np.int64)

    @lm.law(particles)
    def forces(i, *, reach: int):
        force[i] = push(x, order, starts, i, min(max(reach, 0), 90))

    places = rng.permutation(np.concatenate([rng.uniform(0, 150, 100), rng.uniform(70, 71, 300)]))
    ranked = np.argsort(places).astype(np.int32)
    firsts, found = np.searchsorted(places[ranked], np.arange(151)), np.zeros(400)
    prepared = lm.prepare(forces, {x: places, order: ranked, starts: firsts, force: found})
    assert {*features_of_code(prepared)} == {"chain", "sieve"}
    for reach in (0, 1, 80):
        prepared.run(reach=reach)
        assert found.tolist() == [push(places, ranked, firsts, i, reach) for i in range(400)]
    ranked[-1] = 400
    with fails("out_of_range") as caught:
        prepared.run(reach=1)
    assert caught.value.item == np.flatnonzero(places.astype(int) >= int(places.max()) - 1)[0]


@pytest.mark.parametrize("is_triangular", [False, True])
def test_a_product_in_lanes(is_triangular):
    n, m = lm.Extent("n"), lm.Extent("m")
    a, c = lm.Field(lm.Space((n, m)), float), lm.Field(lm.Space((m, m)), float)

    @lm.law(c.space)
    def gram(i, j):
        if j >= i or not is_triangular:
            c[i, j] = sum(a[k, i] * a[k, j] for k in range(n))

    for columns in (5, 64, 77):
        table, found = rng.normal(size=(30, columns)), np.zeros((columns, columns))
        gram(a=table, c=found)
        expected = sum(np.outer(row, row) for row in table)
        assert found.tolist() == (np.triu(expected) if is_triangular else expected).tolist()


def test_clamped_rows_of_every_length_are_updated_once():
    grid = lm.Space((None, None))
    u, total = lm.Field(grid, np.float32), lm.Field(grid, np.float32)

    @lm.law(grid)
    def add(i, j):
        total[i, j] += u[max(i - 1, 0), min(j + 2, grid.shape[1] - 1)] - u[i, min(max(j - 1, 0), grid.shape[1] - 1)]

    for columns in range(1, 60):
        values, found = rng.random((2, 3, columns), np.float32)
        wide = np.pad(values, 2, "edge")
        expected = found + (wide[1:-3, 4:] - wide[2:-2, 1:-3])
        add(u=values, total=found)
        assert found.tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_remainders_are_exact(dtype):
    items = lm.Space(None)
    x, y = lm.Field(items, dtype), lm.Field(items, dtype)

    @lm.law(items)
    def divide(i):
        x[i] = np.fmod(x[i], y[i])

    limits = np.finfo(dtype)
    special = np.array([0, 1, 0.1, 3, limits.max, limits.smallest_subnormal, limits.tiny, np.inf, np.nan], dtype)
    moduli = (rng.normal(size=30_000) * 2.0 ** rng.integers(-20, 20, 30_000)).astype(dtype)
    multiples = moduli * np.round(2 ** rng.uniform(0, 60, 30_000)).astype(dtype)
    pairs = [np.broadcast_arrays(*np.ix_([*special, *-special], [*special, *-special]))]
    pairs += [(np.nextafter(multiples, dtype(side) * multiples), moduli) for side in (0, 1, 2)]
    found, moduli = (np.concatenate([pair[k].ravel() for pair in pairs]) for k in (0, 1))
    with np.errstate(invalid="ignore"):
        expected = np.fmod(found, moduli)
    divide(x=found, y=moduli)
    assert found[expected == expected].tobytes() == expected[expected == expected].tobytes()
    assert np.isnan(found[expected != expected]).all()


@pytest.mark.parametrize("threads", [1, 3])
def test_a_stencil_in_place_holds_back_only_a_few_rows(threads):
    grid = lm.Space((None, None))
    u = lm.Field(grid, float)

    @lm.law(lm.periodic(grid))
    def blur(i, j):
        if u[i, j] > 0.2:
            u[i, j] = u[i - 2, j] + u[i + 1, j - 1]

    for rows in (1, 2, 4, 5, 11, 15, 16, 200):
        values = rng.random((rows, 50))
        expected = np.where(values > 0.2, np.roll(values, 2, 0) + np.roll(values, (-1, 1), (0, 1)), values)
        prepared = lm.prepare(blur, {u: values}, threads=threads, tuning={"grain": 1})
        prepared.run()
        assert values.tolist() == expected.tolist()
    assert lm.inspect(prepared)["workspace_bytes"] < values.nbytes / 5


@pytest.mark.parametrize("first", [0, 1])
def test_an_elimination_needs_a_snapshot_only_if_it_changes_the_pivots_column(backend, first):
    grid = lm.Space((20, 20))
    a = lm.Field(grid, float)

    @lm.law(grid)
    def eliminate(i, j, *, k: int):
        if i > k and j >= k + first:
            a[i, j] = a[i, j] - a[i, k] / a[k, k] * a[k, j]

    expected = rng.random((20, 20))
    prepared = lm.prepare(lm.repeat(eliminate, 20, index="k"), {a: lm.allocate(expected)}, backend=backend)
    prepared.run()
    for k in range(20):
        expected[k + 1 :, k + first :] -= np.outer(expected[k + 1 :, k] / expected[k, k], expected[k, k + first :])
    assert prepared.numpy(a).tolist() == expected.tolist()
    if backend != "reference":
        assert bool(lm.inspect(prepared, "kernels")["stages"][0]["schedule"].get("snapshot")) == (first == 0)
