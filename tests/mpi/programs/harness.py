"""Cases that every rank runs. A program's arguments choose some by name."""

import contextlib
import sys

import numpy as np
from mpi4py import MPI

import localmath as lm

COMM = MPI.COMM_WORLD
RANK, RANKS = COMM.rank, COMM.size


def case(function):
    if function.__name__ in sys.argv or len(sys.argv) == 1:
        function()
        COMM.Barrier()
        if RANK == 0:
            print(function.__name__, "passed", flush=True)


def noise(field, seed=0):
    """Floats of many sizes, so that a sum in another order has other bits."""
    rng, shape = np.random.default_rng(seed), field.space.shape + field.dtype.shape
    if field.dtype.base.kind == "f":
        return rng.standard_normal(shape) * 10.0 ** rng.integers(-2, 3, shape)
    return rng.integers(0, 2 if field.dtype.base.kind == "b" else 100, shape)


def bindings_of(law, given=None):
    """What is not given is noise."""
    fields = [field for field in law.descriptors.values() if isinstance(field, lm.Field)]
    values = {field: noise(field, seed) for seed, field in enumerate(fields)} | (given or {})
    return {
        key: value if isinstance(value, type(lm.temporary())) else lm.allocate(value) for key, value in values.items()
    }


def _outcome(prepared, parameters):
    try:
        return prepared.run(**parameters)
    except lm.LocalMathError as error:
        return error


def compare(law, given=None, executions=({},), against="reference", **options):
    """Checks each execution's fields and failure against one process. Gives the plan on ranks, and the failures."""
    bindings = bindings_of(law, given)
    ranked, alone = lm.prepare(law, bindings, comm=COMM, **options), lm.prepare(law, bindings, backend=against)
    failures = []
    for parameters in executions:
        actual, expected = _outcome(ranked, parameters), _outcome(alone, parameters)
        assert str(actual) == str(expected), f"{actual}\n{expected}"
        failures.append(actual)
        for field, binding in bindings.items():
            if isinstance(field, lm.Field) and not isinstance(binding, type(lm.temporary())):
                assert ranked.numpy(field).tobytes() == alone.numpy(field).tobytes(), field
    return ranked, failures


@contextlib.contextmanager
def refused(contract, *words):
    try:
        yield
    except lm.LocalMathError as error:
        assert error.contract == contract and all(word in str(error) for word in words), str(error)
        assert len(set(COMM.allgather(str(error)))) == 1
    else:
        raise AssertionError(f"{contract} was not raised")
