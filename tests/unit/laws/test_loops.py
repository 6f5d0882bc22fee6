"""Loops without a bound: what they write, how they fail, and how they are stopped."""

import os
import signal
import threading

import numpy as np
import pytest

import localmath as lm

ROWS, COLUMNS = 300, 37
rows, columns, entries = lm.Space(lm.Extent("n")), lm.Space(COLUMNS), lm.Space(lm.Extent("stored"))
start = lm.Field(lm.Space(rows.size + 1), np.int32, name="start")
column, value = lm.Field(entries, np.int32, name="column"), lm.Field(entries, np.float32, name="value")
total, best = lm.Field(columns, np.float32, name="total"), lm.Field(columns, np.int32, name="best")
hits, owner = lm.Field(columns, np.int32, name="hits"), lm.Field(entries, np.int32, name="owner")
length = lm.Field(rows, np.int32, name="length")
large = lm.Collection(np.int32, capacity=entries.size, name="large")
sums = lm.KeyedCollection(np.int32, np.float32, capacity=COLUMNS, name="sums")


@lm.law(rows)
def scatter(r):
    k = start[r]
    while k < start[r + 1]:
        total[column[k]] += value[k]
        best[column[k]] = lm.resolve(score=np.floor(value[k]), payload=k)
        hits[column[k]] += 1
        owner[k] = r
        if value[k] > 1:
            large.append(k)
        k += 1
    length[r] = k - start[r]


@lm.law(rows)
def by_key(r):
    for k in range(start[r + 1] - 1, start[r] - 1, -1):
        sums[column[k]] += value[k]


def test_every_law_of_writing_keeps_canonical_order(backend):
    """Some rows are far longer than a log or a window of writes."""
    rng = np.random.default_rng(0)
    degrees = np.where(np.arange(ROWS) % 70 == 20, 500, rng.integers(0, 4, ROWS))
    starts = np.concatenate([[0], np.cumsum(degrees)])
    keys, values = rng.integers(0, COLUMNS, starts[-1]), rng.standard_normal(starts[-1]).astype(np.float32)
    given = {start: starts, column: keys, value: values, total: 1, hits: 0, best: -1, owner: -1}
    bindings = {store: lm.allocate(given.get(store)) for store in (*given, length, large, sums)}
    schedule = {("scatter", "total"): {"strategy": "logged"}, ("scatter", "best"): {"strategy": "logged"}}
    options = {"threads": 3, "schedule": schedule} if backend == "cpu" else {}
    tuning = {} if backend == "reference" else {"tuning": {"chunk": 4, "grain": 1}}
    prepared = lm.prepare(lm.sequence(scatter, by_key), bindings, backend=backend, **options, **tuning)
    prepared.run()

    forward, backward = np.ones(COLUMNS, np.float32), np.zeros(COLUMNS, np.float32)
    np.add.at(forward, keys, values)
    order = np.concatenate([np.arange(low, high)[::-1] for low, high in zip(starts, starts[1:], strict=False)])
    np.add.at(backward, keys[order], values[order])
    assert prepared.numpy(total).tobytes() == forward.tobytes()
    assert prepared.numpy(sums).records["value"].tobytes() == backward.tobytes()
    winners = [np.where(keys == c, np.floor(values), np.inf).argmin() for c in range(COLUMNS)]
    assert prepared.numpy(best).tolist() == winners
    assert prepared.numpy(hits).tolist() == np.bincount(keys).tolist()
    assert prepared.numpy(owner).tolist() == np.repeat(np.arange(ROWS), degrees).tolist()
    assert prepared.numpy(length).tolist() == degrees.tolist()
    assert prepared.numpy(large).records.tolist() == np.flatnonzero(values > 1).tolist()

    keys[starts[230] + 400] = COLUMNS
    prepared.set(column, keys)
    with pytest.raises(lm.LocalMathError, match="out_of_range") as caught:
        prepared.run()
    assert caught.value.item == 230 and prepared.numpy(total).tobytes() == forward.tobytes()


def test_a_float_saturates_in_a_while_as_it_does_outside(run):
    values = [-0.9, 2.9, -(2.0**31) - 5, 2.0**40, 1e30, -np.inf, np.nan]
    real, inside, outside = (lm.Field(lm.Space(len(values)), dtype) for dtype in (np.float64, *[(np.int64, 2)] * 2))

    @lm.law(real.space)
    def truncate(i):
        x, pair = -real[i], np.zeros(2, np.int64)
        for _ in range(int(abs(real[0]) + 1)):
            x = -x
            pair = np.array([np.int32(x), np.int64(x)])
        inside[i], outside[i] = pair, np.array([np.int32(real[i]), np.int64(real[i])])

    got = run(truncate, {real: values, inside: None, outside: None})
    assert got(inside).tolist() == got(outside).tolist() and got(inside)[3].tolist() == [2**31 - 1, 2**40]


items = lm.Space(64)
stride, steps = lm.Field(items, np.int64, name="stride"), lm.Field(items, np.int64, name="steps")
tally = lm.Field(lm.Space(4), np.float64, name="tally")


def count_down(i):
    """A stride of 0 never ends. A negative one fails, and would not end either."""
    left, count = 12, 0
    assert stride[i] >= 0, "a stride is negative"
    while left > 0:
        left -= max(stride[i], 0)
        count += 1
        tally[count % 4] += 0.5
    steps[i] = count


def counting(backend, ordered=False):
    decorator = lm.ordered(items, state={steps: steps, tally: tally}) if ordered else lm.law(items)
    options = {"threads": 2, "tuning": {"grain": 1}} if backend == "cpu" else {}
    options |= {"schedule": {("count_down", "tally"): {"strategy": "logged"}}} if options and not ordered else {}
    bindings = {stride: lm.allocate(1), steps: lm.allocate(-1), tally: lm.allocate(0)}
    return lm.prepare(decorator(count_down), bindings, backend=backend, **options)


def strides(**special):
    values = np.ones(64, np.int64)
    for item, number in special.items():
        values[int(item[1:])] = number
    return values


def assert_unchanged_and_usable(prepared):
    assert (prepared.numpy(steps) == -1).all() and not prepared.numpy(tally).any()
    prepared.set(stride, 4)
    prepared.run()
    assert (prepared.numpy(steps) == 3).all() and prepared.numpy(tally).tolist() == [0, 32, 32, 32]


@pytest.mark.parametrize("ordered", [False, True], ids=["parallel", "ordered"])
def test_an_endless_loop_hides_no_failure_and_can_be_interrupted(backend, ordered, fails):
    prepared = counting(backend, ordered)
    is_reversed = backend == "cuda-emulated" and os.environ.get("LOCALMATH_CUDA_ORDER") == "reverse"
    for values in (strides(_20=-1), strides(_3=-1, _4=0, _20=0, _60=0))[: 2 - is_reversed]:
        prepared.set(stride, values)
        with fails("assertion") as caught:
            prepared.run()
        assert caught.value.item == values.argmin()
    for values in (strides(_0=0), strides(_20=0, _21=-1)) if "cuda" not in backend else ():
        prepared.set(stride, values)
        threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            prepared.run()
    assert_unchanged_and_usable(prepared)
