"""The compilers' own reports say that inner loops vectorise. Nothing runs, so the processor need not be here."""

import functools
import math
import platform
import re
import shutil
import subprocess

import numpy as np
import pytest

import localmath as lm
from localmath.backends.cpu import emit_c
from localmath.backends.cpu.toolchain import EXACT, FLAGS
from localmath.runtime.lowering import lower
from tools.measure_ulps import NAMES, OF_TWO

CLANG = ["clang", "-nostdlibinc", "-isystem", ".", "-Rpass=loop-vectorize"]
COMPILERS = {
    "gcc-avx2": ["gcc", "-march=haswell", "-fno-ipa-icf", "-fopt-info-vec-optimized"],
    "clang-avx2": [*CLANG, "--target=x86_64-linux-gnu", "-march=haswell"],
    "clang-arm": [*CLANG, "--target=aarch64-linux-gnu"],
}
# What a cross-compiler needs of a C library that is not installed.
HEADERS = {
    "math.h": "".join(
        f"double {name}({', '.join(['double'] * count)}); float {name}f({', '.join(['float'] * count)});\n"
        for count, names in enumerate(["fabs floor rint sqrt trunc", "copysign fmod", "fma"], 1)
        for name in names.split()
    ),
    "time.h": "typedef int clockid_t; enum { CLOCK_MONOTONIC }; struct timespec { long tv_sec, tv_nsec; };\n"
    "int clock_gettime(clockid_t, struct timespec *);\n",
}


def pointwise():
    items = lm.Space(100_000)
    x, y = lm.Field(items, np.float32), lm.Field(items, np.float32)

    @lm.law(items)
    def relax(i, *, rate: np.float32):
        y[i] = y[i] + rate * np.exp(x[i]) if x[i] > 0 else np.sqrt(abs(x[i]))

    return relax


def nearest():
    items = lm.Space(100_000)
    x, label, centre = lm.Field(items, np.float64), lm.Field(items, np.int32), lm.Field(lm.Space(12), np.float64)

    @lm.law(items)
    def assign(i):
        best, label_of_best = math.inf, 0
        for k in range(12):
            if abs(x[i] - centre[k]) < best:
                best, label_of_best = abs(x[i] - centre[k]), k
        label[i] = label_of_best

    return assign


def interior():
    cells = lm.Space((300, 300))
    u, v = lm.Field(cells, np.float64), lm.Field(cells, np.float64)

    @lm.law(lm.interior(cells, 1))
    def laplace(i, j):
        v[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]

    return laplace


def periodic(shape=(300, 300)):
    cells = lm.Space(shape)
    u = lm.Field(cells, np.float32)

    @lm.law(lm.periodic(cells))
    def diffuse(i, j):
        u[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 2] + u[i, j + 1]) / 4

    return lm.repeat(diffuse, 40)


def tiled_in_time():
    return periodic((8192, 8192))


def two_periodic_fields():
    cells = lm.Space((256, 256))
    u, v = lm.Field(cells, np.float32), lm.Field(cells, np.float32)

    def laplacian(f, i, j):
        return f[i - 1, j] + f[i + 1, j] + f[i, j - 1] + f[i, j + 1] - 4 * f[i, j]

    @lm.law(lm.periodic(cells))
    def react(i, j):
        reaction = u[i, j] * v[i, j] * v[i, j]
        u[i, j] = u[i, j] + 0.2 * laplacian(u, i, j) - reaction
        v[i, j] = v[i, j] + 0.1 * laplacian(v, i, j) + reaction

    return lm.repeat(react, 40)


def periodic_relation():
    cells = lm.Space((30, 30, 100))
    u, v = lm.Field(cells, np.float32), lm.Field(cells, np.float32)
    faces = lm.AffineRelation(cells, cells, [(-1, 0, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1)])
    around = lm.BoundaryRelation(faces, lm.PeriodicBoundary())

    @lm.law(cells)
    def gather(i):
        v[i] = sum(u[around(i)])

    return gather


