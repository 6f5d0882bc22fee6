import re

import numpy as np
import pytest

from examples.gallery import rasteriser


def z_buffer(screen, brightness, faces, side):
    """Every triangle at every pixel, in float32. Gives the nearest one's number, depth and shade."""
    y, x = np.indices((side, side), np.float32)[..., None] + 0.5
    a, b, c = screen[faces].transpose(1, 2, 0)
    areas = np.array([(p[0] - x) * (q[1] - y) - (q[0] - x) * (p[1] - y) for p, q in ((b, c), (c, a), (a, b))])
    inside = ((areas >= 0).all(axis=0) | (areas <= 0).all(axis=0)) & (sum(areas) != 0)
    weights = areas / np.where(inside, sum(areas), 1)
    depth, shade = (sum(weights * values[faces].T[:, None, None]) for values in (screen[:, 2], brightness))
    depth, shade = np.where(inside, depth, np.inf), np.where(inside, shade, 0)
    nearest = depth.argmin(axis=-1, keepdims=True)
    chosen = [np.take_along_axis(values, nearest, axis=-1)[..., 0] for values in (depth, shade)]
    return np.where(inside.any(axis=-1), nearest[..., 0], -1), *chosen


def test_every_backend_gives_the_image_that_numpy_does(same_bits):
    points, normals, faces = rasteriser.trefoil(24, 4)
    points = 1.3 * points  # partly off the screen
    faces = np.vstack([faces, faces[:30], [[0, 0, 50]]])  # ties, and a triangle with no area
    prepared = same_bits(lambda: rasteriser.build(points, normals, faces, 24), ["image"], angle=0.4)
    screen, image = prepared.numpy("screen"), prepared.numpy("image")
    assert screen[:, 2] == pytest.approx(points[:, 2] * np.cos(0.4) - points[:, 0] * np.sin(0.4), abs=1e-6)
    assert 0.3 < (image["triangle"] >= 0).mean() < 0.9
    for member, expected in zip(
        image.dtype.names, z_buffer(screen, prepared.numpy("brightness"), faces, 24), strict=True
    ):
        assert np.array_equal(image[member], expected), member


def test_the_program_draws_the_knot(program):
    printed = program(rasteriser.main, "--side=64", "--frames=2")
    assert 0.35 < int(re.search(r"on (\d+) pixels", printed)[1]) / 64**2 < 0.5
