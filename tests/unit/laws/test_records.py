"""A reduction of records means what its operation means in Python."""

import functools
import operator
from typing import NamedTuple

import numpy as np
import pytest

import localmath as lm


class Peak(NamedTuple):
    height: np.float32
    place: np.int32


class Complex(NamedTuple):
    re: np.float64
    im: np.float64

    def __add__(self, other):
        return Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other):
        return Complex(self.re - other.re, self.im - other.im)

    def __mul__(self, other):
        return Complex(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)


class Mixture(NamedTuple):
    mass: np.float64
    warmth: np.float64

    def __add__(self, other):
        mass = self.mass + other.mass
        return Mixture(mass, (self.mass * self.warmth + other.mass * other.warmth) / mass)

    def __sub__(self, other):
        return self + Mixture(-other.mass, other.warmth)


class Tank(NamedTuple):
    water: Mixture
    pourings: np.int32


items, one = lm.Space(4), lm.Space(1)
x = lm.Field(items, np.float32)
HEIGHTS = [2, 9, 1, 3]


def test_min_and_max_pick_a_whole_record_and_numpy_goes_scalar_by_scalar(run):
    lowest, highest, corner = (lm.Field(one, Peak) for _ in range(3))

    @lm.law(items)
    def survey(i):
        lowest[0] = lm.reduce(Peak(x[i], i), op=min, seed=99)
        highest[0] = lm.reduce(Peak(x[i], i), op=max, seed=-1, order="tree")
        corner[0] = lm.reduce(Peak(x[i], i), op=np.maximum, seed=-1)

    result = run(survey, {x: HEIGHTS, lowest: None, highest: None, corner: None})
    assert [result(field)[0].item() for field in (lowest, highest, corner)] == [(1, 2), (9, 1), (9, 3)]


def test_records_with_arrays_have_no_order(fails):
    box = lm.Field(one, np.dtype([("corner", np.float32, 2)]))
    with fails("type", match="op=np.maximum"):

        @lm.law(items)
        def survey(i):
            box[0] = lm.reduce(((x[i], x[i]),), op=max)


def test_a_record_brings_its_own_operators(run):
    product, balance = lm.Field(one, Complex), lm.Field(one, Complex)
    filled, drained = lm.Field(one, Tank), lm.Field(one, Mixture)

    @lm.law(items)
    def combine(i):
        product[0] *= Complex(x[i], 1)
        balance[0] += Complex(x[i], 1)
        balance[0] -= Complex(1, i)
        filled[0] += Tank(Mixture(1, x[i]), 1)
        drained[0] -= Mixture(1, x[i])

    result = run(combine, {x: HEIGHTS, product: (1, 0), balance: 0, filled: 0, drained: (8, 5)})
    parts = [Mixture(1, height) for height in HEIGHTS]
    assert complex(*result(product)[0].item()) == np.prod(np.add(HEIGHTS, 1j))
    assert result(balance)[0].item() == (11, -2)
    assert result(filled)[0].item() == (functools.reduce(operator.add, parts), 4)
    assert result(drained)[0].item() == pytest.approx((4, 25 / 4))


def test_state_combines_as_a_reduction_does(run):
    plain, mixed = lm.Field(one, Peak), lm.Field(one, Mixture)

    @lm.ordered(items, state=(plain, mixed))
    def pour(i):
        plain[0] += Peak(x[i], i)
        mixed[0] += Mixture(1, x[i])

    result = run(pour, {x: HEIGHTS, plain: 0, mixed: 0})
    assert (result(plain)[0].item(), result(mixed)[0].item()) == ((15, 6), (4, 3.75))


class Ramp(NamedTuple):
    start: np.float64
    slope: np.float64

    def __getitem__(self, position):
        return self.start + self.slope * position

    def __contains__(self, value):
        return value >= self.start

    def __iadd__(self, other):
        return Ramp(self.start + other.start, self.slope * other.slope)

    def __lt__(self, other):
        return self.slope < other.slope


def test_special_methods_are_called_where_python_calls_them(run):
    seen, total = lm.Field(items, (np.float64, 6)), lm.Field(one, Ramp)

    def look(height):
        ramp = grown = Ramp(height, 2.0)
        grown += ramp
        start, slope = ramp
        return ramp[1], start * slope, 3 in ramp, grown.slope, max(ramp, Ramp(0, 5)).slope, min(ramp, Ramp(0, 5)).slope

    @lm.law(items)
    def survey(i):
        seen[i] = look(x[i])
        total[0] += Ramp(x[i], 2)

    result = run(survey, {x: HEIGHTS, seen: None, total: (0, 1)})
    assert result(seen).tolist() == [list(look(height)) for height in HEIGHTS]
    assert result(total)[0].item() == (15, 16)
