"""A launch list as graphs to replay, and host loops around the repeats that are too long for one graph."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from localmath.backends.cuda.primitives import Step
from localmath.runtime.cuda.drivers import Driver, Launch, Replay

ROUNDS_AT_ONCE = 32
LAUNCHES_AT_ONCE = 1024
_WATCHED_LAUNCHES = 64
"""In a batch that may be the last. They outlast the host's look at the batch before, and cost little if idle."""
UNWATCHED_ROUNDS = 1024
"""Up to here a repeat of known length is queued without a look at the device. A longer one must be open to Ctrl-C."""


@dataclass(frozen=True)
class Loop:
    """Up to `batches` times the `body`, which is one or several rounds. Those after a repeat's end do nothing.

    Unless `lead` is None the host looks at the `word` after each batch, once it has queued that many more. With one
    more, the device does not wait for the host. A `whole` loop is part of one stage, which Ctrl-C must not leave half
    published.
    """

    word: int
    batches: int | None
    lead: int | None
    whole: bool
    body: list[Part]


Part = Replay | Loop
Resolve = Callable[[Step], Launch | Replay]
"""Gives a kernel's launch, or what the host does for a rank's call."""


def schedule(steps: Sequence[Step], resolve: Resolve, driver: Driver) -> list[Part]:
    return _as_graphs(_unrolled(steps, resolve, driver)[0], driver)


def _unrolled(steps: Sequence[Step], resolve: Resolve, driver: Driver) -> tuple[list[Any], int]:
    """Launches and loops, and the rounds of the deepest nest among them."""
    pieces: list[Launch | Part] = []
    deepest = 1
    for step in steps:
        if "kernel" in step or "call" in step:
            pieces.append(resolve(step))
        elif "repeat" in step:
            body, inner = _unrolled(step["steps"], resolve, driver)
            pieces += _repeated(step, body, inner, driver)
            deepest = max(deepest, inner * (step["bound"] or 1))
    return pieces, deepest


def _repeated(step: Step, body: list[Any], inner: int, driver: Driver) -> list[Any]:
    word, bound = step["repeat"], step["bound"]
    flat = not any(isinstance(piece, Loop) for piece in body)
    may_end = bound is None or step["early"]
    rounds = max(1, min(ROUNDS_AT_ONCE // inner, LAUNCHES_AT_ONCE // max(len(body), 1))) if flat else 1
    if bound is not None and bound <= rounds:
        return body * bound
    rounds = min(rounds, -(-_WATCHED_LAUNCHES // max(len(body), 1))) if may_end else rounds
    lead = int(flat and not step["whole"]) if may_end or bound * inner > UNWATCHED_ROUNDS else None
    if bound is None:
        return [Loop(word, None, lead, step["whole"], _as_graphs(body * rounds, driver))]
    batches = Loop(word, bound // rounds, lead, step["whole"], _as_graphs(body * rounds, driver))
    return [batches, *body * (bound % rounds)]


def _as_graphs(pieces: Sequence[Launch | Part], driver: Driver) -> list[Part]:
    parts: list[Part] = []
    launches: list[Launch] = []
    for piece in (*pieces, None):
        if isinstance(piece, Launch):
            launches.append(piece)
            continue
        parts += [driver.graph(launches)] if len(launches) > 1 else map(driver.launcher, launches)
        parts += [piece] if piece else []
        launches = []
    return parts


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
