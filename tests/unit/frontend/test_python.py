"""The Python that a stage may hold means what it means in Python."""

import dataclasses
import enum
import functools
import itertools
import math
import operator
from typing import NamedTuple

import numpy as np
from unit.frontend.oracle import like_python

import localmath as lm


@like_python
def test_assignments(x, y, n):
    first = second = x + y
    x, y = y, x
    (low, high), *rest, last = (x, y), n, n + 1, n + 2
    typed: float = first * second
    typed -= 1
    del first
    return low, high, rest[1], last, typed, (twice := x * 2) + twice


@like_python
def test_branches(x, y, n):
    if n < 0:
        result = x
    elif n == 0:
        result = y
    elif x > y:
        result = x - y
        if n % 2:
            result = -result
    else:
        result = x * y
    return result, x if n > 1 else y if n < 0 else x + y


@like_python
def test_short_circuits_give_an_operand(x, y, n, m, p):
    return n and m, n or m, x > 0 and y > 0 or p, not n, not p, (n and x) or y, p and not x > y


@like_python
def test_chained_comparisons_and_membership(x, y, n, m):
    return 0 < x < y, n <= m != 3 > 0, n in (1, 2, 3), m not in range(0, 12, 3), (n, m) < (3, 3), (n, x) == (m, y)


def sign_of(value):
    if value > 0:
        return 1
    if value < 0:
        return -1
    return 0


@like_python
def test_early_returns(x, n):
    if n == 0:
        return x, 5
    for k in range(3):
        if n == k + 1:
            return x * k, k
    return -x, sign_of(n)


@like_python
def test_break_continue_and_else(x, n):
    total, found = x, -1
    for k in range(50):
        if k % 3 == 0:
            continue
        if k > n * 5:
            found = k
            break
        total += k
    else:
        total = -total
    return total, found, k


@like_python
def test_nested_loops_leave_only_the_inner_one(n, m):
    count = n * 0
    for j in range(40):
        for k in lm.bounded(range(j), maximum=40):
            if k > m:
                break
            if (j + k) % 4 == n:
                continue
            count += k
        if count > 300:
            break
    return count


@like_python
def test_computed_ranges(n, m):
    up = down = 0
    for k in lm.bounded(range(n, m), maximum=16):
        up = up * 3 + k
    for k in lm.bounded(range(n, -3, -2), maximum=16):
        down = down * 3 + k
    return up, down, len(range(n, m, 3)), sum(k for k in lm.bounded(range(0, 20, m), maximum=20))


@like_python
def test_zip_enumerate_and_reversed(v, x):
    total = x
    for k, (weight, value) in enumerate(zip((0.5, 0.25, 2), reversed(v), strict=True), 1):
        total += k * weight * value
    columns = tuple(zip(*[(x, 1), (x + 1, 2)], strict=True))
    return total, len(v), columns[0][1], columns[1][0]


@like_python
def test_comprehensions(v, x, n):
    squares = [value * value for value in v]
    pairs = [j * k for j in range(3) for k in range(j + 1) if j + k != 2]
    table = [[v[j] * v[k] for k in range(3)] for j in range(3)]
    return squares, pairs, table, sum(value for value in v if value > x), sum(n > k for k in range(100))


@like_python
def test_folds_of_generators(v, x, n):
    return (
        any(value > x for value in v),
        all(value > -2 for value in v),
        max(abs(value) for value in v),
        min((k for k in range(60) if k * k > n * 100), default=-1),
        next((k for k, value in enumerate(v) if value > 0), -1),
        min(range(3), key=lambda k: v[k]),
        max(((value, k) for k, value in enumerate(v)))[1],
        math.prod(value + 3 for value in v),
    )


@like_python
def test_functional_tools(v, x):
    return (
        sum(map(abs, v)),
        sum(filter(lambda value: value > 0, v)),
        functools.reduce(operator.sub, v, x),
        sorted(v),
        sorted(v, key=abs, reverse=True),
        sum(v[j] * k for j, k in itertools.product(range(3), repeat=2)),
        [first - second for first, second in itertools.combinations(v, 2)],
        [second - first for first, second in itertools.pairwise(v)],
        list(itertools.accumulate(v)),
        list(itertools.chain(v, (x, x))),
    )


