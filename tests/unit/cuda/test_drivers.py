"""Runs tests/gpu through the real cuda-bindings and the real pycuda, with tests/mock_cuda as their libcuda."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[2]


@pytest.mark.parametrize(("driver", "package"), [("cuda-bindings", "cuda"), ("pycuda", "pycuda")])
def test_on_the_mock(driver, package, tmp_path):
    if not (importlib.util.find_spec("cuda") and importlib.util.find_spec(package)):
        pytest.skip(f"needs {driver}")
    environment = os.environ | {"PYTHONPATH": str(TESTS), "LM_BACKENDS": "cuda", "LOCALMATH_CUDA_DRIVER": driver}
    pytest_command = ["pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'run'}", str(TESTS / "gpu")]
    command = [sys.executable, "-m", "mock_cuda", *pytest_command]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " passed" in result.stdout
    assert "PyCUDA WARNING" not in result.stderr
