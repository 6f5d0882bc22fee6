from typing import NamedTuple

import numpy as np
import pytest

import localmath as lm

ITEMS, BINS, ONE = lm.Space(5), lm.Space(3), lm.Space(1)
key, value, out = lm.Field(ITEMS, np.int32), lm.Field(ITEMS, np.int32), lm.Field(BINS, np.int32)


class Span(NamedTuple):
    low: np.int16
    high: np.float64


def test_unique_keeps_what_is_not_written(run):
    @lm.law(ITEMS)
    def place(i):
        if key[i] >= 0:
            out[key[i]] = i

    assert run(place, {key: [-1, 2, -1, -1, 0], out: 8})(out).tolist() == [4, 8, 1]


def test_an_item_may_replace_only_its_own_write(run, fails_at):
    @lm.law(ITEMS)
    def twice(i):
        value[i] = 1
        if i % 2:
            value[i] = 2

    @lm.law(ITEMS)
    def twice_by_key(i):
        value[i] = 1
        if i == 3:
            value[key[i]] = 2

    assert run(twice, {value: 0})(value).tolist() == [1, 2, 1, 2, 1]
    with fails_at("conflict", 3, "= 2"):
        run(twice_by_key, {key: 3, value: 0})
    with fails_at("conflict", 4, "= 1"):
        run(twice_by_key, {key: 4, value: 0})


def test_total_and_fill(run, fails_at):
    @lm.law(ITEMS)
    def cover(i):
        if key[i] >= 0:
            out[key[i]] = lm.unique(i, total=True)

    @lm.law(ITEMS)
    def fill(i):
        if key[i] >= 0:
            out[key[i]] = lm.unique(i, onempty=-7)

    assert run(cover, {key: [1, -1, 2, -1, 0], out: 8})(out).tolist() == [4, 0, 2]
    assert run(fill, {key: [-1, -1, -1, 0, -1], out: 8})(out).tolist() == [3, -7, -7]
    with fails_at("coverage", 1, "total=True"):
        run(cover, {key: [-1, -1, -1, 0, -1], out: 8})


def test_compound_assignments_fold_onto_the_existing_value(run):
    product, either, both, odd = (lm.Field(BINS, np.int32) for _ in range(4))

    @lm.law(ITEMS)
    def fold(i):
        out[key[i]] -= value[i]
        product[key[i]] *= value[i]
        either[key[i]] |= value[i]
        both[key[i]] &= value[i]
        odd[key[i]] ^= value[i]

    fields = out, product, either, both, odd
    got = run(fold, {key: [0, 2, 0, 2, 2], value: [3, 5, 6, 12, 4]} | dict.fromkeys(fields, 7))
    assert [got(f).tolist() for f in fields] == [[-2, 7, -14], [126, 7, 1680], [7, 7, 15], [2, 7, 4], [2, 7, 10]]


def test_floats_are_added_in_canonical_order(run):
    x, total = lm.Field(ITEMS, np.float32), lm.Field(BINS, np.float32)

    @lm.law(ITEMS)
    def add(i):
        total[key[i]] += x[i]

    got = run(add, {key: [1, 1, 0, 1, 1], x: [2**24, 1, -0.0, 1, -(2**24)], total: -0.0})
    assert repr(got(total).tolist()) == "[-0.0, 0.0, -0.0]"


def test_a_seed_starts_every_destination_of_a_fold_of_records(run):
    spans = lm.Field(BINS, Span)

    def widen(total, span):
        return Span(min(total.low, span.low), max(total.high, span.high))

    @lm.law(ITEMS)
    def enclose(i):
        spans[key[i]] = lm.reduce(Span(value[i], value[i] / 2), op=widen, seed=Span(99, -99.0))

    got = run(enclose, {key: [2, 0, 2, 2, 0], value: [4, -3, 9, 1, -5], spans: None})
    assert got(spans).tolist() == [(-5, -1.5), (99, -99.0), (1, 4.5)]


