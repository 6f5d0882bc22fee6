"""One rank raises, or does something else than the others. All must get the error, and be able to go on."""

import contextlib
import inspect
import linecache
import sys
import threading
import types
from pathlib import Path

import numpy as np
from harness import COMM, RANK, RANKS, case, refused

import localmath as lm
from localmath.runtime.ranks import team

cells, one, table = lm.Space(12), lm.Space(1), lm.Space(2000)
u, total = lm.Field(cells, np.int32, name="u"), lm.Field(one, np.int32, name="total")
limits = lm.Field(table, np.int32, name="limits")
ODD = RANK == 1


@lm.law(lm.periodic(cells))
def turn(i, *, by: np.int32):
    assert u[i] + by <= limits[7]
    u[i] = u[i + 1] + by
    total[0] += by


BINDINGS = {u: lm.allocate(0), total: lm.allocate(0), limits: lm.allocate(1000)}


def prepare(**options):
    return lm.prepare(turn, BINDINGS, comm=COMM, partition={table: "whole"}, **options)


prepared = prepare(latch=True)


@contextlib.contextmanager
def raised(kind, *words):
    try:
        yield
    except kind as error:
        assert all(word in str(error) for word in words), str(error)
    else:
        raise AssertionError(f"{kind} was not raised")


def still_works():
    prepared.set(u, np.arange(12))
    prepared.run(by=2)
    assert prepared.numpy(u).tolist() == [*range(3, 14), 2]


class Raising:
    def __init__(self, error):
        self.error = error

    def __array__(self, dtype=None, copy=None):
        raise self.error


class TwoArguments(Exception):
    def __init__(self, file, reason):
        super().__init__(f"{file} {reason}")


class Prefixed(Exception):
    def __init__(self, file):
        super().__init__(f"cannot read {file}")


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@case
def any_exception_reaches_every_rank():
    for error in (MemoryError("planted"), KeyboardInterrupt("planted"), SystemExit("planted"), OSError(5, "planted")):
        with raised(type(error), "planted"):
            prepared.set(u, Raising(error) if ODD else 0)
    with raised(Unprintable):
        prepared.set(u, Raising(Unprintable()) if ODD else 0)
    still_works()


@case
def an_exception_that_cannot_be_copied_becomes_the_same_error_on_all():
    if ODD:  # a class that the others cannot import
        sys.modules["odd"] = types.ModuleType("odd")
        exec("class Private(Exception): pass", vars(sys.modules["odd"]))
    private = sys.modules["odd"].Private("planted") if ODD else None
    for error in (RuntimeError("planted", threading.Lock()), TwoArguments("planted", 1), Prefixed("planted"), private):
        with refused("rank_failed", "rank 1 raised", "planted"):
            try:
                prepared.set(u, Raising(error) if ODD else 0)
            except lm.LocalMathError as shared:
                assert shared.__cause__ is error if ODD else "in __array__" in shared.__notes__[0]
                raise
    still_works()


@case
def bad_arguments_on_one_rank_are_refused_on_all():
    for options in ({"thread": 2}, {"threads": 0}, {"backend": "gpu"}, {"tuning": 1}, {"latch": "yes"}):
        with refused("option"):
            prepare(**options if ODD else {})
    bound = lm.bind(turn, BINDINGS)
    for law, bindings in ((lm.plan(bound), None), (bound, BINDINGS), (None, None)):
        with refused("option"):
            lm.prepare(*((law, bindings) if ODD else (bound,)), comm=COMM)
    with refused("storage", "no storage"):
        prepared.numpy("v" if ODD else u)
    with raised(TypeError, "locally"):
        prepared.numpy(u, **{"locally": True} if ODD else {})
    with raised(TypeError, "value"):
        prepared.set(u, *[] if ODD else [0])
    with raised(TypeError, "positional"):
        prepared.run(*[1] * ODD, by=1)
    if ODD:
        with raised(lm.LocalMathError, "no storage"):
            prepared.numpy("v", local=True)
        assert prepared.numpy(total) == prepared[total] and lm.inspect(prepared)["ranks"]["rank"] == 1
    still_works()


