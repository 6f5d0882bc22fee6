"""Ordered stages whose items run as soon as the earlier ones that touch the same elements have."""

import numpy as np
import pytest

import localmath as lm

RANDOM, COUNT = np.random.default_rng(0), 300
items, cells = lm.Space(COUNT), lm.Space(40)
tail, head, rank = (lm.Field(items, np.int32) for _ in range(3))
taken, partner = lm.Field(items, np.uint8), lm.Field(cells, np.int32)
starts, u = lm.Field(lm.Space(COUNT + 1), np.int64), lm.Field(items, np.float64)
STARTS = np.r_[0, np.cumsum(RANDOM.integers(5, size=COUNT) + 700 * (np.arange(COUNT) == 100))]
columns = lm.Field(lm.Space(int(STARTS[-1])), np.int32)
VALUES = {
    tail: RANDOM.integers(40, size=COUNT),
    head: RANDOM.integers(40, size=COUNT),
    rank: RANDOM.permutation(COUNT),
    starts: STARTS,
    columns: RANDOM.integers(COUNT, size=STARTS[-1]),
    u: RANDOM.random(COUNT),
    taken: 0,
    partner: 0,
}


@lm.ordered(items, by=rank, state=(taken, partner))
def swap(e):
    if partner[tail[e]] % 3 != 1 and partner[head[e]] < 200:
        partner[tail[e]], partner[head[e]] = partner[head[e]] + 1, 7 * partner[tail[e]] + e
        taken[e] = 1


@lm.ordered(items, state=u)
def relax(i):
    for k in range(starts[i], starts[i + 1]):
        u[i] += 0.01 * u[columns[k]]


@lm.ordered(items, state=partner)
def chase(e):
    partner[partner[tail[e]] % 40] += e


@lm.ordered(items, state=(partner, rank))
def adsorb(e):
    if partner[tail[e]] < 3:
        partner[tail[e]] += 1 + partner[head[e]]
        rank[0] += 1
    else:
        rank[head[e]] -= e


@lm.ordered(items, state=rank)
def tally(e):
    rank[tail[e]] += e


@lm.ordered(items, state=(partner, rank))
def draw_numbers(e):
    rank[0] += 1
    partner[tail[e]] = rank[0]


def outcome(law, backend, changes=()):
    values = VALUES | dict(changes)
    fields = [field for field in values if field in law.descriptors.values()]
    bindings = {field: lm.allocate(values[field]) for field in fields}
    prepared = lm.prepare(law, bindings, backend=backend, tuning={"grain": 1, "chunk": 2})
    try:
        failure = prepared.run()
    except lm.LocalMathError as error:
        failure = error.contract, error.item
    kernels = lm.inspect(prepared, "kernels")["stages"][0]["kernels"] if backend != "reference" else ()
    return (failure, [prepared.numpy(field).tobytes() for field in fields]), "events" in kernels


@pytest.fixture
def device(backend):
    return lm.CUDA(driver="emulated", reverse=True) if backend == "cuda-emulated" else backend


@pytest.mark.parametrize(
    ("law", "as_events"),
    [(swap, True), (relax, True), (adsorb, True), (tally, True), (chase, False), (draw_numbers, False)],
)
def test_items_give_the_serial_loops_bits(device, law, as_events):
    assert outcome(law, device) == (outcome(law, "reference")[0], as_events)


def test_the_first_failure_in_the_order_is_reported(device):
    changes = {head: np.where(np.arange(COUNT) % 50 == 7, 10**9, VALUES[head])}
    expected, _ = outcome(swap, "reference", changes)
    assert expected[0][0] == "out_of_range" and outcome(swap, device, changes) == (expected, True)


def test_an_endless_loop_does_not_hide_an_earlier_failure(device):
    changes = {starts: np.r_[STARTS[:-1], 2**62], columns: np.r_[-5, VALUES[columns][1:]]}
    expected, _ = outcome(relax, "reference", changes)
    assert expected[0][0] == "out_of_range" and outcome(relax, device, changes) == (expected, True)


def test_a_failure_ends_the_loops_of_all_the_items_that_wait_for_it(device, fails):
    chain = lm.Space(100_000)
    x, before = lm.Field(chain, np.float64), lm.Field(chain, np.int32)

    @lm.ordered(chain, state=x)
    def normalise(i):
        y = x[before[i]]
        assert i > 0 or y > 0
        while y < 1:
            y *= 2
        x[i] = y

    bindings = {x: lm.allocate(np.arange(chain.size)), before: lm.allocate(np.r_[0, : chain.size - 1])}
    prepared = lm.prepare(normalise, bindings, backend=device)
    assert "events" in lm.inspect(prepared, "kernels")["stages"][0]["kernels"]
    with fails("assertion"):
        prepared.run()
    assert np.array_equal(prepared.numpy(x), np.arange(chain.size))
