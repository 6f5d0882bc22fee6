"""Borrowing other libraries' arrays without a copy: NumPy, DLPack and the CUDA array interface."""

from __future__ import annotations

import contextlib
import ctypes
import weakref
from dataclasses import replace
from typing import Any

import numpy as np

from localmath.frontend.errors import brief, refusal
from localmath.runtime.arrays import HOST, Array, Device, contiguous_strides

_HOST_DEVICES = (1, 3)  # DLPack's plain and pinned host memory
_CUDA_DEVICES = (2, 13)  # its device and managed memory
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_READ_ONLY, _COPIED = 1, 2
_LEGACY_STREAM = 1


class Tensor(ctypes.Structure):
    """DLPack's DLTensor."""

    _fields_ = [
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


class VersionedTensor(ctypes.Structure):
    """DLPack's DLManagedTensorVersioned."""

    _fields_ = [
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    ]


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def unwrapped(capsule: object) -> tuple[Tensor, int]:
    """The tensor in a DLPack capsule, in place, and its flags."""
    name = _capsule_name(capsule)
    if name != b"dltensor_versioned":
        return Tensor.from_address(_capsule_pointer(capsule, b"dltensor")), 0
    managed = VersionedTensor.from_address(_capsule_pointer(capsule, name))
    if managed.major != 1 or managed.flags & _COPIED:
        raise BufferError("DLPack gave a copy, or a version other than 1")
    return managed.tensor, managed.flags


def is_array(source: object) -> bool:
    # The class is asked first, since these attributes are properties that may raise.
    protocols = ("__dlpack__", "__cuda_array_interface__")
    return any(hasattr(holder, protocol) for holder in (type(source), source) for protocol in protocols)


def borrowed(source: Any, name: str) -> Array:
    """Describe the array that is bound to `name`, or refuse it."""
    if not is_array(source):
        expected = "an array with DLPack or the CUDA array interface"
        hint = "wrap a list or a scalar in `lm.allocate(...)`"
        raise refusal("storage", f"{name} is not bound to an array", expected=expected, actual=brief(source), hint=hint)
    require_unmasked(source, name)
    try:
        return borrow(source)
    except Exception as error:
        raise refusal("storage", f"the array of {name} cannot be borrowed: {error}") from None


def require_unmasked(source: Any, name: str) -> None:
    """What lies under a mask is not data. Only a subclass is asked, since `np.ma` is slow to import."""
    is_subclass = isinstance(source, np.ndarray) and type(source) is not np.ndarray
    if is_subclass and isinstance(source, np.ma.MaskedArray) and np.ascontiguousarray(source.mask).view(bool).any():
        raise refusal("storage", f"the array of {name} has masked entries", hint="give `array.filled(value)`")


def borrow(source: Any) -> Array:
    """Describe an array in place. Raises whatever its library raises if it will not lend it."""
    if isinstance(source, np.ndarray):
        return replace(Array.of(source), keep=(source, *_pins(source)))
    if hasattr(source, "__dlpack__"):
        try:
            return _from_dlpack(source)
        except Exception:
            # DLPack has no structured types, and no strides that are not whole elements.
            if not hasattr(source, "__cuda_array_interface__"):
                raise
    return _from_cuda_interface(source)


def _pins(array: np.ndarray) -> list[object]:
    """What stops the memory's owner from resizing or closing it, which a plain reference does not."""
    pins: list[object] = []
    owner: Any = array
    while owner is not None:
        if isinstance(owner, np.ndarray):
            pins.append(weakref.ref(owner))  # NumPy then refuses even `resize(refcheck=False)`
        else:
            with contextlib.suppress(TypeError, ValueError):  # not every owner is a buffer
                pins.append(memoryview(owner))
        owner = getattr(owner, "base", None)
    return pins


def _from_dlpack(source: Any) -> Array:
    on_gpu = hasattr(source, "__dlpack_device__") and source.__dlpack_device__()[0] in _CUDA_DEVICES
    request = {"stream": _LEGACY_STREAM} if on_gpu else {}
    try:
        capsule = source.__dlpack__(max_version=(1, 0), **request)
    except TypeError:
        capsule = source.__dlpack__(**request)

    # The capsule is kept and not consumed, so that its own destructor releases the tensor.
    tensor, flags = unwrapped(capsule)
    if tensor.code not in _KINDS or tensor.lanes != 1:
        raise BufferError("its element type is not one of NumPy's")

    dtype = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    shape = tuple(tensor.shape[axis] for axis in range(tensor.ndim))
    steps = tensor.strides[: tensor.ndim] if tensor.strides else contiguous_strides(shape, 1)
    device, library = _device_of(tensor), type(source).__module__.partition(".")[0]
    # PyTorch refuses to resize storage that NumPy has seen, so the memory cannot move under a plan.
    pin = source.numpy() if library == "torch" and device == HOST else None
    return Array(
        tensor.data + tensor.byte_offset,
        dtype,
        shape,
        tuple(step * dtype.itemsize for step in steps),
        (source, capsule, pin),
        device,
        writable=not flags & _READ_ONLY and library not in ("jax", "jaxlib"),  # JAX's are immutable, and do not say so
        stream=request.get("stream"),
    )


def _device_of(tensor: Tensor) -> Device:
    if tensor.device_type in _HOST_DEVICES:
        return HOST
    kind = "cuda" if tensor.device_type in _CUDA_DEVICES else f"DLPack device {tensor.device_type}"
    return Device(kind, tensor.device_id)


def _from_cuda_interface(source: Any) -> Array:
    interface = source.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise BufferError("it is masked")
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V" and "descr" in interface:
        dtype = np.lib.format.descr_to_dtype(interface["descr"])
    shape = tuple(map(int, interface["shape"]))
    strides = tuple(map(int, interface.get("strides") or contiguous_strides(shape, dtype.itemsize)))
    pointer, read_only = interface["data"]
    device = Device("cuda", None)
    return Array(int(pointer or 0), dtype, shape, strides, source, device, not read_only, interface.get("stream"))
