import numpy as np
import pytest

import localmath as lm

TWO, THREE, FOUR = lm.Space(2), lm.Space(3), lm.Space(4)


def test_identity(lanes):
    assert lanes(lm.IdentityRelation(lm.Space((2, 2)))) == [[0], [1], [2], [3]]


def test_affine_with_an_origin_into_a_larger_space(lanes):
    window = lm.AffineRelation(lm.Space((1, 2)), lm.Space((3, 3)), offsets=((0, 0), (-1, 1)), origin=(2, 1))
    assert lanes(window) == [[7, 5], [8, None]]


def test_fixed_lanes_end_at_the_count_and_skip_holes(lanes):
    table = lm.FixedRelation(THREE, FOUR, degree=3)
    bound = {"endpoints": [[3, -1, 0], [2, 99, 99], [99, 99, 99]], "counts": [3, 1, 0]}
    assert lanes(table, {table: bound}) == [[3, None, 0], [2, None, None], [None, None, None]]


@pytest.mark.parametrize(
    ("bound", "row"),
    [
        ({"endpoints": [[0], [4], [-2]]}, 1),
        ({"endpoints": [[0], [1], [-2]]}, 2),
        ({"endpoints": [[0], [2**32], [1]]}, 1),
        ({"endpoints": [[0], [1], [2]], "counts": [1, 2, 1]}, 1),
        ({"endpoints": [[0], [1], [2]], "counts": [-1, 1, 1]}, 0),
    ],
)
def test_a_bad_table_is_refused_at_prepare(prepare, fails, bound, row):
    table, hits = lm.FixedRelation(THREE, FOUR, degree=1), lm.Field(FOUR, np.int32)

    @lm.law(THREE)
    def hit(i):
        hits[table(i)] += 1

    with fails("out_of_range") as caught:
        prepare(hit, {table: bound, hits: 0})
    assert caught.value.item == row


def test_packed_rows_follow_their_slot(lanes, fails):
    bonds = lm.PackedRelation(THREE, FOUR, degree=1)

    def bank(offset, count):
        tables = {
            "endpoints": np.array([[77], [3], [77], [1]]),
            "active": np.array([True, True, False, True]),
            "offsets": np.array([0, offset]),
            "counts": np.array([3, count]),
        }
        return {bonds: lm.MutableRelationStorage(tables, np.zeros(2, np.uint64), slot=1)}

    assert lanes(bonds, bank(1, 3)) == [[3], [None], [1]]
    assert lanes(bonds, bank(3, 1)) == [[1], [None], [None]]
    with fails("out_of_range") as caught:
        lanes(bonds, bank(3, 2))
    assert caught.value.item == 1


def test_an_inverse_follows_mutable_topology(prepare, fails):
    parent = lm.FixedRelation(THREE, TWO, degree=1)
    children = lm.InverseRelation(parent, degree=2)
    weight, total = lm.Field(THREE, np.int32), lm.Field(TWO, np.int32)

    @lm.law(TWO)
    def add_up(i):
        total[i] = sum(lm.samples(weight[children(i)]))

    table, generation = np.array([[1], [0], [1]], np.int16), np.zeros(1, np.uint64)
    prepared = prepare(add_up, {parent: lm.MutableRelationStorage(table, generation), weight: [1, 10, 100], total: 0})
    prepared.run()
    assert prepared.numpy(total).tolist() == [10, 101]
    table[1], generation[0] = 1, 1
    for _ in range(2):
        with fails("bound_exceeded") as caught:
            prepared.run()
        assert (caught.value.item, prepared.numpy(total).tolist()) == (1, [10, 101])
    table[2], generation[0] = -1, 2
    prepared.run()
    assert prepared.numpy(total).tolist() == [0, 11]


def test_index_keys_are_read_with_their_sign(lanes, fails):
    keys, wide = lm.Field(TWO, (np.uint8, 2)), lm.Space(201)
    values = {keys: [[200, 0], [255, 7]]}
    assert lanes(lm.IndexRelation(keys, wide, optional=True), values) == [[200, 0], [None, 7]]
    with fails("out_of_range") as caught:
        lanes(lm.IndexRelation(keys, wide), values)
    assert caught.value.item == 1


