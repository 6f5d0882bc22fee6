"""What lm.parse makes of text that FileCheck's files cannot hold: huge, deep, or mutated."""

import traceback

import pytest

import localmath as lm
from localmath.dialects import limits
from localmath.dialects import text as text_module
from localmath.passes.pipelines import PASSES
from tools.fuzz_text import judging
from tools.fuzz_text.judging import FAULTS, judge
from tools.fuzz_text.mutation import mutant


def module(body):
    return f'builtin.module attributes {{law.version = 1}} {{\n%cells = law.space "cells" [8]\n{body}\n}}'


def stage(body):
    return module(f'law.stage "s" over %cells {{\n^bb0(%item: i64, %i: i64):\n%yes = arith.constant true\n{body}\n}}')


@pytest.mark.parametrize(
    ("text", "contract", "words"),
    [
        (module("%stray = arith.constant 0 : i64"), "invalid_ir", "may not stand in a module"),
        (stage("scf.if %yes {\n" * 70 + "}\n" * 70), "limit", "nested at most 64 deep"),
        (stage("scf.if %yes {\n" * 5000 + "}\n" * 5000), "limit", "nests too deeply"),
        (module('%u = law.field "u" on %cells : ' + '{"x": ' * 70 + "f32" + "}" * 70), "syntax", "records nest"),
        (module(f'%vast = law.space "vast" [{"9" * 5000}]'), "syntax", ""),
        (module(f'%far = law.affine "far" %cells to %cells offsets [[{2**40}]]'), "limit", "an offset is at most"),
        (module(f'%open = law.space "{"never closed " * 20}[8]'), "syntax", "not closed"),
        (f'\n\n"{"never closed " * 20}', "syntax", "not closed"),
        (module('%s = law.space "s" [8] {x = dense<0> : tensor<99999999999xi64>}'), "syntax", "a tensor has at most"),
        (module('%s = law.space "s" [8] {x = 1 : i99999999999}'), "syntax", "at most 64 bits"),
        (module('%s = law.space "s" [8] {x = array<i99999999999: 1>}'), "syntax", "at most 64 bits"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_refusal_has_a_place(text, contract, words, fails):
    with fails(contract, words or None) as caught:
        lm.parse(text, "<model>")
    assert caught.value.origin.file == "<model>" and caught.value.origin.line >= 3


def test_the_number_of_ops_is_limited(monkeypatch, fails):
    monkeypatch.setattr(limits, "OPS", 6)
    lookalikes = '%a.b = law.space "c.d(%" [1] {x.y, z.w = 1.e0} loc("f.g"("h.i":1:1)) // law.space\n'
    lm.parse(module(lookalikes + "".join(f'%f{n} = law.field "f{n}" on %a.b : f32\n' for n in range(4))))
    for op in ("law.check", "check"):
        with fails("limit", "at most 6 ops"):
            lm.parse(stage(f'{op} %yes "assertion" "no"\n' * 4))
    with fails("limit", "at most 6 ops"):
        lm.parse(stage("scf.if %yes {\n}\n" * 3))


@pytest.mark.parametrize(
    "op", ["%x = arith.addi %i, %i : i64\n", '"scf.yield"() : () -> () '], ids=["lines", "one line"]
)
def test_a_vast_text_is_refused_before_it_is_parsed(op, monkeypatch, fails):
    monkeypatch.setattr(text_module, "LocatingParser", None)
    with fails("limit", "at most 500000 ops"):
        lm.parse(stage(op * limits.OPS))
    monkeypatch.setattr(limits, "TEXT", 100)
    with fails("limit", "at most 100 characters"):
        lm.parse(stage(op))


def test_the_first_error_carries_the_others(fails):
    with fails("invalid_ir", "an extent is negative") as caught:
        lm.parse(module('%a = law.space "a" [-1]\n%b = law.space "cells" [1]\n%u = law.field "u" on %a : f32'))
    assert [(error.origin.line, error.others) for error in caught.value.others] == [(4, ())]
    assert "another declaration has this name" in "".join(traceback.format_exception(caught.value))


def test_a_rank_s_share_is_not_a_law(fails):
    field = '%u = law.field "u" on %cells : f32'
    with fails("pass_order", "one rank's share"):
        lm.parse(module(f"{field}\nlaw.exchange 0 of %u"))
    with fails("pass_order", "one rank's share"):
        lm.prepare(lm.parse(stage("")), {}, passes=[PASSES["law-distribute"]()(rank=1, ranks=2)])


def test_an_empty_repeat_reads_back():
    law = lm.repeat(lm.sequence(), 3)
    assert lm.parse(law.to_mlir()).module.is_structurally_equivalent(law.module)


@pytest.mark.parametrize(
    ("seeds", "backends"),
    [
        pytest.param(range(25), [], id="lowered"),
        pytest.param(range(60, 68), ["cpu2"], id="run"),
        pytest.param(range(60), [], id="more-lowered", marks=pytest.mark.long),
        pytest.param(range(60, 80), ["cpu2"], id="more-run", marks=pytest.mark.long),
    ],
)
def test_a_mutant_is_refused_in_place_or_else_works(seeds, backends, tmp_path):
    verdicts = {seed: judge(mutant(seed), seed, backends, tmp_path) for seed in seeds}
    assert {seed: verdict.detail for seed, verdict in verdicts.items() if verdict.kind in FAULTS} == {}
    assert {"refused", "agrees" if backends else "compiles"} <= {verdict.kind for verdict in verdicts.values()}


def test_the_fuzzer_notices_a_pass_that_breaks(monkeypatch, tmp_path):
    monkeypatch.setattr(judging, "emit_c", lambda module: 1 / 0)
    assert judge(stage(""), 0, [], tmp_path).kind == "crashes"
