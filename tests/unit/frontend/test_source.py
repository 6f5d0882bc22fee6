"""The notation finds a function's source: in a file, in IPython and in a real Jupyter kernel."""

import importlib
import os
import subprocess
import sys

import numpy as np
import pytest

import localmath as lm

SETUP = """
import math
from typing import NamedTuple
import numpy as np
import localmath as lm

class Point(NamedTuple):
    x: np.float32

cells = lm.Space(3)
u = lm.Field(cells, Point)

def helper(value):
    assert value < 50, "too large"
    return math.sqrt(value)
"""
LAW = """
@lm.law(cells)
def step(i):
    u[i] = Point(helper(u[i].x))

def result(*values):
    prepared = lm.prepare(step, {u: lm.allocate({"x": values})})
    prepared.run()
    return prepared.numpy(u)["x"].tolist()

print(result(1, 4, 9))
"""


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """`kernel(code)` runs a cell, and gives what it printed or raised."""
    manager = pytest.importorskip("jupyter_client.manager")
    for name in ("JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    process = manager.KernelManager(transport="ipc", ip="kernel")
    process.start_kernel()
    client = process.blocking_client()
    client.start_channels()

    def execute(code):
        messages = []
        client.execute_interactive(code, output_hook=lambda message: messages.append(message["content"]), timeout=120)
        return "".join(content.get("text") or content.get("evalue", "") for content in messages)

    try:
        client.wait_for_ready(timeout=120)
        yield execute
    finally:
        client.stop_channels()
        process.shutdown_kernel(now=True)


def test_a_jupyter_kernel(kernel):
    assert kernel(SETUP) == ""
    assert kernel("%env SOME_MAGIC 1\n" + LAW).endswith("[1.0, 2.0, 3.0]\n")
    failure = kernel("result(1, 99, 4)")
    assert 'assert value < 50, "too large"' in failure and "u[i] = Point(helper(u[i].x))" in failure
    assert "ipykernel_" not in failure and "In[1]" in failure
    assert kernel("helper = lambda value: value + 1") == ""
    assert kernel("%%time\n" + LAW).startswith("[2.0, 5.0, 10.0]\n")
    assert kernel("import asyncio\nawait asyncio.sleep(0)\n" + LAW) == "[2.0, 5.0, 10.0]\n"
    assert "with i:\n        |     ^" in kernel("@lm.law(cells)\ndef spin(i):\n    with i:\n        pass")


def python(*arguments, cwd):
    environment = os.environ | {"IPYTHONDIR": str(cwd)}
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=environment, cwd=cwd)


def test_ipython(tmp_path):
    pytest.importorskip("IPython")
    assert "[1.0, 2.0, 3.0]" in python("-m", "IPython", "-c", SETUP + LAW, cwd=tmp_path).stdout


def test_without_source_the_error_points_to_the_explicit_form(fails):
    with fails("unsupported_syntax", "lm.Stage"):
        exec(SETUP + LAW, {})


def test_lambdas_on_one_line_are_told_apart(run):
    x = lm.Field(lm.Space(1), np.int32)
    steps = (lambda k: k + 1, lambda k: k * 10, (lambda: lambda k: k - 3)())

    @lm.law(x.space)
    def each(i):
        x[i] = steps[2](steps[1](steps[0](x[i])))

    assert run(each, {x: 1})(x).tolist() == [17]


def test_a_file_that_was_edited_since_its_import_is_refused(tmp_path, monkeypatch, fails):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    file, cells = tmp_path / "edited_helpers.py", lm.Space(1)
    file.write_text("def double(x):\n    return 2 * x\n\ndef same(x):\n    return x\n", encoding="utf-8")
    module = importlib.import_module("edited_helpers")
    file.write_text("def double(x):\n    return 30 * x\n\ndef same(x):\n    return x\n", encoding="utf-8")
    lm.law(cells)(lambda i: module.same(i))
    with fails("unsupported_syntax", "has changed"):
        lm.law(cells)(lambda i: module.double(i))


def test_a_file_with_postponed_annotations_crlf_and_tabs(tmp_path):
    text = "from __future__ import annotations\n\f\n" + SETUP + LAW.replace("(i)", "(i, *, dt: np.float32)")
    text = text.replace("run()", "run(dt=1)").replace("    ", "\t").replace("\n", "\r\n")
    (tmp_path / "é model.py").write_bytes(text.encode("utf-8-sig"))
    assert python("é model.py", cwd=tmp_path).stdout == "[1.0, 2.0, 3.0]\n"
