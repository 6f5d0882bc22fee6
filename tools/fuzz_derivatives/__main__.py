"""Checks the derivatives of seeded programs. Run it from the project's root."""

import argparse
import functools
import gc
import multiprocessing
import os
import random
import runpy
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import localmath as lm
from tools.fuzz_derivatives.judging import judge, partners_of, run
from tools.fuzz_derivatives.programs import program

COMPILED = (
    {"backend": "cpu", "threads": 1},
    {"backend": "cpu", "threads": 3, "tuning": {"grain": 1}},
    {"backend": "cuda-emulated"},
)
_FLOATS = ("a", "b", "c", "g", "h", "f", "q", "s", "v", "p", "dt")


def verdict(seed: int, path: Path, others: tuple[dict, ...] = ()) -> str:
    """One seed in eight checks the derivatives of a derivative."""
    path.write_text(text := program(seed))
    rounding = 1e-6 if "linalg" in text else 1e-10  # repeated values cost half the digits
    try:
        made = runpy.run_path(str(path))
        law, draw = made["law"], random.Random(seed)
        values = {name: value for name, value in made["values"].items() if name in law.descriptors}
        if law.extents and not any(name in values for name in "abcghfvp"):
            return "invalid"
    except lm.LocalMathError:
        return "invalid"
    floats = [name for name in _FLOATS if name in values]
    if not (listed := [name for name in floats if draw.random() < 0.8] or floats):
        return "invalid"
    try:
        if seed % 8:
            memory = draw.choice([0, 150, 400, 1000, 10**6]) if "repeat" in repr(law) else None
            return judge(law, values, listed, others, memory, rounding=rounding)
        first = draw.choice([lm.jvp, lm.vjp])(law, partners_of(law, listed))
        values |= {f"d{name}": made["np"].atleast_1d(values[name]) for name in listed}
        return judge(first, values, [*listed, *(f"d{name}" for name in listed)], others, prefix="e", rounding=rounding)
    except lm.LocalMathError as error:
        if error.contract == "not_differentiable":
            return f"refused: {error.message}"
        try:
            run(law, values)
        except lm.LocalMathError:
            return "invalid"
        raise


def check(options: argparse.Namespace, folder: str, seed: int) -> str:
    turn, rest = divmod(seed + 1, options.compiled) if options.compiled else (0, 1)
    try:
        return verdict(seed, Path(folder, f"seed{seed}.py"), () if rest else (COMPILED[turn % len(COMPILED)],))
    except Exception:
        print(f"seed {seed}:\n{traceback.format_exc(limit=-3)}", flush=True)
        if options.save:
            options.save.mkdir(exist_ok=True)
            (options.save / f"seed{seed}.py").write_text(program(seed))
        return "differs"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz_derivatives", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first program; the others follow it")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--compiled", type=int, default=50, help="one program in this many also runs compiled; 0: none")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="after which it stops")
    parser.add_argument("--save", type=Path, help="a folder for the programs that differ")
    options, tally = parser.parse_args(), Counter[str]()
    gc.set_threshold(50_000, 20, 20)  # IR is many small objects
    seeds, end = range(options.seed, options.seed + options.count), time.monotonic() + options.seconds
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LOCALMATH_CACHE"] = str(Path(folder, "cache"))
        with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
            for found in pool.imap_unordered(functools.partial(check, options, folder), seeds):
                tally[found] += 1
                if time.monotonic() > end:
                    break
    print(f"{tally.total()} programs: {dict(tally)}")
    return int(tally["differs"] > 0)


if __name__ == "__main__":
    sys.exit(main())
