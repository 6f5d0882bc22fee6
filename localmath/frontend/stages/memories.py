"""Finds the memory behind the pointers of `trace/memory.py`, once a body is traced.

An array that is only reached directly becomes a `law.array` where it is made. Those that branches or loops choose
among share one, in which a pointer is an offset, so `old, new = new, old` copies nothing. One that is made in a loop
has a place for each pointer that earlier rounds may hand on, and one more.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from localmath.frontend.errors import relocate
from localmath.frontend.stages.accesses import in_order, inner_scopes, scopes_around
from localmath.frontend.trace.arrays import slot
from localmath.frontend.trace.graph import Node, Scope, current
from localmath.frontend.trace.kinds import INT64, Scalar, extent_value, raw, wrap
from localmath.frontend.trace.lazy import for_each_index
from localmath.frontend.trace.scalars import convert, primitive, select
from localmath.frontend.trace.series import integer


def settle_memories() -> None:
    nodes = list(in_order(current().root))
    if any(node.op == "memory" for node in nodes):
        _Memories(nodes).rewrite(current().root)


class _Memories:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._tables: dict[Node, list[Any]] = {}
        for node in (node for node in nodes if node.op == "put"):
            self._tables.setdefault(node.args[0], []).append(node.args[2])
        self._behind = functools.cache(lambda pointer: [*self._sources(pointer)])
        accesses = [node for node in nodes if node.op in ("load", "store")]
        for access in (node for node in accesses if node.op == "store" and not node.data):
            for made in (made for made in self._made(access.args[0]) if made.data.if_changed):
                raise relocate(made.data.if_changed, access.origin)
        chosen = dict.fromkeys(access.args[0] for access in accesses if access.args[0].op != "memory")
        carried = dict.fromkeys(node for pointer in chosen for node in self._behind(pointer) if node.op == "carried")
        self.arrays: dict[Node, Node] = {}
        """The `law.array` behind each pointer."""
        self.shared: dict[Node, tuple[int, list[Node]]] = {}
        """For each array that shares one: its first offset, and the pointers whose places it must avoid."""
        pools: dict[np.dtype, Node] = {}
        for pointer in chosen:
            for made in self._made(pointer):
                dtype, root = made.data.dtype, current().root
                pool = self.arrays[pointer] = pools.setdefault(dtype, Node("array", (), dtype, 0, root))
                if made not in self.shared:
                    around = set(scopes_around(made.scope))
                    held = [node for node in carried if node.scope in around and made in self._behind(node)]
                    self.arrays[made], self.shared[made], pool.origin = pool, (pool.data, held), made.origin
                    pool.data += made.data.scalars * (len(held) + 1)
        current().root.nodes[:0] = pools.values()

    def _sources(self, pointer: Node) -> Iterator[Node]:
        """The nodes whose value it may have."""
        seen, pending = {pointer}, [pointer]
        while pending:
            yield (node := pending.pop())
            given = self._tables[node.args[0]] if node.op == "get" else node.args[node.op == "select" :]
            pending += (fresh := [each for each in dict.fromkeys(given) if type(each) is Node and each not in seen])
            seen.update(fresh)

    def _made(self, pointer: Node) -> list[Node]:
        return [node for node in self._behind(pointer) if node.op == "memory"]

    def rewrite(self, scope: Scope) -> None:
        """What the trace has shared may come later in a scope than the new nodes, which so must not find it."""
        builder, nodes, known = current(), scope.nodes, scope.known
        scope.nodes, scope.known = [], {key: node for key, node in known.items() if node.scope is None}
        with builder.inside(scope):
            for node in nodes:
                with builder.located(node.origin):
                    if node.op == "memory":
                        self._place(node)
                    elif node.op in ("load", "store"):
                        pointer, position, *value = node.args
                        node.op, node.args = "put" if value else "get", (*self._slot(pointer, wrap(position)), *value)
                        node.data = None
                for inner in inner_scopes(node):
                    self.rewrite(inner)
                scope.nodes.append(node)
                if node in self.shared and (made := node.data).needs_zeros:
                    for_each_index((extent_value(made.scalars),), functools.partial(self._clear, node))
        scope.known = known

    def _slot(self, pointer: Node, position: Any) -> tuple[Node, Node]:
        array = self.arrays[pointer]
        is_shared = pointer.op != "same" or pointer in self.shared
        return array, slot(integer("add", Scalar(pointer), position) if is_shared else position, array.data, safe=True)

    def _clear(self, made: Node, index: Sequence[Any]) -> None:
        current().add("put", (*self._slot(made, index[0]), made.data.dtype.type(0)))

    def _place(self, made: Node) -> None:
        first, held = self.shared.get(made, (0, []))
        if made not in self.shared:
            self.arrays[made] = current().add("array", (), made.data.dtype, made.data.scalars)
        offset, step = (convert(extent_value(size), INT64) for size in (first, made.data.scalars))
        for _ in held:
            tests = (primitive("equal", offset, Scalar(pointer)) for pointer in held)
            is_taken = functools.reduce(functools.partial(primitive, "bitwise_or"), tests)
            offset = select(is_taken, primitive("add", offset, step), offset)
        made.op, made.args = "same", (raw(offset),)
