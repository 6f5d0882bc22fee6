import re

import numpy as np
import pytest

from examples.gallery import cavity


def test_the_centre_lines_agree_with_ghia(program):
    printed = program(cavity.main, "--side=48")
    assert float(re.search(r"Ghia's table is (\S+)", printed)[1]) < 0.015


def test_fluid_at_rest_is_far_from_ghia():
    assert cavity.distance_from_ghia(np.zeros((10, 10, 2))) == 0.84123


@pytest.mark.long_on("reference", "cuda-emulated")
def test_every_backend_gives_the_same_bits_and_keeps_the_mass(same_bits):
    prepared = same_bits(lambda: cavity.build(7), ["populations", "velocity"], steps=9)
    assert prepared.numpy("populations")[1:-1, 1:-1].sum() == pytest.approx(49, rel=1e-5)
    assert prepared.numpy("velocity")[4, 7, 0] > 0.1
