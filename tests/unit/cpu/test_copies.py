"""Folds that go through copies a batch at a time, and make their stage's checks on the way, against the reference."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import localmath as lm

ITEMS, PLACES = lm.Space((30, 41)), lm.Space(37)
WAYS = [(1, 1 << 25), (3, 1 << 25), (2, 64)]
"""Threads, and a cache that the copies fit or do not."""


class Hit(NamedTuple):
    row: np.int16
    weight: np.float64


def outcome(law, values, output, **options):
    prepared = lm.prepare(law, {field: value.copy() for field, value in values.items()}, **options)
    try:
        prepared.run()
        failure = None
    except lm.LocalMathError as error:
        failure = error.contract, error.item, str(error.actual), error.origin.line
    return prepared, failure, prepared.numpy(output)


def agreed(law, values, output, strategy, ways=WAYS):
    """Gives the failure, if any."""
    _, failure, expected = outcome(law, values, output, backend="reference")
    for threads, cache in ways:
        tuning = {"grain": 1, "chunk": 128, "cache": cache}
        prepared, actual_failure, actual = outcome(law, values, output, threads=threads, tuning=tuning)
        (port,) = lm.compilation_report(prepared)["schedule"][0]["ports"]
        assert (port["strategy"], port["checks"], actual_failure) == (strategy, True, failure)
        assert_array_equal(actual, expected)
    return failure


def extremes(dtype):
    if dtype is np.bool_:
        return [False, True]
    if np.dtype(dtype).kind == "f":
        return [-np.inf, -0.0, 0.0, 1, np.nextafter(dtype(1), dtype(2)), np.inf]
    return [np.iinfo(dtype).min, 1, np.iinfo(dtype).max]


def on_items(**arrays):
    return {lm.Field(ITEMS, array.dtype, name=name): array.reshape(ITEMS.shape) for name, array in arrays.items()}


@pytest.mark.parametrize(
    ("dtype", "sense"),
    [
        pytest.param(dtype, sense, marks=[pytest.mark.long] * ((k + (sense == "max")) % 2))
        for k, dtype in enumerate([np.float32, np.float64, np.int32, np.uint32, np.uint8])
        for sense in ("min", "max")
    ],
)
def test_a_numbered_cell_breaks_ties_as_the_keys_do(dtype, sense):
    rng = np.random.default_rng(1)
    scores = rng.choice(np.array(extremes(dtype), dtype), ITEMS.size)
    places = np.where(np.arange(ITEMS.size) < 700, rng.integers(30, size=ITEMS.size), 31)
    for rank, score in enumerate(extremes(dtype)):  # alone in a place, where it meets the empty cell
        scores[rank], places[rank] = score, 32 + rank % 4
    values = on_items(place=places, score=scores, tie=rng.integers(-2, 2, ITEMS.size))
    (place, score, tie), best = values, lm.Field(PLACES, np.int64)

    @lm.law(ITEMS)
    def choose(i, j):
        best[place[i, j]] = lm.resolve(score[i, j], 100 * i + j, tie[i, j], sense, onempty=-1)

    assert agreed(choose, values | {best: np.zeros(PLACES.size, np.int64)}, best, "winners") is None


@pytest.mark.parametrize("has_tie", [False, True])
def test_the_winner_among_an_items_own_writes_reads_its_destination_as_it_was(has_tie):
    rng = np.random.default_rng(2)
    place, score = rng.integers(33, size=ITEMS.size), rng.integers(3, size=ITEMS.size).astype(np.float32)
    values = on_items(place=place, score=score, chosen=rng.random(ITEMS.size) < 0.7)
    (place, score, chosen), best = values, lm.Field(PLACES, Hit)

    @lm.law(lm.interior(ITEMS, 1), mask=chosen)
    def choose(i, j):
        tie, before = np.uint32(i % 2) if has_tie else None, best[36 - place[i, j]].weight
        if j % 3:
            best[place[i, j]] = lm.resolve(score[i, j], Hit(np.int16(i), before + 0.5), tie)
        best[place[i, j - 1]] = lm.resolve(score[i, j], Hit(np.int16(-i), before), tie)
        best[place[i, j]] = lm.resolve(score[i - 1, j], Hit(np.int16(j), -before), tie)

    start = np.array([(k, k) for k in range(PLACES.size)], best.dtype)
    assert agreed(choose, values | {best: start}, best, "winners") is None


@pytest.mark.parametrize(
    ("name", "bad", "contract"),
    [("place", 2**31 - 1, "out_of_range"), ("place", -1, "out_of_range"), ("score", np.nan, "invalid_score")],
)
def test_the_first_failure_of_a_batch_is_reported_and_nothing_changes(name, bad, contract):
    arrays = {"place": np.arange(ITEMS.size, dtype=np.int32) % 37, "score": np.ones(ITEMS.size, np.float32)}
    arrays[name][[703, 704, 1229]] = bad
    values, best, rank = on_items(**arrays), lm.Field(PLACES, np.int64), lm.Field(PLACES, np.int32)
    place, score = values

    @lm.law(ITEMS)
    def choose(i, j):
        best[place[i, j]] = lm.resolve(score[i, j], i, rank[place[i, j]], onempty=0)

    values |= {best: np.full(PLACES.size, 7), rank: np.zeros(PLACES.size, np.int32)}
    assert agreed(choose, values, best, "winners")[:2] == (contract, 703)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("bad", [None, 36.0, 0.99, np.nan, 2.0**31, -(2.0**31), 2.0**32 + 2**10, -np.inf])
def test_writes_around_a_place_fit_the_margins_or_fail(dtype, bad):
    rng = np.random.default_rng(3)
    positions = rng.uniform(1, 35.9, ITEMS.size).astype(dtype)
    positions[200:500] = 12.5  # on both sides of an owner's end
    if bad is not None:
        positions[[900, 1100]] = bad
    values, density = on_items(x=positions), lm.Field(PLACES, dtype)
    (x,) = values

    @lm.law(ITEMS)
    def spread(i, j):
        cell, before = np.int32(x[i, j]), density[12]
        for step in (0, -1, 1):
            density[cell + step] += x[i, j] - dtype(cell) + before * dtype(step)

    start = rng.random(PLACES.size).astype(dtype)
    failure = agreed(spread, values | {density: start}, density, "sift-copies", [(3, 1 << 25), (2, 64)])
    assert failure is None if bad is None else failure[:2] == ("out_of_range", 900)
