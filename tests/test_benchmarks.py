"""The benchmarks measure the right thing. No speed is asserted."""

import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from benchmarks.workloads import WORKLOADS


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_has_the_bits_of_the_reference(name, backend):
    if backend == "reference":
        pytest.skip("it is what the others are compared with")
    case = WORKLOADS[name](5e-5)
    plans = [case.prepare(backend), case.prepare("reference")]
    for prepared in plans:
        prepared.run()
    for actual, expected in zip(*map(case.results, plans), strict=True):
        assert_array_equal(actual, expected)


def test_the_command_checks_the_bits_and_prints_a_table():
    pytest.importorskip("numba")
    command = [sys.executable, "-m", "benchmarks", "keys", "--scale", "0.001", "--rounds", "1"]
    printed = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True, check=True)
    assert printed.stdout.count("x") >= 8 and "| `matching` |" in printed.stdout
