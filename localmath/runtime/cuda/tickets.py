"""How an execution on a GPU ended: a few words of the host's memory, which its dependents on the device read too."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

import numpy as np

from localmath.dialects.manifest import FAILURE, INTERRUPTED, OK, REPORT_WORDS, Manifest
from localmath.runtime.background import stopped
from localmath.runtime.cuda.drivers import Driver
from localmath.runtime.engine import Outcome, Ticket, failure_in

# As in control.cuh.
REFUSAL = REPORT_WORDS
ADMITTED, BY_LATCH, BY_DEPENDENCY = range(3)

_WORDS = REPORT_WORDS + 1
_AT_ONCE = 24
"""Sixteen receipts, and the looks at their repeats."""


class Report(NamedTuple):
    pointer: int
    words: np.ndarray
    written: Any


class Reports:
    """Reports are used again, in the stream's order. More are made only when all are held by unsettled tickets."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.free: list[Report] = []
        self._grow()

    def take(self) -> Report:
        if not self.free:
            self._grow()
        return self.free.pop()

    def _grow(self) -> None:
        for words in self.driver.allocate_pinned(_WORDS * _AT_ONCE).reshape(_AT_ONCE, _WORDS):
            self.free.append(Report(words.ctypes.data, words, self.driver.event()))


class CudaTicket(Ticket):
    """Until it is settled it has a `report`, which whoever holds `lock` may read on the device."""

    def __init__(self, reports: Reports, report: Report, manifest: Manifest) -> None:
        self.driver = reports.driver
        self.report: Report | None = report
        self.outcome: Outcome = "done"
        self.lock = threading.Lock()
        self._free, self._manifest, self._waiting = reports.free, manifest, threading.Lock()

    def wait(self) -> Outcome:
        with self._waiting:
            if (report := self.report) is not None:
                with self.driver:
                    self.driver.wait(report.written)
                outcome = self._outcome_in(report.words)
                with self.lock:
                    self.outcome, self.report = outcome, None
                self._free.append(report)
                self._free = []  # a settled ticket keeps nothing on the device
        return self.outcome

    def _outcome_in(self, words: np.ndarray) -> Outcome:
        if words[OK]:
            return "done"
        if words[REFUSAL] != ADMITTED:
            return "latched" if words[REFUSAL] == BY_LATCH else "dependency"
        return stopped() if words[FAILURE] == INTERRUPTED else failure_in(self._manifest, words)

    def __del__(self) -> None:
        if self.report is not None:
            self._free.append(self.report)
