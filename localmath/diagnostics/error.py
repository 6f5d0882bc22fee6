"""The one error type."""

import contextlib
import re
from typing import Any

from localmath.diagnostics.codes import catalogue
from localmath.diagnostics.origin import SourceOrigin
from localmath.diagnostics.render import render

_PLACEHOLDER = re.compile(r"\{(item|actual)(?::(\D{0,4}\d{0,3}[,_]?(?:\.\d{1,3})?[a-zA-Z%]?))?\}")


class LocalMathError(Exception):
    """A refusal or a failed stage. `key` names its entry in the catalogue, which gives the code and a default hint."""

    others: tuple["LocalMathError", ...] = ()
    """The independent errors that were found along with this one."""

    def __init__(
        self,
        key: str,
        message: str,
        *,
        origin: SourceOrigin | None = None,
        item: int | None = None,
        expected: object = None,
        actual: object = None,
        hint: str | None = None,
    ) -> None:
        super().__init__(key, message)
        entry = catalogue()[key]
        self.key, self.code, self.contract = key, entry.code, entry.contract
        self._message, self.origin, self.item = message, origin, item
        self.expected: Any = expected
        self.actual: Any = actual
        self.hint = hint or entry.hint

    @property
    def message(self) -> str:
        """An assertion's may name its `{item}` and its `{actual}` number, with a format."""

        def filled(found: re.Match[str]) -> str:
            with contextlib.suppress(ValueError):
                if (number := getattr(self, found[1])) is not None:
                    return format(number, found[2] or "")
            return found[0]

        return _PLACEHOLDER.sub(filled, self._message) if self.contract == "assertion" else self._message

    @message.setter
    def message(self, text: str) -> None:
        self._message = text

    @property
    def summary(self) -> str:
        """All but the origin, on one line."""
        facts = (f"{name}: {value}" for name, value in self._facts().items() if value is not None)
        return "; ".join([f"{self.code} [{self.contract}] {self.message}", *facts])

    def __str__(self) -> str:
        return render(f"{self.code} [{self.contract}] {self.message}", self.origin, self._facts())

    def _facts(self) -> dict[str, object]:
        return {"item": self.item, "expected": self.expected, "actual": self.actual, "hint": self.hint}
