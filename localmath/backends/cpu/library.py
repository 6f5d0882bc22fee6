"""A compiled law, loaded into this process."""

import _ctypes
import ctypes
import os
import threading
import weakref
from pathlib import Path

Poll = ctypes.CFUNCTYPE(ctypes.c_int)
Call = ctypes.CFUNCTYPE(None, ctypes.c_int)

_main_thread = ctypes.c_ulong(threading.main_thread().ident or 0)
os.register_at_fork(after_in_child=lambda: setattr(_main_thread, "value", threading.get_ident()))
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_main_thread))  # a daemon thread's law reads it until the process ends


class Arguments(ctypes.Structure):
    """`lm_arguments` in host.h."""

    _fields_ = (
        ("buffers", ctypes.POINTER(ctypes.c_void_p)),
        ("poll", Poll),
        ("seconds", ctypes.POINTER(ctypes.c_double)),
        ("call", ctypes.c_void_p),
        ("pool", ctypes.c_void_p),
        ("stacks", ctypes.c_void_p),
        ("stop", ctypes.c_void_p),
        ("network", ctypes.c_void_p),
    )


class Library:
    """`setup` and `run` take `byref(Arguments)` and return the status word OK. The code unloads with this object."""

    def __init__(self, directory: Path) -> None:
        library = ctypes.CDLL(str(directory / "law.so"))
        weakref.finalize(self, _ctypes.dlclose, library._handle).atexit = False
        self.setup, self.run = library.lm_setup, library.lm_run
        self.uses_threads = bool(ctypes.c_int.in_dll(library, "lm_uses_threads").value)
        self.pool: ctypes.c_void_p | None = None
        """For `Arguments.pool`, once a program has asked for it."""
        self.stack_bytes = ctypes.c_int64.in_dll(library, "lm_stack_bytes").value
        """Of `Arguments.stacks`, for each thread."""
        ctypes.c_void_p.in_dll(library, "lm_main_thread").value = ctypes.addressof(_main_thread)
