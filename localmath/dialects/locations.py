"""Source origins as MLIR locations, and errors located by an op."""

import dataclasses
from typing import Any

from xdsl.dialects.builtin import CallSiteLoc, FileLineColLoc, IntAttr, LocationAttr, NameLoc, StringAttr, UnknownLoc
from xdsl.ir import Attribute, Operation

from localmath.diagnostics import LocalMathError, SourceOrigin


def to_location(origin: SourceOrigin | None) -> LocationAttr:
    if origin is None:
        return UnknownLoc()
    place: LocationAttr = FileLineColLoc(StringAttr(origin.file), IntAttr(origin.line), IntAttr(origin.column))
    if origin.label:
        place = NameLoc(StringAttr(origin.label), place)
    return CallSiteLoc(place, to_location(origin.caller)) if origin.caller else place


def from_location(location: Attribute) -> SourceOrigin | None:
    match location:
        case FileLineColLoc():
            return SourceOrigin(location.filename.data, location.line.data, column=location.column.data)
        case NameLoc() if place := from_location(location.location):
            return dataclasses.replace(place, label=location.desc.data)
        case CallSiteLoc() if place := from_location(location.callee):
            return dataclasses.replace(place, caller=from_location(location.caller))
    return None


def origin_of(op: Operation | None) -> SourceOrigin | None:
    """The op's origin, or that of the nearest op around it that has one."""
    while op is not None:
        if origin := from_location(op.location):
            return origin
        op = op.parent_op()
    return None


def error_at(op: Operation, key: str, message: str, **details: Any) -> LocalMathError:
    return LocalMathError(key, message, origin=origin_of(op), **details)
