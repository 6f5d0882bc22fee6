"""Descriptors, and the two ways to write a stage: the notation and the explicit form."""

from localmath.frontend.derivatives import jvp, vjp
from localmath.frontend.descriptors import Collection, Descriptor, Field, KeyedCollection, Parameter, Space
from localmath.frontend.descriptors.boundaries import (
    ExteriorBoundary,
    GhostBoundary,
    MaskedBoundary,
    PeriodicBoundary,
    StrictBoundary,
)
from localmath.frontend.descriptors.extents import Extent
from localmath.frontend.descriptors.relations import (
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
from localmath.frontend.explicit.accesses import Access, CollectionAccess, SourcePositionAccess
from localmath.frontend.explicit.results import Emit, Publication, publish
from localmath.frontend.explicit.stage import Stage, coordinates, inline, located
from localmath.frontend.laws import Law, parse, repeat, sequence
from localmath.frontend.library.derivatives import custom_derivative, stop_gradient
from localmath.frontend.library.folds import fold, geometric_mean, mean
from localmath.frontend.library.functions import fma, where
from localmath.frontend.library.indexing import put, take
from localmath.frontend.library.iterators import cond, loop, while_loop
from localmath.frontend.notation.decorators import law, ordered
from localmath.frontend.stages.domains import CollectionCount, Control, interior, periodic
from localmath.frontend.stages.printing import show
from localmath.frontend.stages.publications import (
    EXISTING,
    PRESERVE,
    Collect,
    OrderedFold,
    Reduce,
    Resolve,
    Unique,
    reduce,
    resolve,
    unique,
)
from localmath.frontend.stages.reads import count, samples, source_position
from localmath.frontend.stages.rotation import rotate
from localmath.frontend.stages.writes import check, halt_when
from localmath.frontend.trace.series import bounded, span

__all__ = [
    "Access",
    "AffineRelation",
    "BoundaryRelation",
    "Collect",
    "Collection",
    "CollectionAccess",
    "CollectionCount",
    "Control",
    "Descriptor",
    "EXISTING",
    "Emit",
    "Extent",
    "ExteriorBoundary",
    "Field",
    "FixedRelation",
    "GhostBoundary",
    "IdentityRelation",
    "IndexRelation",
    "InverseRelation",
    "KeyedCollection",
    "Law",
    "MaskedBoundary",
    "MaskedRelation",
    "OrderedFold",
    "PRESERVE",
    "PackedRelation",
    "Parameter",
    "PeriodicBoundary",
    "ProductRelation",
    "Publication",
    "Reduce",
    "Relation",
    "Resolve",
    "RuntimeRelation",
    "SelectedRelation",
    "SourcePositionAccess",
    "Space",
    "Stage",
    "StrictBoundary",
    "Unique",
    "bounded",
    "check",
    "compose",
    "cond",
    "coordinates",
    "count",
    "custom_derivative",
    "fma",
    "fold",
    "geometric_mean",
    "halt_when",
    "inline",
    "interior",
    "jvp",
    "law",
    "located",
    "loop",
    "mean",
    "ordered",
    "parse",
    "periodic",
    "publish",
    "put",
    "reduce",
    "repeat",
    "resolve",
    "rotate",
    "samples",
    "sequence",
    "show",
    "source_position",
    "span",
    "stop_gradient",
    "take",
    "unique",
    "vjp",
    "where",
    "while_loop",
]
