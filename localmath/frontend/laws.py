"""Laws, and the ways to join them and to read them from text."""

from __future__ import annotations

import functools
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Dialect, Operation, SSAValue

from localmath.diagnostics import SourceOrigin
from localmath.dialects import law as ops
from localmath.dialects import limits
from localmath.dialects.levels import is_lowered, level_of, require_level
from localmath.dialects.locations import to_location
from localmath.float_mode import in_default_float_mode
from localmath.frontend.descriptors import Descriptor, Field, Parameter
from localmath.frontend.descriptors.base import Displayed, Frozen
from localmath.frontend.descriptors.declarations import Declarations, descriptors_of, extents_of
from localmath.frontend.descriptors.extents import Extent, plain, size_argument
from localmath.frontend.descriptors.parameters import join_parameters
from localmath.frontend.descriptors.stores import PRINTS
from localmath.frontend.errors import brief, caller_origin, refusal, require, require_instance, whole_number
from localmath.frontend.trace.dispatch import DISPATCH
from localmath.frontend.trace.watches import Watch, distinct, require_unchanged
from localmath.passes.legalize import legalize
from localmath.passes.manager import apply_pass
from localmath.passes.stencil import StencilToLaw, is_stencil_program
from localmath.passes.verify import verify_ir, verify_structure, verify_whole
from localmath.sizes import same


class UnbuiltStage(Frozen, ABC):
    """What `lm.Law` takes."""

    @abstractmethod
    def build(self) -> Law:
        """The law of this stage alone."""


@dataclass(frozen=True)
class _Piece:
    """A verified module. Beside IR that is `lowered`, it has only the declarations."""

    module: ModuleOp
    descriptors: dict[str, Descriptor]
    extents: dict[str, Extent]
    lowered: ModuleOp | None = None
    watches: tuple[Watch, ...] = ()


@dataclass(frozen=True)
class _Repeat:
    body: Law
    times: int | Descriptor
    until: Field | None
    index: Parameter | None
    origin: SourceOrigin | None


