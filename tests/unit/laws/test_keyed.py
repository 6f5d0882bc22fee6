"""Keyed collections, against the loop over a dict."""

import collections
import pickle
from typing import NamedTuple

import numpy as np
import pytest

import localmath as lm

f32, i32 = np.float32, np.int32
ITEMS = lm.Space(6)
key, mass = lm.Field(ITEMS, i32), lm.Field(ITEMS, f32)


class Tally(NamedTuple):
    hits: i32
    momentum: np.dtype((f32, 2))


def table(prepared, collection):
    records = prepared.numpy(collection).records
    keys = [tuple(k) if isinstance(k, list) else k for k in records["key"].tolist()]
    return list(zip(keys, records["value"].tolist(), strict=True))


def in_windows(backend):
    return {} if backend == "reference" else {"tuning": {"chunk": 1, "grain": 1}}


def test_folds_go_on_in_order_and_a_failure_changes_nothing(prepare, fails_at):
    voxels, seen = lm.KeyedCollection(i32, f32, capacity=4), lm.Field(ITEMS, (f32, 3))

    @lm.law(ITEMS)
    def deposit(i):
        seen[i] = (voxels.get(key[i], -1), key[i] + 1 in voxels, voxels.find(np.int64(key[i]) + 2**32))
        assert mass[i] < 1e9
        if mass[i] > 0:
            voxels[key[i]] += mass[i]
        else:
            voxels[key[i]] -= -mass[i]

    given = {key: [7, -5, 7, 7, 7, 8], mass: [1e8, 2, 1, -1e8, 1, -0.0], seen: 0, voxels: {9: 4, -5: 0.5}}
    prepared = prepare(deposit, given)
    prepared.run()
    expected, before = [(-5, 2.5), (7, 1), (8, 0), (9, 4)], prepared.numpy(seen).tolist()
    assert table(prepared, voxels) == expected and not np.signbit(prepared.numpy(voxels).records["value"]).any()
    assert before == [[-1, 0, -1], [0.5, 0, -1], *[[-1, 0, -1]] * 3, [-1, 1, -1]]
    prepared.set(key, [7, 7, 7, 7, 7, 0])
    with fails_at("overflow", None, "voxels[key[i]] +="):
        prepared.run()
    prepared.set(mass, [1, 1, 1e9, 1, 1, 1])
    with fails_at("assertion", 2, "assert"):
        prepared.run()
    assert table(prepared, voxels) == expected and prepared.numpy(seen).tolist() == before


def test_records_arrays_and_floats_as_keys_and_values_at_any_size(prepare):
    n = lm.Extent("n")
    x, sums = lm.Field(lm.Space(n), (f32, 3)), lm.Field(lm.Space(1), i32)
    voxels, highest = lm.KeyedCollection((i32, 3), Tally, n), lm.KeyedCollection((f32, bool), f32, n + 1)

    @lm.law(x.space)
    def deposit(p):
        if x[p][0] == x[p][0]:
            i, j, k = np.floor(x[p]).astype(i32)
            voxels[i, j, k] += Tally(1, x[p][:2])
        highest[x[p][0], x[p][1] > 0] = lm.reduce(x[p][2], op=lambda a, b: a if a > b else b)

    @lm.law(voxels)
    def count(k):
        sums[0] += voxels[voxels.records[k].key].hits

    law = pickle.loads(pickle.dumps(lm.parse(lm.sequence(deposit, count).to_mlir())))
    points = [[-0.0, 1, -2], [np.nan, 1, -1], [0, 1.5, -1.5], [-np.nan, 2, -3], [-1, 0, 5], [0.5, 1, -3]]
    for rows in (np.zeros((0, 3)), points):
        x, sums, voxels, highest = (law.descriptors[name] for name in ("x", "sums", "voxels", "highest"))
        prepared = prepare(law, {x: rows, sums: 0, voxels: None, highest: None})
        prepared.run()
    records = prepared.numpy(voxels).records
    assert records["key"].tolist() == [[-1, 0, 5], [0, 1, -3], [0, 1, -2]] and prepared.numpy(sums).tolist() == [4]
    assert records["value"]["momentum"].tolist() == [[-1, 0], [0.5, 1], [0, 2.5]]
    expected = [((-1, False), 5), ((0, True), -1.5), ((0.5, True), -3), ((np.nan, True), -1)]
    assert prepared.numpy(highest).records.tobytes() == np.array(expected, highest.dtype).tobytes()


