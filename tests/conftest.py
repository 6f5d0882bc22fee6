"""Fixtures for every test. LM_BACKENDS chooses the backends, such as `LM_BACKENDS=cuda pytest` on a GPU."""

import contextlib
import gc
import importlib.util
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

import localmath as lm
from localmath.runtime.cpu.shortcut import shortcut

BACKENDS = os.environ.get("LM_BACKENDS", "reference,cpu,cuda-emulated").split(",")
# Open MPI: more ranks than cores, as any user, and on this machine alone.
OPEN_MPI = {
    "ALLOW_RUN_AS_ROOT": "1",
    "ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "MCA_rmaps_base_oversubscribe": "1",
    "MCA_hwloc_base_binding_policy": "none",
    "MCA_mpi_yield_when_idle": "1",
    "MCA_pml": "ob1",
    "MCA_btl": "self,vader",
    "MCA_btl_vader_single_copy_mechanism": "none",
    "MCA_oob_tcp_if_include": "lo",
    "MCA_plm": "isolated",
    "MCA_ess_singleton_isolated": "1",
}


def pytest_configure():
    """A process that a shell starts in the background ignores Ctrl-C, by which some tests end an endless loop."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if (mark := item.get_closest_marker("long_on")) and item.callspec.params["backend"] in mark.args:
            item.add_marker("long")


def pytest_collection_finish():
    """IR is many small objects, so the collector would go through all that has been imported again and again."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """A cache of the run's own, IR verified after every pass, and this Python's commands first on the path."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOCALMATH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("LOCALMATH_CPU_CACHES_KB", "32768,512")  # so that schedules do not depend on the machine
        patch.setenv("LOCALMATH_VERIFY", "1")
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.setenv("MPLBACKEND", "Agg")
        for name, value in OPEN_MPI.items():
            patch.setenv(f"OMPI_{name}", value)
        yield


@pytest.fixture
def require_mpi():
    """`require_mpi(program)` skips the test if the program uses MPI and there is none."""

    def require_mpi(program="mpi4py"):
        found = shutil.which("mpiexec") and all(map(importlib.util.find_spec, ("mpi4py", "pymetis")))
        if "mpi4py" in program and not found:
            pytest.skip("it needs mpiexec and the mpi extra")

    return require_mpi


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    """An empty cache for one test. The shortcut is loaded first, so that only the test's own entries appear."""
    shortcut()
    monkeypatch.setenv("LOCALMATH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture
def prepare(backend):
    """`prepare(law, values, **options)` on owned storage. A value is initial values, None, or a ready binding."""
    ready = lm.MutableRelationStorage | type(lm.allocate()) | type(lm.temporary())

    def prepare(law, values, **options):
        bindings = {key: value if isinstance(value, ready) else lm.allocate(value) for key, value in values.items()}
        return lm.prepare(law, bindings, backend=backend, **options)

    return prepare


@pytest.fixture
def run(prepare):
    """`run(law, values, **parameters)` executes once and gives `prepared.numpy`."""

    def run(law, values, /, **parameters):
        prepared = prepare(law, values)
        prepared.run(**parameters)
        return prepared.numpy

    return run


@pytest.fixture
def fails():
    """`with fails(contract) as caught:` expects a LocalMathError with that contract, which is `caught.value`."""

    @contextlib.contextmanager
    def fails(contract, match=None):
        with pytest.raises(lm.LocalMathError, match=match) as caught:
            yield caught
        assert caught.value.contract == contract, str(caught.value)

    return fails
