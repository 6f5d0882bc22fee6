"""`lm.inspect` and `lm.compilation_report`: the facts in the IR and the manifest, as plain data. Nothing is run."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from localmath.dialects import law as ops
from localmath.dialects.attributes import to_plain
from localmath.dialects.facts import fact
from localmath.dialects.law.schedules import recorded
from localmath.dialects.levels import require_level
from localmath.dialects.locations import origin_of
from localmath.dialects.manifest import Manifest
from localmath.float_mode import in_default_float_mode
from localmath.frontend import Law
from localmath.frontend.errors import brief, refusal
from localmath.passes.specialize import specialize
from localmath.runtime.binding.bind import Bound
from localmath.runtime.compilation import Compilation
from localmath.runtime.plan import Plan
from localmath.runtime.prepared import Prepared, require_prepared
from localmath.runtime.receipts import Receipt
from localmath.sizes import Size, of_plain

Data = dict[str, Any]
_NEEDS = {
    "reads": {"stencil": "halo", "static": "broadcast", "indirect": "gather"},
    "writes": {"stencil": "halo", "static": "global", "indirect": "scatter"},
}


@in_default_float_mode
def inspect(subject: Law | Bound | Plan | Prepared | Receipt, level: str | None = None) -> Data:
    """Plain data, fit for JSON: a summary, or the level "relations", "numerics", "memory" or "kernels"."""
    if level is not None and (not isinstance(level, str) or level not in LEVELS):
        raise refusal("option", "this level is unknown", expected=", ".join(LEVELS), actual=brief(level))
    match subject:
        case Law():
            return {"kind": "law", **facts_of(subject.interface, None, level), **_extents(subject, {})}
        case Bound():
            return {
                "kind": "bound",
                **facts_of(_static(subject.module, subject.extents), None, level),
                **_extents(subject.law, subject.extents),
            }
        case Plan():
            facts = _planned(
                subject.bound.law, subject.compilation, subject.compilation.manifest, subject.bound.extents, level
            )
            return {"kind": "plan", "backend": subject.compilation.engine.name, **facts}
        case Prepared():
            leases = {name: getattr(subject, name) for name in ("lease_capacity", "submission_capacity", "latch")}
            facts = _planned(subject.law, subject.compilation, subject.manifest, subject.extents, level)
            facts |= {"ranks": ranks} if (ranks := subject.ranks()) else {}
            return {"kind": "prepared", "backend": subject.compilation.engine.name, **leases, **facts}
        case Receipt():
            facts = {} if level is None else facts_of(subject.law.interface, None, level)
            return {"kind": "receipt", **_receipt(subject), **facts}
    expected = "a law, a bound law, a plan, a prepared plan or a receipt"
    raise refusal("option", "this cannot be inspected", expected=expected, actual=brief(subject))


def compilation_report(prepared: Prepared, levels: bool = False) -> Data:
    """The passes that ran, the files they led to, and the cache's part. `levels` adds the IR after each pass."""
    compilation = require_prepared(prepared).compilation
    report = inspect(prepared) | copy.deepcopy(prepared.report | {"domain_passes": compilation.domain_passes})
    return report | ({"levels": compilation.levels()} if levels else {})


def _planned(
    law: Law, compilation: Compilation, manifest: Manifest, values: Mapping[str, int], level: str | None
) -> Data:
    facts = facts_of(_static(compilation.module, values), manifest.at(values), level)
    way = {"generic": compilation.specialized is None, "specialized_because": compilation.specialized}
    return facts | _extents(law, values) | (way if law.extents else {})


def _extents(law: Law, values: Mapping[str, int]) -> Data:
    return {"extents": {name: values.get(name) for name in law.extents}} if law.extents else {}


def _static(module: ModuleOp, values: Mapping[str, int]) -> ModuleOp:
    if values:
        specialize(module := module.clone(), values)
    return module


def _plain(data: Any) -> Any:
    """A size without a value is its text."""
    if isinstance(data, dict):
        return {key: _plain(value) for key, value in data.items()}
    return [*map(_plain, data)] if isinstance(data, list) else str(data) if isinstance(data, Size) else data


def facts_of(module: ModuleOp, manifest: Manifest | None, level: str | None) -> Data:
    from localmath.passes.footprint import annotate

    require_level(module, "law", "lm.inspect")
    module = module.clone()
    annotate(module)
    return _plain((_summary if level is None else LEVELS[level])(module, manifest))


def _summary(module: ModuleOp, manifest: Manifest | None) -> Data:
    def each(kind: type, facts: Callable[[Any], Data]) -> list[Data]:
        return [{"name": op.label.data, **facts(op)} for op in module.ops if isinstance(op, kind)]  # type: ignore[attr-defined]

    summary = {
        "spaces": each(ops.SpaceOp, lambda op: {"shape": list(op.shape)}),
        "fields": each(ops.FieldOp, lambda op: {"space": op.space.label.data, **_store(op)}),
        "collections": each(ops.CollectionOp, lambda op: {"groups": _name(op.grouped_by), **_store(op)}),
        "relations": each(ops.Relation, _relation),
        "parameters": [
            {"name": name, "dtype": op.dtype.name, "bounds": _bounds(op)}
            for name, op in ops.given_parameters(module).items()
        ],
        "steps": _steps(module),
        "stages": [_stage(stage) | to_plain(ops.footprint_of(stage)) for stage in ops.stages_in(module)],
    }
    if manifest is None:
        return summary
    options = {"threads": manifest.threads, "fastmath": manifest.fastmath, "workspace_bytes": manifest.workspace}
    return summary | options | {"schedule": copy.deepcopy(manifest.stages)}


