import numpy as np
import pytest

import localmath as lm
from localmath.dialects import law as ops
from localmath.dialects.facts import fact


@pytest.fixture
def link():
    return lm.FixedRelation(lm.Space((2, 2)), lm.Space(3), 1, name="link")


@pytest.mark.parametrize("shape", [(4,), (4, 1), (2, 2), (2, 2, 1)])
def test_a_table_is_copied_whatever_its_shape_and_type(scatter, link, backend, shape):
    law, total = scatter(link)
    table = np.array([2, 0, -1, 2], ">i8").reshape(shape)
    prepared = lm.prepare(law, {link: table, total: lm.allocate()}, backend)
    table[...] = 99
    prepared.run()
    assert prepared.numpy(total).tolist() == [2, 0, 5] and prepared.numpy(link).tolist() == [[2], [0], [-1], [2]]


@pytest.mark.parametrize("endpoint", [3, -2, 2**32, 2**64 - 1])
def test_a_bad_endpoint_is_refused_at_prepare(scatter, link, prepare, fails, endpoint):
    law, total = scatter(link)
    with fails("out_of_range") as caught:
        prepare(law, {link: np.array([0, 0, endpoint, 0], np.uint64 if endpoint > 2**63 else np.int64), total: None})
    assert caught.value.item == 2


def test_unfit_tables_are_refused(scatter, link, fails):
    law, total = scatter(link)
    table, generation = np.zeros(4, np.int32), np.zeros(1, np.uint64)
    for bad in (
        np.zeros(4),
        np.zeros((4, 2), int),
        {"counts": table},
        {"endpoints": table, "active": table},
        {"endpoints": table, "counts": table[:3]},
        lm.allocate(),
        lm.temporary(),
        lm.MutableRelationStorage([0, 0, 0, 0], generation),
        lm.MutableRelationStorage(table.astype(">i4"), generation),
        lm.MutableRelationStorage(np.zeros((2, 3), int)[:, :2], generation),
        lm.MutableRelationStorage(table, np.zeros(1, np.int64)),
        lm.MutableRelationStorage(table, generation, slot=1),
        lm.MutableRelationStorage(table, generation, slot=-1),
    ):
        with fails("storage", "link"):
            lm.bind(law, {link: bad, total: lm.allocate()})


def test_a_mutable_table_may_not_be_written_by_the_law(scatter, fails):
    link = lm.FixedRelation(lm.Space(3), lm.Space(3), 1)
    law, total = scatter(link)
    table = np.zeros(3, np.int32)
    with fails("alias"):
        lm.bind(law, {link: lm.MutableRelationStorage(table, np.zeros(1, np.uint64)), total: table})


def test_edits_count_once_the_generation_changes(scatter, link, prepare, fails):
    law, total = scatter(link)
    table, generation = np.zeros((2, 4), np.int16)[:, ::2], np.zeros(2, np.uint64)
    prepared = prepare(law, {link: lm.MutableRelationStorage(table, generation, slot=1), total: None})
    prepared.run()
    table[1, 1], generation[0] = 7, 1
    prepared.run()
    assert prepared.numpy(total).tolist() == [10, 0, 0]
    generation[1] += 1
    with fails("out_of_range"):
        prepared.run()
    prepared.set(link, [0, 1, 1, 2])
    prepared.run()
    assert prepared.numpy(total).tolist() == [1, 5, 4] and generation.tolist() == [1, 2]


def test_a_mutable_relation_can_be_owned(scatter, link, prepare):
    law, total = scatter(link)
    prepared = prepare(law, {link: lm.MutableRelationStorage(lm.allocate([0] * 4), lm.allocate([0])), total: None})
    prepared.run()
    prepared.set(link, [1, 1, 1, 2])
    prepared.run()
    assert prepared.numpy(total).tolist() == [0, 6, 4]


def test_an_immutable_table_is_replaced_only_by_a_valid_one(scatter, link, prepare, fails):
    law, total = scatter(link)
    prepared = prepare(law, {link: {"endpoints": [0] * 4, "counts": [1] * 4}, total: None})
    prepared.set(link, {"endpoints": [1, 2, 2, 9], "counts": [1, 1, 1, 0]})
    with fails("out_of_range"):
        prepared.set(link, {"endpoints": [1, 2, 2, 9], "counts": [1] * 4})
    with fails("storage"):
        prepared.set(link, [0] * 4)
    prepared.run()
    assert prepared.numpy(total).tolist() == [0, 1, 5] and prepared.numpy(link)["counts"].tolist() == [1, 1, 1, 0]


def test_a_ghost_table_has_the_shape_of_the_padded_box(run):
    cells, ghosts = lm.Space((1, 2)), lm.Space(2)
    sides = lm.AffineRelation(cells, cells, [(0, -1), (0, 1)])
    around = lm.BoundaryRelation(sides, lm.GhostBoundary((0, 1), (0, 1), ghosts))
    u, rim, out = lm.Field(cells, np.int32), lm.Field(ghosts, np.int32), lm.Field(cells, np.int32)

    @lm.law(cells)
    def add(i):
        out[i] = sum(u[around(i), rim])

    assert run(add, {around: [[1, -1, -1, 0]], u: [[1, 2]], rim: [10, 20], out: None})(out).tolist() == [[22, 11]]


def test_coherence_is_guessed_from_the_table(scatter):
    link = lm.FixedRelation(lm.Space(10_000), lm.Space(10_000), 1, name="link")
    law, total = scatter(link)
    tables = np.arange(10_000), np.random.default_rng(0).permutation(10_000)
    modules = [lm.bind(law, {link: table, total: lm.allocate()}).module for table in tables]
    assert [fact(ops.declarations(module)["link"], "storage")["coherent"] for module in modules] == [True, False]


def test_a_mutable_relation_reports_what_was_validated(backend, fails):
    items, bins = lm.Space(3), lm.Space(2)
    owner, members = lm.FixedRelation(items, bins, degree=1), lm.Field(bins, np.int32)

    @lm.law(items)
    def count(i):
        members[owner(i)] = lm.reduce(1, seed=0)

    table, generation = np.array([0, 0, 7]), np.array([9, 0], np.uint64)
    storage = lm.MutableRelationStorage(table, generation, slot=1)
    prepared = lm.prepare(count, {owner: storage, members: lm.allocate(0)}, backend)

    def report():
        found = prepared.validation(owner)
        assert (storage.status, storage.validated_generation) == (found.status, found.validated)
        return found.status, found.generation, found.validated, found.count

    assert report() == ("unchecked", 0, None, 0)
    with fails("out_of_range"):
        prepared.run()
    assert report() == ("invalid", 0, None, 0)
    table[2], generation[1] = 1, 2**64 - 1
    assert report() == ("unchecked", 2**64 - 1, None, 0)
    prepared.run()
    table[2] = 7  # the generation is the same, so nobody looks
    prepared.run()
    assert report() == ("valid", 2**64 - 1, 2**64 - 1, 1) and prepared.numpy(members).tolist() == [2, 1]
    generation[1] = 4
    with fails("out_of_range"):
        prepared.run()
    assert report() == ("invalid", 4, 2**64 - 1, 1)
    prepared.set(owner, [1, 1, 1])
    prepared.run()
    assert report() == ("valid", 5, 5, 2)
    with fails("storage", "not a mutable relation"):
        prepared.validation(members)
