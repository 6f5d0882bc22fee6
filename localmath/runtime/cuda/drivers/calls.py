"""Checked calls through cuda-bindings, which also fill pycuda's gaps; and the wording of a driver's errors."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from localmath.backends.cuda.nvrtc import INSTALL
from localmath.diagnostics import LocalMathError


@functools.cache
def api() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise LocalMathError("cuda", "the `cuda` extra is not installed", actual=str(error), hint=INSTALL) from None
    return driver


def call(name: str, *arguments: object) -> Any:
    """The first thing that the function gives besides its result, which is checked."""
    return _checked(name, *getattr(api(), name)(*arguments))


def _checked(name: str, result: Any, *values: object) -> Any:
    if not result:
        return values[0] if values else None
    match result.name:
        case "CUDA_ERROR_OUT_OF_MEMORY":
            raise out_of_memory(name)
        case "CUDA_ERROR_NO_DEVICE":
            raise no_gpu()
        case "CUDA_ERROR_STUB_LIBRARY":
            raise no_driver("libcuda is the toolkit's stub")
    raise failed(f"{name} failed with {result.name}")


def device_count() -> int:
    """It makes no context."""
    try:
        call("cuInit", 0)
    except RuntimeError as error:  # raised, not returned, if the library cannot be loaded
        raise no_driver(error) from None
    return call("cuDeviceGetCount")


def order(first: int, second: int) -> None:
    """What the second stream is given from now on comes behind what the first has been given so far."""
    # An event may be destroyed while it is pending, so the host need not wait.
    event = call("cuEventCreate", int(api().CUevent_flags.CU_EVENT_DISABLE_TIMING))
    try:
        call("cuEventRecord", event, api().CUstream(first))
        call("cuStreamWaitEvent", api().CUstream(second), event, 0)
    finally:
        call("cuEventDestroy", event)


def has_happened(event: object) -> bool:
    (result,) = api().cuEventQuery(event)
    return result.name != "CUDA_ERROR_NOT_READY" and not _checked("cuEventQuery", result)


def device_holding(pointer: int) -> int | None:
    try:
        return call("cuPointerGetAttribute", api().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, pointer)
    except LocalMathError:  # the driver has never heard of this address
        return None


def is_captured(stream: int) -> bool:
    """Whether a wait for it would spoil a graph that someone is capturing, on it or on a stream that it blocks with."""
    result, status = api().cuStreamIsCapturing(api().CUstream(stream))
    return result.name == "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT" or bool(_checked("cuStreamIsCapturing", result, status))


@contextlib.contextmanager
def beside_captures() -> Iterator[None]:
    """By default, a thread that waits or frees spoils a capture on any stream."""
    mode = call("cuThreadExchangeStreamCaptureMode", api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    try:
        yield
    finally:
        call("cuThreadExchangeStreamCaptureMode", mode)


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
