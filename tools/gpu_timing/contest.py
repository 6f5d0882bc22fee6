"""One process's share of the benchmarks. All are compiled and checked first, and then timed with the GPU to itself."""

import argparse
import functools
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import localmath as lm
from benchmarks import ordinary
from benchmarks.workloads import WORKLOADS, Case
from tools.gpu_timing.clocks import QUEUED, kernel_times, seconds_of
from tools.gpu_timing.libraries import Peer, installed_peers

ORDINARY_SCALE = 10
"""Their usual sizes suit two cores."""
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


def _workload(name: str, options: argparse.Namespace) -> Entry:
    case = WORKLOADS[name](options.scale)
    on_cpu, on_gpu = case.prepare("cpu"), case.prepare("cuda", lease_capacity=QUEUED)
    on_cpu.run()
    on_gpu.run()
    expected = case.results(on_cpu)
    peers = installed_peers(options.peers == "host") if options.peers != "none" else []
    rivals = {peer.name: _peer_clock(peer, case, expected) for peer in peers}
    return Entry(_same(expected, case.results(on_gpu)), on_gpu, {"CPU": _clock_of(on_cpu)} | rivals)


def _program(name: str, options: argparse.Namespace) -> Entry:
    def once(backend: str) -> tuple[Any, Sequence[np.ndarray]]:
        def prepare(law: lm.Law, bindings: dict[Any, Any]) -> Any:
            arrays.update({field: value for field, value in bindings.items() if isinstance(value, np.ndarray)})
            owned = {field: lm.allocate(array) for field, array in arrays.items()}
            plans.append(lm.prepare(law, bindings | owned, backend=backend, lease_capacity=QUEUED))
            return plans[0]

        arrays: dict[Any, np.ndarray] = {}
        plans: list[Any] = []
        run, results = ordinary.load(name).law_version(options.scale * ORDINARY_SCALE, prepare)
        run()
        for field, array in arrays.items():
            array[...] = plans[0].numpy(field)
        return plans[0], results()

    (on_cpu, expected), (on_gpu, results) = once("cpu"), once("cuda")
    return Entry(_same(expected, results), on_gpu, {"CPU": _clock_of(on_cpu)})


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
    entries = {name: _attempt(_workload if name in WORKLOADS else _program, name, options) for name in names}
    if options.kernels:
        _attempt(kernel_times, list)  # its start takes seconds
    all_ready.wait()
    with device:
        return {
            name: entry and _attempt(_timed, entry, options) or Figures("FAILED") for name, entry in entries.items()
        }
