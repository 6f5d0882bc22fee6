"""The manifest of loops that came as text is one that a runtime can act on. The code itself is trusted."""

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from localmath.diagnostics import catalogue
from localmath.dialects import law, limits
from localmath.dialects.attributes import from_plain
from localmath.dialects.locations import error_at, origin_of
from localmath.dialects.manifest import REPORT_WORDS, Buffer, Failure, Manifest
from localmath.dialects.scalars import DTYPE_NAMES
from localmath.passes.manager import coded_errors

_OWNERS = {"field": law.FieldOp, "collection": law.CollectionOp, "table": law.Relation, "parameter": law.ParameterOp}
_SAMPLE = 8
"""Sizes are checked with this value for each extent."""


def verify_manifest(module: ModuleOp, interface: ModuleOp) -> None:
    def require(condition: object, message: str) -> None:
        if not condition:
            raise error_at(module, "invalid_ir", f"in `plan.manifest`, {message}")

    declarations = law.declarations(interface)
    with coded_errors(origin_of(module), "`plan.manifest` is not valid"):
        manifest = Manifest.of(module)
        manifest = manifest.at(dict.fromkeys(from_plain(tuple[str, ...], manifest.extents, "extents"), _SAMPLE))
        holders = [(buffer.dtype, buffer.shape) for buffer in manifest.buffers if buffer.role == "extents"]
        wanted = [("int64", [len(manifest.extents)])] if manifest.extents else []
        require(holders == wanted, "one buffer holds an int64 for each of `extents`")
        require(
            0 <= from_plain(int, manifest.workspace, "workspace") <= limits.WORKSPACE, "`workspace` is out of range"
        )
        require(not manifest.calls, "there are `calls` of the host, which only ranks make")
        require([buffer.role for buffer in manifest.buffers].count("status") == 1, "there is one status buffer")
        for buffer in manifest.buffers:
            require(_is_whole(buffer), f"the buffer {buffer.name!r} has a wrong dtype, shape, strides or offset")
            fits = _fits_role(buffer, declarations.get(str(buffer.owner)), manifest.workspace)
            require(fits, f"the buffer {buffer.name!r} does not fit its role and its owner")
        for number, failure in enumerate(manifest.failures):
            require(_can_be_reported(failure), f"failure {number} has a wrong key, place or `actual`")
        (length,) = next(buffer.shape for buffer in manifest.buffers if buffer.role == "status")
        for words in manifest.validations.values():
            are_words = all(type(word) is int and 0 <= word < length for word in words)
            require(are_words and len(words) == 4, "each of `validations` is four words of the status buffer")
        require(all(isinstance(stage["name"], str) for stage in manifest.stages), "each stage has a name")
    entries = [op for op in module.ops if isinstance(op, func.FuncOp) and op.sym_name.data in ("lm_setup", "lm_run")]
    takes_all = [len(entry.function_type.inputs) == len(manifest.buffers) for entry in entries]
    require(takes_all == [True, True], "the buffers are the arguments of @lm_setup and of @lm_run")


def _is_whole(buffer: Buffer) -> bool:
    numbers = [*buffer.shape, *buffer.strides, buffer.offset]
    return (
        buffer.dtype in {dtype.name for dtype in DTYPE_NAMES}
        and len(buffer.shape) == len(buffer.strides)
        and all(type(number) is int and abs(number) < 2**62 for number in numbers)
        and min([*buffer.shape, buffer.offset]) >= 0
    )


def _fits_role(buffer: Buffer, owner: law.Declaration | None, workspace: int) -> bool:
    if buffer.role == "status":
        return buffer.dtype == "int64" and buffer.strides == [8] and REPORT_WORDS <= buffer.shape[0] < 2**31
    if buffer.role == "workspace":
        reach = sum(max(extent - 1, 0) * step for extent, step in zip(buffer.shape, buffer.strides, strict=True))
        end = buffer.offset + reach + np.dtype(buffer.dtype).itemsize
        return min(buffer.strides, default=0) >= 0 and end <= workspace
    if isinstance(owner, law.ParameterOp) and (buffer.dtype, buffer.shape) != (owner.dtype.name, [1]):
        return False
    return buffer.role == "extents" or isinstance(owner, _OWNERS.get(buffer.role, ()))


def _can_be_reported(failure: Failure) -> bool:
    kinds = {"file": str, "label": str, "line": int, "column": int}
    placed = all(
        {"file", "line"} <= place.keys() and all(type(value) is kinds.get(key) for key, value in place.items())
        for place in failure.places
    )
    failure.expected_at({})  # raises for a bound that is no size
    return placed and failure.key in catalogue() and failure.actual in (None, "int64", "float64")
