"""What the gallery's programs share: their options, a progress bar and a picture."""

import argparse
import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from tqdm import tqdm

import localmath as lm

BACKENDS = ("cpu", "cuda", "cuda-emulated", "reference")


class Model(NamedTuple):
    """A law and its storage, for `lm.prepare(*model)`. Results are read by name: `prepared.numpy("velocity")`."""

    law: lm.Law
    bindings: dict[Any, Any]


class BadInput(Exception):
    """A file or an option that a program cannot use."""


def at_least(lowest: float, kind: type = int) -> Callable[[str], Any]:
    """An option's type: a finite number that is not below `lowest`."""

    def number(text: str) -> Any:
        if not lowest <= kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"expected at least {lowest}, got {text}")
        return kind(text)

    return number


def new_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=name, description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--backend", choices=BACKENDS, default="cpu", help="where the law runs")
    parser.add_argument("--picture", type=Path, default=Path(f"build/gallery/{name}.png"), help="the picture to write")
    return parser


def in_batches(steps: int, batches: int = 50, unit: str = "step") -> Iterator[int]:
    """Numbers of steps that add up to `steps`, under a progress bar. Each batch is one call of a repeated law."""
    size = max(1, math.ceil(steps / batches))
    with tqdm(total=steps, unit=unit) as bar:
        for done in range(0, steps, size):
            count = min(size, steps - done)
            yield count
            bar.update(count)


@contextlib.contextmanager
def picture(path: Path, panels: int = 2) -> Iterator[Any]:
    """Axes side by side, saved at the end of the block."""
    figure = Figure(figsize=(3.8 * panels, 3.5), dpi=90, layout="constrained")
    yield figure.subplots(1, panels)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path)
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot write the picture {path}: {error}") from None
    print(f"wrote {path}")


def launch(main: Callable[[], None]) -> None:
    """Run a program, and end with a message instead of a traceback if its input is bad or a stage fails."""
    try:
        main()
    except (BadInput, lm.LocalMathError) as error:
        sys.exit(f"error: {error}")
