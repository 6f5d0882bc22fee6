import dataclasses
import math

import numpy as np
import pytest
from xdsl.dialects import arith
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

import localmath as lm
from localmath.dialects import law as ops


def test_leases_are_held_until_the_wait(counter, prepare, fails):
    prepared = prepare(counter.law, {counter.ticks: 0}, lease_capacity=2)
    first, second = prepared.execute(ok=True), prepared.execute(ok=False)
    for submit in (prepared.execute, prepared.run, prepared.profile):
        with fails("lease"):
            submit(ok=True)
    first.wait()
    first.wait()
    assert prepared.submission_capacity == 1 and (first.state, second.state) == ("succeeded", "pending")
    for wait in (prepared.wait, second.wait):
        with fails("assertion"):
            wait()
    assert prepared.submission_capacity == 2 and prepared.numpy(counter.ticks).tolist() == [1]
    assert repr(second) == "Receipt(Law(tick), execution 2, failed)"


def test_waitall_settles_all_and_raises_the_first_in_argument_order(counter, prepare, fails):
    prepared = prepare(counter.law, {counter.ticks: 0}, lease_capacity=4)
    bad = prepared.execute(ok=False)
    child = prepared.execute(bad, ok=True)
    grandchild, free = prepared.execute(child, ok=True), prepared.execute(ok=True)
    with fails("dependency"):
        lm.waitall(free, grandchild, bad, child)
    assert prepared.submission_capacity == 4 and prepared.numpy(counter.ticks).tolist() == [1]
    for misuse in (lm.waitall, prepared.execute):
        with fails("dependency", "not a receipt"):
            misuse([free])


def test_receipts_cross_plans_and_backends(counter, prepare, fails):
    here = prepare(counter.law, {counter.ticks: 0}, lease_capacity=9)
    there = lm.prepare(counter.law, {counter.ticks: lm.allocate(0)}, "reference", lease_capacity=9)
    for first, second in ((here, there), (there, here), (here, here)):
        good, bad = first.execute(ok=True), first.execute(ok=False)
        second.execute(good, ok=good.succeeded).wait()
        with fails("dependency"):
            second.execute(good, bad, ok=True).wait()
        with fails("assertion"):
            second.run(ok=bad.succeeded)
        assert good.succeeded and not bad.succeeded
    assert (here.numpy(counter.ticks)[0], there.numpy(counter.ticks)[0]) == (4, 2)


def test_a_latch_holds_until_reset(counter, prepare, fails):
    prepared = prepare(counter.law, {counter.ticks: 0}, latch=True, lease_capacity=2)
    bad, later = prepared.execute(ok=False), prepared.execute(ok=True)
    with fails("latched"):
        lm.waitall(later, bad)
    with fails("latched"):
        prepared.run(ok=True)
    prepared.reset()
    with fails("dependency"):
        prepared.execute(bad, ok=True).wait()
    prepared.run(ok=True)
    assert prepared.numpy(counter.ticks).tolist() == [1]


@pytest.fixture
def echo(prepare):
    one = lm.Space(1)
    real, whole = lm.Field(one, np.float32), lm.Field(one, np.uint64)
    bounded = lm.Parameter("bounded", np.float32, bounds=(0, 0.1))

    @lm.law(one)
    def store(i, *, x: np.float32, self: np.uint64):
        real[i], whole[i] = x + bounded, self

    prepared = prepare(store, {real: None, whole: None})

    def echo(**changes):
        """Through `run` and through `execute`, which must agree."""
        parameters, results = {"x": 0.0, "self": 0, "bounded": 0.0} | changes, []
        for submit in (prepared.run, lambda **values: prepared.execute(**values).wait()):
            try:
                submit(**parameters)
                results.append((str(prepared.numpy(real)[0]), int(prepared.numpy(whole)[0])))
            except lm.LocalMathError as error:
                results.append(error.contract)
        assert results[0] == results[1]
        return results[0]

    return echo


def test_parameters_convert_as_stores_do(echo):
    values = [0.1, 3, True, np.float64(0.5), np.float32(2), np.array(1.5), 1e300, 10**400, math.nan]
    assert [echo(x=x)[0] for x in values] == ["0.1", "3.0", "1.0", "0.5", "2.0", "1.5", "inf", "inf", "nan"]
    assert [echo(self=n)[1] for n in (2**64 - 1, np.uint64(2**63), np.int8(4), True)] == [2**64 - 1, 2**63, 4, 1]
    assert [echo(bounded=x)[0] for x in (0, 0.1, np.float32(0.1))] == ["0.0", "0.1", "0.1"]


def test_unfit_parameters_are_refused(echo):
    changes = [{"x": x} for x in ("1", None, 1j, [1.0], np.ones(1))] + [{"self": n} for n in (1.0, -1, 2**64, 10**5000)]
    changes += [{"bounded": x} for x in (0.11, -1, math.nan)] + [{"other": 1}]
    assert [echo(**change) for change in changes] == ["parameter"] * len(changes)


def test_the_three_steps_can_be_taken_apart(copier, backend, fails):
    law, source, target = copier(2)
    bound = lm.bind(law, {source: lm.allocate([1, 2]), target: lm.allocate(0)})
    plan = lm.plan(bound, backend)
    first, second, third = lm.prepare(plan), plan.prepare(latch=True), lm.prepare(bound, backend=backend)
    first.run()
    third.run()
    assert [prepared.numpy(target).tolist() for prepared in (first, second, third)] == [[1, 2], [0, 0], [1, 2]]
    assert repr(plan).startswith(f"Plan(Law(copy), backend={backend!r}")
    with fails("option"):
        lm.prepare(plan, backend="cpu")


@pytest.mark.parametrize(
    "options",
    [
        {"backend": "gpu"},
        {"threads": 0},
        {"threads": 1.5},
        {"threads": 10**6},
        {"lease_capacity": 0},
        {"latch": "yes"},
        {"fast": True},
        {"passes": ["cse"]},
        {"tuning": {"gain": 1}},
        {"tuning": {"grain": "1"}},
    ],
    ids=str,
)
def test_bad_options_are_refused(copier, fails, options):
    law, source, target = copier()
    with fails("option"):
        lm.prepare(law, {source: lm.allocate(1), target: lm.allocate()}, **options)


@dataclasses.dataclass(frozen=True)
class Negate(ModulePass):
    name = "negate"

    def apply(self, ctx, module):
        for publish in [op for op in module.walk() if isinstance(op, ops.PublishOp)]:
            negated = arith.NegfOp(publish.values[0])
            Rewriter.replace_op(publish, [negated, ops.PublishOp(publish.through, publish.site, [negated.result])])


@dataclasses.dataclass(frozen=True)
class Enlarge(ModulePass):
    name = "enlarge"

    def apply(self, ctx, module):
        space = next(op for op in module.ops if isinstance(op, ops.SpaceOp))
        Rewriter.replace_op(space, ops.SpaceOp(space.label.data, [100]))


def test_a_domain_adds_its_own_passes(copier, prepare, fails):
    law, source, target = copier(2)
    for passes, expected in (((), [1, 2]), ([Negate()], [-1, -2]), ([Negate, Negate], [1, 2])):
        prepared = prepare(law, {source: [1, 2], target: None}, passes=passes)
        prepared.run()
        assert prepared.numpy(target).tolist() == expected
    assert [step["name"] for step in lm.compilation_report(prepared)["domain_passes"]] == ["negate"] * 2
    with fails("invalid_ir", "which is bound"):
        prepare(law, {source: [1, 2], target: None}, passes=[Enlarge()])
