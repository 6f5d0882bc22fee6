"""Runs one body as a stage and in CPython, and compares."""

from __future__ import annotations

import ast
import re
import runpy
import textwrap
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import localmath as lm
from tools.fuzz_python.bodies import GATHERS, Expression, Generator
from tools.fuzz_python.cpython import ARGUMENTS, ITEMS, NARROW, PRELUDE, outcome_of, type_of

ULPS = 8
"""Between a function of ours and NumPy's or the C library's, each with its own error."""


class Body(NamedTuple):
    """`expected` is what Python returns, by item: the results, and then whether each has the type that it should."""

    source: str
    arguments: list[str]
    results: list[Expression]
    expected: dict[int, tuple[Any, ...]]


class Verdict(NamedTuple):
    """`kind` is agrees, refused, fails or differs."""

    kind: str
    detail: str = ""


def _has_its_type(name: str, result: Expression, overflows: bool) -> str:
    """If a bound `overflows`, that path may come to int64, and so may the variables that meet it."""
    if len(result.examples) > 1:
        return "True"
    example = result.examples[0]
    if overflows and np.asarray(example).dtype.kind in "iu" and re.search(r"\bt\d", result.text):
        return f"({_has_its_type(name, result, False)} or np.asarray({name}).dtype == np.int64)"
    if np.ndim(example):
        return f"{name}.dtype == np.{example.dtype.type.__name__}"
    if type_of(example) in (bool, np.bool_):
        return f"isinstance({name}, (bool, np.bool_))"
    return f"type({name}) is {'np.' * isinstance(example, np.generic)}{type_of(example).__name__}"


def body(seed: int) -> Body:
    """One that Python completes on a third of the items or more."""
    generator = Generator(seed)
    while True:
        with warnings.catch_warnings(action="ignore"):
            lines, results = generator.attempt()
        source, arguments = _source(lines, results, overflows=False)
        singles = [variable.text for variable in generator.variables if variable.types & {*NARROW}]
        expected, overflows = outcome_of(source, arguments, singles)
        if len(expected) >= ITEMS // 3:
            return Body(*_source(lines, results, overflows), results, expected)


def _source(lines: list[str], results: list[Expression], overflows: bool) -> tuple[str, list[str]]:
    """The function's text, and its arguments."""
    named = {f"result{k}": result for k, result in enumerate(results)}
    returned = [*named, *(_has_its_type(name, result, overflows) for name, result in named.items())]
    text = "\n".join(
        [*lines, *(f"{name} = {each.text}" for name, each in named.items()), f"return {', '.join(returned)}"]
    )
    used = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}
    arguments = [name for name in ARGUMENTS if name in used]
    return f"def body({', '.join(arguments)}):\n{textwrap.indent(text, '    ')}\n", arguments


def _element(result: Expression) -> tuple[type, tuple[int, ...]]:
    """A type that shows every bit, so that a result of the wrong width cannot hide in the store."""
    kinds = {np.asarray(example).dtype.kind for example in result.examples}
    return np.complex128 if "c" in kinds else np.float64 if "f" in kinds else np.int64, np.shape(result.examples[0])


def _staged(case: Body, file: Path, backend: str) -> Any:
    file.write_text(f"{PRELUDE}\n{case.source}", encoding="utf-8")
    function, items = runpy.run_path(str(file))["body"], lm.Space(ITEMS)
    columns = {name: np.array(ARGUMENTS[name]) for name in case.arguments}
    inputs = tuple(lm.Field(items, (column.dtype, column.shape[1:]), name=name) for name, column in columns.items())
    elements = [*map(_element, case.results), *[(np.bool_, ())] * len(case.results)]
    out = lm.Field(items, np.dtype([(f"part{k}", *element) for k, element in enumerate(elements)]), name="out")
    runs = lm.Field(items, np.bool_)

    def argument(field: lm.Field, i: Any) -> Any:
        return i if field.name == "i" else field[i].item() if field.name in ("w", "y") else field[i]

    @lm.law(items, mask=runs)
    def each(i: Any) -> None:
        out[i] = function(*[argument(field, i) for field in inputs])

    bindings = dict(zip(inputs, columns.values(), strict=True))
    bindings |= {runs: np.isin(np.arange(ITEMS), list(case.expected)), out: lm.allocate(0)}
    return lm.prepare(each, bindings, backend=backend)


def _is_promoted_array(result: Expression, actual: Any, expected: Any) -> bool:
    """Whether an array on the way is float64 on some other path, and so on all: it neither rounds nor wraps."""
    dtypes = {np.asarray(example).dtype for example in result.examples}
    if not result.final or np.dtype(np.float64) not in dtypes:
        return False
    if np.asarray(expected).dtype == np.float32:
        return "clip(" in result.text and np.array_equal(actual.astype(np.float32), expected)
    return isinstance(expected, np.uint64) and bool(GATHERS.match(result.text)) and actual >= 2.0**64


def _agrees(result: Expression, actual: Any, expected: Any, loose: bool) -> bool:
    """A body with complex numbers is `loose`: NumPy may fuse their products, and its `abs` is the platform's."""
    with np.errstate(all="ignore"):
        wanted = np.asarray(expected).astype(actual.dtype)
        if repr(actual.tolist()) == repr(wanted.tolist()):  # `repr` tells the zeros apart, and not the NaNs
            return True
        if _is_promoted_array(result, actual, expected):
            return True
        narrow = {np.asarray(example).dtype.type for example in result.examples} & {*NARROW}
        if result.final and type(expected) in (bool, int, float) and any(actual == kind(expected) for kind in narrow):
            return True  # a constant that met a float32
        width = np.finfo(
            expected.dtype if isinstance(expected, np.inexact | np.ndarray) and expected.dtype.kind in "fc" else float
        ).dtype
        scale = 16 * np.abs(wanted).max() if "linalg" in result.text or loose else np.abs(wanted)
        near = np.abs(actual - wanted) <= ULPS * np.spacing(scale.astype(width))
        return (result.rounded or loose) and bool(
            np.all(near | (actual == wanted) | (np.isnan(actual) & np.isnan(wanted)))
        )


def judge(case: Body, file: Path, backend: str = "reference") -> Verdict:
    """`file` is a new one, for the body's source."""
    try:
        prepared = _staged(case, file, backend)
    except lm.LocalMathError as error:
        foreseen = error.__cause__ is None and error.contract != "invalid_ir" and error.origin is not None
        return Verdict("refused" if foreseen else "differs", f"{error.code} {error.message}")
    try:
        prepared.run()
    except lm.LocalMathError as error:
        return Verdict("fails", f"{error.code} {error.message}")
    rows, loose = prepared.numpy("out"), bool(re.search(r"\bo+\b|\dj|complex(64|128)?[()]|cmath", case.source))
    for item, values in case.expected.items():
        for k, (result, expected) in enumerate(zip(case.results, values, strict=False)):
            actual, typed = rows[item][k], rows[item][len(case.results) + k]
            if not _agrees(result, actual, expected, loose) or (values[len(case.results) + k] and not typed):
                given = ", ".join(f"{name}={np.array(ARGUMENTS[name][item]).tolist()}" for name in case.arguments)
                what = repr(actual.tolist()) if typed else "of another type"
                return Verdict("differs", f"result{k} is {what}, and {expected!r} in Python, for {given}")
    return Verdict("agrees")
