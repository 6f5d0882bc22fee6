"""Runs each file under tests/filecheck, whose RUN lines call localmath-opt and filecheck.

Starting localmath-opt takes longer than most files do, so plain pipelines run in this process. The rest go through lit.
"""

import contextlib
import io
import re
import shlex
import subprocess
import sys
from pathlib import Path

import filecheck.main
import pytest

from localmath.cli import opt

FOLDER = Path(__file__).parent / "filecheck"
SUBSTITUTIONS = {
    name: "".join(re.findall(r'"([^"]*)"', command))
    for name, command in re.findall(r'\("([A-Z]+)",([^)]*)\)', (FOLDER / "lit.cfg").read_text())
}
IN_PROCESS = {"localmath-opt": opt.main, "filecheck": lambda words: filecheck.main.main(["filecheck", *words])}


def pipelines_of(file):
    """Each RUN line as its commands' words; or None if the file needs more of lit or of a shell."""
    text, pipelines = file.read_text(encoding="utf-8"), []
    for line in re.findall(r"RUN: *(.*)", text):
        for name, command in SUBSTITUTIONS.items():
            line = line.replace(name, command)
        if re.search(r"%[^sS]|[<>&$\\]", re.sub("'[^']*'| 2>&1", "", line)):
            return None
        pipelines.append([[]])
        for word in shlex.split(line):
            if word == "|":
                pipelines[-1].append([])
            else:
                pipelines[-1][-1].append(word.replace("%s", str(file)).replace("%S", str(file.parent)))
    return (
        None if re.search("REQUIRES: (?!nvrtc$)|DEFINE:|XFAIL:|UNSUPPORTED:", text, re.MULTILINE) else pipelines or None
    )


def run(words, given, joins, monkeypatch):
    """Gives a command's status, its output, and its errors unless it `joins` them to that."""
    if words[0] not in IN_PROCESS:
        stream = subprocess.STDOUT if joins else subprocess.PIPE
        result = subprocess.run(words, input=given, stdout=subprocess.PIPE, stderr=stream, text=True)
        return result.returncode, result.stdout, result.stderr
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given.encode()), encoding="utf-8"))
    output, errors = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output if joins else errors):
        try:
            status = IN_PROCESS[words[0]](words[1:])
        except SystemExit as end:
            status = end.code
    return status, output.getvalue(), errors.getvalue()


def check(pipeline, monkeypatch):
    text = ""
    for words in pipeline:
        must_fail, joins = words[0] == "not", words[-1] == "2>&1"
        status, text, errors = run(words[must_fail : len(words) - joins], text, joins, monkeypatch)
        assert bool(status) == must_fail, f"{shlex.join(words)}\n{text[-4000:]}{errors}"


@pytest.mark.parametrize("file", sorted(FOLDER.rglob("*.mlir")), ids=lambda file: str(file.relative_to(FOLDER)))
def test_filecheck(file, tmp_path, monkeypatch):
    if "REQUIRES: nvrtc" in file.read_text(encoding="utf-8"):
        pytest.importorskip("cuda.bindings")
    if pipelines := pipelines_of(file):
        for pipeline in pipelines:
            check(pipeline, monkeypatch)
        return
    command = ["lit", "--verbose", "--show-unsupported", f"--param=output={tmp_path}", file]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    if "UNSUPPORTED:" in result.stdout:
        pytest.skip("a tool that it REQUIRES is not installed")


@pytest.mark.parametrize("line", ["-p no-such-pass | filecheck %s", "| filecheck %s --check-prefix=ABSENT"])
def test_a_pipeline_fails_if_any_of_its_commands_does(line, tmp_path, monkeypatch):
    file = tmp_path / "case.mlir"
    law = FOLDER / "law-fuse/example.mlir"
    file.write_text(f"// RUN: localmath-opt {law} {line}\n// CHECK: law\n// ABSENT: plan.map\n")
    with pytest.raises(AssertionError):
        check(*pipelines_of(file), monkeypatch)
