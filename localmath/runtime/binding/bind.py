"""Checking a law's bindings, and recording in its IR whatever about them shapes the code."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from localmath.diagnostics import Collector
from localmath.dialects import law as ops
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.levels import is_scheduled
from localmath.float_mode import in_default_float_mode
from localmath.frontend import Collection, Descriptor, Field, Law, Relation
from localmath.frontend.descriptors.base import Displayed
from localmath.frontend.errors import brief, refusal
from localmath.frontend.trace.watches import require_unchanged
from localmath.passes.analysis.usage import is_temporary
from localmath.passes.specialize import specialize
from localmath.passes.verify import verify_law, verify_structure
from localmath.runtime.binding.aliasing import require_disjoint
from localmath.runtime.binding.contents import bind_collection
from localmath.runtime.binding.extents import Extents, solve
from localmath.runtime.binding.fields import bind_field
from localmath.runtime.binding.generic import Layouts, layout_equations, served_sizes
from localmath.runtime.binding.kinds import Allocation, Binding, Rows, Temporary
from localmath.runtime.binding.lowered import conformed
from localmath.runtime.binding.rows import bind_rows
from localmath.runtime.binding.tables import bind_relation, is_stored
from localmath.runtime.memory.arrays import LEGACY_STREAM, contiguous_strides
from localmath.runtime.memory.borrow import require_values
from localmath.sizes import Size, evaluate


class Bound(Displayed):
    """A law and its checked bindings. `module` copies `law.interface`, with a `storage` fact on each declaration.

    If it `is_generic`, the module's sizes and facts are symbolic, and `extents` has the value of each symbol.
    """

    def __init__(
        self,
        law: Law,
        bindings: Mapping[Descriptor, Binding],
        module: ModuleOp,
        extents: Mapping[str, int] | None = None,
        any_strides: bool = False,
    ) -> None:
        """With `any_strides`, a static law is generic too if an array is not contiguous."""
        self.law, self.bindings, self.module = law, bindings, module
        arrays = (array for binding in bindings.values() for array in binding.borrowed.values())
        strided = any_strides and any(a.strides != contiguous_strides(a.shape, a.dtype.itemsize) for a in arrays)
        self._any_strides = strided
        self.is_generic = strided or bool(law.extents and ops.extents_in(module))
        self.extents = dict(extents or {})
        layouts = Layouts(self.extents)
        _require_bound(module, law, bindings)
        self.used, self.written = ops.used_storage(module), ops.written_storage(module)
        for name, op in ops.declarations(module).items():
            binding = bindings.get(law.descriptors.get(name))  # type: ignore[arg-type]
            facts = _facts(op, binding, name in self.used)
            if not self.is_generic:
                set_fact(op, "storage", facts)
            elif not law.is_lowered:
                set_fact(op, "storage", facts and layouts.facts(op, facts))
        self._require_usable()

    def holding(self, bindings: Mapping[Descriptor, Binding], extents: Mapping[str, int]) -> Bound:
        """The same module, with other bindings that its facts describe."""
        other = copy.copy(self)
        other.bindings, other.extents = bindings, dict(extents)
        other._require_usable()
        return other

    def _require_usable(self) -> None:
        held = ((name, self.bindings.get(self.law.descriptors.get(name))) for name in self.used)  # type: ignore[arg-type]
        lent = [(name, array) for name, binding in held if binding for array in binding.borrowed.values()]
        for name, array in lent:
            if name in self.written and not array.writable:
                hint = "bind a writable array, or `lm.allocate(values)` for a copy"
                raise refusal("storage", f"{name} is written, and its array is read-only", hint=hint)
        require_disjoint(lent, self.written)

    def on(self, module: ModuleOp, is_static: bool = False) -> Bound:
        """The same bindings, on another module with the same declarations."""
        extents = {name: self.extents[name] for name in self.law.extents}
        return Bound(self.law, self.bindings, module, extents, self._any_strides and not is_static)

    def specialized(self) -> Bound:
        """With a static module."""
        if not self.is_generic:
            return self
        specialize(module := self.module.clone(), self.extents)
        verify_structure(module)
        return self.on(module, is_static=True)

    def obstacle(self) -> str | None:
        """Why no generic code can serve these sizes."""
        for size, highest in served_sizes(self.module):
            if isinstance(size, Size) and evaluate(size, self.extents) > highest:
                return f"{size} is above {highest}"
        return None

    def require_intact(self) -> None:
        """Refuse what has been freed or moved since it was bound, be it borrowed or still to be copied."""
        require_unchanged(self.law.watches)
        for descriptor, binding in self.bindings.items():
            for loan in binding.loans:
                loan.renew(LEGACY_STREAM)
            for values in (binding.piece.rows if binding.piece else binding.initial).values():
                require_values(values, name_in(self.law, descriptor))

    def __repr__(self) -> str:
        names = {descriptor: name for name, descriptor in self.law.descriptors.items()}
        kinds = [
            f"{names.get(descriptor, descriptor.label)}: {held.kind}" for descriptor, held in self.bindings.items()
        ]
        return f"Bound({self.law!r}, {{{', '.join(kinds)}}})"


@in_default_float_mode
def bind(law: Law, bindings: Mapping[Any, Any], *, extents: Mapping[Any, int] | None = None) -> Bound:
    """Check storage against a law. A key is a descriptor, or its name in the law.

    `extents` gives those that no array does, by the extent or its name.
    """
    bound = bind_unverified(law, bindings, extents)
    if not law.is_lowered:
        verify_law(bound.specialized().module)
    return bound


def bind_unverified(law: Law, bindings: Mapping[Any, Any], extents: Mapping[Any, int] | None = None) -> Bound:
    """Leaves the checks on the IR to the pipeline, which a cached law skips."""
    if not isinstance(law, Law):
        hint = "decorate a function with `@lm.law(domain)`, or wrap an explicit stage in `lm.Law`"
        raise refusal("option", "this is not a law", actual=brief(law), hint=hint)
    if not isinstance(bindings, Mapping):
        raise refusal("option", "the bindings are not a mapping", expected="{field: storage}", actual=brief(bindings))
    require_unchanged(law.watches)
    given = {descriptor_for(law, key): _unwrapped(value) for key, value in bindings.items()}
    declared = {law.descriptors.get(name): op for name, op in ops.declarations(law.interface).items()}
    checked = {}
    with Collector() as errors:
        for field in _temporaries(law):
            if not isinstance(given.setdefault(field, Temporary()), Temporary):
                message = f"the text is scheduled with {name_in(law, field)} as a temporary, so its values are not kept"
                errors.add(refusal("storage", message, hint="leave it unbound, or start again from the law's own text"))
        with errors.attempt():
            _require_bound(law.interface, law, given)
        named = {key: (name_in(law, key), value) for key, value in given.items()}
        solved = None
        with errors.attempt():
            solved = Extents(law, named, extents)
        for key, (name, value) in named.items() if solved else ():
            with errors.attempt():
                checked[key] = _check(law, solved.sized(key), value, name, declared.get(key))
        if solved and law.is_lowered:
            _conform(law, checked, solved.values, errors)
    assert solved is not None
    return Bound(law, checked, law.interface.clone(), solved.values)


def _unwrapped(value: Any) -> Any:
    return value.values if isinstance(value, Allocation) and isinstance(value.values, Rows) else value


def _conform(law: Law, bindings: dict[Descriptor, Binding], values: dict[str, int], errors: Collector) -> None:
    """Lowered IR has its own symbols for layouts, which are added to `values`."""
    interface = law.interface.clone() if law.extents else law.interface
    declared = {law.descriptors.get(name): op for name, op in ops.declarations(interface).items()}
    known = [key for key in bindings if key in declared]
    if law.extents:
        for key in known:
            with errors.attempt():
                storage, name = ops.storage_of(declared[key]), declared[key].label.data
                solve(list(layout_equations(storage, bindings[key].facts, name)), values)
        specialize(interface, values)
    for key in known:
        with errors.attempt():
            bindings[key] = conformed(declared[key], bindings[key])


def descriptor_for(law: Law, key: object) -> Descriptor:
    descriptor = law.descriptors.get(key) if isinstance(key, str) else key
    if isinstance(descriptor, Field | Collection) or (isinstance(descriptor, Relation) and is_stored(descriptor)):
        return descriptor
    hint = "only fields, collections and fixed, packed or ghost relations have storage; parameters go to `run`"
    raise refusal("storage", f"{brief(key)} has no storage", hint=hint)


def name_in(law: Law, descriptor: Descriptor) -> str:
    if law.descriptors.get(descriptor.label) is descriptor:
        return descriptor.label
    return next((name for name, other in law.descriptors.items() if other is descriptor), descriptor.label)


def _temporaries(law: Law) -> list[Descriptor]:
    """Once there is a schedule they are settled, since it may no longer store them."""
    declarations = ops.declarations(law.interface) if is_scheduled(law.module) else {}
    storages = {name: fact(op, "storage") for name, op in declarations.items() if isinstance(op, ops.FieldOp)}
    kinds = {name: storage.get("kind") for name, storage in storages.items() if isinstance(storage, dict)}
    return [law.descriptors[name] for name, kind in kinds.items() if kind == "temporary"]


def _check(law: Law, descriptor: Descriptor, value: Any, name: str, op: ops.Declaration | None) -> Binding:
    if isinstance(value, Rows):
        binding = bind_rows(descriptor, value, name)
    elif isinstance(descriptor, Field):
        binding = bind_field(descriptor, value, name)
    elif isinstance(descriptor, Collection):
        binding = bind_collection(descriptor, _keys(law, op), value, name)
    else:
        assert isinstance(descriptor, Relation)
        binding = bind_relation(descriptor, value, name)
    return replace(binding, sized=descriptor)


def _keys(law: Law, op: ops.Declaration | None) -> ops.StoredKeys:
    if not isinstance(op, ops.CollectionOp):
        return ops.StoredKeys()
    return (ops.use_of(op) or ops.Use()).stored_keys if law.is_lowered else ops.stored_keys(op)


def _require_bound(module: ModuleOp, law: Law, bindings: Mapping[Descriptor, object]) -> None:
    """A field or a collection that a domain's pass has added needs no binding, nor does a text's own temporary."""
    declarations = ops.declarations(module)
    missing = [
        name
        for name in ops.used_storage(module)
        if law.descriptors.get(name) not in bindings
        and (name in law.descriptors or not isinstance(declarations[name], ops.Store))
        and not (is_temporary(declarations[name]) or "scratch" in declarations[name].attributes)
    ]
    if missing:
        raise refusal("missing_binding", f"nothing is bound to {', '.join(missing)}", expected=missing)


def _facts(op: ops.Declaration, binding: Binding | None, used: bool) -> dict[str, Any] | None:
    if not used:
        return None
    if binding is None:
        return {"kind": "temporary"} if isinstance(op, ops.FieldOp) else None
    return binding.facts
