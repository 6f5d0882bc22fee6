"""Descriptors, and the two ways to write a stage: the notation and the explicit form."""

from localmath.frontend.boundaries import (
    ExteriorBoundary,
    GhostBoundary,
    MaskedBoundary,
    PeriodicBoundary,
    StrictBoundary,
)
from localmath.frontend.descriptors import Collection, Descriptor, Field, Parameter, Space
from localmath.frontend.laws import Law, parse, repeat, sequence
from localmath.frontend.relations import (
    AffineRelation,
    BoundaryRelation,
    FixedRelation,
    IdentityRelation,
    IndexRelation,
    InverseRelation,
    MaskedRelation,
    PackedRelation,
    ProductRelation,
    Relation,
    RuntimeRelation,
    SelectedRelation,
    compose,
)

__all__ = [
    "AffineRelation",
    "BoundaryRelation",
    "Collection",
    "Descriptor",
    "ExteriorBoundary",
    "Field",
    "FixedRelation",
    "GhostBoundary",
    "IdentityRelation",
    "IndexRelation",
    "InverseRelation",
    "Law",
    "MaskedBoundary",
    "MaskedRelation",
    "PackedRelation",
    "Parameter",
    "PeriodicBoundary",
    "ProductRelation",
    "Relation",
    "RuntimeRelation",
    "SelectedRelation",
    "Space",
    "StrictBoundary",
    "compose",
    "parse",
    "repeat",
    "sequence",
]
