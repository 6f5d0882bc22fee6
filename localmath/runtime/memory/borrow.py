"""Borrowing other libraries' arrays without a copy, and what each library may do to one afterwards."""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from localmath.frontend.errors import brief, refusal
from localmath.runtime.memory.arrays import HOST, LEGACY_STREAM, Array, HostView
from localmath.runtime.memory.dlpack import exported, from_dlpack
from localmath.runtime.memory.loans import Loan


def is_array(source: object) -> bool:
    # The class is asked first, since these attributes are properties that may raise.
    protocols = ("__dlpack__", "__cuda_array_interface__")
    return any(hasattr(holder, protocol) for holder in (type(source), source) for protocol in protocols)


def is_tensor(source: object) -> bool:
    """Whether it is PyTorch's, of whatever subclass."""
    return isinstance(source, getattr(sys.modules.get("torch"), "Tensor", ()))


def borrowed(source: Any, name: str) -> Array:
    """Describe in place the array that is bound to `name`, or refuse it."""
    if not is_array(source):
        expected = "an array with DLPack or the CUDA array interface"
        hint = "wrap a list or a scalar in `lm.allocate(...)`"
        raise refusal("storage", f"{name} is not bound to an array", expected=expected, actual=brief(source), hint=hint)
    if isinstance(source, np.ndarray):
        require_values(source, name)
        return replace(Array.of(source), keep=(source, *_pins(source)), loan=loan_under(source, name))
    if is_tensor(source) and source.is_neg():  # its memory holds the opposite values, and no protocol says so
        hint = "bind `tensor.resolve_neg()`, or `lm.allocate(tensor)`"
        raise refusal("storage", f"the tensor of {name} is lazily negated", hint=hint)
    if is_tensor(source) and source.is_conj():
        hint = "bind `tensor.resolve_conj()`, or `lm.allocate(tensor)`"
        raise refusal("storage", f"the tensor of {name} is lazily conjugated", hint=hint)
    try:
        array = _described(source, name)
        if array.size and not array.pointer:
            raise BufferError("it has no memory")
    except Exception as error:
        advice = None
        if is_tensor(source):
            advice = "bind a dense tensor that has memory, needs no gradient (`.detach()`) and has a type of NumPy's"
        raise refusal("storage", f"the array of {name} cannot be read: {error}", hint=advice) from None
    return array


def require_values(source: np.ndarray, name: str) -> None:
    """What lies under a mask is not data, and nor is memory that a tensor has left."""
    # Only a subclass is asked, since `np.ma` is slow to import.
    masked = type(source) is not np.ndarray and isinstance(source, np.ma.MaskedArray)
    if masked and np.ascontiguousarray(source.mask).view(bool).any():  # type: ignore[attr-defined]
        raise refusal("storage", f"the array of {name} has masked entries", hint="give `array.filled(value)`")
    for owner in _owners(source):
        if is_tensor(owner) and not _lies_in(Array.of(source), owner):
            message = f"the array of {name} is a view of a tensor whose memory has moved"
            raise refusal("storage", message, hint="call `tensor.numpy()` again")
        if isinstance(owner, HostView) and owner.array.loan is not None:
            owner.array.loan.renew(LEGACY_STREAM)


def loan_under(source: np.ndarray, name: str) -> Loan | None:
    """NumPy's own memory can be pinned, but `tensor.numpy()` dangles once `share_memory_` has moved the tensor."""
    return next((_TensorLoan(name, owner) for owner in _owners(source) if is_tensor(owner)), None)


def _described(source: Any, name: str) -> Array:
    if type(source).__module__.partition(".")[0] in ("jax", "jaxlib"):
        # JAX's are immutable, and do not say so. The capsule keeps the memory through `delete` and donation.
        return replace(from_dlpack(source, LEGACY_STREAM), writable=False)
    array = exported(source, LEGACY_STREAM)
    if not array.size:
        return array
    if not is_tensor(source):
        return replace(array, loan=_ExportLoan(name, source, array))
    if not _lies_in(array, source):
        raise BufferError("its storage has been freed, or does not hold its elements")
    # Queued work may outlast `tensor.data = ...`, so the storage is kept too.
    keep = array.keep, source.untyped_storage()
    return replace(array, keep=keep, loan=_TensorLoan(name, source, on_gpu=array.device != HOST))


class _ExportLoan(Loan):
    """Any library's array, which is asked to export itself again."""

    def __init__(self, name: str, source: Any, array: Array) -> None:
        super().__init__(name, _layout(array))
        self._source = source

    def look(self, stream: int) -> tuple[object, int | None]:
        array = exported(self._source, stream)
        return _layout(array), array.stream


class _TensorLoan(Loan):
    """PyTorch's accessors are far quicker than an export, and also show a storage that has shrunk."""

    def __init__(self, name: str, tensor: Any, on_gpu: bool = False) -> None:
        self._tensor, self._on_gpu = tensor, on_gpu
        super().__init__(name, self.look(LEGACY_STREAM)[0])

    def look(self, stream: int) -> tuple[object, int | None]:
        tensor = self._tensor
        memory = tensor.data_ptr(), tensor.untyped_storage().nbytes()
        terms = memory, tensor.shape, tensor.stride(), tensor.dtype, tensor.is_neg(), tensor.is_conj()
        return terms, sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream if self._on_gpu else None


def _layout(array: Array) -> object:
    return array.pointer, array.dtype, array.shape, array.strides


def _lies_in(array: Array, tensor: Any) -> bool:
    storage, (low, high) = tensor.untyped_storage(), array.span
    return not array.size or 0 < storage.data_ptr() <= low and high <= storage.data_ptr() + storage.nbytes()


def _owners(array: np.ndarray) -> Iterator[Any]:
    """The array, what it is a view of, and so on."""
    owner: Any = array
    while owner is not None:
        yield owner
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)


def _pins(array: np.ndarray) -> list[object]:
    """What stops the memory's owner from resizing or closing it, which a plain reference does not."""
    pins: list[object] = []
    for owner in _owners(array):
        if isinstance(owner, np.ndarray):
            pins.append(weakref.ref(owner))  # NumPy then refuses even `resize(refcheck=False)`
        else:
            with contextlib.suppress(TypeError, ValueError):  # not every owner is a buffer
                pins.append(memoryview(owner))
    return pins
