"""A stage's body while it is built: light nodes in nested scopes.

A loop is traced until its types settle and most reads of an element go unused, so xDSL ops are made only at the end,
for the nodes that matter. A node's arguments are nodes, or NumPy scalars for constants.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from localmath.diagnostics import LocalMathError, SourceOrigin
from localmath.dialects import limits
from localmath.dialects.scalars import COMPOUND_NAMES
from localmath.frontend.errors import caller_origin, refusal, relocate
from localmath.frontend.trace.watches import Watch

_STEPS_OF_A_NODE = 3


class Node:
    """`kept`: it has an effect or can fail. `static`: it depends only on the counters of loops of constant length."""

    __slots__ = ("args", "data", "dtype", "kept", "op", "origin", "scope", "static")

    def __init__(self, op: str, args: Sequence[Any], dtype: Any, data: Any, scope: Scope | None) -> None:
        self.op, self.args, self.dtype, self.data, self.scope = op, args, dtype, data, scope
        self.origin: SourceOrigin | None = None
        self.kept = self.static = False

    @property
    def visible(self) -> bool:
        return self.scope is None or self.scope.open


class Scope:
    """A block: the body, an arm of a branch, or a loop's round. `owner` is the branch or the loop."""

    __slots__ = ("depth", "known", "nodes", "open", "owner", "parent")

    def __init__(self, parent: Scope | None) -> None:
        self.parent, self.open = parent, False
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.nodes: list[Node] = []
        self.known: dict[Any, Node] = {}
        self.owner: Node | None = None

    def every_node(self) -> Iterator[Node]:
        """Its nodes and those of the scopes in it."""
        pending = [self]
        while pending:
            for node in pending.pop().nodes:
                pending += node.data[0] if node.op == "if" else node.data[:1] if node.op == "loop" else ()
                yield node


def identity(argument: Any) -> Any:
    """Tells constants apart by their bits, so that the two zeros differ."""
    return argument if type(argument) is Node else (type(argument), argument.tobytes())


class Kept(NamedTuple):
    """The arrays that are made here are kept in memory."""

    origin: SourceOrigin | None


Remedy = SourceOrigin | Kept | None
"""What another trace may do to avoid an error. An origin is that of a loop to unroll."""


class Builder:
    """The stage that is being built.

    `written` holds what may have been written or used up on the path so far. `state` holds an ordered stage's state.
    `call` runs a user's function, `remedies` holds what earlier traces have been blamed for, and `copies` is how
    often the unrolled loops around the current point repeat it.
    """

    def __init__(self, call: Callable[..., Any]) -> None:
        self.root = self.scope = Scope(None)
        self.call = call
        self.origin: SourceOrigin | None = None
        self.written: frozenset[Any] = frozenset()
        self.state: frozenset[Any] = frozenset()
        self.ports: dict[Any, Any] = {}
        self.remedies: frozenset[Remedy] = frozenset()
        self.constants: dict[int, Any] = {}
        self.watches: list[Watch] = []
        self.lone_sites: dict[tuple[Any, Node], bool] = {}
        self.array_uses: list[Any] = []
        """Where one integer (True) or one vector took a number of a grid, and where numbers were used as arrays."""
        self.moments: dict[Any, list[Any]] = {}
        """When values were taken from each field or local array that can change."""
        self.longest: dict[Node, int] = {}
        """Bounds on the computed lengths of slices."""
        self.copies = 1
        self.steps = 0

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > limits.TRACE_STEPS:
            hint = "use fewer or shorter unrolled loops, keep large data in a field, or split the stage"
            raise refusal("limit", f"building the stage takes more than {limits.TRACE_STEPS} steps", hint=hint)

    def here(self) -> SourceOrigin | None:
        return self.origin or caller_origin()

    def add(self, op: str, args: Sequence[Any] = (), dtype: Any = None, data: Any = None, kept: bool = False) -> Node:
        self.spend(_STEPS_OF_A_NODE)
        for argument in args:
            require_visible(argument)
            if argument.dtype is not None and argument.dtype in COMPOUND_NAMES:
                hint = "convert it, as in `np.float32(x)` or `z.real`"
                raise refusal("type", f"a {argument.dtype} cannot be used here", hint=hint)
        node = Node(op, args, dtype, data, self.scope)
        node.origin, node.kept = self.here(), kept
        self.scope.nodes.append(node)
        return node

    def share(self, op: str, args: Sequence[Any] = (), dtype: Any = None, data: Any = None, kept: bool = False) -> Node:
        """Like `add`, but an equal node that has certainly run already is used again."""
        key = (op, dtype, data, *map(identity, args))
        scope: Scope | None = self.scope
        while scope is not None:
            if key in scope.known:
                self.spend()
                return scope.known[key]
            scope = scope.parent
        node = self.scope.known[key] = self.add(op, args, dtype, data, kept)
        return node

    def new_scope(self) -> Scope:
        self.spend(2)
        if self.scope.depth >= limits.NESTING - 4:
            raise refusal("limit", f"branches and loops nest at most {limits.NESTING - 4} deep")
        return Scope(self.scope)

    @contextlib.contextmanager
    def inside(self, scope: Scope | None) -> Iterator[None]:
        """Append to a scope: a new one, one that has just ended, or one around the current point."""
        scope = scope or self.scope
        outer, was_open = self.scope, scope.open
        self.scope, scope.open = scope, True
        try:
            yield
        finally:
            self.scope, scope.open = outer, was_open

    @contextlib.contextmanager
    def located(self, origin: SourceOrigin | None) -> Iterator[None]:
        outer = self.origin
        self.origin = origin or outer
        try:
            yield
        except LocalMathError as error:
            relocate(error, self.origin)
            raise
        finally:
            self.origin = outer


