"""One small driver interface, and its three implementations: cuda-bindings, pycuda and the host emulation."""

import functools
import importlib
import weakref

from localmath.runtime.cuda_drivers.interface import Driver, Launch, Replay, words_of
from localmath.runtime.cuda_options import CUDA, stream_handle

__all__ = ["Driver", "Launch", "Replay", "driver_for", "words_of"]

_CLASSES = {"cuda-bindings": ("bindings", "BindingsDriver"), "pycuda": ("with_pycuda", "PycudaDriver")}
_on_streams: weakref.WeakValueDictionary[tuple[object, ...], Driver] = weakref.WeakValueDictionary()


def driver_for(options: CUDA) -> Driver:
    """Plans with the same device and stream share a driver, and so they can follow each other on the device."""
    if options.driver == "emulated":
        from localmath.runtime.cuda_drivers.emulated import emulated_driver

        return emulated_driver(options.reversed)
    if options.stream is None:
        return _on_default_stream(options.driver, int(options.device))
    key = (options.driver, options.device, stream_handle(options.stream))
    return _on_streams.get(key) or _on_streams.setdefault(
        key, _open(options.driver, int(options.device), options.stream)
    )


def _open(name: str | None, device: int, stream: object = None) -> Driver:
    module, class_name = _CLASSES[str(name)]
    return getattr(importlib.import_module(f"{__name__}.{module}"), class_name)(device, stream)


_on_default_stream = functools.cache(_open)
