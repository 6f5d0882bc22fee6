"""The law that passes time levels on."""

from __future__ import annotations

from localmath.float_mode import in_default_float_mode
from localmath.frontend.descriptors import Field
from localmath.frontend.errors import caller_origin, require, require_instance
from localmath.frontend.laws import Law
from localmath.frontend.stages.builder import StageBuilder
from localmath.frontend.stages.domains import Control, domain_of
from localmath.frontend.stages.emit import build_stage
from localmath.frontend.stages.writes import assign


@in_default_float_mode
def rotate(*fields: Field) -> Law:
    """`lm.rotate(old, now, new)` is the law `old, now, new = now, new, old`. In a repeat it copies nothing."""
    for field in fields:
        require_instance(field, Field, "lm.rotate takes fields")
    require(len(set(fields)) == len(fields) >= 2, "lm.rotate takes two or more different fields")
    for field in fields:
        is_alike = field.dtype == fields[0].dtype and field.space.is_like(fields[0].space)
        require(is_alike, "the fields of lm.rotate have one space and one type", expected=fields[0], actual=field)
    domain = domain_of(fields[0].space)
    builder = StageBuilder("rotate", domain, Control(), None, caller_origin(), lambda *_: None, notation=False)

    def body() -> None:
        item = builder.coordinates()
        for field, value in zip(fields, [source[item] for source in (*fields[1:], fields[0])], strict=True):
            assign(field, item, value)

    return build_stage(builder, body)
