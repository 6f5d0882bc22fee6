"""Seeded random programs. LM_SEEDS=FIRST:LAST runs others."""

import os
import runpy
import warnings

import numpy as np
import pytest
from unit.frontend import typed_programs, wild_programs
from unit.frontend.oracle import assert_same, plain_results, staged_results

import localmath as lm

SEEDS = [*range(*map(int, os.environ.get("LM_SEEDS", "0:12").split(":")))]
SEEDS += [pytest.param(seed, marks=pytest.mark.long) for seed in range(12, 24) if seed not in SEEDS]
ITEMS = 12


def column(dtype, rng):
    if dtype is np.bool_:
        return rng.random(ITEMS) < 0.5
    if issubclass(dtype, np.integer):
        info = np.iinfo(dtype)
        return rng.choice(np.array([0, 1, 2, 3, 5, 17, 100, info.max, info.min, max(-3, info.min)], dtype), ITEMS)
    return rng.choice(np.array([0, -0.0, 1, 2, 0.1, 0.3, -2.5, 7.25, 1e20, np.inf, np.nan], dtype), ITEMS)


def python_results(function, columns):
    """Those of the items on which Python raises nothing. It refuses to wrap a weak integer, for one."""
    results = {}
    for item in range(ITEMS):
        try:
            alone = [np.array([item], object), *(column[item : item + 1] for column in columns)]
            results[item] = plain_results(function, alone)
        except OverflowError:
            continue
    return results


def generated(seed, folder, stateful=False):
    source, types = typed_programs.Generator(seed, stateful).program()
    (folder / "generated.py").write_text(source, encoding="utf-8")
    print(source)
    rng = np.random.default_rng(seed)
    return runpy.run_path(str(folder / "generated.py"))["function"], [column(dtype, rng) for dtype in types]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_function_gives_what_python_gives(seed, tmp_path):
    function, columns = generated(seed, tmp_path)
    results = python_results(function, columns)
    if not results:
        pytest.skip("Python overflows on every item")
    expected = np.concatenate(list(results.values()))
    actual = staged_results(function, [None, *columns], expected.dtype, "reference" if seed % 8 else "cpu")
    assert_same(actual[list(results)], expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_reads_and_writes_happen_in_pythons_order(seed, tmp_path):
    function, columns = generated(seed, tmp_path, stateful=True)
    array, expected = function.__globals__["state"], np.zeros((ITEMS, 4), np.int32)
    runs = np.ones(ITEMS, bool)
    for item in range(ITEMS):
        before = array.copy()
        try:
            with warnings.catch_warnings(action="ignore"):
                function(item, *(column[item] for column in columns))
            expected[item] = array
        except OverflowError:
            array[:], runs[item] = before, False

    items = lm.Space(ITEMS)
    inputs = tuple(lm.Field(items, column.dtype) for column in columns)
    state = function.__globals__["state"] = lm.Field(lm.Space(4), np.int32)
    history, mask = lm.Field(items, (np.int32, 4)), lm.Field(items, np.bool_)

    @lm.ordered(items, state={state: state, history: history}, mask=mask)
    def each(i):
        function(i, *[field[i] for field in inputs])
        history[i] = [state[k] for k in range(4)]

    bindings = dict(zip(inputs, columns, strict=True)) | {mask: runs, state: lm.allocate(0), history: lm.allocate(0)}
    prepared = lm.prepare(each, bindings, backend="reference" if seed % 8 else "cpu")
    prepared.run()
    assert prepared.numpy(history).tolist() == expected.tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_any_function_gives_verified_ir_or_a_located_error(seed, tmp_path):
    generator, file, accepted = wild_programs.Generator(seed), tmp_path / "wild.py", 0
    programs = [generator.program() for _ in range(100)]
    source = (
        wild_programs.PRELUDE + "functions = []\n" + "".join(f"{text}functions.append(function)\n" for text in programs)
    )
    file.write_text(source.replace("global f", "global unused"), encoding="utf-8")
    with warnings.catch_warnings(action="ignore"):
        module = runpy.run_path(str(file))
    for function in module["functions"]:
        try:
            lm.law(module["cells"])(function).module.verify()
            accepted += 1
        except lm.LocalMathError as error:
            assert error.__cause__ is None and error.contract != "invalid_ir", f"this was not foreseen: {error}"
            assert error.origin.file == str(file) and error.hint and "^" in str(error)
    assert 0 < accepted < len(programs)
