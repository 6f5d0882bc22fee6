"""Runs a program on each backend, and compares all that can be observed with the reference."""

import importlib.util
import io
import itertools
import linecache
import re
import traceback
import zlib
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import localmath as lm
from tools.fuzz.extents import layout_class, trials
from tools.fuzz.hostile_mode import ROUNDINGS, hostile_mode
from tools.fuzz.inputs import Inputs
from tools.fuzz.machine_code import features_of_code, unwanted_fusions
from tools.fuzz.saves import save_and_load
from tools.fuzz.schedules import EditSchedule
from tools.ptx import through_ptx
from tools.upstream import through_upstream

BACKENDS = {
    "cpu1": {"backend": "cpu", "threads": 1},
    "cpu2": {"backend": "cpu", "threads": 2},
    "cpu7": {"backend": "cpu", "threads": 7},
    "forward": {"backend": lm.CUDA(driver="emulated", reverse=False)},
    "reverse": {"backend": lm.CUDA(driver="emulated", reverse=True)},
    "ptx": {"backend": lm.CUDA(driver="emulated", reverse=False)},
    "mlir": {"backend": "cpu", "threads": 3},
    "cpu64": {"backend": "cpu", "threads": 64},
    "cpu256": {"backend": "cpu", "threads": 256},
    "interpreter": {"backend": "reference"},
    "static": {"backend": "reference"},
    "gpu": {"backend": "cuda"},
    "cpu2-edited": {"backend": "cpu", "threads": 2},
    "cpu7-edited": {"backend": "cpu", "threads": 7},
    "forward-edited": {"backend": lm.CUDA(driver="emulated", reverse=False)},
    "cpu2-text": {"backend": "cpu", "threads": 2},
    "forward-text": {"backend": lm.CUDA(driver="emulated", reverse=False)},
}
ON_HOST = ("cpu1", "cpu2", "cpu7", "forward", "reverse")
HOSTILE = ("cpu7", "cpu64", "reverse", "interpreter")
"""For these the law is decorated, prepared and run in a hostile floating-point mode."""
TUNING_OF = dict.fromkeys(BACKENDS, 0) | {"cpu2": 1, "cpu7": 2, "cpu64": 1, "cpu256": 2, "cpu7-edited": 2}
TUNING_OF |= {"cpu2-text": 1, "mlir": 1}
BUILT_BY = {"ptx": through_ptx, "mlir": through_upstream}
EXECUTIONS = 2
Mode = Callable[[], AbstractContextManager]


@dataclass(frozen=True)
class Verdict:
    """`kind` is "agrees", "refused" (the program is not valid), "differs" or "crashes".

    `contracts` are the failures that all backends reported, and `features` what their schedules made use of.
    `ways` says of each run with extents how it got its code.
    """

    kind: str
    detail: str = ""
    backend: str | None = None
    contracts: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    ways: list[str] = field(default_factory=list)


def load(path: Path, mode: Mode = nullcontext, extents: Mapping[str, int] | None = None) -> ModuleType:
    """With `extents` the program is static."""
    linecache.checkcache(str(path))
    program = importlib.util.module_from_spec(importlib.util.spec_from_file_location("program", path))
    code = compile(path.read_text(), path, "exec")
    vars(program).update({"extent": extents.get} if extents else {})
    with mode():
        exec(code, vars(program))
    return program


def _failure(error: lm.LocalMathError) -> dict[str, Any]:
    return {"contract": error.contract, "item": error.item, "line": error.origin and error.origin.line}


def _arrays(name: str, value: np.ndarray) -> dict[str, np.ndarray]:
    if value.dtype.names is None:
        return {name: value}
    return {key: array for m in value.dtype.names for key, array in _arrays(f"{name}.{m}", value[m]).items()}


def _storage(prepared: Any, law: lm.Law, hidden: Container[lm.Field]) -> dict[str, np.ndarray]:
    found = {}
    for name, descriptor in law.descriptors.items():
        if isinstance(descriptor, lm.Collection):
            parts = vars(prepared.numpy(name))
            for part, value in parts.items():
                found |= {} if value is None else _arrays(f"{name}.{part}", np.asarray(value))
        elif isinstance(descriptor, lm.Field) and descriptor not in hidden:
            found |= _arrays(name, prepared.numpy(name))
    return found


