"""Grow a Gray-Scott pattern, check its bits against NumPy, and leave a picture and each level's IR in a folder."""

import argparse
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.image
import numpy as np

import localmath as lm

FEED, KILL = 0.037, 0.06


def gray_scott(cells: lm.Space, u: lm.Field, v: lm.Field) -> lm.Law:
    def laplacian(f: lm.Field, i: int, j: int) -> np.float32:
        return f[i - 1, j] + f[i + 1, j] + f[i, j - 1] + f[i, j + 1] - 4 * f[i, j]

    @lm.law(lm.periodic(cells))
    def react(i: int, j: int) -> None:
        reaction = u[i, j] * v[i, j] * v[i, j]
        u[i, j] = u[i, j] + (0.2 * laplacian(u, i, j) - reaction + FEED * (1 - u[i, j]))
        v[i, j] = v[i, j] + (0.1 * laplacian(v, i, j) + reaction - (FEED + KILL) * v[i, j])

    return lm.repeat(react, lm.Parameter("steps", np.int32))


def gray_scott_in_numpy(u: np.ndarray, v: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    def laplacian(f: np.ndarray) -> np.ndarray:
        return np.roll(f, 1, 0) + np.roll(f, -1, 0) + np.roll(f, 1, 1) + np.roll(f, -1, 1) - 4 * f

    for _ in range(steps):
        reaction = u * v * v
        u, v = (
            u + (0.2 * laplacian(u) - reaction + FEED * (1 - u)),
            v + (0.1 * laplacian(v) + reaction - (FEED + KILL) * v),
        )
    return u, v


def seeded(side: int) -> tuple[np.ndarray, np.ndarray]:
    """A few drops of v, over a trace of it that keeps every value clear of the slow subnormal numbers."""
    random = np.random.default_rng(0)
    u, v = np.ones((side, side), np.float32), 0.02 * random.random((side, side), np.float32)
    for row, column in random.integers(0, side - 8, (side // 3, 2)):
        u[row : row + 8, column : column + 8], v[row : row + 8, column : column + 8] = 0.5, 0.25
    return u, v


def timed(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("build/demo"))
    parser.add_argument("--side", type=int, default=256)
    parser.add_argument("--steps", type=int, default=3000)
    options = parser.parse_args()

    cells = lm.Space((options.side, options.side), name="cells")
    u, v = lm.Field(cells, np.float32, name="u"), lm.Field(cells, np.float32, name="v")
    first_u, first_v = seeded(options.side)
    prepared, preparing = timed(lm.prepare, gray_scott(cells, u, v), {u: lm.allocate(first_u), v: lm.allocate(first_v)})
    _, running = timed(prepared.run, steps=options.steps)
    expected, in_numpy = timed(gray_scott_in_numpy, first_u, first_v, options.steps)
    print(f"{prepared}\nprepared in {preparing:.2f} s")
    print(f"{options.steps} steps: {running:.3f} s, and {in_numpy:.3f} s in NumPy")
    if [prepared.numpy(field).tobytes() for field in (u, v)] != [array.tobytes() for array in expected]:
        sys.exit("the result differs from NumPy's")
    print("the result has NumPy's bits")

    options.folder.mkdir(parents=True, exist_ok=True)
    matplotlib.image.imsave(options.folder / "gray_scott.png", np.kron(prepared[v], np.ones((2, 2))), cmap="magma")
    report = lm.compilation_report(prepared, levels=True)
    for number, (name, text) in enumerate(report["levels"].items()):
        (options.folder / f"{number}-{name}.mlir").write_text(text, encoding="utf-8")
    if source := report["artefacts"]["law.c"]:
        shutil.copy(source, options.folder / f"{len(report['levels'])}-law.c")
    print("look at:", *sorted(options.folder.iterdir()), sep="\n  ")


if __name__ == "__main__":
    main()
