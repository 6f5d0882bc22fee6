"""Each entry's failing program gives that entry's code, and its repaired program runs."""

import os
import runpy
import subprocess
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import pytest

import localmath as lm
from localmath.cli import opt
from localmath.diagnostics import catalogue

ENTRIES = list(catalogue().values())


@pytest.fixture
def errors_of(require_mpi, tmp_path, monkeypatch, capsys):
    """Runs a program in an empty folder, and gives the text of the error that ended it, if any."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", tempfile.tempdir)

    def python(file):
        try:
            with mock.patch.dict(os.environ), warnings.catch_warnings(action="ignore"):
                runpy.run_path(str(file), run_name="__main__")
        except lm.LocalMathError as error:
            return str(error)

    def mlir(file):
        return opt.main([str(file), "-p", "lower-to-cpu"]) and capsys.readouterr().err

    def console(file):
        result = subprocess.run(["sh", "-e", file], env=dict(os.environ), capture_output=True, text=True)
        return result.returncode and (result.stderr or "it failed in silence")

    def errors_of(entry, program):
        require_mpi(program)
        file = tmp_path / f"{entry.code}.{entry.language}"
        file.write_text(program, encoding="utf-8")
        return {"python": python, "mlir": mlir, "console": console}[entry.language](file) or ""

    return errors_of


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.key)
def test_the_failing_program_gives_its_code(entry, errors_of):
    text = errors_of(entry, entry.failing)
    assert f"{entry.code} [{entry.contract}]" in text and "hint: " in text and "Traceback" not in text


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.key)
def test_the_repaired_program_runs(entry, errors_of):
    assert errors_of(entry, entry.repaired) == ""


def test_codes_and_keys_are_unique():
    folder = Path(lm.__file__).parent / "diagnostics" / "catalogue"
    written = sum(path.read_text(encoding="utf-8").count('\ncode = "LM') for path in folder.glob("*.toml"))
    assert len({entry.code for entry in ENTRIES}) == written


def test_the_error_index_is_current():
    tool = runpy.run_path(str(Path(__file__).parent.parent / "tools" / "error_index.py"))
    assert tool["PAGE"].read_text(encoding="utf-8") == tool["page"](), "run `make docs`"
