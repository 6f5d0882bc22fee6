"""Measures LocalMath on this machine's CPU, and prints Markdown tables. Run it from the project's root."""

import argparse
import importlib.metadata
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from benchmarks import cliffs, gradients, latency, ordinary, peers, race
from benchmarks.cellular import processor

DOCS = Path(__file__).parent.parent / "docs"


def machine(part: str) -> str:
    """Each table has its own, since they may be written on different machines."""
    compiler = subprocess.run([os.environ.get("CC", "cc"), "--version"], capture_output=True, text=True).stdout
    libraries = {"race": peers.installed, "gradients": gradients.distributions}.get(part, lambda: peers.REQUIRED)()
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in libraries)
    return f"Measured on {processor()}, {os.cpu_count()} CPUs; {compiler.splitlines()[0]}; {versions}.\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help="race, ordinary, shapes, keys, growth, gradients, latency (default: all)"
    )
    parser.add_argument("--scale", type=float, default=1, help="of each workload's items")
    parser.add_argument("--rounds", type=int, choices=range(1, 1000), default=9, metavar="N", help="in one run")
    parser.add_argument("--runs", type=int, choices=range(1, 100), default=3, metavar="N", help="of race and latency")
    parser.add_argument("--write", action="store_true", help="replace the tables in docs/performance.md")
    arguments = parser.parse_args()
    scale, rounds, chart = arguments.scale, arguments.rounds, DOCS / "images" / "race.png" if arguments.write else None
    parts: dict[str, Callable[[], str]] = {
        "race": lambda: race.measure(scale, rounds, arguments.runs, chart),
        "ordinary": lambda: ordinary.measure(scale, rounds),
        "shapes": lambda: cliffs.shapes(scale, rounds),
        "keys": lambda: cliffs.keys(scale, rounds),
        "growth": lambda: cliffs.growth(scale, rounds),
        "gradients": lambda: gradients.measure(scale, rounds),
        "latency": lambda: latency.measure(scale, rounds, arguments.runs),
    }
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"there is no part named {min(unknown)!r}: choose from {', '.join(parts)}")
    for name in arguments.parts or parts:
        text = f"{parts[name]()}\n{machine(name)}"
        print(f"{name}\n\n{text}", flush=True)
        if arguments.write:
            page = DOCS / "performance.md"
            before, opening, rest = page.read_text("utf-8").partition(f"<!-- {name} -->")
            page.write_text(f"{before}{opening}\n\n{text}\n{rest[rest.index('<!-- end -->') :]}", "utf-8")


main()
