"""`lm.describe` and `localmath inspect`: what `lm.inspect` finds, in words, for a terminal or a notebook."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from localmath.diagnostics import catalogue
from localmath.frontend import Collection, Descriptor, Field, Law, Parameter, Relation, Space
from localmath.frontend.errors import brief, refusal
from localmath.frontend.trace.dispatch import dispatched
from localmath.runtime.binding.bind import Bound
from localmath.runtime.binding.tables import is_stored
from localmath.runtime.inspection import Data, inspect
from localmath.runtime.plan import Plan
from localmath.runtime.prepared import Prepared
from localmath.runtime.profiles import members_of
from localmath.runtime.receipts import Receipt

Row = tuple[str, str]
_ACCESSES = {"own": "at its own item", "static": "at fixed places", "indirect": "at computed places"}
_MOST_BUFFERS, _MOST_OPEN = 6, 4
_CELL = 'style="text-align: left; vertical-align: top; padding: 0.1em 0.6em; white-space: pre-wrap"'


@dataclass(frozen=True, repr=False)
class Display:
    """A title, rows of a topic and a text, and a display for each stage."""

    title: str
    rows: list[Row]
    stages: tuple[Display, ...] = ()

    def __repr__(self) -> str:
        lines = [shown(self.title), *(f"  {topic:<10} {shown(text)}" for topic, text in self.rows)]
        return "\n\n".join(["\n".join(lines), *map(repr, self.stages)])

    def _repr_html_(self) -> str:
        opening = "<details open>" if len(self.stages) <= _MOST_OPEN else "<details>"
        stages = (f"{opening}<summary>{_code(each.title)}</summary>{each._table()}</details>" for each in self.stages)
        return f'<div class="localmath"><b>{_code(self.title)}</b>{self._table()}{"".join(stages)}</div>'

    def _table(self) -> str:
        rows = (f"<tr><th {_CELL}>{topic}</th><td {_CELL}>{_code(text)}</td></tr>" for topic, text in self.rows)
        return f'<table style="margin-left: 1em">{"".join(rows)}</table>'


def _code(text: str) -> str:
    """Inside `code`, a notebook does not typeset a name that has dollar signs."""
    return f"<code>{html.escape(shown(text))}</code>"


@dispatched
def describe(subject: Descriptor | Law | Bound | Plan | Prepared | Receipt) -> Display:
    """Print it, or let a notebook show it. Nothing is run or waited for."""
    match subject:
        case Descriptor():
            return Display(repr(subject), [*_descriptor(subject)])
        case Receipt():
            return Display(repr(subject), [*_receipt(subject)])
        case Law() | Bound():
            return display_of(repr(subject), inspect(subject))
        case Plan() | Prepared():
            more = _prepared(subject) if isinstance(subject, Prepared) else ()
            return display_of(repr(subject), inspect(subject), inspect(subject, "memory")["buffers"], more)
    expected = "a descriptor, a law, a bound law, a plan, a prepared plan or a receipt"
    raise refusal("option", "this cannot be described", expected=expected, actual=brief(subject))


def display_of(title: str, facts: Data, buffers: Iterable[Data] = (), more: Iterable[Row] = ()) -> Display:
    """From the summary of `lm.inspect`, and the buffers of its level "memory"."""
    written: dict[str, list[Data]] = {}
    for stage in facts["stages"]:
        written.setdefault(stage["name"], []).append(stage)
    stages = []
    for stage in facts.get("schedule") or facts["stages"]:
        members = [written[name].pop(0) for name in members_of(stage) if written.get(name)]
        rows = [row for member in members for row in _place(member)]
        rows += _stage(stage, stage.get("footprint") or members[0])
        stages.append(Display(f"stage {' + '.join(map(shown, members_of(stage)))}", rows))
    return Display(title, [*_declarations(facts), *_workspace(facts, buffers), *more], tuple(stages))


def _declarations(facts: Data) -> Iterator[Row]:
    for name, value in facts.get("extents", {}).items():
        yield "extent", shown(name) + ("" if value is None else f" = {value}")
    if reason := facts.get("specialized_because"):
        yield "compiled", f"for these sizes alone, since {reason}"
    for kind in ("field", "collection"):
        for store in facts[f"{kind}s"]:
            size = f"{shown(store['shape'])} of {shown(store['dtype'])}, {number(store['bytes'])} bytes"
            yield kind, f"{shown(store['name'])}: {size}{_also(kind == 'field' and store['storage'])}"
    for relation in facts["relations"]:
        ends = f"{shown(relation['domain'])} to {shown(relation['codomain'])}, degree {relation['degree']}"
        yield "relation", f"{shown(relation['name'])}: {relation['kind']}, {ends}{', mutable' * relation['mutable']}"
    for parameter in facts["parameters"]:
        yield "parameter", f"{shown(parameter['name'])}: {parameter['dtype']}{_also(_range(*parameter['bounds']))}"
    if facts["steps"]:
        yield "steps", _steps(facts["steps"])
    for part in facts.get("ranks", {}).get("parts", ()):
        yield "split", f"{shown(part['name'])}: {shown({key: part[key] for key in part if key != 'name'})}"


def _workspace(facts: Data, buffers: Iterable[Data]) -> Iterator[Row]:
    if "workspace_bytes" not in facts:
        return
    scratch = [buffer for buffer in buffers if buffer["role"] == "workspace"]
    scratch.sort(key=lambda buffer: (1, -buffer["bytes"]) if isinstance(buffer["bytes"], int) else (0, 0))
    yield "workspace", f"{number(facts['workspace_bytes'])} bytes{', padding included' * bool(scratch)}"
    for buffer in scratch[:_MOST_BUFFERS]:
        yield "", f"{shown(buffer['name'])}: {number(buffer['bytes'])} bytes"
    if len(scratch) > _MOST_BUFFERS:
        yield "", f"and {len(scratch) - _MOST_BUFFERS} more buffers; those not in use together share bytes"


def _prepared(prepared: Prepared) -> Iterator[Row]:
    leases = f"{prepared.submission_capacity} of {prepared.lease_capacity} free"
    yield "leases", leases + ", with a latch" * prepared.latch
    reason = prepared.blocks_because
    yield "execute", f"waits, since {reason}" if reason else "returns before the work ends"


def _place(stage: Data) -> Iterator[Row]:
    controls = "".join(f", {control} {shown(name)}" for control, name in stage["controls"].items())
    origin = stage["origin"] and f"at {shown(stage['origin']['file'])}:{stage['origin']['line']}"
    items = f"{shown(stage['domain'])}, {number(stage['items'])} items{', in order' * stage['ordered']}"
    yield "over", f"{items}{controls}{_also(origin)}"


def _stage(stage: Data, footprint: Data) -> Iterator[Row]:
    schedule = dict(stage.get("schedule", {}))
    for read in footprint["reads"]:
        yield "reads", _access(read)
    for write in footprint["writes"]:
        yield "writes", f"{_access(write)}, under {write['law']}{', keeping what it holds' * write.get('keep', False)}"
    if schedule.pop("fused", None):
        yield "fused", "its parts run in one pass over the items"
    if reason := schedule.pop("not_fused", None):
        yield "not fused", shown(reason)
    for port in stage.get("ports", ()):
        details = {key: value for key, value in port.items() if key not in ("name", "law", "strategy", "reason")}
        yield "strategy", f"{shown(port['name'])}: {port['strategy']}, since {shown(port['reason'])}"
        if details:
            yield "", shown(details)
    if decisions := {key: value for key, value in schedule.items() if value != []}:
        yield "schedule", shown(decisions)
    for failure in footprint["fails"]:
        yield "can fail", failure["contract"] + (f", at line {failure['line']}" if "line" in failure else "")
    if not footprint["fails"]:
        yield "can fail", "no"
    if "kernels" in stage:
        yield "kernels", shown(stage["kernels"])


def _access(access: Data) -> str:
    stencil = f"at offsets {access.get('offsets')}, halo {access.get('halo')}"
    stencil += ", periodic" * bool(access.get("periodic"))
    return f"{shown(access['name'])} {_ACCESSES.get(access['access'], stencil)}"


def _steps(steps: list[Any]) -> str:
    def repeat(step: Data) -> str:
        until = f" until {shown(step['until'])}" if step["until"] else ""
        return f"repeat {shown(step['repeat'])}{until} ({_steps(step['steps'])})"

    return ", ".join(shown(step) if isinstance(step, str) else repeat(step) for step in steps)


def _receipt(receipt: Receipt) -> Iterator[Row]:
    state = receipt.state
    yield "state", "pending: it holds a lease until it is waited for" if state == "pending" else state
    if error := state == "failed" and receipt.settle():
        yield "failure", f"{error.code} [{error.contract}] {error.message}"
        facts = {"at": error.origin, "item": error.item, "expected": error.expected, "actual": error.actual}
        yield from ((topic, str(value)) for topic, value in facts.items() if value is not None)
        yield "hint", error.hint
        yield "explained", catalogue()[error.key].explanation


def _descriptor(descriptor: Descriptor) -> Iterator[Row]:
    def sized(space: Space) -> str:
        return f"{shown(space.label)}, {list(space.shape)}, {number(space.size)} items"

    match descriptor:
        case Space():
            yield "items", number(descriptor.size)
        case Field():
            yield "over", sized(descriptor.space)
            yield "element", f"{descriptor.element_text}, {descriptor.dtype.itemsize} bytes"
            yield "storage", f"{number(descriptor.space.size * descriptor.dtype.itemsize)} bytes"
        case Collection():
            yield "record", f"{descriptor.element_text}, {descriptor.dtype.itemsize} bytes"
            yield "capacity", f"{number(descriptor.capacity)} records{', with their sources' * descriptor.provenance}"
            if descriptor.groups is not None:
                yield "groups", sized(descriptor.groups)
        case Relation():
            yield "from", sized(descriptor.domain)
            yield "to", sized(descriptor.codomain)
            yield "lanes", f"{descriptor.degree}, {'never absent' if descriptor.total else 'which may be absent'}"
            yield "tables", "to be bound" if is_stored(descriptor) else "none of its own"
            yield from (("reads", field.label) for field in dict.fromkeys(descriptor.fields))
        case Parameter():
            yield "type", f"{descriptor.dtype.name}{_also(_range(*descriptor.bounds or (None, None)))}"


def _range(lowest: object, highest: object) -> str:
    return " ".join(f"{word} {bound}" for word, bound in (("from", lowest), ("up to", highest)) if bound is not None)


def _also(text: object) -> str:
    return f", {text}" if text else ""


def number(size: object) -> str:
    return f"{size:,}" if isinstance(size, int) else size if isinstance(size, str) else repr(size)


def shown(value: Any) -> str:
    """On one line, whatever a name holds."""
    if isinstance(value, dict):
        return "; ".join(f"{key} = {shown(entry)}" for key, entry in value.items() if entry is not None)
    if isinstance(value, list):
        return f"[{', '.join(map(shown, value))}]"
    return str(value) if str(value).isprintable() else repr(value)
