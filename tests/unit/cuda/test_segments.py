"""Canonical folds on a GPU: by a partition and warps where keys are computed, and by an inverse where they are not."""

import numpy as np
import pytest

import localmath as lm
from localmath.backends.cuda import launch_list
from localmath.backends.cuda.launches import kernel_launches
from localmath.dialects.facts import fact

RANDOM = np.random.default_rng(0)


def skewed(count, sites):
    """Runs of every length, in no order, and then one that fills several warps."""
    keys = (RANDOM.random(count) ** 6 * sites).astype(np.int32)
    keys[:3], keys[-200:] = sites - 1, sites // 2
    return keys


def rough(shape, dtype):
    """Their sum depends on its order."""
    return (RANDOM.standard_normal(shape) * 10.0 ** RANDOM.integers(-6, 6, shape)).astype(dtype)


def in_order(keys, values, sites):
    total = np.zeros((sites, *values.shape[keys.ndim :]), values.dtype)
    np.add.at(total, keys, values)
    return total.tobytes()


def lowered(law, bindings):
    module, _ = lm.plan(lm.bind(law, bindings), "cuda-emulated").compilation.lowered()
    kernels = [launch["kernel"] for launch in kernel_launches(launch_list(module)["run"])]
    return fact(module, "plan.manifest")["workspace"], " ".join(kernels)


def by_keys(items, sites, dtype):
    key, value = lm.Field(items, np.int32), lm.Field(items, dtype)
    total = lm.Field(lm.Space(sites), dtype)

    @lm.law(items)
    def fold(i):
        total[key[i]] += value[i]

    return fold, key, value, total


def by_table(items, sites, dtype, checks=False):
    nodes = lm.Space(sites)
    corners = lm.FixedRelation(items, nodes, 3)
    value, total = lm.Field(items, (dtype, 3)), lm.Field(nodes, dtype)

    @lm.law(items)
    def fold(i):
        if checks:
            assert value[i][0] < 1e30
        total[corners(i)] = lm.reduce([value[i][0], value[i][1], value[i][2]], seed=0.0)

    return fold, corners, value, total


@pytest.mark.parametrize(
    ("sites", "dtype", "chunk"), [(300, np.float32, 2**15), (2**21 + 1, np.float32, 4), (70_000, (np.float64, 2), 4)]
)
def test_computed_keys(prepare, sites, dtype, chunk):
    fold, key, value, total = by_keys(lm.Space(3001), sites, dtype)
    keys, values = skewed(3001, sites), rough((3001, *np.dtype(dtype).shape), np.dtype(dtype).base)
    prepared = prepare(fold, {key: keys, value: values, total: 0}, tuning={"chunk": chunk})
    prepared.run()
    assert prepared.numpy(total).tobytes() == in_order(keys, values, sites)


@pytest.mark.parametrize(("sites", "chunk", "checks"), [(500, 2**15, True), (500, 4, False), (70_000, 4, True)])
def test_a_table_with_gaps(prepare, sites, chunk, checks):
    """A check of the data leaves the sort to the first execution."""
    fold, corners, value, total = by_table(lm.Space(1001), sites, np.float32, checks)
    table = skewed(3003, sites).reshape(-1, 3)
    table[RANDOM.random(table.shape) < 0.1] = -1
    prepared = prepare(fold, {corners: table, value: 0, total: 0}, tuning={"chunk": chunk})
    for values in (rough(table.shape, np.float32) for _ in range(2)):
        prepared.set(value, values)
        prepared.run()
        assert prepared.numpy(total).tobytes() == in_order(table[table >= 0], values[table >= 0], sites)


def test_writes_that_the_data_may_skip_keep_their_lists(prepare):
    items, nodes = lm.Space(1001), lm.Space(300)
    ends, value, total = lm.FixedRelation(items, nodes, 2), lm.Field(items, np.float32), lm.Field(nodes, np.float32)

    @lm.law(items)
    def fold(i):
        if value[i] > 0:
            total[ends(i)] += (value[i], -value[i])
        elif value[i] < -1 and i < 300:
            total[i] += value[i]

    table, values = skewed(2002, 200).reshape(-1, 2), rough(1001, np.float32)
    prepared = prepare(fold, {ends: table, value: values, total: -0.0})
    prepared.run()
    expected = np.full(300, -0.0, np.float32)
    for i, x in enumerate(values):
        np.add.at(expected, *((table[i], [x, -x]) if x > 0 else ([i], x) if x < -1 and i < 300 else ([0], -0.0)))
    assert prepared.numpy(total).tobytes() == expected.tobytes()
    _, kernels = lowered(fold, {ends: lm.allocate(table), value: lm.allocate(0), total: lm.allocate(0)})
    assert "lm_fold" in kernels and "sort" not in kernels


def test_sites_out_of_range_fail_the_execution_and_not_the_setup(prepare):
    items = lm.Space(100)
    value, total = lm.Field(items, np.float32), lm.Field(lm.Space(50), np.float32)

    @lm.law(items)
    def fold(i):
        total[i * i // 7 * 100_000] += value[i]

    prepared = prepare(fold, {value: 1, total: 0})
    for _ in range(2):
        with pytest.raises(lm.LocalMathError, match="out of range|outside"):
            prepared.run()
        prepared.reset()
    assert not prepared.numpy(total).any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_computed_keys_take_at_most_twice_the_values_bytes(dtype):
    fold, *fields = by_keys(items := lm.Space(2**24), 1000, dtype)
    workspace, _ = lowered(fold, {field: lm.allocate(0) for field in fields})
    assert workspace <= 2 * items.size * np.dtype(dtype).itemsize


def test_a_table_is_sorted_at_setup():
    fold, corners, *fields = by_table(lm.Space(100), 10, np.float64)
    bindings = {corners: lm.allocate(np.zeros((100, 3), np.int32))} | {field: lm.allocate(0) for field in fields}
    _, kernels = lowered(fold, bindings)
    assert "lm_fold" in kernels and "sort" not in kernels and "scan" not in kernels
