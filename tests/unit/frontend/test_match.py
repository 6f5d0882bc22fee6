"""`match` and `raise`."""

import enum
from typing import NamedTuple

import numpy as np
from unit.frontend.oracle import like_python

import localmath as lm

Kind = enum.IntEnum("Kind", {"FLUID": 0, "WALL": 1, "INLET": 2})


class Point(NamedTuple):
    x: int
    y: int


def classify(n, m):
    match n, m:
        case (0, _) | (_, 9):
            return -1
        case (a, b) if a == b:
            return 100 + a
        case (1 | 5 as small, other):
            return small * other
        case (3, y) | (y, 3):
            return y
    return a + 1000


@like_python
def test_patterns(k, n, m, x):
    match k:
        case Kind.FLUID:
            value = x
        case Kind.WALL | 7:
            value = -x
        case "text" | None | (1, 2):
            value = x * 9
        case _:
            value = x * 2
    total = 0
    for j in range(40):
        match Point(j % 4, int(n)), bool(x > 0), [j, 1, 2]:
            case Point(0, y=rest), True, _:
                total += rest
            case Point(x=1), _, [first, *others] if first > 8:
                total += len(others)
                continue
            case Point(2, 12), _, _:
                break
        total += 1
    match {"mode": "fast", "order": 2}:
        case {"mode": "slow"}:
            order = 0
        case {"mode": str(), "order": int(order), **extra}:
            order += len(extra)
    return value, classify(n, m), total, order


def checked(n):
    if n == 0:
        sign = 0
    elif n > 0:
        sign = 1
    else:
        raise ValueError(f"{n} is negative")
    return sign


def unknown():
    raise NotImplementedError


def test_raise_fails_the_stage_and_ends_its_path(prepare, fails):
    n = lm.Field(lm.Space(3), np.int32)

    @lm.law(n.space)
    def step(i):
        match n[i]:
            case 7:
                return unknown()
            case 8:
                raise RuntimeError("eight") from None
            case other:
                sign = checked(other)
        n[i] = sign

    prepared = prepare(step, {n: [0, 5, 6]})
    prepared.run()
    assert prepared.numpy(n).tolist() == [0, 1, 1]
    for bad, message in ((-4, "-4 is negative"), (7, "NotImplementedError"), (8, "eight")):
        prepared.set(n, [3, bad, -9])
        with fails("assertion") as caught:
            prepared.run()
        assert (caught.value.item, caught.value.message, prepared.numpy(n).tolist()) == (1, message, [3, bad, -9])


def test_a_helper_that_always_raises_shows_its_message_where_its_result_is_used(fails):
    n = lm.Field(lm.Space(3), np.int32)
    with fails("type", "checked raises: -1 is negative"):

        @lm.law(n.space)
        def step(i):
            n[i] = checked(-1) + 1
