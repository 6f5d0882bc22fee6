"""LocalMath: a stage means the plain serial loop, and every backend gives that loop's bits."""

from localmath.float_mode import DefaultFloatMode

with DefaultFloatMode():  # modules compute constants, and Python keeps those in its bytecode files
    from localmath import frontend, random
    from localmath.diagnostics import LocalMathError, SourceOrigin
    from localmath.frontend import *  # noqa: F403
    from localmath.runtime import calls as _calls  # noqa: F401 (it makes laws callable)
    from localmath.runtime.binding.bind import Bound, bind
    from localmath.runtime.binding.contents import Contents
    from localmath.runtime.binding.kinds import MutableRelationStorage, allocate, rows, temporary
    from localmath.runtime.cpu.precompiled import Precompiled
    from localmath.runtime.cuda.options import CUDA
    from localmath.runtime.displays import describe
    from localmath.runtime.inspection import compilation_report, inspect
    from localmath.runtime.plan import Plan, plan, prepare
    from localmath.runtime.prepared import Prepared, storage
    from localmath.runtime.receipts import Receipt, waitall
    from localmath.runtime.validation import Validation

__all__ = [
    "CUDA",
    "Bound",
    "Contents",
    "LocalMathError",
    "MutableRelationStorage",
    "Plan",
    "Precompiled",
    "Prepared",
    "Receipt",
    "SourceOrigin",
    "Validation",
    "allocate",
    "bind",
    "compilation_report",
    "describe",
    "inspect",
    "plan",
    "prepare",
    "random",
    "rows",
    "storage",
    "temporary",
    "waitall",
]
__all__ += frontend.__all__
