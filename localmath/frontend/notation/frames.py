"""The variables of a running function, and the functions that a stage defines."""

from __future__ import annotations

import builtins
import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator
from types import FunctionType
from typing import Any

from localmath.diagnostics import SourceOrigin
from localmath.frontend.errors import refusal
from localmath.frontend.notation.captures import freeze
from localmath.frontend.notation.source import SourceFile
from localmath.frontend.trace.branches import Variables
from localmath.frontend.trace.graph import current
from localmath.frontend.trace.merge import valid


@dataclasses.dataclass(eq=False)
class Frame:
    """`names` are its own. Others are looked for in `outer`, and last among what `function` captures.

    `held` has values that it refers to without a variable: its arguments, what its running loops go over, and
    the operands that an expression has evaluated so far.
    `dead` has the names that nothing reads from a statement on.
    `loans` maps the arguments that it may change to its caller's variables, and `borrowed` has those that it does.
    `whole` is the expression that makes up its running statement.
    """

    file: SourceFile
    label: str
    caller: SourceOrigin | None
    function: FunctionType
    names: Collection[str]
    outer: Frame | None = None
    variables: Variables = dataclasses.field(default_factory=dict)
    held: list[Any] = dataclasses.field(default_factory=list)
    dead: dict[Any, list[str]] = dataclasses.field(default_factory=dict)
    loans: dict[str, str] = dataclasses.field(default_factory=dict)
    borrowed: set[str] = dataclasses.field(default_factory=set)
    whole: Any = None

    def at(self, node: Any) -> None:
        """Give what is built next the place of this node."""
        current().origin = self.file.origin(node, self.label, self.caller)

    def lookup(self, name: str) -> Any:
        frame: Frame | None = self
        while frame is not None:
            if name in frame.names:
                if name not in frame.variables:
                    raise refusal("unbound_local", f"{name} is read before it is set")
                return valid(frame.variables[name], name)
            frame = frame.outer
        return freeze(self._captured(name), name)

    def _captured(self, name: str) -> Any:
        function = self.function
        if name in function.__code__.co_freevars:
            try:
                return (function.__closure__ or ())[function.__code__.co_freevars.index(name)].cell_contents
            except ValueError:
                pass
        elif name in function.__globals__:
            return function.__globals__[name]
        elif hasattr(builtins, name):
            return getattr(builtins, name)
        hint = "captures are frozen when the function is decorated: define it before the law"
        raise refusal("unbound_local", f"{name} is not defined", hint=hint)

    @contextlib.contextmanager
    def holding(self, *values: Any) -> Iterator[None]:
        """While later code runs, Python has these in hand, and would see a change to them."""
        count = len(self.held)
        self.held += values
        try:
            yield
        finally:
            del self.held[count:]

    def enter(self, variables: Variables) -> None:
        self.variables = variables


@dataclasses.dataclass(eq=False)
class Closure:
    """A function that can be walked: a lambda or a `def` in a stage, or a plain Python function."""

    node: Any
    file: SourceFile
    function: FunctionType
    outer: Frame | None
    defaults: dict[str, Callable[[], Any]]
    noun = "a function"

    @property
    def label(self) -> str:
        return getattr(self.node, "name", "lambda")

    def __call__(self, *arguments: Any) -> Any:
        return current().call(self, *arguments)

    def bind(self, arguments: list[Any], options: dict[str, Any]) -> Variables:
        signature = self.node.args
        names = [argument.arg for argument in (*signature.posonlyargs, *signature.args)]
        keywords = [argument.arg for argument in (*signature.args, *signature.kwonlyargs)]
        variables, extra = dict(zip(names, arguments, strict=False)), {}
        if signature.vararg is not None:
            variables[signature.vararg.arg] = tuple(arguments[len(names) :])
        elif len(arguments) > len(names):
            raise refusal(
                "type", f"{self.label} is given too many arguments", expected=len(names), actual=len(arguments)
            )
        for name, value in options.items():
            if name in keywords and name not in variables:
                variables[name] = value
            elif name in keywords or signature.kwarg is None:
                problem = "is given twice" if name in keywords else "is not one of its arguments"
                raise refusal("type", f"in the call of {self.label}, {name} {problem}")
            else:
                extra[name] = value
        for name in (*names, *keywords):
            if name not in variables and name not in self.defaults:
                raise refusal("type", f"the call of {self.label} lacks the argument {name}")
            if name not in variables:
                variables[name] = self.defaults[name]()
        return variables if signature.kwarg is None else variables | {signature.kwarg.arg: extra}
