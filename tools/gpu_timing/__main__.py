"""Runs the benchmarks on a GPU: compares their bits with the CPU's, and times them beside peers and a copy."""

import argparse
import multiprocessing
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

from benchmarks.ordinary import PROGRAMS
from benchmarks.timing import table
from benchmarks.workloads import WORKLOADS
from tools.gpu_timing import contest
from tools.gpu_timing.clocks import copy_bandwidth
from tools.gpu_timing.contest import Figures

COPIED_BYTES = 64 << 20
STREAMS = ("heat3d", "heat2d", "lbm", "chain")
"""The workloads that move each byte once."""


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.gpu_timing", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join([*WORKLOADS, *PROGRAMS]))
    parser.add_argument("--scale", type=float, default=1, help="of the usual number of items")
    parser.add_argument("--budget", type=float, default=0.15, help="seconds for timing one thing")
    parser.add_argument("--peers", choices=("gpu", "host", "none"), default="gpu", help="where they run")
    parser.add_argument("--candidates", action="store_true", help="race the other tunings too")
    parser.add_argument("--kernels", action="store_true", help="time each kernel too, with PyTorch's profiler")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes that prepare side by side")
    options = parser.parse_args()
    if unknown := set(options.names) - {*WORKLOADS, *PROGRAMS}:
        parser.error(f"there is no benchmark {min(unknown)}")
    return options


def measure(names: Sequence[str], options: argparse.Namespace) -> dict[str, Figures]:
    jobs, context = min(options.jobs, len(names)), multiprocessing.get_context("spawn")
    if jobs == 1:
        return contest.measure(names, options, context.Barrier(1), context.Lock())
    with context.Manager() as manager, ProcessPoolExecutor(jobs, context) as pool:
        turns = manager.Barrier(jobs), manager.Lock()
        shares = [pool.submit(contest.measure, names[job::jobs], options, *turns) for job in range(jobs)]
        found = {name: figures for share in shares for name, figures in share.result().items()}
    return {name: found[name] for name in names}


def cell(seconds: float | str) -> str:
    return seconds if isinstance(seconds, str) else f"{seconds * 1e6:,.0f}"


def main() -> int:
    options = parse_options()
    found = measure(options.names or [*WORKLOADS, *PROGRAMS], options)
    copy = copy_bandwidth(max(1, int(COPIED_BYTES * options.scale)), options.budget)
    for name, figures in found.items():
        for kernel, (launches, seconds) in figures.kernels.items():
            print(f"{name:20} {kernel:40} {launches:6} launches {cell(seconds):>9} us")
    print(f"\nA device-to-device copy moves {copy / 1e9:,.0f} GB/s. Times are in microseconds.\n")
    rivals = list(dict.fromkeys(rival for figures in found.values() for rival in figures.rivals))
    rows = []
    for name, (bits, seconds, moved, times, _) in found.items():
        share = f"{moved / seconds / copy:.0%}" if name in STREAMS and seconds else ""
        rows.append([f"`{name}`", bits, cell(seconds), share, *(cell(times.get(rival, "")) for rival in rivals)])
    print(table(["Program", "Bits", "LocalMath", "Of a copy", *rivals], rows))
    return any(figures.bits != "same" for figures in found.values())


if __name__ == "__main__":
    sys.exit(main())
