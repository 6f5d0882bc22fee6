"""A plan's storage on a GPU, lent to other libraries without a copy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from localmath.runtime.arrays import Array
from localmath.runtime.borrowing import unwrapped
from localmath.runtime.cuda_options import LEGACY_STREAM

if TYPE_CHECKING:
    from localmath.runtime.cuda_engine import GpuEngine

_DLPACK_HOST, _DLPACK_CUDA = 1, 2
_UNORDERED = -1


class DeviceArray:
    """For `cupy.asarray`, `torch.from_dlpack` and the like. What they return keeps the memory alive."""

    def __init__(self, array: Array, engine: GpuEngine) -> None:
        self._array, self._engine = array, engine
        self.dtype, self.shape, self.strides = array.dtype, array.shape, array.strides
        self.ndim, self.size = len(array.shape), array.size

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self._array.device})"

    def numpy(self) -> np.ndarray:
        """A host copy, taken behind what is queued."""
        return self._engine.download(self._array)

    def __array__(self, dtype: object = None, copy: bool | None = None) -> np.ndarray:
        raise TypeError("this array is on a GPU, and a write to a copy would be lost: call .numpy() for one")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "data": (self._array.pointer if self.size else 0, not self._array.writable),
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "shape": self.shape,
            "strides": self.strides,
            "stream": self._engine.driver.stream,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._array.device.number or 0

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """The consumer's `stream` comes behind what the plan has queued."""
        if dl_device is not None and dl_device[0] == _DLPACK_HOST and copy is not False:
            return self.numpy().__dlpack__(max_version=max_version)
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("LocalMath lends this array in place, or copies it to the host")
        driver = self._engine.driver
        if stream != _UNORDERED and (stream or LEGACY_STREAM) != driver.stream:
            with driver:
                driver.order(driver.stream, stream or LEGACY_STREAM)

        # NumPy never reads what it exports, and its deleter is safe on any thread: only the device is put right.
        capsule = self._array.on_host().__dlpack__(max_version=max_version)
        tensor, _ = unwrapped(capsule)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        return capsule
