"""The patterns of `match`."""

from __future__ import annotations

import ast
import enum
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

from localmath.frontend.errors import refusal
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.dictionaries import may_equal
from localmath.frontend.library.functions import isinstance_, type_
from localmath.frontend.library.operators import condition, operate
from localmath.frontend.notation.expressions import Expressions
from localmath.frontend.notation.frames import Frame
from localmath.frontend.trace.arrays import Array, List
from localmath.frontend.trace.branches import Variables
from localmath.frontend.trace.kinds import BOOL, Scalar, is_number, is_union, kind_of
from localmath.frontend.trace.loops import entries
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.series import Series

_MATCHED_WHOLE = (bool, int, float, str, tuple, list, dict)
"""In `int(n)`, the pattern in brackets meets the value itself."""


class Match(NamedTuple):
    """`names` mean something only where it `holds`."""

    holds: Any
    names: Variables


_NONE = Match(False, {})


class Matcher(NamedTuple):
    walker: Expressions
    frame: Frame

    def match(self, pattern: Any, subject: Any) -> Match:
        self.frame.at(pattern)
        return getattr(self, f"_{type(pattern).__name__.removeprefix('Match').lower()}")(pattern, subject)

    def _all(self, pairs: Iterable[tuple[Any, Any]]) -> Match:
        whole = Match(True, {})
        for pattern, subject in pairs:
            if (part := self.match(pattern, subject)).holds is False:
                return _NONE
            whole = Match(condition(apply("logical_and", whole.holds, part.holds)), whole.names | part.names)
        return whole

    def _value(self, pattern: ast.MatchValue, subject: Any) -> Match:
        value = self.walker.evaluate(pattern.value, self.frame)
        mistaken = isinstance(value, enum.Enum) and type(subject) is Scalar  # `==` says what to write
        if not mistaken and not isinstance(subject, Array) and not may_equal(subject, value):
            return _NONE
        return Match(condition(operate("equal", subject, value)), {})

    def _singleton(self, pattern: ast.MatchSingleton, subject: Any) -> Match:
        if pattern.value is None or not is_number(subject) or kind_of(subject).dtype != BOOL:
            return Match(subject is pattern.value, {})
        if not kind_of(subject).weak:
            hint = "match `bool(x)`, or write the pattern as 1 or 0"
            raise refusal("type", f"a NumPy bool is never `{pattern.value}` itself, so this cannot match", hint=hint)
        return Match(condition(operate("equal", subject, pattern.value)), {})

    def _as(self, pattern: ast.MatchAs, subject: Any) -> Match:
        inner = Match(True, {}) if pattern.pattern is None else self.match(pattern.pattern, subject)
        return inner if pattern.name is None else inner._replace(names=inner.names | {pattern.name: subject})

    def _star(self, pattern: ast.MatchStar, subject: Any) -> Match:
        return Match(True, {} if pattern.name is None else {pattern.name: subject})

    def _or(self, pattern: ast.MatchOr, subject: Any) -> Match:
        def first_of(later: Match, earlier: Match) -> Match:
            if type(earlier.holds) is not Scalar:
                return earlier
            holds = condition(apply("logical_or", earlier.holds, later.holds))
            return Match(holds, either(earlier.holds, earlier.names, later.names))

        options = [found for each in pattern.patterns if (found := self.match(each, subject)).holds is not False]
        return functools.reduce(first_of, reversed(options)) if options else _NONE

    def _sequence(self, pattern: ast.MatchSequence, subject: Any) -> Match:
        if isinstance(subject, Array):
            raise refusal("type", "an array never matches a sequence pattern", hint="match `tuple(v)`")
        if not isinstance(subject, tuple | list | range | Series):
            return _NONE
        parts, patterns = entries(subject), pattern.patterns
        star = next((k for k, each in enumerate(patterns) if isinstance(each, ast.MatchStar)), None)
        if star is not None and len(parts) >= len(patterns) - 1:
            end = len(parts) - (len(patterns) - 1 - star)
            parts[star:end] = [List(parts[star:end])]
        return self._all(zip(patterns, parts, strict=True)) if len(parts) == len(patterns) else _NONE

    def _mapping(self, pattern: ast.MatchMapping, subject: Any) -> Match:
        keys = [self.walker.evaluate(key, self.frame) for key in pattern.keys]
        if not isinstance(subject, dict) or not all(key in subject for key in keys):
            return _NONE
        found = self._all(zip(pattern.patterns, (subject[key] for key in keys), strict=True))
        rest = {key: value for key, value in subject.items() if key not in keys}
        return found if pattern.rest is None else found._replace(names=found.names | {pattern.rest: rest})

    def _class(self, pattern: ast.MatchClass, subject: Any) -> Match:
        kind = self.walker.evaluate(pattern.cls, self.frame)
        if is_union(subject):
            raise refusal("not_static", "the type of this value depends on the path", hint="convert it first")
        if not isinstance_(subject, kind):
            return _NONE
        positional = getattr(kind, "__match_args__", None)
        if positional is None and issubclass(kind, _MATCHED_WHOLE):
            parts = [subject]
        else:
            parts = [self.walker.attribute(subject, name) for name in (positional or ())[: len(pattern.patterns)]]
        if len(pattern.patterns) > len(parts):
            name = type_(subject).__name__
            raise refusal("type", f"{name} takes fewer patterns", expected=len(parts), actual=len(pattern.patterns))
        named = [self.walker.attribute(subject, name) for name in pattern.kwd_attrs]
        return self._all([*zip(pattern.patterns, parts, strict=False), *zip(pattern.kwd_patterns, named, strict=True)])
