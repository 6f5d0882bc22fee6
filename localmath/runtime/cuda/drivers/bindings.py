"""A GPU through NVIDIA's cuda-bindings, with graphs."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from localmath.backends.cuda import nvrtc
from localmath.runtime.cuda.drivers import calls
from localmath.runtime.cuda.drivers.hardware import HardwareDriver, Owned
from localmath.runtime.cuda.drivers.interface import Launch, Replay, While
from localmath.runtime.memory.arrays import Array

_FIRST_WITH_LOOPS = 1204
"""CUDA 12.4."""


class BindingsDriver(HardwareDriver):
    call = staticmethod(calls.call)

    def __init__(self, device: int) -> None:
        super().__init__(device)
        self.api = driver = calls.api()
        devices = calls.device_count()
        self.accept(version := self.call("cuDriverGetVersion"), devices)
        self.has_loops = min(version // 10, 100 * nvrtc.version()[0] + nvrtc.version()[1]) >= _FIRST_WITH_LOOPS
        handle, known = self.call("cuDeviceGet", device), driver.CUdevice_attribute
        self.measure(
            lambda name: self.call("cuDeviceGetAttribute", getattr(known, f"CU_DEVICE_ATTRIBUTE_{name}"), handle)
        )
        self.context = self.call("cuDevicePrimaryCtxRetain", handle)
        self.queue = driver.CUstream(self.stream)

    def on_stream(self, stream: object) -> Self:
        other = super().on_stream(stream)
        other.queue = self.api.CUstream(other.stream)
        return other

    def move_to(self, stream: int) -> int:
        self.stream, self.queue = stream, self.api.CUstream(stream)
        return stream

    def _make(self, release: str, name: str, *arguments: object) -> Owned:
        return self.own(self.call(name, *arguments), functools.partial(self.call, release))

    def __enter__(self) -> None:
        self.call("cuCtxPushCurrent", self.context)

    def __exit__(self, *exception: object) -> None:
        self.call("cuCtxPopCurrent")

    def load_image(self, image: bytes) -> Owned:
        return self._make("cuModuleUnload", "cuModuleLoadData", image)

    def allocate_raw(self, size: int) -> tuple[int, Owned]:
        memory = self._make("cuMemFree", "cuMemAlloc", size)
        return int(memory.handle), memory

    def free_bytes(self) -> int:
        return self.call("cuMemGetInfo")

    def allocate_pinned(self, words: int) -> np.ndarray:
        memory = self._make("cuMemFreeHost", "cuMemHostAlloc", 8 * words, 0)
        return Array(int(memory.handle), np.dtype(np.int64), (words,), (8,), memory).on_host()

    def clear(self, pointer: int, size: int) -> None:
        self.call("cuMemsetD8Async", pointer, 0, size, self.queue)

    def copy_to_device(self, pointer: int, values: np.ndarray) -> None:
        self._outlast_loops()  # a copy of memory that is not pinned may wait
        self.call("cuMemcpyHtoDAsync", pointer, values.ctypes.data, values.nbytes, self.queue)

    def copy_to_host(self, values: np.ndarray, pointer: int) -> None:
        self._outlast_loops()
        self.call("cuMemcpyDtoHAsync", values.ctypes.data, pointer, values.nbytes, self.queue)

    def _function(self, launch: Launch) -> object:
        return self.call("cuModuleGetFunction", launch.module.handle, launch.kernel.encode())

    def launcher(self, launch: Launch) -> Replay:
        function, places = self._function(launch), _places_of(launch.words)

        def replay() -> None:
            grid, block = (launch.grid, 1, 1), (launch.block, 1, 1)
            self.call("cuLaunchKernel", function, *grid, *block, 0, self.queue, ctypes.addressof(places), 0)

        return replay

    def graph(self, launches: Sequence[Launch | While]) -> Replay:
        # Built node by node: the legacy stream cannot be captured, and a capture forbids calls that others may make.
        graph, modules = self.call("cuGraphCreate", 0), set[Owned]()
        try:
            self._fill(graph, launches, modules)
            executable = self._make("cuGraphExecDestroy", "cuGraphInstantiate", graph, 0)
        finally:
            self.call("cuGraphDestroy", graph)
        return functools.partial(self._launch_graph, executable, modules)

    def _fill(self, graph: object, launches: Sequence[Launch | While], modules: set[Owned]) -> None:
        last: list[object] = []
        for launch in launches:
            loop, launch = (launch, launch.first) if isinstance(launch, While) else (None, launch)
            if loop:
                handle = self.call("cuGraphConditionalHandleCreate", graph, self.context, 0, 0)
                loop.first.words[0] = loop.again.words[0] = int(handle)
            node, places = self.api.CUDA_KERNEL_NODE_PARAMS(), _places_of(launch.words)
            node.func, node.kernelParams = self._function(launch), ctypes.addressof(places)
            node.gridDimX, node.gridDimY, node.gridDimZ = launch.grid, 1, 1
            node.blockDimX, node.blockDimY, node.blockDimZ = launch.block, 1, 1
            last = [self.call("cuGraphAddKernelNode", graph, last, len(last), node)]
            modules.add(launch.module)
            if loop:
                node = self._loop_node(handle)
                add = "cuGraphAddNode_v2" if hasattr(self.api, "cuGraphAddNode_v2") else "cuGraphAddNode"  # CUDA 13
                last = [self.call(add, graph, last, None, 1, node)]
                self._fill(node.conditional.phGraph_out[0], [*loop.body, loop.again], modules)

    def _loop_node(self, handle: object) -> Any:
        node = self.api.CUgraphNodeParams()
        node.type = self.api.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
        node.conditional.type = self.api.CUgraphConditionalNodeType.CU_GRAPH_COND_TYPE_WHILE
        node.conditional.handle, node.conditional.size, node.conditional.ctx = handle, 1, self.context
        return node

    def _launch_graph(self, executable: Owned, modules: set[Owned]) -> None:
        """The modules are only kept loaded."""
        self.call("cuGraphLaunch", executable.handle, self.queue)

    def _outlast_loops(self, event: Owned | None = None) -> None:
        if self.brakes.held:
            self.brakes.outlast(lambda other: calls.has_happened(other.handle), event)

    def synchronize(self) -> None:
        self._outlast_loops()
        self.call("cuStreamSynchronize", self.queue)

    def event(self, timed: bool = False) -> Owned:
        flags = self.api.CUevent_flags
        chosen = flags.CU_EVENT_DEFAULT if timed else flags.CU_EVENT_DISABLE_TIMING
        return self._make("cuEventDestroy", "cuEventCreate", int(chosen))

    def record(self, event: Owned) -> None:
        self.call("cuEventRecord", event.handle, self.queue)

    def wait(self, event: Owned) -> None:
        self._outlast_loops(event)
        self.call("cuEventSynchronize", event.handle)

    def seconds_between(self, first: Owned, second: Owned) -> float:
        return self.call("cuEventElapsedTime", first.handle, second.handle) / 1000


def _places_of(words: ctypes.Array) -> ctypes.Array:
    """The driver takes the address of each argument."""
    start = ctypes.addressof(words)
    return (ctypes.c_void_p * len(words))(*range(start, start + 8 * len(words), 8))
