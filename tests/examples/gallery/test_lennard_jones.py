"""NIST_LJ names a folder with NIST's reference configurations, as lj-1.xyz to lj-4.xyz."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import localmath as lm
from examples.gallery import lennard_jones
from examples.gallery.common import BadInput

NIST = {"lj-1.xyz": -4351.5, "lj-2.xyz": -690.00, "lj-3.xyz": -1146.7, "lj-4.xyz": -16.790}


def all_pairs(positions, box):
    """The energy and the forces, with no list."""
    apart = positions[:, None] - positions
    apart -= np.array(box) * np.rint(apart / box)
    squares = (apart**2).sum(axis=-1)
    squares[(squares == 0) | (squares >= 9)] = np.inf
    return 2 * (squares**-6 - squares**-3).sum(), ((48 * squares**-7 - 24 * squares**-4)[..., None] * apart).sum(axis=1)


def jittered(counts, spacing):
    sites = np.indices(counts).reshape(3, -1).T * spacing
    return sites + np.random.default_rng(0).uniform(-0.1, 0.1, sites.shape) - 20, tuple(n * spacing for n in counts)


@pytest.mark.skipif("NIST_LJ" not in os.environ, reason="NIST_LJ does not name a folder of NIST's configurations")
@pytest.mark.parametrize(("name", "energy"), NIST.items())
def test_nist_energies_to_all_five_digits(program, name, energy):
    printed = program(lennard_jones.main, Path(os.environ["NIST_LJ"]) / name, "--steps=0")
    assert f"{float(re.search(r'potential energy (.+)', printed)[1]):.5g}" == f"{energy:.5g}"


@pytest.mark.long
def test_the_lists_lose_no_pair_with_one_two_or_four_cells_on_an_axis(program, tmp_path):
    positions, box = jittered((5, 6, 11), 1.25)
    atoms = [f"Ar {x} {y} {z}" for x, y, z in positions]
    (tmp_path / "a.xyz").write_text("\n".join([str(len(atoms)), "cell: {} {} {}".format(*box), *atoms]))
    printed = program(lennard_jones.main, tmp_path / "a.xyz", "--steps=200")
    first, variation, rebuilds = (float(re.search(rf"{text} (\S+)", printed)[1]) for text in ("energy", "by", "built"))
    assert first == pytest.approx(all_pairs(positions, box)[0], rel=1e-7)
    assert variation < 0.02 and 5 < rebuilds < 50

    prepared = lm.prepare(*lennard_jones.build(positions, box, temperature=2))
    for _ in range(20):
        prepared.run(steps=7)
        energy, forces = all_pairs(prepared.numpy("position"), box)
        assert prepared.numpy("potential")[0] == pytest.approx(energy, rel=1e-12)
        assert prepared.numpy("force") == pytest.approx(forces, abs=1e-9)


@pytest.mark.long_on("reference", "cuda-emulated")
def test_every_backend_gives_the_same_bits(same_bits):
    positions, box = jittered((2, 2, 3), 1.25)[0], (6.0, 6.0, 7.0)
    prepared = same_bits(
        lambda: lennard_jones.build(positions, box, 30), ["position", "potential", "rebuilds"], steps=6
    )
    assert 1 < prepared.numpy("rebuilds")[0] < 6


def test_two_atoms_in_one_place_fail_the_stage(fails):
    with fails("assertion", "two atoms are in one place"):
        lm.prepare(*lennard_jones.build(np.ones((2, 3)), (6.0,) * 3), backend="reference").run(steps=0)


@pytest.mark.parametrize(
    "text",
    [
        "2\n  cell: 6 7.0 8\nH 0 0 0\nH 1 2e0 -3\n",
        "\ufeff2\r\ncell: 6 7 8 90 90 90\r\nH\t0\t0\t0\r\nH 1 2 -3 0.5\r\n\r\n",
        '2\nLattice="6 0.0 0.0 0.0 7 0 0 0 8.0" Properties=species:S:1:pos:R:3\nAr 0 0 0\nAr 1 2 -3\n2\nnext frame',
    ],
)
def test_forms_of_xyz(tmp_path, text):
    (tmp_path / "a.xyz").write_bytes(text.encode())
    positions, box = lennard_jones.read_xyz(tmp_path / "a.xyz")
    assert (positions.tolist(), box) == ([[0, 0, 0], [1, 2, -3]], (6, 7, 8))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a.xyz:1: expected the number of atoms"),
        ("1\nwater\nH 0 0 0", "a.xyz:2: expected a rectangular box"),
        ('1\nLattice="6 0 0 1 6 0 0 0 6"\nH 0 0 0', "a.xyz:2: expected a rectangular box"),
        ("1\ncell: 6 6 6 90 60 90\nH 0 0 0", "a.xyz:2: expected a rectangular box"),
        ("1\ncell: 6 5 6\nH 0 0 0", "a.xyz:2: the box must be at least twice the cutoff"),
        ("2\ncell: 6 6 6\nH 0 0 0", "a.xyz:4: expected an atom"),
        ("1\ncell: 6 6 6\nH 0 nan 0", "a.xyz:3: expected an atom"),
        ("1\ncell: 6 6 6\nH 0 1,5 0", "a.xyz:3: expected an atom"),
    ],
)
def test_a_bad_file_is_refused_at_its_line(tmp_path, text, message):
    (tmp_path / "a.xyz").write_text(text)
    with pytest.raises(BadInput, match=message):
        lennard_jones.read_xyz(tmp_path / "a.xyz")
