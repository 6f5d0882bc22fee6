"""Stages whose sites are found as they run, and those that need all their items."""

import contextlib
import io
import weakref
from unittest import mock

import numpy as np
from harness import COMM, RANK, RANKS, case, compare, ways

import localmath as lm
from localmath.passes.distribute import relays

items, cells, one = lm.Space(90, name="items"), lm.Space((40, 30), name="cells"), lm.Space(1)
key, x = lm.Field(items, np.int64, name="key"), lm.Field(items, np.float32, name="x")
u, best = lm.Field(cells, np.float32, name="u"), lm.Field(cells, np.int64, name="best")
total, count = lm.Field(one, np.float32, name="total"), lm.Field(one, np.int64, name="count")
BOTH = {items: (RANKS,), cells: (1, RANKS)}


@case
def items_visit_the_ranks_that_they_write_to():
    found = lm.Collection(np.float32, 22, name="found")

    @lm.law(items)
    def deposit(p):
        old = u[39 - key[p] % 7, key[p] % 30]
        for k in range(key[p] % 4):
            u[key[p] % 7, (key[p] + 9 * k) % 30] += x[p] + old
        best[key[p] % 5, key[p] % 30] = lm.resolve(x[p], p)
        if key[p] > 90:
            found.append(x[p])
        total[0] = lm.reduce(x[p], order="tree")
        count[0] += key[p]
        key[p] = (key[p] * 7 + 1) % 101

    prepared, _ = compare(lm.repeat(deposit, 3), partition=BOTH)
    assert ways(prepared) == {"deposit": "visited"}
    assert lm.inspect(prepared)["ranks"]["stages"][0]["pages"] == ["u"]
    memory = weakref.ref(prepared._storage.find("x").arrays[0].keep)
    del prepared
    assert memory() is None


