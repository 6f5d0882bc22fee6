"""The backends "cuda" and "cuda-emulated": the same kernels and launches, through different drivers."""

from __future__ import annotations

import contextlib
import copy
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from localmath.backends.cuda import launch_list, law_source
from localmath.backends.cuda.primitives import MOST_BLOCKS, THREADS
from localmath.diagnostics import LocalMathError
from localmath.dialects.facts import fact
from localmath.dialects.manifest import Manifest
from localmath.runtime.cuda.device_array import DeviceArray
from localmath.runtime.cuda.drivers import Launch, calls, driver_for, words_of
from localmath.runtime.cuda.drivers.hardware import HardwareDriver
from localmath.runtime.cuda.options import CUDA
from localmath.runtime.cuda.program import CudaProgram
from localmath.runtime.engine import Engine, Program
from localmath.runtime.memory.arrays import HOST, Array, contiguous_strides


def cuda_engine(backend: object) -> Engine:
    if not isinstance(backend, CUDA):
        backend = CUDA(driver="emulated" if getattr(backend, "name", backend) == "cuda-emulated" else None)
    return CudaEngine(backend) if backend.driver == "emulated" else GpuEngine(backend)


class CudaEngine(Engine):
    """As it stands it serves the emulation, whose memory is the host's."""

    target = "cuda"
    program = CudaProgram

    def __init__(self, options: CUDA) -> None:
        self.name = options.name
        self.driver = driver_for(options)
        self.device = self.driver.device

    def identity(self) -> str:
        return self.driver.identity()

    def caches(self, threads: int) -> dict[str, int]:
        return self.driver.options

    def build(self, module: ModuleOp, directory: Path) -> None:
        fastmath = fact(module, "plan.manifest").get("fastmath", False)
        self.driver.build(law_source(module, lines=True), directory, fastmath)
        (directory / "launches.json").write_text(json.dumps(launch_list(module)))

    def load(self, directory: Path) -> tuple[Any, Any]:
        entries = json.loads((directory / "launches.json").read_bytes())
        with self.driver:
            return self.driver.load(directory), entries

    def start(self, code: tuple[Any, Any], manifest: Manifest, storage: Mapping[int, Array], latch: bool) -> Program:
        with self.driver:
            return self.program(self.driver, *code, manifest, storage, latch)

    def check(self, array: Array) -> bool:
        with self.driver:
            return self.driver.holds(array)

    def allocate(self, size: int) -> Array:
        with self.driver:
            return self.driver.allocate(size)


class GpuEngine(CudaEngine):
    driver: HardwareDriver

    def __init__(self, options: CUDA) -> None:
        super().__init__(options)
        self.stream = self.driver.stream

    def apart(self) -> Self:
        other = copy.copy(self)
        other.driver = self.driver.apart()
        return other

    @contextlib.contextmanager
    def on_stream(self, stream: int | None) -> Iterator[None]:
        own = self.stream
        self.stream = self.driver.move_to(stream or own)
        try:
            yield
        finally:
            with contextlib.suppress(LocalMathError), self.driver:  # a ticket reports what went wrong on the stream
                self.driver.synchronize()
            self.stream = self.driver.move_to(own)

    def order(self, first: int, second: int) -> None:
        with self.driver:
            calls.order(first, second)

    def upload(self, array: Array, values: np.ndarray) -> None:
        if not array.size:
            return
        low, high = array.span
        dense = high - low == array.size * array.dtype.itemsize
        staging = np.empty(high - low, np.uint8) if dense else self._bytes_of(array)  # the gaps may be in use
        np.copyto(_laid_over(staging, array), values)
        with self.driver:
            self.driver.copy_to_device(low, staging)
            self.driver.synchronize()

    def download(self, array: Array) -> np.ndarray:
        if not array.size:
            return np.empty(array.shape, array.dtype)
        return np.asarray(_laid_over(self._bytes_of(array), array), order="C")

    def compacted(self, array: Array) -> Array:
        """A row-major copy of owned storage on the device, queued."""
        width = array.dtype.itemsize
        (_, row_stride), (columns, column_stride) = _rows_and_columns(array)
        with self.driver:
            memory = self.driver.allocate(array.size * width)
            if array.size:
                words = words_of(memory.pointer, array.pointer, width, array.size, columns, row_stride, column_stride)
                grid = min(-(-array.size // THREADS), MOST_BLOCKS)
                self.driver.launcher(Launch(self.driver.unit("copy"), "lm_copy", grid, THREADS, words))()
        return memory.view(0, array.dtype, array.shape, contiguous_strides(array.shape, width))

    def expose(self, array: Array) -> object:
        return DeviceArray(array, self, self.compacted)

    def _bytes_of(self, array: Array) -> np.ndarray:
        low, high = array.span
        staging = np.empty(high - low, np.uint8)
        with self.driver:
            self.driver.copy_to_host(staging, low)
            self.driver.synchronize()
        return staging


def _rows_and_columns(array: Array) -> list[tuple[int, int]]:
    """Extents and strides. Owned storage has evenly spaced items, and evenly spaced components."""
    axes: list[tuple[int, int]] = []
    for extent, stride in zip(array.shape, array.strides, strict=True):
        if extent > 1:
            joins = axes and axes[-1][1] == extent * stride
            axes.append((axes.pop()[0] * extent if joins else extent, stride))
    return [(1, 0)] * (2 - len(axes)) + axes if array.size else [(1, 0)] * 2


def _laid_over(staging: np.ndarray, array: Array) -> np.ndarray:
    """The array's elements in a host copy of the bytes that it spans."""
    pointer = staging.ctypes.data + array.pointer - array.span[0]
    return replace(array, pointer=pointer, keep=staging, device=HOST, writable=True, loan=None).on_host()
