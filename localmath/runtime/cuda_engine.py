"""The backends "cuda" and "cuda-emulated": the same kernels and launches, through different drivers."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from localmath.backends.cuda import launch_list, law_source
from localmath.dialects.facts import fact
from localmath.dialects.manifest import Manifest
from localmath.runtime.arrays import HOST, Array
from localmath.runtime.cuda_drivers import driver_for
from localmath.runtime.cuda_drivers.hardware import HardwareDriver
from localmath.runtime.cuda_options import CUDA
from localmath.runtime.cuda_program import CudaProgram
from localmath.runtime.engine import Engine, Program


def engine_for(backend: object) -> Engine:
    if not isinstance(backend, CUDA):
        backend = CUDA(driver="emulated" if getattr(backend, "name", backend) == "cuda-emulated" else None)
    return CudaEngine(backend) if backend.driver == "emulated" else GpuEngine(backend)


class CudaEngine(Engine):
    """As it stands it serves the emulation, whose memory is the host's."""

    target = "cuda"

    def __init__(self, options: CUDA) -> None:
        self.name = options.name
        self.driver = driver_for(options)
        self.device = self.driver.device

    def identity(self) -> str:
        return self.driver.identity()

    def build(self, module: ModuleOp, directory: Path) -> None:
        fastmath = fact(module, "plan.manifest").get("fastmath", False)
        self.driver.build(law_source(module, lines=True), directory, fastmath)
        (directory / "launches.json").write_text(json.dumps(launch_list(module)))

    def load(self, directory: Path, manifest: Manifest, storage: Mapping[int, Array], latch: bool) -> Program:
        entries = json.loads((directory / "launches.json").read_bytes())
        with self.driver:
            return CudaProgram(self.driver, self.driver.load(directory), entries, manifest, storage, latch)

    def check(self, array: Array) -> bool:
        with self.driver:
            return self.driver.holds(array)

    def allocate(self, size: int) -> Array:
        with self.driver:
            return self.driver.allocate(size)


class GpuEngine(CudaEngine):
    driver: HardwareDriver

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

    def expose(self, array: Array) -> object:
        from localmath.runtime.cuda_arrays import DeviceArray

        return DeviceArray(array, self)

    def _bytes_of(self, array: Array) -> np.ndarray:
        low, high = array.span
        staging = np.empty(high - low, np.uint8)
        with self.driver:
            self.driver.copy_to_host(staging, low)
            self.driver.synchronize()
        return staging


def _laid_over(staging: np.ndarray, array: Array) -> np.ndarray:
    """The array's elements in a host copy of the bytes that it spans."""
    pointer = staging.ctypes.data + array.pointer - array.span[0]
    return replace(array, pointer=pointer, keep=staging, device=HOST, writable=True).on_host()
