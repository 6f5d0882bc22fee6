import gc
import threading
import weakref

import numpy as np
import pytest

import localmath as lm
from localmath.runtime.cuda.options import stream_handle

f32, i32 = np.float32, np.int32
WAITS = ("cuStreamSynchronize", "cuEventSynchronize", "cuCtxSynchronize")


def particles(count):
    """A float scatter by computed keys, a grouped collection and a stencil in a repeat."""
    items, bins = lm.Space(count), lm.Space(300)
    key, mass, density = lm.Field(items, i32), lm.Field(items, f32), lm.Field(bins, f32)
    heavy = lm.Collection(f32, count, groups=bins)

    @lm.law(items)
    def deposit(n):
        density[key[n]] += np.exp(mass[n]) * mass[n] + 0.1
        if mass[n] > 0.5:
            heavy.append(mass[n], group=key[n])

    @lm.law(lm.periodic(bins))
    def smooth(i):
        density[i] = (density[i - 1] + density[i] + density[i + 1]) / 3

    random = np.random.default_rng(1)
    values = {key: random.integers(0, 300, count), mass: random.random(count, f32), density: 0, heavy: None}
    return lm.sequence(deposit, lm.repeat(smooth, 75)), values, density, heavy


def test_the_bits_are_the_cpus(run):
    law, values, density, heavy = particles(9001)
    on_gpu = run(law, values)
    on_cpu = lm.prepare(law, {descriptor: lm.allocate(value) for descriptor, value in values.items()}, backend="cpu")
    on_cpu.run()
    assert on_gpu(density).tobytes() == on_cpu.numpy(density).tobytes()
    assert on_gpu(heavy).records.tobytes() == on_cpu.numpy(heavy).records.tobytes()


def test_a_warm_execution_only_queues(prepare, mock):
    law, values, _, _ = particles(9001)
    prepared = prepare(law, values)
    mock.calls.clear()
    receipt = prepared.execute()
    assert mock.pending
    queueing = {"cuLaunchKernel", "cuGraphLaunch", "cuEventRecord"}
    assert set(mock.calls) <= queueing | {"cuCtxPushCurrent", "cuCtxPopCurrent"}
    if lm.CUDA().driver == "cuda-bindings":
        assert mock.calls["cuLaunchKernel"] == 1  # the last; the law itself is in graphs
    receipt.wait()
    assert not mock.pending


def test_dependencies_and_gates_are_decided_on_the_device(prepare, counter, mock, fails):
    first, second = (prepare(counter.law, {counter.u: 0}, lease_capacity=4) for _ in range(2))
    mock.calls.clear()
    good, bad = first.execute(step=1, ok=True), first.execute(step=10, ok=False)
    receipts = [second.execute(good, step=1, ok=True), second.execute(good, bad, step=10, ok=True)]
    receipts += [second.execute(step=100, ok=good.succeeded), second.execute(step=1000, ok=bad.succeeded)]
    assert not any(mock.calls[name] for name in WAITS)
    outcomes = [(error := receipt.settle()) and error.contract for receipt in receipts]
    assert outcomes == [None, "dependency", None, "assertion"]
    assert second.numpy(counter.u).tolist() == [101] * 5


def test_the_latch_holds_what_is_already_queued(prepare, counter):
    prepared = prepare(counter.law, {counter.u: 0}, lease_capacity=3, latch=True)
    receipts = [prepared.execute(step=1, ok=ok) for ok in (True, False, True)]
    assert [(error := receipt.settle()) and error.contract for receipt in receipts] == [None, "assertion", "latched"]
    prepared.reset()
    prepared.run(step=10, ok=True)
    assert prepared.numpy(counter.u).tolist() == [11] * 5


