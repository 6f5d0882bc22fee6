"""Finds the syntax tree of a function, in a file, a notebook or IPython."""

from __future__ import annotations

import ast
import contextlib
import functools
import linecache
import sys
import time
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from localmath.diagnostics import SourceOrigin
from localmath.frontend.errors import refusal

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_IMPORTED = time.time()


class SourceFile:
    """A parsed file, with its functions by name and first line."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self.lines = name, text.split("\n")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.tree = ast.parse(text, name)
        self.definitions: dict[tuple[str, int], list[Any]] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, Definition):
                first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
                self.definitions.setdefault((getattr(node, "name", "<lambda>"), first), []).append(node)

    def origin(self, node: Any, label: str, caller: SourceOrigin | None) -> SourceOrigin:
        line, column = self.lines[node.lineno - 1], node.col_offset
        if not line.isascii():
            column = len(line.encode()[:column].decode(errors="ignore"))
        return SourceOrigin(self.name, node.lineno, label, column + 1, caller)

    @functools.cached_property
    def _compiled(self) -> dict[int, list[CodeType]]:
        by_line: dict[int, list[CodeType]] = {}
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(SyntaxError, ValueError):
            for code in _code_objects(compile("\n".join(self.lines), self.name, "exec", dont_inherit=True)):
                by_line.setdefault(code.co_firstlineno, []).append(code)
        return by_line

    def defines(self, code: CodeType) -> bool:
        """Whether this text compiles to that code, among others."""
        return any(_essence(other) == _essence(code) for other in self._compiled.get(code.co_firstlineno, ()))


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


@functools.lru_cache(maxsize=32)
def _parse(name: str, text: str) -> SourceFile | None:
    try:
        return SourceFile(name, text)
    except (SyntaxError, ValueError):
        return None
    except RecursionError:
        raise refusal("limit", f"{name} nests too deeply for Python's parser", hint="split its longest sum") from None


def _read(name: str, namespace: dict[str, Any]) -> SourceFile | None:
    """`linecache` gives the same list until the file changes, so a long file is not joined again for each function."""
    linecache.checkcache(name)
    lines = linecache.getlines(name, namespace)
    known = _last_read(name)
    seen, file = known[0]
    if seen is not lines:
        file = _parse(name, "".join(lines))
        known[0] = lines, file
    return file


@functools.lru_cache(maxsize=32)
def _last_read(name: str) -> list[tuple[Any, SourceFile | None]]:
    return [(None, None)]


def _timed_cell(code: CodeType) -> SourceFile | None:
    """IPython's `%%time` compiles a cell without keeping its source, so look for the code in the history."""
    shell: Any = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    for number, cell in reversed(list(enumerate(shell.history_manager.input_hist_raw if shell else ()))):
        magic, _, body = cell.lstrip().partition("\n")
        if magic.split()[:1] == ["%%time"]:
            name, text = f"<timed cell In[{number}]>", shell.transform_cell(body)
            if (file := _parse(name, text)) is not None and file.defines(code):
                linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
                return file
    return None


def find_definition(function: FunctionType) -> tuple[SourceFile, Any]:
    code = function.__code__
    file = (
        _timed_cell(code) if code.co_filename.startswith("<timed ") else _read(code.co_filename, function.__globals__)
    )
    found = file.definitions.get((code.co_name, code.co_firstlineno), []) if file else []
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    found = [node for node in found if len(parameter_names(node)) >= len(arguments) and _named(node, arguments)]
    if len(found) > 1:
        found = _by_position(code, found)
    if file is None or len(found) != 1:
        raise refusal("no_source", f"the source of {function.__name__} cannot be found")
    if _is_stale(code, file):
        hint = "reload the module, or start Python again"
        raise refusal("no_source", f"{file.name} has changed since {function.__name__} was defined", hint=hint)
    return file, found[0]


def _named(node: Any, names: tuple[str, ...]) -> bool:
    return tuple(parameter_names(node)[: len(names)]) == names


def _by_position(code: CodeType, lambdas: list[Any]) -> list[Any]:
    """Of several lambdas on a line, the smallest whose body holds the most of the code's instructions."""
    spans = [((line, column), (end_line, end)) for line, end_line, column, end in code.co_positions() if end]

    def score(node: Any) -> tuple[int, tuple[int, int]]:
        first, last = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
        return sum(first <= begin and end <= last for begin, end in spans), first  # type: ignore[operator]

    best = max(lambdas, key=score)
    return [best] if score(best)[0] else []


def _is_stale(code: CodeType, file: SourceFile) -> bool:
    """Whether the file was edited after it was imported. Pytest rewrites asserts, so its code is not compared."""
    entry: Any = linecache.cache.get(file.name, ())
    modified = entry[1] if len(entry) > 1 else None  # a notebook's cell has no time, and never changes
    if modified is None or modified < _IMPORTED or "@py" in "".join(code.co_names + code.co_varnames):
        return False
    return not file.defines(code)


def _essence(code: CodeType) -> list[Any]:
    return [
        (
            part.co_code,
            part.co_names,
            [_roughly(value) for value in part.co_consts if isinstance(value, int | float | tuple)],
        )
        for part in _code_objects(code)
    ]


def _roughly(constant: Any) -> Any:
    """Python reads and folds floats in the floating-point mode of the moment, which changes their last bits."""
    if isinstance(constant, tuple):
        return [*map(_roughly, constant)]
    return f"{constant if abs(constant) > 1e-307 else 0:.13e}" if isinstance(constant, float) else repr(constant)


def parameter_names(node: Any) -> list[str]:
    arguments = node.args
    listed = (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, arguments.vararg, arguments.kwarg)
    return [argument.arg for argument in listed if argument is not None]


def own_nodes(node: Any) -> Iterator[ast.AST]:
    """The nodes under one, but for the insides of the functions defined there and the targets of comprehensions."""
    pending = list(ast.iter_child_nodes(node))
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, Definition | ast.ClassDef):
            pending += ast.iter_child_nodes(node)


@functools.lru_cache(maxsize=4096)
def bound_names(node: Any) -> tuple[str, ...]:
    """The names that the code under a node may set, in a fixed order."""
    names = set()
    for part in own_nodes(node):
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load):
            names.add(part.id)
        elif isinstance(part, ast.FunctionDef | ast.ClassDef):
            names.add(part.name)
        elif isinstance(part, ast.pattern) and (name := getattr(part, "name", None) or getattr(part, "rest", None)):
            names.add(name)
        elif isinstance(part, ast.alias):
            names.add(part.asname or part.name.partition(".")[0])
    return tuple(sorted(names))


@functools.lru_cache(maxsize=4096)
def holds(node: Any, kinds: tuple[type, ...]) -> bool:
    return any(isinstance(part, kinds) for part in own_nodes(node))
