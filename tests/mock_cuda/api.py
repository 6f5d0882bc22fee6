"""The functions of the driver that LocalMath needs. An argument marked `int` has 32 bits, and any other 64."""

import collections
import ctypes
import gc
import itertools
import os
import threading
import time
import traceback

from mock_cuda import device as model
from mock_cuda.device import (
    DEVICE_BITS,
    INVALID_CONTEXT,
    INVALID_HANDLE,
    INVALID_VALUE,
    Event,
    Executable,
    Function,
    Graph,
    Loop,
    Memory,
    Misuse,
    Module,
    Refusal,
    Stream,
    read,
    read_words,
    require,
    works_of,
    write,
)

CAPABILITY = (9, 0)
FIRST_CONTEXT = 0xC000
# Threads of a block, shared memory, a warp, registers and multiprocessors are for pycuda's own arrays.
_ATTRIBUTES = {1: 1024, 8: 49152, 10: 32, 12: 65536, 16: 132, 38: 50 << 20, 75: CAPABILITY[0], 76: CAPABILITY[1]}
_BEFORE_INIT = ("cuInit", "cuDriverGetVersion", "cuGetErrorString")
_UNSAFE_IN_CAPTURES = (
    *("cuMemAlloc", "cuMemHostAlloc", "cuMemFree", "cuMemFreeHost", "cuModuleUnload"),
    *("cuStreamSynchronize", "cuEventSynchronize", "cuEventQuery"),
)
_ERROR_TEXTS = {model.OUT_OF_MEMORY: b"out of memory", model.NO_DEVICE: b"no CUDA-capable device is detected"}
_OTHER_ERROR = b"the mock refused"


class ContextStack(threading.local):
    def __init__(self):
        self.devices, self.capture_mode = [], model.GLOBAL_MODE