def test_each_queued_execution_has_its_own_parameters_and_report(prepare, counter):
    prepared = prepare(counter.law, {counter.u: 0}, lease_capacity=40)
    receipts = [prepared.execute(step=step, ok=step % 3 > 0) for step in range(40)]
    assert [receipt.settle() is None for receipt in receipts] == [step % 3 > 0 for step in range(40)]
    assert prepared.numpy(counter.u)[0] == sum(step for step in range(40) if step % 3)


def test_a_receipt_outlives_its_plan(prepare, counter, fails):
    bad = prepare(counter.law, {counter.u: 0}).execute(step=1, ok=False)
    gc.collect()
    with fails("dependency"):
        prepare(counter.law, {counter.u: 0}).execute(bad, step=1, ok=True).wait()
    with fails("assertion"):
        bad.wait()


def test_a_dependency_on_another_stream(counter, new_stream, fails):
    plans = [lm.prepare(counter.law, {counter.u: lm.allocate(0)}, lm.CUDA(stream=new_stream())) for _ in range(2)]
    with fails("dependency"):
        plans[1].execute(plans[0].execute(step=1, ok=False), step=1, ok=True).wait()
    plans[1].run(step=2, ok=True)
    assert plans[1].numpy(counter.u).tolist() == [2] * 5


@pytest.mark.filterwarnings("error")
def test_any_thread_may_run_and_free_a_plan(prepare, counter):
    plans, totals = [prepare(counter.law, {counter.u: 0})], []

    def work():
        prepared = plans.pop()
        prepared.run(step=3, ok=True)
        totals.append(prepared.numpy(counter.u).sum())

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert totals == [15]


def test_a_profile_times_each_stage(prepare):
    law, values, density, _ = particles(9001)
    profiled, plain = prepare(law, values), prepare(law, values)
    profile = profiled.profile()
    plain.run()
    assert min(stage.seconds for stage in profile.stages) > 0
    assert profiled.numpy(density).tobytes() == plain.numpy(density).tobytes()


def test_everything_is_freed_with_the_plan(prepare, mock):
    law, values, density, _ = particles(9001)
    prepare(law, values)  # the shared kernels stay loaded
    gc.collect()
    before = set(mock.objects), set(mock.memories)
    prepared = prepare(law, values)
    prepared.execute()
    view = prepared[density]
    del prepared
    gc.collect()
    assert len(mock.memories) == len(before[1]) + 1
    assert view.numpy().sum() > 0
    del view
    assert (set(mock.objects), set(mock.memories)) == before


def test_nothing_is_left_of_a_plan_on_a_users_stream(prepare, counter, new_stream, mock):
    prepare(counter.law, {counter.u: 0})
    backend = lm.CUDA(stream=new_stream())
    gc.collect()
    before = set(mock.objects), set(mock.memories), dict(mock.retained)
    prepared = lm.prepare(counter.law, {counter.u: lm.allocate(0)}, backend)
    prepared.run(step=1, ok=True)
    driver = weakref.ref(prepared.compilation.engine.driver)
    del prepared
    gc.collect()
    assert (set(mock.objects), set(mock.memories), dict(mock.retained)) == before and driver() is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("blocking", "shared"), [(False, False), (True, False), (False, True)])
def test_a_plan_that_dies_during_a_capture_does_not_spoil_it(prepare, counter, new_stream, mock, blocking, shared):
    prepare(counter.law, {counter.u: 0})
    stream = new_stream(blocking)
    gc.collect()
    before = set(mock.objects), set(mock.memories)
    prepared = lm.prepare(counter.law, {counter.u: lm.allocate(0)}, lm.CUDA(stream=stream if shared else None))
    prepared.execute(step=1, ok=True)
    mock.objects[stream_handle(stream)].captured = True
    del prepared
    gc.collect()
    mock.objects[stream_handle(stream)].captured = False
    assert not mock.violations
    if blocking or shared:  # then it is freed at the next allocation
        prepare(counter.law, {counter.u: 0})
        gc.collect()
    assert (set(mock.objects), set(mock.memories)) == before
