"""localmath-opt with the reaction dialect and its passes: `python -m examples.reactions.opt FILE -p PASSES`."""

import sys
from collections.abc import Sequence

from examples.reactions.dialect import REACTION
from examples.reactions.passes import ReactionToLaw, Simplify
from localmath.cli.console import guarded
from localmath.cli.opt import OptMain


class ReactionOpt(OptMain):
    def register_all_dialects(self) -> None:
        super().register_all_dialects()
        self.ctx.load_dialect(REACTION)

    def register_all_passes(self) -> None:
        super().register_all_passes()
        self.register_pass(Simplify.name, lambda: Simplify)
        self.register_pass(ReactionToLaw.name, lambda: ReactionToLaw)


def main(arguments: Sequence[str] | None = None) -> int:
    return guarded(lambda: ReactionOpt(__doc__, arguments).run())


if __name__ == "__main__":
    sys.exit(main())
