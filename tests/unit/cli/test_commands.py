"""inspect, graph, explain, cache and doctor. With UPDATE_GOLDEN=1 the golden files are written anew."""

import json
import os
from pathlib import Path

import pytest

GOLDEN = Path(__file__).parent / "golden"


@pytest.mark.parametrize(("form", "file"), [("mermaid", "sieve.mmd"), ("dot", "sieve.dot")])
def test_graphs_match_their_golden_files(command, sieve, form, file):
    command("localmath", "graph", "sieve.mlir", "-o", file)
    text = Path(file).read_text(encoding="utf-8")
    if os.environ.get("UPDATE_GOLDEN"):
        (GOLDEN / file).write_text(text, encoding="utf-8")
    assert text == (GOLDEN / file).read_text(encoding="utf-8")
    assert text == command("localmath", "graph", "sieve.mlir", "--format", form).out


def test_inspect_says_how_each_stage_runs(command):
    out = " ".join(command("localmath", "inspect", "smooth.mlir", "--threads", 3).out.split())
    for words in (
        "3 threads",
        "repeat 10 (smooth)",
        "halo [1], periodic",
        "strategy",
        "not fused",
        "assertion, at line 24",
    ):
        assert words in out


@pytest.mark.parametrize("level", ["relations", "numerics", "memory", "kernels"])
def test_inspect_has_each_level_as_text_and_json(command, sieve, level):
    arguments = ("localmath", "inspect", "sieve.mlir", "--level", level, "--target", "cuda")
    facts = json.loads(command(*arguments, "--json").out)
    keys = [line.partition(":")[0] for line in command(*arguments).out.splitlines() if not line.startswith(" ")]
    assert keys == list(facts) and facts["target"] == "cuda"


def test_explain_takes_a_code_or_a_contract(command):
    texts = {command("localmath", "explain", code).out for code in ("LM0303", "lm0303", "303", "alias")}
    assert len(texts) == 1 and "This fails:" in texts.pop()
    assert "LM0303  alias" in command("localmath", "explain").out
    assert "no error" in command("localmath", "explain", "LM9999", status=2).err


def test_the_cache_is_shown_and_cleared(command, cache_folder):
    assert "0 entries" in command("localmath", "cache").out
    command("localmath", "run", "smooth.mlir", "--bind", "u=1", "--param", "dt=0")
    assert "1 entries" in command("localmath", "cache", "info").out
    assert command("localmath", "cache", "path").out == f"{cache_folder}\n"
    command("localmath", "cache", "clear")
    assert list(cache_folder.iterdir()) == []


def test_doctor_says_what_works_and_why_not(command, monkeypatch):
    out = command("localmath", "doctor").out
    assert "cpu: works" in out and "reference: works" in out and "\ncuda: " in out
    monkeypatch.setenv("CC", "no-such-compiler")
    out = command("localmath", "doctor").out
    assert "cpu: does not work" in out and "no-such-compiler" in out and "reference: works" in out
