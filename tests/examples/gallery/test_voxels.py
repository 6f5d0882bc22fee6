import re

from examples.gallery import voxels


def test_the_measures_are_the_exact_ones(program):
    ball, ring, shell = (
        [*map(int, re.findall(r"-?\d+", line))] for line in program(voxels.main, "--radius=10").splitlines()[:3]
    )
    # Lattice points within 10 and within 5 of the origin: 4169 and 515 in space, 317 and 81 in a plane.
    assert (ball, ring[2], shell) == ([4169, 6 * 317, 1], 0, [4169 - 515, 6 * (317 + 81), 2])