def blend(first, second, /, weight=0.25, *more, scale=1, **options):
    return (first + weight * second + sum(more)) * scale + options.get("shift", 0)


def scaler(factor):
    return lambda value: value * factor


@like_python
def test_calls(x, y):
    def local(value, offset=y):
        return value - offset + x

    halve, arguments = functools.partial(blend, weight=0.5), (x, y, 2, x)
    steps = (scaler(2), scaler(y), local)
    for step in steps:
        x = step(x)
    return blend(x, y), blend(*arguments, scale=3, shift=y), halve(x, y), (lambda q=2: q * x)(), local(y)


@like_python
def test_closures_see_later_assignments(x, n):
    def current():
        return x

    before = current()
    if n > 0:
        x = x + 1
    return before, current()


def reader(x, n):
    def read():
        return value

    value = x
    if n > 0:
        value = x * 2
        return read
    return read


@like_python
def test_a_returned_closure_sees_the_path_that_returned_it(x, n):
    return reader(x, n)()


@like_python
def test_lists(x, y, k):
    values = [x] * 2 + [y]
    values.append(x * y)
    values[k] = 9
    values[0] += 1
    values.extend((y, y))
    last = values.pop()
    rows = [[x, y] for _ in range(2)]
    rows[1][0] = last * 2
    return values, values[1:4:2], values[-1], len(values), rows, (x, y, x)[k], (1, 2, 3).index(k + 1)


@like_python
def test_a_long_list_is_built_by_a_constant_loop(x, k):
    powers = [x]
    for _ in range(40):
        powers.append(powers[-1] * 0.5)
    return powers[40], powers[k * 13]


class Particle(NamedTuple):
    x: np.float32
    m: np.float32 = 1.0

    def momentum(self, speed):
        return self.m * speed

    @property
    def moment(self):
        return self.x * self.m

    def __add__(self, other):
        return Particle(self.x + other.x, self.m + other.m)

    def __abs__(self):
        return abs(self.x)

    @classmethod
    def at(cls, x):
        return cls(x, 2.0)

    @staticmethod
    def unit():
        return Particle(0.0)


@like_python
def test_records(x, y, n):
    first, second = Particle(x=x, m=y), Particle(y)
    chosen = first if n > 0 else second._replace(m=x)
    position, mass = chosen
    for _ in range(40):
        first = first + chosen
    return position, mass, chosen.momentum(2), chosen.moment, first.x, first[1], chosen == second, len(chosen)


@like_python
def test_a_record_class_brings_its_methods(x, y):
    both = sum((Particle.at(x), Particle(y, y)), Particle.unit())
    return both.x, both.m, abs(both), Particle._make((x, y)).m, Particle(**both._asdict()).x


class Phase(enum.IntEnum):
    SOLID = 0
    LIQUID = 1
    GAS = 2


class Scheme(enum.Enum):
    UPWIND = "upwind"
    CENTRAL = "central"


@dataclasses.dataclass(frozen=True)
class Model:
    weights: tuple = (0.25, 0.5, 0.25)
    scheme: Scheme = Scheme.UPWIND
    limit: float | None = None

    def smooth(self, values):
        return sum(weight * value for weight, value in zip(self.weights, values, strict=True))

    @property
    def width(self):
        return len(self.weights)


MODEL, STENCIL, THIRD = Model(), ((0, 1), (1, 0), (-1, 0)), np.float32(1 / 3)


@like_python
def test_captures(v, x, k):
    phase = Phase.GAS if x > 1 else Phase.SOLID
    upwind = MODEL.scheme is Scheme.UPWIND and MODEL.limit is None and MODEL.scheme.value == "upwind"
    return (
        MODEL.smooth(v) if upwind else 0,
        MODEL.width * math.pi * x,
        k == Phase.LIQUID,
        phase + 1,
        STENCIL[k][0],
        MODEL.weights[k] * THIRD,
        sum(member * 2 for member in Phase),
        len(Phase),
    )


def entry(values, position):
    return values[position : position + 1][0]


@like_python
def test_counters_are_static_through_helpers(v):
    total = v[0]
    for k in range(48):
        total += entry(v, k % 3) * (1, 2.5, 3)[k % 3]
    return total


@like_python
def test_a_static_branch_is_not_translated(x):
    if MODEL.limit is not None:
        print(undefined)  # noqa: F821
    return x
