"""The lanes of each kind of relation, as index arithmetic and table reads."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import SSAValue

from localmath.dialects import law, plan
from localmath.passes.analysis.gaps import is_ragged
from localmath.passes.analysis.topology import can_fail, fields_of, is_total
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.memory import Array, Site, unravel
from localmath.passes.emit.steps import Plan
from localmath.sizes import (
    at_most,
    same,
)


@dataclass(frozen=True)
class Table:
    """Validated rows of endpoints; `lengths` is one past each row's last present lane."""

    endpoints: Array
    lengths: Array | None


@dataclass(frozen=True)
class Lists:
    """A list for each key, which runs from its entry of `starts` to the next."""

    starts: Array
    entries: Array
    keys: int

    def span(self, b: Builder, key: Index) -> tuple[Index, Index]:
        begin = self.starts.load_index(b, key)
        return begin, b.sub(self.starts.load_index(b, b.add(key, 1)), begin)

    def entry(self, b: Builder, key: Index, position: Index) -> Index:
        begin, length = self.span(b, key)
        return b.choose(
            b.below(position, length), lambda: self.entries.load_index(b, b.add(begin, position)), law.ABSENT
        )


@dataclass
class Tables:
    """What has been built so far."""

    plan: Plan
    rows: dict[law.Relation, Table] = field(default_factory=dict)
    lists: dict[law.Declaration, Lists] = field(default_factory=dict)
    """An inverse's items by endpoint; a collection's positions by source item."""


def keys_of(relation: law.Relation, using: Sequence[SSAValue]) -> dict[law.FieldOp, Array]:
    return dict(zip(fields_of(relation), map(Array.of, using), strict=True))


