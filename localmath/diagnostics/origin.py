"""A place in a user's source."""

from __future__ import annotations

import sys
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
        place = f"{_shown(self.file)}:{self.line}" + (f":{self.column}" if self.column else "")
        return f"{place}, in {self.label}" if self.label else place


def _shown(file: str) -> str:
    """A notebook's cell goes by its prompt, such as `Cell In[3]`, rather than by the name of a temporary file."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    cell = shell and getattr(shell.compile, "format_code_name", lambda file: None)(file)
    return " ".join(cell) if cell else file
