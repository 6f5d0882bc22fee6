"""A launch list as graphs to replay. A repeat that is too long to spell out loops in its graph, or else on the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from localmath.backends.cuda.primitives import Step
from localmath.runtime.cuda.drivers import Driver, Launch, Replay, While

ROUNDS_AT_ONCE = 32
LAUNCHES_AT_ONCE = 1024
_WATCHED_LAUNCHES = 64
"""In a batch that may be the last. They outlast the host's look at the batch before, and cost little if idle."""
_LOOPED_LAUNCHES = 16
"""The same, where they share only the cost of the device's own look."""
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
    body: list[Any]


Part = Replay | Loop
Resolve = Callable[[Step], Launch | Replay]
"""Gives a kernel's launch, or what the host does for a rank's call."""


Condition = Callable[[Loop], tuple[Launch, Launch]]
"""Gives the launches that decide on the device whether a loop's first batch runs, and whether each later one does."""


class Scheduler:
    def __init__(self, driver: Driver, resolve: Resolve, condition: Condition | None) -> None:
        self.driver, self.resolve, self.condition = driver, resolve, condition

    def parts(self, steps: Sequence[Step]) -> list[Part]:
        return self._as_graphs(self._unrolled(steps)[0])

    def _unrolled(self, steps: Sequence[Step]) -> tuple[list[Any], int]:
        """Launches and loops, and the rounds of the deepest nest among them."""
        pieces: list[Launch | Part] = []
        deepest = 1
        for step in steps:
            if "kernel" in step or "call" in step:
                pieces.append(self.resolve(step))
            elif "repeat" in step:
                body, inner = self._unrolled(step["steps"])
                pieces += self._repeated(step, body, inner)
                deepest = max(deepest, inner * (step["bound"] or 1))
        return pieces, deepest

    def _repeated(self, step: Step, body: list[Any], inner: int) -> list[Any]:
        word, bound, launches = step["repeat"], step["bound"], max(len(body), 1)
        flat = not any(isinstance(piece, Loop) for piece in body)
        may_end = bound is None or step["early"]
        rounds = max(1, min(ROUNDS_AT_ONCE // inner, LAUNCHES_AT_ONCE // launches)) if flat else 1
        if bound is not None and bound <= rounds:
            return body * bound
        if may_end:
            rounds = min(rounds, -(-(_LOOPED_LAUNCHES if self._can_loop(body) else _WATCHED_LAUNCHES) // launches))
        lead = int(flat and not step["whole"]) if may_end or bound * inner > UNWATCHED_ROUNDS else None
        batches = Loop(word, bound and bound // rounds, lead, step["whole"], body * rounds)
        return [batches, *body * ((bound or 0) % rounds)]

    def _can_loop(self, pieces: Sequence[Any]) -> bool:
        """Whether the device can repeat them by itself."""
        return self.condition is not None and all(
            isinstance(piece, Launch) or (isinstance(piece, Loop) and self._can_loop(piece.body)) for piece in pieces
        )

    def _node(self, piece: Launch | Loop) -> Launch | While:
        if isinstance(piece, Launch):
            return piece
        assert self.condition is not None
        return While(*self.condition(piece), [*map(self._node, piece.body)])

    def _as_graphs(self, pieces: Sequence[Any]) -> list[Part]:
        parts: list[Part] = []
        nodes: list[Launch | While] = []
        for piece in (*pieces, None):
            if isinstance(piece, Launch) or (
                isinstance(piece, Loop) and _is_watched(piece) and self._can_loop([piece])
            ):
                nodes.append(self._node(piece))
                continue
            if len(nodes) == 1 and isinstance(nodes[0], Launch):
                parts.append(self.driver.launcher(nodes[0]))
            elif nodes:
                parts.append(self.driver.graph(nodes))
            if piece is not None:
                parts.append(replace(piece, body=self._as_graphs(piece.body)) if isinstance(piece, Loop) else piece)
            nodes = []
        return parts


def _is_watched(piece: object) -> bool:
    """Whether the host, if it ran this loop, would wait for the device."""
    return isinstance(piece, Loop) and (piece.lead is not None or any(map(_is_watched, piece.body)))
