"""Random relations of every kind, with what a stage must know to use one without failing."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tools.fuzz.inputs import LAYOUTS
from tools.fuzz.world import Space, World

WIDEST = 16


@dataclass(frozen=True)
class Relation:
    """`crowding` bounds the lanes that reach one endpoint. `total` says that no lane is absent."""

    name: str
    domain: Space
    codomain: Space
    degree: int
    crowding: int
    total: bool
    fields: frozenset = frozenset()
    ghosts: Space | None = None


def relation_from(
    world: World, domain: Space, avoid: Container[object] = frozenset(), single: bool = False
) -> Relation:
    """One that reads no field in `avoid`. With `single` its degree is 1."""
    known = [
        r for r in world.relations if r.domain == domain and not r.fields & avoid and (r.degree == 1 or not single)
    ]
    if known and world.chance(0.5):
        return world.choice(known)
    while True:
        relation = _any(world, domain, None, 1 if single else world.between(1, 4), depth=2, ghosts=not single)
        if relation.degree <= (1 if single else WIDEST) and not relation.fields & avoid:
            world.relations.append(relation)
            return relation


def mesh_on(world: World, domain: Space) -> Relation:
    """A stored relation. In half of them, neighbouring items have neighbouring endpoints."""
    spread = world.choice(["sorted", "sorted", "even", "skewed"])
    return _fixed(world, domain, domain if world.chance(0.6) else None, world.between(1, 3), 0, spread=spread)


def _any(
    world: World, domain: Space, codomain: Space | None, degree: int, depth: int, ghosts: bool = False
) -> Relation:
    alike = codomain is None or len(codomain.shape) == len(domain.shape)
    weights = {
        _identity: codomain in (None, domain),
        _affine: 2 * alike,
        _boundary: 4 * alike,
        _fixed: 4,
        _packed: 2,
        _index: 3,
        _masked: 2 * bool(depth),
        _chain: 3 * bool(depth),
        _inverse: 3 * bool(depth),
        _product: 3 * (depth > 0 and alike and len(domain.shape) > 1),
    }
    make = world.weighted(weights)
    if make is _boundary and ghosts and world.chance(0.3):
        make = _ghostly
    return make(world, domain, codomain, degree, depth - 1)


def _identity(world: World, domain: Space, codomain: Space | None, degree: int, depth: int) -> Relation:
    return Relation(world.declare("r", f"lm.IdentityRelation({domain.name})"), domain, domain, 1, 1, True)


def _affine(world: World, domain: Space, codomain: Space | None, degree: int, depth: int) -> Relation:
    rank = len(domain.shape)
    codomain = codomain or (domain if world.chance(0.7) else world.new_space(rank=rank))

    def offset() -> tuple[int, ...]:
        return tuple(world.choice([-1, -1, 0, 0, 1, 1, 2, -3, 11]) for _ in range(rank))

    options = f"offsets={tuple(offset() for _ in range(degree))}, origin={offset() if world.chance(0.2) else None}"
    name = world.declare("r", f"lm.AffineRelation({domain.name}, {codomain.name}, {options})")
    return Relation(name, domain, codomain, degree, degree, False)


def _under(world: World, base: Relation, policy: str, **changes: Any) -> Relation:
    if world.chance(0.25):
        mask = world.flag(base.codomain)
        policy, changes = f"lm.MaskedBoundary({mask.name}, {policy})", changes | {"fields": {mask}, "total": False}
    return replace(base, name=world.declare("r", f"lm.BoundaryRelation({base.name}, {policy})"), **changes)


def _boundary(world: World, domain: Space, codomain: Space | None, degree: int, depth: int) -> Relation:
    base = _affine(world, domain, codomain, degree, depth)
    if world.chance(0.4):
        return _under(world, base, world.choice(["lm.StrictBoundary()", "lm.ExteriorBoundary()"]))
    axes = world.choice([None, None, (world.between(0, len(domain.shape) - 1),)])
    turns = math.prod(map(_crowding, domain.shape, base.codomain.shape))
    total = axes is None and base.codomain.size > 0
    return _under(world, base, f"lm.PeriodicBoundary({axes})", total=total, crowding=degree * turns)


def _ghostly(world: World, domain: Space, codomain: Space | None, degree: int, depth: int) -> Relation:
    base, ghosts = _affine(world, domain, codomain, degree, depth), world.space()
    lower, upper = (tuple(world.between(0, 2) for _ in domain.shape) for _ in range(2))
    relation = _under(world, base, f"lm.GhostBoundary({lower}, {upper}, {ghosts.name})", ghosts=ghosts)
    _bind(world, relation.name, "even", holes=True, mutable=world.chance(0.3))
    return relation


def _crowding(lanes: int, endpoints: int, spread: str = "even") -> int:
    return -(-lanes // max(endpoints, 1)) if spread in ("even", "sorted") else lanes


def _bind(world: World, name: str, spread: str, holes: bool, mutable: bool) -> None:
    options = f"holes={holes}, bad={world.risky()}, layout={world.choice(LAYOUTS) if mutable else None!r}"
    world.bindings[name] = f"inputs.relation({name}, {world.seed()}, {spread!r}, {options})"


def _fixed(
    world: World,
    domain: Space,
    codomain: Space | None,
    degree: int,
    depth: int,
    kind: str = "Fixed",
    spread: str | None = None,
) -> Relation:
    codomain, spread = codomain or world.space(), spread or world.spread()
    holes, packed = world.chance(0.5), kind == "Packed"
    name = world.declare("r", f"lm.{kind}Relation({domain.name}, {codomain.name}, {degree})")
    _bind(world, name, spread, holes, mutable=packed or world.chance(0.3))
    crowding = _crowding((domain.size + 3 * packed) * degree, codomain.size, spread)
    return Relation(name, domain, codomain, degree, crowding, codomain.size > 0 and not holes)


def _packed(world: World, domain: Space, codomain: Space | None, degree: int, depth: int) -> Relation:
    return _fixed(world, domain, codomain, degree, depth, "Packed")


def _index(world: World, domain: Space, codomain: Space | None, degree: int, depth: int) -> Relation:
    codomain, spread = codomain or world.space(), world.spread()
    optional = world.chance(0.4) or not codomain.size
    shape = () if degree == 1 and world.chance(0.8) else (degree,)
    keys = world.key_field(domain, codomain.size + 2 * optional, shape, spread)
    name = world.declare("r", f"lm.IndexRelation({keys.name}, {codomain.name}, optional={optional})")
    crowding = _crowding(domain.size * degree, codomain.size, spread)
    return Relation(name, domain, codomain, degree, crowding, not optional, frozenset([keys]))


def _masked(world: World, domain: Space, codomain: Space | None, degree: int, depth: int) -> Relation:
    base, mask = _any(world, domain, codomain, degree, depth), world.flag(domain)
    name = world.declare("r", f"lm.MaskedRelation({base.name}, {mask.name})")
    return replace(base, name=name, total=False, fields=base.fields | {mask})


def _joined(name: str, domain: Space, codomain: Space, parts: Sequence[Relation]) -> Relation:
    degree, crowding = math.prod(part.degree for part in parts), math.prod(part.crowding for part in parts)
    fields = frozenset().union(*(part.fields for part in parts))
    return Relation(name, domain, codomain, degree, crowding, all(part.total for part in parts), fields)


def _chain(world: World, domain: Space, codomain: Space | None, degree: int, depth: int) -> Relation:
    first = _any(world, domain, None, world.between(1, degree), depth)
    second = _any(world, first.codomain, codomain, degree, depth)
    selected = first.degree == 1 and world.chance(0.5)
    source = (
        f"lm.SelectedRelation({second.name}, {first.name})" if selected else f"lm.compose({first.name}, {second.name})"
    )
    return _joined(world.declare("r", source), domain, second.codomain, [first, second])


def _inverse(world: World, domain: Space, codomain: Space | None, degree: int, depth: int) -> Relation:
    forward = _any(world, codomain or world.space(), domain, degree, depth)
    degree = max(1, int(forward.crowding) - world.risky())  # a degree is static
    if degree > WIDEST:
        return _fixed(world, domain, codomain, 1, depth)
    name = world.declare("r", f"lm.InverseRelation({forward.name}, {degree})")
    return Relation(name, domain, forward.domain, degree, forward.degree, False, forward.fields)


def _product(world: World, domain: Space, codomain: Space | None, degree: int, depth: int) -> Relation:
    codomain = codomain or (domain if world.chance(0.5) else world.new_space(rank=len(domain.shape)))
    factors = [
        _any(world, world.new_space((source,)), world.new_space((destination,)), min(degree, 2), depth)
        for source, destination in zip(domain.shape, codomain.shape, strict=True)
    ]
    names = ", ".join(factor.name for factor in factors)
    name = world.declare("r", f"lm.ProductRelation({domain.name}, {codomain.name}, ({names}))")
    return _joined(name, domain, codomain, factors)
