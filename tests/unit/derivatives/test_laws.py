"""Derivatives of whole laws."""

import pickle

import numpy as np
import pytest

import localmath as lm
from tools.fuzz_derivatives.__main__ import COMPILED, verdict
from tools.fuzz_derivatives.judging import judge, partners_of, run

line, one = lm.Space(6), lm.Space(1)
old, now, new, speed = (lm.Field(line, float, name=name) for name in ("old", "now", "new", "speed"))
loss, source = lm.Field(one, float, name="loss"), lm.Field(lm.Space(9), float, name="source")
VALUES = dict(zip(("old", "now", "new", "speed"), np.random.default_rng(0).random((4, 6)), strict=True))
VALUES |= {"loss": np.zeros(1), "source": np.linspace(0, 1, 9)}


@lm.law(line[1:-1])
def propagate(i, *, t: np.int8):
    new[i] = 2 * now[i] - old[i] + speed[i] * (now[i - 1] - 2 * now[i] + now[i + 1]) + source[t % 9] * (i == 2)


@lm.law(one)
def listen(i):
    loss[0] += now[4] ** 2


def wave(rounds):
    return lm.repeat(lm.sequence(propagate, lm.rotate(old, now, new), listen), rounds, index="t")


def checkpoint_bytes(law):
    tapes = [each for name, each in law.descriptors.items() if ".checkpoints" in name or ".tape" in name]
    return sum(tape.space.size * tape.dtype.itemsize for tape in tapes)


def test_a_wave_has_the_same_gradient_with_any_checkpoints():
    assert judge(wave(9), VALUES, [*VALUES], memory=3 * 48 + 8) == "agrees"


@pytest.mark.long
def test_a_wave_has_the_same_gradient_on_any_backend(backend):
    options = {"backend": backend} | ({"threads": 3, "tuning": {"grain": 1}} if backend == "cpu" else {})
    assert judge(wave(9), VALUES, [*VALUES], [options], memory=7 * 48 + 16) == "agrees"


def test_few_checkpoints_serve_many_rounds():
    @lm.law(one)
    def grow(i, *, t: int):
        loss[0] = np.sin(loss[0] + t) + loss[0] / 2

    law, pairs = lm.repeat(grow, lm.Parameter("rounds", int), index="t"), partners_of(grow, ["loss"])
    derivatives = [lm.jvp(law, pairs), *(lm.vjp(law, pairs, memory=8 * count) for count in (1, 3, 6))]
    for rounds in (0, 1, 6, 31):
        given = {"loss": np.ones(1), "dloss": np.ones(1), "rounds": rounds}
        tangent, first, *others = (run(each, given)["dloss"][0] for each in derivatives)
        assert others == [first, first] and first == pytest.approx(tangent, rel=1e-12)


def test_checkpoints_stay_within_their_memory(fails):
    @lm.law(line)
    def square(i):
        now[i] = now[i] * now[i]

    @lm.law(lm.periodic(line))
    def smooth(i):
        now[i] = (now[i - 1] + now[i + 1]) * speed[i]

    pairs = partners_of(square, ["now"])
    assert checkpoint_bytes(lm.vjp(lm.repeat(square, 10_000), pairs, memory=500)) == 480
    assert checkpoint_bytes(lm.vjp(lm.repeat(lm.repeat(square, 99), 99), pairs, memory=500)) <= 500
    assert checkpoint_bytes(lm.vjp(lm.repeat(square, 10_000), pairs)) == 200 * 48
    assert checkpoint_bytes(lm.vjp(lm.repeat(square, 10_000), pairs, memory=10**9)) == 10_000 * 48
    assert checkpoint_bytes(lm.vjp(lm.repeat(smooth, 10_000), pairs)) == 0
    with fails("not_differentiable", "less than one checkpoint"):
        lm.vjp(lm.repeat(square, 5), pairs, memory=47)


