"""A world on a backend. Advancing it brings back a status and the statistics, and nothing else."""

import itertools
from typing import Any

import numpy as np

import localmath as lm

from .census import REMEMBERED, Statistics, census_law
from .faults import INTERRUPTED, Fault, checking_law, fault_behind
from .footprints import REPRESENTATIONS
from .model import Hooks, Model
from .probes import hook_texts
from .state import Arrays, State, declare, layout, mismatch
from .step import step_law


def world_law(state: State, hooks: Hooks, footprints: str) -> lm.Law:
    """Checks the state that it is given, takes `steps` checked steps, and counts."""
    check, step = checking_law(state), step_law(state, REPRESENTATIONS[footprints](state), hooks)
    steps = lm.repeat(lm.sequence(step, check), lm.Parameter("steps", np.int32, bounds=(0, 2**31 - 1)))
    return lm.sequence(check, steps, census_law(state, lm.Field(state.one, Statistics, name="statistics")))


def zeroed(law: lm.Law) -> dict[Any, Any]:
    """Storage, owned by the plan, for all that the law uses."""
    fields = {field: lm.allocate(0) for field in law.descriptors.values() if isinstance(field, lm.Field)}
    return fields | {each: lm.allocate() for each in law.descriptors.values() if isinstance(each, lm.Collection)}


class World:
    """`options` go to `lm.prepare`. Neither `backend`, `threads` nor `footprints` changes a bit."""

    def __init__(
        self, model: Model, arrays: Arrays, hooks: Hooks | None = None, footprints: str = "stored", **options: Any
    ) -> None:
        if footprints not in REPRESENTATIONS:
            raise ValueError(f"footprints must be one of {', '.join(REPRESENTATIONS)}, not {footprints!r}")
        self.model, self.hooks = model, hooks or Hooks()
        state = declare(model)
        self.fields = {name: getattr(state, name) for name in layout(model)}  # a hook may leave one unused by the law
        self.law = world_law(state, self.hooks, footprints)
        self.hook_texts = hook_texts(model, self.hooks)  # now, since what a hook captures may change before a save
        bindings = zeroed(self.law) | {field: lm.allocate(0) for field in self.fields.values()}
        self.prepared = lm.prepare(self.law, bindings, latch=True, **{"lease_capacity": REMEMBERED} | options)
        self.fault: Fault | None = None
        self.history: list[Statistics] = []
        """After each batch that was queued since the last restart, as far as they have been settled."""
        self._queued: list[lm.Receipt] = []
        self.restart(arrays)

    def restart(self, arrays: Arrays) -> None:
        """Replaces the whole state, without compiling. Only this clears a fault."""
        if problem := mismatch(self.model, arrays):
            raise ValueError(problem)
        self.settle()
        self.fault, self.history = Fault(INTERRUPTED), []  # until the state is whole again
        self.prepared.reset()
        for name, array in arrays.items():
            self.prepared.set(self.fields[name], array)
        self.fault = None

    def advance(self, steps: int = 1) -> Statistics:
        self.settle()
        if self.fault:
            raise self.fault
        try:
            self.prepared.run(steps=steps)
        except lm.LocalMathError as error:
            self.fault = fault_behind(error)
            if self.fault is None:
                raise
            raise self.fault from error
        except BaseException:  # Ctrl-C, or whatever another signal's handler raises
            self.fault = Fault(INTERRUPTED)
            raise
        return Statistics(*self.prepared.numpy("statistics")[0])

    def queue(self, steps: int, every: int = 0) -> None:
        """Starts the steps behind those already queued, and returns. `history` gets a row after each batch of `every`.

        Without `every` they are one batch. The host waits only when `REMEMBERED` batches are outstanding.
        """
        if not all(isinstance(count, int | np.integer) and count >= 0 for count in (steps, every)):
            raise ValueError(f"steps and every must be integers from 0, not {steps!r} and {every!r}")
        whole, rest = divmod(steps, every) if every and steps else (0, steps)
        for batch in itertools.chain(itertools.repeat(every, whole), [rest] if rest or not whole else []):
            if len(self._queued) == REMEMBERED or not self.prepared.submission_capacity:
                self.settle()
            if self.fault:
                raise self.fault
            try:  # an interruption sets no latch, so each batch depends on the last
                self._queued.append(self.prepared.execute(*self._queued[-1:], steps=batch))
            except lm.LocalMathError:
                raise
            except BaseException:
                self.fault = Fault(INTERRUPTED)
                raise

    def wait(self) -> Statistics:
        """For all that is queued. Gives the statistics after it, or raises its fault."""
        is_idle = not self._queued
        self.settle()
        return self.advance(0) if is_idle or self.fault else self.history[-1]

    def settle(self) -> None:
        """`wait`, but a fault is only kept in `fault`. The batches before it still reach `history`."""
        if not self._queued:
            return
        try:
            errors = [receipt.settle() for receipt in self._queued]
        except BaseException:
            self.fault = self.fault or Fault(INTERRUPTED)
            raise
        done = errors.count(None)
        recent, end = self.prepared.numpy("recent"), self.prepared.numpy("censuses")[0]
        rows = [Statistics(*row) for row in recent[np.arange(end - done, end) % REMEMBERED]]
        if done < len(errors) and not self.fault:
            error = errors[done]
            reason = f"{error.contract}: {error.message}"
            self.fault = fault_behind(error) or Fault(INTERRUPTED if error.contract == "stopped" else reason)
            self.fault.__cause__ = error
        self._queued = []
        self.history += rows

    def arrays(self, *names: str) -> Arrays:
        """Host copies of the named fields, or of the whole state, after all that is queued."""
        self.settle()
        return {name: self.prepared.numpy(self.fields[name]) for name in names or self.fields}
