from pathlib import Path

import numpy as np
import pytest

import localmath as lm
from examples import reactions
from examples.demo import gray_scott_in_numpy
from examples.reactions import opt

MODEL = Path(reactions.__file__).parent / "gray_scott.mlir"


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.mlir").write_text(MODEL.read_text().replace("[64, 64]", "[5, 7]"))
    return tmp_path / "small.mlir"


def test_gray_scott_agrees_with_numpy(run, small):
    u, v = np.random.default_rng(0).uniform(0.3, 0.5, (2, 5, 7))
    result = run(reactions.load(small), {"u": u, "v": v}, steps=8, dt=1)
    assert np.array([result("u"), result("v")]) == pytest.approx(np.array(gray_scott_in_numpy(u, v, 8)), abs=1e-14)


def test_a_failure_points_at_the_species_through_the_tools_output(run, fails, small, capsys):
    assert opt.main([str(small), "-p", "reaction-to-law", "--print-locations"]) == 0
    with fails("assertion", "u turns negative") as caught:
        run(lm.parse(capsys.readouterr().out), {"u": 1, "v": 1}, steps=1, dt=3)
    assert (caught.value.origin.file, caught.value.origin.line) == (str(small), 3)
