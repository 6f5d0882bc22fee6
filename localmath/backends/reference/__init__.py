"""The reference backend: the plain serial loop, interpreted from the law dialect. It is the oracle of the others."""

from localmath.backends.reference.interpreter import Interpreter
from localmath.backends.reference.storage import CollectionState

__all__ = ["CollectionState", "Interpreter"]
