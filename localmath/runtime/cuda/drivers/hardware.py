"""What the two drivers of real GPUs share: NVRTC, the wording of errors, and the freeing of what they make."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import os
import warnings
import weakref
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

from localmath.backends.cuda import nvrtc
from localmath.diagnostics import LocalMathError
from localmath.runtime.cuda.drivers import calls
from localmath.runtime.cuda.drivers.interface import Driver
from localmath.runtime.cuda.interruptions import Brakes
from localmath.runtime.cuda.options import stream_handle
from localmath.runtime.memory.arrays import LEGACY_STREAM, Array, Device

OLDEST_GPU = 70
"""The sort needs warp matches."""
_FIRST_RELEASES = {12: 525, 13: 580}
"""The oldest driver for each major version of CUDA."""
_ATTRIBUTES = {
    "multiprocessors": "MULTIPROCESSOR_COUNT",
    "cache": "L2_CACHE_SIZE",
    "core_cache": "MAX_SHARED_MEMORY_PER_BLOCK",
}

_postponed: collections.deque[Callable[[], None]] = collections.deque()
"""Releases that could not wait for their stream, as during its capture. The next allocation tries them again."""


class Owned:
    """Keeps one of the driver's handles alive."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle


class HardwareDriver(Driver):
    """It works in the device's primary context, as CuPy, PyTorch and JAX do, and holds that until the process ends."""

    architecture: str
    code: str
    """The file that the driver loads."""

    def __init__(self, device: int) -> None:
        super().__init__()
        self.device = Device("cuda", device)
        self.stream = LEGACY_STREAM
        self.stream_owners: dict[type, object] = {}
        self.process = os.getpid()

    def apart(self) -> Self:
        """The same device. The shared kernels stay this driver's, so the new one goes with the last thing it made."""
        other = copy.copy(self)
        other.unit = self.unit  # type: ignore[method-assign]
        other.brakes = Brakes()
        return other

    def on_stream(self, stream: object) -> Self:
        other = self.apart()
        other.stream, other.stream_owners = stream_handle(stream), {}
        return other

    def move_to(self, stream: int) -> int:
        """Queue on another stream from now on, if this driver can take a bare handle. Gives the stream in use."""
        return self.stream

    def adopt(self, stream: object) -> None:
        """Keep a stream alive. A bare handle or a wrapper does not, so one object of each type is kept."""
        self.stream_owners.setdefault(type(stream), stream)

    def accept(self, version: int, devices: int) -> None:
        driver, compiler = (version // 1000, version % 1000 // 10), nvrtc.version()
        if driver[0] < compiler[0]:
            hint = f"install a driver of release {_FIRST_RELEASES.get(compiler[0], 'for that CUDA')} or later"
            if driver[0] == 12:
                hint = f'run `pip uninstall nvidia-cuda-nvrtc` and `pip install ".[cuda12]"`, or {hint}'
            expected, actual = f"CUDA {compiler[0]}", "CUDA {}.{}".format(*driver)
            message = "the NVIDIA driver is too old for NVRTC {}.{}".format(*compiler)
            raise LocalMathError("cuda", message, expected=expected, actual=actual, hint=hint)
        # A driver reads no PTX that is newer than itself, but runs any machine code of its own major version.
        self.code = "law.ptx" if driver >= compiler else "law.cubin"
        if devices == 0:
            raise calls.no_gpu()
        if self.device.number not in range(devices):
            hint = "choose another `device`; CUDA_VISIBLE_DEVICES hides some"
            message = f"there is no GPU {self.device.number}"
            raise LocalMathError("cuda", message, expected=f"a device below {devices}", hint=hint)

    def measure(self, attribute: Callable[[str], int]) -> None:
        """`attribute` takes the end of the name of a `CUdevice_attribute`."""
        self.options = {option: value for option, name in _ATTRIBUTES.items() if (value := attribute(name))}
        self._choose_architecture(attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR"))

    def _choose_architecture(self, major: int, minor: int) -> None:
        """PTX also runs on every later GPU. An NVRTC that is newer than the driver knows the driver's GPUs."""
        known = [number for number in nvrtc.architectures() if number >= OLDEST_GPU]
        usable = [number for number in known if number <= 10 * major + minor]
        if not usable:
            hint = "the `cuda12` extra serves sm_70 too" if major >= 7 else 'use backend="cpu"'
            expected, actual = f"sm_{known[0]} or later", f"sm_{major}{minor}"
            raise LocalMathError("cuda", "this GPU is too old", expected=expected, actual=actual, hint=hint)
        self.architecture = f"sm_{usable[-1]}"

    def identity(self) -> str:
        return f"NVRTC {nvrtc.version()} {self.architecture} {self.code}"

    def build(self, source: str, directory: Path, fastmath: bool = False) -> None:
        (directory / "law.cu").write_text(source, encoding="utf-8")
        (directory / "law.ptx").write_text(nvrtc.compile_to_ptx(source, self.architecture, fastmath), encoding="utf-8")
        if self.code == "law.cubin":
            (directory / self.code).write_bytes(nvrtc.compile_to_cubin(source, self.architecture, fastmath))

    def load(self, directory: Path) -> Owned:
        return self.load_image((directory / self.code).read_bytes() + b"\0")

    def allocate(self, size: int) -> Array:
        size = max(size, 1)
        _retry_releases()
        try:
            if size >= 2**63:
                raise calls.out_of_memory("an allocation")
            pointer, memory = self.allocate_raw(size)
        except LocalMathError as error:
            if error.key == "memory":
                error.expected, error.actual = f"{size:,} bytes", f"{self.free_bytes():,} bytes free"
            raise
        self.clear(pointer, size)
        return Array(pointer, np.dtype(np.uint8), (size,), (1,), memory, self.device, stream=self.stream)

    def holds(self, array: Array) -> bool:
        if array.device.kind != "cuda" or array.device.number not in (None, self.device.number):
            return False
        if array.device.number is None and array.size and calls.device_holding(array.pointer) != self.device.number:
            return False
        if array.stream is not None and (array.stream or LEGACY_STREAM) != self.stream:
            calls.order(array.stream, self.stream)
        return True

    def own(self, handle: Any, release: Callable[[Any], object]) -> Owned:
        owned = Owned(handle)
        # At exit the driver frees everything itself, and another exit handler may still want the memory.
        weakref.finalize(owned, self._release, [handle], release).atexit = False
        return owned

    def _release(self, handles: list[Any], release: Callable[[Any], object]) -> None:
        """The garbage collector calls this at any moment, which may be in the middle of another library's capture."""
        if os.getpid() != self.process:  # a forked child may not use its parent's context
            return
        try:
            with self, calls.beside_captures():
                if not calls.is_captured(self.stream):
                    with contextlib.suppress(LocalMathError):  # a receipt reports what went wrong on the stream
                        self.synchronize()
                    release(handles.pop())
        except LocalMathError as error:
            warnings.warn(f"LocalMath could not free something on the GPU: {error.message}", ResourceWarning, 2)
        if handles:
            _postponed.append(functools.partial(self._release, handles, release))

    @abstractmethod
    def load_image(self, image: bytes) -> Owned: ...

    @abstractmethod
    def allocate_raw(self, size: int) -> tuple[int, Owned]: ...

    @abstractmethod
    def free_bytes(self) -> int: ...


def _retry_releases() -> None:
    with contextlib.suppress(IndexError):  # another thread is at it too
        for _ in range(len(_postponed)):
            _postponed.popleft()()
