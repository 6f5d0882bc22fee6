"""MLIR's own verifier checks dominance and the rules of `affine`, which xDSL's does not."""

import shutil
import subprocess
from pathlib import Path

import pytest

import localmath as lm
from localmath.dialects.text import from_text, to_text
from localmath.runtime.lowering import lower
from tools.fuzz.comparison import load
from tools.fuzz.inputs import Inputs
from tools.fuzz.programs import generate

TESTS = Path(__file__).parents[2]
FILES = [
    "unit/ir/version1.mlir",
    "filecheck/law-lower/publications.mlir",
    "filecheck/law-lower/memory.mlir",
    "filecheck/law-schedule/strategies.mlir",
    "filecheck/law-schedule/tiling.mlir",
    "filecheck/pipelines/whole.mlir",
]

pytestmark = [
    pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="mlir-opt-22 is not installed"),
    pytest.mark.parametrize("target", ["cpu", "cuda"]),
]


def mlir_opt(text):
    return subprocess.run(["mlir-opt-22", "--split-input-file"], input=text, capture_output=True, text=True)


def loops(module, target, tuning):
    lower(module, target, threads=3, tuning=tuning)
    return to_text(module)


@pytest.mark.parametrize("file", FILES)
def test_laws_in_text(file, target):
    pieces = (TESTS / file).read_text().split("\n// -----")
    result = mlir_opt("// -----\n".join(loops(from_text(piece), target, {"grain": 4}) for piece in pieces))
    assert result.returncode == 0, result.stderr[:3000]
    assert result.stdout.count("func.func @lm_run") == len(pieces)


@pytest.mark.parametrize("seed", range(100, 106))
def test_generated_laws_with_their_bindings(seed, target, tmp_path):
    (tmp_path / "program.py").write_text(generate(seed))
    program = load(tmp_path / "program.py")
    bound = lm.bind(program.law, program.bind(Inputs()))
    result = mlir_opt(loops(bound.module, target, program.tunings[0]))
    assert result.returncode == 0 and "func.func @lm_run" in result.stdout, result.stderr[:3000]