def _relations(module: ModuleOp, manifest: Manifest | None) -> Data:
    relations = [{"name": op.label.data, **_relation(op)} for op in module.ops if isinstance(op, ops.Relation)]
    stages = []
    for stage in ops.stages_in(module):
        footprint = to_plain(ops.footprint_of(stage))
        accesses = {key: footprint[key] for key in ("reads", "writes", "relations")}
        stages.append({"name": stage.label.data, **accesses, "communication": _communication(footprint)})
    return {"relations": relations, "stages": stages}


def _numerics(module: ModuleOp, manifest: Manifest | None) -> Data:
    stages, fastmath = [], manifest is not None and manifest.fastmath
    for stage in ops.stages_in(module):
        functions = sorted({op.name for op in stage.walk() if op.name.startswith("math.")})
        publications = [_publication(port) for port in ops.ports_of(stage)]
        relaxed = any(port["order"] == "relaxed" for port in publications)
        facts = {"functions": [name[5:] for name in functions], "library_functions": []}
        facts_of_bits = {"deterministic": not relaxed, "portable_bits": not (relaxed or fastmath)}
        stages.append({"name": stage.label.data, "publications": publications, **facts, **facts_of_bits})
    return {"fastmath": fastmath, "portable_bits": all(stage["portable_bits"] for stage in stages), "stages": stages}


def _memory(module: ModuleOp, manifest: Manifest | None) -> Data:
    stores = [{"name": op.label.data, **_store(op)} for op in module.ops if isinstance(op, ops.Store)]
    if manifest is None:
        return {"stores": stores}
    buffers = [
        dataclasses.asdict(buffer) | {"bytes": math.prod(map(of_plain, buffer.shape)) * np.dtype(buffer.dtype).itemsize}
        for buffer in manifest.buffers
    ]
    return {"stores": stores, "buffers": buffers, "workspace_bytes": manifest.workspace}


def _kernels(module: ModuleOp, manifest: Manifest | None) -> Data:
    if manifest is None:
        return {"stages": [{"name": stage.label.data} for stage in ops.stages_in(module)]}
    return {"target": manifest.target, "threads": manifest.threads, "stages": copy.deepcopy(manifest.stages)}


LEVELS = {"relations": _relations, "numerics": _numerics, "memory": _memory, "kernels": _kernels}


def _name(handle: SSAValue | None) -> str | None:
    return handle.owner.label.data if handle is not None and isinstance(handle.owner, ops.Declaration) else None


def _store(op: ops.Store) -> Data:
    storage = "owned" if isinstance(op, ops.CollectionOp) else fact(op, "storage", {}).get("kind")
    element = _element(op.dtype)
    return {"dtype": element, "shape": list(op.shape), "bytes": op.size * op.dtype.itemsize, "storage": storage}


def _element(dtype: np.dtype) -> str:
    base = dtype.base
    text = (
        base.name if base.names is None else f"{{{', '.join(f'{key}: {_element(base[key])}' for key in base.names)}}}"
    )
    return text + (str(list(dtype.shape)) if dtype.shape else "")


def _bounds(op: ops.ParameterOp) -> list[float | None]:
    return [None if isinstance(bound, float) and not math.isfinite(bound) else bound for bound in op.bounds]


def _relation(op: ops.Relation) -> Data:
    return {
        "kind": op.name.removeprefix("law."),
        "domain": op.domain.label.data,
        "codomain": op.codomain.label.data,
        "degree": op.degree,
        "from": [part.label.data for part in [*op.parts, *op.fields]],
        "stored": op.is_stored,
        "mutable": bool(fact(op, "storage", {}).get("mutable")),
        "proofs": to_plain(recorded(op, "proofs", ops.ProofsAttr)),
    }


def _steps(parent: ModuleOp | ops.RepeatOp) -> list[Any]:
    return [
        op.label.data
        if isinstance(op, ops.StageOp)
        else {"repeat": _name(op.times) or op.size, "until": _name(op.until), "steps": _steps(op)}
        | ({"index": _name(op.index)} if op.index else {})
        for op in parent.body.ops
        if isinstance(op, ops.StageOp | ops.RepeatOp)
    ]


def _stage(stage: ops.StageOp) -> Data:
    origin = origin_of(stage)
    controls = {control: _name(getattr(stage, control)) for control in ("gate", "prefix", "mask", "subset")}
    return {
        "name": stage.label.data,
        "origin": origin and {"file": origin.file, "line": origin.line, "label": origin.label},
        "domain": stage.domain.label.data,
        "items": math.prod(span.count for span in stage.spans),
        "ordered": stage.ordered is not None,
        "controls": {control: name for control, name in controls.items() if name is not None},
    }


def _publication(port: ops.Port) -> Data:
    order = port.order if isinstance(port, ops.ReduceOp) else "canonical"
    return {"name": port.store.label.data, "dtype": _element(port.store.dtype), "law": port.law, "order": order}


def _communication(footprint: Data) -> list[Data]:
    """What would cross a cut through the stage's domain."""
    return [
        {
            "name": access["name"],
            "direction": direction[:-1],
            "need": needs[access["access"]],
            "halo": access.get("halo"),
        }
        for direction, needs in _NEEDS.items()
        for access in footprint[direction]
        if access["access"] in needs
    ]


def _receipt(receipt: Receipt) -> Data:
    state = receipt.state
    error = receipt.settle() if state == "failed" else None
    failure = error and {"code": error.code, "contract": error.contract, "message": error.message, "item": error.item}
    return {"execution": receipt.number, "state": state, "failure": failure}
