"""The twelve workloads on more threads than most machines have: the same bits, and about the same workspace."""

import resource

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import localmath as lm
from benchmarks.workloads import WORKLOADS

FOLDS = ("fem", "deposit", "zbuffer")


def quick(names):
    return [pytest.param(name, marks=[pytest.mark.long] * (name not in names)) for name in WORKLOADS]


@pytest.mark.parametrize("name", quick(FOLDS))
def test_the_bits_are_those_of_one_thread(tuned, name):
    case = WORKLOADS[name](0.02 if name == "matching" else 0.003)
    expected, _, _ = tuned(case, 1)
    for threads in (64, 256):
        for actual, wanted in zip(tuned(case, threads, chunk=256)[0], expected, strict=True):
            assert_array_equal(actual, wanted)


@pytest.mark.parametrize("name", quick(("deposit", "zbuffer")))
def test_the_workspace_hardly_grows(name):
    case = WORKLOADS[name]()
    bound = lm.bind(case.law, {key: lm.allocate(array) for key, array in case.inputs.items()} | case.owned)
    few, *many = (lm.plan(bound, threads=threads).compilation.manifest.workspace for threads in (2, 64, 256))
    assert max(many) <= 2 * few + (24 << 20)


@pytest.mark.parametrize("threads", [12, 40])
@pytest.mark.parametrize("strategy", ["route-items", "route-writes"])
def test_queues_keep_the_order_of_any_number_of_writes(strategy, threads):
    items, bins = lm.Space(None), lm.Space(None)
    count, step = (lm.Field(items, np.int32, name=name) for name in ("count", "step"))
    total = lm.Field(bins, np.float32, name="total")

    @lm.law(items)
    def spread(i):
        for k in lm.bounded(range(count[i]), maximum=100):
            total[k * step[i] % 101] += np.float32(i + 1) / np.float32(k + 3)

    rng, expected = np.random.default_rng(0), np.zeros(101, np.float32)
    counts, steps = (rng.random(900) ** 6 * 101).astype(np.int32), rng.integers(4, size=900, dtype=np.int32)
    for i in range(900):
        for k in range(counts[i]):
            expected[k * steps[i] % 101] += np.float32(i + 1) / np.float32(k + 3)
    arrays = {count: counts, step: steps, total: np.zeros(101, np.float32)}
    pins = {"spread": {"strategy": strategy, "workers": threads}}
    lm.prepare(spread, arrays, threads=threads, schedule=pins, tuning={"grain": 1, "chunk": 50}).run()
    assert_array_equal(arrays[total], expected)


@pytest.mark.skipif(not hasattr(resource, "RUSAGE_THREAD"), reason="the system counts no faults by thread")
@pytest.mark.parametrize("layout", ["planes", "contiguous"])
def test_each_page_of_initial_values_is_touched_before_they_are_copied(monkeypatch, layout):
    cells = lm.Space((700, 1000))
    u = lm.Field(cells, (np.float32, 3), name="u")

    @lm.law(cells)
    def double(i, j):
        u[i, j] = 2 * u[i, j]

    faults, copy, values = [], np.copyto, np.random.default_rng(0).random((700, 1000, 3), np.float32)

    def counted_copy(*arguments):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        copy(*arguments)
        faults.append(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before)

    monkeypatch.setattr(np, "copyto", counted_copy)
    was_huge = np._core.multiarray._set_madvise_hugepage(False)
    try:
        prepared = lm.prepare(double, {u: lm.allocate(values)}, threads=3, schedule={"u": {"layout": layout}})
    finally:
        np._core.multiarray._set_madvise_hugepage(was_huge)
    prepared.run()
    assert max(faults) < 100  # of 2,051 pages
    assert_array_equal(prepared.numpy(u), 2 * values)
