"""Captured arrays, lists and dicts: constant tables that are never stale."""

import dataclasses
import enum
import pickle

import numpy as np
import pytest
from unit.frontend.oracle import like_python

import localmath as lm

f32, f64, i64 = np.float32, np.float64, np.int64
Kind = enum.IntEnum("Kind", "ROCK SAND")
STEPS, WEIGHTS = np.array([[0, 1], [-1, 0], [1, 1]], np.int8), np.array([0.25, 0.5, 0.25], f32)
LARGE, KNOTS = np.arange(600.0).reshape(20, 30) ** 1.5, np.linspace(-9, 9, 300)
NESTED, SPEEDS, SEEN = [[1, 2.5], [3, 4.5], [5, 6.5]], {"sound": 340.0, "light": [3e8, WEIGHTS]}, {0, 3, 12}
SPARSE, PAIRS = {k * k - 7: k for k in range(20)}, {(0, 1): 5.0, (2, Kind.SAND): 7.0, (1, 1): 9.0}
MATERIALS = np.array([(1, (2, 3)), (4, (5, 6)), (7, (8, 9))], [("mass", f32), ("axis", ">i4", 2)])
HOLDER = dataclasses.make_dataclass("Holder", ["table"], frozen=True)(LARGE[::-2].T)


@like_python
def test_arrays_are_tables(i, k, v, z):
    own = WEIGHTS.copy()
    own[k] += 1
    by_step = sum(v[1 + a] * int(b) for a, b in STEPS)
    rows = LARGE[i, k * 9], LARGE[i][k], LARGE[3, -1], LARGE[k, 2:5] * v, HOLDER.table[i, k], LARGE.T[k][i]
    members = MATERIALS[k]["mass"], MATERIALS["axis"][k, 1], MATERIALS[k]["axis"][0]
    return own, by_step, STEPS[k][0], *rows, *members, np.searchsorted(KNOTS, z), len(LARGE), LARGE[:, 0].max()


@like_python
def test_lists_dicts_and_sets_are_tables(k, n, x):
    local = {"a": x, 2: n}
    found = SPARSE.get(n, -1), SPARSE[k * k - 7], n in SPARSE, PAIRS.get((k, n), 0.5), n in SEEN
    return *found, NESTED[k][1], SPEEDS["light"][1][k], sum(len(key) for key in SPEEDS), local[2], local["a"]


def test_a_list_of_fields_takes_a_static_index(run):
    items = lm.Space(2)
    levels, named = [lm.Field(items, f64) for _ in range(40)], {"total": lm.Field(items, f64)}

    @lm.law(items)
    def add(i):
        named["total"][i] = sum(levels[k][i] for k in range(len(levels))) + levels[-1][i]

    assert run(add, dict.fromkeys(levels, 1) | {"levels_39": 5, "total": None})("total").tolist() == [49, 49]


def test_a_missing_key_or_row_fails_the_stage(run, fails):
    out = lm.Field(lm.Space(30), f64)
    for lookup, item in ((lambda i: SPARSE[i - 7], 2), (lambda i: LARGE[i, 0], 20)):

        @lm.law(out.space)
        def look(i, lookup=lookup):
            out[i] = lookup(i)

        with fails("out_of_range") as caught:
            run(look, {out: None})
        assert caught.value.item == item


EDITS = [
    (lambda: np.zeros(3), lambda table: table.__setitem__(2, -0.0)),
    (lambda: np.zeros(300), lambda table: table[::2].fill(1)),
    (lambda: [0, 0], lambda table: table.append(1)),
    (lambda: [0, 0], lambda table: table.__setitem__(1, 0.0)),
    (lambda: {0: 0, 1: [2]}, lambda table: table[1].clear()),
    (lambda: (0, {"a": 1}), lambda table: table[1].update(a=2)),
]


@pytest.mark.parametrize(("make", "edit"), EDITS)
def test_an_edit_is_refused_by_whatever_comes_next(make, edit, fails):
    table, out = make(), lm.Field(lm.Space(1), f64, name="out")

    @lm.law(out.space)
    def read(i):
        out[i] = table[0]

    law, array = lm.repeat(lm.sequence(read, read), 2).using(backend="cpu"), np.ones(1)
    prepared, planned = lm.prepare(law, {out: array}), lm.plan(lm.bind(law, {out: array}))
    law(out=array), law(out=array), prepared.run()
    copy = pickle.loads(pickle.dumps(law))
    edit(table), array.fill(7)
    uses = [prepared.run, prepared.execute, planned.prepare, lambda: law(out=array), lambda: pickle.dumps(law)]
    for use in [*uses, lambda: lm.prepare(read, {out: array})]:
        with fails("capture", "table.* has been edited") as caught:
            use()
        assert "table[0]" in str(caught.value) and array[0] == 7
    copy(out=array)
    assert array[0] == 0


def test_equal_contents_are_no_edit_and_each_stage_keeps_its_own(run, fails):
    table, out = [1000.5], lm.Field(lm.Space(1), f64)

    def add(i):
        out[i] += table[0]

    first = lm.law(out.space)(add)
    table[0] = 1.0
    second = lm.law(out.space)(add)
    with fails("capture"):
        run(lm.sequence(second, first), {out: 0})
    table[0] = float("1000.5")
    assert run(first, {out: 0})(out).tolist() == [1000.5]
