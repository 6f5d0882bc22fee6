"""Running a law on MPI ranks. Only `lm.prepare(..., comm=)` imports this, and with it mpi4py."""

from localmath.runtime.ranks.prepared import prepare_on_ranks

__all__ = ["prepare_on_ranks"]
