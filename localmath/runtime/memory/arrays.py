"""Memory on any device, described the way NumPy describes its own."""

from __future__ import annotations

import ctypes
import math
import mmap
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn

import numpy as np

from localmath.frontend.errors import refusal
from localmath.runtime.memory.loans import Loan

PAGE = 4096
_LARGE = 4 << 20
"""From here NumPy asks for huge pages, though for zeros only in its later versions."""
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2


class Device(NamedTuple):
    """`kind` is "cpu" or "cuda". The CUDA array interface does not say which GPU: there `number` is None."""

    kind: str
    number: int | None = 0

    def __str__(self) -> str:
        return self.kind if self.kind == "cpu" or self.number is None else f"{self.kind}:{self.number}"


HOST = Device("cpu")


@dataclass(frozen=True, eq=False)
class Array:
    """`pointer` is the address of the first element, `strides` count bytes, and `keep` keeps the memory alive.

    `stream` is the CUDA stream on which the owner may still be writing. With a `loan`, `keep` is not enough.
    """

    pointer: int
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    keep: object
    device: Device = HOST
    writable: bool = True
    stream: int | None = None
    loan: Loan | None = None

    def __reduce__(self) -> NoReturn:
        """A copy would have the address of memory that it does not keep alive."""
        hint = "copy or send the law and its arrays, and prepare them there"
        raise refusal("storage", "storage that is in place cannot be pickled or deeply copied", hint=hint)

    @staticmethod
    def of(array: np.ndarray) -> Array:
        pointer, read_only = array.__array_interface__["data"]
        return Array(pointer, array.dtype, array.shape, array.strides, array, writable=not read_only)

    @staticmethod
    def zeros(size: int) -> Array:
        """Host bytes at a multiple of 4,096. Nobody has yet written to the pages of large ones."""
        if size >= 2**62:
            raise MemoryError(f"{size:,} bytes")
        memory = np.zeros(size + PAGE, np.uint8)
        start = -memory.ctypes.data % PAGE
        if size >= _LARGE and sys.platform == "linux":
            _renew_pages(memory.ctypes.data + start, size // mmap.PAGESIZE * mmap.PAGESIZE)
        return Array(memory.ctypes.data + start, memory.dtype, (size,), (1,), memory)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def aligned(self) -> bool:
        steps = [stride for stride, extent in zip(self.strides, self.shape, strict=True) if extent > 1]
        return self.size == 0 or all(address % self.dtype.itemsize == 0 for address in (self.pointer, *steps))

    @property
    def span(self) -> tuple[int, int]:
        """The address of its first byte, and of the one past its last."""
        low, high = span_of(self.shape, self.strides, self.dtype.itemsize)
        return self.pointer + low, self.pointer + high

    def view(self, offset: int, dtype: np.dtype, shape: Sequence[int], strides: Sequence[int]) -> Array:
        """Other elements of the same memory, starting `offset` bytes further."""
        return replace(self, pointer=self.pointer + offset, dtype=dtype, shape=tuple(shape), strides=tuple(strides))

    def reshaped(self, axes: int, leading: tuple[int, ...]) -> Array | None:
        """With its first `axes` axes as `leading`, which holds as many items. None unless they are evenly spaced."""
        pairs = [pair for pair in zip(self.shape[:axes], self.strides[:axes], strict=True) if pair[0] != 1]
        step = pairs[-1][1] if pairs else self.dtype.itemsize
        if self.size and tuple(stride for _, stride in pairs) != contiguous_strides([size for size, _ in pairs], step):
            return None
        return self.view(
            0, self.dtype, leading + self.shape[axes:], contiguous_strides(leading, step) + self.strides[axes:]
        )

    def canonical(self) -> Array:
        """With the strides that reach nothing made contiguous, so that equal layouts compile to equal code."""
        plain = contiguous_strides(self.shape, self.dtype.itemsize)
        matters = [self.size > 0 and extent > 1 for extent in self.shape]
        strides = [own if used else other for used, own, other in zip(matters, self.strides, plain, strict=True)]
        return replace(self, strides=tuple(strides))

    def planes(self, rank: int) -> tuple[list[int], int]:
        """Where each stretch of memory starts that has an entry for every item of `rank` axes, and its bytes."""
        shape, strides = self.shape, self.strides
        low, high = span_of(shape[:rank], strides[:rank], self.dtype.itemsize)
        starts = [self.pointer + low]
        for extent, stride in zip(shape[rank:], strides[rank:], strict=True):
            if stride >= high - low:
                starts = [start + k * stride for start in starts for k in range(extent)]
        return starts, high - low

    def head(self, rows: int) -> Array:
        return replace(self, shape=(rows, *self.shape[1:]))

    def member(self, name: str) -> Array:
        """One member of a structured array. A member's own axes come last."""
        assert self.dtype.fields is not None
        member, offset = self.dtype.fields[name][:2]
        inner = contiguous_strides(member.shape, member.base.itemsize)
        return self.view(offset, member.base, self.shape + member.shape, self.strides + inner)

    def on_host(self) -> np.ndarray:
        """A NumPy view of these addresses. Only the host's memory may be read through it; any may be compared."""
        return np.asarray(HostView(self))


class HostView:
    """The `base` of what `Array.on_host` gives."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.__array_interface__ = {
            "version": 3,
            "data": (array.pointer, not array.writable),
            "typestr": array.dtype.str,
            "shape": array.shape,
            "strides": array.strides,
        }


def _renew_pages(address: int, size: int) -> None:
    """Zeros may lie in old pages, which this thread has cleared. New ones go near the CPU that first writes to them."""
    skipped = -address % mmap.PAGESIZE
    pages = ctypes.c_void_p(address + skipped), ctypes.c_size_t(size - mmap.PAGESIZE * bool(skipped))
    advise = ctypes.CDLL(None).madvise
    advise(*pages, mmap.MADV_DONTNEED)
    if np._core.multiarray._get_madvise_hugepage() and hasattr(mmap, "MADV_HUGEPAGE"):  # type: ignore[attr-defined]
        advise(*pages, mmap.MADV_HUGEPAGE)


def contiguous_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(max(extent, 1) for extent in shape[axis + 1 :]) for axis in range(len(shape)))


def span_of(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """The bytes that an array covers, counted from its first element. An empty one covers none."""
    if 0 in shape:
        return 0, 0
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + itemsize
