"""One GPU for each rank."""

import os
from unittest import mock

import numpy as np
from harness import BACKEND, COMM, RANKS, bindings_of, case, compare, refused

import localmath as lm

items, cells, one = lm.Space(50), lm.Space((12, 9)), lm.Space(1)
x, u, total = lm.Field(items, np.int16), lm.Field(cells, (np.float32, 2)), lm.Field(one, np.float32)


@lm.law(lm.periodic(cells))
def smooth(i, j):
    total[0] = lm.reduce(u[i, j][0], order="tree")
    u[i, j] = 0.5 * (u[i - 1, j] + u[i, j + 1])


@lm.law(items)
def deposit(p, *, bad: np.int64):
    assert p != bad
    u[x[p] % 12, p % 9] += u[p % 12, x[p] % 9]
    x[p] += 1


law = lm.repeat(lm.sequence(smooth, deposit), 3)
options = {"partition": {items: (RANKS,), cells: (1, RANKS)}}


@case
def messages_go_through_the_host_or_from_the_device():
    for buffers in ("host", "device") if BACKEND == "cuda-emulated" else ("auto",):
        with mock.patch.dict(os.environ, {"LOCALMATH_MPI_BUFFERS": buffers}):
            prepared, failures = compare(law, None, [{"bad": -1}, {"bad": 47}, {"bad": -1}], against="cpu", **options)
        assert [failure and failure.item for failure in failures] == [None, 47, None]
        assert prepared.manifest.target == "cuda" and prepared.traffic.messages > 0


@case
def a_latch_holds_and_stages_are_timed():
    prepared = lm.prepare(law, bindings_of(law, {x: 0}), BACKEND, comm=COMM, latch=True, **options)
    with refused("assertion", "item: 3"):
        prepared.execute(bad=3).wait()
    with refused("latched"):
        prepared.run(bad=-1)
    prepared.reset()
    assert "deposit" in [stage.name for stage in prepared.profile(bad=-1).stages]
    assert (prepared.numpy(x) == 3).all()
