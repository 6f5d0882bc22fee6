"""A gather is a tuple wherever one may stand, also where branches and a loop's rounds meet."""

from typing import NamedTuple

import numpy as np
import pytest

import localmath as lm

cells = lm.Space(4)
u, v, result = (lm.Field(cells, np.float64) for _ in range(3))
near, far = lm.FixedRelation(cells, cells, 3), lm.FixedRelation(cells, cells, 3)
NEAR = np.array([[0, 1, 2], [3, 3, 1], [2, 0, 1], [1, 2, 3]])
U, V, FAR = np.array([1.0, 2, 4, 8]), np.array([11.0, 21, 41, 81]), NEAR[::-1]
VALUES = {u: U, v: V, near: NEAR, far: FAR, result: None}


def swapped(a, b, c, i):
    if a[0] > c[0]:
        a, c = c, a
    return a[1] - 2 * c[2]


def chosen_twice(a, b, c, i):
    lanes = (a if i > 1 else b) if i % 2 else (c if i > 1 else b)
    return lanes[i % 3] + np.dot(lanes, a) + sum(lanes[1:])


def chosen_in_a_loop(a, b, c, i):
    lanes, total = a, 0.0
    for k in range(60):
        if (k + i) % 7 == 0:
            lanes = b
        elif k % 5 == i:
            lanes = c
        elif k % 11 == 3:
            lanes = (k, 1, 2)
        total += lanes[0] * k
    return total + lanes[1]


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b, c, i: sum(a if i > 1 else b),
        lambda a, b, c, i: max((a, (1, 2, 3), c)[i % 3]),
        lambda a, b, c, i: max(a, c)[2],
        swapped,
        chosen_twice,
        chosen_in_a_loop,
    ],
)
@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_a_computed_value_chooses_among_gathers(run, function):
    @lm.law(cells)
    def look(i):
        result[i] = function(u[near(i)], v[near(i)], u[far(i)], i)

    expected = [function(tuple(U[NEAR[i]]), tuple(V[NEAR[i]]), tuple(U[FAR[i]]), i) for i in range(4)]
    assert run(look, VALUES)(result).tolist() == expected


def test_samples_are_chosen_together_or_one_by_one(run):
    @lm.law(cells)
    def look(i):
        lanes = lm.samples(u[near(i)]) if i > 1 else lm.samples(v[far(i)])
        lane = lanes[0] if i % 2 else lanes[1]
        result[i] = 10 * min(lanes) + lane.endpoint

    assert run(look, VALUES | {near: NEAR - 1, far: FAR - 1})(result).tolist() == [111, 111, 9, 10]


class Triple(NamedTuple):
    x: np.float64
    y: np.float64
    z: np.float64


def test_a_gather_is_a_record_a_key_a_score_or_coordinates(run):
    triple, corner, ranked = lm.Field(cells, Triple), lm.Field(cells, np.int32), lm.Collection(np.int32, 4)
    cube, picked = lm.Field(lm.Space((4, 4, 4)), np.int32), lm.Field(cells, np.int32)

    @lm.law(cells)
    def look(i):
        triple[i], picked[i] = u[near(i)], cube[corner[near(i)]]
        ranked.append(i, by=u[near(i)])
        result[0] = lm.resolve(score=u[near(i)], payload=i, sense="max", onempty=-1)

    more = {triple: None, picked: None, ranked: None, corner: range(4), cube: np.arange(64).reshape(4, 4, 4)}
    found = run(look, VALUES | more)
    assert found(triple).tolist() == list(map(tuple, U[NEAR])) and found(picked).tolist() == list(NEAR @ [16, 4, 1])
    assert found(ranked).records.tolist() == [0, 3, 2, 1] and found(result).tolist() == [1, -1, -1, -1]
