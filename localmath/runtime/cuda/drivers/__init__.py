"""One small driver interface, and its three implementations: cuda-bindings, pycuda and the host emulation."""

import functools
import weakref

from localmath.runtime.cuda.drivers.hardware import HardwareDriver
from localmath.runtime.cuda.drivers.interface import Driver, Launch, Replay, While, words_of
from localmath.runtime.cuda.options import CUDA, stream_handle

__all__ = ["Driver", "Launch", "Replay", "While", "driver_for", "words_of"]

_on_streams: weakref.WeakValueDictionary[tuple[Driver, int], HardwareDriver] = weakref.WeakValueDictionary()


def driver_for(options: CUDA) -> Driver:
    """Plans with the same device and stream share a driver, and so they can follow each other on the device."""
    if options.driver == "emulated":
        from localmath.runtime.cuda.drivers.emulated import emulated_driver

        return emulated_driver(options.reversed)
    home, handle = _open(str(options.driver), int(options.device)), stream_handle(options.stream)
    if handle == home.stream:
        return home
    driver = _on_streams.get((home, handle)) or _on_streams.setdefault((home, handle), home.on_stream(options.stream))
    driver.adopt(options.stream)
    return driver


@functools.cache
def _open(name: str, device: int) -> HardwareDriver:
    """On the legacy default stream."""
    if name == "pycuda":
        from localmath.runtime.cuda.drivers.with_pycuda import PycudaDriver

        return PycudaDriver(device)
    from localmath.runtime.cuda.drivers.bindings import BindingsDriver

    return BindingsDriver(device)
