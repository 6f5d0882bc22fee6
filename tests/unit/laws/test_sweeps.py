"""Ordered stages without `by`, whose items run side by side where that changes no bit."""

import itertools

import numpy as np

import localmath as lm

CELLS = lm.Space((19, 21))
a, limit = lm.Field(CELLS, np.float64, name="a"), lm.Parameter("limit", np.float64)
START = np.random.default_rng(0).random(CELLS.shape)


def prepare_in_parallel(law, backend, values=None):
    options = {"threads": 3} if backend == "cpu" else {}
    bindings = {field: lm.allocate(value) for field, value in (values or {a: START}).items()}
    return lm.prepare(law, bindings, backend=backend, tuning={"grain": 1}, **options)


def test_lines_and_fronts_give_the_plain_loop(backend):
    def down(a, i, j):
        return a[i, j] - 0.3 * a[i - 1, j]

    def back(a, i, j):
        return a[i, j] / (1 + a[i, j + 1])

    def around(a, i, j):
        return (a[i - 1, j + 1] + a[i, j - 1] + a[i + 1, j - 1] + a[i + 1, j + 1]) / 3

    def sweep(index, update):
        @lm.ordered(CELLS[index], state={a: a})
        def stage(i, j):
            a[i, j] = update(a, i, j)

        return stage

    steps, want = [(np.s_[1:, :], down), (np.s_[:, -2::-1], back), (np.s_[-2:0:-1, 1:-1], around)], START.copy()
    for index, update in steps:
        for i, j in np.indices(CELLS.shape)[:, *index].reshape(2, -1).T:
            want[i, j] = update(want, i, j)
    prepared = prepare_in_parallel(lm.sequence(*(sweep(*step) for step in steps)), backend)
    prepared.run()
    assert np.array_equal(prepared.numpy(a), want)
    if backend != "reference":
        schedules = [stage["schedule"] for stage in lm.inspect(prepared)["schedule"]]
        assert [(each.get("lines"), each.get("front")) for each in schedules] == [
            ([1], None),
            ([0], None),
            (None, [2, 1]),
        ]


def test_fronts_serve_every_size(backend):
    cells = lm.Space((None, None))
    n = lm.Field(cells, np.int64)

    @lm.ordered(cells[1:, 1:-1], state=[n])
    def sweep(i, j):
        n[i, j] = 3 * n[i - 1, j + 1] - n[i, j - 1]

    for shape in [(0, 0), (2, 3), (12, 4), (13, 47)]:
        want = np.arange(np.prod(shape)).reshape(shape)
        prepared = prepare_in_parallel(sweep, backend, {n: want})
        prepared.run()
        for i, j in itertools.product(range(1, shape[0]), range(1, shape[1] - 1)):
            want[i, j : j + 1] = 3 * want[i - 1, j + 1 : j + 2] - want[i, j - 1]
        assert np.array_equal(prepared.numpy(n), want)


def test_a_check_of_the_state_fails_at_the_first_item_and_changes_nothing(backend, fails):
    @lm.ordered(CELLS[1:], state={a: a})
    def scan(i, j):
        a[i, j] += a[i - 1, j]
        assert a[i, j] < limit

    prepared, sums = prepare_in_parallel(scan, backend), START.cumsum(0)
    with fails("assertion") as caught:
        prepared.run(limit=5)
    assert caught.value.item == np.argmax(sums >= 5) and np.array_equal(prepared.numpy(a), START)
    prepared.reset()
    prepared.run(limit=99)
    assert np.array_equal(prepared.numpy(a), sums)


def test_a_part_needs_no_sort_and_checks_of_other_data_no_copy():
    weight = lm.Field(CELLS, np.float64)

    @lm.ordered(lm.interior(CELLS, 1), state={a: a})
    def relax(i, j):
        assert weight[i, j] > 0
        a[i, j] = (a[i - 1, j] + a[i, j - 1]) / weight[i, j]

    plan = lm.prepare(relax, {a: lm.allocate(0), weight: lm.allocate(1)}, backend="cpu")
    assert lm.inspect(plan, level="memory")["workspace_bytes"] == 0
