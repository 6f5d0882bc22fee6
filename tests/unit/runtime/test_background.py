"""`execute` on the CPU returns before the work ends, where nobody can tell or the caller has agreed."""

import _thread
import os
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import localmath as lm

cells = lm.Space(64)
u, v = lm.Field(cells, np.int64, name="u"), lm.Field(cells, np.int64, name="v")
SOME, ENDLESS = 2_000_000, 2**62


@lm.law(cells)
def tick(i, *, ok: np.bool_):
    assert ok, "refused"
    u[i] += 1


@lm.law(cells)
def copy(i):
    v[i] = u[i]


ticks = lm.repeat(tick, lm.Parameter("n", np.int64))


def counter(binding=None, **options):
    return lm.prepare(ticks, {u: lm.allocate(0) if binding is None else binding}, threads=1, **options)


def interrupted(wait):
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        wait()


@pytest.mark.parametrize("wait", ["receipt", "plan", "numpy", "view", "run", "dependent"])
def test_execute_returns_from_an_endless_law_and_ctrl_c_in_any_wait_stops_it(wait, fails):
    prepared, other = counter(lease_capacity=3, latch=True), counter()
    prepared.execute(n=1, ok=True).wait()
    endless, behind = prepared.execute(n=ENDLESS, ok=True), prepared.execute(n=1, ok=True)
    dependent = other.execute(endless, n=1, ok=True)
    waits = {"receipt": behind.wait, "plan": prepared.wait, "numpy": lambda: prepared.numpy(u)}
    waits |= {"view": lambda: prepared[u], "run": lambda: prepared.run(n=1, ok=True), "dependent": dependent.wait}
    interrupted(waits[wait])
    assert (prepared.submission_capacity, other.submission_capacity) == (3, 1)
    for receipt in (endless, behind, dependent):
        assert receipt.state == "failed"
        with fails("stopped"):
            receipt.wait()
    (reached,) = set(prepared.numpy(u).tolist())
    prepared.run(n=2, ok=True)
    assert prepared.numpy(u).tolist() == [reached + 2] * 64 and not other.numpy(u).any()


def test_ctrl_c_leaves_what_another_thread_has_queued():
    mine, theirs, receipts = counter(), counter(), []
    thread = threading.Thread(target=lambda: receipts.append(theirs.execute(n=10 * SOME, ok=True)))
    thread.start()
    thread.join()
    interrupted(mine.execute(n=ENDLESS, ok=True).wait)
    receipts[0].wait()
    assert theirs.numpy(u)[0] == 10 * SOME


def test_every_use_of_a_plan_comes_behind_what_is_queued(fails):
    prepared, other = counter(lease_capacity=9, latch=True), counter(lease_capacity=9)
    first = prepared.execute(n=SOME, ok=True)
    assert prepared.numpy(u).tolist() == [SOME] * 64
    prepared.execute(n=SOME, ok=True)
    prepared.set(u, 0)
    prepared.execute(n=SOME, ok=True)
    bad, latched = prepared.execute(n=1, ok=False), prepared.execute(n=1, ok=True)
    refused, gated = other.execute(bad, n=1, ok=True), other.execute(n=5, ok=first.succeeded)
    prepared.reset()
    prepared.execute(n=SOME, ok=True)
    prepared.run(n=1, ok=True)
    prepared.execute(n=SOME, ok=True)
    assert prepared[u].tolist() == [3 * SOME + 1] * 64
    errors = [receipt.settle() for receipt in (bad, latched, refused, gated)]
    assert [error and error.contract for error in errors] == ["assertion", "latched", "dependency", None]
    assert other.numpy(u)[0] == 5


def test_a_law_has_run_when_execute_returns_if_the_caller_can_look():
    array = np.zeros(64, np.int64)
    borrowing, owning = counter(array), counter()
    assert owning.blocks_because is None
    for prepared, seen in ((borrowing, array), (owning, owning[u])):
        prepared.execute(n=SOME, ok=True)
        assert seen.tolist() == [SOME] * 64 and "hands_off" in prepared.blocks_because


def test_hands_off_lends_arrays_and_other_laws_on_them_wait(fails):
    array, result = np.zeros(64, np.int64), np.zeros(64, np.int64)
    lending, reader = counter(array, hands_off=True), lm.prepare(copy, {u: array, v: result})
    owner = lm.prepare(copy, {u: lm.allocate(0), v: lm.allocate(0)})
    readers = [
        lambda: copy(u=array, v=result) or result,
        lambda: copy.using(backend="reference")(u=array, v=result) or result,
        lambda: reader.run() or result,
        lambda: reader.execute().wait() or result,
        lambda: reader.numpy(u),
        lambda: owner.set(u, array) or owner.numpy(u),
        lambda: lm.prepare(copy, {u: lm.allocate(array), v: result}).numpy(u),
    ]
    for read in readers:
        before = read()[0]
        receipt = lending.execute(n=SOME, ok=True)
        assert read().tolist() == [before + SOME] * 64
        receipt.wait()
    receipt = lending.execute(n=ENDLESS, ok=True)
    copy(u=np.ones(64, np.int64), v=result)
    assert result.all()
    interrupted(receipt.wait)
    with fails("option"):
        counter(hands_off="yes")


def test_a_receipt_outlives_its_plan_and_keeps_no_memory():
    array = np.zeros(64, np.int64)
    gone, receipt = weakref.ref(array), counter(array, hands_off=True).execute(n=SOME, ok=True)
    del array
    receipt.wait()
    assert gone() is None and receipt.state == "succeeded"


def test_without_a_thread_the_law_runs_in_the_call(monkeypatch):
    def refuse(function, arguments):
        raise RuntimeError("can't start new thread")

    prepared = counter(lease_capacity=2)
    with monkeypatch.context() as patch:
        patch.setattr(_thread, "start_new_thread", refuse)
        prepared.execute(n=SOME, ok=True)
    prepared.execute(n=1, ok=True)
    prepared.wait()
    assert prepared.numpy(u)[0] == SOME + 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fork_waits_for_what_is_queued():
    prepared = counter(lease_capacity=2)
    receipt = prepared.execute(n=SOME, ok=True)
    if not (child := os.fork()):
        try:
            lm.waitall(receipt, prepared.execute(n=SOME, ok=True))
            os._exit(int(prepared.numpy(u)[0] != 2 * SOME))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0 and prepared.numpy(u)[0] == SOME


ENDING = """
import atexit, runpy, sys
atexit.register(lambda: print(prepared.execute(n=1, ok=True).wait() or prepared.numpy("u")[0] == 10**7 + 1))
prepared = runpy.run_path(sys.argv[1])["counter"](lease_capacity=2)
prepared.execute(n=int(sys.argv[2]), ok=True)
assert int(sys.argv[2]) == 10**7
"""


@pytest.mark.long
@pytest.mark.parametrize(("rounds", "code", "output"), [(10**7, 0, "True\n"), (ENDLESS, 1, "False\n")])
def test_a_program_ends_after_its_queued_work_unless_it_fails(rounds, code, output):
    command = [sys.executable, "-c", ENDING, __file__, str(rounds)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout) == (code, output), result.stderr
