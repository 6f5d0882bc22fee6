"""What the two drivers of real GPUs share: NVRTC, the wording of errors, and the freeing of what they make."""

from __future__ import annotations

import contextlib
import os
import warnings
import weakref
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from localmath.backends.cuda import nvrtc
from localmath.diagnostics import LocalMathError
from localmath.runtime.arrays import Array, Device
from localmath.runtime.cuda_drivers.interface import Driver
from localmath.runtime.cuda_options import stream_handle

OLDEST_DRIVER = 13000
"""An older one cannot read the PTX that NVRTC 13 writes."""


class Owned:
    """Keeps one of the driver's handles alive."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle


class HardwareDriver(Driver):
    """It works in the device's primary context, as CuPy, PyTorch and JAX do, and holds that until the process ends."""

    architecture: str

    def __init__(self, device: int, stream: object) -> None:
        super().__init__()
        self.device = Device("cuda", device)
        self.stream = stream_handle(stream)
        self.stream_owner = stream
        self.process = os.getpid()

    def accept(self, version: int, devices: int) -> None:
        if version < OLDEST_DRIVER:
            found = f"CUDA {version // 1000}.{version % 1000 // 10}"
            hint = "install a driver of release 580 or later"
            raise LocalMathError("cuda", "the NVIDIA driver is too old", expected="CUDA 13", actual=found, hint=hint)
        if devices == 0:
            raise no_gpu()
        if self.device.number not in range(devices):
            hint = "choose another `device`; CUDA_VISIBLE_DEVICES hides some"
            message = f"there is no GPU {self.device.number}"
            raise LocalMathError("cuda", message, expected=f"a device below {devices}", hint=hint)

    def choose_architecture(self, major: int, minor: int) -> None:
        """PTX also runs on every later GPU."""
        usable = [number for number in nvrtc.architectures() if number <= 10 * major + minor]
        if not usable:
            oldest = f"sm_{nvrtc.architectures()[0]} or later"
            raise LocalMathError("cuda", "this GPU is too old", expected=oldest, actual=f"sm_{major}{minor}")
        self.architecture = f"sm_{usable[-1]}"

    def identity(self) -> str:
        return f"NVRTC {nvrtc.version()} {self.architecture}"

    def build(self, source: str, directory: Path, fastmath: bool = False) -> None:
        (directory / "law.cu").write_text(source, encoding="utf-8")
        (directory / "law.ptx").write_text(nvrtc.compile_to_ptx(source, self.architecture, fastmath), encoding="utf-8")

    def load(self, directory: Path) -> Owned:
        return self.load_ptx((directory / "law.ptx").read_bytes() + b"\0")

    def allocate(self, size: int) -> Array:
        size = max(size, 1)
        try:
            if size >= 2**63:
                raise out_of_memory("an allocation")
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
        if array.device.number is None and array.size and not self.is_local(array.pointer):
            return False
        if array.stream is not None and (array.stream or 1) != self.stream:
            self.order(array.stream, self.stream)
        return True

    def own(self, handle: Any, release: Callable[[Any], object]) -> Owned:
        owned = Owned(handle)
        # At exit the driver frees everything itself, and another exit handler may still want the memory.
        weakref.finalize(owned, self._release, [handle], release).atexit = False
        return owned

    def _release(self, handles: list[Any], release: Callable[[Any], object]) -> None:
        if os.getpid() != self.process:  # a forked child may not use its parent's context
            return
        try:
            with self:
                with contextlib.suppress(LocalMathError):  # a receipt reports what went wrong on the stream
                    self.synchronize()
                release(handles.pop())
        except LocalMathError as error:
            warnings.warn(f"LocalMath could not free something on the GPU: {error.message}", ResourceWarning, 2)

    @abstractmethod
    def load_ptx(self, text: bytes) -> Owned: ...

    @abstractmethod
    def allocate_raw(self, size: int) -> tuple[int, Owned]: ...

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def is_local(self, pointer: int) -> bool:
        """Whether an address is this device's, as far as the driver can tell."""

    @abstractmethod
    def order(self, first: int, second: int) -> None:
        """What the second stream is given from now on comes behind what the first has been given so far."""


def no_driver(detail: object) -> LocalMathError:
    hint = 'install the NVIDIA driver, which has libcuda.so.1, or use backend="cuda-emulated"'
    return LocalMathError("cuda", "there is no NVIDIA driver", actual=str(detail), hint=hint)


def no_gpu() -> LocalMathError:
    hint = 'check nvidia-smi and CUDA_VISIBLE_DEVICES, or use backend="cuda-emulated"'
    return LocalMathError("cuda", "there is no GPU: NVIDIA's software is installed, and finds none", hint=hint)


def out_of_memory(call: str) -> LocalMathError:
    return LocalMathError("memory", f"the GPU is out of memory: {call} failed")


def failed(description: str) -> LocalMathError:
    hint = "after a fault on the GPU, whoever caused it, only a new process can use it again; so too after a fork"
    return LocalMathError("cuda", description, hint=hint)
