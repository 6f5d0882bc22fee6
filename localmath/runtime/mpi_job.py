"""The end of an MPI job's process. Every program imports this, since a rank can fail before it prepares anything."""

from __future__ import annotations

import atexit
import sys
import weakref
from typing import Any

_teams: weakref.WeakSet[Any] = weakref.WeakSet()


def leave_at_exit(team: Any) -> None:
    _teams.add(team)


def leave_teams() -> None:
    for team in list(_teams):
        team.leave()


def uncaught() -> BaseException | None:
    """Test runners record the errors that they catch in the same place, but those never reach the outermost frame."""
    trace = getattr(sys, "last_traceback", None)
    is_prompt = hasattr(sys, "ps1")
    return sys.last_value if trace is not None and trace.tb_frame.f_back is None and not is_prompt else None


@atexit.register
def _end() -> None:
    """After an uncaught error the job is aborted: MPI_Finalize would wait for ranks that wait for this one."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not mpi.Is_initialized() or mpi.Is_finalized():
        return
    if mpi.COMM_WORLD.size > 1 and (error := uncaught()) is not None:
        from mpi4py.run import set_abort_status

        set_abort_status(error)
    else:
        leave_teams()
