"""Fields and collections: what stages read and write."""

from __future__ import annotations

from typing import Any

import numpy as np

from localmath.dialects import law, limits
from localmath.frontend.descriptors.base import Descriptor, Frozen, Handles, is_importable
from localmath.frontend.descriptors.elements import RecordClasses, describe_element, element_of
from localmath.frontend.descriptors.extents import plain, require_at_most, shown, size_argument
from localmath.frontend.descriptors.spaces import Space
from localmath.frontend.errors import require_instance
from localmath.frontend.trace.dispatch import DISPATCH
from localmath.frontend.trace.symbolic import Unknown


class Store(Descriptor):
    """A field or a collection. `dtype` is one element, as a packed NumPy dtype."""

    dtype: np.dtype
    record_classes: RecordClasses
    __iter__ = None

    def __init__(self, name: str | None, dtype: Any, **attributes: Any) -> None:
        element, classes = element_of(dtype)
        super().__init__(name, dtype=element, record_classes=classes, **attributes)

    def __getstate__(self) -> dict[str, Any]:
        """A record's class that was defined in a function does not pickle. Its records become anonymous."""
        classes = {path: each for path, each in self.record_classes.items() if is_importable(each)}
        return vars(self) | {"record_classes": classes}

    @property
    def element_text(self) -> str:
        return describe_element(self.dtype, self.record_classes)

    def __getitem__(self, index: Any) -> Any:
        return DISPATCH.read(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        DISPATCH.write_from_python(self, index, value)


class Field(Store):
    """One value for each item of a space: a scalar, a fixed array or a record."""

    space: Space

    def __init__(self, space: Space, dtype: Any, *, name: str | None = None) -> None:
        require_instance(space, Space, "a field lies on an lm.Space")
        super().__init__(name, dtype, space=space)

    @property
    def flat(self) -> Flat:
        """In a stage, `f.flat[k]` is the k-th element in row-major order."""
        return Flat(self)

    def declare(self, handle: Handles) -> law.Declaration:
        return law.FieldOp(self.label, handle(self.space), self.dtype)

    def __repr__(self) -> str:
        return self._show(self.space.summary, self.element_text)


class FlatIndex(tuple):
    """The position in `f.flat[k]`, which is never a row's."""


class Flat(Frozen, Unknown):
    """A field's elements in one line."""

    field: Field
    __iter__ = None

    def __init__(self, field: Field) -> None:
        self._set(field=field)

    def __getitem__(self, position: Any) -> Any:
        return self.field[FlatIndex([position])]

    def __setitem__(self, position: Any, value: Any) -> None:
        self.field[FlatIndex([position])] = value

    def __repr__(self) -> str:
        return f"{self.field.label}.flat"


class Collection(Store):
    """A bounded list of records, kept between executions, and stored by group if `groups` is a space."""

    capacity: int
    groups: Space | None
    provenance: bool

    def __init__(
        self,
        dtype: Any,
        capacity: int | None,
        groups: Space | None = None,
        provenance: bool = True,
        *,
        name: str | None = None,
    ) -> None:
        require_instance(groups, Space | None, "a collection's groups are an lm.Space")
        require_instance(provenance, bool | np.bool_, "`provenance` is True or False")
        require_at_most("the number of groups", limits.TABLE_ROWS, groups.size if groups else 0)
        capacity = shown(size_argument(capacity, "a capacity", limits.TABLE_ROWS))
        super().__init__(name, dtype, capacity=capacity, groups=groups, provenance=bool(provenance))

    @property
    def records(self) -> Records:
        """In a stage, `c.records[k]` is the k-th live record."""
        return Records(self)

    def append(self, record: Any, group: Any = None, by: Any = None, *, keep: bool = False) -> None:
        """In a stage, add a record to those that replace the collection, or with `keep` to those that it holds."""
        DISPATCH.append(self, record, group, by, keep)

    def declare(self, handle: Handles) -> law.Declaration:
        groups = None if self.groups is None else handle(self.groups)
        return law.CollectionOp(self.label, self.dtype, plain(self.capacity), groups, self.provenance)

    def __repr__(self) -> str:
        grouped = [] if self.groups is None else [f"groups={self.groups.summary}"]
        return self._show(self.element_text, f"capacity={self.capacity!r}", *grouped)


PRINTS = Collection(law.PRINTED_RECORD, limits.PRINTS, provenance=False, name=law.PRINTED)
"""All laws print to it. It is among the descriptors of none, so it needs no binding."""


class Records(Frozen, Unknown):
    """The live records of a collection."""

    collection: Collection
    __iter__ = None

    def __init__(self, collection: Collection) -> None:
        self._set(collection=collection)

    def __getitem__(self, index: Any) -> Any:
        return DISPATCH.read_record(self.collection, index)

    def as_series(self) -> Any:
        return DISPATCH.all_records(self.collection)

    def __repr__(self) -> str:
        return f"{self.collection.label}.records"
