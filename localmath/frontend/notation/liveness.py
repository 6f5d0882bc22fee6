"""When a function's variables are last used. Every branch and loop looks at all of them, so dead ones are dropped."""

from __future__ import annotations

import ast
import functools
import math
from typing import Any

_DEFERRED = (ast.Lambda, ast.FunctionDef, ast.GeneratorExp)
"""Code that may read a variable at any later time."""


@functools.lru_cache(maxsize=256)
def last_uses(function: Any) -> dict[ast.AST, list[str]]:
    """For each statement directly in a function, the names that the one before it was the last to mention."""
    last: dict[str, int] = {}
    kept: set[str] = set()
    for position, statement in enumerate(function.body):
        pending = [(statement, False)]
        while pending:
            node, deferred = pending.pop()
            if isinstance(node, ast.Name):
                last[node.id] = position
                kept.update([node.id] if deferred else ())
            deferred = deferred or isinstance(node, _DEFERRED)
            pending += [(part, deferred) for part in ast.iter_child_nodes(node)]
    dead: dict[ast.AST, list[str]] = {}
    for name, position in last.items():
        if name not in kept and position + 1 < len(function.body):
            dead.setdefault(function.body[position + 1], []).append(name)
    return dead


@functools.lru_cache(maxsize=256)
def rebound_names(function: Any) -> set[str]:
    """The names that may come to stand for another object. `v += w` changes an array or a list in place."""
    updated = {node.target for node in ast.walk(function) if isinstance(node, ast.AugAssign)}
    names = set()
    for node in ast.walk(function):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) and node not in updated:
            names.add(node.id)
        elif node is not function and isinstance(node, ast.FunctionDef | ast.pattern):
            names.add(getattr(node, "name", None) or getattr(node, "rest", None) or "")
    return names


class Reads:
    """Where a function uses its variables, other than to change them."""

    def __init__(self, function: Any) -> None:
        self._parents = {part: node for node in ast.walk(function) for part in ast.iter_child_nodes(node)}
        self._last: dict[str, tuple[float, int]] = {}
        self._inside: set[tuple[str, ast.AST]] = set()
        for name in (node for node in self._parents if isinstance(node, ast.Name) and self._is_use(node)):
            around = self._around(name)
            line = math.inf if any(isinstance(node, _DEFERRED) for node in around) else name.lineno
            self._last[name.id] = max(self._last.get(name.id, (0, 0)), (line, name.col_offset))
            self._inside.update((name.id, node) for node in around if isinstance(node, ast.For | ast.While))

    def _around(self, node: Any) -> list[Any]:
        found = []
        while node in self._parents:
            found.append(node)
            node = self._parents[node]
        return found

    def _is_use(self, node: Any) -> bool:
        while isinstance(parent := self._parents[node], ast.Subscript | ast.Attribute) and parent.value is node:
            node = parent
        return isinstance(node.ctx, ast.Load)

    def may_follow(self, changed: Any) -> bool:
        """Whether one may come after the statement that changes a variable at this node."""
        around = self._around(changed)
        statement: Any = next((node for node in around if isinstance(node, ast.stmt)), None)
        if not isinstance(statement, ast.Assign | ast.AugAssign):
            return True
        is_later = self._last.get(changed.id, (0, 0)) >= (statement.end_lineno or 0, statement.end_col_offset or 0)
        return is_later or any((changed.id, node) in self._inside for node in around)


reads_in = functools.lru_cache(maxsize=256)(Reads)
