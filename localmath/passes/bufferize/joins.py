"""Ports that write at the same sites become one, whose element has the scalars of them all."""

import dataclasses
from collections.abc import Sequence

from xdsl.ir import Region

from localmath.dialects import plan
from localmath.passes.emit.builder import before, erase, region
from localmath.passes.emit.slices import inline


def join(ports: Sequence[plan.PortOp]) -> None:
    first, whole = ports[0], ports[0].parent_op()
    assert whole is not None
    kinds = tuple(kind for port in ports for kind in port.facts.kinds)
    facts = dataclasses.replace(first.facts, target=", ".join(port.facts.target for port in ports), kinds=kinds)
    seed = Region()
    if first.blank.blocks:
        seed = region([], lambda b: [x for port in ports for x in inline(b, port.blank)], first.location)
    memories = [memory for port in ports for memory in port.into]
    with before(first) as b:
        joined = b.insert(plan.PortOp([memories, [], first.site], facts, [seed, Region(), Region()]))
    order = {op: k for k, op in enumerate(whole.walk()) if isinstance(op, plan.EmitOp)}
    for emits in zip(*([op for op in order if op.to is port.handle] for port in ports), strict=True):
        last = max(emits, key=order.__getitem__)
        with before(last) as b:
            b.insert(plan.EmitOp(joined.handle, last.site, [value for emit in emits for value in emit.values]))
    for op in (*(emit for emit in order if emit.to.owner in ports), *ports):
        erase(op)
