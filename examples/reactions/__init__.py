"""A domain compiler with an xDSL dialect of its own: chemical reactions with diffusion, lowered to a law by a pass."""

from pathlib import Path

import localmath as lm
from examples.reactions.dialect import REACTION
from examples.reactions.passes import ReactionToLaw, Simplify
from localmath.dialects.text import from_text, new_context


def load(path: Path) -> lm.Law:
    """The law of a file of the reaction dialect. Each execution takes `steps` Euler steps of `dt`."""
    context = new_context()
    context.load_dialect(REACTION)
    module = from_text(path.read_text(encoding="utf-8"), str(path), context)
    module.verify()
    for step in (Simplify(), ReactionToLaw()):
        step.apply(context, module)
    return lm.Law.from_module(module)
