"""Extents that are chosen at run time: in the front end, in binding, and the two ways to compile them."""

import json
import pickle

import numpy as np
import pytest

import localmath as lm

f64 = np.float64
n, m = lm.Extent("n"), lm.Extent("m")


def divergence():
    cells, faces = lm.Space(n), lm.Space(n + 1)
    flux, change = lm.Field(faces, f64), lm.Field(cells, f64)

    @lm.law(cells)
    def diverge(i):
        change[i] = (flux[i + 1] - flux[i]) * n

    return diverge


def copying(shape=(None, None), dtype=f64):
    cells = lm.Space(shape)
    u, v = lm.Field(cells, dtype), lm.Field(cells, dtype)

    @lm.law(cells)
    def copy(i):
        v[i] = u[i]

    return copy


def test_arithmetic_outside_a_stage(fails):
    assert repr(lm.Space((2 * (n + 1) - 2, np.int64(3) * m // 2, 4, None))) == "Space((2 * n, ((3 * m) // 2), 4, ?))"
    assert n == lm.Extent("n") != m and n != 3 and n - n == 0 and lm.Extent() != lm.Extent()
    assert lm.Space((n, m)).size == m * n == pickle.loads(pickle.dumps(n * m))
    for bad in (lambda: n / 2, lambda: n // m, lambda: n + 0.5, lambda: lm.Extent("_n"), lambda: lm.Space(-1 - n)):
        with fails("descriptor"):
            bad()
    for bad in (lambda: range(n), lambda: n < 3, lambda: bool(n), lambda: lm.interior(lm.Space(n), n)):
        with fails("unsupported_syntax", "has no value until"):
            bad()


def test_related_extents_share_their_code(prepare, backend):
    law, keys = divergence(), set()
    for size in (3, 0, 1):
        prepared = prepare(law, {"flux": np.arange(size + 1.0) ** 2, "change": None})
        prepared.run()
        assert prepared.numpy("change").tolist() == [(2 * k + 1) * size for k in range(size)]
        report = lm.compilation_report(prepared)
        assert report["extents"] == {"n": size} and report["generic"] == (backend != "reference")
        keys.add(report["cache"]["key"])
    assert len(keys) == 1 and json.dumps([report, lm.inspect(law)])


def test_sizes_are_weak_integers_in_both_forms(run):
    grid, rows = lm.Space((n, m)), lm.Space(n)
    a, sums, marks = lm.Field(grid, np.float32), lm.Field(rows, np.float32), lm.Field(rows, np.int8)

    @lm.law(rows)
    def mean(i):
        sums[i] = sum(a[i, k] for k in range(2 * grid.shape[1] // 2)) / m + a[n - 1, 0]

    def mark(item, reads, parameters):
        return {"marks": lm.where(item == n - 1, grid.size, np.maximum(n, 1) % 2)}

    stage = lm.Stage(rows, {}, {"marks": lm.Publication(marks, lm.IdentityRelation(rows), lm.Unique())}, mark)
    result = run(lm.sequence(mean, lm.Law(stage)), {a: [[1, 2], [3, 4], [5, 8]], sums: None, marks: 0})
    assert result(sums).tolist() == [6.5, 8.5, 11.5] and result(marks).tolist() == [1, 1, 6]


def test_loops_over_extents_need_no_bound_and_a_port_may_use_one(run):
    cells = lm.Space(n)
    x, found, total = lm.Field(cells, np.int64), lm.Collection(np.int64, n * n), lm.Field(lm.Space(1), np.int64)

    @lm.law(cells)
    def spread(i):
        for k in range(min(n, 9) - 1, 0, -2):
            found.append(10 * x[i] + k)

    @lm.law(cells)
    def add(i):
        total[0] = lm.reduce(sum(record for record in found.records), op=lambda a, b: a + b - n, seed=n)

    result = run(lm.sequence(spread, add), {x: [1, 2, 3, 4], found: None, total: None})
    assert result(found).records.tolist() == [13, 11, 23, 21, 33, 31, 43, 41]
    assert result(total).tolist() == [4 + 4 * (216 - 4)]


def test_tables_and_capacities(prepare):
    items, bins = lm.Space(None), lm.Space(None)
    owner, found = lm.FixedRelation(items, bins, 1), lm.Collection(np.int64, 2 * items.size)
    weight = lm.Field(bins, np.int64)

    @lm.law(items)
    def gather(i):
        found.append(weight[owner(i)][0])
        found.append(bins.size)

    prepared = prepare(gather, {owner: [2, 0], weight: 7, found: None}, extents={bins.size: 3})
    prepared.run()
    prepared.set(owner, [1, 1])
    assert prepared.numpy(found).records.tolist() == [7, 3, 7, 3] and prepared.numpy(weight).shape == (3,)


def test_unnamed_extents_stay_apart_and_equal_laws_have_equal_text():
    first, second = copying(), copying()
    assert first.to_mlir() == second.to_mlir()
    both = lm.sequence(first, lm.parse(second.to_mlir()), first)
    bindings = {"u": np.ones((1, 2)), "v": lm.allocate(), "u_2": np.ones((3, 4)), "v_2": lm.allocate()}
    assert lm.bind(both, bindings).extents == {"_n0": 1, "_n1": 2, "_n2": 3, "_n3": 4}


@pytest.mark.parametrize(
    ("shape", "given", "extents", "values"),
    [
        ((2 * n + 1, n // 2), (7, 1), None, {"n": 3}),
        ((n * m, m), (6, 2), None, {"n": 3, "m": 2}),
        ((n // 2,), (2,), {"n": 5}, {"n": 5}),
        ((n - 2,), (0,), {n: np.int32(2)}, {"n": 2}),
    ],
)
def test_solving(shape, given, extents, values):
    assert lm.bind(copying(shape), {"u": np.ones(given), "v": lm.allocate()}, extents=extents).extents == values


@pytest.mark.parametrize(
    ("shape", "u", "extents", "message"),
    [
        ((n, n), np.ones((2, 3)), None, r"u has the shape \(2, 3\), so n = 3, but u has the shape \(2, 3\), so n = 2"),
        (n, np.ones(2), {n: 3}, r"u has the shape \(2,\), so n = 2, but n is given as 3"),
        (2 * n, np.ones(3), None, "which no extent's value gives"),
        (n + 1, np.ones(0), None, "which no extent's value gives"),
        (n // 2, np.ones(3), None, "nothing gives a value to the extent n"),
        (None, lm.allocate(1), None, "nothing gives a value"),
        (n - 2, lm.allocate(1), {n: 1}, "is -1 where n = 1"),
        (n, lm.allocate(1), {n: -1}, "no value for the extent"),
        (n, np.ones(2), {"k": 1}, "no extent 'k'"),
    ],
)
def test_refusals(fails, shape, u, extents, message):
    with fails("binding", message):
        lm.bind(copying(shape), {"u": u, "v": lm.allocate()}, extents=extents)


def test_records_give_extents_and_a_wrong_rank_is_refused(fails):
    record = np.dtype([("x", f64, 2), ("k", np.int32)])
    law, values = copying(None, record), np.zeros(3, record)
    for u in (values, {"x": values["x"], "k": values["k"]}, lm.allocate({"x": 0, "k": [1, 2, 3]})):
        assert lm.bind(law, {"u": u, "v": lm.allocate()}).extents["_n0"] == 3
    with fails("storage", "wrong shape"):
        lm.bind(copying(), {"u": np.ones(3), "v": lm.allocate()})


def test_layouts_are_compiled_by_class_and_a_huge_space_for_its_size():
    law, reports = copying(), []
    unaligned = np.array([[(0, 1), (0, 2)], [(0, 3), (0, 4)]], [("k", "i1"), ("x", f64)])["x"]
    for u in (np.arange(6.0).reshape(2, 3).T, np.arange(40.0).reshape(5, 8)[::-1, ::2], unaligned):
        prepared = lm.prepare(law, {"u": u, "v": (v := np.ones(u.shape))})
        prepared.run()
        assert np.array_equal(u, v)
        reports.append(lm.compilation_report(prepared))
    assert all(report["generic"] for report in reports)
    assert reports[0]["cache"]["key"] == reports[1]["cache"]["key"] != reports[2]["cache"]["key"]
    huge = lm.bind(law, {"u": lm.allocate(0), "v": lm.allocate()}, extents={"_n0": 2**15, "_n1": 2**16})
    assert "is above" in lm.inspect(lm.plan(huge))["specialized_because"]


def test_what_depends_on_the_sizes_is_verified_when_they_are_known(prepare, fails):
    source, target = lm.Space(n), lm.Space(m)
    u, last = lm.Field(target, f64), lm.Field(lm.Space(1), f64)

    @lm.law(source)
    def fill(i):
        u[i] = 1

    @lm.law(source)
    def overwrite(i):
        last[0] = i

    prepare(fill, {u: None}, extents={n: 2, m: 2}).run()
    with fails("uninitialized"):
        prepare(fill, {u: None}, extents={n: 2, m: 3})
    with fails("conflict"):
        prepare(overwrite, {last: 0}, extents={n: 2})


def test_lowered_text_serves_any_extents_and_strides():
    first = lm.prepare(copying(), {"u": np.ones((2, 3)).T, "v": np.ones((3, 2))})
    lowered = lm.parse(lm.compilation_report(first, levels=True)["levels"]["expand-math"])
    u, v = np.arange(20.0).reshape(4, 5)[::-1], np.ones((4, 5))
    lm.prepare(lowered, {"u": u, "v": v}).run()
    assert np.array_equal(u, v)


def test_a_failure_gives_the_number_of_its_bound(prepare, fails):
    items, cells = lm.Space(None), lm.Space((None, n + 1))
    row, grid = lm.Field(items, np.int64), lm.Field(cells, f64)

    @lm.law(items)
    def mark(i):
        grid[0, row[i]] += 1

    with fails("out_of_range") as caught:
        prepare(mark, {row: [9], grid: np.zeros((3, 9))}).run()
    assert caught.value.expected == "0 <= index < 9"


def test_a_law_that_needs_its_sizes_cannot_be_shipped(fails, tmp_path):
    cells = lm.Space(n)
    u, part = lm.Field(cells, f64), lm.Field(lm.Space(4), f64)

    @lm.law(cells)
    def keep(i):
        part[i] = u[i]

    @lm.law(part.space)
    def use(i):
        u[0] += part[i]

    with fails("binding", "anew for each size"):
        lm.sequence(keep, use).using(backend=lm.Precompiled(tmp_path, build=True))(u=np.ones(4))
