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


@functools.lru_cache(maxsize=4096)
def is_read_after(function: Any, changed: ast.Name) -> bool:
    """Whether code may use a variable, other than to change it, after the statement that changes it at this node."""
    parents = {part: node for node in ast.walk(function) for part in ast.iter_child_nodes(node)}

    def around(node: Any) -> list[Any]:
        return [node, *around(parents[node])] if node in parents else []

    def is_use(name: ast.Name) -> bool:
        node: Any = name
        while isinstance(parent := parents[node], ast.Subscript | ast.Attribute) and parent.value is node:
            node = parent
        return isinstance(node.ctx, ast.Load)

    statement = next((node for node in around(changed) if isinstance(node, ast.stmt)), None)
    if not isinstance(statement, ast.Assign | ast.AugAssign):
        return True
    loops = {node for node in around(changed) if isinstance(node, ast.For | ast.While)}
    return any(
        (name.lineno, name.col_offset) >= (statement.end_lineno, statement.end_col_offset)
        or any(node in loops or isinstance(node, _DEFERRED) for node in around(name))
        for name in parents
        if isinstance(name, ast.Name) and name.id == changed.id and is_use(name)
    )
