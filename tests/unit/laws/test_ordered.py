import numpy as np

import localmath as lm

EVENTS, ONE = lm.Space(5), lm.Space(1)
time, rank, live = lm.Field(EVENTS, np.float32), lm.Field(EVENTS, np.uint8), lm.Field(EVENTS, np.bool_)
number, start = lm.Field(ONE, np.int64), lm.Field(ONE, np.int64)


def spell(e):
    number[0] = 10 * number[0] + e + 1


def test_a_read_sees_every_earlier_write(run):
    total = lm.Field(EVENTS, np.int32)

    @lm.ordered(EVENTS, state={total: total})
    def running_sum(e):
        if e > 0:
            total[e] += total[e - 1]
            total[e] = total[e] + 100

    assert run(running_sum, {total: [1, 2, 3, 4, 5]})(total).tolist() == [1, 103, 206, 310, 415]


def test_items_run_by_each_key_in_turn_from_the_initial_state(prepare):
    law = lm.ordered(EVENTS, by=(time, rank), state={number: start})(spell)
    prepared = prepare(law, {time: [0.0, 2, -0.0, -1, 2], rank: [200, 9, 7, 0, 8], number: None, start: 9})
    for _ in range(2):
        prepared.run()
        assert prepared.numpy(number).tolist() == [943152]


def test_only_items_that_run_need_distinct_keys(run, fails):
    law = lm.ordered(EVENTS, by=(time,), state={number: number}, mask=live)(spell)
    values = {time: [5, 0.0, 5, -0.0, 1], number: 0}
    assert run(law, values | {live: [False, True, True, False, True]})(number).tolist() == [253]
    with fails("duplicate_order") as caught:
        run(law, values | {live: True})
    assert caught.value.item == 2


def test_a_halt_finishes_its_own_step(run):
    @lm.ordered(EVENTS, by=(rank,), state={number: number})
    def until_third(e):
        lm.halt_when(e == 2)
        spell(e)
        assert e != 0

    assert run(until_third, {rank: [4, 3, 2, 1, 0], number: 0})(number).tolist() == [543]


def test_the_first_failure_to_run_is_reported_and_undoes_the_state(prepare, fails_at):
    @lm.ordered(EVENTS, by=(rank,), state={number: start})
    def careful(e):
        spell(e)
        assert e % 2 == 0

    prepared = prepare(careful, {rank: [4, 3, 2, 1, 0], number: 7, start: 9})
    with fails_at("assertion", 3, "assert"):
        prepared.run()
    assert prepared.numpy(number).tolist() == [7]


def test_equal_keys_leave_a_state_that_starts_from_another_field(prepare, fails):
    events, one = lm.Space(3), lm.Space(1)
    rank, total, opening = lm.Field(events, np.int32), lm.Field(one, np.int32), lm.Field(one, np.int32)

    @lm.ordered(events, by=(rank,), state={total: opening})
    def add(e):
        total[0] += rank[e]

    prepared = prepare(add, {rank: [2, 0, 2], total: 55, opening: 10})
    with fails("duplicate_order"):
        prepared.run()
    assert prepared.numpy(total).tolist() == [55]