@case
def particles_move_to_the_rank_that_they_write_to():
    @lm.law(items)
    def deposit(p, *, bad: np.int64, t: np.int64):
        assert p + t != bad + 2 or t != 2
        u[key[p] % 40, key[p] // 4 % 30] += x[p]
        count[0] += key[p]

    @lm.law(items)
    def push(p):
        key[p] += p % 7 == 0
        x[p] = 0.5 * x[p] + u[0, key[p] // 4 % 30]
        total[0] += x[p]

    law, executions = lm.repeat(lm.sequence(deposit, push), 4, index="t"), [{"bad": bad} for bad in (-1, 77, -1)]
    prepared, failures = compare(law, None, executions, against="cpu", partition=BOTH)
    assert [failure and failure.item for failure in failures] == [None, 77, None]
    assert [stage["moves"] for stage in prepared.ranks()["stages"]] == [RANKS > 1, RANKS > 1, False]


@case
def a_few_sources_write_to_a_split_field_without_gathering_it():
    sources = lm.Space(5)
    where, sent = lm.Field(sources, np.int64), lm.Field(sources, np.float32)

    @lm.law(sources)
    def inject(s, *, step: np.int64):
        sent[s] += u[where[s] % 40, 3]
        u[where[s] % 40, where[s] % 30] += sent[s]
        best[s * step % 40, 1] = s

    prepared, failures = compare(
        inject,
        None,
        [{"step": step} for step in (9, 20, 7)],
        against="cpu",
        partition={cells: (RANKS, 1), sources: "whole"},
    )
    assert [failure and failure.contract for failure in failures] == [None, "conflict", None]
    assert [(stage["runs"], stage["gathers"]) for stage in prepared.ranks()["stages"]] == [("sifted", [])]


@case
def the_cuts_follow_a_crowd_of_particles():
    crowd, field = lm.Space(6000), lm.Space((64, 9))
    place, density = lm.Field(crowd, np.float64), lm.Field(field, np.float32)

    @lm.law(crowd)
    def walk(p):
        density[int(place[p]), p % 9] += np.float32(place[p])
        density[int(place[p]) + 1, p % 9] += np.float32(0.1)
        place[p] += 1

    start = {place: np.random.default_rng(0).uniform(0, 12, crowd.size)}
    prepared, failures = compare(lm.repeat(walk, 20), start, [{}] * 2, against="cpu", partition={field: (RANKS, 1)})
    (balance,) = prepared.ranks()["balance"] if RANKS > 1 else [{"items": [crowd.size]}]
    assert failures == [None] * 2 and max(balance["items"]) < 1.6 * crowd.size / RANKS, balance


@case
def the_first_failure_is_that_of_one_process():
    @lm.law(items)
    def scatter(p, *, bad: np.int64, far: np.int64, twice: np.int64):
        assert p != bad
        target = key[p + 90 * (p == far)]
        best[p % 40 if p != twice else 5, (target + p // 40 if p != twice else key[5]) % 30] = p
        x[p] = u[target % 40, 29 - p % 30]

    plans = [(20, 70, 85), (70, 20, 85), (10, 20, 85), (-1, -1, 85), (-1, -1, -1)]
    executions = [dict(zip(("bad", "far", "twice"), plan, strict=True)) for plan in plans]
    _, failures = compare(scatter, {key: np.arange(90) % 40 * 3}, executions, against="cpu", partition=BOTH)
    found = [failure and (failure.contract, failure.item) for failure in failures]
    assert found == [("assertion", 20), ("out_of_range", 20), ("assertion", 10), ("conflict", 85), None]


@case
def what_needs_all_its_items_runs_in_full_and_names_the_users_field():
    @lm.ordered(items, state={x: x})
    def walk(p):
        x[p] = 0.5 * x[key[p] % 90] + 1

    @lm.law(lm.interior(items, 1))
    def smooth(p):
        total[0] += x[p]
        x[p] = 0.5 * (x[p - 1] + x[p + 1])

    @lm.law(one)
    def clash(i, *, second: np.int64):
        x[count[0] % 2] = 1
        x[count[0] % 2 + second] = 2
        key[0] = lm.reduce(1, order="tree")

    law = lm.sequence(lm.repeat(smooth, 4), walk, clash)
    prepared, failures = compare(law, None, [{"second": 1}, {"second": 0}], against="cpu")
    assert ways(prepared) == {"smooth": "split", "smooth.chain": "relayed", "walk": "whole", "clash": "whole"}
    assert failures[0] is None and failures[1].message.endswith("'x'")


@case
def appends_are_computed_apart_and_published_by_all():
    members, sums = lm.Collection(np.int32, 90, groups=cells), lm.KeyedCollection(np.int64, np.float32, capacity=40)

    @lm.law(items)
    def sort(p):
        key[p] += 1
        if x[p] > 0:
            members.append(p, group=(key[p] % 3, 0), by=x[p])

    @lm.law(items)
    def tally(p, *, keys: np.int64):
        sums[key[p] % keys] += x[p]

    prepared, failures = compare(lm.sequence(sort, tally), None, [{"keys": 7}, {"keys": 99}], against="cpu")
    assert ways(prepared) == {"sort": "split", "sort.fold": "whole", "tally": "split", "tally.fold": "whole"}
    assert [failure and failure.contract for failure in failures] == [None, "overflow"]


@case
def an_ordered_stage_runs_by_lines():
    @lm.ordered(cells[-2::-1, 1:], state=[u])
    def upwards(i, j):
        u[i, j] = 0.5 * u[i + 1, j] + best[i, j - 1]

    @lm.ordered(cells[:, 1:], state=[u])
    def along(i, j):
        u[i, j] += 0.5 * u[i, j - 1]

    prepared, _ = compare(lm.repeat(lm.sequence(upwards, along), 2))
    assert ways(prepared) == {"upwards": "split", "along": "relayed" if RANKS > 1 else "split"}


@case
def a_sweep_across_the_cuts_runs_as_a_pipeline():
    @lm.ordered(cells[1:-1, -2:0:-1], state=[u])
    def relax(i, j):
        u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])

    @lm.ordered(cells[1:, :-1], state=[best])
    def slant(i, j):
        best[i, j] += best[i - 1, j + 1]

    with mock.patch.object(relays, "LEG_ITEMS", 1064 // RANKS // 2):
        prepared, _ = compare(lm.repeat(lm.sequence(relax, slant), 2), against="cpu")
    kinds = [step["kind"] for step in lm.inspect(prepared)["ranks"]["transfers"]]
    assert RANKS == 1 or (set(ways(prepared).values()) == {"relayed"} and kinds.count("relay") == 3)


@case
def keys_along_an_uncut_axis_need_no_survey():
    rows = lm.Space(40)

    @lm.law(rows)
    def running_sum(i):
        for j in range(1, 30):
            u[i, j] += u[i, j - 1]

    @lm.law(lm.periodic(cells))
    def tally(i, j):
        best[i, (best[i - 1, j * j % 30] + j) % 30] += 1

    prepared, _ = compare(lm.repeat(lm.sequence(running_sum, tally), 2))
    assert ways(prepared) == {"running_sum": "split", "tally": "split"}
    assert {step["kind"] for step in lm.inspect(prepared)["ranks"]["transfers"]} == {"exchange"}


@case
def pages_are_routed_alike_on_ranks_that_unroll_a_repeat_differently():
    @lm.law(lm.periodic(cells[:, :8]))
    def smooth(i, j):
        u[i, j] = 0.5 * (u[i - 1, j] + u[i + 1, j])

    @lm.law(items)
    def sample(p, *, t: int):
        x[p] += u[(p // 45 + 9 * t * t) % 40, 29 - p // 45 * 25]

    law = lm.repeat(lm.sequence(smooth, sample), 7, index="t")
    prepared, _ = compare(law, against="cpu", partition=BOTH, tuning={"grain": 1})
    fetches = COMM.allgather([call["kind"] for call in prepared.manifest.calls].count("fetch"))
    assert RANKS == 1 or set(fetches) == {1, 2}, fetches


@case
def the_first_rank_prints():
    @lm.law(items)
    def report(p):
        if p % 40 == 1:
            print(p, key[p])

    prepared = lm.prepare(report, {key: lm.allocate(np.arange(90) * 2)}, comm=COMM)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        prepared.run()
    assert printed.getvalue() == ("" if RANK else "1 2\n41 82\n81 162\n")
