"""The loop level means what MLIR says: upstream verifies it, lowers it, and gets the reference's bits."""

import itertools
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import localmath as lm
from localmath.dialects.plan import ATOMIC_KINDS
from localmath.dialects.text import from_text, to_text
from localmath.runtime.lowering import lower
from tools import upstream
from tools.fuzz.comparison import compare, load
from tools.fuzz.inputs import Inputs
from tools.fuzz.programs import generate

TESTS = Path(__file__).parents[2]
FILES = [
    "unit/ir/version1.mlir",
    "filecheck/law-lower/publications.mlir",
    "filecheck/law-lower/memory.mlir",
    "filecheck/law-schedule/strategies.mlir",
    "filecheck/law-schedule/tiling.mlir",
    "filecheck/pipelines/whole.mlir",
]

pytestmark = pytest.mark.skipif(not upstream.IS_INSTALLED, reason="MLIR 22 or LLVM 22 is not installed")
TARGETS = pytest.mark.parametrize("target", ["cpu", "cuda"])


def mlir_opt(text, *passes):
    return subprocess.run(["mlir-opt-22", "--split-input-file", *passes], input=text, capture_output=True, text=True)


def loops(module, target, tuning):
    lower(module, target, threads=3, tuning=tuning)
    return to_text(module)


@TARGETS
@pytest.mark.parametrize("file", FILES)
def test_laws_in_text(file, target):
    pieces = (TESTS / file).read_text().split("\n// -----")
    result = mlir_opt("// -----\n".join(loops(from_text(piece), target, {"grain": 4}) for piece in pieces))
    assert result.returncode == 0, result.stderr[:3000]
    assert result.stdout.count("func.func @lm_run") == len(pieces)


@pytest.mark.parametrize("seed", [729, 769, 1367])
def test_upstream_lowers_a_gpus_kernels(seed, tmp_path):
    (tmp_path / "program.py").write_text(generate(seed))
    program = load(tmp_path / "program.py")
    bound = lm.bind(program.law, program.bind(Inputs()))
    result = mlir_opt(loops(bound.module, "cuda", program.tunings[0]), *upstream.TO_NVVM)
    assert result.returncode == 0, result.stderr[:3000]
    kernels = result.stdout.partition("\n  }\n")[0]
    assert "nvvm.kernel" in kernels and not re.findall(r"\b(?:arith|memref|vector|math)\.\w+", kernels)


# Between them they have streams, a scan, a compress, unaligned and reversed arrays, and a failure.
@pytest.mark.parametrize("seed", [85, 1071, 1367, 1066])
def test_upstreams_code_agrees_with_the_reference(seed, tmp_path):
    (tmp_path / "program.py").write_text(generate(seed))
    verdict = compare(tmp_path / "program.py", ["mlir"])
    assert verdict.kind == "agrees", verdict.detail


def test_upstream_reads_each_atomic_as_we_do():
    def update(name, number):
        t = "f32" if name.endswith("f") else "i32"
        op = f'"memref.atomic_rmw"(%x, %m) <{{kind = {number} : i64}}> : ({t}, memref<{t}>) -> {t}'
        return f"func.func @{name}(%x: {t}, %m: memref<{t}>) {{ {op} return }}"

    read = re.findall(r"atomic_rmw (\w+)", mlir_opt("\n".join(itertools.starmap(update, ATOMIC_KINDS.items()))).stdout)
    assert read == [re.sub(r"(?<=m..[su])i", "", name) for name in ATOMIC_KINDS]


def partial_ops(type_):
    """A law with a result for each op that MLIR leaves undefined for some operands."""
    values = [f"{name} %x, %y : {type_}" for name in ("divsi", "divui", "floordivsi", "remsi", "remui")]
    values += [f"{name} %x, %y : {type_}" for name in ("shli", "shrsi", "shrui")]
    values += [f"{name} %{real} : {real} to {type_}" for name in ("fptosi", "fptoui") for real in ("f32", "f64")]
    inputs = {"x": type_, "y": type_, "f32": "f32", "f64": "f64"}
    fields = {f"in_{name}": t for name, t in inputs.items()} | {f"out{k}": type_ for k in range(len(values))}
    lines = [f'%{name} = law.field "{name}" on %items : {t}' for name, t in fields.items()]
    lines += ['law.stage "all" over %items {', "^bb0(%item: i64, %i: i64):", "%here = law.at %items[%i]"]
    lines += [f"%{name} = law.read %in_{name}[%here] : {t}" for name, t in inputs.items()]
    for k, value in enumerate(values):
        lines += [f"%port{k} = law.unique %out{k}", f"%result{k} = arith.{value}"]
        lines += [f"law.publish %port{k} at %here = %result{k} : {type_}"]
    head = 'builtin.module attributes {law.version = 1} { %items = law.space "items" [81]'
    return lm.parse("\n".join([head, *lines, "} }"]))


@pytest.mark.parametrize("bits", [1, 8, 64])
def test_every_operand_has_the_laws_answer(bits):
    law, half = partial_ops(f"i{bits}"), 2 ** (bits - 1)
    numbers = np.array([0, 1, -1, 7, -7, bits - 1, bits, half - 1, -half]).astype(law.descriptors["in_x"].dtype)
    reals = np.resize([np.nan, *np.outer([1, -1], [0, 0.9, 1, half, half + 1.0, 2.0 * half, 1e30, np.inf]).flat], 81)
    inputs = {"in_x": np.repeat(numbers, 9), "in_y": np.tile(numbers, 9), "in_f32": reals.astype("f4"), "in_f64": reals}

    def results(backend):
        outputs = {f"out{k}": np.zeros_like(inputs["in_x"]) for k in range(12)}
        lm.prepare(law, {law.descriptors[name]: a for name, a in (inputs | outputs).items()}, backend=backend).run()
        return [array.tolist() for array in outputs.values()]

    expected = results("reference")
    assert results("cpu") == expected
    with upstream.through_upstream():
        assert results("cpu") == expected
