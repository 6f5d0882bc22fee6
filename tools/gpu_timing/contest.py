"""One process's share of the benchmarks. All are compiled and checked first, and then timed with the GPU to itself."""

import argparse
import functools
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import localmath as lm
from benchmarks import ordinary
from benchmarks.workloads import WORKLOADS, Case
from tools.gpu_timing.clocks import QUEUED, kernel_times, seconds_of
from tools.gpu_timing.libraries import Peer, installed_peers

ORDINARY_SCALE = 10
"""Their usual sizes suit two cores."""
CANDIDATES = {
    "Window of 1": {"window": 1},
    "Window of 2": {"window": 2},
    "Window of 8": {"window": 8},
    "No tiles": {"core_cache": 1},
    "Longer sorts": {"chunk": 2**19},
}
"""Tunings between which only a measurement can choose. All have the same bits."""
Clock = Callable[[float], float | str]
"""From a budget to seconds, or to why there are none."""


class Entry(NamedTuple):
    same: bool
    prepared: Any
    rivals: dict[str, Clock]


class Figures(NamedTuple):
    bits: str
    seconds: float = 0
    moved: int = 0
    rivals: dict[str, float | str] = {}
    kernels: dict[str, tuple[int, float]] = {}


def _clock_of(prepared: Any) -> Callable[[float], float]:
    return functools.partial(seconds_of, prepared.execute, lambda receipts: lm.waitall(*receipts))


def _same(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> bool:
    return [array.tobytes() for array in first] == [array.tobytes() for array in second]


def _peer_clock(peer: Peer, case: Case, expected: Sequence[np.ndarray]) -> Clock:
    """Peers round differently, so they need only be close."""
    try:
        run = peer.runner(case.kernel, case.arguments)
        if run is None:
            return lambda budget: ""
        for ours, theirs in zip(expected, map(peer.to_host, run()), strict=True):
            ours = np.moveaxis(ours, -1, 0) if case.kernel == "lbm" else ours
            if ours.dtype.kind == "f":
                close = np.allclose(theirs.reshape(ours.shape), ours, rtol=1e-3, atol=1e-4)
            else:
                close = np.array_equal(theirs.astype(ours.dtype), ours)
            if not close:
                return lambda budget: "wrong"
        return functools.partial(seconds_of, run, peer.wait)
    except Exception as error:  # whatever goes wrong in another library, the remaining figures are still wanted
        print(f"{peer.name} failed on {case.kernel}: {error!r}", file=sys.stderr)
        return lambda budget: "failed"


Run = Callable[..., tuple[Any, Sequence[np.ndarray]]]
"""From a backend and options to a plan that has run once, and its results."""


def _workload(case: Case, backend: str, **options: Any) -> tuple[Any, Sequence[np.ndarray]]:
    prepared = case.prepare(backend, lease_capacity=QUEUED, **options)
    prepared.run()
    return prepared, case.results(prepared)


def _program(name: str, scale: float, backend: str, **options: Any) -> tuple[Any, Sequence[np.ndarray]]:
    """A program reads its results from the arrays that it lent, so they are copied back there."""

    def prepare(law: lm.Law, bindings: dict[Any, Any]) -> Any:
        arrays.update({field: value for field, value in bindings.items() if isinstance(value, np.ndarray)})
        owned = {field: lm.allocate(array) for field, array in arrays.items()}
        plans.append(lm.prepare(law, bindings | owned, backend=backend, lease_capacity=QUEUED, **options))
        return plans[0]

    arrays: dict[Any, np.ndarray] = {}
    plans: list[Any] = []
    run, results = ordinary.load(name).law_version(scale * ORDINARY_SCALE, prepare)
    run()
    for field, array in arrays.items():
        array[...] = plans[0].numpy(field)
    return plans[0], results()


def _code_of(prepared: Any) -> str:
    return Path(lm.compilation_report(prepared)["artefacts"]["law.cu"]).read_text(encoding="utf-8")


def _entry(name: str, options: argparse.Namespace) -> Entry:
    case = WORKLOADS[name](options.scale) if name in WORKLOADS else None
    run: Run = functools.partial(_workload, case) if case else functools.partial(_program, name, options.scale)
    (on_cpu, expected), (on_gpu, results) = run("cpu"), run("cuda")
    same, rivals = _same(expected, results), dict[str, Clock](CPU=_clock_of(on_cpu))
    if case and options.peers != "none":
        rivals |= {peer.name: _peer_clock(peer, case, expected) for peer in installed_peers(options.peers == "host")}
    for title, tuning in CANDIDATES.items() if options.candidates else ():
        other, results = run("cuda", tuning=tuning)
        same &= _same(expected, results)
        rivals |= {title: _clock_of(other)} if _code_of(other) != _code_of(on_gpu) else {}
    return Entry(same, on_gpu, rivals)


def _timed(entry: Entry, options: argparse.Namespace) -> Figures:
    seconds = _clock_of(entry.prepared)(options.budget)
    moved = sum(stage["bytes"] for stage in lm.inspect(entry.prepared, "kernels")["stages"])
    rivals = {name: clock(options.budget) for name, clock in entry.rivals.items()}
    kernels = kernel_times(entry.prepared.run) if options.kernels else {}
    return Figures("same" if entry.same else "DIFFERENT", seconds, moved, rivals, kernels)


def _attempt(step: Callable[..., Any], *arguments: Any) -> Any:
    """None if it fails, since the other processes wait for this one."""
    try:
        return step(*arguments)
    except Exception:
        traceback.print_exc()
        return None


def measure(names: Sequence[str], options: argparse.Namespace, all_ready: Any, device: Any) -> dict[str, Figures]:
    entries = {name: _attempt(_entry, name, options) for name in names}
    if options.kernels:
        _attempt(kernel_times, list)  # its start takes seconds
    all_ready.wait()
    with device:
        return {
            name: entry and _attempt(_timed, entry, options) or Figures("FAILED") for name, entry in entries.items()
        }
