"""A user's names and messages as C that means nothing else, and the pieces that both targets' headers share."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from localmath import sizes
from localmath.diagnostics import catalogue
from localmath.dialects.manifest import Buffer, Failure

_RESERVED = re.compile(
    "alignas|alignof|and|asm|auto|bool|break|case|catch|char|class|compl|complex|const|constexpr|continue|default|delete"
    "|do|double|else|enum|errno|explicit|export|extern|false|float|for|friend|goto|i386|if|imaginary|inline|int|linux"
    "|long|math_errhandling|mutable|namespace|new|noexcept|noreturn|not|nullptr|operator|or|private|protected|public"
    "|register|requires|restrict|return|short|signed|sizeof|static|stderr|stdin|stdout|struct|switch|template|this|throw"
    r"|true|try|typedef|typeid|typename|typeof|union|unix|unsigned|using|virtual|void|volatile|while|xor|lm|lm_\w*|\w*_t"
    "|I|[A-Z][A-Z0-9_]+[A-Z0-9]"  # names of this form may be macros
)

_SYSTEM_HEADERS = re.compile(
    "alloca|assert|complex|cpuid|ctype|cuda|endian|err|error|fcntl|features|fenv|fts|glob|inttypes|iso646|limits|link"
    "|locale|malloc|math|memory|mpi|omp|paths|poll|pthread|sched|search|setjmp|signal|spawn|std(align|arg|atomic|bool|def"
    "|int|io|lib|noreturn)|strings?|tgmath|threads|time|uchar|unistd|values|wait|wchar|wctype|[a-z0-9]*intrin"
)


def law_name(name: str) -> str:
    """It also names a header, which on the include path must not hide one of the system's."""
    text = identifier(name)
    return f"{text}_" if _SYSTEM_HEADERS.fullmatch(text) else text


def identifier(name: str) -> str:
    text = re.sub("[^A-Za-z0-9_]", lambda match: f"u{ord(match[0]):04x}" if match[0].isalpha() else "_", name)
    text = text if text[:1].isalpha() else f"v{text}"
    return f"{text}_" if _RESERVED.fullmatch(text) else text


def distinct(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in map(identifier, names):
        taken[next(text for n in range(len(taken) + 1) if (text := f"{name}_v{n + 1}" if n else name) not in taken)] = (
            None
        )
    return list(taken)


def literal(text: str | None) -> str:
    """A string literal, which may also stand in a comment."""
    if text is None:
        return "0"
    data = text.encode("utf-8", "backslashreplace")
    return (
        '"'
        + "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\?*' else f"\\{byte:03o}" for byte in data)
        + '"'
    )


def c_type(dtype: str) -> str:
    return {"bool": "bool", "float32": "float", "float64": "double"}.get(dtype, f"{dtype}_t")


def size_of(buffer: Buffer) -> int:
    """The bytes that it needs, which hold one element even if its shape has none."""
    axes = zip(shape_of(buffer), map(sizes.of_plain, buffer.strides), strict=True)
    reaches = (sizes.greatest(extent - 1, 0) * sizes.greatest(stride, 0) for extent, stride in axes)
    return sum(reaches) + np.dtype(buffer.dtype).itemsize


def shape_of(buffer: Buffer) -> list[int]:
    return [*map(sizes.of_plain, buffer.shape)]


def code_number(key: str) -> int:
    return int(catalogue()[key].code.removeprefix("LM"))


def failure_row(failure: Failure) -> str:
    """An initialiser of the templates' `failure` type."""
    entry, origin = catalogue()[failure.key], failure.origin
    texts = [entry.contract, failure.message, failure.stage, failure.expected_at({}), origin.file if origin else None]
    actual = {None: "0", "int64": "'i'", "float64": "'f'"}[failure.actual]
    fields = [str(code_number(failure.key)), *map(literal, texts), str(origin.line if origin else 0), actual]
    return f"{{{', '.join(fields)}, -1, {{0}}}},"


def filled(template: str, name: str, **parts: str | int | Iterable[str]) -> str:
    """A template from this folder. A list becomes indented lines, and an empty part leaves no line."""
    texts = {key: str(part) if isinstance(part, str | int) else "\n  ".join(part) for key, part in parts.items()}
    text = (Path(__file__).parent / f"{template}.in").read_text(encoding="utf-8")
    text = re.sub(r"(?m)^ *\$\{(\w+)\}\n", lambda line: line[0] if texts.get(line[1]) else "", text)
    return re.sub(r"(?m) +$", "", string.Template(text).substitute(texts, name=name, NAME=name.upper()))
