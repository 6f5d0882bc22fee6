"""The mock's memory, streams and modules. It is as unhelpful as a GPU may be.

Device addresses crash the host, new memory holds rubbish, and queued work runs only when something waits for it.
"""

import collections
import ctypes
import functools
import re
from dataclasses import dataclass, field

import numpy as np

import localmath as lm
from localmath.backends.cuda.emulation import kernels_in
from localmath.runtime import cache
from localmath.runtime.cuda.drivers import Launch, driver_for, words_of

INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, NO_DEVICE, INVALID_DEVICE = 1, 2, 3, 100, 101
INVALID_CONTEXT, INVALID_PTX, INVALID_HANDLE, NOT_FOUND, ILLEGAL_ADDRESS, UNKNOWN = 201, 218, 400, 500, 700, 999
UNSUPPORTED_PTX_VERSION, CAPTURE_UNSUPPORTED, CAPTURE_IMPLICIT = 222, 900, 906
NOT_READY, NOT_SUPPORTED = 600, 801
GLOBAL_MODE, RELAXED_MODE = 0, 2
DEVICE_BITS = 0x5D << 56


class Refusal(Exception):
    """An error that a correct program may meet."""

    def __init__(self, code, reason=""):
        super().__init__(reason)
        self.code = code


class Misuse(Refusal):
    """A call that the manual forbids."""


def require(condition, code, reason):
    if not condition:
        raise Misuse(code, reason)


@dataclass(eq=False)
class Memory:
    device: int
    size: int
    pinned: bool = False

    def __post_init__(self):
        self.bytes = np.full(self.size, 0xCD, np.uint8)
        self.address = self.bytes.ctypes.data + (0 if self.pinned else DEVICE_BITS)

    def has(self, address, size=1):
        return self.address <= address and address + size <= self.address + self.size


@dataclass(eq=False)
class Stream:
    device: int
    blocking: bool = False
    captured: bool = False
    waiting: collections.deque = field(default_factory=collections.deque)
    queued: int = 0

    def queue(self, work, uses=()):
        self.waiting.append((work, uses))
        self.queued += 1

    def run(self, until=None):
        while self.queued - len(self.waiting) < (self.queued if until is None else until):
            self.waiting.popleft()[0]()


@dataclass(eq=False)
class Event:
    device: int
    timed: bool
    stream: Stream | None = None
    position: int = 0
    time: float | None = None


@dataclass(eq=False)
class Graph:
    launches: list = field(default_factory=list)
    last_node: int | None = None
    conditions: dict = field(default_factory=dict)


@dataclass(eq=False)
class Loop:
    """A conditional node. Kernels know its condition by the address."""

    condition: ctypes.c_uint
    body: Graph


def works_of(launches, stream):
    """A loop puts its body and then itself back at the front of the stream."""

    def turn(loop):
        if loop.condition.value:
            stream.waiting.extendleft(works_of([*loop.body.launches, loop], stream)[::-1])

    def uses_of(node):
        return [use for inner in node.body.launches for use in uses_of(inner)] if isinstance(node, Loop) else node[1]

    return [(functools.partial(turn, node), uses_of(node)) if isinstance(node, Loop) else node for node in launches]


@dataclass(eq=False)
class Executable:
    device: int
    launches: list


class Module:
    """The PTX says what may be launched. What runs is the CUDA text that lies beside it in LocalMath's cache."""

    sources = {}

    def __init__(self, device, address, capability, version):
        machine_code = ctypes.string_at(address, 4) == b"\x7fELF"
        image = ctypes.string_at(address, _size_of_elf(address) if machine_code else -1)
        if image not in self.sources:
            paths = cache.folder().glob("*/law.cubin" if machine_code else "*/law.ptx")
            newest_first = sorted(paths, key=lambda path: -path.stat().st_mtime)
            found = next(path for path in newest_first if path.read_bytes().startswith(image))
            self.sources[image] = found.with_suffix(".cu").read_text(), found.with_suffix(".ptx").read_text()
        (source, ptx), self.emulation = self.sources[image], driver_for(lm.CUDA(driver="emulated"))
        target = int(re.search(r"^\.target sm_(\d+)", ptx, re.MULTILINE)[1])
        fits = target <= capability and (target // 10 == capability // 10 or not machine_code)
        require(fits, INVALID_PTX, "this is not code for this GPU")
        major, minor = map(int, re.search(r"release (\d+)\.(\d+)", ptx).groups())
        needed = 1000 * major + (0 if machine_code else 10 * minor)
        require(version >= needed, UNSUPPORTED_PTX_VERSION, "this code is newer than the driver")
        self.device, self.declared = device, kernels_in(source)
        self.entries = {name: rest for name, rest in re.findall(r"\.entry (\w+)\(([^{]*)\{", ptx)}
        key = [source, self.emulation.identity()]
        self.code = cache.cached(key, lambda folder: self.emulation.build(source, folder), self.emulation.load).value


@dataclass(eq=False)
class Function:
    module: Module
    name: str

    def arguments(self, places, extra):
        """A launch copies them at once."""
        sizes = [int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", self.module.entries[self.name])]
        require(set(sizes) <= {8}, INVALID_VALUE, "LocalMath passes every argument as 8 bytes")
        require(not (places and extra), INVALID_VALUE, "both kernelParams and extra are given")
        if not extra:
            require(places or not sizes, INVALID_VALUE, "there are no arguments")
            return [read(place) for place in read_words(places, len(sizes))]
        pointer_key, buffer, size_key, size, end = read_words(extra, 5)
        require((pointer_key, size_key, end) == (1, 2, 0), INVALID_VALUE, "extra is malformed")
        require(read(size) == sum(sizes), INVALID_VALUE, "the argument buffer has the wrong size")
        return read_words(buffer, len(sizes))

    def check_geometry(self, grid, block, shared):
        limit = re.search(r"\.maxntid (\d+)", self.module.entries[self.name])
        require(0 < grid[0] < 2**31, INVALID_VALUE, f"a grid of {grid}")
        require(0 < block[0] <= min(int(limit[1]) if limit else 1024, 1024), INVALID_VALUE, f"a block of {block}")
        require([*grid[1:], *block[1:], shared] == [1, 1, 1, 1, 0], INVALID_VALUE, "the emulation has one axis")

    def work(self, grid, block, arguments, memory_at):
        """What a stream runs, and all that must stay alive until then."""
        uses, words = [self.module], []
        for declaration, word in zip(self.module.declared[self.name], arguments, strict=True):
            if "*" in declaration:
                uses.append(memory_at(word))
            words.append(word % DEVICE_BITS if "*" in declaration else word)
        return self.module.emulation.launcher(Launch(self.module.code, self.name, grid, block, words_of(*words))), uses


def _size_of_elf(address):
    """Up to the end of its section headers."""
    return read(address + 40) + read(address + 58, ctypes.c_uint16) * read(address + 60, ctypes.c_uint16)


def read(address, type_=ctypes.c_uint64):
    require(address, INVALID_VALUE, "a null pointer")
    return type_.from_address(address).value


def read_words(address, count):
    return [read(address + 8 * position) for position in range(count)]


def write(address, value, type_=ctypes.c_uint64):
    require(address, INVALID_VALUE, "a null pointer")
    type_.from_address(address).value = value