def test_the_shape_of_the_tree(run):
    items = lm.Space(2100)
    digit, number = lm.Field(items, np.int64), lm.Field(ONE, np.int64)

    def join(left, right):
        shift = 10 if right < 10 else 100 if right < 100 else 10_000 if right < 10_000 else 1_000_000
        return left * shift + right

    @lm.law(items)
    def spell(i):
        if digit[i]:
            number[0] = lm.reduce(digit[i], op=join, seed=9, order="tree")

    digits = np.zeros(items.size, np.int64)
    digits[[0, 1, 512, 513, 1030, 2099]] = 1, 2, 3, 4, 5, 6
    # Halves pair 0 with 512 and 1 with 513; then the third block meets the first before the second does.
    assert run(spell, {digit: digits, number: 0})(number).tolist() == [9_1324_6_5]
    assert run(spell, {digit: 0, number: 0})(number).tolist() == [9]


def test_a_relaxed_maximum(run):
    @lm.law(ITEMS)
    def highest(i):
        out[key[i]] = lm.reduce(value[i], op=max, order="relaxed")

    assert run(highest, {key: [0, 2, 0, 2, 2], value: [-3, 5, -6, 12, 4], out: -4})(out).tolist() == [-3, -4, 12]


@pytest.mark.parametrize(("sense", "winners"), [("min", [2, 8, 3]), ("max", [1, 8, 3])])
def test_resolve_compares_tuples_of_scores(run, sense, winners):
    coarse = lm.Field(ITEMS, np.uint64)

    @lm.law(ITEMS)
    def choose(i):
        out[key[i]] = lm.resolve(score=(coarse[i], value[i]), payload=i, sense=sense)

    values = {key: [0, 0, 0, 2, 2], coarse: np.array([1, 2**63, 1, 5, 5], np.uint64), value: [4, 0, -4, 6, 6], out: 8}
    assert run(choose, values)(out).tolist() == winners


def test_the_lowest_tie_wins_in_either_sense(run, fails_at):
    score = lm.Field(ITEMS, np.float64)

    @lm.law(ITEMS)
    def choose(i):
        out[1] = lm.resolve(score=score[i], tie=value[i], payload=i, sense="max", bounds=(-5, 5), onempty=-1)

    values = {value: [0, 3, 2, 2, 1], out: 8}
    assert run(choose, values | {score: [-5, 0.0, -0.0, 0.0, -1]})(out).tolist() == [-1, 2, -1]
    for scores in ([0, 0, 5.5, np.nan, 0], [0, 0, np.nan, -6, 0]):
        with fails_at("invalid_score", 2, "lm.resolve"):
            run(choose, values | {score: scores})


def test_every_port_reads_the_snapshot(run):
    kept = lm.Collection(np.int32, capacity=5)

    @lm.law(ITEMS)
    def mixed(i):
        k, v = key[i], value[4 - i]
        value[i] = k
        key[k] += v
        out[k] = lm.resolve(score=v, payload=i)
        kept.append(v)

    got = run(mixed, {key: [2, 0, 2, 1, 0], value: [10, 20, 30, 40, 50], out: 8, kept: None})
    assert (got(value).tolist(), got(key).tolist()) == ([2, 0, 2, 1, 0], [52, 20, 82, 1, 0])
    assert (got(out).tolist(), got(kept).records.tolist()) == ([4, 3, 2], [50, 40, 30, 20, 10])


@pytest.mark.parametrize("reduces", [False, True])
def test_a_fill_or_seed_does_not_reach_the_reads_of_its_own_stage(run, reduces):
    line = lm.Space(5)
    level = lm.Field(line, np.int32)

    @lm.law(lm.interior(line, 1))
    def double(i):
        level[i] = lm.reduce(2 * level[i], seed=100) if reduces else lm.unique(2 * level[i], onempty=100)

    inside = [104, 106, 108] if reduces else [4, 6, 8]
    assert run(double, {level: [1, 2, 3, 4, 5]})(level).tolist() == [100, *inside, 100]
