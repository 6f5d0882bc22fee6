"""The workloads in other tools. A module's function for a kernel takes its arguments, and yields named variants."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.workloads import Case

Run = Callable[[], Any]
"""Computes the workload from its inputs, and gives its results in order."""
Variants = Iterator[tuple[str, Run]]

REQUIRED = ("NumPy", "Numba")
OPTIONAL = ("JAX", "Taichi", "pystencils")


def installed() -> list[str]:
    return [*REQUIRED, *(name for name in OPTIONAL if importlib.util.find_spec(name.lower()))]


def variants(case: Case, peers: list[str]) -> dict[str, Run]:
    found = {}
    for peer in peers:
        kernel = getattr(importlib.import_module(f"{__name__}.with_{peer.lower()}"), case.kernel, None)
        for variant, run in kernel(*case.arguments) if kernel else ():
            found[f"{peer}, {variant}" if variant else peer] = run
    return found


def stepping(step: Callable[[Any, Any], Any], start: Any, steps: int, copy: Callable[[], Any]) -> Run:
    """Some steps from `start`, between two buffers that already hold its rim."""
    buffers = [copy() for _ in range(min(steps, 2))]

    def run() -> list[Any]:
        source = start
        for number in range(steps):
            step(source, buffers[number % 2])
            source = buffers[number % 2]
        return [source]

    return run
