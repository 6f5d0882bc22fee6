"""The cellular world's speed, scaling and long run, as a Markdown table: `python benchmarks/cellular.py`."""

import argparse
import os
import platform
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).parent.parent))

from examples.cellular.audit import audit
from examples.cellular.founders import found
from examples.cellular.model import Model
from examples.cellular.world import World

PAGE = Path(__file__).parent.parent / "docs" / "cellular.md"
TABLE = re.compile(r"^\| Figure \|.*\n(\|.*\n)+", re.MULTILINE)

Clock = Callable[[], float]


class Size(NamedTuple):
    side: int
    founders: int
    capacity: int

    def __str__(self) -> str:
        return f"{self.founders:,} founders on {self.side}³"


SMALL, LARGE, LONG = Size(16, 512, 1024), Size(32, 4096, 8192), Size(48, 8000, 20_000)


class Row(NamedTuple):
    figure: str
    measured: str
    goal: str = ""
    met: bool = True


def processor_seconds() -> float:
    """Of this process and of the compilers that it has run."""
    return sum(os.times()[:4])


def seconds_a_step(world: World, founders: int, steps: int, clock: Clock) -> float:
    """From the founders, with a call and a read of the statistics for each step."""
    world.restart(found(world.model, founders))
    world.advance(0)
    start = clock()
    for _ in range(steps):
        world.advance()
    return (clock() - start) / steps


def spread(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def speeds(sizes: tuple[Size, Size], steps: int, rounds: int, clock: Clock, **options: Any) -> list[Row]:
    """Rounds take the worlds in turn, and a ratio is taken within a round, so that both sides meet the same noise."""
    worlds, preparing = {}, []
    for size in sizes:
        model = Model(shape=(size.side,) * 3, capacity=size.capacity)
        for footprints in ("stored", "tables"):
            start = processor_seconds()
            worlds[size, footprints] = World(model, found(model, 0), footprints=footprints, **options)
            preparing.append(processor_seconds() - start)
    times = [
        {key: seconds_a_step(world, key[0].founders, steps, clock) for key, world in worlds.items()}
        for _ in range(rounds)
    ]

    rows = [Row(f"Steps a second, {key[0]}, {key[1]}", spread([1 / t[key] for t in times], ".0f")) for key in worlds]
    costs = [t[sizes[1], "stored"] / t[sizes[0], "stored"] for t in times]
    rows.append(
        Row("Time for eight times the world", spread(costs, ".1f"), "at most 10", statistics.median(costs) <= 10)
    )
    for size in sizes:
        ratios = [t[size, "stored"] / t[size, "tables"] for t in times]
        met = statistics.median(ratios) >= 0.7
        rows.append(Row(f"Speed of tables over stored, {size.side}³", spread(ratios, ".2f"), "at least 0.70", met))
    return [*rows, Row("CPU seconds to build and compile a world", spread(preparing, ".1f"))]


def long_run(size: Size, steps: int, clock: Clock, **options: Any) -> list[Row]:
    model = Model(shape=(size.side,) * 3, capacity=size.capacity)
    world = World(model, found(model, size.founders), **options)
    before, start = audit(model, world.arrays()), clock()
    history = [world.advance() for _ in range(steps)]
    seconds, last = clock() - start, history[-1]
    drift = max(abs(now / first - 1) for first, now in zip(before, audit(model, world.arrays()), strict=True))
    events = last.births, last.deaths, last.bonds
    return [
        Row(f"Long run: {steps:,} steps, {size}, capacity {size.capacity:,}", f"{seconds:.0f} s"),
        Row("Long run: most cells; last cells", f"{max(each.population for each in history):,}; {last.population:,}"),
        Row("Long run: births; deaths; last bonds", "; ".join(f"{n:,}" for n in events), "some of each", all(events)),
        Row("Long run: blocked births", f"{last.blocked:,}", "none", last.blocked == 0),
        Row("Long run: drift of material or energy, over the total", f"{drift:.0e}", "at most 1e-8", drift <= 1e-8),
    ]


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return name[1] if name else platform.machine()


def table(rows: list[Row]) -> str:
    lines = [f"| {row.figure} | {row.measured} | {row.goal}{'' if row.met else ': missed'} |\n" for row in rows]
    return "| Figure | Measured | Goal |\n| --- | --- | --- |\n" + "".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=7, metavar="N", help="of 100 steps each")
    parser.add_argument("--write", action="store_true", help="replace the table in docs/cellular.md")
    arguments = parser.parse_args()
    is_serial = (arguments.backend, arguments.threads) == ("cpu", 1)
    clock = time.process_time if is_serial else time.perf_counter  # other programs disturb CPU time far less
    options = {"clock": clock, "backend": arguments.backend, "threads": arguments.threads}

    with tempfile.TemporaryDirectory() as cache:
        os.environ["LOCALMATH_CACHE"] = cache  # so that compiling is measured
        rows = speeds((SMALL, LARGE), 100, arguments.rounds, **options) + long_run(LONG, 2000, **options)
    machine = f"{processor()}, {os.cpu_count()} CPUs; `{arguments.backend}`, threads: {arguments.threads}"
    machine += "; CPU time" if is_serial else "; wall time"
    rows += [Row("Machine", machine), Row("Load average over the last five minutes", f"{os.getloadavg()[1]:.1f}")]
    print(table(rows), end="")
    if arguments.write:
        PAGE.write_text(TABLE.sub(lambda _: table(rows), PAGE.read_text(encoding="utf-8"), 1), encoding="utf-8")
    sys.exit(not all(row.met for row in rows))


if __name__ == "__main__":
    main()
