"""Run a periodic world of living cells."""

import argparse
import dataclasses
import math
import sys
import tempfile
from pathlib import Path

from tqdm import tqdm

import localmath as lm

from . import checkpoint, pictures
from .audit import audit
from .faults import Fault
from .footprints import REPRESENTATIONS
from .founders import found
from .model import Model
from .world import World

SETTINGS = {field.name: field.type for field in dataclasses.fields(Model) if field.name != "shape"}


def count(text: str) -> int:
    if int(text) < 0:
        raise ValueError
    return int(text)


def setting(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    if name not in SETTINGS:
        raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(SETTINGS)}")
    return name, SETTINGS[name](value)


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m examples.cellular", description=__doc__)
    add = parser.add_argument
    add("--shape", type=int, nargs="+", help="voxels along two or three axes (default: 64 64)")
    add("--capacity", type=int, help="slots for cells (default: one for two voxels)")
    add("--set", type=setting, action="append", default=[], metavar="NAME=VALUE", help="another constant of the model")
    add("--founders", type=count, help="cells at the start (default: a quarter of the capacity)")
    add("--seed", type=count, help="of the founders, mutation and partition (default: 0)")
    add("--steps", type=count, default=1000, help="steps to take (default: 1000)")
    add("--every", type=count, default=20, help="steps between statistics and frames; 0 for the ends (default: 20)")
    add("--backend", choices=("cpu", "cuda", "cuda-emulated", "reference"), default="cpu")
    add("--threads", type=int, help="the most CPU threads")
    add("--footprints", choices=REPRESENTATIONS, default="stored", help="how the voxels that cells touch are kept")
    add("--frames", type=Path, metavar="FOLDER", help="write a PNG file for each frame")
    add("--animation", type=Path, metavar="GIF", help="write the frames as an animation")
    add("--results", type=Path, metavar="FOLDER", help="write the data frames as CSV files, and their plots")
    add("--save", type=Path, metavar="NPZ", help="write a checkpoint at the end")
    add("--restore", type=Path, metavar="NPZ", help="continue a checkpoint, whose model is then the default")
    options = parser.parse_args(arguments)
    if options.restore and (options.founders is not None or options.seed is not None):
        parser.error("a restored world has its own founders and seed")
    return options


def make_world(options: argparse.Namespace) -> World:
    given = {"shape": options.shape, "capacity": options.capacity} | dict(options.set)
    given = {name: value for name, value in given.items() if value is not None}
    if options.restore:
        model = dataclasses.replace(checkpoint.saved_model(options.restore), **given)
        arrays = checkpoint.load(options.restore, model)
    else:
        model = Model(**{"capacity": max(1, math.prod(given.get("shape", Model.shape)) // 2)} | given)
        arrays = found(model, model.capacity // 4 if options.founders is None else options.founders, options.seed or 0)
    return World(model, arrays, footprints=options.footprints, backend=options.backend, threads=options.threads)


def live(world: World, steps: int, every: int, folder: Path | None) -> list[Path]:
    """Advances under a progress bar, and gives the frames that it drew into the folder."""
    frames, done, batch = [], 0, 0
    with tqdm(total=steps, unit="step") as bar:
        while True:
            world.queue(batch)
            statistics = world.wait()
            bar.set_postfix(cells=int(statistics.population), bonds=int(statistics.bonds), refresh=False)
            bar.update(batch)
            if folder:
                frames.append(folder / f"{statistics.step:08}.png")
                pictures.draw(world, frames[-1])
            done += batch
            if not (batch := min(every or steps, steps - done)):
                return frames


def write_results(world: World, folder: Path) -> None:
    from . import plots, tables  # pandas takes long to load

    for name, table in tables.TABLES.items():
        table(world).to_csv(folder / f"{name}.csv")
    for plot in (plots.history, plots.population):
        plot(world).savefig(folder / f"{plot.__name__}.png")


def run(options: argparse.Namespace) -> None:
    for folder in (
        options.frames,
        options.results,
        *(path.parent for path in (options.animation, options.save) if path),
    ):
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
    world = make_world(options)
    before = audit(world.model, world.arrays())
    with tempfile.TemporaryDirectory() as scratch:
        frames = live(world, options.steps, options.every, options.frames or (options.animation and Path(scratch)))
        if options.save:
            checkpoint.save(world, options.save)
        if options.animation:
            pictures.animate(frames, options.animation)
    if options.results:
        write_results(world, options.results)
    for name, value in world.advance(0)._asdict().items():
        print(f"{name:16} {value!s}")
    for name, first, last in zip(before._fields, before, audit(world.model, world.arrays()), strict=True):
        print(f"{name + ' drift':16} {last - first:.2g} of {first:.6g}")


def main(arguments: list[str] | None = None) -> None:
    try:
        run(parse(arguments))
    except (Fault, MemoryError, OSError, ValueError, lm.LocalMathError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
