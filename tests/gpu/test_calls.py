"""A law called on device arrays."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest

import localmath as lm
from localmath.runtime.cuda.drivers import calls
from localmath.runtime.cuda.options import stream_handle


def owner_on(counter, stream=None):
    return lm.prepare(counter.law, {counter.u: lm.allocate(0)}, lm.CUDA(stream=stream))


def test_the_backend_follows_the_arrays(counter):
    first, second, host = owner_on(counter), owner_on(counter), np.zeros(5, np.int64)
    for step, array in enumerate([first[counter.u], second[counter.u], host, first[counter.u]], 1):
        counter.law(u=array, step=step, ok=True)
    assert [first.numpy(counter.u)[0], second.numpy(counter.u)[0], host[0]] == [5, 2, 3]


@pytest.mark.skipif(lm.CUDA().driver == "pycuda", reason="pycuda cannot use a stream that it is told of")
def test_a_call_runs_on_the_callers_stream_and_does_not_keep_it(counter, driver, new_stream, monkeypatch):
    owner, law, launches = owner_on(counter), counter.law.using(), []
    call = type(driver).call

    def watched(name, *arguments):
        launches.extend([int(arguments[8])] if name == "cuLaunchKernel" else [])
        return call(name, *arguments)

    monkeypatch.setattr(type(driver), "call", staticmethod(watched))
    for stream in new_stream(), new_stream():
        interface = owner[counter.u].__cuda_array_interface__ | {"stream": stream_handle(stream)}
        law(u=SimpleNamespace(__cuda_array_interface__=interface), step=1, ok=True)
        assert launches[-2:] == [stream_handle(stream)] * 2  # the law, and its end
        launches.clear()
        with driver:
            calls.call("cuStreamDestroy", stream)
    del law
    gc.collect()
    assert owner.numpy(counter.u).tolist() == [2] * 5


def test_a_call_comes_behind_the_owners_work(counter, new_stream):
    owner = owner_on(counter, new_stream())
    owner.execute(step=7, ok=True)
    counter.law(u=owner[counter.u], step=1, ok=True)
    assert owner.numpy(counter.u).tolist() == [8] * 5


def test_host_arrays_go_to_the_gpu_only_when_asked(counter, fails):
    items = lm.Space(None)
    link = lm.FixedRelation(items, counter.u.space, degree=1, name="link")
    u, weight = counter.u, lm.Field(items, np.int64, name="weight")

    @lm.law(items)
    def scatter(i):
        u[link(i)] += weight[i]

    owner, table, weights = owner_on(counter), np.array([4, 4, 0]), np.array([1, 2, 3])
    with fails("storage", "weight is on the host"):
        scatter(u=owner[u], link=table, weight=weights)
    scatter, host = scatter.using(backend="cuda"), np.zeros(10, np.int64)
    scatter(u=owner[u], link=table, weight=weights)
    table[0] = 1
    scatter(u=owner[u], link=table, weight=weights)
    scatter(u=host[::-2], link=table, weight=weights)
    assert owner.numpy(u).tolist() == [6, 1, 0, 0, 5] and host.tolist() == [0, 2, 0, 0, 0, 0, 0, 1, 0, 3]
