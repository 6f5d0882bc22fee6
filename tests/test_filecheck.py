"""Runs each file under tests/filecheck through lit, whose RUN lines call localmath-opt and filecheck."""

import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "filecheck"


@pytest.mark.parametrize("file", sorted(FOLDER.rglob("*.mlir")), ids=lambda file: str(file.relative_to(FOLDER)))
def test_filecheck(file, tmp_path):
    command = ["lit", "--verbose", "--show-unsupported", f"--param=output={tmp_path}", file]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    if "UNSUPPORTED:" in result.stdout:
        pytest.skip("a tool that it REQUIRES is not installed")
