"""When a function's variables are last used. Every branch and loop looks at all of them, so dead ones are dropped."""

from __future__ import annotations

import ast
import functools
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
