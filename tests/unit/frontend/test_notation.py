"""Reads, writes and calls as a user spells them. What each law then does is tested in `tests/unit/laws`."""

import dataclasses
import functools
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

import localmath as lm
from localmath.frontend.library.registry import implementation


class Pair(NamedTuple):
    first: np.int32
    second: np.dtype((np.float32, 2))


cells = lm.Space(4)
x, y, n = lm.Field(cells, np.float32), lm.Field(cells, np.float32), lm.Field(cells, np.int32)
v, pairs, near = lm.Field(cells, (np.float32, 2)), lm.Field(cells, Pair), lm.FixedRelation(cells, cells, 2)
VALUES = {x: [1, 2, 3, 4], y: 0, n: [3, 0, 9, -1], v: 0, pairs: 0, near: [[0, 1], [1, 2], [2, 3], [3, 0]]}


def test_flat_and_variadic_binders(run):
    grid = lm.Space((2, 3))
    flat, summed = lm.Field(grid, np.int32), lm.Field(grid, np.int32)

    @lm.law(grid)
    def number(item):
        flat[item] = item

    @lm.law(grid)
    def add(*index):
        summed[index] = sum(index) + flat[5 - (index[0] * 3 + index[1])]

    assert run(lm.sequence(number, add), {flat: None, summed: None})(summed).tolist() == [[5, 5, 5], [3, 3, 3]]


def test_only_the_operand_that_runs_can_fail(run):
    @lm.law(cells)
    def guarded(i):
        key = n[i]
        inside = 0 <= key < 4 and x[key] > 1
        first = x[key] if key in range(4) else -1
        chained = -1 < key < 4 <= x[key]
        found = any(k == key or x[k] > 3 for k in range(100))
        y[i] = first + 10 * inside + 100 * chained + 1000 * found

    assert run(guarded, VALUES)(y).tolist() == [1114, 1001, 999, 999]


def test_a_read_that_is_not_used_is_still_checked(run, fails):
    with fails("out_of_range") as caught:
        run(lm.law(cells)(lambda i: x[n[i]]), VALUES)
    assert caught.value.item == 2


def test_a_read_on_another_path_than_the_write_is_allowed(run):
    @lm.law(cells)
    def either(i):
        if n[i] > 0:
            x[i] = 0
            return
        x[i] = x[3 - i] * 2

    assert run(either, VALUES)(x).tolist() == [0, 6, 0, 2]


def test_the_right_side_is_read_before_any_target_is_written(run):
    @lm.law(cells)
    def swap(i):
        x[i], y[i] = y[i] - 1, x[3 - i]

    got = run(swap, VALUES)
    assert (got(x).tolist(), got(y).tolist()) == ([-1] * 4, [4, 3, 2, 1])


def test_one_element_for_all_lanes_or_one_for_each(run):
    @lm.law(cells)
    def scatter(i):
        y[near(i)] += 100
        y[near(i)] += [x[i], 0]
        y[near(i)] -= np.array(x[near(i)]) * 10
        v[near(i)] += np.array([1, 2])
        v[near(i)] += np.array([[0, 0], [x[i], 0]])
        pairs[near(i)] += Pair(1, (0, 1)), Pair(i, np.zeros(2))

    got = run(scatter, VALUES)
    assert got(y).tolist() == [181, 162, 143, 124]
    assert got(v).tolist() == [[6, 4], [3, 4], [4, 4], [5, 4]]
    assert got(pairs)["first"].tolist() == [4, 1, 2, 3]


@dataclasses.dataclass(frozen=True)
class Model:
    source: lm.Field
    targets: tuple
    rate: lm.Parameter

    def deposit(self, i, which):
        self.targets[which][i] += self.source[i] * self.rate

    def step(self, i):
        for which in range(len(self.targets)):
            self.deposit(i, which)


def test_helpers_and_methods_read_and_write_fields(run):
    model = Model(x, (x, y), lm.Parameter("rate", np.float32))
    law = lm.sequence(lm.law(cells)(functools.partial(model.deposit, which=1)), lm.law(cells)(Model(x, (y,), 2).step))
    assert run(law, VALUES, rate=0.5)(y).tolist() == [2.5, 5, 7.5, 10]


def test_captures_are_frozen_at_decoration(run):
    laws = []
    for factor in (2, 10):

        @lm.law(cells)
        def scale(i):
            x[i] *= factor  # noqa: B023

        laws.append(scale)
    assert run(lm.sequence(*laws), VALUES)(x).tolist() == [20, 40, 60, 80]


def test_an_assertion_reports_its_first_computed_number(run, fails):
    highest = 3

    @lm.law(cells)
    def bounded(i):
        assert x[i] < highest, f"{x[i]:.2f} at {i} is not below {highest}, nor {x[i] + 1}"

    with fails("assertion", r"\] 3.00 at 2 is not below 3, nor <x\[i\] \+ 1>") as caught:
        run(bounded, VALUES)
    assert (caught.value.item, caught.value.actual) == (2, 3)


def test_a_stage_knows_each_function_that_the_reference_lists():
    page = (Path(__file__).parents[3] / "docs" / "language.md").read_text(encoding="utf-8")
    names = re.findall(r"`((?:np|math)\.[a-z_.]+)`", page.partition("### Functions")[2])
    assert len(names) > 80
    assert [name for name in names if implementation(eval(name, {"np": np, "math": math})) is None] == []


def test_code_does_not_grow_with_a_loops_bound():
    def lines(bound):
        wide, groups = lm.FixedRelation(cells, cells, bound), lm.Collection(np.float32, 8, groups=cells)

        @lm.law(cells)
        def fold(i):
            total = sum(x[wide(i)]) + max(lm.samples(x[wide(i)])) + lm.mean(lm.bounded(groups[i], maximum=bound))
            for k in range(bound):
                total = total * 0.5 + x[k % 4]
            y[wide(i)] += total

        return fold.to_mlir().count("\n")

    assert lines(100) == lines(100_000)
