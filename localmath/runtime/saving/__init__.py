"""`prepared.save` and `prepared.load`. They see a plan's ranks only through `Peers`, `owned` and `numpy`."""

from localmath.runtime.saving.peers import Peers
from localmath.runtime.saving.plans import load, save

__all__ = ["Peers", "load", "save"]
