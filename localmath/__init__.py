"""LocalMath: a stage means the plain serial loop, and every backend gives that loop's bits."""

from localmath import frontend
from localmath.diagnostics import LocalMathError, SourceOrigin
from localmath.frontend import *  # noqa: F403

__all__ = ["LocalMathError", "SourceOrigin"]
__all__ += frontend.__all__
