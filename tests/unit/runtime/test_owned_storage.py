import dataclasses

import numpy as np
import pytest

import localmath as lm


@pytest.fixture
def allocated(copier):
    def allocated(values, dtype, shape=2):
        law, source, target = copier(shape, dtype)
        return lm.prepare(law, {source: lm.allocate(values), target: lm.allocate()}, "reference").numpy(source)

    return allocated


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        (7, np.int8, [7, 7]),
        ([2**64 - 1, 1], np.uint64, [2**64 - 1, 1]),
        (np.array([1.0, -2.0]), np.int32, [1, -2]),
        (np.array([1, 2], ">i4"), np.float32, [1, 2]),
        ([0, 1], np.bool_, [False, True]),
        ([1e300, 2**70], np.float32, [np.inf, 2.0**70]),
        (range(2), np.uint8, [0, 1]),
        ([1, 2, 3], (np.int8, 3), [[1, 2, 3]] * 2),
    ],
)
def test_values_are_converted(allocated, values, dtype, expected):
    assert allocated(values, dtype).tolist() == expected


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1, 256], np.uint8),
        (-1, np.uint64),
        (2**63, np.int64),
        (np.array([0, 2.0**63]), np.int64),
        ([2**64 - 1, -1], np.uint64),
        ([0.5, 1], np.int32),
        (np.nan, np.int32),
        (np.array([0, np.inf]), np.int32),
        (2, np.bool_),
        (10**400, np.float64),
        (1j, np.float64),
        ("1", np.float64),
        ([1, None], np.float64),
        ([1, [2]], np.float64),
        ([1, 2, 3], np.float64),
        ([1], np.float64),
        ([1, 2], (np.float64, 2)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_values_that_do_not_fit_are_refused(allocated, fails, values, dtype):
    with fails("storage", "source"):
        allocated(values, dtype)


def test_records_take_every_form(allocated, particle, fails):
    one = particle(1, np.array([2.0, 3.0]))
    structured = np.array([((2, 3), 1)] * 2, [("velocity", "f4", 2), ("label", "i8")])
    for values in ([one, one], [(1, (2, 3))] * 2, structured, {"label": [1, 1], "velocity": [[2, 3]] * 2}):
        records = allocated(values, particle)
        assert records["label"].tolist() == [1, 1] and records["velocity"].tolist() == [[2, 3]] * 2
    assert allocated(one, particle, 3)["velocity"].tolist() == [[2, 3]] * 3
    for bad in ({"label": 1}, [(70000, (2, 3))] * 2, np.zeros(2), [(1, 2, 3)] * 2):
        with fails("storage"):
            allocated(bad, particle)


def test_the_view_is_the_storage(copier, particle):
    law, source, target = copier(3, particle)
    prepared = lm.prepare(law, {source: lm.allocate(0), target: lm.allocate()})
    assert prepared[source] is prepared[source]
    prepared[source]["velocity"][1] = 4, 5
    prepared.run()
    assert prepared[target]["velocity"].tolist() == [[0, 0], [4, 5], [0, 0]]


def test_set_and_numpy_copy(copier, prepare, fails):
    law, source, target = copier(3, (np.float32, 2))
    values = np.ones((3, 2))
    prepared = prepare(law, {source: values, target: None})
    values[0] = 9
    prepared.run()
    first = prepared.numpy(target)
    prepared.set(source, [[1, 2], [3, 4], [5, 6]])
    with fails("storage"):
        prepared.set(source, np.zeros(4))
    prepared.run()
    assert first.tolist() == [[1, 1]] * 3 and prepared.numpy(target).tolist() == [[1, 2], [3, 4], [5, 6]]


def test_unused_storage_is_kept_and_temporaries_are_not(copier, prepare, fails):
    law, source, target = copier()
    namesake, spare = lm.Field(lm.Space(2), np.int8, name="source"), lm.Collection(np.int8, 3)
    prepared = prepare(law, {source: 1, target: lm.temporary(), namesake: None, spare: None})
    prepared.set(namesake, [3, 4])
    prepared.run()
    assert prepared.numpy(namesake).tolist() == [3, 4] and prepared.numpy(source).sum() == 6
    assert prepared.numpy(spare).count == 0
    for look in (prepared.numpy, prepared.__getitem__, lambda field: prepared.set(field, 0)):
        with fails("storage", "temporary"):
            look(target)
        with fails("missing_binding"):
            look(lm.Field(lm.Space(2), np.int8))


def test_a_collection_is_checkpointed_and_restored(prepare, fails):
    items, bins = lm.Space(4), lm.Space(2)
    x, total, place = lm.Field(items, np.int32), lm.Field(bins, np.int32), lm.Field(items, np.int32)
    kept = lm.Collection(np.int32, 3, groups=bins)

    @lm.law(items, gate=lm.Parameter("rebuild", np.bool_))
    def choose(i):
        if x[i] > 0:
            kept.append(x[i], group=x[i] % 2)

    @lm.law(bins)
    def add(b):
        total[b] = sum(lm.bounded(kept[b], maximum=3))

    @lm.law(items)
    def locate(i):
        place[i] = lm.source_position(kept, i)

    law, values = lm.sequence(choose, add, locate), {x: [5, 0, 2, 7], kept: None, total: None, place: None}
    first, second = prepare(law, values), prepare(law, values)
    first.run(rebuild=True)
    saved = first.numpy(kept)
    assert (saved.count, saved.records.tolist(), saved.starts.tolist()) == (3, [2, 5, 7], [0, 1, 3])
    second.run(rebuild=False)
    assert second.numpy(place).tolist() == [-1] * 4

    second.set(kept, saved)
    for change in (
        {"count": 2},
        {"starts": [0, 4, 3]},
        {"starts": [1, 1, 3]},
        {"starts": [0, 1, 2]},
        {"starts": [0, 3]},
        {"starts": None},
        {"source_item": [0]},
        {"count": 4, "records": [1, 2, 3, 4], "starts": [0, 0, 4]},
    ):
        with fails("storage"):
            second.set(kept, dataclasses.replace(saved, **change))
    second.run(rebuild=False)
    assert second.numpy(total).tolist() == [2, 12] and second.numpy(place).tolist() == [1, -1, 0, 2]

    second.set(kept, {"records": [4, 6], "starts": [0, 2, 2], "source_item": [10**12, -5]})
    second.run(rebuild=False)
    assert second.numpy(total).tolist() == [10, 0] and second.numpy(place).tolist() == [-1] * 4


def test_storage_too_large_for_memory_is_refused(copier, fails):
    law, source, target = copier(2**40, (np.float64, 64))
    with fails("memory"):
        lm.prepare(law, {source: lm.allocate(0), target: lm.allocate()}, "reference")


@pytest.mark.parametrize("backend", ["cpu", "cuda-emulated"])
def test_too_much_workspace_is_refused_before_anything_is_allocated(backend, fails):
    cells = lm.Space(2**40)
    u = lm.Field(cells, np.float64)

    @lm.law(lm.periodic(cells))
    def turn(i):
        u[i] = u[i - 1]

    with fails("limit", "workspace") as caught:
        lm.prepare(turn, {u: lm.allocate(0)}, backend)
    assert (caught.value.origin.file, caught.value.origin.label) == (__file__, "turn")
