"""What threads share on a GPU: vectors of items, atomics that are combined first, and counts of records."""

import numpy as np
import pytest

import localmath as lm

RANDOM, EAGER = np.random.default_rng(0), {"grain": 1}


def loops_of(prepared):
    return lm.compilation_report(prepared, levels=True)["levels"]["plan-to-loops"]


def stencils(cells, dtype):
    u, inside, around = (lm.Field(cells, dtype) for _ in range(3))
    mask, row = lm.Field(cells, np.bool_), lm.Field(cells, np.int16)

    @lm.law(lm.interior(cells, 1))
    def first(i, j):
        inside[i, j] += u[i - 1, j] + u[i, j - 1] - u[i, j] * u[i, j + 1] if mask[i, j] else 0
        row[i, j] = 100 * i + j

    @lm.law(lm.periodic(cells))
    def second(i, j):
        around[i, j] = u[i + 1, j] + u[i, j + 4] - u[i, j] * u[i, j - 1]

    return lm.sequence(first, second), (u, mask), (inside, around, row)


def check_stencils(prepared, inputs, outputs):
    (u, mask), (inside, around, row) = map(prepared.numpy, inputs), (np.zeros_like(prepared.numpy(f)) for f in outputs)
    prepared.run()
    inside[1:-1, 1:-1] = np.where(mask[1:-1, 1:-1], u[:-2, 1:-1] + u[1:-1, :-2] - u[1:-1, 1:-1] * u[1:-1, 2:], 0)
    around = np.roll(u, -1, 0) + np.roll(u, -4, 1) - u * np.roll(u, 1, 1)
    row[1:-1, 1:-1] = np.add.outer(100 * np.arange(u.shape[0]), np.arange(u.shape[1]))[1:-1, 1:-1]
    for field, expected in zip(outputs, (inside, around, row), strict=True):
        np.testing.assert_array_equal(prepared.numpy(field), expected)


def test_vectors_at_any_width(backend):
    law, (u, mask), outputs = stencils(lm.Space((5, lm.Extent("n"))), np.float32)
    for width in (3, 4, 24, 37):
        given = {u: RANDOM.random((5, width), np.float32), mask: RANDOM.random((5, width)) < 0.7}
        given |= {field: np.zeros((5, width), field.dtype) for field in outputs}
        bindings = {field: lm.allocate(values) for field, values in given.items()}
        check_stencils(prepared := lm.prepare(law, bindings, backend=backend, tuning=EAGER), (u, mask), outputs)
    assert "wide_load" in loops_of(prepared)


@pytest.mark.parametrize("offset", [0, 1])
def test_vectors_of_a_borrowed_array_at_any_address(offset):
    law, (u, mask), outputs = stencils(lm.Space((5, 24)), np.float64)
    bindings = {u: RANDOM.random(121)[offset : 120 + offset].reshape(5, 24), mask: RANDOM.random((5, 24)) < 0.7}
    bindings |= {field: lm.allocate(0) for field in outputs}
    check_stencils(prepared := lm.prepare(law, bindings, backend="cuda-emulated", tuning=EAGER), (u, mask), outputs)
    assert "wide_store" in loops_of(prepared)


def test_atomics_into_one_place_and_into_a_few(prepare):
    items, one, bins = lm.Space(1001), lm.Space(1), lm.Space((3, 100))
    x = lm.Field(items, np.int32)
    total, least, counts = lm.Field(one, np.int64), lm.Field(one, np.float32), lm.Field(bins, np.int32)
    unreached = lm.Field(one, np.float32)

    @lm.law(items)
    def survey(i):
        total[0] += np.int64(x[i])
        least[0] = lm.reduce(np.float32(x[i]), op=np.minimum)
        counts[x[i] % 3, x[i] % 100] += 1
        if x[i] > 1000:
            unreached[0] = lm.reduce(np.float32(1), order="relaxed")

    values, expected = RANDOM.integers(-999, 999, items.size), np.ones(bins.shape, np.int32)
    np.add.at(expected, (values % 3, values % 100), 1)
    prepared = prepare(survey, {x: values, total: 7, least: 0, counts: 1, unreached: -0.0}, tuning=EAGER)
    prepared.run()
    assert (prepared.numpy(total)[0], prepared.numpy(least)[0]) == (values.sum() + 7, values.min())
    assert prepared.numpy(counts).tolist() == expected.tolist() and np.signbit(prepared.numpy(unreached)[0])
    assert "shuffle" in loops_of(prepared) and "sync_block" in loops_of(prepared)


def test_a_warp_counts_its_records_together(backend):
    items = lm.Space(333)
    x, few, many = lm.Field(items, np.int32), lm.Collection(np.int32, 333), lm.Collection(np.int32, 10_000)

    @lm.law(items)
    def collect(i):
        if x[i] % 2:
            few.append(x[i])
        for k in lm.bounded(range(x[i]), maximum=30):
            many.append(x[i] * k)

    values = RANDOM.integers(30, size=items.size, dtype=np.int32)
    bindings = {x: lm.allocate(values), few: lm.allocate(), many: lm.allocate()}
    prepared = lm.prepare(collect, bindings, backend=backend, tuning=EAGER)
    prepared.run()
    assert prepared.numpy(few).records.tolist() == values[values % 2 == 1].tolist()
    assert prepared.numpy(many).records.tolist() == [value * k for value in values for k in range(value)]
    assert "shuffle" in loops_of(prepared)


@pytest.mark.parametrize(("capacity", "keep", "chunk"), [(3000, False, 1), (2000, False, 2), (2500, True, 8)])
def test_a_filter_takes_one_pass(backend, fails, capacity, keep, chunk):
    items = lm.Space((3, 1000))
    x, low = lm.Field(items, np.float32), lm.Collection(np.float32, capacity)

    @lm.law(items[:, 1:])
    def select(i, j, *, limit: np.float32):
        if x[i, j] < limit:
            low.append(x[i, j], keep=keep)

    values, held = RANDOM.random(items.shape, np.float32), np.zeros(0, np.int64)
    bindings = {x: lm.allocate(values), low: lm.allocate()}
    prepared = lm.prepare(select, bindings, backend=backend, tuning=EAGER | {"chunk": chunk})
    for limit in (0.3, 0, 0.25, 1):
        found = np.flatnonzero((values < np.float32(limit)) & (np.arange(1000) > 0))
        if len(found := np.concatenate([held[: len(held) * keep], found])) > capacity:
            with fails("overflow"):
                prepared.run(limit=limit)
        else:
            prepared.run(limit=limit)
            held = found
        assert prepared.numpy(low).records.tolist() == values.ravel()[held].tolist()
        assert prepared.numpy(low).source_item.tolist() == held.tolist()
    assert "peek" in loops_of(prepared)
