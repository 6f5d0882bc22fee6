"""The short way into compiled code (backends/cpu/shortcut.c), and the patterns that it holds a call to."""

from __future__ import annotations

import contextlib
import ctypes
import math
import struct
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from localmath.backends.cpu import Toolchain
from localmath.diagnostics import LocalMathError
from localmath.runtime import cache
from localmath.runtime.background import LENT
from localmath.runtime.memory.arrays import span_of
from localmath.runtime.parameters import Rule

DECLINED, DONE, FAILED = range(3)
NO_PATTERN = bytes(8)
_UNREAD = ctypes.c_int64()

_TYPES = {"b": (bool, np.bool_, bool), "i": (int, np.int64, np.int32), "f": (float, np.float64, int)}
"""Besides the parameter's own. Each converts in C as `Rule.convert` converts it."""


class Shortcut(NamedTuple):
    run: Callable[[bytes, dict[str, Any]], int]
    call: Callable[[list[Any], dict[str, Any]], Any]


def decline(patterns: object, keywords: object) -> int:
    return DECLINED


_loaded: list[Shortcut] = []
_tried: set[str] = set()
"""The compilers that have failed to build it."""


def shortcut() -> Shortcut:
    """Where it cannot be had, everything is declined, and is only slower."""
    if not _loaded and _knows_layouts():
        with contextlib.suppress(LocalMathError):
            toolchain = Toolchain()
            if (identity := toolchain.identity) not in _tried:
                load = partial(cache.load_copy, load=_load, name="shortcut.so")
                try:
                    _loaded.append(cache.cached(["shortcut", identity], toolchain.build_shortcut, load).value)
                except LocalMathError:
                    _tried.add(identity)
    return _loaded[0] if _loaded else Shortcut(decline, decline)


def adopt(directory: Path) -> None:
    """Use one that is already built."""
    if not _loaded and _knows_layouts():
        with contextlib.suppress(OSError):
            _loaded.append(cache.load_copy(directory, _load, "shortcut.so"))


def _load(directory: Path) -> Shortcut:
    library = ctypes.PyDLL(str(directory / "shortcut.so"))
    make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_int, *[ctypes.py_object] * 2)(("lm_shortcut", library))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(LENT))  # a call may come while the modules are being cleared
    return Shortcut(make(0, np.ndarray, LENT), make(1, np.ndarray, LENT))


def _knows_layouts() -> bool:
    """Whether objects and arrays are as the C declares them. Without a GIL, an object's head is larger."""
    if (sys.implementation.name, sys.byteorder, object.__basicsize__) != ("cpython", "little", 16):
        return False
    array = np.empty((2, 3))[1]
    _, kind, data, rank, _, _, base, dtype, flags = struct.unpack("nPPiPPPPi", ctypes.string_at(id(array), 68))
    expected = id(np.ndarray), array.ctypes.data, 1, id(array.base), id(array.dtype), array.flags.num
    return (kind, data, rank, base, dtype, flags) == expected


def pattern(head: Sequence[int], scalars: Sequence[bytes], arrays: Sequence[bytes] = ()) -> bytes:
    """It holds bare addresses, so its maker keeps alive each name, dtype and cell."""
    return b"".join([_words(*head, len(scalars), len(arrays)), *scalars, *arrays])


def scalar_pattern(rule: Rule, cell: int | None) -> bytes:
    """Without a cell the value is only checked."""
    types = map(id, (*_TYPES[rule.kind], rule.dtype.type))
    head = _words(id(rule.name), *types, ord(rule.kind), rule.dtype.itemsize, cell or ctypes.addressof(_UNREAD))
    if rule.kind == "f":
        return head + struct.pack("2d", rule.lowest, rule.highest)
    lowest, highest = rule.lowest, min(rule.highest, 2**63 - 1)
    return head + (_words(math.ceil(lowest), math.floor(highest)) if lowest <= highest else _words(1, 0))


def array_pattern(
    name: str, dtype: np.dtype, array: np.ndarray, written: bool, members: Sequence[tuple[int, int, int]]
) -> bytes:
    """Each member has its buffer's position, its offset in an element, and its alignment."""
    span = span_of(array.shape, array.strides, dtype.itemsize)
    head = _words(id(name), id(dtype), written, *span, array.ndim, len(members), *array.shape, *array.strides)
    return head + b"".join(_words(*member) for member in members)


def _words(*words: int) -> bytes:
    return struct.pack(f"{len(words)}q", *words)
