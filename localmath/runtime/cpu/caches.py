"""The caches of the CPUs that this process was given, as the options `cache` and `core_cache` of law-schedule."""

import ctypes
import functools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from localmath.diagnostics import LocalMathError
from localmath.dialects.law import Options
from localmath.runtime.cpu.affinity import allowed_cpus

_CPUS = Path("/sys/devices/system/cpu")
_MOST_FOR_A_THREAD = 8 << 20
"""A virtual machine sees the whole last level of its host, which it shares with many others."""


class _Cache(NamedTuple):
    level: int
    size: int
    cpus: frozenset[int]


def caches_for(threads: int) -> dict[str, int]:
    """What that many threads can count on. It is empty if the system does not say."""
    if text := os.environ.get("LOCALMATH_CPU_CACHES_KB"):
        if not (given := re.fullmatch(r"([1-9][0-9]{0,8}), *([1-9][0-9]{0,8})", text)):
            message = "LOCALMATH_CPU_CACHES_KB is not the kilobytes of the last level and of a core's own cache"
            raise LocalMathError("option", message, expected="two numbers, such as 32768,512", actual=repr(text))
        return {"cache": int(given[1]) << 10, "core_cache": int(given[2]) << 10}
    cpus = frozenset(allowed_cpus())
    if not (found := _caches_of(cpus)):
        return {}
    busy, last = min(threads, len(cpus)), max(cache.level for cache in found)
    own = min(cache.size // -(-len(cache.cpus) * busy // len(cpus)) for cache in found if cache.level == 2)
    sizes = [cache.size for cache in found if cache.level == last]
    shared = max(*sizes, sum(sizes) * busy // len(cpus), own * busy)
    return {"cache": min(shared, max(Options.cache, _MOST_FOR_A_THREAD * busy)), "core_cache": max(own, 1)}


@functools.cache
def _caches_of(cpus: frozenset[int]) -> list[_Cache]:
    """Each cache of the last level, and one of the second level under it, with those of `cpus` that share them."""
    found: list[_Cache] = []
    left = set(cpus)
    try:
        while left:
            caches = sorted(_by_sysctl(min(left)) if sys.platform == "darwin" else _by_sysfs(min(left)))
            found += [cache._replace(cpus=cache.cpus & cpus | {min(left)}) for cache in caches]
            left -= found[-1].cpus if caches else left
    except (OSError, ValueError, AttributeError):
        return []
    return found if any(cache.level == 2 for cache in found) and all(cache.size > 0 for cache in found) else []


def _by_sysfs(cpu: int) -> Iterator[_Cache]:
    for folder in (_CPUS / f"cpu{cpu}" / "cache").glob("index*"):
        if (level := int((folder / "level").read_text())) in (2, 3):
            spans = [span.split("-") for span in (folder / "shared_cpu_list").read_text().split(",")]
            sharers = frozenset(each for span in spans for each in range(int(span[0]), int(span[-1]) + 1))
            yield _Cache(level, int((folder / "size").read_text().strip().removesuffix("K")) << 10, sharers)


def _by_sysctl(cpu: int) -> Iterator[_Cache]:
    """macOS does not say which CPUs share a cache, only how many. All are taken to be of the fastest kind."""
    everyone = _sysctl("hw.logicalcpu") or 1
    sharers = _sysctl("hw.perflevel0.cpusperl2") or max(everyone // (_sysctl("hw.physicalcpu") or everyone), 1)
    if size := _sysctl("hw.perflevel0.l2cachesize") or _sysctl("hw.l2cachesize"):
        yield _Cache(2, size, frozenset(range(cpu, cpu + sharers)))
    if size := _sysctl("hw.l3cachesize"):
        yield _Cache(3, size, frozenset(range(everyone)))


def _sysctl(name: str) -> int:
    """0 for a name that the system lacks."""
    value, size = ctypes.c_int64(), ctypes.c_size_t(8)
    ctypes.CDLL(None).sysctlbyname(name.encode(), ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
    return value.value
