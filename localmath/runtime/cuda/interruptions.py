"""Ctrl-C and repeats: those that the host launches batch by batch, and those that loop on the device."""

from __future__ import annotations

import contextlib
import signal
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

_BUSY_SECONDS = 0.002
"""The shortest sleep would be much of so short a wait."""
_LONGEST_SLEEP = 0.01


class Interruption:
    """Holds back what Ctrl-C raises until the launches have come to the end of a round."""

    def __init__(self) -> None:
        self.error: BaseException | None = None

    @contextlib.contextmanager
    def held_back(self) -> Iterator[None]:
        handler = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(handler):
            yield
            return

        def hold(number: int, frame: Any) -> None:
            try:
                handler(number, frame)
            except BaseException as error:
                self.error = error

        signal.signal(signal.SIGINT, hold)
        try:
            yield
        finally:
            if signal.getsignal(signal.SIGINT) is hold:
                signal.signal(signal.SIGINT, handler)
        if self.error is not None:
            error, self.error = self.error, None
            raise error


class Brake(NamedTuple):
    """Of a program that loops on the device. Its repeats end while `stop`, in the host's memory, is not zero."""

    program: weakref.ref[Any]
    stop: np.ndarray
    ended: Any
    """An event, behind the program's last execution."""


class Brakes:
    """Those of one stream. No signal ends a wait in the driver, so the host does not begin one while a loop runs."""

    def __init__(self) -> None:
        self.held: dict[int, Brake] = {}

    def add(self, brake: Brake) -> None:
        self.held[id(brake)] = brake

    def outlast(self, has_happened: Callable[[Any], bool], event: Any = None) -> None:
        """Returns once an event has happened, or no loop is queued. Ctrl-C stops them all."""
        if not (running := self._running(has_happened)):
            return
        interruption, start = Interruption(), time.perf_counter()
        with interruption.held_back():
            try:
                while running and (interruption.error or event is None or not has_happened(event)):
                    for brake in running if interruption.error else ():
                        brake.stop[0] = 1
                    if (waited := time.perf_counter() - start) > _BUSY_SECONDS:
                        time.sleep(min(waited / 100, _LONGEST_SLEEP))
                    running = self._running(has_happened)
            finally:
                for brake in [*self.held.values()] if interruption.error else ():
                    brake.stop[0] = 0

    def _running(self, has_happened: Callable[[Any], bool]) -> list[Brake]:
        running = []
        for key, brake in [*self.held.items()]:
            is_orphan = brake.program() is None
            if not has_happened(brake.ended):
                running.append(brake)
            elif is_orphan:
                self.held.pop(key, None)
        return running
