import re

import pytest

from examples.gallery import finite_elements


@pytest.mark.long
def test_the_order_is_two_in_l2_and_one_in_h1(program):
    printed = program(finite_elements.main, "--meshes=2")
    assert [float(order) for order in re.findall(r"(\S+) in [LH]", printed)] == pytest.approx([2, 1], abs=0.06)


@pytest.mark.long_on("reference", "cuda-emulated")
def test_every_backend_gives_the_same_bits_and_stops_early(same_bits):
    points, triangles = finite_elements.unit_square(5)
    prepared = same_bits(lambda: finite_elements.build(points, triangles, points[:, 0]), ["u", "iterations"])
    assert prepared.numpy("converged")[0] and 1 < prepared.numpy("iterations")[0] <= 17
