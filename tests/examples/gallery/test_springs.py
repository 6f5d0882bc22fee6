import re

import numpy as np
import pytest

import localmath as lm
from examples.gallery import springs


def test_the_whole_sheet_has_the_analytic_stiffness(program):
    printed = program(springs.main, "--side=12")
    assert float(re.search(r"stiffness is (\S+)", printed)[1]) == pytest.approx(3 * 3**0.5 / 4, rel=1e-5)
    assert 8 < int(re.search(r"after (\d+) breaks", printed)[1]) < 60


def test_a_damaged_sheet_agrees_with_a_direct_solution():
    sheet = springs.Sheet(12)
    prepared = lm.prepare(*springs.build(sheet))
    prepared.run(strain=0.01)
    sheet.notch(5)
    prepared.run(strain=0.01)

    stretching = np.zeros((len(sheet.pairs), 144, 2))
    for end, sign in enumerate((-1, 1)):
        stretching[np.arange(len(sheet.pairs)), sheet.pairs[:, end]] = sign * sheet.axes * sheet.intact[:, None]
    pulled = stretching[:, -12:, 1].sum(axis=1) * 0.01 * 11 * springs.ROW
    free = stretching[:, 12:-12].reshape(len(sheet.pairs), -1)
    assert prepared.numpy("tension") == pytest.approx(pulled - free @ np.linalg.lstsq(free, pulled)[0], abs=1e-7)
    assert prepared.numpy("stress")[0] < 0.9 * springs.STIFFNESS * 0.01


def test_every_backend_gives_the_same_bits(same_bits):
    sheet = springs.Sheet(4)
    sheet.notch(1.5)
    prepared = same_bits(lambda: springs.build(sheet), ["shift", "stress", "weakest"], strain=0.01)
    assert prepared.numpy("at_rest")[0] and not prepared.numpy("tension")[~sheet.intact].any()