class Law(Displayed):
    """Stages in order, as an xDSL module. `lm.Law(stage, ...)` makes one from explicit stages."""

    _parts: tuple[_Piece | _Repeat | Law, ...]
    _parameters: dict[str, Parameter]
    _depth: int
    _size: int
    _text: tuple[str, str, tuple[type, ...]]
    options: Mapping[str, Any] = MappingProxyType({})
    """What `using` has given it."""

    @in_default_float_mode
    def __init__(self, *stages: UnbuiltStage) -> None:
        for stage in stages:
            require_instance(stage, UnbuiltStage, "lm.Law takes explicit stages; lm.sequence joins laws")
        self._join([stage.build() for stage in stages])

    @classmethod
    @in_default_float_mode
    def assembled(
        cls,
        module: ModuleOp,
        descriptors: dict[str, Descriptor] | None = None,
        extents: dict[str, Extent] | None = None,
        watches: Iterable[Watch] = (),
    ) -> Law:
        """Verify a module and take it over."""
        if descriptors is None and is_stencil_program(module):
            apply_pass(StencilToLaw(), Context(), module)
        if is_lowered(module):
            from localmath.passes.interface import interface_of

            verify_ir(module)
            interface = interface_of(module)
            extents = extents_of(interface)
            return cls._of(_Piece(interface, descriptors_of(interface, extents), extents, module))
        if descriptors is None:
            legalize(module)
        verify_structure(module)
        if descriptors is None:
            verify_whole(module)
            descriptors = descriptors_of(module, extents := extents_of(module))
        return cls._of(_Piece(module, descriptors, extents or {}, watches=tuple(watches)))

    @classmethod
    def from_module(cls, module: ModuleOp) -> Law:
        """The law in a copy of a module of the law dialect, such as one that a domain's own passes have lowered."""
        require_instance(module, ModuleOp, "a law is made from a builtin.module")
        return cls.assembled(module.clone())

    @classmethod
    def _of(cls, *parts: _Piece | _Repeat | Law, options: Mapping[str, Any] | None = None) -> Law:
        law = cls.__new__(cls)
        law.options = MappingProxyType(dict(options or {}))
        law._join(list(parts))
        return law

    @in_default_float_mode
    def _join(self, parts: list[Any]) -> None:
        self._parts, self._parameters = tuple(parts), {}
        for part in parts:
            for parameter in _parameters_in(part):
                known = self._parameters.get(parameter.name, parameter)
                self._parameters[parameter.name] = join_parameters(known, parameter)
        self._depth = max((_depth_of(part) for part in parts), default=0)
        self._size = sum(map(_size_of, parts)) or 1
        if self._size > limits.OPS:
            hint = "to run the same stages many times, use `lm.repeat`"
            raise refusal("limit", f"a law has at most {limits.OPS} ops", actual=self._size, hint=hint)

    def _leaves(self) -> Iterator[_Piece | _Repeat]:
        pending = list(reversed(self._parts))
        while pending:
            part = pending.pop()
            if isinstance(part, Law):
                pending += reversed(part._parts)
            else:
                yield part

    @cached_property
    @in_default_float_mode
    def _whole(self) -> _Piece:
        """Joined only when it is asked for, so that building a law stage by stage takes linear time."""
        leaves = list(self._leaves())
        if len(leaves) == 1 and isinstance(leaves[0], _Piece):
            return leaves[0]
        return _Piece(*self.declaring(()), watches=self.watches)

    def declaring(self, more: Iterable[Descriptor]) -> tuple[ModuleOp, dict[str, Descriptor], dict[str, Extent]]:
        """A new module of the law, which declares these too; with its descriptors and its extents."""
        scope, steps = Declarations(), Block()
        self._copy_steps(scope, steps)
        for descriptor in more:
            scope.handle(descriptor)
        return scope.finish([steps.detach_op(op) for op in list(steps.ops)])

    @cached_property
    def watches(self) -> tuple[Watch, ...]:
        """One for each container that it has captured, and each state that it has captured it in."""
        found = (
            watch for part in self._leaves() for watch in (part.body if isinstance(part, _Repeat) else part).watches
        )
        return distinct(found)

    def _copy_steps(self, scope: Declarations, block: Block) -> None:
        for part in self._leaves():
            if isinstance(part, _Repeat):
                times = scope.handle(part.times) if isinstance(part.times, Descriptor) else part.times
                until, index = (None if each is None else scope.handle(each) for each in (part.until, part.index))
                loop = ops.RepeatOp(times, until, index)
                loop.location = to_location(part.origin)
                part.body._copy_steps(scope, loop.body.block)
                block.add_op(loop)
                continue
            descriptors = part.descriptors | {ops.PRINTED: PRINTS}
            handles: dict[SSAValue, SSAValue] = {
                op.handle: scope.handle(descriptors[name]) for name, op in ops.declarations(part.module).items()
            }
            steps = [op.clone(handles) for op in part.module.ops if not isinstance(op, ops.Declaration)]
            if part.extents:
                symbols = {name: plain(extent) for name, extent in part.extents.items()}
                ops.substitute((op for step in steps for op in step.walk()), symbols)
            block.add_ops(steps)

    @property
    def module(self) -> ModuleOp:
        """The xDSL module. Clone it before changing it."""
        return self._whole.lowered or self._whole.module

    @property
    def is_lowered(self) -> bool:
        """Whether it was read from a plan or from loops."""
        return any(isinstance(part, _Piece) and part.lowered is not None for part in self._parts)

    def require_unlowered(self, user: str) -> None:
        if self.is_lowered:
            require_level(self.module, "law", user)

    @property
    def interface(self) -> ModuleOp:
        """The module with the declarations, which is `module` itself unless that is lowered."""
        return self._whole.module

    @property
    def descriptors(self) -> Mapping[str, Descriptor]:
        """Each descriptor by the name of its declaration."""
        return MappingProxyType(self._whole.descriptors)

    @property
    def extents(self) -> Mapping[str, Extent]:
        """Each extent by its name in the module, where those without one are `_n0`, `_n1` and so on."""
        return MappingProxyType(self._whole.extents)

    def to_mlir(self, locations: bool = True) -> str:
        """The law as text, which `lm.parse` reads. With `locations`, failures still point at the original source."""
        from localmath.dialects.text import to_text

        return to_text(self.module, locations)

    def __call__(self, /, *positional: Any, **arguments: Any) -> dict[str, Any] | None:
        """Run the law on the arrays and parameters that are given by name, and wait for it.

        It returns what it has written elsewhere than in those arrays: collections, and fields given `lm.allocate()`.
        """
        return self._function(positional, arguments)

    @cached_property
    def _function(self) -> Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any] | None]:
        # It holds a twin, so that no cycle keeps its workspace once this law is dropped.
        return DISPATCH.function_of(Law._of(self._whole, options=self.options))

    def using(self, **options: Any) -> Law:
        """The same law, with these options of `lm.plan` for when it is called or prepared. None takes one away."""
        options = {name: value for name, value in {**self.options, **options}.items() if value is not None}
        law = Law._of(self._whole, options=options)
        _ = law._function  # making it checks the options
        return law

    def __reduce__(self) -> tuple[Any, ...]:
        """As text. Its descriptors go along, so that they stay shared with other laws in the same pickle."""
        require_unchanged(self.watches)  # a copy cannot see the containers
        if "_text" not in vars(self):
            from localmath.dialects.text import to_text

            self._text = os.urandom(16).hex(), to_text(self.module, debuginfo=True), _foreign_classes(self.module)
        return _unpickled, (*self._text, dict(self.descriptors), dict(self.extents), dict(self.options))

    def __repr__(self) -> str:
        return f"Law({f'<{level_of(self.module)}>' if self.is_lowered else _outline(self.module)})"


