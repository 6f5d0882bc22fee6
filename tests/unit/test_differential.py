"""A quick slice of the fuzzer. `python -m tools.fuzz` runs more."""

import numpy as np
import pytest

from tools.fuzz.comparison import compare, difference
from tools.fuzz.inputs import Inputs
from tools.fuzz.programs import generate
from tools.fuzz.shrinking import shrink


@pytest.mark.parametrize("seed", range(16))
def test_every_backend_agrees_with_the_reference(seed, tmp_path):
    path = tmp_path / "program.py"
    path.write_text(generate(seed))
    backends = [("cpu1", "cpu7"), ("cpu2", "forward", "reverse")][seed % 2]
    verdict = compare(path, backends)
    assert verdict.kind == "agrees", f"{verdict.backend}: {verdict.detail}\n{path.read_text()}"


def test_bits_are_compared_but_not_those_of_nan():
    assert difference(np.array([np.nan, 1.0]), np.array([-np.nan, 1.0])) is None
    assert "at (1,)" in difference(np.array([1.0, 0.0]), np.array([1.0, -0.0]))
    assert "at (0,)" in difference(np.array([np.nan]), np.array([0.0]))


def test_a_write_between_borrowed_elements_is_noticed():
    for stray in (False, True):
        inputs = Inputs()
        view = inputs.laid_out(np.arange(4.0), "gaps")
        np.lib.stride_tricks.as_strided(view, (3,), (8,))[1 if stray else 2] = 9
        assert inputs.has_stray_writes() == stray


def test_shrinking_keeps_what_fails():
    source = next(source for source in map(generate, range(99)) if "lm.resolve(" in source and source.count("@lm") > 2)
    small = shrink(source, lambda text: "lm.resolve(" in text)
    assert "lm.resolve(" in small and len(small) < len(source)
