"""Items that run in lockstep, or in runs that threads take as they come, give each item's own loop."""

import numpy as np
import pytest

import localmath as lm


def halvings(x, limit):
    rounds = 0
    while x > 1:
        assert rounds < limit, "too many"
        x, rounds = x / 2, rounds + 1
    return x, rounds


@pytest.mark.parametrize("threads", [1, 3])
def test_lanes_leave_a_loop_one_by_one(threads, fails):
    cells = lm.Space((None, None))
    x, count = lm.Field(cells, np.float64), lm.Field(cells, np.int32)

    @lm.law(cells)
    def halve(i, j, *, limit: np.int32):
        x[i, j], count[i, j] = halvings(x[i, j], limit)

    law = halve.using(threads=threads, tuning={"grain": 1})
    for shape in ((3, 37), (2, 16), (5, 3)):
        start = 2 ** np.random.default_rng(0).uniform(-1, 20, shape)
        values, counts = start.copy(), np.zeros(shape, np.int32)
        law(x=values, count=counts, limit=20)
        assert [*zip(values.flat, counts.flat, strict=True)] == [halvings(each, 20) for each in start.flat]
    values = np.ones((3, 37))
    values[0, 35] = values[1, 2] = np.inf  # the first is in no whole group
    with fails("assertion", "too many") as caught:
        law(x=values, count=np.zeros((3, 37), np.int32), limit=20)
    assert caught.value.item == 35
    source = lm.compilation_report(lm.prepare(law, {x: values, count: lm.allocate()}))["artefacts"]["law.c"]
    with open(source) as text:
        assert "[16] __attribute__" in text.read()
