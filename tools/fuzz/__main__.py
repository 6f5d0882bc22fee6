"""Compares the backends with the reference on seeded random laws. Run it from the project's root."""

import argparse
import importlib
import os
import pkgutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import localmath
from tools.fuzz.comparison import BACKENDS, ON_HOST, Verdict
from tools.fuzz.idioms import sweeps
from tools.fuzz.isolation import compare_apart, restart_with_sanitizers
from tools.fuzz.journal import Journal
from tools.fuzz.programs import generate
from tools.fuzz.shrinking import shrink
from tools.fuzz.world import EXTENTS


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("programs", nargs="*", type=Path, help="saved programs to run, in place of new ones")
    parser.add_argument("--seed", type=int, default=0, help="of the first program; the others follow it")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--idioms", action="store_true", help="run every idiom on special values, in place of new ones")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no program after this long")
    parser.add_argument("--backends", nargs="*", choices=BACKENDS, default=(*ON_HOST, "cpu64"))
    parser.add_argument("--scale", choices=EXTENTS, help="of the spaces (default: mixed)")
    parser.add_argument(
        "--extents", action="store_true", help="make most sizes extents, and run at three values of them"
    )
    parser.add_argument("--cc", help="the C compiler, such as gcc or clang")
    parser.add_argument("--sanitize", action="store_true", help="build with the address and undefined sanitizers")
    parser.add_argument("--shrink", action="store_true", help="make each failing program as small as possible")
    parser.add_argument("--save", type=Path, help="a folder for the failing programs, which are otherwise printed")
    parser.add_argument("--timeout", type=int, default=120, help="seconds of processor time for one program")
    parser.add_argument("--journal", type=Path, help="a file of verdicts; programs that have agreed there are skipped")
    return parser.parse_args()


def sources(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    if options.programs:
        return ((path.stem, path.read_text()) for path in options.programs)
    if options.idioms:
        return sweeps()
    return (
        (f"{'extents' if options.extents else 'seed'}{seed}", generate(seed, options.scale, options.extents))
        for seed in range(options.seed, options.seed + options.count)
    )


def examine(name: str, source: str, options: argparse.Namespace, folder: Path) -> Verdict:
    def verdict_on(text: str, backends: Sequence[str]) -> Verdict:
        (folder / f"{name}.py").write_text(text)
        return compare_apart(folder / f"{name}.py", backends, options.timeout)

    verdict = verdict_on(source, options.backends)
    if verdict.kind == "agrees":
        return verdict
    if options.shrink and verdict.kind != "refused":
        kind, culprit = verdict.kind, [verdict.backend] if verdict.backend else []
        source = shrink(source, lambda text: verdict_on(text, culprit).kind == kind)
        verdict = verdict_on(source, culprit)
    print(f"{name} {verdict.kind} on {verdict.backend or 'reference'}: {verdict.detail}", flush=True)
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
        (options.save / f"{name}.py").write_text(source)
    elif verdict.kind != "refused":
        print(source, flush=True)
    return verdict


def main() -> int:
    options = parse_options()
    if options.cc:
        os.environ["CC"] = options.cc
    if options.sanitize:
        restart_with_sanitizers()
    for module in pkgutil.walk_packages(localmath.__path__, "localmath."):
        if module.name not in ("localmath.jax", "localmath.torch"):  # these need their libraries
            importlib.import_module(module.name)  # once, rather than in every child
    journal, deadline = Journal(options.journal), time.monotonic() + 60 * options.minutes
    setting = " ".join([*[options.cc] * bool(options.cc), *options.backends, *["sanitized"] * options.sanitize])
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LOCALMATH_CACHE"] = str(Path(folder, "cache"))
        os.environ.setdefault("LOCALMATH_CPU_CACHES_KB", "32768,512")  # so that a seed means the same everywhere
        for name, source in sources(options):
            if not journal.has_agreed(name):
                journal.add(name, setting, examine(name, source, options, Path(folder)))
            if time.monotonic() > deadline:
                break
    print(journal.tally())
    return journal.has_faults


if __name__ == "__main__":
    sys.exit(main())
