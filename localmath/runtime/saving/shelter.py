"""HDF5 can crash after a write has failed, and h5py can drop a Ctrl-C. So neither of them meets one."""

from __future__ import annotations

import _thread
import functools
import io
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class Sink(io.FileIO):
    """A file that takes every write, and keeps the first error for afterwards."""

    error: OSError | None = None

    def write(self, data: Any, /) -> int:
        left = whole = memoryview(data).cast("B")
        try:
            while left and not self.error:
                left = left[super().write(left) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0


def sheltered(function: Function) -> Function:
    """Runs it on another thread, where no signal's handler runs. An interruption is raised once it has ended."""

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        ends: list[tuple[Any, BaseException | None]] = []
        busy = threading.Lock()

        def work() -> None:
            try:
                ends.append((function(*arguments), None))
            except BaseException as error:
                ends.append((None, error))
            busy.release()

        busy.acquire()
        try:
            try:
                _thread.start_new_thread(work, ())  # in one step, unlike `Thread.start`
            except RuntimeError as error:
                if "new thread" not in str(error):  # a handler has raised it, and not a system with none to give
                    raise
                work()
            busy.acquire()
        finally:
            while not ends:
                time.sleep(0.001)
        result, failure = ends.pop()
        if failure is not None:
            raise failure
        return result

    return cast(Function, call)
