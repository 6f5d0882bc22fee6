"""A compiled law, loaded into this process."""

import _ctypes
import contextlib
import ctypes
import os
import re
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path

Poll = ctypes.CFUNCTYPE(ctypes.c_int)
Call = ctypes.CFUNCTYPE(None, ctypes.c_int)
_PAUSE_HARD = 2
_LEAST_STACK = 4 << 20
"""Bytes. A thread keeps a stage's local arrays and its batches of writes on its stack."""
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
        with _environment({} if _openmp_runtimes else _openmp_settings()):
            library = ctypes.CDLL(str(directory / "law.so"))
            if hasattr(library, "omp_get_max_threads"):
                library.omp_get_max_threads()  # libgomp has read its settings by now; LLVM's runtime waits for a call
        self.setup, self.run = library.lm_setup, library.lm_run
        self.threaded = bool(ctypes.c_int.in_dll(library, "lm_has_openmp").value)
        pause = getattr(library, "omp_pause_resource_all", None)
        address = pause and ctypes.cast(pause, ctypes.c_void_p).value
        if pause is not None and address not in _openmp_runtimes:
            # OpenMP's idle threads wait inside its library, so the first law that needs it keeps it loaded.
            _openmp_runtimes[address] = library
        else:
            weakref.finalize(self, _ctypes.dlclose, library._handle).atexit = False


def _openmp_settings() -> dict[str, str]:
    settings = {}
    if not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys():
        settings["GOMP_SPINCOUNT"] = "20000"  # the default is milliseconds, which a busy machine loses in every kernel
    size = re.fullmatch(r"\s*(\d+)\s*([BKMG]?)\s*", os.environ.get("OMP_STACKSIZE", "").upper())
    if size and int(size[1]) * 1024 ** "BKMG".index(size[2] or "K") < _LEAST_STACK:
        settings["OMP_STACKSIZE"] = f"{_LEAST_STACK}B"
    return settings


@contextlib.contextmanager
def _environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            os.environ.pop(name, None)
        os.environ.update(before)


def _stop_threads_before_fork() -> None:
    """A child would wait for ever on libgomp's threads, which a fork does not copy. LLVM's runtime copes by itself."""
    for library in _openmp_runtimes.values():
        if not hasattr(library, "__kmpc_fork_call"):
            library.omp_pause_resource_all(_PAUSE_HARD)


os.register_at_fork(before=_stop_threads_before_fork)
