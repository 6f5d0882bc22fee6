"""A run that is saved by some ranks resumes on others. The first argument is a folder that they share."""

import sys
import tracemalloc
from pathlib import Path

import h5py
import numpy as np

import localmath as lm

FOLDER = Path(sys.argv.pop(1))

from harness import COMM, RANK, RANKS, bindings_of, case, refused  # noqa: E402

FEWER = COMM.Split(RANK == 0)
cells, one = lm.Space((5, 7)), lm.Space(1)
u, total = lm.Field(cells, (np.float32, 2), name="u"), lm.Field(one, np.float32, name="total")


@lm.law(lm.periodic(cells))
def diffuse(i, j):
    u[i, j] = 0.3 * (u[i - 1, j] + u[i, j + 1] + u[i, j])


@lm.law(cells)
def add_up(i, j):
    total[0] = lm.reduce(u[i, j][0], order="tree")


law = lm.sequence(diffuse, add_up)
bindings = bindings_of(law)


def state(prepared):
    return prepared.numpy(u).tobytes(), prepared.numpy(total).tobytes()


@case
def a_run_resumes_on_other_ranks_and_partitions():
    alone = lm.prepare(law, bindings, "reference")
    scattered = np.random.default_rng(0).integers(1, RANKS, cells.shape)  # rank 0 owns nothing
    blocks = lm.prepare(law, bindings, comm=COMM)
    items = lm.prepare(law, bindings, comm=COMM, partition={cells: scattered})
    fewer = lm.prepare(law, bindings, comm=FEWER, partition={cells: (FEWER.size, 1)})
    assert not isinstance(items.owned(u)[0], slice)
    for step, plan in enumerate((blocks, items, fewer, items, blocks, fewer, blocks)):
        if step:
            plan.set(u, 0)
            assert plan.load(FOLDER / "run") == {"step": step - 1}
        assert state(plan) == state(alone)
        plan.run()
        alone.run()
        COMM.Barrier()
        if plan is not fewer or RANK:
            plan.save(FOLDER / "run", attributes={"step": step})
        COMM.Barrier()
        with h5py.File(FOLDER / "run" / "fields.h5", locking=False) as file:
            assert (file["u"][()].tobytes(), file["total"][()].tobytes()) == state(alone)


@case
def a_failure_on_one_rank_is_an_error_on_all():
    plan = lm.prepare(law, bindings, comm=COMM)
    plan.save(FOLDER / "bad")
    plan.run()
    before = state(plan)
    with refused("ranks_disagree"):
        plan.save(FOLDER / f"bad{RANK}")
    with refused("option", "attributes"):
        plan.save(FOLDER / "bad", attributes={"x": object if RANK == 1 else 0})
    with refused("ranks_disagree", "`save` of plan", "`run` of plan"):
        plan.run() if RANK == 1 else plan.save(FOLDER / "bad")
    with refused("ranks_disagree", "`load` of plan", "`save` of plan"):
        plan.save(FOLDER / "bad") if RANK == 1 else plan.load(FOLDER / "bad")
    if RANK == 0:
        next((FOLDER / "bad").glob(f"part-*-{RANKS - 1}.h5")).unlink()
    with refused("load", "missing or damaged"):
        plan.load(FOLDER / "bad")
    assert state(plan) == before


@case
def no_rank_holds_a_whole_field():
    line = lm.Space(3 << 20)
    big = lm.Field(line, np.float64, name="big")

    @lm.law(line)
    def number(i):
        big[i] = i

    if RANK == 0:
        alone = lm.prepare(number, {big: lm.allocate(np.arange(line.size))})
        alone.save(FOLDER / "big")
    plan = lm.prepare(number, {big: lm.allocate(0)}, comm=COMM)
    tracemalloc.start()
    plan.load(FOLDER / "big")
    plan.save(FOLDER / "big")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * line.size / RANKS + (4 << 20), peak
    assert (plan.numpy(big, local=True) == np.arange(line.size)[plan.owned(big)]).all()
