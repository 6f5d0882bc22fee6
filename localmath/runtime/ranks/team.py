"""The ranks of a communicator, which make each call together: what one of them raises, all raise.

A *meeting* is one Allreduce, in which the ranks compare what they are doing and say whether they have failed. Every
other communication follows a meeting at once, and so does a call's return. A rank that raises anywhere else therefore
knows that the others come to a meeting next, and takes its error there. One that raises while they communicate cannot
reach them, and aborts the job.
"""

from __future__ import annotations

import functools
import math
import os
import pickle
import sys
import threading
import traceback
import weakref
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, cast

import numpy as np

from localmath.frontend.errors import brief, refusal
from localmath.runtime import mpi_job
from localmath.runtime.cpu.affinity import allowed_cpus, default_threads
from localmath.runtime.ranks.errors import Report
from localmath.runtime.ranks.roll_call import RollCall

_WORD = np.dtype(np.int64)  # MPI counts in an int, so not in bytes
_DEALT = 2
"""A tag of its own, since ghosts may be on their way."""


def team_of(comm: Any) -> Team:
    """All the plans on a communicator share one, so that ranks that call different plans still meet."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise refusal("mpi", "mpi4py cannot be loaded", actual=brief(error)) from None
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise refusal("mpi", "`comm` is not a communicator", expected="MPI.COMM_WORLD", actual=brief(comm))
    if not MPI.Is_initialized() or MPI.Is_finalized():
        raise refusal("mpi", "MPI is not running", hint="prepare between MPI.Init and MPI.Finalize")
    if comm.Get_attr(key := _team_key(MPI)) is None:
        try:
            comm.Set_attr(key, Team(MPI, comm))
        except BaseException:
            _abort(comm)
            raise
    return cast(Team, comm.Get_attr(key))


@functools.cache
def _team_key(mpi: Any) -> int:
    # MPI_Finalize begins by deleting the attributes of COMM_SELF.
    mpi.COMM_SELF.Set_attr(mpi.Comm.Create_keyval(delete_fn=lambda *attribute: mpi_job.leave_teams()), True)
    return mpi.Comm.Create_keyval()


def _abort(comm: Any) -> None:
    """Ends the job with the exception that is being handled, if there are other ranks to wait for this one."""
    if comm.size > 1:
        try:
            traceback.print_exc()
            sys.stderr.flush()
            sys.stdout.flush()
        finally:
            comm.Abort(1)


class Team:
    """It has a communicator of its own, so that no message of the caller's can match one of ours."""

    def __init__(self, mpi: Any, comm: Any) -> None:
        self.mpi, self.comm, self.rank, self.size = mpi, comm.Dup(), comm.rank, comm.size
        self.plans = 0
        self._verdict = np.zeros(1, _WORD)
        self._lock = threading.RLock()
        self._call: str | None = None
        self._checksum, self._is_talking = 0, False
        self._shared: BaseException | None = None
        self._roll = RollCall(mpi, self.comm)
        self.leave = functools.partial(_leave, mpi, self.comm, self._roll, os.getpid())
        weakref.finalize(self, self.leave).atexit = False
        mpi_job.leave_at_exit(self)

    @contextmanager
    def call(self, name: str) -> Iterator[None]:
        """One call of the user's. It is collective only if it holds a meeting, or raises."""
        with self._lock:
            if self._call is not None:
                hint = "in a signal's handler, set a flag; use the ranks once their call has returned"
                raise refusal("lease", "these ranks were used from inside one of their own calls", hint=hint)
            try:
                self._call, self._checksum, self._is_talking = name, 0, False
                with self.together(since=self._roll.meetings):
                    yield
            except BaseException:
                if self._is_talking:
                    self.abort()
                raise
            finally:
                self._call = self._shared = None

    @contextmanager
    def together(self, since: int | None = None) -> Iterator[None]:
        """It ends in a meeting, to which an error is taken. A success needs none if there was none `since`."""
        try:
            yield
            if self._roll.meetings != since:
                self.meet()
        except BaseException as error:
            if error is not self._shared and not self._is_talking:
                self._meet("", False, error)
            raise

    def note(self, data: bytes | np.ndarray) -> None:
        """What must be the same on all ranks at the next meeting."""
        self._checksum = zlib.crc32(data if isinstance(data, bytes) else _bytes_of(data), self._checksum)

    def meet(self, alike: str = "", flag: bool = False) -> bool:
        """`alike` names what was noted. Gives whether any rank set the flag."""
        with self.talking(alike, flag) as flagged:
            return flagged

    @contextmanager
    def talking(self, alike: str = "", flag: bool = False) -> Iterator[bool]:
        """A meeting, and then the only place where `comm` may be used. Allocate before it."""
        yield self._meet(alike, flag, None)
        self._is_talking = False

    def _meet(self, alike: str, flag: bool, own: BaseException | None) -> bool:
        assert self._call is not None
        self._is_talking = True
        call, checksum, self._checksum = zlib.crc32(self._call.encode()), self._checksum, 0
        failed = 0 if own is None else self.size - self.rank
        words, error = self._roll.highest(failed, flag, call, -call, checksum, -checksum), None
        if words is None:
            hint = "every rank makes this call, and before MPI.Finalize; look for one that skips it or exits"
            error = own or refusal("ranks_disagree", f"a rank has ended without calling {self._call}", hint=hint)
        elif words[0]:
            error = self._error_of(self.size - words[0], own)
        elif words[2] != -words[3]:
            calls = self.comm.allgather(self._call)
            other = next(rank for rank, name in enumerate(calls) if name != calls[0])
            message = f"rank 0 called {calls[0]}, and rank {other} called {calls[other]}"
            error = refusal("ranks_disagree", message, hint="make the same calls in the same order on every rank")
        elif words[4] != -words[5]:
            error = refusal("ranks_disagree", f"the ranks were not given the same {alike}")
        if error is not None:
            self._shared, self._is_talking = error, False
            raise error
        return words is not None and bool(words[1])

    def _error_of(self, rank: int, own: BaseException | None) -> BaseException:
        """The same type on every rank, so that they all take the same `except`."""
        report = self.comm.bcast(Report.of(own, rank) if own is not None and rank == self.rank else None, rank)
        error = report.exception(own)
        return report.stand_in(own) if self.any(error is None) else error

    def any(self, flag: bool) -> bool:
        """For use while talking."""
        self._verdict[0] = flag
        self.comm.Allreduce(self.mpi.IN_PLACE, self._verdict, self.mpi.MAX)
        return bool(self._verdict[0])

    def abort(self) -> None:
        _abort(self.comm)

    def _step(self) -> AbstractContextManager[object]:
        """Around one collective, which needs a meeting unless the ranks are talking already."""
        return nullcontext() if self._is_talking else self.talking()

    def swap_counts(self, counts: np.ndarray) -> np.ndarray:
        with self._step():
            self.comm.Alltoall(np.ascontiguousarray(counts, _WORD), theirs := np.zeros(self.size, _WORD))
        return theirs

    def deal(
        self, rows: np.ndarray, counts: np.ndarray, theirs: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sends so many rows to each rank in turn. Gives those that arrive, and how many are from each.

        That takes a collective, unless every rank knows it already.
        """
        rows, counts = np.ascontiguousarray(rows), np.asarray(counts, _WORD)
        theirs = self.swap_counts(counts) if theirs is None else theirs
        if self.size == 1:
            return rows, counts
        arrived = np.empty((theirs.sum(), *rows.shape[1:]), rows.dtype)
        with self._row_of(rows) as row, self._step():
            requests = []
            for post, array, each in ((self.comm.Irecv, arrived, theirs), (self.comm.Isend, rows, counts)):
                ends = np.cumsum(each)
                for peer in np.flatnonzero(each).tolist():
                    piece = array[ends[peer] - each[peer] : ends[peer]]
                    requests.append(post([_bytes_of(piece), len(piece), row], peer, _DEALT))
            self.mpi.Request.Waitall(requests)
        return arrived, theirs

    def joined(self, rows: np.ndarray) -> np.ndarray:
        """Every rank's rows in turn."""
        rows, counts = np.ascontiguousarray(rows), np.zeros(self.size, _WORD)
        with self._step():
            self.comm.Allgather(np.array([len(rows)], _WORD), counts)
        whole = np.zeros((counts.sum(), *rows.shape[1:]), rows.dtype)
        with self._row_of(rows) as row, self._step():
            self.comm.Allgatherv([_bytes_of(rows), len(rows), row], [_bytes_of(whole), counts.tolist(), row])
        return whole

    @contextmanager
    def _row_of(self, rows: np.ndarray) -> Iterator[Any]:
        row = self.mpi.BYTE.Create_contiguous(rows.itemsize * math.prod(rows.shape[1:])).Commit()
        try:
            yield row
        finally:
            row.Free()

    def swap(self, outgoing: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Sends a row of integers to each rank, and gives the row from each."""
        words, counts = self.deal(np.concatenate(outgoing, dtype=_WORD), np.array([len(row) for row in outgoing]))
        return np.split(words, np.cumsum(counts)[:-1])

    def each(self, own: Any, alike: str) -> Iterator[Any]:
        """Every rank's object in turn."""
        pickled = pickle.dumps(own, pickle.HIGHEST_PROTOCOL)
        with self.talking(alike):
            lengths = self.comm.allgather(-(-len(pickled) // _WORD.itemsize))
        words = np.zeros(max(lengths), _WORD)
        for rank, length in enumerate(lengths):
            if rank == self.rank:
                words.data.cast("B")[: len(pickled)] = pickled
            with self.talking():
                self.comm.Bcast(words[:length], rank)
            yield own if rank == self.rank else pickle.loads(words.data)

    @contextmanager
    def firsts_first(self, work: bytes) -> Iterator[None]:
        """Of the ranks on a machine that have the same work, the first does it before the others."""
        own = self.mpi.Get_processor_name(), zlib.crc32(work)
        with self.talking():
            is_first = self.comm.allgather(own).index(own) == self.rank
        if not is_first:
            self.meet()
        yield
        if is_first:
            self.meet()

    def seat(self) -> tuple[int, int]:
        """The rank's number on its machine, and its share of its CPUs, where several ranks may run on the same ones."""
        cpus = sorted(allowed_cpus())
        with self.talking():
            machine = self.comm.Split_type(self.mpi.COMM_TYPE_SHARED)
            number, sharing = machine.rank, machine.allgather(cpus).count(cpus)
            machine.Free()
        return number, max(1, min(default_threads(), len(cpus) // sharing))


def _bytes_of(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _leave(mpi: Any, comm: Any, roll: RollCall, process: int) -> None:
    if process == os.getpid() and not mpi.Is_finalized():
        roll.leave()
        comm.free()
