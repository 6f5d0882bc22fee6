"""Running passes on IR from outside, and checking it at any level. Only a user's own code ends in a traceback."""

import contextlib
import os
import sys
import traceback
from collections.abc import Iterator

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from localmath.diagnostics import LocalMathError, SourceOrigin
from localmath.dialects.locations import error_at, origin_of
from localmath.dialects.verification import verify_op
from localmath.sizes import Undecided

_NOT_THE_USERS = sys.stdlib_module_names | {"localmath", "xdsl", "numpy", "immutabledict", "ordered_set", "cuda"}


def apply_pass(step: ModulePass, context: Context, module: ModuleOp) -> None:
    with coded_errors(origin_of(module), f"{step.name} cannot run on this IR"):
        step.apply(context, module)


@contextlib.contextmanager
def coded_errors(origin: SourceOrigin | None, message: str) -> Iterator[None]:
    """xDSL's verifiers, and passes and printers that are given unexpected IR, raise whatever they meet."""
    try:
        with decided(origin, message):
            yield
    except LocalMathError as error:
        error.origin = error.origin or origin
        raise
    except Exception as error:
        if is_users_bug(error) or os.environ.get("LOCALMATH_TRACEBACK", "0") not in ("", "0"):
            raise
        if isinstance(error, RecursionError):
            raise LocalMathError("limit", "the IR nests too deeply", origin=origin) from None
        reason = first_line(error) if isinstance(error, DiagnosticException) else repr(error)[:200]
        raise LocalMathError("invalid_ir", f"{message}: {reason}", origin=origin) from None


@contextlib.contextmanager
def decided(origin: SourceOrigin | None, message: str) -> Iterator[None]:
    """For callers that have no values of the extents to fall back on."""
    try:
        yield
    except Undecided as error:
        hint = 'give the extents their values first, with `--extent n=5` or the pass `law-specialize{extents="n=5"}`'
        message = f"{message}: it depends on the extents: {error}"
        raise LocalMathError("binding", message, origin=origin, hint=hint) from None


def verify_alone(op: Operation) -> None:
    try:
        verify_op(op)
    except LocalMathError:
        raise
    except Exception as error:  # xDSL's verifiers raise several types
        if is_users_bug(error):
            raise
        reason = " ".join(str(error.args[0] if error.args else error).split())
        raise error_at(op, "invalid_ir", f"{op.name}: {reason}") from None


def is_users_bug(error: BaseException) -> bool:
    """Whether it came through a user's pass, pattern or verifier, and is not a diagnostic raised on purpose."""
    scopes = (frame.f_globals for frame, _ in traceback.walk_tb(error.__traceback__))
    packages = {(scope.get("__package__") or scope.get("__name__", "")).partition(".")[0] for scope in scopes}
    return not isinstance(error, DiagnosticException) and not packages <= _NOT_THE_USERS


def first_line(error: BaseException) -> str:
    return str(getattr(error, "msg", None) or error).strip().partition("\n")[0] or type(error).__name__
