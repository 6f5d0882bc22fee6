import io
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import localmath as lm
from localmath.cli import main, opt


class Grain(NamedTuple):
    label: np.int32
    mass: np.float64


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `localmath` or `localmath-opt` in this process, in a folder with a space in its name and smooth.mlir."""
    folder = tmp_path / "my models"
    folder.mkdir()
    monkeypatch.chdir(folder)
    Path("smooth.mlir").write_bytes((Path(__file__).parents[3] / "examples" / "smooth.mlir").read_bytes())

    def command(program, *arguments, stdin=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        try:
            ended = {"localmath": main, "localmath-opt": opt}[program].main([str(argument) for argument in arguments])
        except SystemExit as exit:
            ended = exit.code
        out, err = capsys.readouterr()
        assert ended == status, err
        return SimpleNamespace(out=out, err=err)

    return command


@pytest.fixture
def sieve(command):
    """Writes sieve.mlir: a relation, a record, a temporary, a collection, bounds, a check, and awkward names."""
    items, bins = lm.Space(5, name="items"), lm.Space(2, name="bins")
    grain, owner = lm.Field(items, Grain, name="grain"), lm.FixedRelation(items, bins, 1, name="owner")
    scaled, total = lm.Field(items, np.float64, name='ρ */ "x"\n'), lm.Field(bins, np.float64, name="double")
    heavy, scale = lm.Collection(np.int32, 5, name="heavy"), lm.Parameter("scale", np.float64, bounds=(-1, 10))

    @lm.law(items)
    def weigh(i):
        scaled[i] = scale * grain[i].mass

    @lm.law(items)
    def sift(i):
        assert scaled[i] >= 0, 'a "negative" mass */ %s??/'
        total[owner(i)] += scaled[i]
        if scaled[i] > 1:
            heavy.append(grain[i].label)

    law = lm.sequence(lm.repeat(weigh, 2), sift)
    Path("sieve.mlir").write_text(law.to_mlir(), encoding="utf-8")
    return SimpleNamespace(law=law, temporary=scaled.name, grain=grain)