@pytest.mark.parametrize("seed", [lm.EXISTING, pytest.param(1, marks=pytest.mark.long)])
def test_many_writes_go_in_windows_and_dropped_keys_take_no_room(prepare, backend, fails, seed):
    cells, kept = lm.Space((2, 3)), lm.Parameter("kept", i32)
    net, gone = lm.KeyedCollection(np.int16, np.int64, capacity=5), 0 if seed is lm.EXISTING else seed

    @lm.law(cells)
    def cancel(i, j):
        k = 0
        while k < 45 * j:
            if k % kept or i == 0:
                net[k * 7 % 101] = lm.reduce((k + j) * (1 - 2 * i), seed=seed, drop=gone)
            k += 1

    prepared = prepare(cancel, {net: {3: 0, 200: 6}}, **in_windows(backend))
    prepared.run(kept=25)
    expected = collections.defaultdict(lambda: gone, {200: 6} if seed is lm.EXISTING else {})
    for j in range(3):
        for k in range(0, 45 * j, 25):
            expected[k * 7 % 101] += k + j
    assert table(prepared, net) == sorted(expected.items())
    with fails("overflow"):
        prepared.run(kept=10)
    assert table(prepared, net) == sorted(expected.items())


def run_once(law, values):
    prepared = lm.prepare(law, {store: lm.allocate(value) for store, value in values.items()}, backend="reference")
    prepared.run()
    return prepared


def test_the_explicit_form_and_plain_assignment():
    sums, last = lm.KeyedCollection(i32, i32, 6), lm.KeyedCollection(i32, i32, 6)

    def evaluate(i, reads, parameters):
        return {"sums": lm.Emit(reads["last"].get(key[i], 0), key=key[i], when=reads["last"].find(key[i]) >= 0)}

    @lm.law(ITEMS)
    def note(i):
        last[key[i]] = i

    publications = {"sums": lm.Publication(sums, lm.Reduce(drop=2))}
    add = lm.Law(lm.Stage(ITEMS, {"last": lm.CollectionAccess(last)}, publications, evaluate))
    prepared = run_once(lm.sequence(note, add), {key: [4, 1, 9, 4, 1, 4], sums: None, last: None})
    assert table(prepared, last) == [(1, 4), (4, 5), (9, 2)] and table(prepared, sums) == [(1, 8), (4, 15)]


def test_part_of_a_value_takes_a_sum():
    tallies = lm.KeyedCollection(i32, Tally, 3)

    @lm.law(ITEMS)
    def note(i):
        tallies[key[i]].hits += 1
        tallies[key[i]].momentum[i % 2] -= mass[i]

    prepared = run_once(note, {key: [4, 1, 4, 4, 1, 4], mass: [1, 2, 4, 8, 16, 32], tallies: {1: (10, (0, 0.5))}})
    values = prepared.numpy(tallies).records["value"]
    assert values["hits"].tolist() == [12, 4] and values["momentum"].tolist() == [[-16, -1.5], [-5, -40]]


def test_a_key_that_is_missing_too_wide_or_given_twice(fails, fails_at):
    small = lm.KeyedCollection(np.uint8, f32, 3)

    @lm.law(ITEMS)
    def read(i):
        mass[i] = small[key[i]]

    @lm.law(ITEMS)
    def write(i):
        small[key[i]] += 1

    with fails_at("out_of_range", 4, "small[key[i]]"):
        run_once(read, {key: [1, 1, 2, 2, 257, 1], mass: 0, small: [(2, 0), (1, 0)]})
    with fails_at("out_of_range", 1, "small[key[i]]"):
        run_once(write, {key: [255, -1, 0, 0, 0, 0], small: None})
    with fails("storage", "twice"):
        run_once(write, {key: 0, small: [(2, 0), (1, 0), (2, 1)]})


def test_refusals(fails):
    counts = lm.KeyedCollection(i32, i32, 6)

    def counting(i):
        counts[key[i]] = counts.get(key[i], 1) + 1

    def best(i):
        counts[key[i]] = lm.resolve(score=mass[i], payload=i)

    def appending(i):
        counts.append((i, i))

    def dropping(i):
        mass[0] = lm.reduce(mass[i], drop=0)

    def by_float(i):
        counts[mass[i]] += 1

    refused = {counting: "read_after_write", best: "mixed_laws", appending: "type", dropping: "type", by_float: "type"}
    for body, contract in refused.items():
        with fails(contract):
            lm.law(ITEMS)(body)
