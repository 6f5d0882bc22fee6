"""The `ptx` target: the kernels, and a header that lists their buffers and launches for the CUDA driver."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from localmath.cli.export.c_text import failure_row, filled, literal, size_of
from localmath.dialects import manifest
from localmath.dialects.manifest import Buffer, Manifest


def device_files(name: str, module: ModuleOp, architecture: str) -> dict[str, str]:
    from localmath.backends.cuda import emit_cuda, emit_ptx, launch_list

    plan = Manifest.of(module)
    entries = {entry: list(_flattened(steps)) for entry, steps in launch_list(module).items()}
    launches = [step for steps in entries.values() for step in steps if "kernel" in step]
    header = filled(
        "device.h",
        name,
        architecture=literal(architecture),
        bytes=plan.workspace,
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
    return {f"{name}.h": header, f"{name}.cu": emit_cuda(module), f"{name}.ptx": emit_ptx(module, architecture)}


def _flattened(steps: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for step in steps:
        if "repeat" in step:
            body = list(_flattened(step["steps"]))
            yield from [{"repeat": step["repeat"], "length": len(body)}, *body]
        elif "kernel" in step:
            yield step


def _buffer_row(buffer: Buffer) -> str:
    part = None if buffer.part is None else str(buffer.part)
    texts = ", ".join(map(literal, (buffer.role, buffer.owner, part, buffer.dtype)))
    return f"{{{texts}, {size_of(buffer)}u, {buffer.offset}u}}, /* shape {buffer.shape}, strides {buffer.strides} */"


def _step_row(step: dict[str, Any]) -> str:
    if "repeat" in step:
        return f"{{'r', {step['repeat']}, {step['length']}, 0, 0, 0, 0, {{0}}, 0, {{0}}}},"
    lists = [f"{len(step[key])}, {{{', '.join(map(str, step[key] or [0]))}}}" for key in ("buffers", "integers")]
    return f"{{'k', 0, 0, {literal(step['kernel'])}, {step['grid']}, {step['block']}, {', '.join(lists)}}},"
