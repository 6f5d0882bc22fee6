"""Sorting a call's keywords into storage, parameters and extents."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from localmath.diagnostics import LocalMathError
from localmath.dialects import law as ops
from localmath.dialects.levels import is_scheduled
from localmath.frontend import Collection, Descriptor, Field, Law
from localmath.frontend.errors import brief, refusal
from localmath.runtime.binding.kinds import Allocation, MutableRelationStorage, Temporary
from localmath.runtime.engine import Ticket, Values
from localmath.runtime.memory.borrow import is_array
from localmath.runtime.parameters import Rule, Signature


class Keywords:
    """What a law takes. It is read from the IR once."""

    def __init__(self, law: Law) -> None:
        module = law.interface
        self._signature = Signature(module)
        declared = [(name, op) for name, op in ops.declarations(module).items() if name != ops.PRINTED]
        scratch = {name for name, op in declared if "scratch" in op.attributes}
        stored = (name for name, op in declared if ops.has_storage(op) and name not in scratch)
        self._storage = {name: law.descriptors[name] for name in stored}
        self._extents = [name for name in law.extents if name not in self._storage | self._signature.rules]
        self._used = [name for name in ops.used_storage(module) if name not in scratch]
        self._written = ops.written_storage(module) - scratch
        self._has_passes = bool(law.options.get("passes"))
        self.is_settled = law.is_lowered or is_scheduled(law.module)
        """Whether its text has settled the layouts, so that a call can only prepare it and run it."""

    def sort(self, positional: tuple[Any, ...], given: Mapping[str, Any]) -> tuple[dict[str, Any], Values, Any]:
        """The bindings, the parameters' values and the extents."""
        names = [*self._storage, *self._signature.rules]
        if positional:
            hint = f"give each by name, as in `law({', '.join(f'{name}=...' for name in names[:8])})`"
            raise refusal("keyword", "a law takes no positional argument", actual=brief(positional[0]), hint=hint)
        for name in given:
            if name not in names and name not in self._extents:
                import difflib

                close = difflib.get_close_matches(name, names, 1)
                guess = f"did you mean `{close[0]}`?" if close else None
                guess = "give each extent as a keyword of its own, such as `n=5`" if name == "extents" else guess
                raise refusal("keyword", f"the law has no keyword {name}", expected=names, hint=guess)
        bindings = self._left_out(given)
        bindings |= {name: self._binding(each, given[name]) for name, each in self._storage.items() if name in given}
        values = dict(self._signature.convert({name: given[name] for name in self._signature.rules if name in given}))
        for name, value in values.items():
            values[name] = np.bool_(value.wait() == "done") if isinstance(value, Ticket) else value
        return bindings, values, {name: given[name] for name in self._extents if name in given}

    def _left_out(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Whether a field that is written can be a temporary is for the compiler to say."""
        absent = {name: self._storage[name] for name in self._used if name not in (*given, ops.PRINTED)}
        missing = [name for name in absent if name not in self._written]
        hint = "give each one as a keyword"
        lost = [name for name in self._used if isinstance(absent.get(name, given.get(name)), Field | Temporary)]
        if not missing and self._written and self._written.issubset(lost):
            hint = "the call would leave no result: give an array to write, or `lm.allocate(0)` to have one returned"
            missing = list(absent)
            if lost != missing and not self._has_passes:
                raise refusal("storage", f"the call writes only temporaries: {', '.join(lost)}", hint=hint)
        if missing and not self._has_passes:  # which may write more
            raise _missing(missing, hint)
        stores = {name: each for name, each in absent.items() if isinstance(each, Field | Collection)}
        return {name: Temporary() if isinstance(each, Field) else Allocation() for name, each in stores.items()}

    def _binding(self, descriptor: Descriptor, value: Any) -> Any:
        if isinstance(descriptor, Field):
            return value
        if isinstance(descriptor, Collection):
            return value if isinstance(value, Allocation) else Allocation(value)
        tables = value.storage if isinstance(value, MutableRelationStorage) else value
        slot = value.slot if isinstance(value, MutableRelationStorage) else 0
        if self.is_settled:
            return value
        if isinstance(tables, Mapping):
            tables = {part: _table(table) for part, table in tables.items()}
        generation = value.generation if slot else 0  # only its length matters: the frame has its own
        return MutableRelationStorage(_table(tables), Allocation(generation), slot)

    def rules(self, extents: Mapping[str, int]) -> list[Rule]:
        """For each scalar of a call that gave these extents. An extent must be given the same value again."""
        fixed = (Rule(name, np.dtype(np.int64), (int(value), int(value))) for name, value in extents.items())
        return [*self._signature.rules.values(), *fixed]

    @contextlib.contextmanager
    def blaming(self, given: Mapping[str, Any]) -> Iterator[None]:
        """Rewords the compiler's refusal of a temporary that only exists because the call left a field out."""
        try:
            yield
        except LocalMathError as error:
            reasons = [each.message for each in (error, *error.others) if each.key == "uninitialized"]
            absent = [name for name in self._used if name not in given]
            if missing := [name for name in absent if any(why.startswith((repr(name), f"{name} ")) for why in reasons)]:
                hint = "give each one as a keyword: only a field that is written before it is read may be left out"
                raise _missing(missing, hint) from None
            raise


def _missing(names: list[str], hint: str) -> LocalMathError:
    return refusal("missing_binding", f"the call leaves out {', '.join(names)}", expected=names, hint=hint)


def _table(table: Any) -> Any:
    return table if is_array(table) or isinstance(table, Allocation | Mapping) else Allocation(table)
