"""`localmath doctor`: runs a small law on each backend."""

import platform
import warnings
from argparse import Namespace
from importlib.metadata import version

import numpy as np

from localmath import frontend
from localmath.cli.caching import summary
from localmath.diagnostics import LocalMathError
from localmath.runtime.binding.kinds import allocate
from localmath.runtime.cpu.affinity import default_threads
from localmath.runtime.cpu.caches import caches_for
from localmath.runtime.plan import prepare
from localmath.runtime.registry import BACKENDS


def command(options: Namespace) -> None:
    packages = ", ".join(f"{name} {version(name)}" for name in ("localmath", "xdsl", "numpy"))
    print(f"{packages}, Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    threads = default_threads()
    sizes = [f"{size >> 10:,} KB" for size in caches_for(threads).values()]
    caches = "{} between them, and {} each".format(*sizes) if sizes else "unknown"
    print(f"threads: {threads}\ntheir caches: {caches}\ncache: {summary()}\n")
    for backend in BACKENDS:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            verdict, *details = _examine(backend)
        notes = [*details, *(str(warning.message) for warning in caught)]
        print("\n    ".join([f"{backend}: {verdict}", *notes]), flush=True)


def _examine(backend: str) -> list[str]:
    cells = frontend.Space(256)
    squares = frontend.Field(cells, np.int64, name="squares")

    port = frontend.Publication(squares, frontend.IdentityRelation(cells), frontend.Unique())
    stage = frontend.Stage(cells, reads={}, publications={"out": port}, evaluator=lambda item, *_: {"out": item * item})
    try:
        # Threads are forced, so that a compiler that cannot build their pool shows.
        prepared = prepare(frontend.Law(stage), {squares: allocate()}, backend, threads=2, tuning={"grain": 1})
        prepared.run()
    except LocalMathError as error:
        return [
            f"does not work: {error.message} ({error.code})",
            *([str(error.actual)] if error.actual else []),
            f"hint: {error.hint}",
        ]
    right = np.array_equal(prepared.numpy(squares), np.arange(cells.size) ** 2)
    return ["works" if right else "does not work: it gives wrong results"]
