import math
import re

import numpy as np
import pytest

from examples.gallery import dimers


def test_the_jammed_coverages_are_the_published_ones(program):
    printed = program(dimers.main, "--side=256", "--trials=20")
    coverages = [float(value) for value in re.findall(r"coverage (\S+)", printed)]
    assert coverages == pytest.approx([1 - math.exp(-2), 0.906823], abs=8e-4)  # over three standard errors


def test_every_backend_gives_the_serial_filling(same_bits):
    prepared = same_bits(lambda: dimers.build((5, 6)), ["owner"], seed=3)
    ends, owner = prepared.numpy("ends"), np.full(30, -1)
    for bond in prepared.numpy("arrival").argsort():
        if (owner[ends[bond]] < 0).all():
            owner[ends[bond]] = bond
    assert prepared.numpy("owner").tolist() == owner.tolist()