class MockDriver:
    """`calls` counts by name. `failing` maps a name to the error that its next call returns."""

    def __init__(self):
        self.version, self.devices, self.capacity = int(os.environ.get("MOCK_CUDA_VERSION", 13000)), 2, 2**32
        self.calls, self.failing, self.violations = collections.Counter(), {}, []
        self.objects, self.memories, self.retained = {}, {}, collections.Counter()
        self.bodies = {}
        self.legacy_streams = [Stream(number) for number in range(self.devices)]
        self.stack, self.lock = ContextStack(), threading.RLock()
        self.initialized, self.handles = False, itertools.count(0x10000, 0x10)

    def dispatch(self, name, method, arguments):
        with self.lock:
            collecting = gc.isenabled()
            gc.disable()  # a finaliser would call the driver from inside itself
            try:
                self.calls[name] += 1
                require(self.initialized or name in _BEFORE_INIT, model.NOT_INITIALIZED, "cuInit comes first")
                if name in _UNSAFE_IN_CAPTURES and self.stack.capture_mode != model.RELAXED_MODE:
                    self.require_no_capture(self.streams)
                return self.failing.pop(name, 0) or method(*arguments) or 0
            except Refusal as refusal:
                self.violations += [f"{name}: {refusal}"] * isinstance(refusal, Misuse)
                return refusal.code
            except Exception:
                self.violations.append(traceback.format_exc())
                return model.UNKNOWN
            finally:
                if collecting:
                    gc.enable()

    @property
    def device(self):
        require(self.stack.devices, INVALID_CONTEXT, "no context is current on this thread")
        return self.stack.devices[-1]

    @property
    def streams(self):
        return [*self.legacy_streams, *(each for each in self.objects.values() if isinstance(each, Stream))]

    @property
    def pending(self):
        return sum(len(stream.waiting) for stream in self.streams)

    @property
    def used(self):
        return sum(memory.size for memory in self.memories.values() if not memory.pinned)

    def make(self, place, thing):
        handle = next(self.handles)
        write(place, handle)
        self.objects[handle] = thing

    def find(self, handle, kind):
        thing = self.objects.get(handle)
        require(isinstance(thing, kind), INVALID_HANDLE, f"this is no live {kind.__name__}")
        require(getattr(thing, "device", self.device) == self.device, INVALID_HANDLE, "it is another context's")
        return thing

    def stream(self, handle):
        stream = self.legacy_streams[self.device] if handle in (0, 1) else self.find(handle, Stream)
        self.require_no_capture(self.blocking_streams if handle in (0, 1) else [stream])
        return stream

    @property
    def blocking_streams(self):
        return [stream for stream in self.streams if stream.blocking and stream.device == self.device]

    def require_no_capture(self, streams):
        """A test sets `captured`, as another library's capture in the global mode would."""
        require(not any(stream.captured for stream in streams), model.CAPTURE_UNSUPPORTED, "this spoils a capture")

    def memory_at(self, address, size=1, pinned=False):
        found = [memory for memory in self.memories.values() if memory.pinned <= pinned and memory.has(address, size)]
        require(found and found[0].device == self.device, INVALID_VALUE, f"{address:#x} is not this device's memory")
        return found[0]

    def require_idle(self, thing):
        busy = any(thing in uses for stream in self.streams for _, uses in stream.waiting)
        require(not busy, model.ILLEGAL_ADDRESS, "queued work still needs it")

    def allocate(self, place, size, pinned):
        require(size, INVALID_VALUE, "an allocation of no bytes")
        if self.used + size > self.capacity:
            raise Refusal(model.OUT_OF_MEMORY)
        memory = Memory(self.device, size, pinned)
        self.memories[memory.address] = memory
        write(place, memory.address)

    def free(self, address, pinned):
        memory = self.memories.get(address)
        require(memory and (memory.pinned, memory.device) == (pinned, self.device), INVALID_VALUE, "a bad free")
        self.require_idle(memory)
        del self.memories[address]

    def copy(self, target, source, size, stream, device_address, host_address):
        require(0 < host_address < DEVICE_BITS, INVALID_VALUE, "this is no host address")
        uses = [
            self.memory_at(device_address, size),
            *(each for each in self.memories.values() if each.has(host_address)),
        ]
        self.stream(stream).queue(lambda: ctypes.memmove(target % DEVICE_BITS, source % DEVICE_BITS, size), uses)

    def checked_launch(self, function, grid, block, shared, places, extra):
        function = self.find(function, Function)
        require(function.module in self.objects.values(), INVALID_HANDLE, "its module is unloaded")
        function.check_geometry(grid, block, shared)
        return function.work(
            grid[0], block[0], function.arguments(places, extra), lambda word: self.memory_at(word, pinned=True)
        )

    # Devices and contexts

    def cuInit(self, flags: int):
        require(flags == 0, INVALID_VALUE, "the flags must be 0")
        self.initialized = True

    def cuGetErrorString(self, code: int, place):
        write(place, _ERROR_TEXTS.get(code, _OTHER_ERROR), ctypes.c_char_p)

    def cuDriverGetVersion(self, place):
        write(place, self.version, ctypes.c_int)

    def cuDeviceGetCount(self, place):
        write(place, self.devices, ctypes.c_int)

    def cuDeviceGet(self, place, number: int):
        require(number < self.devices, model.INVALID_DEVICE, "there is no such device")
        write(place, number, ctypes.c_int)

    def cuDeviceGetName(self, place, size: int, device: int):
        ctypes.memmove(place, b"mock\0", 5)

    def cuDeviceGetAttribute(self, place, attribute: int, device: int):
        write(place, _ATTRIBUTES.get(attribute, 0), ctypes.c_int)

    def cuDeviceComputeCapability(self, major, minor, device: int):
        write(major, CAPABILITY[0], ctypes.c_int)
        write(minor, CAPABILITY[1], ctypes.c_int)

    def cuDevicePrimaryCtxRetain(self, place, device: int):
        self.retained[device] += 1
        write(place, FIRST_CONTEXT + device)

    def cuDevicePrimaryCtxRelease(self, device: int):
        require(self.retained[device], INVALID_CONTEXT, "it was not retained")
        self.retained[device] -= 1

    def cuCtxPushCurrent(self, context):
        require(self.retained[context - FIRST_CONTEXT], INVALID_CONTEXT, "this is no live context")
        self.stack.devices.append(context - FIRST_CONTEXT)

    def cuCtxPopCurrent(self, place):
        if place:
            write(place, FIRST_CONTEXT + self.device)
        self.stack.devices.pop()

    def cuCtxGetDevice(self, place):
        write(place, self.device, ctypes.c_int)

    def cuCtxSynchronize(self):
        self.require_no_capture(self.streams)
        for stream in self.streams:
            if stream.device == self.device:
                stream.run()

    # Memory

    def cuMemGetInfo(self, free, total):
        write(free, self.capacity - self.used)
        write(total, self.capacity)

    def cuMemAlloc(self, place, size):
        self.allocate(place, size, pinned=False)

    def cuMemHostAlloc(self, place, size, flags: int):
        require(flags < 8, INVALID_VALUE, "unknown flags")
        self.allocate(place, size, pinned=True)

    def cuMemFree(self, address):
        self.free(address, pinned=False)

    def cuMemFreeHost(self, address):
        self.free(address, pinned=True)

    def allocation_at(self, address):
        for memory in self.memories.values():
            if memory.has(address):
                return memory
        raise Refusal(INVALID_VALUE)

    def cuPointerGetAttribute(self, place, attribute: int, address):
        write(place, {9: self.allocation_at(address).device}[attribute], ctypes.c_int)

    def cuMemGetAddressRange(self, base, size, address):
        memory = self.allocation_at(address)
        write(base, memory.address)
        write(size, memory.size)

    def cuMemsetD8Async(self, address, value: int, size, stream):
        uses = [self.memory_at(address, size)]
        self.stream(stream).queue(lambda: ctypes.memset(address - DEVICE_BITS, value % 256, size), uses)

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        self.copy(target, source, size, stream, target, source)

    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        self.copy(target, source, size, stream, source, target)

    def cuMemcpyDtoDAsync(self, target, source, size, stream):
        uses = [self.memory_at(target, size), self.memory_at(source, size)]
        self.stream(stream).queue(lambda: ctypes.memmove(target - DEVICE_BITS, source - DEVICE_BITS, size), uses)

    def cuMemcpyHtoD(self, target, source, size):
        self.cuMemcpyHtoDAsync(target, source, size, 0)
        self.stream(0).run()

    def cuMemcpyDtoH(self, target, source, size):
        self.cuMemcpyDtoHAsync(target, source, size, 0)
        self.stream(0).run()

    # Streams and events. No stream waits for the legacy one unless it is told to.

    def cuStreamCreate(self, place, flags: int):
        self.make(place, Stream(self.device, blocking=not flags & 1))

    def cuStreamIsCapturing(self, stream, place):
        if stream in (0, 1) and any(other.captured for other in self.blocking_streams):
            raise Refusal(model.CAPTURE_IMPLICIT)
        write(place, stream not in (0, 1) and self.find(stream, Stream).captured, ctypes.c_int)

    def cuThreadExchangeStreamCaptureMode(self, place):
        before, self.stack.capture_mode = self.stack.capture_mode, read(place, ctypes.c_int)
        write(place, before, ctypes.c_int)

    def cuStreamDestroy(self, stream):
        self.find(stream, Stream).run()
        del self.objects[stream]

    def cuStreamSynchronize(self, stream):
        self.stream(stream).run()

    def cuStreamWaitEvent(self, stream, event, flags: int):
        require(flags == 0, INVALID_VALUE, "flags are for captures")
        event = self.find(event, Event)
        if event.stream is not None:
            other, position = event.stream, event.position
            self.stream(stream).queue(lambda: other.run(position))

    def cuEventCreate(self, place, flags: int):
        require(flags < 4, INVALID_VALUE, "unknown flags")
        self.make(place, Event(self.device, timed=not flags & 2))

    def cuEventDestroy(self, event):
        self.find(event, Event)
        del self.objects[event]

    def cuEventRecord(self, event, stream):
        event, stream = self.find(event, Event), self.stream(stream)
        event.stream, event.position, event.time = last = stream, stream.queued + 1, None

        def happen():
            if (event.stream, event.position) == last[:2]:
                event.time = time.perf_counter()

        stream.queue(happen)

    def cuEventSynchronize(self, event):
        event = self.find(event, Event)
        if event.stream is not None:
            event.stream.run(event.position)

    def cuEventQuery(self, event):
        """A little work gets done meanwhile."""
        event = self.find(event, Event)
        for _ in range(64):
            if event.stream is None or event.time is not None:
                return 0
            event.stream.waiting.popleft()[0]()
        return model.NOT_READY

    def cuEventElapsedTime(self, place, first, second):
        first, second = self.find(first, Event), self.find(second, Event)
        require(first.timed and second.timed, INVALID_HANDLE, "timing is disabled")
        require(first.time and second.time, INVALID_HANDLE, "an event has not happened")
        write(place, 1000 * (second.time - first.time), ctypes.c_float)

    # Modules, launches and graphs

    def cuModuleLoadData(self, place, image):
        self.make(place, Module(self.device, image, 10 * CAPABILITY[0] + CAPABILITY[1], self.version))

    def cuModuleLoadDataEx(self, place, image, count: int, options, values):
        for position in range(count):
            if read(options + 4 * position, ctypes.c_int) in (4, 6):  # a log's size comes back as the bytes used
                write(values + 8 * position, 0)
        self.cuModuleLoadData(place, image)

    def cuModuleUnload(self, module):
        self.require_idle(self.find(module, Module))
        self.objects = {
            handle: thing
            for handle, thing in self.objects.items()
            if handle != module and getattr(thing, "module", None) is not self.objects[module]
        }

    def cuModuleGetFunction(self, place, module, name):
        module, name = self.find(module, Module), ctypes.string_at(name).decode()
        require(name in module.entries, model.NOT_FOUND, f"there is no kernel {name}")
        for handle, thing in self.objects.items():
            if isinstance(thing, Function) and (thing.module, thing.name) == (module, name):
                return write(place, handle)
        self.make(place, Function(module, name))

    def cuLaunchKernel(
        self, function, x: int, y: int, z: int, u: int, v: int, w: int, shared: int, stream, places, extra
    ):
        self.stream(stream).queue(*self.checked_launch(function, (x, y, z), (u, v, w), shared, places, extra))

    def cuGraphCreate(self, place, flags: int):
        require(flags == 0, INVALID_VALUE, "the flags must be 0")
        self.make(place, Graph())

    def add_node(self, place, graph, dependencies, count, node):
        chained = read_words(dependencies, count) == ([graph.last_node] if graph.launches else [])
        require(chained, INVALID_VALUE, "a GPU would run this node beside the one before")
        graph.launches.append(node)
        graph.last_node = next(self.handles)
        write(place, graph.last_node)

    def graph(self, handle):
        return self.bodies[handle][0] if handle in self.bodies else self.find(handle, Graph)

    def cuGraphAddKernelNode(self, place, graph, dependencies, count, node):
        sizes = [read(node + 8 + 4 * position, ctypes.c_uint) for position in range(7)]
        launch = self.checked_launch(read(node), sizes[:3], sizes[3:6], sizes[6], *read_words(node + 40, 2))
        self.add_node(place, self.graph(graph), dependencies, count, launch)

    def cuGraphConditionalHandleCreate(self, place, graph, context, value: int, flags: int):
        require(self.version >= 12040 and flags == 0, INVALID_VALUE, "an old driver, or unexpected flags")
        require(context == FIRST_CONTEXT + self.device, INVALID_CONTEXT, "this is not the current context")
        condition = ctypes.c_uint(0xCDCDCDCD)
        self.graph(graph).conditions[ctypes.addressof(condition)] = condition
        write(place, ctypes.addressof(condition))

    def cuGraphAddNode(self, place, graph, dependencies, edges, count, node):
        graph, (handle, kind_and_size, _, context) = self.graph(graph), read_words(node + 16, 4)
        is_loop = (read(node, ctypes.c_int), kind_and_size, edges) == (13, 1 << 32 | 1, 0)
        require(is_loop and context == FIRST_CONTEXT + self.device, INVALID_VALUE, "this is no loop in this context")
        require(handle in graph.conditions, INVALID_VALUE, "the handle is used, or is another graph's")
        body = ctypes.c_uint64(next(self.handles))
        self.bodies[body.value] = Graph(), body
        write(node + 32, ctypes.addressof(body))
        self.add_node(place, graph, dependencies, count, Loop(graph.conditions.pop(handle), self.graph(body.value)))

    def cuGraphInstantiateWithFlags(self, place, graph, flags):
        require(flags == 0, INVALID_VALUE, "unexpected flags")
        require(not self.find(graph, Graph).conditions, INVALID_VALUE, "a handle has no node")
        self.make(place, Executable(self.device, list(self.find(graph, Graph).launches)))

    def cuGraphDestroy(self, graph):
        self.find(graph, Graph)
        del self.objects[graph]

    def cuGraphExecDestroy(self, executable):
        self.find(executable, Executable)
        del self.objects[executable]

    def cuGraphLaunch(self, executable, stream):
        alive = {*self.memories.values(), *self.objects.values()}
        for work, uses in works_of(self.find(executable, Executable).launches, self.stream(stream)):
            require(alive.issuperset(uses), model.ILLEGAL_ADDRESS, "a node's memory or module is gone")
            self.stream(stream).queue(work, uses)