def test_a_mask_hides_a_bad_key(lanes):
    keys, live = lm.Field(THREE, np.int64), lm.Field(THREE, np.bool_)
    masked = lm.MaskedRelation(lm.IndexRelation(keys, TWO), live)
    assert lanes(masked, {keys: [1, 50, 0], live: [True, False, True]}) == [[1], [None], [0]]


def test_selected(lanes):
    choice = lm.Field(THREE, np.int32)
    neighbours = lm.AffineRelation(FOUR, FOUR, offsets=((-1,), (1,)))
    selected = lm.SelectedRelation(neighbours, lm.IndexRelation(choice, FOUR, optional=True))
    assert lanes(selected, {choice: [3, -1, 1]}) == [[2, None], [None, None], [0, 2]]


def test_an_inverse_lists_an_item_once_per_lane(lanes, fails):
    forward = lm.FixedRelation(THREE, FOUR, degree=2)
    table = {forward: [[3, 3], [0, -1], [3, 0]]}
    assert lanes(lm.InverseRelation(forward, 3), table) == [[1, 2, None], [None] * 3, [None] * 3, [0, 0, 2]]
    with fails("bound_exceeded") as caught:
        lanes(lm.InverseRelation(forward, 2), table)
    assert caught.value.item == 3


def test_an_inverse_of_keys_that_the_law_writes(run):
    owner, digits, number = lm.Field(FOUR, np.int32), lm.Field(FOUR, np.int32), lm.Field(TWO, np.int32)
    members = lm.InverseRelation(lm.IndexRelation(owner, TWO), degree=3)

    @lm.law(FOUR)
    def assign(i):
        owner[i] = digits[i] % 2

    @lm.law(TWO)
    def spell(i):
        number[i] = lm.fold(lm.samples(digits[members(i)]), init=0, combine=lambda total, digit: 10 * total + digit)

    assert run(lm.sequence(assign, spell), {owner: 9, digits: [7, 2, 5, 9], number: 0})(number).tolist() == [2, 759]


def test_compose_keeps_repeats_with_the_last_hop_fastest(lanes):
    first, second = lm.FixedRelation(TWO, THREE, degree=2), lm.AffineRelation(THREE, THREE, offsets=((0,), (1,)))
    assert lanes(lm.compose(first, second), {first: [[1, 1], [-1, 2]]}) == [[1, 2, 1, 2], [None, None, 2, None]]


def test_product(lanes):
    rows = lm.BoundaryRelation(lm.AffineRelation(TWO, TWO, offsets=((0,), (1,))), lm.ExteriorBoundary())
    columns = lm.FixedRelation(lm.Space(1), THREE, degree=2)
    product = lm.ProductRelation(lm.Space((2, 1)), lm.Space((2, 3)), (rows, columns))
    assert lanes(product, {columns: [[2, -1]]}) == [[2, None, 5, None], [5, None, "out", "out"]]


def test_a_write_through_a_relation_drops_absent_lanes(run):
    ends, force = lm.FixedRelation(THREE, FOUR, degree=2), lm.Field(FOUR, np.int32)

    @lm.law(THREE)
    def pull(e):
        force[ends(e)] += (e + 1, -10 * (e + 1))

    assert run(pull, {ends: [[0, 1], [-1, 1], [3, -1]], force: 0})(force).tolist() == [1, -30, 0, 3]


def test_a_required_read_fails_at_the_first_item_with_an_absent_lane(run, fails_at):
    ends, x, length = lm.FixedRelation(THREE, FOUR, degree=2), lm.Field(FOUR, np.int32), lm.Field(THREE, np.int32)

    @lm.law(THREE)
    def measure(e):
        a, b = x[ends(e)]
        length[e] = b - a

    values = {x: [0, 2, 5, 9], length: 0}
    assert run(measure, values | {ends: [[0, 1], [3, 1], [2, 2]]})(length).tolist() == [2, -7, 0]
    with fails_at("absent_lane", 1, "x[ends(e)]"):
        run(measure, values | {ends: [[0, 1], [3, -1], [-1, 2]]})
