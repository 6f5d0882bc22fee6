"""The shared library itself: each of its functions hands its arguments to the method of the same name."""

import atexit
import ctypes
import inspect
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# Every argument of the driver's is a pointer or an integer, so one signature serves for all.
MOST_ARGUMENTS = 11
NOT_FOUND = 500
Handler = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))
_installed = []


def _source(names):
    arguments = [f"a{position}" for position in range(MOST_ARGUMENTS)]
    declared = ", ".join(f"long {argument}" for argument in arguments)
    lines = ["int (*handler)(const char *, const long *);"]
    for name in names:
        call = f'handler("{name}", (long[]){{{", ".join(arguments)}}})'
        lines.append(f"int {name}({declared}) {{ return handler ? {call} : 0; }}")
        lines.append(f'int {name}_v2() __attribute__((alias("{name}")));')
    return "\n".join(lines)


def install(driver):
    """Loads it under the driver's name, by which the dynamic linker then finds it."""
    methods = {name: getattr(driver, name) for name in dir(driver) if name.startswith("cu") and name[2].isupper()}
    signatures = {name: inspect.signature(method).parameters.values() for name, method in methods.items()}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "libcuda.so.1")
        command = ["cc", "-w", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-x", "c", "-", "-o", path]
        subprocess.run(command, input=_source([*methods, "cuGetProcAddress"]), text=True, check=True)
        library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)

    def handle(name, words):
        name = name.decode()
        if name == "cuGetProcAddress":
            function = getattr(library, ctypes.string_at(words[0]).decode(), None)
            ctypes.c_void_p.from_address(words[1]).value = function and ctypes.cast(function, ctypes.c_void_p).value
            return 0 if function else NOT_FOUND
        # The upper half of a 32-bit argument's register holds anything.
        masks = [2**32 - 1 if parameter.annotation is int else 2**64 - 1 for parameter in signatures[name]]
        return driver.dispatch(name, methods[name], [words[position] & mask for position, mask in enumerate(masks)])

    callback, slot = Handler(handle), ctypes.c_void_p.in_dll(library, "handler")
    slot.value = ctypes.cast(callback, ctypes.c_void_p).value
    _installed.append((library, callback))
    atexit.register(setattr, slot, "value", None)  # destructors that run later must not call into Python
    sys.setdlopenflags(os.RTLD_LAZY)  # pycuda names hundreds of the driver's functions, and calls a few
