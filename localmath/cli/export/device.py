"""The `ptx` target: the kernels, a header that lists their buffers and launches, and C that launches them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from localmath.cli.export.c_text import c_type, failure_row, filled, literal, size_of
from localmath.cli.export.interface import Interface, Member
from localmath.dialects import manifest
from localmath.dialects.manifest import Buffer, Manifest
from localmath.runtime.memory.arrays import PAGE

_SIZING = """{name}_buffer buffers[{count}];
memcpy(launcher->extents, extents, sizeof extents);
{name}_tables_for(extents, buffers, launcher->steps[0], launcher->steps[1]);"""


def device_files(name: str, source: ModuleOp, module: ModuleOp, architecture: str) -> dict[str, str]:
    from localmath.backends.cuda import emit_cuda, emit_ptx, launch_list

    plan, ptx = Manifest.of(module), emit_ptx(module, architecture)
    entries = {entry: list(_flattened(steps)) for entry, steps in launch_list(module).items()}
    launches = [step for steps in entries.values() for step in steps if "kernel" in step]
    interface = Interface(name, source, module)
    constant = f"#define {name.upper()}_WORKSPACE_BYTES ((size_t){plan.workspace}u)"
    header = filled(
        "device.h",
        name,
        architecture=literal(architecture),
        constant="" if interface.sizes else constant,
        sizing=_sizing(interface, entries) if interface.sizes else "",
        status=next(position for position, buffer in enumerate(plan.buffers) if buffer.role == "status"),
        words=[
            f"{name.upper()}_WORD_{word} = {getattr(manifest, word)}," for word in ("OK", "FAILURE", "ITEM", "ACTUAL")
        ],
        buffers=map(_buffer_row, plan.buffers),
        most_buffers=max([1, *(len(step["buffers"]) for step in launches)]),
        most_integers=max([1, *(len(step["integers"]) for step in launches)]),
        setup=[*map(_step_row, entries["setup"]), "{0},"],
        run=[*map(_step_row, entries["run"]), "{0},"],
        failure=filled("failure.h", name).rstrip(),
        failures=[*map(failure_row, plan.failures), "{0},"],
    )
    files = {f"{name}.h": header, f"{name}.cu": emit_cuda(module, lines=True), f"{name}.ptx": ptx}
    return files | _launcher(interface, ptx, max(map(len, entries.values())))


def _sizing(interface: Interface, entries: dict[str, list[dict[str, Any]]]) -> str:
    extents, places = interface.extents, dict[str, int | str]()
    for k, buffer in enumerate(interface.plan.buffers):
        places |= {f"buffers[{k}].bytes": size_of(buffer), f"buffers[{k}].offset": buffer.offset}
    for entry, steps in entries.items():
        for k, step in enumerate(steps):
            places[f"{entry}[{k}].grid"] = step.get("grid", 0)
            places |= {f"{entry}[{k}].integers[{n}]": size for n, size in enumerate(step.get("integers", ()))}
    return filled(
        "sizing.h",
        interface.name,
        functions=extents.functions(),
        names=", ".join(map(literal, extents.names)),
        assignments=[f"{place} = {extents.c(size)};" for place, size in places.items() if not isinstance(size, int)],
        bytes=extents.c(interface.plan.workspace),
    )


def _known(size: int | str) -> int:
    """What depends on the extents is 0 in a table."""
    return size if isinstance(size, int) else 0


def _launcher(interface: Interface, ptx: str, most_steps: int) -> dict[str, str]:
    name, plan, offsets = interface.name, interface.plan, interface.offsets
    extents, count = interface.extents, len(interface.sizes)

    def declarations(members: dict[int, Member]) -> list[str]:
        return [f"CUdeviceptr {each.name}; /* {c_type(each.dtype)} {each.note} */" for each in members.values()]

    header = filled(
        "launcher.h",
        name,
        statuses=interface.status_enumerators(),
        arguments=declarations(interface.arrays) + interface.parameter_declarations() or ["char unused;"],
        columns=declarations(interface.columns) or ["char unused;"],
        steps=most_steps + 1,
        sized=[f"int64_t extents[{count}];", f"{name}_step steps[2][{most_steps + 1}];"] if count else [],
    )
    parameters = {
        extents.c(offsets[position]): f"given->{interface.parameters[str(buffer.owner)].name}"
        for position, buffer in enumerate(plan.buffers)
        if buffer.role == "parameter"
    }
    source = filled(
        "launcher.c",
        name,
        ptx=map(literal, ptx.splitlines(keepends=True)),
        check=extents.check(),
        extents=interface.given_extents(),
        kept=["const int64_t *const extents = launcher->extents;", "(void)extents;"] if count else [],
        admission=interface.refusals_at_setup(),
        sizing=_SIZING.format(name=name, count=len(plan.buffers)).splitlines() if count else [],
        upload=[f"LM_TRY(cuMemcpyHtoDAsync, {name}_base(launcher), extents, {8 * count}, stream);"] if count else [],
        steps="launcher->steps[entry]" if count else f"entry ? {name}_run : {name}_setup",
        bytes=extents.c(interface.size + PAGE),
        status=extents.c(interface.status),
        first_refusal=len(plan.failures),
        refusals=[*map(failure_row, interface.failures[len(plan.failures) :]), "{0},"],
        bounds=interface.refusals("launcher->extents"),
        pointers=[f"  {interface.pointer(position)}," for position in range(len(plan.buffers))],
        parameters=[
            f"LM_TRY(cuMemcpyHtoDAsync, base + {offset}, &{value}, sizeof {value}, stream);"
            for offset, value in parameters.items()
        ],
        columns=[f"found.{each.name} = {interface.pointer(position)};" for position, each in interface.columns.items()],
    )
    return {f"{name}_launcher.h": header, f"{name}_launcher.c": source}


def _flattened(steps: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for step in steps:
        if "repeat" in step:
            body = list(_flattened(step["steps"]))
            yield from [step | {"length": len(body)}, *body]
        elif "kernel" in step:
            yield step


def _buffer_row(buffer: Buffer) -> str:
    part = None if buffer.part is None else str(buffer.part)
    texts = ", ".join(map(literal, (buffer.role, buffer.owner, part, buffer.dtype)))
    numbers = f"{_known(size_of(buffer))}u, {_known(buffer.offset)}u"
    return f"{{{texts}, {numbers}}}, /* shape {buffer.shape}, strides {buffer.strides} */"


def _step_row(step: dict[str, Any]) -> str:
    if "repeat" in step:
        bound = "INT64_MAX" if step["bound"] is None else step["bound"]
        return f"{{'r', {step['repeat']}, {step['length']}, 0, 0, 0, 0, {{0}}, 1, {{{bound}}}}},"
    step = step | {"grid": _known(step["grid"]), "integers": [*map(_known, step["integers"])]}
    lists = [f"{len(step[key])}, {{{', '.join(map(str, step[key] or [0]))}}}" for key in ("buffers", "integers")]
    return f"{{'k', 0, 0, {literal(step['kernel'])}, {step['grid']}, {step['block']}, {', '.join(lists)}}},"
