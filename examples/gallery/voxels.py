"""A sparse voxel grid of point clouds, against their exact volumes, areas and Euler characteristics."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import localmath as lm
from examples.gallery.common import Model, at_least, launch, new_parser, picture

CENTRES = {"ball": (-(10**9), 0, 7), "ring": (0, 10**9, 0), "shell": (10**9, -(10**9), 10**9)}
NEIGHBOURS = ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1))


class Voxel(NamedTuple):
    points: np.int32
    mass: np.float64


class Measures(NamedTuple):
    volume: np.int64
    area: np.int64
    euler: np.int64


def cloud(shape: str, radius: int) -> np.ndarray:
    """One to three points at random in each unit cube whose lowest corner lies in the shape."""
    x, y, z = corners = np.mgrid[(slice(-radius, radius + 1),) * 3].reshape(3, -1)
    squared = x**2 + y**2 + z**2
    inside = {
        "ball": squared <= radius**2,
        "ring": (np.hypot(x, y) - 0.7 * radius) ** 2 + z**2 <= (0.3 * radius) ** 2,
        "shell": (squared <= radius**2) & (4 * squared > radius**2),
    }[shape]
    random = np.random.default_rng(radius)
    points = np.repeat(corners.T[inside], random.integers(1, 4, inside.sum()), axis=0)
    return random.permutation(points + CENTRES[shape] + random.uniform(0.01, 0.99, points.shape))


def build(points: np.ndarray) -> Model:
    """`voxels` has the occupied unit cubes, and `measures` describes their union."""
    n = lm.Extent("n")
    position, measures = lm.Field(lm.Space(n), (np.float64, 3)), lm.Field(lm.Space(1), Measures)
    voxels = lm.KeyedCollection((np.int32, 3), Voxel, capacity=n)
    # Cubes, faces, edges and corners, by twice their centres. The value is the sign of each in the characteristic.
    parts = lm.KeyedCollection((np.int64, 3), np.int8, capacity=27 * n)

    @lm.law(position.space)
    def deposit(p: int) -> None:
        voxels[np.floor(position[p]).astype(np.int32)] = lm.reduce(Voxel(points=1, mass=0.25), seed=0)

    @lm.law(voxels)
    def survey(k: int) -> None:
        corner = voxels.records[k].key
        exposed = sum(corner + np.array(step) not in voxels for step in NEIGHBOURS)
        measures[0] = lm.reduce(Measures(volume=1, area=exposed, euler=0), seed=0)
        for step in itertools.product(range(3), repeat=3):
            sign = (-1) ** step.count(1)
            parts[2 * corner.astype(np.int64) + np.array(step)] = lm.reduce(sign, op=lambda _, last: last, seed=0)

    @lm.law(parts)
    def count(k: int) -> None:
        measures[0] += Measures(volume=0, area=0, euler=parts.records[k].value)

    given = {position: points, voxels: None, parts: None, measures: 0}
    return Model(lm.sequence(deposit, survey, count), {key: lm.allocate(value) for key, value in given.items()})


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser("voxels", __doc__)
    parser.add_argument("--radius", type=at_least(6), default=20, help="of each shape, in voxels")
    options = parser.parse_args(arguments)

    with picture(options.picture, panels=3) as panels:
        for axes, (shape, centre) in zip(panels, CENTRES.items(), strict=True):
            prepared = lm.prepare(*build(cloud(shape, options.radius)), backend=options.backend)
            prepared.run()
            ((volume, area, euler),) = prepared.numpy("measures").tolist()
            print(f"{shape}: volume {volume}, area {area}, Euler characteristic {euler}")

            records = prepared.numpy("voxels").records
            x, y, _ = (records["key"] - centre).T
            edges = np.arange(-options.radius, options.radius + 2)
            axes.hist2d(x, y, edges, weights=records["value"]["mass"], cmin=0.1)
            axes.set(title=f"Mass along z: a {shape}", aspect="equal")


if __name__ == "__main__":
    launch(main)
