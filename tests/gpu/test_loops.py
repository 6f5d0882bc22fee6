"""Repeats that loop in their graph."""

import gc
import os
import signal
import threading

import numpy as np
import pytest
from mock_cuda.device import NOT_SUPPORTED

import localmath as lm
from localmath.runtime.cuda.drivers import driver_for

one = lm.Space(1)
rounds, steps, done = lm.Field(one, np.int64), lm.Field(one, np.int64), lm.Field(one, np.bool_)
START = {rounds: 0, steps: 0, done: False}


@lm.law(one)
def count(i, *, every: np.int64):
    rounds[i] += 1
    done[i] = rounds[i] % every == 0


@lm.law(one)
def step(i):
    steps[i] += 1
    done[i] = False


SOLVES = lm.repeat(lm.sequence(step, lm.repeat(count, 10**12, until=done)), 40)


@pytest.fixture(autouse=True)
def needs_loops():
    if not driver_for(lm.CUDA()).has_loops:
        pytest.skip("needs cuda-bindings and CUDA 12.4")


def test_nested_repeats_are_one_graph_and_execute_returns_at_once(prepare, mock):
    prepared = prepare(SOLVES, START)
    mock.calls.clear()
    receipt = prepared.execute(every=37)
    assert mock.calls["cuGraphLaunch"] == 1 and not any("Synchronize" in name or "Query" in name for name in mock.calls)
    receipt.wait()
    assert (prepared.numpy(steps)[0], prepared.numpy(rounds)[0]) == (40, 40 * 37)


def test_the_host_loops_if_the_driver_refuses(prepare, mock):
    mock.failing["cuGraphAddNode"] = NOT_SUPPORTED
    prepared = prepare(SOLVES, START)
    prepared.run(every=3)
    assert not mock.failing and prepared.numpy(rounds)[0] == 120


@pytest.mark.parametrize("wait", [lambda prepared: prepared.wait(), lambda prepared: prepared.numpy(rounds)])
def test_ctrl_c_in_any_wait_stops_what_is_queued(prepare, wait):
    prepared = prepare(SOLVES, START, lease_capacity=2, latch=True)
    receipts = [prepared.execute(every=10**15) for _ in range(2)]
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        wait(prepared)
    assert [receipt.settle().contract for receipt in receipts] == ["stopped"] * 2
    prepared.set(rounds, 0)
    prepared.run(every=2)
    assert prepared.numpy(rounds)[0] == 80


def test_a_plan_that_is_dropped_while_it_loops_leaves_nothing(prepare, mock):
    prepare(SOLVES, START)
    gc.collect()
    before = set(mock.objects), set(mock.memories)
    prepare(SOLVES, START).execute(every=5)
    gc.collect()
    assert (set(mock.objects), set(mock.memories)) == before and not mock.pending