def test_ten_thousand_rounds_run_within_their_memory():
    ring = lm.Space(1000)
    u = lm.Field(ring, float, name="u")

    @lm.law(ring)
    def drift(i):
        u[i] = u[i] - 1e-4 * u[i] * u[i]

    values, slopes = np.ones(1000), np.ones(1000)
    law = lm.vjp(lm.repeat(drift, 10_000), partners_of(drift, "u"), memory=40 * 8000)
    prepared = lm.prepare(law, {"u": values, "du": slopes}, threads=1)
    prepared.run()
    assert lm.inspect(prepared)["workspace_bytes"] <= (40 + 4) * 8000
    np.testing.assert_allclose([values, slopes], np.repeat([[1 / 2], [1 / 4]], 1000, 1), rtol=1e-3)  # u / (1 + u t)


def test_a_costly_stage_is_taped_and_not_run_again():
    many = lm.Space(40)

    @lm.law(many)
    def deposit(p):
        loss[0] = lm.reduce(np.sin(now[p % 6] + p), seed=0)

    @lm.law(line)
    def respond(i):
        now[i] = np.sin(now[i] * loss[0])

    law, values = lm.repeat(lm.sequence(deposit, respond), 5), {"now": VALUES["now"], "loss": np.zeros(1)}
    stages = lm.inspect(lm.vjp(law, partners_of(law, ["now"]), memory=1000))["stages"]
    assert [stage["name"] for stage in stages].count("deposit") == 1
    assert judge(law, values, ["now"], memory=48) == "agrees"


@pytest.mark.parametrize("rounds", [-1, 129])
def test_a_bad_number_of_rounds_fails_and_changes_nothing(rounds):
    assert judge(wave(lm.Parameter("rounds", int)), VALUES | {"rounds": rounds}, ["speed", "loss"]) == "fails"


def test_a_failure_in_a_late_round_changes_nothing():
    @lm.law(line)
    def double(i):
        assert now[i] < 4
        now[i] = 2 * now[i] * speed[i] + 1

    assert judge(lm.repeat(double, 9), {name: VALUES[name] for name in ("now", "speed")}, ["now", "speed"]) == "fails"


def test_a_derivative_joins_prints_and_pickles_as_any_law():
    backward = lm.vjp(lm.repeat(listen, 2), partners_of(listen, ["now", "loss"]))
    for law, times in ((lm.sequence(backward, backward), 2), (lm.parse(backward.to_mlir()), 1)):
        given = {"now": np.arange(6.0), "dnow": np.zeros(6), "loss": np.zeros(1), "dloss": np.ones(1)}
        assert run(pickle.loads(pickle.dumps(law)), given)["dnow"].tolist() == [0, 0, 0, 0, 16 * times, 0]


@pytest.mark.long
@pytest.mark.parametrize("seed", range(24))
def test_generated_programs(seed, tmp_path):
    assert verdict(seed, tmp_path / "program.py", COMPILED if seed == 5 else ()) not in ("invalid", "rough")


def test_a_call_sees_nothing_of_what_a_derivative_keeps():
    kept = lm.Collection(float, 6, name="kept")

    @lm.law(line)
    def select(i):
        if now[i] > 3:
            kept.append(now[i] ** 2)

    @lm.law(kept)
    def add(k):
        loss[0] += (k + 1) * kept.records[k]

    backward, gradient = lm.vjp(lm.sequence(select, add), partners_of(listen, ["now", "loss"])), np.zeros(6)
    results = backward.using(backend="reference")(now=np.arange(6.0), dnow=gradient, loss=np.zeros(1), dloss=np.ones(1))
    assert [*results] == ["kept"] and gradient.tolist() == [0, 0, 0, 0, 8, 20]


def test_stages_in_place_tape_only_what_their_adjoints_take():
    @lm.law(line[:-1])
    def pull(i):
        old[i] += now[i + 1] - now[i]

    @lm.law(line[1:])
    def push(i):
        now[i] += speed[i] * (old[i] - old[i - 1])

    @lm.law(line[4])
    def hear(i):
        loss[0] += np.sin(now[i])

    law = lm.repeat(lm.sequence(pull, push, hear), 5)
    values = {name: VALUES[name] for name in ("old", "now", "speed", "loss")}
    stages = lm.inspect(lm.vjp(law, partners_of(law, [*values]), memory=1000))["stages"]
    assert [stage["name"] for stage in stages].count("pull") == 1
    assert judge(law, values, [*values], memory=96) == "agrees"
