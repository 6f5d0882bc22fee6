"""The CPU's strategies for keyed writes, on keys of every distribution, against plain NumPy."""

import platform
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import localmath as lm
from benchmarks import workloads
from benchmarks.peers import with_numpy

KEYS = {
    "uniform": workloads.uniform,
    "skewed": lambda rng, count: rng.random(count) ** 8,
    "equal": lambda rng, count: np.full(count, 0.4999),  # on the last row of the first of two owners
    "runs": lambda rng, count: np.repeat(rng.random(count // 700 + 1), 700)[:count],
}
each_distribution = pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)


def by_numpy(case):
    ((_, run),) = getattr(with_numpy, case.kernel)(*case.arguments)
    return run()


def assert_same(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        assert_array_equal(one, other)


@each_distribution
@pytest.mark.parametrize(("threads", "strategy"), [(1, "sift"), (2, "sift"), (3, "sift"), (7, "route-items")])
def test_neighbouring_writes_add_in_the_order_of_the_items(tuned, keys, threads, strategy):
    case = workloads.deposit(0.002, keys)
    xs, ys, charges, side = case.arguments
    (right, column), (up, row), expected = np.modf(xs), np.modf(ys), np.zeros(side * side, np.float32)
    shares = [part * width for part in (charges * (1 - up), charges * up) for width in (1 - right, right)]
    places = (row * side + column).astype(int)[:, None] + [0, 1, side, side + 1]
    np.add.at(expected, places.ravel(), np.stack(shares, 1).ravel())
    (density,), (port,), _ = tuned(case, threads)
    assert port["strategy"] == strategy
    assert_array_equal(density.ravel(), expected)


@each_distribution
@pytest.mark.parametrize("cache", [1 << 10, 1 << 25])
def test_private_copies_keep_the_best(tuned, keys, cache):
    case = workloads.z_buffer(0.002, keys)
    results, (port,), source = tuned(case, 3, cache=cache)
    assert (port["strategy"], "prefetch(&colour" in source) == ("winners", cache == 1 << 10)
    assert_same(results, by_numpy(case))


@each_distribution
@pytest.mark.parametrize("scale", [0.001, 0.02], ids=["one level", "two levels"])
def test_groups_are_stable(tuned, keys, scale):
    case = workloads.group(scale, keys)
    results, (port,), source = tuned(case, 3)
    assert (port["strategy"], "lm_partition" in source) == ("group", scale > 0.01)
    assert_same(results, by_numpy(case))


@pytest.mark.parametrize("cache", [1 << 10, 1 << 25])
@pytest.mark.parametrize("threads", [1, 3])
def test_compression_keeps_the_order(tuned, threads, cache):
    case = workloads.select(0.0007)
    case.arguments[0][1000:2500], case.arguments[0][4000:5500] = 0, 1
    results, (port,), _ = tuned(case, threads, cache=cache)
    assert (port["strategy"], port.get("streams", False)) == ("compress", cache == 1 << 10)
    assert_same(results, by_numpy(case))


@pytest.mark.parametrize("member", ["u1", "i2"])
def test_compression_of_members_of_unlike_widths(member):
    """With AVX-512 their masks no longer fit in registers."""
    items, record = lm.Space(20_000), np.dtype([("number", "i8"), ("kind", member)])
    given, kept = lm.Field(items, record), lm.Collection(record, capacity=items.size)

    @lm.law(items)
    def keep(i):
        if given[i].number % 3:
            kept.append(given[i])

    values = np.rec.fromarrays([np.arange(items.size), np.arange(items.size) % 101], dtype=record)
    prepared = lm.prepare(
        keep, {given: lm.allocate(values), kept: lm.allocate()}, schedule={"keep": {"strategy": "compress"}}
    )
    prepared.run()
    assert_array_equal(prepared.numpy(kept).records, values[values.number % 3 > 0])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these flags are x86's")
@pytest.mark.parametrize("flags", ["", "-mno-avx512f", "-mno-avx"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_compression_and_streaming_with_each_width_of_vector(monkeypatch, compiler, flags):
    if not shutil.which(compiler):
        pytest.skip(f"it needs {compiler}")
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setenv("LOCALMATH_CFLAGS", flags)
    items = lm.Space(5003)
    x, kept = lm.Field(items, np.float32), lm.Collection(np.float32, items.size)

    @lm.law(items)
    def keep(i):
        if x[i] < 0.5:
            kept.append(x[i])

    values = np.random.default_rng(0).random(items.size, np.float32)
    prepared = lm.prepare(keep, {x: values, kept: lm.allocate()}, threads=1, tuning={"grain": 1, "cache": 64})
    prepared.run()
    assert_array_equal(prepared.numpy(kept).source_item, np.flatnonzero(values < 0.5))
    assert_array_equal(prepared.numpy(kept).records, values[values < 0.5])


def test_a_scattered_mesh_is_folded_in_buckets(tuned):
    case = workloads.finite_elements(0.1, shuffled=True)
    table, weights, values = case.arguments
    a, b, c = values[table].T
    expected = np.zeros_like(values)
    np.add.at(expected, table, np.stack([weights * (k[0] * a + k[1] * b + k[2] * c) for k in workloads.STIFFNESS], 1))
    (y,), (port,), source = tuned(case, 3, cache=1 << 16)
    assert port["strategy"] == "buckets" and "prefetch(&x" in source
    assert_array_equal(y, expected)


@pytest.mark.parametrize("order", ["rising", "falling", "folded"])
@pytest.mark.parametrize("threads", [2, 5])
def test_owners_meet_each_write_once_however_their_spans_overlap(threads, order):
    edges, nodes = lm.Space(3000), lm.Space(1503)
    ends = lm.FixedRelation(edges, nodes, 2)
    flow, total = lm.Field(edges, np.float32), lm.Field(nodes, np.float32)

    @lm.law(edges)
    def collect(e):
        total[ends(e)] = lm.reduce((flow[e], -flow[e]), seed=0.0)

    first = {"rising": np.arange(3000) // 2, "falling": np.arange(3000)[::-1] // 2, "folded": np.arange(3000) % 1500}
    table, flows = first[order][:, None] + [0, 3], np.random.default_rng(4).random(edges.size, np.float32)
    table[::7, 1] = -1
    prepared = lm.prepare(
        collect, {ends: table, flow: flows, total: lm.allocate()}, threads=threads, tuning={"grain": 1}
    )
    prepared.run()
    expected = np.zeros(nodes.size + 1, np.float32)
    np.add.at(expected, table, np.stack([flows, -flows], 1))
    assert lm.compilation_report(prepared)["schedule"][0]["ports"][0]["strategy"] == "owner"
    assert_array_equal(prepared[total], expected[:-1])


def test_an_index_that_saturates_fails_and_nan_is_zero():
    items, bins = lm.Space(5000), lm.Space(10)
    x, total = lm.Field(items, np.float32), lm.Field(bins, np.float32)

    @lm.law(items)
    def histogram(i):
        total[np.int32(x[i])] += 1.0

    values = np.full(items.size, 3.5, np.float32)
    values[7] = np.nan
    prepared = lm.prepare(histogram, {x: values, total: lm.allocate(0)}, threads=2, tuning={"grain": 1})
    prepared.run()
    values[4321] = 1e30
    with pytest.raises(lm.LocalMathError) as caught:
        prepared.run()
    assert (caught.value.item, caught.value.actual) == (4321, 2**31 - 1)
    assert prepared.numpy(total).tolist() == [1, 0, 0, 4999, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("count", [25, 49, 5000, 150_000])
def test_sorting_is_stable_whichever_bits_vary(count):
    items, rng = lm.Space(count), np.random.default_rng(count)
    key, order = lm.Field(items, np.uint64), lm.Collection(np.int64, count)

    @lm.law(items)
    def sort(i):
        order.append(i, by=key[i])

    keys = np.zeros(count, np.uint64)
    prepared = lm.prepare(sort, {key: keys, order: lm.allocate()}, threads=3)
    for mask in (2**64 - 1, 0, 1, 2**63 + 1, 2**63 + 2**40 + 2**20 + 1023, 0xF0000F0000F0000F, 2**22 - 1):
        for outliers in (0, 3):
            keys[:] = rng.integers(2**64, size=count, dtype=np.uint64) & np.uint64(mask)
            keys[rng.integers(count, size=outliers)] = 2**64 - 1
            prepared.run()
            assert_array_equal(prepared.numpy(order).records, np.argsort(keys, kind="stable"))


def test_no_address_overflows_for_a_write_that_did_not_run(monkeypatch):
    monkeypatch.setenv("LOCALMATH_CFLAGS", "-ftrapv")
    items, grid = lm.Space(300), lm.Space((4, 3))
    key, total = lm.Field(items, np.int32), lm.Field(grid, np.float64)

    @lm.law(items)
    def count(i):
        total[key[i], 0] += 1.0
        if key[i] == 2:
            total[0, key[i]] += 1.0

    totals = np.zeros((4, 50))[:, :6:2]
    bindings = {key: np.arange(300, dtype=np.int32) % 4, total: totals}
    lm.prepare(count, bindings, threads=1, tuning={"grain": 1, "cache": 64}).run()
    assert totals.tolist() == [[75, 0, 75], *[[75, 0, 0]] * 3]


def test_the_extents_choose_between_copies_and_owners():
    points, cells = lm.Space(None), lm.Space((None, None))
    row, column, weight = (lm.Field(points, dtype) for dtype in (np.int32, np.int32, np.float32))
    grid = lm.Field(cells, np.float32)

    @lm.law(points)
    def spread(p):
        for up, right in ((0, 0), (0, 1), (1, -1)):
            grid[row[p] + up, column[p] + right] += weight[p]

    rng, keys = np.random.default_rng(0), set()
    for count, shape, has_copies in ((5000, (2, 3), True), (5000, (9, 40), True), (50, (300, 200), False)):
        rows, columns = rng.integers((0, 1), np.subtract(shape, 1), (count, 2), np.int32).T
        weights, expected, actual = rng.random(count, np.float32), *np.ones((2, *shape), np.float32)
        np.add.at(expected, (rows[:, None] + [0, 0, 1], columns[:, None] + [0, 1, -1]), weights[:, None])
        arrays = {row: rows.copy(), column: columns.copy(), weight: weights, grid: actual}
        prepared = lm.prepare(spread, arrays, threads=2, tuning={"grain": 1, "cache": 1 << 14})
        prepared.run()
        assert_array_equal(actual, expected)
        assert (prepared.workspace_bytes > actual.nbytes) == has_copies
        keys.add(lm.compilation_report(prepared)["cache"]["key"])
    (port,) = lm.inspect(prepared)["schedule"][0]["ports"]
    assert (port["strategy"], port["otherwise"], len(keys)) == ("sift-copies", "sift", 1)


def test_neighbouring_writes_at_flat_keys_into_a_grid():
    items, grid = lm.Space(300), lm.Field(lm.Space((7, 9)), np.float64)
    key, keys = lm.Field(items, np.int32), np.arange(300) % 52

    @lm.law(items)
    def deposit(i):
        grid[key[i]] += 2
        grid[key[i] + 11] += 1

    options = {"threads": 3, "tuning": {"grain": 1}, "schedule": {"deposit": {"strategy": "sift-copies"}}}
    prepared = lm.prepare(deposit, {grid: lm.allocate(0), key: lm.allocate(keys)}, **options)
    prepared.run()
    assert_array_equal(prepared.numpy(grid).ravel(), 2 * np.bincount(keys, minlength=63) + np.bincount(keys + 11))


@pytest.mark.parametrize("strategy", [None, "serial", "route-writes"])
def test_writes_at_the_same_sites_fold_as_one(strategy):
    points, bins = lm.Space(3000), lm.Space(7)
    x, count, total = lm.Field(points, np.float32), lm.Field(bins, np.int64), lm.Field(bins, (np.float32, 2))
    top = lm.Field(lm.Space(1), np.float32)

    @lm.law(points)
    def histogram(p):
        k = min(int(x[p] * 9), 6)
        total[k] += np.array([x[p], np.float32(count[6 - k])])  # it reads what the other port changes
        count[k] += 1

    @lm.law(points)
    def highest(p):
        top[0] = lm.reduce(x[p], op=max, seed=-1)

    values = np.random.default_rng(0).random(3000, np.float32)
    bindings = {x: values, count: np.arange(7), total: lm.allocate(0), top: lm.allocate()}
    pins = strategy and {"histogram": {"strategy": strategy}}
    prepared = lm.prepare(lm.sequence(histogram, highest), bindings, threads=2, tuning={"grain": 1}, schedule=pins)
    prepared.run()
    keys, expected = np.minimum((values * 9).astype(int), 6), np.zeros((7, 2), np.float32)
    np.add.at(expected, keys, np.stack([values, np.float32(6 - keys)], 1))
    assert_array_equal(prepared.numpy(total), expected)
    assert_array_equal(bindings[count], np.arange(7) + np.bincount(keys))
    assert prepared.numpy(top)[0] == values.max()
    assert lm.compilation_report(prepared)["schedule"][0]["kernels"].count("fold") == 1
