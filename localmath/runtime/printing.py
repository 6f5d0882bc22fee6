"""Writing out what a law has printed. dialects/law/printing.py describes the records."""

from __future__ import annotations

import collections
import json
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from localmath.dialects.law import PRINTED
from localmath.dialects.manifest import Manifest
from localmath.runtime.engine import Backend, Finished, Outcome, Program, Ticket, Values
from localmath.runtime.memory.arrays import Array
from localmath.runtime.validation import Checks


def with_printing(program: Program, backend: Backend, manifest: Manifest, storage: Mapping[int, Array]) -> Program:
    parts = {buffer.part: position for position, buffer in enumerate(manifest.buffers) if buffer.owner == PRINTED}
    return _Printing(program, backend, parts, storage) if parts else program


def is_printing(program: Program) -> bool:
    return isinstance(program, _Printing)


def without_printing(program: Program) -> Program:
    return program._inner if isinstance(program, _Printing) else program


class _Printed(Finished):
    def __init__(self, outcome: Outcome, text: str) -> None:
        super().__init__(outcome)
        self._unwritten = [text]

    def wait(self) -> Outcome:
        try:
            text = self._unwritten.pop()
        except IndexError:
            return self.outcome
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
        return self.outcome


class _Printing(Program):
    """A submission runs to its end, so that its records can be taken before the next one adds to them."""

    def __init__(self, inner: Program, backend: Backend, parts: dict[Any, int], storage: Mapping[int, Array]) -> None:
        self._inner, self._backend, self._parts = inner, backend, parts
        self._arrays = {part: storage[position] for part, position in parts.items()}

    def setup(self) -> Outcome:
        return self._inner.setup()

    def point_at(self, storage: Mapping[int, Array]) -> None:
        self._arrays |= {part: storage[position] for part, position in self._parts.items() if position in storage}
        self._inner.point_at(storage)

    def can_follow(self, ticket: Ticket) -> bool:
        return self._inner.can_follow(ticket)

    def reset(self) -> None:
        self._inner.reset()

    def checks(self, relation: str) -> Checks:
        return self._inner.checks(relation)

    def submit(self, values: Values, after: Sequence[Ticket]) -> Ticket:
        try:
            outcome = self._inner.submit(values, after).wait()
        except BaseException:  # the stages before an interruption have printed
            self._take("done").wait()
            raise
        return self._take(outcome)

    def profile(self, values: Values) -> tuple[Outcome, list[float]]:
        try:
            return self._inner.profile(values)
        finally:
            self._take("done").wait()

    def _take(self, outcome: Outcome) -> Ticket:
        count = int(self._backend.download(self._arrays["count"])[0])
        if not count:
            return Finished(outcome)
        self._backend.upload(self._arrays["count"], np.zeros(1, np.int64))
        words, reals = (self._backend.download(self._arrays[member]) for member in (0, 1))
        return _Printed(outcome, "".join(_lines(words, reals, count)))


def _lines(words: np.ndarray, reals: np.ndarray, count: int) -> Iterator[str]:
    first, kept, text = 0, min(count, len(words)), "\n"
    while first < kept and (end := first + max(int(words[first, 0]), 1)) <= kept:
        yield (text := _line(words[first:end].ravel(), reals[first:end].ravel()))
        first = end
    if first < count:
        yield "\n" * (not text.endswith("\n")) + f"... and {count - first} more lines\n"


def _line(words: np.ndarray, reals: np.ndarray) -> str:
    size = int(words[1])
    try:
        template = json.loads(words[2:].astype("<i8").tobytes()[:size])
        reader = _Reader(words[2 + -(-size // 8) :], reals)
        return "".join(part if isinstance(part, str) else reader.field(*part) for part in template)
    except Exception as error:  # law text may append anything, and a format may refuse some values
        return f"<a line that cannot be printed: {error}>\n"


class _Object:
    def __init__(self, plain: str, exact: str) -> None:
        self.plain, self.exact = plain, exact

    def __format__(self, specification: str) -> str:
        return format(self.plain, specification)

    def __str__(self) -> str:
        return self.plain

    def __repr__(self) -> str:
        return self.exact


class _Reader:
    def __init__(self, integers: np.ndarray, floats: np.ndarray) -> None:
        self.left = {False: integers, True: floats}

    def field(self, method: str, text: str, value: list[Any]) -> str:
        return text % self.value(*value) if method == "%" else text.format(*self.value(*value))

    def take(self, name: str, count: int = 1) -> np.ndarray:
        if np.dtype(name).kind == "c":
            return self.take("float64", 2 * count).copy().view(np.complex128).astype(name)
        is_float = np.dtype(name).kind == "f"
        taken, self.left[is_float] = np.split(self.left[is_float], [count])
        return taken.astype(name)

    def value(self, kind: str, first: Any, *rest: Any) -> Any:
        match kind:
            case "number" | "python":
                number = self.take(first)[0]
                return number.item() if kind == "python" else number
            case "array":
                return self.take(first, math.prod(rest[0])).reshape(rest[0])
            case "constant":
                return first
            case "object":
                return _Object(first, *rest)
            case "union":
                which = self.take("int64")[0]
                return [self.value(*option) for option in first][which]
        parts = [self.value(*part) for part in first]
        if kind == "record":
            return collections.namedtuple(rest[0], rest[1], rename=True)(*parts)  # type: ignore[misc]
        return parts if kind == "list" else tuple(parts)
