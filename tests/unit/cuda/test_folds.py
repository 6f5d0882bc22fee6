"""The GPU's ways to fold: atomics, exchanges between threads, and rounds of sorting."""

import functools
import signal

import numpy as np
import pytest

import localmath as lm
from localmath.dialects.plan import ATOMIC_KINDS
from localmath.runtime.cuda.graphs import Loop

items, bins, one = lm.Space(700), lm.Space((3, 4)), lm.Space(1)
key = lm.Field(items, np.int32)
KEYS = np.random.default_rng(0).integers(bins.size, size=items.size)
ON_INTEGERS = [np.add, np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.minimum, np.maximum]


def folding(operation, source, total):
    @lm.law(items)
    def fold(i):
        total[key[i]] = lm.reduce(source[i], op=operation, order="relaxed" if operation is np.add else "canonical")

    return fold


@pytest.mark.parametrize("size", [1, 4, 8])
def test_every_kind_of_atomic_through_a_flat_view(prepare, size):
    cases = [(f"i{size}", operation) for operation in ON_INTEGERS]
    cases += [(f"{kind}{size}", operation) for kind in "uf"[: 1 + (size > 1)] for operation in (np.minimum, np.maximum)]
    cases += [(f"f{size}", np.add)] * (size > 1)
    random, laws, values, expected = np.random.default_rng(size), [], {key: KEYS}, {}
    for dtype, operation in cases:
        source, total = lm.Field(items, np.dtype(dtype)), lm.Field(bins, np.dtype(dtype))
        # Small odd numbers: a product never reaches zero, and a sum of floats is exact in any order.
        values[source], values[total] = (
            (random.integers(-60, 60, space.shape) | 1).astype(dtype) for space in (items, bins)
        )
        expected[total] = values[total].copy()
        operation.at(expected[total].reshape(-1), KEYS, values[source])
        laws.append(folding(operation, source, total))
    prepared = prepare(lm.sequence(*laws), values)
    prepared.run()
    assert [prepared.numpy(total).tolist() for total in expected] == [array.tolist() for array in expected.values()]

    loops = lm.compilation_report(prepared, levels=True)["levels"]["plan-to-loops"]
    assert loops.count("memref.atomic_rmw") >= len(cases) and "memref.reinterpret_cast" in loops
    assert size == 1 or len(cases) == len(ATOMIC_KINDS)


@pytest.mark.parametrize("size", [1, 255, 257, 1024, 1025, 5000])
def test_a_tree_keeps_its_order_across_warps_and_blocks(run, size):
    points = lm.Space(size)
    x, total = lm.Field(points, np.int64), lm.Field(one, np.int64)

    def lopsided(left, right):
        return (3 * left + right) % 1_000_003

    @lm.law(points)
    def fold(i):
        if x[i] % 5:
            total[0] = lm.reduce(x[i], op=lopsided, seed=1, order="tree")

    def by_halves(nodes):
        nodes = nodes + [None] * (1024 - len(nodes))
        while half := len(nodes) // 2:
            pairs = ([node for node in pair if node is not None] for pair in zip(nodes, nodes[half:], strict=False))
            nodes = [functools.reduce(lopsided, pair) if pair else None for pair in pairs]
        return nodes[0]

    values = [7 * k + 1 for k in range(size)]
    leaves = [value if value % 5 else None for value in values]
    root = by_halves([by_halves(leaves[first : first + 1024]) for first in range(0, size, 1024)])
    assert run(fold, {x: values, total: 0})(total).tolist() == [lopsided(1, root)]


def in_rounds(prepare, most):
    """Ten writes an item, with room for few at a time."""
    total = lm.Field(bins, np.float32)

    @lm.law(items)
    def scatter(i):
        for k in lm.bounded(range(key[i] * 0 + 10), maximum=most):
            total[(key[i] + k) % 12] += 1

    return prepare(scatter, {key: KEYS, total: 0}, tuning={"chunk": 1}), total


def test_a_few_rounds_of_a_stage_need_no_look_at_the_device(prepare):
    prepared, total = in_rounds(prepare, most=12)
    assert not any(isinstance(part, Loop) for part in prepared._program.parts)
    prepared.run()
    assert prepared.numpy(total).sum() == 10 * items.size


def test_ctrl_c_does_not_leave_a_stage_half_published(prepare):
    prepared, total = in_rounds(prepare, most=1000)
    prepared._program.parts.insert(0, functools.partial(signal.raise_signal, signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            prepared.run()
    finally:
        signal.signal(signal.SIGINT, handler)
    assert prepared.numpy(total).sum() == 10 * items.size


@pytest.mark.parametrize(("is_even", "chunk", "evaluations"), [(True, 100, 1), (False, 100, 2), (True, 1, 2)])
def test_a_sorted_fold_makes_its_stages_checks(prepare, fails, is_even, chunk, evaluations):
    total = lm.Field(bins, np.float32)

    @lm.law(items)
    def scatter(i):
        if is_even or i % 3:
            total[key[i]] = lm.reduce(np.float32(1), seed=2)

    prepared = prepare(scatter, {key: np.where(np.arange(700) == 401, 12, KEYS), total: 7}, tuning={"chunk": chunk})
    with fails("out_of_range") as caught:
        prepared.run()
    assert caught.value.item == 401 and (prepared.numpy(total) == 7).all()
    prepared.set(key, KEYS)
    prepared.run()
    assert (prepared.numpy(total).ravel() == 2 + np.bincount(KEYS[is_even | (np.arange(700) % 3 > 0)])).all()
    (stage,) = lm.inspect(prepared, "kernels")["stages"]
    assert sum(name in ("check", "count", "stage") for name in stage["kernels"]) == evaluations
