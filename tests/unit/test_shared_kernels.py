"""Stages that differ only in their fields and extents are compiled once, and keep their own sizes and failures."""

import re
from pathlib import Path

import numpy as np
import pytest

import localmath as lm


def level(number):
    cells = lm.Space(lm.Extent(f"n{number}"))
    mass, home = lm.Field(cells, np.float64), lm.Field(cells, np.int32)
    total = lm.Field(cells, np.float64)

    @lm.law(cells)
    def deposit(i):
        assert mass[i] >= 0, f"negative on level {number}"
        total[home[i]] += mass[i] * (0.5, 2.0, 3.0)[i % 3]

    size = 5 + 40 * number
    values = np.arange(size, dtype=np.float64), np.arange(size, dtype=np.int32) // 2, np.zeros(size)
    return deposit, dict(zip((mass, home, total), values, strict=True))


def prepare(levels, backend):
    bindings = {field: lm.allocate(array) for _, arrays in levels for field, array in arrays.items()}
    return lm.prepare(lm.sequence(*(law for law, _ in levels)), bindings, backend=backend)


def kernels_in(prepared):
    artefacts = lm.compilation_report(prepared)["artefacts"]
    source = Path(artefacts.get("law.c") or artefacts["law.cu"]).read_text()
    return len(set(re.findall(r"void(?: __launch_bounds__\(\d+\))? (?!lm_part)(lm_[a-z_]+_\d+)\(", source)))


def test_each_level_has_its_own_size(backend):
    levels = [level(number) for number in range(4)]
    prepared = prepare(levels, backend)
    prepared.run()
    for _, arrays in levels:
        (mass, home, _), total = arrays.values(), list(arrays)[2]
        expected = np.bincount(home, mass * np.resize([0.5, 2.0, 3.0], mass.size), mass.size)
        assert prepared.numpy(total).tolist() == expected.tolist()
    if backend != "reference":
        fewest = 1 if backend == "cpu" else 2  # on a GPU, one level's end shares a launch with the next one's start
        assert 0 < kernels_in(prepared) == kernels_in(prepare(levels[:fewest], backend))


@pytest.mark.parametrize("failing", range(3))
def test_each_level_has_its_own_failure(backend, failing):
    levels = [level(number) for number in range(3)]
    next(iter(levels[failing][1].values()))[3] = -1
    with pytest.raises(lm.LocalMathError, match=f"negative on level {failing}"):
        prepare(levels, backend).run()
