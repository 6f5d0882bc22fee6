"""The peers: the few things in which CuPy, PyTorch and JAX differ, and Warp."""

import functools
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from tools.gpu_timing import whole_arrays

Runner = Callable[[], Sequence[Any]]


class Peer(Protocol):
    name: str

    def runner(self, kernel: str, arguments: Sequence[Any]) -> Runner | None:
        """Moves the arguments to the device. Each call of the result queues the workload and gives its outputs."""

    def wait(self, outputs: list[Any]) -> None: ...

    def to_host(self, array: Any) -> np.ndarray: ...


class CuPy:
    name = "CuPy"

    def __init__(self, on_host: bool) -> None:
        self.xp: Any = np if on_host else importlib.import_module("cupy")
        self.name = "NumPy" if on_host else self.name

    def runner(self, kernel: str, arguments: Sequence[Any]) -> Runner | None:
        function = whole_arrays.KERNELS.get(kernel)
        return function and functools.partial(function, self, *map(self.moved, arguments))

    def moved(self, argument: Any) -> Any:
        if not isinstance(argument, np.ndarray):
            return argument
        return self.to_device(argument.view(np.int32) if argument.dtype == np.uint32 else argument)  # for PyTorch

    def wait(self, outputs: list[Any]) -> None:
        if self.xp is not np:
            self.xp.cuda.Device().synchronize()

    def to_device(self, array: np.ndarray) -> Any:
        return self.xp.array(array)

    def to_host(self, array: Any) -> np.ndarray:
        return array if self.xp is np else array.get()

    def cast(self, array: Any, dtype: str) -> Any:
        return array.astype(dtype)

    def full(self, size: int, value: float, dtype: str) -> Any:
        return self.xp.full(size, value, dtype)

    def put(self, target: Any, index: Any, values: Any) -> Any:
        target[index] = values
        return target

    def add_at(self, target: Any, index: Any, values: Any) -> Any:
        self.xp.add.at(target, index, values)
        return target

    def least_at(self, target: Any, index: Any, values: Any) -> Any:
        self.xp.minimum.at(target.view("uint64"), index, values.view("uint64"))  # CuPy has none for int64
        return target

    def stable_order(self, keys: Any) -> Any:
        return self.xp.argsort(keys, kind="stable")


class PyTorch(CuPy):
    name = "PyTorch"

    def __init__(self, on_host: bool) -> None:
        self.xp, self.device = importlib.import_module("torch"), "cpu" if on_host else "cuda"

    def wait(self, outputs: list[Any]) -> None:
        if self.device == "cuda":
            self.xp.cuda.synchronize()

    def to_device(self, array: np.ndarray) -> Any:
        return self.xp.tensor(array, device=self.device)

    def to_host(self, array: Any) -> np.ndarray:
        return array.cpu().numpy()

    def cast(self, array: Any, dtype: str) -> Any:
        return array.to(getattr(self.xp, dtype), copy=True)

    def full(self, size: int, value: float, dtype: str) -> Any:
        return self.xp.full((size,), value, dtype=getattr(self.xp, dtype), device=self.device)

    def add_at(self, target: Any, index: Any, values: Any) -> Any:
        return target.index_add_(0, index, values)

    def least_at(self, target: Any, index: Any, values: Any) -> Any:
        return target.scatter_reduce_(0, index.long(), values, "amin")

    def stable_order(self, keys: Any) -> Any:
        return self.xp.argsort(keys, stable=True)


class Jax(CuPy):
    name = "JAX"

    def __init__(self, on_host: bool) -> None:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        self.jax = importlib.import_module("jax")
        self.jax.config.update("jax_enable_x64", True)
        self.xp, self.device = self.jax.numpy, self.jax.devices("cpu" if on_host else "gpu")[0]

    def runner(self, kernel: str, arguments: Sequence[Any]) -> Runner | None:
        function = whole_arrays.KERNELS.get(kernel)
        if function is None or kernel == "select":  # the size of its result is not static
            return super().runner(kernel, arguments)
        static = [position for position, value in enumerate(arguments) if not isinstance(value, np.ndarray)]
        compiled = self.jax.jit(functools.partial(function, self), static_argnums=static)
        return functools.partial(compiled, *map(self.moved, arguments))

    def wait(self, outputs: list[Any]) -> None:
        self.jax.block_until_ready(outputs)

    def to_device(self, array: np.ndarray) -> Any:
        return self.jax.device_put(array, self.device)

    def to_host(self, array: Any) -> np.ndarray:
        return np.asarray(array)

    def put(self, target: Any, index: Any, values: Any) -> Any:
        return target.at[index].set(values)

    def add_at(self, target: Any, index: Any, values: Any) -> Any:
        return target.at[index].add(values)

    def least_at(self, target: Any, index: Any, values: Any) -> Any:
        return target.at[index].min(values)

    def stable_order(self, keys: Any) -> Any:
        return self.xp.argsort(keys, stable=True)


class Warp:
    name = "Warp"

    def __init__(self, on_host: bool) -> None:
        self.wp = importlib.import_module("warp")
        self.wp.config.log_level, self.wp.config.enable_backward = self.wp.LOG_ERROR, False
        self.wp.set_device("cpu" if on_host else "cuda:0")

    def runner(self, kernel: str, arguments: Sequence[Any]) -> Runner | None:
        from tools.gpu_timing.warp_kernels import KERNELS

        moved = [self.wp.array(value) if isinstance(value, np.ndarray) else value for value in arguments]
        return KERNELS[kernel](*moved) if kernel in KERNELS else None

    def wait(self, outputs: list[Any]) -> None:
        self.wp.synchronize()

    def to_host(self, array: Any) -> np.ndarray:
        return array.numpy()


def installed_peers(on_host: bool) -> list[Peer]:
    peers: list[Peer] = []
    for library in (CuPy, PyTorch, Jax, Warp):
        try:
            peers.append(library(on_host))
        except Exception as error:  # missing, or built without CUDA
            print(f"{library.name} is left out: {error}", file=sys.stderr)
    return peers
