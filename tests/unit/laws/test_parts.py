"""Parts of a space as domains, and footprints that let a stage work in place."""

import itertools

import numpy as np
import pytest

import localmath as lm
from localmath import sizes

CELLS, ONE = lm.Space((4, 5)), lm.Space(1)
u, order = lm.Field(CELLS, np.int64, name="u"), lm.Field(ONE, np.int64, name="order")
GRID = np.arange(20).reshape(4, 5)


def picked(part, values=None):
    ends = ([sizes.evaluate(end, values or {}) for end in (span.low, span.high)] + [span.step] for span in part.spans)
    return [list(range(low, high, step) if step > 0 else range(high - 1, low - 1, step)) for low, high, step in ends]


def test_a_slice_picks_what_numpy_picks_at_every_size():
    n = lm.Extent("n")
    ends = [None, 0, 1, 3, -1, -3, n - 1, n - 3, n // 2, -n]
    for start, stop, step in itertools.product(ends, ends, [1, 2, -1, -3]):
        part = lm.Space(n)[start:stop:step]
        for size in (0, 1, 2, 3, 7):
            first, last = (end if end is None else sizes.evaluate(end, {"n": size}) for end in (start, stop))
            expected = [list(range(size))[first:last:step]]
            assert picked(part, {"n": size}) == picked(lm.Space(size)[first:last:step]) == expected, (part, size)


def test_integers_and_dots_keep_every_axis():
    assert picked(CELLS[-1]) == [[3], [0, 1, 2, 3, 4]] and picked(CELLS[..., np.int8(1)]) == [[0, 1, 2, 3], [1]]
    assert picked(lm.Space(())[...]) == [[0]]
    assert [picked(lm.Space(lm.Extent("n"))[-2], {"n": size}) for size in (1, 2, 5)] == [[[]], [[0]], [[3]]]


@pytest.mark.parametrize("index", [4, -5, (0, 0, 0), (..., ...), None, [0], 1.0, True, slice(0, 1, 0), slice(0.5)])
def test_other_indices_are_refused(index, fails):
    with fails("descriptor"):
        CELLS[index]


def test_folds_appends_and_sources_go_in_the_order_of_the_slice(run):
    seen, total = lm.Collection(np.int64, 20), lm.Field(ONE, np.int64)

    @lm.law(CELLS[::-2, 1::2], prefix=lm.Parameter("count", np.int64))
    def visit(i, j):
        order[0] = lm.reduce(u[i, j], op=lambda digits, v: 100 * digits + v)
        total[0] = lm.reduce(u[i, j], op=lambda a, b: 100 * a + b, order="tree")
        seen.append(10 * i + j)
        u[i, j] = -1

    got = run(visit, {u: GRID, order: 0, total: 0, seen: None}, count=18)
    assert got(order).tolist() == [160608] and got(seen).records.tolist() == [31, 11, 13]
    assert got(total).tolist() == [100 * (100 * 16 + 6) + 8]
    assert got(seen).source_item.tolist() == [16, 6, 8] and np.flatnonzero(got(u) < 0).tolist() == [6, 8, 16]


@pytest.mark.parametrize("decorator", [lm.law, lambda part: lm.ordered(part, state={u: u})])
def test_the_first_failure_is_the_first_of_the_slice(decorator, prepare, fails):
    @decorator(CELLS[1:, ::-2])
    def check(i, j):
        assert u[i, j] not in (5, 7, 14)
        u[i, j] = 0

    prepared = prepare(check, {u: GRID})
    with fails("assertion") as caught:
        prepared.run()
    assert caught.value.item == 7 and np.array_equal(prepared.numpy(u), GRID)


def test_one_law_serves_the_parts_of_every_size(prepare):
    cells = lm.Space((None, None))
    v = lm.Field(cells, np.int64)

    @lm.law(cells[-1, 1:])
    def floor(i, j):
        v[i, j] = 2 * v[i, j - 1]

    @lm.law(cells[1::2, -2::-3])
    def some(i, j):
        v[i, j] += v[i - 1, j + 1]

    for shape in [(0, 3), (1, 1), (2, 2), (5, 8)]:
        want = np.arange(np.prod(shape)).reshape(shape)
        prepared = prepare(lm.sequence(floor, some), {v: want})
        prepared.run()
        want[-1:, 1:] = 2 * want[-1:, :-1]
        want[1::2, -2::-3] += want[:-1:2, :0:-3]
        assert np.array_equal(prepared.numpy(v), want)


def test_only_an_offset_that_certainly_leaves_is_refused(fails):
    def look(i, j):
        u[i, j] = u[i + 1, j + 1]

    def look_if_inside(i, j):
        if j == 4:
            return
        u[i, j] = u[i + 1, j + 1]

    lm.law(CELLS[::2, 1::2])(look), lm.law(lm.periodic(CELLS[:-1], axes=1))(look), lm.law(CELLS[4:])(look)
    assert lm.inspect(lm.law(CELLS[:-1])(look_if_inside))["stages"][0]["fails"] == []
    for part in (CELLS[:-1], CELLS[-1, :1], CELLS[::2, ::2]):
        with fails("halo", "past the halo"):
            lm.law(part)(look)


def test_stages_whose_reads_and_writes_cannot_meet_take_no_copy(run):
    fine = lm.Field(lm.Space((8, 5)), np.int64)

    @lm.law(lm.Space(4))
    def sides(i):
        u[i, 0], u[i, -1] = u[i, 1], u[i, -2]

    @lm.law(CELLS[1:-1, 1::2])
    def stripes(i, j):
        u[i, j] = u[i + 1, j - 1] * u[i, j + 1]

    @lm.law(lm.interior(CELLS, 1))
    def red(i, j, *, colour: np.int32):
        if (i + j) % 2 == colour:
            u[i, j] += u[i - 1, j] * u[i, j + 1]

    @lm.law(CELLS)
    def refine(i, j):
        fine[2 * i, 4 - j], fine[2 * i + 1, j] = u[i, j], -u[i, j]

    law = lm.sequence(sides, stripes, red, refine)
    for stage in lm.inspect(lm.prepare(law, {u: lm.allocate(0), fine: lm.allocate(0)}, backend="cpu"))["schedule"]:
        assert not stage["footprint"]["fails"] and not stage["schedule"]["snapshot"], stage["name"]
    want = GRID.copy()
    want[:, [0, -1]] = want[:, [1, -2]]
    want[1:-1, 1::2] = want[2:, :-1:2] * want[1:-1, 2::2]
    want[1:-1, 1:-1] += want[:-2, 1:-1] * want[1:-1, 2:] * (np.indices((2, 3)).sum(0) % 2)
    got = run(law, {u: GRID, fine: 0}, colour=1)(fine)
    assert np.array_equal(got[::2, ::-1], want) and np.array_equal(got[1::2], -want)


def test_strided_writes_may_give_a_field_its_values_between_them(fails):
    coarse = lm.Space((None, None))
    fine = lm.Field(lm.Space((2 * coarse.shape[0], coarse.shape[1])), np.int64)
    given = lm.Field(coarse, np.int64)

    def refine(i, j):
        fine[2 * i, j], fine[2 * i + 1, j] = given[i, j], -given[i, j]

    even, odd, some = (lm.law(coarse[:, start::step])(refine) for start, step in ((0, 2), (1, 2), (1, 4)))
    prepared = lm.prepare(lm.sequence(even, odd), {given: GRID.copy(), fine: lm.allocate()}, backend="reference")
    prepared.run()
    assert np.array_equal(prepared.numpy(fine), np.stack([GRID, -GRID], 1).reshape(8, 5))
    with fails("uninitialized"):
        lm.prepare(lm.sequence(even, some), {given: GRID.copy(), fine: lm.allocate()}, backend="reference")


def test_buffers_take_turns_between_boundary_stages(run):
    @lm.law(CELLS[1:, :-1])
    def mix(i, j):
        u[i, j] = u[i - 1, j] - u[i, j + 1]

    @lm.law(CELLS[0, 1:])
    def slide(i, j):
        u[i, j] = u[i, j - 1] + u[i + 1, j]

    want = GRID.copy()
    for _ in range(3):
        want[1:, :-1] = want[:-1, :-1] - want[1:, 1:]
        want[0, 1:] = want[0, :-1] + want[1, 1:]
    assert np.array_equal(run(lm.repeat(lm.sequence(mix, slide), 3), {u: GRID})(u), want)
