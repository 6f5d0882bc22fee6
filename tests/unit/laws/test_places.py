"""Writes to parts of elements, and an item's reads of its own writes."""

from typing import NamedTuple

import numpy as np
import pytest

import localmath as lm
from tools.fuzz_python import places

f64, i32 = np.float64, np.int32
items, two = lm.Space(6), lm.Space(2)


class Cell(NamedTuple):
    age: i32
    x: np.dtype((f64, 3))
    best: f64


def test_each_part_has_its_own_law_and_leaves_the_other_scalars_alone(run):
    cell, grid, own = lm.Field(two, Cell), lm.Field(two, (f64, (2, 3))), lm.Field(items, Cell)

    @lm.law(items)
    def parts(i):
        if i < 2:
            cell[i].age = 4
        cell[i % 2].x[1:] = lm.reduce(np.array([i, -i]), op=max, seed=-3)
        cell[1].best = lm.resolve(score=abs(i - 4), payload=10 * i)
        grid[i // 3][0, i % 3] -= i
        own[i].x[i % 3] = 7
        own[i].age += own[i].x.argmax()

    kept = {"age": np.zeros(2, i32), "x": np.full((2, 3), -0.0), "best": np.full(2, np.nan)}
    start = np.array([[[1.0] * 3, [-0.0, np.nan, np.inf]]] * 2)
    got = run(parts, {cell: kept, grid: start, own: 1})
    assert repr(got(cell)["x"].tolist()) == "[[-0.0, 4.0, 0.0], [-0.0, 5.0, -1.0]]"
    assert got(cell)["age"].tolist() == [4, 4] and repr(got(cell)["best"].tolist()) == "[nan, 40.0]"
    assert got(grid)[:, 0].tolist() == [[1, 0, -1], [-2, -3, -4]] and got(grid)[:, 1].tobytes() == start[:, 1].tobytes()
    assert got(own)["age"].tolist() == [1, 2, 3] * 2 and got(own)["x"].sum() == 6 * 9


def test_conflicts_go_scalar_by_scalar(prepare, fails):
    v, position = lm.Field(two, (f64, 3)), lm.Field(items, i32)

    @lm.law(items)
    def spread(i):
        v[i // 3][position[i]] = i

    prepared = prepare(spread, {v: 0, position: [2, 1, 0, 0, 1, 2]})
    prepared.run()
    assert prepared.numpy(v).tolist() == [[2, 1, 0], [3, 4, 5]]
    prepared.set(position, [0, 1, 2, 0, 1, 0])
    with fails("conflict") as caught:
        prepared.run()
    assert (caught.value.item, caught.value.actual) == (5, 1) and prepared.numpy(v)[0].tolist() == [2, 1, 0]


def test_an_item_solves_along_its_own_row(run):
    n, m = lm.Extent("n"), lm.Extent("m")
    rows, grid = lm.Space(n), lm.Space((n, m))
    c, d, first = lm.Field(grid, f64), lm.Field(grid, f64), lm.Field(rows, f64)

    @lm.law(rows)
    def thomas(i):
        c[i, 0] = -0.25
        d[i, 0] /= 4
        for k in range(1, m):
            pivot = 4 + c[i, k - 1]
            c[i, k] = -1 / pivot
            d[i, k] = (d[i, k] + d[i, k - 1]) / pivot
        for k in range(m - 2, -1, -1):
            d[i, k] -= c[i, k] * d[i, k + 1]
        first[i] = d[i, 0]

    right = np.random.default_rng(0).random((3, 7))
    got = run(thomas, {c: np.zeros((3, 7)), d: right, first: None})
    matrix = 4 * np.eye(7) - np.eye(7, k=1) - np.eye(7, k=-1)
    assert np.allclose(got(d) @ matrix, right, rtol=1e-14) and np.array_equal(got(first), got(d)[:, 0])


@pytest.mark.parametrize("backend", ["reference"])
def test_parts_written_by_several_stages_make_a_whole(prepare, fails):
    cell = lm.Field(items, Cell)

    @lm.law(items)
    def ages(i):
        cell[i].age = i

    @lm.law(items)
    def rest(i):
        cell[i].x[:], cell[i].best = cell[i].age, 1

    prepared = prepare(lm.sequence(ages, rest), {cell: None})
    prepared.run()
    assert prepared.numpy(cell)["x"][:, 2].tolist() == [0, 1, 2, 3, 4, 5]
    for law in (ages, rest):
        with fails("uninitialized"):
            prepare(law, {cell: None})


@pytest.mark.parametrize("backend", ["reference"])
def test_an_explicit_stage_writes_parts_and_slices(run):
    cell, grid = lm.Field(two, Cell), lm.Field(lm.Space((6, 3)), f64)

    def evaluate(item, reads, parameters):
        parts = [lm.Emit(item, key=item % 2, part=["x", item % 3]), lm.Emit(1, key=0, part="age")]
        return {"cell": parts, "grid": lm.Emit(grid[item, :-1] * 2, key=(item, slice(1, None)))}

    publications = {"cell": lm.Publication(cell, lm.Reduce()), "grid": lm.Publication(grid)}
    got = run(lm.Law(lm.Stage(items, publications=publications, evaluator=evaluate)), {cell: 0, grid: 1})
    assert got(cell)["x"].tolist() == [[0, 4, 2], [3, 1, 5]] and got(cell)["age"].tolist() == [6, 0]
    assert got(grid).tolist() == [[1, 2, 2]] * 6


x, key = lm.Field(items, f64), lm.Field(items, i32)


def another_place(i):
    x[i] = 1
    key[i] = x[5 - i] > 0


def a_shared_total(i):
    x[key[i]] += 1
    key[i] = x[key[i]] > 1


def written_by_some(i):
    if i == 0:
        x[0] = 1
    key[i] = x[0] > 0


@pytest.mark.parametrize(
    ("race", "hint"),
    [(another_place, "second stage"), (a_shared_total, r"x\[k\] = x\[k\] \+"), (written_by_some, "ordered")],
)
def test_what_other_items_may_write_is_not_read_back(race, hint):
    with pytest.raises(lm.LocalMathError, match=hint) as caught:
        lm.law(items)(race)
    assert caught.value.key == "read_after_write"


def test_random_stages_agree_with_cpython(tmp_path):
    kinds = [places.judge(seed, tmp_path, {"backend": "reference"})[0].kind for seed in range(25)]
    assert set(kinds) <= {"agrees", "refused", "fails"} and kinds.count("agrees") >= 20
