"""Relations, as functions from an item and a lane to what that lane holds. Errors raised here have no origin yet."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from localmath.backends.reference.storage import Snapshot, as_number
from localmath.backends.reference.tables import Rows, read_rows
from localmath.diagnostics import LocalMathError
from localmath.dialects import law
from localmath.dialects.facts import fact

Lanes = Callable[[int, int], int]


def unflatten(flat: int, shape: Sequence[int]) -> list[int]:
    coordinates = []
    for extent in reversed(shape):
        flat, coordinate = divmod(flat, extent)
        coordinates.append(coordinate)
    return coordinates[::-1]


def flatten(coordinates: Iterable[int], shape: Sequence[int]) -> int | None:
    """None outside the shape."""
    flat = 0
    for coordinate, extent in zip(coordinates, shape, strict=True):
        if not 0 <= coordinate < extent:
            return None
        flat = flat * extent + coordinate
    return flat


def with_parts(relations: Iterable[law.Relation]) -> set[law.Relation]:
    return {part for relation in relations for part in (relation, *with_parts(relation.parts))}


def _is_mutable(relation: law.Relation) -> bool:
    return fact(relation, "storage", {}).get("mutable", False)


def is_static(relation: law.Relation) -> bool:
    """Whether the lanes depend on no field and no mutable storage."""
    return not any(part.fields or _is_mutable(part) for part in with_parts([relation]))


def needs_rows(relation: law.Relation) -> bool:
    return relation.is_stored or isinstance(relation, law.InverseOp)


def is_settled_at_setup(relation: law.Relation) -> bool:
    return not _is_mutable(relation) if relation.is_stored else is_static(relation)


class Topology:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._rows: dict[str, Rows] = {}
        self.checks: dict[str, tuple[int | None, bool, int | None, int]] = {}
        """For a table: the generation last seen, whether it failed, the last one that passed, and how many have."""

    def refresh(self, relation: law.Relation) -> None:
        """Derives an inverse again. Copies and validates a table, unless its generation is the one that was copied."""
        name = relation.label.data
        if isinstance(relation, law.InverseOp):
            self._rows[name] = self._invert(relation)
            return
        tables, slot = self.snapshot.storage[name], fact(relation, "storage", {}).get("slot", 0)
        generation = int(tables["generation"].flat[slot]) if "generation" in tables else None
        seen, has_failed, passed, passes = self.checks.get(name, (None, False, None, 0))
        if generation is None or generation != seen or has_failed:
            self.checks[name] = generation, True, passed, passes
            self._rows[name] = read_rows(relation, tables, slot)
            self.checks[name] = generation, False, generation, passes + 1

    def _invert(self, inverse: law.InverseOp) -> Rows:
        (forward,) = inverse.parts
        lanes, degree = self.lanes(forward), forward.degree
        rows: Rows = [[] for _ in range(forward.codomain.size)]
        for item in range(forward.domain.size):
            for number in range(degree):
                try:
                    endpoint = lanes(item, number)
                except LocalMathError as error:
                    error.item = item
                    raise
                if endpoint >= 0:
                    rows[endpoint].append(item)
        for endpoint, row in enumerate(rows):
            if len(row) > inverse.degree:
                message = f"more items reach one endpoint than the degree of '{inverse.label.data}'"
                expected = f"at most {inverse.degree}"
                raise LocalMathError("bound_exceeded", message, item=endpoint, expected=expected, actual=len(row))
        return rows

    def lane_count(self, relation: law.Relation) -> Callable[[int], int]:
        name, degree = relation.label.data, relation.degree
        if isinstance(relation, law.FixedOp | law.PackedOp | law.InverseOp):
            return lambda item: len(self._rows[name][item])
        return lambda item: degree

    def lanes(self, relation: law.Relation) -> Lanes:
        match relation:
            case law.IdentityOp():
                return lambda item, number: item
            case law.AffineOp():
                return self._affine(relation)
            case law.BoundaryOp():
                return self._boundary(relation)
            case law.IndexOp():
                return self._index(relation)
            case law.MaskedOp():
                base, mask = self.lanes(relation.parts[0]), relation.fields[0].label.data
                return lambda item, number: base(item, number) if self.snapshot[mask][0][item] else law.ABSENT
            case law.ComposeOp() | law.SelectedOp():
                return self._chain(relation.parts)
            case law.ProductOp():
                return self._product(relation)
        return self._tabled(relation)

    def _tabled(self, relation: law.Relation) -> Lanes:
        name = relation.label.data

        def lane(item: int, number: int) -> int:
            row = self._rows[name][item]
            return row[number] if number < len(row) else law.ABSENT

        return lane

    def _affine(self, relation: law.AffineOp) -> Lanes:
        reach, shape = _reach(relation), relation.codomain.shape

        def lane(item: int, number: int) -> int:
            endpoint = flatten(reach(item, number), shape)
            return law.ABSENT if endpoint is None else endpoint

        return lane

    def _boundary(self, relation: law.BoundaryOp) -> Lanes:
        reach, shape, outside = _reach(relation.affine), relation.codomain.shape, self._outside(relation)
        wrapped = [axis for axis in law.values_of(relation.wrap) if shape[axis]]
        masks = [mask.label.data for mask in relation.fields]

        def lane(item: int, number: int) -> int:
            coordinates = reach(item, number)
            for axis in wrapped:
                coordinates[axis] %= shape[axis]
            endpoint = flatten(coordinates, shape)
            if endpoint is None:
                return outside(coordinates)
            return endpoint if all(self.snapshot[mask][0][endpoint] for mask in masks) else law.ABSENT

        return lane

    def _outside(self, relation: law.BoundaryOp) -> Callable[[list[int]], int]:
        if relation.ghosts is None:
            beyond = law.EXTERIOR if relation.exterior else law.ABSENT
            return lambda coordinates: beyond
        table, lower, padded = self._tabled(relation), law.values_of(relation.lower), relation.padded_shape

        def ghost_at(coordinates: list[int]) -> int:
            cell = flatten(map(sum, zip(coordinates, lower, strict=True)), padded)
            ghost = law.ABSENT if cell is None else table(cell, 0)
            return law.ABSENT if ghost == law.ABSENT else law.FIRST_GHOST - ghost

        return ghost_at

    def _index(self, relation: law.IndexOp) -> Lanes:
        (keys,) = relation.fields
        name, dtype, size = keys.label.data, keys.dtype.base, relation.codomain.size

        def lane(item: int, number: int) -> int:
            key = as_number(self.snapshot[name][number][item], dtype)
            if 0 <= key < size:
                return key
            if relation.optional:
                return law.ABSENT
            message = f"a key in '{name}' is outside '{relation.codomain.label.data}'"
            raise LocalMathError("out_of_range", message, expected=f"0 <= key < {size}", actual=key)

        return lane

    def _chain(self, hops: Sequence[law.Relation]) -> Lanes:
        lookups, degrees = [self.lanes(hop) for hop in hops], [hop.degree for hop in hops]

        def lane(item: int, number: int) -> int:
            for lookup, part in zip(lookups, unflatten(number, degrees), strict=True):
                if item < 0:
                    return law.ABSENT
                item = lookup(item, part)
            return item

        return lane

    def _product(self, relation: law.ProductOp) -> Lanes:
        factors, source, destination = relation.parts, relation.domain.shape, relation.codomain.shape
        lookups, degrees = [self.lanes(factor) for factor in factors], [factor.degree for factor in factors]

        def lane(item: int, number: int) -> int:
            axes = zip(lookups, unflatten(item, source), unflatten(number, degrees), strict=True)
            coordinates = [lookup(coordinate, part) for lookup, coordinate, part in axes]
            endpoint = flatten(coordinates, destination)
            if endpoint is None:
                return law.EXTERIOR if law.EXTERIOR in coordinates else law.ABSENT
            return endpoint

        return lane


def _reach(affine: law.AffineOp) -> Callable[[int, int], list[int]]:
    """The coordinates that a lane points at, before any policy."""
    shape, offsets = affine.domain.shape, affine.offsets
    return lambda item, number: [a + b for a, b in zip(unflatten(item, shape), offsets[number], strict=True)]
