"""The `schedule` dictionary of a stage, a port or a repeat."""

from typing import Any

from xdsl.ir import Operation

from localmath.dialects.facts import fact, set_fact


def note(op: Operation, **decisions: object) -> None:
    set_fact(op, "schedule", fact(op, "schedule", {}) | decisions)


def decided(op: Operation, name: str, default: Any = None) -> Any:
    return fact(op, "schedule", {}).get(name, default)
