"""What a plan has found of a mutable relation's tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from localmath.dialects.manifest import UNSEEN, Manifest


class Checks(NamedTuple):
    """The generation that was last looked at, whether it failed, the last one that passed, and how many have."""

    seen: int | None = None
    has_failed: bool = False
    passed: int | None = None
    passes: int = 0


@dataclass(frozen=True)
class Validation:
    """`status` is that of the present `generation`. `validated` is the last one that passed, and `count` have."""

    status: Literal["unchecked", "valid", "invalid"]
    generation: int
    validated: int | None
    count: int

    @staticmethod
    def of(checks: Checks, generation: int) -> Validation:
        if checks.seen != generation:
            return Validation("unchecked", generation, checks.passed, checks.passes)
        return Validation("invalid" if checks.has_failed else "valid", generation, checks.passed, checks.passes)


def checks_in(manifest: Manifest, status: Sequence[int] | Mapping[int, int], relation: str) -> Checks:
    if relation not in manifest.validations:
        return Checks()
    seen, stale, passed, passes = (int(status[word]) % 2**64 for word in manifest.validations[relation])
    return Checks(None if stale == UNSEEN else seen, bool(stale), passed if passes else None, passes)