def functions(dtype=np.float64):
    """The circular ones have a space to themselves, since their loop is compiled twice."""
    items = lm.Space(1024)
    x, y = lm.Field(items, dtype), lm.Field(items, dtype)
    others = tuple(getattr(math, name) for name in NAMES if name not in ("sin", "cos", "tan", *OF_TWO))

    @lm.law(items)
    def every_other(i):
        y[i] = x[i] ** y[i] + np.atan2(x[i], y[i]) + x[i] ** -1.5 + sum([function(x[i]) for function in others])

    angle = lm.Field(lm.Space(512), dtype)

    @lm.law(angle.space)
    def circular(i):
        angle[i] = np.sin(angle[i]) + np.cos(angle[i]) + np.tan(angle[i])

    return lm.sequence(circular, every_other)


def float32_functions():
    return functions(np.float32)


@functools.cache
def loops_of(build):
    module = build().module.clone()
    lower(module, "cpu", threads=2)
    return module


def marked_loops(source):
    """The first and last line, and the text, of each loop that the printer marks as independent."""
    for loop in re.finditer(r"(?ms)^( +)LM_INDEPENDENT\n(\1for .*?^\1})$", source):
        if "lm_shifted(" in source[: loop.start()].splitlines()[-1]:
            continue  # it is dead code without AVX-512
        if re.match(r" *for \(i64 (k\d+) = 0; \1 < 16; .*\n.* = \1 \+ \d+;", loop[2]):
            continue  # a row's tail is one vector, which a compiler may unroll and report at another line
        first = source.count("\n", 0, loop.start()) + 1
        yield first, first + loop[0].count("\n"), loop[2]


LAWS = pytest.mark.parametrize(
    "build",
    [
        pointwise,
        nearest,
        interior,
        periodic,
        tiled_in_time,
        two_periodic_fields,
        periodic_relation,
        functions,
        float32_functions,
    ],
)


@LAWS
def test_an_inner_loop_divides_nothing_that_it_varies(build):
    loops = [op for op in loops_of(build).walk() if "plan.independent" in op.attributes]
    assert any(op.name in ("arith.addf", "arith.subf") for loop in loops for op in loop.walk())
    for loop in loops:
        varying = {loop.body.block.args[0]}
        for op in loop.body.walk():
            if varying.intersection(op.operands):
                varying.update(op.results)
                assert op.name not in ("arith.remui", "arith.remsi", "arith.divui", "arith.divsi")
                if "map" in op.properties:
                    indices = op.operands if op.name == "affine.apply" else op.indices
                    divided = re.findall(r"d(\d+)[^d,]* (?:mod|floordiv)", str(op.map))
                    assert not varying.intersection(indices[int(dim)] for dim in divided), op


@LAWS
@pytest.mark.parametrize("compiler", COMPILERS)
def test_inner_loops_vectorise(build, compiler, tmp_path):
    command = COMPILERS[compiler]
    if not shutil.which(command[0]) or (command[0] == "gcc" and platform.machine() != "x86_64"):
        pytest.skip(f"there is no {compiler} here")
    source = emit_c(loops_of(build))
    for name, text in {**HEADERS, "law.c": source}.items():
        (tmp_path / name).write_text(text)
    result = subprocess.run([*command, *FLAGS, *EXACT, "-S", "law.c"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    reported = [int(line) for line in re.findall(r"law\.c:(\d+):.*(?:loop vectorized|vectorized loop)", result.stderr)]
    # A loop that only copies may become a call of memcpy.
    computing = [loop for loop in marked_loops(source) if loop[2].count("const f") >= 2 or "lm_moderate" in loop[2]]
    missed = [text for first, last, text in computing if not any(first <= line <= last for line in reported)]
    assert computing and not missed, "\n".join(missed)
