"""Reads and validates the tables of a stored relation. Each becomes a list of rows, cut after the last present lane."""

from collections.abc import Iterator, Mapping

import numpy as np

from localmath.diagnostics import LocalMathError
from localmath.dialects import law

Rows = list[list[int]]


def trimmed(lanes: list[int]) -> list[int]:
    while lanes and lanes[-1] == law.ABSENT:
        lanes.pop()
    return lanes


def read_rows(relation: law.Relation, tables: Mapping[str, np.ndarray], slot: int) -> Rows:
    """One row per item of the domain, or per cell of a ghost relation's padded box."""
    if relation.ghosts is not None:
        rows, space = iter(tables["endpoints"].reshape(-1, 1).tolist()), relation.ghosts
    else:
        read = _packed_rows if isinstance(relation, law.PackedOp) else _fixed_rows
        rows, space = read(relation, tables, slot), relation.codomain
    valid, size = [], space.size
    for item, lanes in enumerate(rows):
        for endpoint in lanes:
            if not law.ABSENT <= endpoint < size:
                raise _bad_row(relation, item, "an endpoint outside its space", f"-1 <= endpoint < {size}", endpoint)
        valid.append(trimmed(lanes))
    return valid


def _fixed_rows(relation: law.Relation, tables: Mapping[str, np.ndarray], slot: int) -> Iterator[list[int]]:
    degree = relation.degree
    counts = tables["counts"].reshape(-1).tolist() if "counts" in tables else None
    for item, lanes in enumerate(tables["endpoints"].reshape(-1, degree).tolist()):
        count = degree if counts is None else counts[item]
        if not 0 <= count <= degree:
            raise _bad_row(relation, item, "a count outside its degree", f"0 <= count <= {degree}", count)
        yield lanes[:count]


def _packed_rows(relation: law.Relation, tables: Mapping[str, np.ndarray], slot: int) -> Iterator[list[int]]:
    bank, size = tables["endpoints"].reshape(-1, relation.degree), relation.domain.size
    first = int(tables["offsets"][slot]) if "offsets" in tables else 0
    count = int(tables["counts"][slot]) if "counts" in tables else size
    for item in range(size):
        row = first + item
        if count < 0:
            raise _bad_row(relation, item, "a negative count", "at least 0", count)
        if item < count and not 0 <= row < len(bank):
            raise _bad_row(relation, item, "a row outside its bank", f"0 <= row < {len(bank)}", row)
        live = item < count and ("active" not in tables or tables["active"][row])
        yield bank[row].tolist() if live else []


def _bad_row(relation: law.Relation, item: int, what: str, expected: str, actual: int) -> LocalMathError:
    message = f"the table of '{relation.label.data}' has {what}"
    return LocalMathError("bad_table", message, item=item, expected=expected, actual=actual)
