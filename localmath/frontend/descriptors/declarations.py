"""Descriptors as the declarations of a module, and back."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue

from localmath.diagnostics import LocalMathError
from localmath.dialects import law
from localmath.dialects.locations import origin_of
from localmath.frontend.descriptors import boundaries, relations
from localmath.frontend.descriptors.base import Descriptor
from localmath.frontend.descriptors.extents import Extent, plain, shown
from localmath.frontend.descriptors.keyed import KeyedCollection
from localmath.frontend.descriptors.parameters import Parameter, join_parameters
from localmath.frontend.descriptors.spaces import Space
from localmath.frontend.descriptors.stores import PRINTS, Collection, Field
from localmath.sizes import substituted, symbol


class Declarations:
    """Declares each descriptor once, after those that it refers to."""

    def __init__(self) -> None:
        self.ops: dict[Descriptor, law.Declaration] = {}
        self.parameters: dict[str, Parameter] = {}

    def handle(self, descriptor: Descriptor) -> SSAValue:
        if isinstance(descriptor, Parameter):
            descriptor = self._parameter(descriptor)
        if descriptor not in self.ops:
            self.ops[descriptor] = descriptor.declare(self.handle)
            if descriptor.is_scratch:
                law.make_scratch(self.ops[descriptor])
        return self.ops[descriptor].handle

    def _parameter(self, parameter: Parameter) -> Parameter:
        known = self.parameters.setdefault(parameter.name, parameter)
        joined = self.parameters[parameter.name] = join_parameters(known, parameter)
        if joined is not known:
            self.ops[joined] = self.ops.pop(known)
            self.ops[joined].properties = joined.declare(self.handle).properties
        return joined

    def finish(self, steps: Iterable[Operation]) -> tuple[ModuleOp, dict[str, Descriptor], dict[str, Extent]]:
        """The module, its descriptors and its extents. A second use of a name gets a number; parameters keep theirs."""
        descriptors: dict[str, Descriptor] = {}
        wanted = {descriptor.label for descriptor in self.ops}
        owners: dict[str, Descriptor] = dict(self.parameters)
        for descriptor in sorted(self.ops, key=lambda descriptor: descriptor.name is None):
            owners.setdefault(descriptor.label, descriptor)
        numbers: dict[str, int] = {}
        for descriptor, op in self.ops.items():
            name = label = descriptor.label
            while owners[label] is not descriptor and (name in wanted or name in descriptors):
                numbers[label] = numbers.get(label, 1) + 1
                name = f"{label}_{numbers[label]}"
            descriptors[name] = descriptor
            op.properties["label"] = StringAttr(name)
            op.handle.name_hint = name if name.isascii() and name.isidentifier() else None
        if descriptors.get(law.PRINTED) is PRINTS:
            del descriptors[law.PRINTED]
        module = law.new_module()
        module.body.block.add_ops([*self.ops.values(), *steps])
        # Extents without names are numbered, so that equal laws have equal text and share their code.
        symbols, numbered = law.extents_in(module), (f"_n{k}" for k in itertools.count())
        names = {old: next(numbered) if old.startswith("_") else old for old in symbols}
        if renamed := {old: symbol(new) for old, new in names.items() if old != new}:
            law.substitute(module.walk(), renamed)
        return module, descriptors, {new: shown(symbol(old)) for old, new in names.items()}


def extents_of(module: ModuleOp) -> dict[str, Extent]:
    """Extents for a verified module's names. One that starts with an underscore stands for none."""
    return {name: Extent(None if name.startswith("_") else name) for name in law.extents_in(module)}


def descriptors_of(
    module: ModuleOp, extents: Mapping[str, Extent] | None = None, known: Mapping[str, Descriptor] | None = None
) -> dict[str, Descriptor]:
    """New descriptors for a verified module's declarations, but for those that are `known`."""
    made: dict[Operation | None, Any] = {None: None}
    symbols = {name: plain(extent) for name, extent in (extents or {}).items()}
    for op in law.declarations(module).values():
        if known and op.label.data in known:
            made[op] = known[op.label.data]
            continue
        try:
            made[op] = _descriptor(op, made, tuple(substituted(size, symbols) for size in law.sizes_in(op)))
            if "scratch" in op.attributes:
                made[op]._set(is_scratch=True)
        except LocalMathError as error:
            error.origin = origin_of(op) or error.origin
            raise
    return {name: made[op] for name, op in law.declarations(module).items() if name != law.PRINTED}


def _descriptor(op: law.Declaration, made: dict[Any, Any], shape: tuple[int, ...]) -> Descriptor:
    name = op.label.data or None
    parts = [made[handle.owner] for handle in op.operands]
    match op:
        case law.SpaceOp():
            return Space(shape, (op.tag.data or None) if op.tag is not None else None, name=name)
        case law.FieldOp():
            return Field(parts[0], op.dtype, name=name)
        case law.CollectionOp() if op.keyed:
            return KeyedCollection(op.dtype["key"], op.dtype["value"], shape[0], name=name)
        case law.CollectionOp():
            return Collection(op.dtype, shape[0], made[op.groups], op.provenance is not None, name=name)
        case law.ParameterOp():
            return Parameter(op.label.data, op.dtype, None if op.bounds == (None, None) else op.bounds)
        case law.IdentityOp():
            return relations.IdentityRelation(parts[0], name=name)
        case law.AffineOp():
            return relations.AffineRelation(parts[0], parts[1], op.offsets, name=name)
        case law.BoundaryOp():
            return relations.BoundaryRelation(parts[0], _policy(op, made), name=name)
        case law.FixedOp():
            return relations.FixedRelation(parts[0], parts[1], op.degree, name=name)
        case law.PackedOp():
            return relations.PackedRelation(parts[0], parts[1], op.degree, name=name)
        case law.IndexOp():
            return relations.IndexRelation(parts[0], parts[1], op.optional is not None, name=name)
        case law.MaskedOp():
            return relations.MaskedRelation(parts[0], parts[1], name=name)
        case law.SelectedOp():
            return relations.SelectedRelation(parts[1], parts[0], name=name)
        case law.InverseOp():
            return relations.InverseRelation(parts[0], op.degree, name=name)
        case law.ProductOp():
            return relations.ProductRelation(parts[0], parts[1], parts[2:], name=name)
    return relations.compose(*parts, name=name)


def _policy(op: law.BoundaryOp, made: dict[Any, Any]) -> boundaries.Boundary:
    policy: boundaries.Boundary
    if op.ghosts is not None:
        policy = boundaries.GhostBoundary(law.values_of(op.lower), law.values_of(op.upper), made[op.ghosts])
    elif wrap := law.values_of(op.wrap):
        policy = boundaries.PeriodicBoundary(wrap, exterior=op.exterior is not None)
    else:
        policy = boundaries.StrictBoundary() if op.exterior is None else boundaries.ExteriorBoundary()
    for mask in op.masks:
        policy = boundaries.MaskedBoundary(made[mask.owner], policy)
    return policy
