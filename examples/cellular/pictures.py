"""Frames of a world, and an animation of them. A 3D world shows a slab at the middle of its last axis."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.figure import Figure
from PIL import Image

from .geometry import separation
from .state import NOBODY
from .world import World

PIXELS = 480
INKS = np.array([[0.0, 0.35, 0.6], [0.6, 0.25, 0.0], [0.1, 0.1, 0.1]])
"""What each species takes from white: A shows orange, B blue and waste grey."""
HALF_INK = 0.15


def picture(world: World) -> Figure:
    model, arrays = world.model, world.arrays("medium", "alive", "position", "radius", "pedigree", "bonds")
    medium, position, shown = arrays["medium"][..., 0, :], arrays["position"], arrays["alive"]
    if model.rank == 3:
        middle = model.shape[2] // 2
        medium, shown = medium[:, :, middle], shown & (abs(position[:, 2] - (middle + 0.5)) < arrays["radius"])
    width, height = model.shape[:2]
    scale = PIXELS / max(width, height)
    figure = Figure(figsize=(max(width * scale, 1) / 100, max(height * scale, 1) / 100), dpi=100)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0, height))
    axes.set_axis_off()
    colours = np.clip(1 - medium / (medium + HALF_INK) @ INKS, 0, 1)
    axes.imshow(colours.swapaxes(0, 1), origin="lower", extent=(0, width, 0, height), aspect="auto")

    diameters, lineages = 2 * arrays["radius"][shown], arrays["pedigree"]["lineage"][shown]
    placing = {"units": "xy", "offsets": position[shown, :2], "offset_transform": axes.transData}
    fills = colormaps["tab20"](lineages % 20)
    discs = EllipseCollection(diameters, diameters, 0, facecolors=fills, edgecolors="0.3", linewidths=0.4, **placing)
    axes.add_collection(discs, autolim=False)

    cells, lanes = np.nonzero(shown[:, None] & (arrays["bonds"] != NOBODY))
    starts = position[cells]
    halfway = starts + separation(model, starts, position[arrays["bonds"][cells, lanes]]) / 2
    halves = np.stack([starts, halfway], axis=1)[..., :2]
    axes.add_collection(LineCollection(halves, colors="black", linewidths=0.6), autolim=False)
    return figure


def draw(world: World, path: Path) -> None:
    picture(world).savefig(path)


def animate(frames: list[Path], path: Path) -> None:
    def read(frame: Path) -> Image.Image:
        with Image.open(frame) as image:
            return image.convert("RGB")

    read(frames[0]).save(path, "GIF", save_all=True, append_images=map(read, frames[1:]), duration=80, loop=0)