@dataclass(frozen=True)
class Lanes:
    """Unless `checked`, every key is known to be in range. `stage` is named for checks outside its steps."""

    tables: Tables
    b: Builder
    fields: Mapping[law.FieldOp, Array]
    checked: bool = False
    stage: str | None = None

    def count(self, relation: law.Relation, site: Site) -> Index:
        b, tables = self.b, self.tables
        if relation in tables.lists:
            return tables.lists[relation].span(b, site.flat(b))[1]
        lengths = tables.rows[relation].lengths if relation in tables.rows else None
        return lengths.load_index(b, site.flat(b)) if lengths else relation.degree

    def any_lane(self, relation: law.Relation, site: Site, lane: Index) -> Index:
        if isinstance(lane, int):
            return self.lane(relation, site, lane) if 0 <= lane < relation.degree else law.ABSENT
        return self.b.choose(self.b.below(lane, relation.degree), lambda: self.lane(relation, site, lane), law.ABSENT)

    def lane(self, relation: law.Relation, site: Site, lane: Index) -> Index:
        b = self.b
        if same(relation.domain.size, 0):
            return law.ABSENT
        match relation:
            case law.IdentityOp():
                return site.flat(b)
            case law.AffineOp() | law.BoundaryOp():
                return self.offset_lane(relation, site, lane)
            case law.IndexOp():
                return self.key_lane(relation, site, lane)
            case law.MaskedOp():
                allowed = self.fields[relation.fields[0]].load(b, site)
                return b.choose(allowed, lambda: self.lane(relation.parts[0], site, lane), law.ABSENT)
            case law.ComposeOp() | law.SelectedOp():
                hops = relation.parts
                return self.chain(hops, site, unravel(b, lane, [hop.degree for hop in hops]))
            case law.InverseOp():
                return self.tables.lists[relation].entry(b, site.flat(b), lane)
            case law.ProductOp():
                return self.product_lane(relation, site, lane)
        return self.tables.rows[relation].endpoints.load_index(b, site.flat(b), lane)

    def chain(self, hops: Sequence[law.Relation], site: Site, lanes: Sequence[Index]) -> Index:
        endpoint = self.lane(hops[0], site, lanes[0])
        if len(hops) == 1:
            return endpoint
        present = None if is_total(hops[0]) else self.b.compare("sge", endpoint, 0)
        onward = Site(hops[1].domain.shape, (endpoint,))
        return self.b.choose(present, lambda: self.chain(hops[1:], onward, lanes[1:]), law.ABSENT)

    def past_gap(self, relation: law.Relation, site: Site, lane: Index) -> Index:
        """The end of a run of absent lanes that starts at this one, or else the lane itself."""
        b = self.b
        if same(relation.domain.size, 0) or not is_ragged(relation):
            return lane
        match relation:
            case law.MaskedOp():
                allowed = self.fields[relation.fields[0]].load(b, site)
                return b.choose(allowed, lambda: self.past_gap(relation.parts[0], site, lane), relation.degree)
            case law.ComposeOp() | law.SelectedOp():
                return self.past_chain_gap(relation.parts, site, lane)
            case law.ProductOp():
                return lane if can_fail(relation) else self.past_product_gap(relation, site, lane)
        return b.select(b.below(lane, self.count(relation, site)), lane, relation.degree)

    def past_chain_gap(self, hops: Sequence[law.Relation], site: Site, lane: Index) -> Index:
        b, (first, *rest) = self.b, hops
        if not rest:
            return self.past_gap(first, site, lane)
        width = math.prod(hop.degree for hop in rest)
        number = b.div(lane, width)
        endpoint = self.lane(first, site, number)

        def further_on() -> Sequence[Index]:
            onward = Site(rest[0].domain.shape, (endpoint,))
            return [b.add(b.mul(number, width), self.past_chain_gap(rest, onward, b.rem(lane, width)))]

        def here() -> Sequence[Index]:
            return [b.mul(b.max(self.past_gap(first, site, number), b.add(number, 1)), width)]

        return b.branch(b.compare("sge", endpoint, 0), further_on, here)[0]

    def past_product_gap(self, relation: law.ProductOp, site: Site, lane: Index) -> Index:
        b, end, width = self.b, lane, relation.degree
        for factor, coordinate in zip(relation.parts, site.coordinates(b), strict=True):
            width //= factor.degree
            number = b.rem(b.div(lane, width), factor.degree)
            leap = b.sub(self.past_gap(factor, Site(factor.domain.shape, (coordinate,)), number), number)
            end = b.max(end, b.mul(b.add(b.div(lane, width), leap), width))
        return end

    def key_lane(self, relation: law.IndexOp, site: Site, lane: Index) -> Index:
        b, keys, size = self.b, relation.fields[0], relation.codomain.size
        key = self.fields[keys].load_index(b, site, lane)
        inside = b.below(key, size)
        if not relation.optional and self.checked:
            message = f"a key of {keys.label.data!r} lies outside {relation.codomain.label.data!r}"
            b.check(inside, plan.Reason("out_of_range", message, "0 <= key <", self.stage).up_to(size), key)
        return b.select(inside, key, 0 if is_total(relation) else law.ABSENT)

    def product_lane(self, relation: law.ProductOp, site: Site, lane: Index) -> Index:
        b, factors = self.b, relation.parts
        lanes = unravel(b, lane, [factor.degree for factor in factors])
        ends = [
            self.lane(factor, Site(factor.domain.shape, (coordinate,)), number)
            for factor, coordinate, number in zip(factors, site.coordinates(b), lanes, strict=True)
        ]
        present = b.all(*(b.compare("sge", end, 0) for end in ends))
        interior = b.all(*(b.compare("ne", end, law.EXTERIOR) for end in ends))
        flat = Site(relation.codomain.shape, tuple(ends)).flat(b)
        return b.select(present, flat, b.select(interior, law.ABSENT, law.EXTERIOR))

    def offsets(self, affine: law.AffineOp, lane: Index) -> Sequence[Index]:
        if isinstance(lane, int):
            return affine.offsets[lane]
        b, rank = self.b, len(affine.domain.shape)
        table = self.tables.plan.table([IntegerAttr(step, i64) for row in affine.offsets for step in row], i64)
        return [b.index(b.load(table, b.add(b.mul(lane, rank), axis))) for axis in range(rank)]

    def offset_lane(self, relation: law.AffineOp | law.BoundaryOp, site: Site, lane: Index) -> Index:
        b, shape = self.b, relation.codomain.shape
        boundary = relation if isinstance(relation, law.BoundaryOp) else None
        wrapped = [axis for axis in law.values_of(boundary.wrap if boundary else None) if not same(shape[axis], 0)]
        steps = self.offsets(relation.affine if isinstance(relation, law.BoundaryOp) else relation, lane)
        reached = []
        for axis, (start, step) in enumerate(zip(site.coordinates(b), steps, strict=True)):
            start, step = (start, step) if isinstance(step, int) else (b.add(start, step), 0)
            reached.append(b.shift(start, step, shape[axis] if axis in wrapped else None))
        there = Site(shape, tuple(reached))
        inside = b.all(
            *(
                b.below(x, n)
                for axis, (x, n) in enumerate(zip(reached, shape, strict=True))
                if axis not in wrapped or not at_most(1, n)
            )
        )

        def endpoint() -> Sequence[Index]:
            masks = [self.fields[mask].load(b, there) for mask in relation.fields]
            return [b.select(b.all(*masks), there.flat(b), law.ABSENT) if masks else there.flat(b)]

        def outside() -> Sequence[Index]:
            if boundary and boundary.ghosts:
                return [self.ghost(boundary, reached)]
            return [law.EXTERIOR if boundary and boundary.exterior else law.ABSENT]

        return endpoint()[0] if is_total(relation) else b.branch(inside, endpoint, outside)[0]

    def ghost(self, boundary: law.BoundaryOp, reached: Sequence[Index]) -> Index:
        b, shape = self.b, boundary.padded_shape
        if same(math.prod(shape), 0):
            return law.ABSENT
        padded = Site(shape, tuple(map(b.add, reached, law.values_of(boundary.lower))))

        def entry() -> Index:
            ghost = self.tables.rows[boundary].endpoints.load_index(b, padded.flat(b))
            return b.select(b.compare("sge", ghost, 0), b.sub(law.FIRST_GHOST, ghost), law.ABSENT)

        return b.choose(b.all(*map(b.below, padded.held, shape)), entry, law.ABSENT)
