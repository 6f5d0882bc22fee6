"""`prepared.save` and `prepared.load`. They see a plan's ranks only through `comm`, `owned`, `numpy` and `set`."""

from localmath.runtime.saving.plans import load, save

__all__ = ["load", "save"]
