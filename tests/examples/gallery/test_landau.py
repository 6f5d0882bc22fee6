import re

import pytest

from examples.gallery import landau


def test_the_frequency_and_the_rate_are_those_of_linear_theory(program):
    printed = program(landau.main, "--cells=64", "--beams=128")
    assert float(re.search(r"frequency (\S+)", printed)[1]) == pytest.approx(1.415662, rel=0.002)
    assert float(re.search(r"rate (\S+)", printed)[1]) == pytest.approx(-0.153359, rel=0.01)


def test_every_backend_gives_the_same_bits_and_keeps_the_charge(same_bits):
    prepared = same_bits(lambda: landau.build(5, 7), ["position", "velocity", "electric"], steps=4)
    assert prepared.numpy("density").mean() == pytest.approx(1, rel=1e-12)
