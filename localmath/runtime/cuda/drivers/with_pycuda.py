"""A GPU through pycuda, which has no graphs."""

from __future__ import annotations

import collections
import ctypes
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from localmath.diagnostics import LocalMathError
from localmath.runtime.cuda.drivers import calls
from localmath.runtime.cuda.drivers.hardware import HardwareDriver, Owned
from localmath.runtime.cuda.drivers.interface import Launch, Replay
from localmath.runtime.memory.arrays import Array


def _pycuda() -> Any:
    try:
        from pycuda import driver
    except ModuleNotFoundError:
        hint = 'install it with `pip install ".[pycuda]"` in LocalMath\'s folder, or use driver="cuda-bindings"'
        raise LocalMathError("cuda", "the `pycuda` extra is not installed", hint=hint) from None
    except ImportError as error:  # its extension is linked to libcuda
        raise calls.no_driver(error) from None
    return driver


# pycuda warns and leaks if the wrong thread frees an object, so those that it owns die inside `_release`.
def _drop(box: list[object]) -> None:
    box.clear()


class PycudaDriver(HardwareDriver):
    def __init__(self, device: int) -> None:
        super().__init__(device)
        self.api = _pycuda()
        self.queue: object = None
        self.call(self.api.init)
        self.accept(self.call(self.api.get_driver_version), self.call(self.api.Device.count))
        handle = self.call(self.api.Device, device)
        self.measure(lambda name: self.call(handle.get_attribute, getattr(self.api.device_attribute, name)))
        self.context = self.call(handle.retain_primary_context)
        # Its destructor would call cuCtxDetach, which is not for a primary context, and leave that context current.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.context))

    def on_stream(self, stream: object) -> Self:
        if not isinstance(stream, self.api.Stream):
            hint = 'pass a pycuda.driver.Stream, or use driver="cuda-bindings"'
            raise LocalMathError("option", "pycuda cannot use another library's stream", hint=hint)
        other = super().on_stream(stream)
        other.queue = stream
        return other

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """pycuda checks each result itself, and says in words what failed."""
        try:
            return function(*arguments)
        except self.api.MemoryError as error:
            raise calls.out_of_memory(str(error).partition(" ")[0]) from None
        except self.api.Error as error:
            if "no CUDA-capable device" in str(error):
                raise calls.no_gpu() from None
            raise (calls.no_driver(error) if "stub library" in str(error) else calls.failed(str(error))) from None

    def _make(self, function: Callable[..., Any], *arguments: object) -> Owned:
        return self.own([self.call(function, *arguments)], _drop)

    def __enter__(self) -> None:
        self.call(self.context.push)

    def __exit__(self, *exception: object) -> None:
        self.call(self.api.Context.pop)

    def load_image(self, image: bytes) -> Owned:
        return self._make(self.api.module_from_buffer, image)

    def allocate_raw(self, size: int) -> tuple[int, Owned]:
        memory = self._make(self.api.mem_alloc, size)
        return int(memory.handle[0]), memory

    def free_bytes(self) -> int:
        return self.call(self.api.mem_get_info)[0]

    def allocate_pinned(self, words: int) -> np.ndarray:
        memory = self._make(self.api.pagelocked_empty, words, np.int64)
        return Array(memory.handle[0].ctypes.data, np.dtype(np.int64), (words,), (8,), memory).on_host()

    def clear(self, pointer: int, size: int) -> None:
        self.call(self.api.memset_d8_async, pointer, 0, size, self.queue)

    def copy_to_device(self, pointer: int, values: np.ndarray) -> None:
        self.call(self.api.memcpy_htod_async, pointer, values, self.queue)

    def copy_to_host(self, values: np.ndarray, pointer: int) -> None:
        self.call(self.api.memcpy_dtoh_async, values, pointer, self.queue)

    def launcher(self, launch: Launch) -> Replay:
        return self.graph([launch])

    def graph(self, launches: Sequence[Launch]) -> Replay:
        # What pycuda's prepared calls end in. They add Python code, between which a signal's handler could run.
        kernels = [
            functools.partial(
                self.call(launch.module.handle[0].get_function, launch.kernel)._launch_kernel,
                *((launch.grid,), (launch.block,), launch.words, 0, self.queue),
            )
            for launch in launches
        ]
        return functools.partial(self._launch_all, self.own(kernels, _drop))  # each keeps its module loaded

    def _launch_all(self, kernels: Owned) -> None:
        self.call(collections.deque, map(operator.call, kernels.handle), 0)

    def synchronize(self) -> None:
        # pycuda has no object for the default stream, but it can record an event there.
        event = self.call(self.api.Event, self.api.event_flags.DISABLE_TIMING)
        self.call(event.record, self.queue)
        self.call(event.synchronize)

    def event(self, timed: bool = False) -> Owned:
        return self._make(
            self.api.Event, self.api.event_flags.DEFAULT if timed else self.api.event_flags.DISABLE_TIMING
        )

    def record(self, event: Owned) -> None:
        self.call(event.handle[0].record, self.queue)

    def wait(self, event: Owned) -> None:
        self.call(event.handle[0].synchronize)

    def seconds_between(self, first: Owned, second: Owned) -> float:
        return self.call(second.handle[0].time_since, first.handle[0]) / 1000
