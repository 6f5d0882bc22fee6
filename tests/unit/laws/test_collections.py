import numpy as np

import localmath as lm

ITEMS, BINS = lm.Space(4), lm.Space(3)
copies, out = lm.Field(ITEMS, np.int32), lm.Field(ITEMS, np.int32)


def repeating(collection):
    @lm.law(ITEMS)
    def produce(i):
        for k in lm.bounded(range(copies[i]), maximum=3):
            collection.append(10 * i + k, group=(i + k) % 3)

    return produce


def test_records_go_by_group_and_remember_their_source(run):
    found = lm.Collection(np.int32, capacity=6, groups=BINS)
    got = run(repeating(found), {copies: [2, 0, 3, 1], found: None})(found)
    assert (got.count, got.starts.tolist(), got.records.tolist()) == (6, [0, 3, 5, 6], [0, 21, 30, 1, 22, 20])
    assert (got.source_item.tolist(), got.source_lane.tolist()) == ([0, 2, 3, 0, 2, 2], [0, 1, 0, 1, 2, 0])


def test_keys_order_as_numbers_and_equal_ones_keep_their_order(run):
    items = lm.Space(7)
    depth, found = lm.Field(items, np.float32), lm.Collection(np.int64, capacity=7, provenance=False)

    @lm.law(items)
    def order(i):
        found.append(i, by=depth[i])

    got = run(order, {depth: [np.nan, 0.0, np.inf, -0.0, -2, 0.0, -np.inf], found: None})(found)
    assert got.records.tolist() == [6, 4, 1, 3, 5, 2, 0] and got.source_item is None


def test_a_run_replaces_the_records_unless_they_overflow(prepare, fails_at):
    found = lm.Collection(np.int32, capacity=3, groups=BINS)
    prepared = prepare(repeating(found), {copies: [0, 1, 0, 2], found: None})
    prepared.run()
    prepared.set(copies, [1, 1, 1, 1])
    with fails_at("overflow", None, "append"):
        prepared.run()
    assert prepared.numpy(found).records.tolist() == [30, 10, 31]
    prepared.set(copies, [0, 0, 0, 0])
    prepared.run()
    assert (prepared.numpy(found).count, prepared.numpy(found).starts.tolist()) == (0, [0, 0, 0, 0])


def test_source_positions_count_the_appends_that_ran(run):
    found = lm.Collection(np.int32, capacity=9, groups=BINS)

    @lm.law(ITEMS)
    def locate(i):
        out[i] = lm.source_position(found, i, lane=1)

    got = run(lm.sequence(repeating(found), locate), {copies: [2, 0, 3, 1], found: None, out: None})
    assert got(out).tolist() == [3, -1, 1, -1]


def test_groups_at_computed_keys(run, fails_at):
    found = lm.Collection(np.int32, capacity=9, groups=BINS)

    @lm.law(ITEMS)
    def add_up(i):
        out[i] = sum(lm.bounded(found[(i + 2) % 3], maximum=2))

    law = lm.sequence(repeating(found), add_up)
    assert run(law, {copies: [2, 0, 3, 0], found: None, out: None})(out).tolist() == [20, 21, 23, 20]
    with fails_at("bound_exceeded", 1, "maximum=2"):
        run(law, {copies: [2, 0, 3, 1], found: None, out: None})


def test_only_live_records_can_be_read(run, fails_at):
    found = lm.Collection(np.int32, capacity=4, groups=BINS)

    @lm.law(ITEMS, prefix=lm.count(found))
    def backwards(i):
        out[i] = found.records[lm.count(found) - 1 - i]

    @lm.law(ITEMS)
    def careless(i):
        out[i] = found.records[i]

    values = {copies: [0, 1, 0, 2], found: None, out: -1}
    assert run(lm.sequence(repeating(found), backwards), values)(out).tolist() == [31, 10, 30, -1]
    with fails_at("out_of_range", 3, "records[i]"):
        run(lm.sequence(repeating(found), careless), values)


def test_a_stage_over_a_collection_may_replace_it(run):
    queue = lm.Collection(np.int32, capacity=8)

    @lm.law(ITEMS)
    def start(i):
        if copies[i]:
            queue.append(copies[i])

    @lm.law(queue)
    def halve(k):
        size = queue.records[k]
        if size > 1:
            queue.append(size // 2)
            queue.append(size - size // 2)

    got = run(lm.sequence(start, lm.repeat(halve, 2)), {copies: [3, 0, 1, 9], queue: None})
    assert got(queue).records.tolist() == [1, 1, 2, 2, 2, 3]


def test_a_group_may_be_the_item_of_a_grid(run):
    cells = lm.Space((2, 3))
    by_cell = lm.Collection(np.int32, capacity=6, groups=cells)

    @lm.law(cells)
    def list_cells(i, j):
        by_cell.append(10 * i + j, group=(i, j))

    listed = run(list_cells, {by_cell: None})(by_cell)
    assert listed.records.tolist() == [0, 1, 2, 10, 11, 12]
    assert listed.starts.tolist() == list(range(7))
