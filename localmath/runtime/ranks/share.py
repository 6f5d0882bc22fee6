"""From the whole law and its bindings to a rank's own law, with bindings for that."""

from __future__ import annotations

import dataclasses
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from localmath.dialects import law as ops
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.text import to_text
from localmath.frontend import Law
from localmath.frontend.descriptors.declarations import descriptors_of
from localmath.frontend.errors import refusal
from localmath.passes.analysis import topology
from localmath.passes.distribute import LawDistribute
from localmath.passes.distribute.distribution import Distribution
from localmath.runtime.binding.bind import Bound
from localmath.runtime.binding.kinds import Binding
from localmath.runtime.binding.tables import bind_relation
from localmath.runtime.compilation import Compilation
from localmath.runtime.engine import Backend
from localmath.runtime.ranks.partition import partition_of
from localmath.runtime.ranks.program import CpuRankEngine
from localmath.runtime.ranks.spread import Spread, own_run
from localmath.runtime.ranks.team import Team


def _engine_on_ranks(engine: Backend, sparse: bool) -> Backend:
    if engine.target is None:
        raise refusal("option", "ranks need a backend that compiles", expected="cpu or cuda", actual=engine.name)
    if engine.target == "cpu":
        return CpuRankEngine(sparse)
    from localmath.runtime.ranks.devices import on_ranks

    return on_ranks(engine)


def share_of(
    bound: Bound, compilation: Compilation, team: Team, partition: Any
) -> tuple[Bound, Compilation, Distribution]:
    tuning, module = dict(compilation.tuning), bound.module.clone()
    depth, cache = tuning.pop("depth", 0), tuning.get("cache", LawDistribute.cache)
    named = {name: bound.bindings[key] for name, key in bound.law.descriptors.items() if key in bound.bindings}
    pieces = {name: binding.piece for name, binding in named.items() if binding.piece}
    relations = {name: op for name, op in ops.declarations(module).items() if isinstance(op, ops.FixedOp)}
    for name in pieces.keys() & relations:  # the facts of a rank's own rows
        set_fact(relations[name], "storage", None)
    team.note(f"{to_text(module, locations=False)}{[*pieces]}".encode())
    wishes = partition_of(bound.law, bound.module, partition, team)

    tables: dict[str, Any] = {}
    for name, fixed in relations.items():
        if name in pieces:
            spread = Spread(team, pieces[name], name)
            tables[name] = spread.runs
            wishes.givers.setdefault(fixed.domain.shape, spread.givers)
        elif name in named and not topology.is_mutable(fixed):
            tables[name] = {part: own_run(team, table) for part, table in named[name].initial.items()}
    distribution = LawDistribute(team.rank, team.size, depth, cache).distribute(module, tables, wishes, team)

    _forget_rank(module)
    descriptors, declared = descriptors_of(module), ops.declarations(module)
    distribution.replaced |= pieces.keys() & relations
    gone = (*distribution.parts, *distribution.collections, *distribution.replaced - set(declared))
    split = {bound.law.descriptors.get(name) for name in gone}
    bindings = {key: binding for key, binding in bound.bindings.items() if key not in split and not binding.piece}
    for name in (name for name in pieces if name not in distribution.parts):
        key: Any = bound.law.descriptors[name]
        if name not in relations:
            bindings[key] = completed(team, named[name], name)
        elif team.meet(flag=name in declared):  # some stage needs it whole
            whole = {part: team.joined(run) for part, run in tables[name].items()}
            bindings[key] = bind_relation(named[name].sized, whole, name)  # type: ignore[arg-type]
    for name, op in declared.items():
        original: Any = bound.law.descriptors.get(name)
        if name in distribution.tables:
            bindings[descriptors[name]] = bind_relation(descriptors[name], distribution.tables.pop(name), name)  # type: ignore[arg-type]
        elif original in bindings:
            descriptors[name] = original
        elif isinstance(op, ops.CollectionOp) and fact(op, "outbox"):
            bindings[descriptors[name]] = Binding("owned")
        elif isinstance(op, ops.FieldOp):
            facts = fact(op, "storage", {"kind": "owned"})
            if facts["kind"] == "borrowed":
                hint = "bind it to `lm.allocate(array)`, and read it with `prepared.numpy(field)`"
                raise refusal(
                    "storage", f"{name} is split over the ranks, so it cannot borrow a whole array", hint=hint
                )
            bindings[descriptors[name]] = Binding(facts["kind"], facts)
    law = Law.assembled(module, descriptors)
    engine = _engine_on_ranks(compilation.engine, bool(distribution.live))
    local = dataclasses.replace(compilation, law=law, module=module, engine=engine, tuning=tuning)
    return Bound(law, bindings, module), local, distribution


def completed(team: Team, binding: Binding, name: str) -> Binding:
    """Of a field that every rank holds."""
    assert binding.piece is not None
    space = binding.sized.space  # type: ignore[union-attr]
    whole = {
        k: rows.reshape(space.extents + rows.shape[1:]) for k, rows in Spread(team, binding.piece, name).whole().items()
    }
    return dataclasses.replace(binding, initial=whole, piece=None)


def _forget_rank(module: ModuleOp) -> None:
    """Blocks that differ only in where they lie then have the same text."""
    set_fact(module, "law.rank", True)
    for space in (op for op in module.ops if isinstance(op, ops.SpaceOp)):
        set_fact(space, "part", {name: x for name, x in fact(space, "part", {}).items() if name != "holds"} or None)
