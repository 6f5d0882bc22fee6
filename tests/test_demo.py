import subprocess
import sys
from pathlib import Path

import matplotlib.image

import localmath as lm


def test_the_demo_leaves_a_picture_and_each_level(tmp_path):
    command = [
        sys.executable,
        Path(__file__).parent.parent / "examples" / "demo.py",
        tmp_path,
        "--side=48",
        "--steps=50",
    ]
    assert "the result has NumPy's bits" in subprocess.check_output(command, text=True)
    picture = matplotlib.image.imread(tmp_path / "gray_scott.png")
    assert picture.shape[:2] == (96, 96) and picture[..., 0].std() > 0.05
    assert set(lm.parse((tmp_path / "0-bound.mlir").read_text()).descriptors) == {"cells", "u", "v", "steps"}
    assert "plan.kernel" in next(tmp_path.glob("*-law-lower.mlir")).read_text()
    assert "lm_run" in next(tmp_path.glob("*-law.c")).read_text()
