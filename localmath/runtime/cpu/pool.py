"""The process's one pool of threads (backends/cpu/pool.c). The first law that needs it builds it, through the cache."""

import ctypes
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from localmath.backends.cpu import Toolchain
from localmath.runtime import cache
from localmath.runtime.cpu import affinity

_loaded: list[ctypes.CDLL] = []
"""Only the first is used. Threads may race to load it, since a lock could be held at a fork."""


def thread_pool() -> ctypes.c_void_p:
    """The function for `Arguments.pool`. No thread starts until it is called."""
    if not _loaded:
        toolchain = Toolchain()
        load = partial(cache.load_copy, load=_load, name="pool.so")
        _loaded.append(cache.cached(["pool", toolchain.identity], toolchain.build_pool, load).value)
    # OpenMP may bind the main thread at any time from now, so the pool cannot take its CPUs from there.
    chosen = sorted(affinity.allowed_cpus()) if affinity.openmp_may_bind() else []
    _loaded[0].lm_pool_configure(affinity.usable_cpus(), (ctypes.c_int * len(chosen))(*chosen), len(chosen))
    return ctypes.cast(_loaded[0].lm_pool_run, ctypes.c_void_p)


def touch(starts: Sequence[int], size: int, threads: int) -> None:
    """Has each thread write first to its share of some stretches of zeros, each of `size` bytes."""
    thread_pool()
    pointers = (ctypes.c_void_p * len(starts))(*starts)
    _loaded[0].lm_pool_touch(pointers, ctypes.c_longlong(len(starts)), ctypes.c_longlong(size), threads)


def adopt(directory: Path) -> None:
    """Use one that is already built, unless the process has its pool."""
    if not _loaded:
        _loaded.append(cache.load_copy(directory, _load, "pool.so"))


def _load(directory: Path) -> ctypes.CDLL:
    return ctypes.CDLL(str(directory / "pool.so"))