def _foreign_classes(module: ModuleOp) -> tuple[type, ...]:
    """A domain's own ops and attributes, which no new context knows."""
    found = (
        type(each)
        for op in module.walk()
        for each in (op, *op.result_types, *op.attributes.values(), *op.properties.values())
    )
    return tuple(each for each in dict.fromkeys(found) if not each.__module__.startswith(("xdsl.", "localmath.")))


@functools.lru_cache(maxsize=64)
def _first_copy(identity: str, text: str, classes: tuple[Any, ...]) -> Law:
    """A worker that is sent one law again and again parses it and loads its code once."""
    from localmath.dialects.text import from_text, new_context

    context = new_context()
    for each in classes:
        is_op = issubclass(each, Operation)
        if (context.get_optional_op if is_op else context.get_optional_attr)(each.name) is None:
            (context.load_op if is_op else context.load_attr_or_type)(each)
    return Law.assembled(from_text(text, "<law>", context))


def _unpickled(
    identity: str,
    text: str,
    classes: tuple[type, ...],
    descriptors: dict[str, Descriptor],
    extents: dict[str, Extent],
    options: dict[str, Any],
) -> Law:
    first = _first_copy(identity, text, classes)
    law = Law._of(replace(first._whole, descriptors=descriptors, extents=extents), options=options)
    law._text = identity, text, classes
    vars(law)["_function"] = vars(first).setdefault("_function", law._function)
    return law


def _outline(parent: ModuleOp | ops.RepeatOp) -> str:
    shown = []
    for op in parent.body.ops:
        if isinstance(op, ops.StageOp):
            shown.append(op.label.data)
        elif isinstance(op, ops.RepeatOp):
            times: Any = op.size if op.times is None else op.times.owner.label.data  # type: ignore[union-attr]
            shown.append(f"repeat[{times}]({_outline(op)})")
    return ", ".join(shown if len(shown) <= 8 else [*shown[:6], f"... {len(shown) - 7} more", shown[-1]])


def _parameters_in(part: _Piece | _Repeat | Law) -> list[Parameter]:
    if isinstance(part, Law):
        return list(part._parameters.values())
    found = (
        part.descriptors.values() if isinstance(part, _Piece) else [part.times, part.index, *_parameters_in(part.body)]
    )
    return [descriptor for descriptor in found if isinstance(descriptor, Parameter)]


def _depth_of(part: _Piece | _Repeat | Law) -> int:
    return part._depth if isinstance(part, Law) else part.body._depth + 1 if isinstance(part, _Repeat) else 0


def _size_of(part: _Piece | _Repeat | Law) -> int:
    if isinstance(part, _Piece):
        return sum(not isinstance(op, ops.Declaration) for op in part.module.body.walk())
    return part._size if isinstance(part, Law) else part.body._size + 1


def require_single(source: Any, kinds: str, what: str) -> None:
    """A control's value comes from a parameter or from a field of one element."""
    expected = f"{'a bool' if kinds == 'b' else 'an integer'} lm.Parameter, or such a field of one element"
    single = isinstance(source, Parameter) or (isinstance(source, Field) and same(plain(source.space.size), 1))
    require(single and source.dtype.kind in kinds, f"this cannot be {what}", expected=expected, actual=brief(source))


