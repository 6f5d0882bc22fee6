import os
from unittest import mock

import numpy as np
from harness import COMM, RANK, case, compare, refused

import localmath as lm

cells, one = lm.Space((9, 4), name="cells"), lm.Space(1)
u, v = lm.Field(cells, np.float32, name="u"), lm.Field(cells, np.float32, name="v")
total = lm.Field(one, np.float32, name="total")


@lm.law(cells)
def copy(i, j):
    v[i, j] = u[i, j] + 1


@case
def a_failure_on_one_rank_is_every_ranks_and_publishes_nothing():
    @lm.law(cells, gate=lm.Parameter("on", np.bool_))
    def guarded(i, j, *, first: np.int64, last: np.int64, row: np.int64):
        assert not first <= 4 * i + j <= last, "planted"
        total[0] = lm.reduce(u[i, j], order="tree")
        u[i, j] = u[i + 1, j] if i <= row else 0

    plans = [(30, 31, 0, True), (0, -1, 7, True), (2, 35, 0, True), (0, -1, 8, True), (0, 35, 0, False)]
    executions = [dict(zip(("first", "last", "row", "on"), plan, strict=True)) for plan in plans]
    _, failures = compare(lm.repeat(lm.sequence(copy, guarded, copy), 2), None, executions, against="cpu")
    found = [failure and (failure.contract, failure.item) for failure in failures]
    assert found == [("assertion", 30), None, ("assertion", 2), ("out_of_range", 32), None]


@case
def a_conflict_names_the_global_item_and_destination():
    items, slots = lm.Space(20), lm.Space(30)
    to, out, on = lm.FixedRelation(items, slots, 1), lm.Field(slots, np.int64), lm.Field(items, np.bool_)

    @lm.law(items)
    def place(i):
        if on[i]:
            out[to(i)] = i

    table = np.arange(20) + 5
    table[[18, 16]] = table[[1, 12]]
    partition = {slots: np.arange(30) % COMM.size}
    _, (failure,) = compare(place, {to: table, on: True}, against="cpu", partition=partition)
    assert (failure.contract, failure.item, failure.actual) == ("conflict", 16, 17)


@case
def a_latch_holds_on_every_rank():
    @lm.law(cells)
    def positive(i, j):
        assert u[i, j] > 0

    values = np.ones(cells.shape)
    values[8, 3] = 0
    prepared = lm.prepare(positive, {u: lm.allocate(values)}, comm=COMM, latch=True)
    with refused("assertion", "item: 35"):
        prepared.execute().wait()
    prepared.set(u, 1)
    with refused("latched"):
        prepared.run()
    prepared.reset()
    prepared.run()


@case
def what_one_rank_gets_wrong_is_raised_on_all():
    @lm.law(cells)
    def scale(i, j, *, by: np.float32):
        u[i, j] = by * u[i, j] + total[0]

    good = {u: lm.allocate(1), total: lm.allocate(0)}
    with refused("storage", "wrong shape"):
        lm.prepare(scale, good | {u: lm.allocate(np.ones((9, 4 + RANK)))}, comm=COMM)
    with refused("compiler"), mock.patch.dict(os.environ, {"CC": "no-such-compiler"} if RANK else {}):
        lm.prepare(scale, good, comm=COMM)
    with refused("ranks_disagree", "law"):
        lm.prepare(lm.repeat(scale, 1 + RANK), good, comm=COMM)
    with refused("ranks_disagree", "values"):
        lm.prepare(scale, good | {total: lm.allocate(RANK)}, comm=COMM)
    with refused("partition", "not a rank"):
        lm.prepare(scale, good, comm=COMM, partition={cells: np.full(36, COMM.size)})
    with refused("option", "a backend that compiles"):
        lm.prepare(scale, good, comm=COMM, backend="reference")
    prepared = lm.prepare(scale, good, comm=COMM)
    with refused("ranks_disagree", "parameters"):
        prepared.run(by=RANK)
    with refused("parameter"):
        prepared.run(**({} if RANK else {"by": 2}))
    with refused("ranks_disagree"):
        prepared.set(total, RANK)
    prepared.run(by=2)
    assert (prepared.numpy(u) == 2).all()


@case
def a_dependency_that_fails_on_one_rank_stops_all():
    @lm.law(one)
    def own_work(i, *, ok: np.bool_):
        assert ok

    @lm.law(lm.periodic(cells))
    def step(i, j):
        u[i, j] = u[i + 1, j] + 1

    alone, prepared = lm.prepare(own_work, {}), lm.prepare(step, {u: lm.allocate(0)}, comm=COMM)
    with refused("dependency", "not a receipt"):
        prepared.execute(*[None] * RANK)
    receipt = alone.execute(ok=RANK == 0)
    with refused("dependency", "published nothing"):
        prepared.execute(receipt).wait()
    receipt.settle()
    prepared.execute(alone.execute(ok=True)).wait()
    assert (prepared.numpy(u) == 1).all()


@case
def what_the_caller_changes_on_one_rank_is_refused_on_all():
    on, kept = lm.Field(one, np.bool_, name="on"), lm.Collection(np.float32, 2, name="kept")

    @lm.law(lm.periodic(cells), gate=on)
    def step(i, j):
        u[i, j] = u[i + 1, j] + v[i, j]

    @lm.law(one)
    def keep(i):
        kept.append(1.0)

    gate = np.ones(1, bool)
    bindings = {u: lm.allocate(0), v: lm.allocate(1), on: gate, kept: lm.allocate()}
    prepared = lm.prepare(lm.sequence(step, keep), bindings, comm=COMM)
    gate[0] = RANK == 0
    with refused("ranks_disagree"):
        prepared.run()
    with refused("storage"):
        prepared.set(kept, np.ones(2 + RANK))
    with refused("ranks_disagree"):
        prepared.numpy(v if RANK else u)
    gate[0] = True
    prepared.run()
    assert (prepared.numpy(u) == 1).all()
