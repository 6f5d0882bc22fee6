"""Time levels that trade their memory, against the same assignments in NumPy."""

import numpy as np
import pytest

import localmath as lm

GRID = lm.Space((7, 19))
old, now, new = (lm.Field(GRID, np.int32, name=name) for name in ("old", "now", "new"))
rounds, t = lm.Parameter("rounds", np.int32), lm.Parameter("t", np.int32)
INSIDE, START = np.s_[1:-1, 1:-1], np.random.default_rng(0).integers(-9, 9, (3, *GRID.shape), dtype=np.int32)


def wave(may_fail):
    @lm.law(GRID[INSIDE])
    def step(i, j):
        assert not may_fail or t != 7
        new[i, j] = now[i - 1, j] + now[i, j + 1] - old[i, j] + t

    return step


def rotating(box):
    @lm.law(GRID[box])
    def turn(i, j):
        old[i, j], now[i, j], new[i, j] = now[i, j], new[i, j], old[i, j]

    return turn


def shifting(box):
    @lm.law(GRID[box])
    def shift(i, j):
        old[i, j], now[i, j] = now[i, j], new[i, j]

    return shift


def expected(count, order, box):
    levels = START.copy()
    for round_ in range(count):
        levels[2][INSIDE] = levels[1][:-2, 1:-1] + levels[1][1:-1, 2:] - levels[0][INSIDE] + round_
        levels[:, *box] = levels[order][:, *box]
    return levels.tolist()


WHOLE = np.s_[:, :]
FORMS = {
    "rotate": (lambda: lm.rotate(old, now, new), [1, 2, 0], WHOLE),
    "shift": (lambda: shifting(WHOLE), [1, 2, 2], WHOLE),
    "rotate a part": (lambda: rotating(np.s_[:-1, 2:]), [1, 2, 0], np.s_[:-1, 2:]),
}


def run_rounds(prepared, count):
    for field, values in zip((old, now, new), START, strict=True):
        prepared.set(field, values)
    prepared.run(rounds=count)


def levels_of(prepared):
    return [prepared.numpy(field).tolist() for field in (old, now, new)]


@pytest.mark.parametrize("form", ["rotate", "shift", pytest.param("rotate a part", marks=pytest.mark.long)])
def test_the_fields_are_right_after_any_number_of_rounds_and_after_a_failure(form, backend, fails):
    make, order, box = FORMS[form]
    law = lm.repeat(lm.sequence(wave(may_fail=True), make()), rounds, index=t)
    storage = {field: lm.allocate(0) for field in (old, now, new)}
    if backend == "cpu":
        storage |= {now: np.zeros(GRID.shape, np.int32, order="F")}
    prepared = lm.prepare(law, storage, backend=backend, **{} if backend == "reference" else {"tuning": {"grain": 1}})
    assert backend == "reference" or lm.inspect(prepared, level="kernels")["stages"][1]["schedule"]["rotates"]
    with fails("assertion"):
        run_rounds(prepared, 9)
    assert levels_of(prepared) == expected(7, order, box)
    for count in range(5):
        run_rounds(prepared, count)
        assert levels_of(prepared) == expected(count, order, box)


def test_a_rotation_is_tiled_in_time(backend):
    if backend == "reference":
        pytest.skip("it has no schedule")
    law = lm.repeat(lm.sequence(wave(may_fail=False), lm.rotate(old, now, new)), rounds, index=t)
    storage = {field: lm.allocate(0) for field in (old, now, new)}
    prepared = lm.prepare(law, storage, backend=backend, threads=2, tuning={"tile": 4})
    schedule = lm.inspect(prepared, level="kernels")["stages"][1]["schedule"]
    assert "in time" in schedule["tiled"]
    assert backend != "cpu" or (schedule["rotates"] and schedule["rounds_per_tile"] == 4)
    for count in (1, 2, 3, 4, 9):
        run_rounds(prepared, count)
        assert levels_of(prepared) == expected(count, [1, 2, 0], WHOLE)


def test_only_different_fields_of_one_space_and_type_rotate(fails):
    for fields in (
        [old],
        [old, now, old],
        [old, 1],
        [old, lm.Field(GRID, float)],
        [old, lm.Field(lm.Space(3), np.int32)],
    ):
        with fails("descriptor"):
            lm.rotate(*fields)
