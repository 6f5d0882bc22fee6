"""A periodic box of unit voxels, whose centres lie at the half-integers."""

import numpy as np

from .model import Model


def separation(model: Model, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """From `start` to the nearest image of `end`."""
    sides = np.array(model.shape, np.float32)
    direct = end - start
    return direct - sides * np.rint(direct * (1 / sides))


def wrapped(model: Model, point: np.ndarray) -> np.ndarray:
    """The point's image in the box. One that rounding leaves just outside lies on the face at zero."""
    sides = np.array(model.shape, np.float32)
    inside = point - sides * np.floor(point / sides)
    return np.where((inside < 0) | (inside >= sides), 0, inside)


def radius_of(model: Model, body: np.float32) -> np.float32:
    """Through `exp` and `log`, which have the same bits on every backend. A power does not."""
    return model.newborn_radius * np.exp(np.log(body) / model.rank)


def flat(coordinates: list[int], shape: tuple[int, ...]) -> int:
    index = 0
    for coordinate, side in zip(coordinates, shape, strict=True):
        index = index * side + coordinate
    return index


def coordinates_of(index: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    coordinates = ()
    for side in reversed(shape):
        index, coordinate = divmod(index, side)
        coordinates = (coordinate, *coordinates)
    return coordinates
