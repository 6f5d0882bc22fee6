import re

import numpy as np
import pytest

import localmath as lm
from examples.gallery import potts


@pytest.mark.long
def test_the_cells_sort_and_the_ising_limit_has_onsagers_magnetisation(program):
    printed = program(potts.main, "--blocks=32", "--sweeps=3000", "--samples=60")
    (mixed, sorted_), (exposed, engulfed) = np.array(re.findall(r"from (\d+) to (\d+)", printed), int)
    assert sorted_ < 0.9 * mixed and engulfed < 0.2 * exposed
    assert float(re.search(r"T = 2: (\S+)", printed)[1]) == pytest.approx(0.911319, abs=0.005)


@pytest.mark.long
def test_a_round_moves_each_cell_once_and_without_heat_never_gains_energy():
    labels, kinds = potts.aggregate(64)
    contact = np.array(potts.SORTING.contact)

    def energy(labels):
        others = [np.roll(labels, step, (0, 1)) for step in potts.SORTING.neighbours]
        borders = sum(contact[kinds[labels], kinds[other]][labels != other].sum() for other in others)
        return borders // 2 + ((np.bincount(labels.ravel(), minlength=len(kinds))[1:] - 36) ** 2).sum()

    prepared = lm.prepare(*potts.build(labels, kinds, potts.SORTING))
    prepared.run(rounds=100, temperature=30)
    hot = after = prepared.numpy("label")
    for _ in range(50):
        prepared.run(rounds=1, temperature=1e-3)
        before, after = after, prepared.numpy("label")
        moved = before != after
        assert np.bincount([0, *before[moved], *after[moved]])[1:].max(initial=0) <= 1
        assert energy(after) <= energy(before)
    assert energy(after) < energy(hot)


@pytest.mark.long_on("reference", "cuda-emulated")
def test_every_backend_gives_the_same_bits_and_keeps_the_areas(same_bits):
    labels, kinds = potts.aggregate(16)
    prepared = same_bits(lambda: potts.build(labels, kinds, potts.SORTING), ["label", "area"], rounds=6, temperature=30)
    assert (prepared.numpy("label") != labels).any()
    assert prepared.numpy("area").tolist() == np.bincount(prepared.numpy("label").ravel()).tolist()
