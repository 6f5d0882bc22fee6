"""Past a limit the refusal is quick and clear. Below them, the work grows with the law's size and no faster."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from unit.frontend.oracle import evaluated

import localmath as lm
from localmath.dialects import limits

EXCESSES = Path(__file__).parent / "programs" / "excesses.py"
PAGE = Path(__file__).parents[3] / "docs" / "limits.md"


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.long
def test_every_excess_is_refused_under_a_cap_on_memory_and_time():
    result = subprocess.run([sys.executable, EXCESSES, "10"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    errors = {name: rest for name, *rest in map(json.loads, result.stdout.splitlines())}
    assert list(errors) == list(runpy.run_path(str(EXCESSES))["EXCESSES"])
    assert errors.pop("memory")[0] == "memory"
    for name, (contract, message, located, _) in errors.items():
        assert contract == "limit" and re.search(r"\d", message) and located, (name, message)


def test_the_page_states_each_limit():
    rows = re.findall(r"\| ([-\d^, ]+) \| `(\w+)` \|", PAGE.read_text(encoding="utf-8"))
    stated = {name: eval(value.replace(",", "").replace("^", "**")) for value, name in rows}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}


@pytest.mark.long
def test_a_hexahedrons_stiffness_is_within_the_limits():
    elements = lm.Space(1)
    strains, material, stiffness = (lm.Field(elements, (float, shape)) for shape in ((8, 6, 24), (6, 6), (24, 24)))

    @lm.law(elements)
    def integrate(e):
        stiffness[e] = sum(strain.T @ material[e] @ strain for strain in strains[e])

    assert sum(op.name == "arith.mulf" for op in integrate.module.walk()) == 8 * (24 * 6 * 6 + 24 * 24 * 6)


HEAD = """
import numpy as np
import localmath as lm

cells = lm.Space(4)
x, near = lm.Field(cells, np.float32), lm.FixedRelation(cells, cells, 2)
many, law = tuple(lm.Field(cells, np.float32) for _ in range({count})), lm.sequence()

@lm.law(cells)
def first(i):
    t = x[i]
    if t < 0:
        t = 0
"""
REPEATED = {
    "arithmetic": "    a{k} = t * {k}\n    t = a{k} + 1\n",
    "elif": "    elif t == {k}:\n        t = x[{k} % 4]\n",
    "branches": "    a{k} = t\n    if t > {k}:\n        a{k} = t / 3\n    t = a{k}\n",
    "returns": "    if t == {k}:\n        return\n    t = t * 2\n",
    "loops": "    a{k} = t\n    for k in range(50):\n        a{k} = a{k} * k\n    t = a{k}\n",
    "arrays": "    a{k} = np.zeros(2, np.float32)\n    a{k}[1] = t\n    t = a{k}.sum()\n",
    "fields": "    many[{k}][i] = t\n",
    "stages": "    x[i] = t\nlaw, f{k} = lm.sequence(law, first), many[{k}]\n"
    "@lm.law(cells)\ndef first(i):\n    t = f{k}[i]\n",
}


def program(kind, count, folder):
    file = folder / f"{kind}_{count}.py"
    middle = "".join(REPEATED[kind].format(k=k) for k in range(count))
    file.write_text(HEAD.format(count=count) + middle + "    x[i] = t\nlm.sequence(law, first).module\n", "utf-8")
    return str(file)


def lines_run(file):
    """A measure of work that does not depend on the machine."""
    count, outer = 0, sys.gettrace()

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        runpy.run_path(file)
    finally:
        sys.settrace(outer)
    return count


@pytest.mark.parametrize("kind", REPEATED)
def test_decoration_is_linear(kind, tmp_path):
    runpy.run_path(program(kind, 2, tmp_path))
    small, medium, large = (lines_run(program(kind, count, tmp_path)) for count in (25, 50, 75))
    assert large - medium < 1.02 * (medium - small)


def test_a_long_elif_chain_takes_its_first_true_arm(tmp_path):
    arms = "".join(f"    elif n < {k}:\n        {'return' if k % 7 else 'n ='} {k} * n\n" for k in range(1, 200))
    (tmp_path / "chain.py").write_text(f"def pick(n):\n    if n < 0:\n        n = 5\n{arms}    return -n\n", "utf-8")
    pick, values = runpy.run_path(str(tmp_path / "chain.py"))["pick"], np.arange(-1, 202)
    assert evaluated(pick, values, result=np.int64) == list(map(pick, values))
