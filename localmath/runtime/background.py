"""Executions on the CPU that go on after `execute` has returned.

A plan's jobs run in order on a thread that lasts for as long as there are any. An exception from a signal's handler
can come between any two steps of the main thread, so whatever threads share here changes in one step, and has no lock.
"""

from __future__ import annotations

import _thread
import atexit
import collections
import contextlib
import ctypes
import os
import signal
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Sequence

from localmath.diagnostics import LocalMathError
from localmath.frontend.errors import brief, refusal
from localmath.runtime.engine import Finished, Outcome, Ticket, Values
from localmath.runtime.mpi_job import uncaught

Span = tuple[int, int]
Leases = dict[Ticket, None]
"""A plan's submissions that nobody has waited for, oldest first."""
Work = Callable[[Values, Sequence[Ticket], ctypes.c_int | None], Ticket]
"""Runs an execution on this thread. With a word, it stops once that is set."""

_BRIEF = 2e-4
"""Seconds. Handing a shorter execution to another thread takes longer than running it."""
_SIGNALS = signal.valid_signals() - {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
"""Those that go to the caller's threads instead."""

_jobs: dict[Job, None] = {}
"""Those that may not have ended, oldest first."""
LENT: list[Job] = []
"""Those whose memory the caller can reach. While there are any, the shortcut declines every call."""
_is_exiting = False


def stopped(cause: object = None) -> LocalMathError:
    return refusal("stopped", "this execution was stopped before its end", actual=cause and brief(cause))


class Job(Ticket):
    def __init__(self, queue: Queue, work: Work, values: Values, after: Sequence[Ticket], spans: list[Span]) -> None:
        self.queue, self.spans, self.thread = queue, spans, threading.current_thread()
        self._task: tuple[Work, Values, Sequence[Ticket]] | None = work, values, after
        self._fate: dict[str, bool] = {}
        """Whether it "runs": the first to say so decides."""
        self._outcome: Outcome | None = None
        self._stop, self._busy = ctypes.c_int(), threading.Lock()
        self._busy.acquire()

    @property
    def has_ended(self) -> bool:
        return self._outcome is not None or self._fate.get("runs") is False

    def wait(self) -> Outcome:
        wait_for([self])
        return self._outcome or stopped()

    def block(self) -> None:
        while not self.has_ended:
            if self._busy.acquire(timeout=0.05):  # neither a stop nor `interrupt_main` would wake it
                self._busy.release()

    def run(self) -> None:
        try:
            outcome = self._perform()
        except Exception as error:
            outcome = error if isinstance(error, LocalMathError) else stopped(error)
        self._task = None  # first, so that whoever has waited can free the plan
        self._outcome = outcome
        self.retire()
        self._busy.release()

    def _perform(self) -> Outcome:
        if task := self._task:
            work, values, after = task
            for ticket in _tickets_in(values, after):
                ticket.wait()
            if self._fate.setdefault("runs", True):
                return self.queue.timed(work, values, after, self._stop).wait()
        return stopped()

    def withdraw(self) -> bool:
        """Whether it had not begun, and so never will."""
        return not self._fate.setdefault("runs", False)

    def stop(self) -> None:
        self._stop.value = 1
        self.withdraw()

    def retire(self) -> None:
        """Once it has ended. One that was stopped gives its lease back, as an interrupted `run` holds none."""
        self._task = None
        _jobs.pop(self, None)
        with contextlib.suppress(ValueError):
            LENT.remove(self)
        if self._stop.value:
            self.queue.leases.pop(self, None)

    def orphan(self) -> None:
        """In a forked child, which has no thread to run it."""
        if not self.has_ended:
            self.queue.is_torn, self._outcome = True, stopped()
        self.retire()


class Queue:
    """One plan's jobs. Each holds a lease until it has ended, so a plan with no lease out is at rest."""

    def __init__(self, leases: Leases) -> None:
        self.leases, self.is_torn = leases, False
        self._waiting: collections.deque[Job] = collections.deque()
        self._turn = threading.Lock()
        self.was_brief: Hashable = None
        """The `_controls` of the last execution, if it took next to no time."""

    def submit(self, work: Work, values: Values, after: Sequence[Ticket], spans: Callable[[], list[Span]]) -> Ticket:
        is_brief = not self._waiting and not self._turn.locked() and self.was_brief == _controls(values)
        if _is_exiting or (is_brief and all(map(_has_ended, _tickets_in(values, after)))):
            return self._run_here(work, values, after)
        job = Job(self, work, values, after, spans())
        try:
            self.leases[job] = _jobs[job] = None
            LENT.extend([job] if job.spans else [])
            self._waiting.append(job)
            if not self._turn.locked():
                # Ctrl-C can be lost in a `Thread`, or leave it half started.
                (starting := threading.Lock()).acquire()
                _thread.start_new_thread(self._serve, (starting,))
                starting.acquire()  # it needs the GIL to begin
        except BaseException as error:
            if not (isinstance(error, RuntimeError) and "new thread" in str(error)):  # the system has none to give
                _stop([job])
                raise
            if job.withdraw():  # unless the last thread has taken it after all
                _stop([job])
                return self._run_here(work, values, after)
        return job

    def _run_here(self, work: Work, values: Values, after: Sequence[Ticket]) -> Ticket:
        self.finish()
        return self.timed(work, values, after, None)

    def _serve(self, starting: threading.Lock) -> None:
        starting.release()
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        while self._waiting and self._turn.acquire(blocking=False):
            try:
                while self._waiting:
                    self._waiting.popleft().run()
            finally:
                self._turn.release()

    def timed(self, work: Work, values: Values, after: Sequence[Ticket], stop: ctypes.c_int | None) -> Ticket:
        start, self.was_brief = time.thread_time(), None
        ticket = work(values, after, stop)
        if time.thread_time() - start < _BRIEF and ticket.wait() == "done":
            self.was_brief = _controls(values)
        return ticket

    def finish(self) -> None:
        if self._waiting or self._turn.locked():
            wait_for([ticket for ticket in list(self.leases) if isinstance(ticket, Job)])


def _controls(values: Values) -> Hashable:
    """The parameters that can be a gate or a number of rounds."""
    return tuple(value for value in values.values() if not isinstance(value, Ticket) and value.dtype.kind != "f")


def _tickets_in(values: Values, after: Sequence[Ticket]) -> list[Ticket]:
    return [each for each in (*after, *values.values()) if isinstance(each, Ticket)]


def _has_ended(ticket: Ticket) -> bool:
    return isinstance(ticket, Finished) or (isinstance(ticket, Job) and ticket.has_ended)


def wait_for(jobs: Iterable[Job]) -> None:
    """An exception in the wait, such as Ctrl-C, stops all that this thread has queued."""
    try:
        for job in jobs:
            job.block()
    except BaseException:
        _stop([job for job in list(_jobs) if job.thread is threading.current_thread()])
        raise


def _stop(jobs: Sequence[Job]) -> None:
    for job in reversed(jobs):
        job.stop()
    for job in jobs:
        job.block()
        job.retire()


def wait_for_memory(spans: Sequence[Span], but: Queue | None = None) -> None:
    """Until no job uses any of these bytes, other than those of one queue."""

    def meets(job: Job) -> bool:
        return any(low < end and start < high for low, high in job.spans for start, end in spans)

    wait_for([job for job in LENT.copy() if job.queue is not but and meets(job)])


def _orphan_all() -> None:
    for job in list(_jobs):
        job.orphan()


os.register_at_fork(before=lambda: wait_for(list(_jobs)), after_in_child=_orphan_all)


@atexit.register
def _end() -> None:
    """What is queued runs to its end, unless the program has failed. As ever, nobody waits for a daemon's work."""
    global _is_exiting
    _is_exiting = True
    (wait_for if uncaught() is None else _stop)([job for job in list(_jobs) if not job.thread.daemon])
