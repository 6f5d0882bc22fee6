"""Receipts: waiting for executions, and depending on them."""

from __future__ import annotations

from collections.abc import Iterable

from localmath.diagnostics import LocalMathError
from localmath.frontend import Law
from localmath.frontend.descriptors.base import Displayed
from localmath.frontend.errors import brief, refusal
from localmath.runtime.background import Leases
from localmath.runtime.engine import Outcome, Ticket

_REASONS = {
    "dependency": "a dependency failed, so this execution published nothing",
    "latched": "an earlier execution failed and the plan is latched, so this one changed nothing",
}


class Receipt(Displayed):
    """One execution. It holds one of its plan's leases until it is waited for."""

    def __init__(self, law: Law, number: int, ticket: Ticket, leases: Leases) -> None:
        self.law, self.number, self.ticket, self._leases = law, number, ticket, leases
        leases[ticket] = None

    def wait(self) -> None:
        """Block until the execution has ended, and raise its failure if it has one."""
        waitall(self)

    @property
    def succeeded(self) -> Success:
        """A value for a bool parameter of a later execution. Passing it on makes no host wait for a GPU."""
        return Success(self.ticket)

    @property
    def state(self) -> str:
        """It is "pending" until it is waited for, and then "succeeded" or "failed"."""
        return "pending" if self.ticket in self._leases else "succeeded" if self.succeeded else "failed"

    def settle(self) -> LocalMathError | None:
        """Wait, and give the failure instead of raising it."""
        return settle(self.ticket, self._leases)

    def __repr__(self) -> str:
        return f"Receipt({self.law!r}, execution {self.number}, {self.state})"


class Success:
    """Whether an execution succeeded. `bool` of it waits for that execution, but keeps its lease."""

    def __init__(self, ticket: Ticket) -> None:
        self.ticket = ticket

    def __bool__(self) -> bool:
        return self.ticket.wait() == "done"


def waitall(*receipts: Receipt) -> None:
    """Settle every receipt, and then raise the first failure in the order of the arguments."""
    require_receipts(receipts)
    raise_first([receipt.settle() for receipt in receipts])


def require_receipts(receipts: Iterable[object]) -> None:
    for receipt in receipts:
        if not isinstance(receipt, Receipt):
            hint = "pass what `prepared.execute()` returned, one argument for each; parameters are keywords"
            raise refusal("dependency", "this is not a receipt", actual=brief(receipt), hint=hint)


def settle(ticket: Ticket, leases: Leases) -> LocalMathError | None:
    outcome = ticket.wait()
    leases.pop(ticket, None)
    return error_of(outcome)


def error_of(outcome: Outcome) -> LocalMathError | None:
    if isinstance(outcome, LocalMathError):
        return outcome
    return None if outcome == "done" else refusal(outcome, _REASONS[outcome])


def raise_first(errors: Iterable[LocalMathError | None]) -> None:
    for error in errors:
        if error is not None:
            raise error.with_traceback(None)
