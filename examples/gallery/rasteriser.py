"""A z-buffer rasteriser: each triangle bids for the pixels that it covers, and Resolve keeps the nearest."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

import localmath as lm
from examples.gallery.common import Model, at_least, launch, new_parser, picture

LIGHT = (-0.48, -0.6, -0.64)


class Fragment(NamedTuple):
    triangle: np.int32
    depth: np.float32
    shade: np.float32


def trefoil(along: int = 240, around: int = 24) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points, normals and triangles of a knotted tube within the unit ball."""
    t, turn = np.arange(along) * 2 * np.pi / along, np.arange(around)[:, None] * 2 * np.pi / around
    spine = np.column_stack([np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)]) / 3.8
    tangent = np.roll(spine, -1, axis=0) - np.roll(spine, 1, axis=0)
    across = np.cross(tangent, (0, 0, 1))
    first, second = (v[:, None] / np.linalg.norm(v, axis=1)[:, None, None] for v in (across, np.cross(tangent, across)))
    normals, a = np.cos(turn) * first + np.sin(turn) * second, np.arange(along * around).reshape(along, around)
    b, c, d = np.roll(a, -1, 0), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 1)
    triangles = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    return (spine[:, None] + 0.15 * normals).reshape(-1, 3), normals.reshape(-1, 3), triangles


def build(points: np.ndarray, normals: np.ndarray, faces: np.ndarray, side: int) -> Model:
    """Each execution draws the mesh, turned by `angle`, as seen along z. Equal depths go to the earlier triangle."""
    vertices, triangles = lm.Space(len(points), name="vertices"), lm.Space(len(faces), name="triangles")
    corners, image = lm.FixedRelation(triangles, vertices, degree=3), lm.Field(lm.Space((side, side)), Fragment)
    point, normal, screen = (lm.Field(vertices, (np.float32, 3)) for _ in range(3))
    brightness, background = lm.Field(vertices, np.float32), Fragment(-1, np.inf, 0)

    @lm.law(vertices)
    def project(v: int, *, angle: np.float32) -> None:
        cos, sin = np.cos(angle), np.sin(angle)
        rotation = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
        x, y, z = rotation @ point[v]
        screen[v] = np.array([(x + 1) * side / 2, (y + 1) * side / 2, z])
        brightness[v] = 0.55 + 0.45 * np.dot(rotation @ normal[v], np.array(LIGHT, np.float32))

    def edge(a: Any, b: Any, x: Any, y: Any) -> Any:
        """Twice the signed area. Swapping a and b negates it exactly, so neighbours leave no crack between them."""
        return (a[0] - x) * (b[1] - y) - (b[0] - x) * (a[1] - y)

    def pixels_between(a: Any, b: Any, c: Any) -> Any:
        return range(int(max(min(a, b, c), 0)), int(min(max(a, b, c) + 1, side)))

    @lm.law(triangles)
    def draw(t: int) -> None:
        a, b, c = screen[corners(t)]
        light = np.array(brightness[corners(t)])
        for row in pixels_between(a[1], b[1], c[1]):
            for column in pixels_between(a[0], b[0], c[0]):
                x, y = column + 0.5, row + 0.5
                areas = np.array([edge(b, c, x, y), edge(c, a, x, y), edge(a, b, x, y)])
                if areas.sum() != 0 and (min(areas) >= 0 or max(areas) <= 0):
                    weights = areas / areas.sum()
                    fragment = Fragment(t, weights @ np.array([a[2], b[2], c[2]]), weights @ light)
                    image[row, column] = lm.resolve(score=fragment.depth, payload=fragment, onempty=background)

    given = {corners: faces, point: points, normal: normals, screen: None, brightness: None, image: None}
    return Model(lm.sequence(project, draw), {key: lm.allocate(value) for key, value in given.items()})


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser("rasteriser", __doc__)
    parser.add_argument("--side", type=at_least(1), default=512, help="pixels along each edge")
    parser.add_argument("--frames", type=at_least(1), default=100, help="frames in one turn; the last is kept")
    options = parser.parse_args(arguments)

    points, normals, faces = trefoil()
    prepared = lm.prepare(*build(points, normals, faces, options.side), backend=options.backend)
    for frame in tqdm(range(1, options.frames + 1), unit="frame"):
        prepared.run(angle=0.4 + 2 * np.pi * frame / options.frames)
    image = prepared.numpy("image")
    covered = image["triangle"] >= 0
    print(f"{len(np.unique(image['triangle'][covered]))} of {len(faces)} triangles show, on {covered.sum()} pixels")

    with picture(options.picture) as views:
        for axes, member, colours in zip(views, ("shade", "depth"), ("copper", "viridis_r"), strict=True):
            axes.imshow(np.where(covered, image[member], np.nan), cmap=colours)
            axes.set(title=member.capitalize(), xticks=[], yticks=[])


if __name__ == "__main__":
    launch(main)
