"""Counter-based random numbers. They have no state, and give the same bits inside a stage and on NumPy arrays."""

from localmath.frontend.library.draws import bits, integers, normal, uniform

__all__ = ["bits", "integers", "normal", "uniform"]