def require_visible(argument: Any) -> None:
    if type(argument) is Node and not argument.visible:
        hint = "return the value from the branch or the loop that makes it; a value cannot pass between stages"
        raise refusal("outside_stage", "a value is used outside the branch, loop or stage that made it", hint=hint)


_CURRENT: ContextVar[Any] = ContextVar("builder", default=None)


def current() -> Any:
    builder = _CURRENT.get()
    if builder is None:
        raise refusal("outside_stage", "this works only inside a stage")
    return builder


def in_stage() -> bool:
    return _CURRENT.get() is not None


@contextlib.contextmanager
def building(builder: Builder) -> Iterator[None]:
    """An evaluator may build another stage, which must not see its values."""
    hidden, scope = [], current().scope if in_stage() else None
    while scope is not None:
        hidden.append(scope)
        scope.open, scope = False, scope.parent
    token = _CURRENT.set(builder)
    try:
        with builder.inside(builder.root):
            yield
    finally:
        for scope in hidden:
            scope.open = True
        _CURRENT.reset(token)


def call(function: Any, *arguments: Any) -> Any:
    """Call a user's function in the way of the stage that is being built."""
    return current().call(function, *arguments) if in_stage() else function(*arguments)


def spend(steps: int = 1) -> None:
    if (builder := _CURRENT.get()) is not None:
        builder.spend(steps)


def blaming(error: LocalMathError, remedies: Iterable[Remedy]) -> LocalMathError:
    """Note what might make this error go away."""
    error.__dict__["remedies"] = blamed(error) | frozenset(remedies)
    return error


def blamed(error: LocalMathError) -> frozenset[Remedy]:
    return error.__dict__.get("remedies", frozenset())


def needs_memory(error: LocalMathError) -> bool:
    return any(isinstance(remedy, Kept) for remedy in blamed(error) - current().remedies)


def loops_behind(node: Node) -> set[SourceOrigin | None]:
    """The origins of the loops of constant length whose results a node depends on."""
    loops, seen, pending = set(), {node}, [node]
    while pending:
        node = pending.pop()
        if node.op == "result" and node.data.op == "loop" and node.data.static:
            loops.add(node.data.origin)
        more = [node.data.args[0]] if node.op == "result" else []
        fresh = {argument for argument in (*node.args, *more) if type(argument) is Node} - seen
        seen |= fresh
        pending += fresh
    return loops
