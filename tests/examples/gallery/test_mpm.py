import re

import pytest

from examples.gallery import mpm


def test_the_column_sags_as_the_exact_wave_does(program):
    printed = program(mpm.main, "--cells=32")
    assert float(re.search(r"deepest sag is (\S+)", printed)[1]) == pytest.approx(0.2 / 3, rel=0.03)
    assert float(re.search(r"exact curve is (\S+)", printed)[1]) < 0.003


@pytest.mark.parametrize("backend", ["reference"])
def test_the_reference_gives_the_same_bits_and_keeps_the_mass(same_bits):
    prepared = same_bits(lambda: mpm.build(4), ["x", "F"], steps=3)
    assert prepared.numpy("grid_m").sum() == pytest.approx(0.25, rel=1e-14)
