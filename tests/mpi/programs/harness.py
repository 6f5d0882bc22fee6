"""Cases that every rank runs. A program's arguments choose some by name."""

import contextlib
import gc
import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from mpi4py import MPI

import localmath as lm

gc.freeze()  # as in tests/conftest.py
gc.set_threshold(20_000, 20, 20)

COMM = MPI.COMM_WORLD
RANK, RANKS = COMM.rank, COMM.size
BACKEND = os.environ.get("LM_RANKS_BACKEND", "cpu")


def case(function):
    if function.__name__ in sys.argv or len(sys.argv) == 1:
        function()
        COMM.Barrier()
        if RANK == 0:
            print(function.__name__, "passed", flush=True)


def run_seeds(ways_taken):
    """The program's arguments are the first seed and how many. A seed that takes no way is not counted."""
    (first, count), taken = map(int, sys.argv[1:]), []
    for seed in range(first, first + count):
        try:
            taken += filter(None, [ways_taken(seed)])
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    if RANK == 0:
        print(len(taken), "agree;", dict(Counter(way for ways in taken for way in ways)))


@contextlib.contextmanager
def shared_folder():
    """It is kept after a failure, which names it."""
    folder = Path(COMM.bcast(None if RANK else tempfile.mkdtemp()))
    try:
        yield folder
    except Exception as error:
        error.add_note(f"in {folder}")
        raise
    COMM.Barrier()
    if RANK == 0:
        shutil.rmtree(folder)


def noise(field, seed=0):
    """Floats of many sizes, so that a sum in another order has other bits."""
    rng, shape = np.random.default_rng(seed), field.space.shape + field.dtype.shape
    if field.dtype.base.kind == "f":
        return rng.standard_normal(shape) * 10.0 ** rng.integers(-2, 3, shape)
    return rng.integers(0, 2 if field.dtype.base.kind == "b" else 100, shape)


def bindings_of(law, given=None):
    """What is not given is noise."""
    fields = [field for field in law.descriptors.values() if isinstance(field, lm.Field)]
    values = {each: None for each in law.descriptors.values() if isinstance(each, lm.Collection)}
    values |= {field: noise(field, seed) for seed, field in enumerate(fields)} | (given or {})
    return {
        key: value if isinstance(value, type(lm.temporary())) else lm.allocate(value) for key, value in values.items()
    }


def rows_of(values, at):
    return lm.rows({name: table[at] for name, table in values.items()} if isinstance(values, dict) else values[at], at)


def dealt(size, seed):
    """This rank's items, in no order. The shares are uneven or empty, and some items are in two of them."""
    rng = np.random.default_rng(seed)
    first, second = rng.choice(RANKS, (2, size), p=rng.dirichlet(np.full(RANKS, 0.5)))
    return rng.permutation(np.flatnonzero((first == RANK) | (second == RANK) & (rng.random(size) < 0.2)))


def _outcome(prepared, parameters):
    try:
        return prepared.run(**parameters)
    except lm.LocalMathError as error:
        return error


def _bits(values):
    values = np.asarray(values)
    return None if values.dtype == object else (values.dtype, values.shape, values.tobytes())


def require_same(ranked, alone, bindings):
    for field, binding in bindings.items():
        if isinstance(field, lm.Field) and not isinstance(binding, type(lm.temporary())):
            assert _bits(ranked.numpy(field)) == _bits(alone.numpy(field)), field
        elif isinstance(field, lm.Collection):
            actual, expected = ranked.numpy(field), alone.numpy(field)
            assert [*map(_bits, vars(actual).values())] == [*map(_bits, vars(expected).values())], (actual, expected)


def compare(law, given=None, executions=({},), against="reference", rows=None, **options):
    """Checks each execution's fields and failure against one process. Gives the plan on ranks, and the failures.

    `rows` has the items that this rank gives of some tables and fields.
    """
    bindings = bindings_of(law, given)
    own = bindings | {key: rows_of(bindings[key].values, at) for key, at in (rows or {}).items()}
    ranked, alone = lm.prepare(law, own, BACKEND, comm=COMM, **options), lm.prepare(law, bindings, backend=against)
    failures = []
    for parameters in executions:
        actual, expected = _outcome(ranked, parameters), _outcome(alone, parameters)
        assert str(actual) == str(expected), f"{actual}\n{expected}"
        failures.append(actual)
        require_same(ranked, alone, bindings)
    return ranked, failures


def ways(prepared):
    return {stage["name"]: stage["runs"] for stage in lm.inspect(prepared)["ranks"]["stages"]}


@contextlib.contextmanager
def refused(contract, *words):
    try:
        yield
    except lm.LocalMathError as error:
        assert error.contract == contract and all(word in str(error) for word in words), str(error)
        assert len(set(COMM.allgather(str(error)))) == 1
    else:
        raise AssertionError(f"{contract} was not raised")