@case
def ranks_that_make_different_calls_are_told_which():
    other = prepare(tuning=dict([("depth", 1), ("grain", 9)][:: -1 if ODD else 1]), threads=1)
    calls = {
        "`run` of plan": lambda: other.run(by=1),
        "`numpy` of plan": lambda: prepared.numpy(u),
        "`set` of plan": lambda: prepared.set(u, 0),
        "`prepare`": prepare,
    }
    for name, call in calls.items():
        with raised(lm.LocalMathError, "rank 0 called `run` of plan 1", f"rank 1 called {name}"):
            call() if ODD else prepared.run(by=1)
    if ODD:
        del other
    still_works()


@case
def a_reset_or_a_wait_that_one_rank_skips_is_refused():
    with refused("assertion"):
        prepared.run(by=5000)
    if not ODD:
        prepared.reset()
    with refused("ranks_disagree", "resets"):
        prepared.run(by=1)
    prepared.reset()
    receipt = prepared.execute(by=1)
    if not ODD:
        receipt.wait()
    with refused("lease"):
        prepared.run(by=1)
    prepared.wait()
    still_works()


@case
def a_large_whole_field_that_one_rank_edits_is_refused():
    if ODD:
        prepared[limits][7] = 999
    with refused("ranks_disagree", "values of a field"):
        prepared.run(by=1)
    prepared.set(limits, 1000)
    still_works()


def lines_of(call, failing_at=None):
    """The lines of the ranks' runtime that a call reaches while it is not communicating. One of them can fail."""
    ranks, lines, folder = team.team_of(COMM), {}, str(Path(team.__file__).parent)
    names = "call", "together", "meet", "talking", "_meet"
    protocol = {inspect.unwrap(getattr(team.Team, name)).__code__ for name in names}

    def on_line(frame, event, argument):
        # Python comes back to a `with` line to leave the block. Only a trace function could raise there.
        is_leaving = "with team.call(" in linecache.getline(frame.f_code.co_filename, frame.f_lineno)
        if event == "line" and ranks._call and not ranks._is_talking and not is_leaving:
            lines[line := (frame.f_code.co_filename, frame.f_lineno)] = None
            if line == failing_at:
                raise MemoryError(f"planted at {line}")
        return on_line

    def on_call(frame, event, argument):
        is_ours = frame.f_code.co_filename.startswith(folder) and frame.f_code not in protocol
        return on_line if is_ours and frame.f_code.co_name != "call" else None

    sys.settrace(on_call)
    try:
        call()
    finally:
        sys.settrace(None)
    return list(lines)


@case
def a_failure_at_any_line_between_two_messages_reaches_every_rank():
    """With the argument `every_line` it tries them all, and otherwise a sample of those in `prepare`."""
    sample = 1 if "every_line" in sys.argv else 12
    calls = [(prepare, sample), (lambda: prepared.run(by=0), 1), (lambda: prepared.set(u, 1), 1)]
    for call, step in [*calls, (lambda: prepared.numpy(u), 1), (lambda: prepared.set(total, 1), 1)]:
        lines = COMM.bcast(lines_of(call), 1)[::step]
        assert len(lines) > 5
        for line in lines:
            with raised(MemoryError, "planted"):
                lines_of(call, line) if ODD else call()
    still_works()


@case
def plans_use_up_no_communicators_and_outlive_the_callers():
    own = COMM.Dup()
    first = lm.prepare(turn, BINDINGS, comm=own, partition={table: "whole"})
    assert first._team is team.team_of(own) is not prepared._team
    own.Free()
    first.run(by=1)
    assert first.numpy(u).tolist() == [1] * 12


if RANK == RANKS - 1:
    sys.exit()
for _ in range(2):
    with raised(lm.LocalMathError, "a rank has ended without calling `numpy` of plan 1"):
        prepared.numpy(u)
