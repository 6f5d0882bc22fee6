"""A compiled law, loaded into this process."""

import _ctypes
import contextlib
import ctypes
import os
import weakref
from collections.abc import Iterator
from pathlib import Path

Poll = ctypes.CFUNCTYPE(ctypes.c_int)
Call = ctypes.CFUNCTYPE(None, ctypes.c_int)
_PAUSE_HARD = 2
_openmp_runtimes: dict[int | None, ctypes.CDLL] = {}


class Arguments(ctypes.Structure):
    """`lm_arguments` in host.h."""

    _fields_ = (
        ("buffers", ctypes.POINTER(ctypes.c_void_p)),
        ("poll", Poll),
        ("seconds", ctypes.POINTER(ctypes.c_double)),
        ("call", Call),
    )


class Library:
    """`setup` and `run` take `byref(Arguments)` and return the status word OK. The code unloads with this object."""

    def __init__(self, directory: Path) -> None:
        with _short_spins():
            library = ctypes.CDLL(str(directory / "law.so"))
        self.setup, self.run = library.lm_setup, library.lm_run
        self.threaded = bool(ctypes.c_int.in_dll(library, "lm_has_openmp").value)
        pause = getattr(library, "omp_pause_resource_all", None)
        address = pause and ctypes.cast(pause, ctypes.c_void_p).value
        if pause is not None and address not in _openmp_runtimes:
            # OpenMP's idle threads wait inside its library, so the first law that needs it keeps it loaded.
            _openmp_runtimes[address] = library
        else:
            weakref.finalize(self, _ctypes.dlclose, library._handle).atexit = False


@contextlib.contextmanager
def _short_spins() -> Iterator[None]:
    """libgomp spins for milliseconds, which a busy machine loses in every kernel. It reads this once, as it loads."""
    is_ours = not _openmp_runtimes and not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
    if is_ours:
        os.environ["GOMP_SPINCOUNT"] = "20000"
    try:
        yield
    finally:
        if is_ours:
            os.environ.pop("GOMP_SPINCOUNT", None)


def _stop_threads_before_fork() -> None:
    """A child would wait for ever on libgomp's threads, which a fork does not copy. LLVM's runtime copes by itself."""
    for library in _openmp_runtimes.values():
        if not hasattr(library, "__kmpc_fork_call"):
            library.omp_pause_resource_all(_PAUSE_HARD)


os.register_at_fork(before=_stop_threads_before_fork)