def _features(prepared: Any) -> Iterator[str]:
    yield from features_of_code(prepared)
    for stage in prepared.manifest.stages:
        schedule = stage.get("schedule") or {}
        yield from (name for name in ("fused", "snapshot", "rotates") if schedule.get(name))
        yield from (name for name in ("lines", "front") if schedule.get(name))
        if schedule.get("tiled", "").endswith("by rows"):
            yield "skewed rows"
        elif "tiled" in schedule:
            yield "time tiles" if "in time" in schedule["tiled"] else "producer tiles"
        for port in stage.get("ports", ()):
            yield from (name for name in ("streams", "alternates", "batches", "checks", "otherwise") if port.get(name))
            yield from [port["strategy"]] if "strategy" in port else []


def _through_text(law: lm.Law, bindings: dict, *, level: int, extents: dict[str, int], **options: Any) -> Any:
    """Prepares the text that some pass leaves, from the schedule on."""
    texts = lm.plan(lm.bind(law, bindings, extents=extents), **options).compilation.levels().values()
    scheduled = [text for text in texts if re.match(r".*plan\.(options|interface)", text)]
    named = {name: bindings[descriptor] for name, descriptor in law.descriptors.items() if descriptor in bindings}
    parsed = lm.parse(scheduled[level % len(scheduled)])
    return lm.prepare(parsed, named, options["backend"], extents={name: extents[name] for name in parsed.extents})


class Ways:
    """Notes how each run with extents got its code, and whether one compiled what another had."""

    def __init__(self) -> None:
        self.taken: list[str] = []
        self._keys: dict[str, str] = {}

    def recompiles(self, prepared: Any, bound: lm.Bound, options: Mapping[str, Any]) -> bool:
        reason, cache = prepared.compilation.specialized, prepared.report["cache"]
        if reason or not prepared.law.extents:
            self.taken.append(f"specialised as {re.sub(r'[0-9]+', '#', reason or 'its text is')}")
            return False
        self.taken.append("generic, from the cache" if cache["hit"] else "generic, compiled")
        setting = f"{layout_class(bound)}{[value for name, value in options.items() if name != 'passes']}"
        return self._keys.setdefault(setting, cache["key"]) != cache["key"]


def observe(
    program: ModuleType,
    features: set[str],
    mode: Mode = nullcontext,
    sizes: Mapping[str, int] | None = None,
    ways: Ways | None = None,
    **options: Any,
) -> dict[str, Any]:
    """What each execution reports and leaves in storage, by a name for each thing. It adds to `features`."""
    inputs, law, seen = Inputs(borrows=options["backend"] != "cuda", extents=sizes), program.law, {}
    used = set(law.descriptors.values())
    bindings = {descriptor: value for descriptor, value in program.bind(inputs).items() if descriptor in used}
    extents = {name: (sizes or {})[name] for name in law.extents}
    try:
        with mode():
            prepared = (_through_text if "level" in options else lm.prepare)(law, bindings, extents=extents, **options)
    except lm.LocalMathError as error:
        if not error.code.startswith("LM04") and sizes == getattr(program, "extents", None):
            raise
        return {"failure at prepare": _failure(error)}
    features.update(_features(prepared))
    prepared.hands_off = True
    is_watched = ways is not None and extents and options["backend"] != "reference"
    seen["a second compilation"] = bool(
        is_watched and ways.recompiles(prepared, lm.bind(law, bindings, extents=extents), options)
    )
    for execution in range(EXECUTIONS):
        failure, printed = None, io.StringIO()
        parameters = {
            name: inputs.number(values[execution])
            for name, values in program.parameters.items()
            if name in law.descriptors
        }
        try:
            with mode(), redirect_stdout(printed):
                prepared.run(**parameters) if execution else prepared.execute(**parameters).wait()
        except lm.LocalMathError as error:
            failure = _failure(error)
        if not execution and options.get("threads") == 2:
            save_and_load(prepared, inputs.temporaries)
        seen[f"failure of execution {execution}"] = failure
        seen[f"lines of execution {execution}"] = printed.getvalue()
        for name, array in _storage(prepared, law, inputs.temporaries).items():
            seen[f"{name} after execution {execution}"] = array
        for name, descriptor in law.descriptors.items():
            if isinstance(bindings.get(descriptor), lm.MutableRelationStorage):
                seen[f"validation of {name} after execution {execution}"] = prepared.validation(descriptor)
        inputs.advance()
    seen |= {"stray writes": inputs.has_stray_writes(), "fused instructions": unwanted_fusions(prepared)}
    return {"failure at prepare": None, **seen}


