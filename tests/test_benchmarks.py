"""The benchmarks measure the right thing. No speed is asserted."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import localmath as lm
from benchmarks import ordinary
from benchmarks.workloads import WORKLOADS, open_extent
from localmath.dialects import law
from localmath.dialects.text import new_context
from localmath.passes.schedule import LawSchedule
from localmath.passes.schedule.description import describe
from localmath.passes.schedule.layouts import layout_of

PAGE = (Path(__file__).parent.parent / "docs" / "performance.md").read_text(encoding="utf-8")
CREDITS = {
    name: set(re.findall("`(.*?)`", schedule))
    for names, schedule in re.findall(r"(?m)^\| (`.*?) \| [^|]* \| (`.*?`) \|", PAGE)
    for name in re.findall("`(.*?)`", names)
}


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


@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.long
def test_a_workload_with_extents_is_generic_and_has_the_same_bits(name):
    static, generic = WORKLOADS[name](5e-5), WORKLOADS[name](5e-5, sized=open_extent)
    plans = [static.prepare("reference"), generic.prepare()]
    for prepared in plans:
        prepared.run()
    assert lm.compilation_report(plans[1])["generic"]
    for expected, actual in zip(static.results(plans[0]), generic.results(plans[1]), strict=True):
        assert_array_equal(actual, expected)


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_at_its_timed_size_has_the_schedule_that_the_manual_credits(name):
    case = WORKLOADS[name]()
    module = lm.bind(case.law, {key: lm.allocate(array) for key, array in case.inputs.items()} | case.owned).module
    LawSchedule(threads=2, cache=32 << 20).apply(new_context(), module)
    (stage,) = map(describe, law.stages_in(module))
    schedule, ports = stage["schedule"], stage["ports"]
    found = {f"fused = {len(schedule.get('fused', ()))}", f"ports = {len(ports)}"}
    found |= {f"{key} = {value}" for key, value in schedule.items()}
    found |= {key if value is True else value for port in ports for key, value in port.items()}
    found |= {layout_of(store).kind for store in module.ops if isinstance(store, law.Store)}
    assert CREDITS[name] | {"workers = 2"} <= found


@pytest.mark.long
def test_the_command_checks_the_bits_and_prints_a_table():
    pytest.importorskip("numba")
    command = [sys.executable, "-m", "benchmarks", "keys", "--scale", "0.001", "--rounds", "1"]
    printed = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True, check=True)
    assert printed.stdout.count("x") >= 8 and "| `matching` |" in printed.stdout


def ordinary_prints(expression, **environment):
    """In a process of its own, which keeps Numba's threads away from the other tests."""
    command = [sys.executable, "-c", f"from benchmarks.ordinary import *; print({expression}, end='')"]
    root = Path(__file__).parent.parent
    return subprocess.check_output(command, cwd=root, env=os.environ | environment, text=True)


def test_ordinary_programs_get_a_row_each_and_a_summary():
    printed = ordinary_prints("measure(0.002, 1, ['gauss_seidel', 'mandelbrot'])", NUMBA_DISABLE_JIT="1")
    rows = [line.strip("| ").split(" | ") for line in printed.splitlines()[2:]]
    assert [row[0] for row in rows] == ["`gauss_seidel`", "`mandelbrot`", "Geometric mean", "Worst"]
    for column in (-2, -1):
        first, second, mean, worst = (float(row[column].removesuffix("x")) for row in rows)
        assert worst == min(first, second) <= mean <= max(first, second)


@pytest.mark.parametrize(("excused", "ours"), [(False, 1 + 2**-52), (True, 1.000001), (True, np.nan)])
def test_an_ordinary_program_that_disagrees_is_not_timed(monkeypatch, excused, ours):
    program = SimpleNamespace(
        law_version=lambda scale, prepare: (list, lambda: [np.array([ours])]),
        numba_version=lambda scale, parallel: (list, lambda: [np.ones(1)]),
        **({"OTHER_BITS": "a reason"} if excused else {}),
    )
    monkeypatch.setattr(ordinary, "load", lambda name: program)
    with pytest.raises(SystemExit, match="wrong: the law version differs"):
        ordinary.measure(1, 1, ["wrong"])


@pytest.mark.long
@pytest.mark.parametrize("name", ordinary.PROGRAMS)
def test_an_ordinary_program_agrees_with_numba(name):
    assert ordinary_prints(f"len(contestants({name!r}, 0.1))") == "4"


@pytest.mark.long
def test_the_gradients_agree_with_each_installed_peer():
    command = [sys.executable, "-m", "benchmarks", "gradients", "--scale", "0.01", "--rounds", "1"]
    assert "| `mpm` |" in subprocess.check_output(command, cwd=Path(__file__).parent.parent, text=True)
