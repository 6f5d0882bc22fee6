"""A place in a user's source."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class SourceOrigin:
    """A line of a user's file. `column` counts from 1 (0: unknown); `caller` is the call that led here."""

    file: str
    line: int
    label: str | None = None
    column: int = 0
    caller: SourceOrigin | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" + (f":{self.column}" if self.column else "")
        return f"{place}, in {self.label}" if self.label else place
