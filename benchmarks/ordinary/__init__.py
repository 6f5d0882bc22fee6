"""Textbook programs beside plain Numba loops. Every module here is one.

A program has `law_version(scale, prepare)` and `numba_version(scale, parallel)`, each with arrays of its own.
If its law cannot have the serial loop's bits, its `OTHER_BITS` says why.
"""

import functools
import importlib
import pkgutil
import statistics
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

import localmath as lm
from benchmarks.timing import medians, table, times

Version = tuple[Callable[[], Any], Callable[[], Sequence[np.ndarray]]]
"""What runs the program, and what gives its results afterwards."""
Prepare = Callable[[lm.Law, dict[Any, Any]], Any]

PROGRAMS = [module.name for module in pkgutil.iter_modules(__path__)]


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def _agrees(result: np.ndarray, wanted: np.ndarray, exact: bool) -> bool:
    if (result.shape, result.dtype) != (wanted.shape, wanted.dtype) or not np.isfinite(wanted).all():
        return False
    if exact or wanted.dtype.kind != "f":
        return result.tobytes() == wanted.tobytes()
    return np.allclose(result, wanted, 0, 1e-9 * np.abs(wanted).max())


def contestants(name: str, scale: float) -> dict[str, Callable[[], Any]]:
    """Each has run once, and agreed with the serial loop."""
    program = load(name)
    versions = {
        "serial": program.numba_version(scale, False),
        "prange": program.numba_version(scale, True),
        "law": program.law_version(scale, lm.prepare),
        "law on one thread": program.law_version(scale, functools.partial(lm.prepare, threads=1)),
    }
    for label, (run, results) in versions.items():
        run()
        exact = label != "prange" and not hasattr(program, "OTHER_BITS")
        if not all(_agrees(*pair, exact) for pair in zip(results(), versions["serial"][1](), strict=True)):
            raise SystemExit(f"{name}: the {label} version differs from the serial loop")
    return {label: run for label, (run, _) in versions.items()}


def _on_one_thread(run: Callable[[], Any]) -> None:
    import numba

    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    run()
    numba.set_num_threads(threads)


def contest(name: str, scale: float, rounds: int) -> tuple[list[str], float, float]:
    """The start of a program's row, and its speed over Numba's on all threads and on one."""
    runs = contestants(name, scale)
    seconds = medians(runs | {"prange on one thread": lambda: _on_one_thread(runs["prange"])}, rounds)
    faster = min("serial", "prange", key=seconds.__getitem__)
    title = f"`{name}`" + " (other bits)" * hasattr(load(name), "OTHER_BITS")
    alone = min(seconds["serial"], seconds["prange on one thread"]) / seconds["law on one thread"]
    return [title, f"{seconds['law'] * 1e3:.1f}", faster], seconds[faster] / seconds["law"], alone


def measure(scale: float, rounds: int, names: Sequence[str] = PROGRAMS) -> str:
    starts, together, alone = zip(*(contest(name, scale, rounds) for name in names), strict=True)
    rows = [[*start, *map(times, ratios)] for start, *ratios in zip(starts, together, alone, strict=True)]
    for title, summary in ("Geometric mean", statistics.geometric_mean), ("Worst", min):
        rows.append([title, "", "", times(summary(together)), times(summary(alone))])
    return table(["Program", "ms", "Faster Numba loop", "On all threads", "On one thread"], rows)