def sequence(*laws: Law) -> Law:
    """The laws one after another. A later stage sees an earlier one's results."""
    for law in laws:
        require_instance(law, Law, "lm.sequence takes laws; wrap an explicit stage in lm.Law")
        law.require_unlowered("lm.sequence")
        if law.options != laws[0].options:
            hint = "join the plain laws, and call `using` on the whole"
            facts = {"expected": dict(laws[0].options), "actual": dict(law.options)}
            raise refusal("option", "these laws have different options", **facts, hint=hint)
    return Law._of(*laws, options=laws[0].options if laws else None)


def repeat(
    law: Law, times: int | Parameter | Field, until: Field | None = None, *, index: Parameter | str | None = None
) -> Law:
    """Run a law `times` times without returning to Python, and stop after a round that leaves `until` true.

    `index` is an integer parameter, or the name of one. It counts the rounds from 0, and the caller does not give it.
    """
    require_instance(law, Law, "lm.repeat takes a law")
    law.require_unlowered("lm.repeat")
    if isinstance(times, Descriptor):
        require_single(times, "iu", "a number of rounds")
    elif isinstance(times, Extent):
        times = size_argument(times, "the number of rounds", 2**63 - 1)
    else:
        times = whole_number(times, "the number of rounds", 0, 2**63 - 1)
    if until is not None:
        require_instance(until, Field, "`until` is a bool field of one element")
        require_single(until, "b", "`until`")
    if law._depth >= limits.NESTING // 2:
        raise refusal("limit", f"repeats nest at most {limits.NESTING // 2} deep")
    counter = None if index is None else _counter(law, index, times)
    return Law._of(_Repeat(law, times, until, counter, caller_origin()), options=law.options)


def _counter(law: Law, index: Any, times: Any) -> Parameter:
    if isinstance(index, str):
        hint = f"give a stage the argument `*, {index}: int`"
        facts = {"expected": list(law._parameters), "actual": index, "hint": hint}
        require(index in law._parameters, "the law has no parameter of this name", **facts)
        index = law._parameters[index]
    require_instance(index, Parameter, "`index` is an lm.Parameter, or the name of one")
    counter = join_parameters(law._parameters.get(index.name, index), index)
    require(counter.dtype.kind in "iu", "`index` is an integer parameter", actual=counter)
    lowest, highest = counter.bounds or (None, None)
    last = max(times - 1, 0) if isinstance(times, int) else 0
    fits = (lowest or 0) <= 0 and last <= min(np.iinfo(counter.dtype).max, last if highest is None else highest)
    hint = "give it a wider type, or wider bounds"
    require(fits, "`index` cannot hold every round", expected=f"0..{last}", actual=counter, hint=hint)
    return counter


def parse(text: str | bytes, file: str | os.PathLike[str] = "<law>", dialects: Iterable[Dialect] = ()) -> Law:
    """The law in a text of any level. `file` names it in errors. Its descriptors are `law.descriptors[name]`.

    The text may hold ops of `dialects` and of installed plugins, for `lm.prepare(..., passes=[...])` to lower.
    """
    from localmath.dialects.text import from_text, new_context

    require_instance(text, str | bytes, "lm.parse takes the text of a law")
    if isinstance(text, bytes):
        try:
            text = text.decode()
        except UnicodeDecodeError as error:
            raise refusal("syntax", f"the text is not UTF-8: {error.reason}", hint="save it as UTF-8") from None
    if re.fullmatch(r"[^\n{]*\.mlir", text):
        hint = "read the file first: `lm.parse(Path(name).read_text(), name)`"
        raise refusal("syntax", "lm.parse takes the text of a law, and this is a file's name", actual=text, hint=hint)
    context = new_context()
    for dialect in dialects if isinstance(dialects, Iterable) else [dialects]:
        require_instance(dialect, Dialect, "`dialects` is a list of xdsl.ir.Dialect")
        if dialect.name not in context.registered_dialect_names:
            context.load_dialect(dialect)
    return Law.assembled(from_text(text.removeprefix("\ufeff").replace("\r\n", "\n"), os.fspath(file), context))
