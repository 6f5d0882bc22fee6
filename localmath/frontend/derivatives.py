"""`lm.jvp` and `lm.vjp`: the laws that law-differentiate makes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from localmath.frontend.descriptors import Descriptor, Field, Parameter
from localmath.frontend.descriptors.declarations import descriptors_of
from localmath.frontend.errors import brief, refusal, require, require_instance, whole_number
from localmath.frontend.laws import Law

Pairs = Mapping[Any, Field]


def jvp(law: Law, pairs: Pairs) -> Law:
    """The law that also carries each listed field's partner from the tangent of its initial value to that of its final.

    A key is a field, a parameter or the name of one. A parameter's partner has one element.
    """
    return _derivative(law, pairs, False, None)


def vjp(law: Law, pairs: Pairs, *, memory: int | None = None) -> Law:
    """The law that also carries each partner from the cotangent of its field's final value to that of its initial.

    `memory` bounds the bytes of the repeats' checkpoints. The bits do not depend on it.
    """
    return _derivative(law, pairs, True, None if memory is None else whole_number(memory, "`memory`", 0, 2**62))


def _derivative(law: Law, pairs: Pairs, reverse: bool, memory: int | None) -> Law:
    from localmath.passes.differentiate import differentiate

    require_instance(law, Law, "a derivative is taken of a law")
    law.require_unlowered("a derivative")
    require(isinstance(pairs, Mapping) and pairs, "list each field with its partner: `{u: du}`", actual=brief(pairs))
    sources = [listed_in(law, key) for key in pairs]
    require(len(set(sources)) == len(sources), "a field or a parameter is listed twice")
    for source, partner in zip(sources, pairs.values(), strict=True):
        require_instance(partner, Field, f"the partner of {source.label} is an lm.Field")
        partner.adopt_name(f"d{source.label}")
    module, descriptors, extents = law.declaring(pairs.values())
    names = {descriptor: name for name, descriptor in descriptors.items()}
    named = {
        source.name if isinstance(source, Parameter) else names[source]: names[partner]
        for source, partner in zip(sources, pairs.values(), strict=True)
    }
    differentiate(module, named, reverse, memory)
    made = Law.assembled(module, descriptors_of(module, extents, descriptors), extents, law.watches)
    return made.using(**law.options) if law.options else made


def listed_in(law: Law, key: Any) -> Descriptor:
    found = law.descriptors.get(key.name if isinstance(key, Parameter) else key) if not isinstance(key, Field) else key
    if not isinstance(found, Field | Parameter) or found not in law.descriptors.values():
        names = [name for name, each in law.descriptors.items() if isinstance(each, Field | Parameter)]
        raise refusal("descriptor", "the law has no such field or parameter", expected=names, actual=brief(key))
    return found
