"""The catalogue of errors, kept as one TOML file per area in `catalogue/`."""

import functools
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Entry:
    """One kind of error. `failing` and `repaired` are whole programs in `language`: python, mlir or console."""

    key: str
    code: str
    contract: str
    title: str
    explanation: str
    hint: str
    failing: str
    repaired: str
    language: str = "python"


@functools.cache
def catalogue() -> dict[str, Entry]:
    """Every entry by its key, in the order of the codes. An entry's contract is its key unless it names another."""
    import tomllib  # only a failure pays for it

    entries = [
        Entry(**{"key": key, "contract": key, **fields})
        for path in (Path(__file__).parent / "catalogue").glob("*.toml")
        for key, fields in tomllib.loads(path.read_text(encoding="utf-8")).items()
    ]
    return {entry.key: entry for entry in sorted(entries, key=lambda entry: entry.code)}
