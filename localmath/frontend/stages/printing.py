"""`print`, and the formatted text that it takes. dialects/law/printing.py describes the records."""

from __future__ import annotations

import dataclasses
import enum
import json
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from localmath.dialects.law import PRINTED_RECORD
from localmath.frontend.descriptors import Store
from localmath.frontend.descriptors.stores import PRINTS
from localmath.frontend.errors import refusal
from localmath.frontend.stages import writes
from localmath.frontend.trace.arrays import Array
from localmath.frontend.trace.kinds import FLOAT64, INT64, Scalar, describe, is_float, is_number, kind_of, parts_in
from localmath.frontend.trace.loops import entries
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.scalars import convert
from localmath.frontend.trace.series import Series

_WORDS, _REALS = (PRINTED_RECORD[member].shape[0] for member in ("words", "reals"))


@dataclasses.dataclass(frozen=True, eq=False)
class Text:
    """A string with computed numbers in it, which can only be printed. `numbers` are those that its parts name."""

    noun = "a string with computed parts"
    parts: tuple[Any, ...]
    numbers: tuple[Any, ...]


def joined(pieces: Sequence[str | Text]) -> str | Text:
    parts: list[Any] = []
    for part in (part for piece in pieces for part in (piece.parts if isinstance(piece, Text) else [piece])):
        if isinstance(part, str) and parts and isinstance(parts[-1], str):
            parts[-1] += part
        else:
            parts.append(part)
    numbers = tuple(number for piece in pieces if isinstance(piece, Text) for number in piece.numbers)
    return Text(tuple(parts), numbers) if numbers else "".join(parts)


def formatted(text: Any, value: Any, method: str = "format") -> str | Text:
    """`text.format(*value)`, or `text % value`. It is tried at once, with zeros for the computed numbers."""
    if not isinstance(text, str):
        raise refusal("not_static", "a format must be static", hint="use constants for a width and a precision")
    if method == "format" and text == "{}" and isinstance(value[0], Text):
        return value[0]
    numbers: list[Any] = []
    described, sample = _described(value, numbers)
    try:
        trial = text % sample if method == "%" else text.format(*sample)
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
        hint = "use a format that Python takes for these values"
        raise refusal("type", f"{text!r} cannot format this: {error}", hint=hint) from None
    return Text(([method, text, described],), tuple(numbers)) if numbers else trial


def format_method(text: str, /, *values: Any, **named: Any) -> str | Text:
    """`str.format`. Fields that have names get positions."""
    positions, rewritten = {name: str(len(values) + k) for k, name in enumerate(named)}, ""
    try:
        fields = list(string.Formatter().parse(text)) if named else []
    except ValueError as error:
        raise refusal("type", f"{text!r} is not a format: {error}", hint="double a brace that is plain text") from None
    automatic = map(str, range(len(fields)))
    for literal, name, specification, conversion in fields:
        rewritten += literal.replace("{", "{{").replace("}", "}}")
        if name is not None:
            place = positions.get(name, name) or next(automatic)
            rewritten += f"{{{place}{f'!{conversion}' if conversion else ''}:{specification}}}"
    return formatted(rewritten if named else text, (*values, *named.values()))


def _described(value: Any, numbers: list[Any]) -> tuple[list[Any], Any]:
    """Its part of a template, and a Python value like it."""
    if type(value) is Scalar and value.cases:
        which: Any = len(value.cases) - 1
        for position, case in reversed(list(enumerate(value.cases))[:-1]):
            which = either(case.flag, position, which)
        numbers.append(which)
        options = [_described(case.value, numbers) for case in value.cases]
        return ["union", [option for option, _ in options]], options[0][1]
    if type(value) is Scalar or (isinstance(value, np.generic | complex) and is_number(value)):
        numbers.append(value)
        dtype, is_weak = kind_of(value)
        zero = dtype.type(0)
        return ["python" if is_weak else "number", dtype.name], zero.item() if is_weak else zero
    if isinstance(value, Array):
        numbers += value.scalars()
        return ["array", value.dtype.name, list(value.shape)], np.zeros(value.shape, value.dtype)
    if isinstance(value, tuple | list | Series):
        parts = [_described(part, numbers) for part in (tuple(value) if hasattr(value, "_fields") else entries(value))]
        inner, samples = [part for part, _ in parts], [sample for _, sample in parts]
        if hasattr(value, "_fields"):
            record: Any = type(value)
            return ["record", inner, record.__name__, record._fields], tuple.__new__(record, samples)
        return (["list", inner], samples) if isinstance(value, list) else (["tuple", inner], tuple(samples))
    if value is None or type(value) in (str, int, float, bool):
        return ["constant", value], value
    if isinstance(value, enum.Enum | np.dtype | range):
        return ["object", str(value), repr(value)], value
    hint = "print an element, as in `print(f[i])`" if isinstance(value, Store) else "print numbers, arrays and strings"
    raise refusal("type", f"{describe(value)} cannot be printed or formatted", hint=hint)


def _parts_of(number: Any) -> Sequence[Any]:
    if kind_of(number).dtype.kind != "c":
        return [number]
    return parts_in(number) if type(number) is Scalar else [number.real, number.imag]


def show(*values: Any, sep: Any = " ", end: Any = "\n", flush: Any = False) -> None:
    """`print`, as the stage runs. The lines come in canonical order when the execution is waited for."""
    sep, end = " " if sep is None else sep, "\n" if end is None else end
    if not isinstance(sep, str | Text) or not isinstance(end, str | Text):
        raise refusal("type", "`sep` and `end` are strings", hint="convert the value with an f-string")
    shown = [value if isinstance(value, Text) else formatted("{!s}", (value,)) for value in values]
    line = joined([*[piece for value in shown for piece in (sep, value)][1:], end])
    parts, numbers = (line.parts, line.numbers) if isinstance(line, Text) else ((line,), ())
    template = json.dumps(parts, separators=(",", ":")).encode()
    words = [len(template), *np.frombuffer(template.ljust(-(-len(template) // 8) * 8), "<i8")]
    numbers = tuple(part for number in numbers for part in _parts_of(number))
    words += [convert(number, INT64) for number in numbers if not is_float(number)]
    reals = [convert(number, FLOAT64) for number in numbers if is_float(number)]
    records = max(-(-(1 + len(words)) // _WORDS), -(-len(reals) // _REALS))
    words, reals = [records, *words, *[0] * _WORDS * records], [*reals, *[0.0] * _REALS * records]
    for k in range(records):
        members = [(words, _WORDS, INT64), (reals, _REALS, FLOAT64)]
        scalars = [convert(number, dtype) for row, size, dtype in members for number in row[k * size : (k + 1) * size]]
        writes.append_scalars(PRINTS, scalars)