def difference(expected: Any, actual: Any) -> str | None:
    """How two observations differ, or None. Any NaN equals any other."""
    if not isinstance(expected, np.ndarray):
        return None if expected == actual else f"{actual}, not {expected}"
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return f"{actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    if expected.dtype.kind == "c":
        return difference(expected.real, actual.real) or difference(expected.imag, actual.imag)
    bits = f"u{expected.itemsize}"
    wrong = np.argwhere((expected.view(bits) != actual.view(bits)) & ((expected == expected) | (actual == actual)))
    if not len(wrong):
        return None
    first = tuple(wrong[0].tolist())
    return f"{actual[first]!r}, not {expected[first]!r}, at {first} and {len(wrong) - 1} other places"


def _editing(options: dict[str, Any], seed: int) -> tuple[dict[str, Any], list[str]]:
    """Options under which the pipeline gets an edited schedule, and a list that will hold the edits."""
    machine = {"threads": options["threads"]} if "threads" in options else {"target": "cuda"}
    editor = EditSchedule(seed, machine | options["tuning"])
    return {"backend": options["backend"], "passes": [editor]}, editor.made


def compare(
    path: Path, backends: Sequence[str] = ON_HOST, before: Callable[[str], None] = lambda backend: None
) -> Verdict:
    """`before` hears of each backend as it starts, so that a crash can be blamed."""
    backend, features, edits, ways, sizes = None, set(), [], Ways(), None
    try:
        program = load(path)
        every = trials(program.extents, len(path.read_text())) if hasattr(program, "extents") else [None]
        expectations = [observe(program, set(), sizes=sizes, backend="reference") for sizes in every]
        hostile = partial(hostile_mode, ROUNDINGS[len(path.read_text()) % len(ROUNDINGS)])
        for backend, (sizes, expected) in itertools.product(backends, zip(every, expectations, strict=True)):
            before(backend)
            loaded, mode = (load(path, hostile), hostile) if backend in HOSTILE else (program, nullcontext)
            if backend == "static":
                try:
                    loaded = load(path, extents=sizes)
                except lm.LocalMathError:  # what fails at run time with extents may be refused without them
                    continue
            options = BACKENDS[backend] | {"tuning": program.tunings[TUNING_OF[backend]]}
            if backend.endswith("-edited"):
                options, edits = _editing(options, zlib.crc32(path.read_bytes()))
            if backend.endswith("-text"):
                options["level"] = zlib.crc32(path.read_bytes())
            with BUILT_BY.get(backend, nullcontext)():
                actual = observe(loaded, features, mode, sizes, ways, **options)
            for name, value in expected.items():
                if found := difference(value, actual[name]):
                    return Verdict(
                        "differs", "\n".join([f"{name}: {found}", *edits, *[f"at {sizes}"] * bool(sizes)]), backend
                    )
            features.update(["edited"] if edits else [])
    except Exception as error:
        if backend is None and isinstance(error, lm.LocalMathError):
            return Verdict("refused", str(error))
        return Verdict(
            "crashes", "\n".join([traceback.format_exc(limit=-5), *edits, *[f"at {sizes}"] * bool(sizes)]), backend
        )
    contracts = {
        value["contract"] for expected in expectations for value in expected.values() if isinstance(value, dict)
    }
    return Verdict("agrees", contracts=sorted(contracts), features=sorted(features), ways=ways.taken)
