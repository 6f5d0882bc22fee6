"""`localmath compile`: a law as source and a header, for programs without Python."""

from __future__ import annotations

import dataclasses
import json
import sys
from argparse import Namespace
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from localmath.cli.export.c_text import law_name
from localmath.cli.export.device import device_files
from localmath.cli.export.host import host_files
from localmath.cli.files import read_law, write_text
from localmath.cli.models import lowered, target_of, with_storage
from localmath.cli.targets import MACHINES
from localmath.diagnostics import LocalMathError
from localmath.dialects.law import ports_of, stages_in
from localmath.dialects.manifest import Manifest
from localmath.runtime.lowering import printing


def _drop_prints(module: ModuleOp) -> bool:
    """Python formats the lines, and exported code has none. Gives whether there were any."""
    ports = [port for stage in stages_in(module) for port in ports_of(stage) if port.prints]
    for op in [op for port in ports for op in (*port.publishes, port)]:
        op.detach()
        op.erase()
    return bool(ports)


def command(options: Namespace) -> None:
    name = law_name("law" if options.file == "-" else Path(options.file).stem) if options.name is None else options.name
    if options.name is not None and law_name(name) != name:
        raise LocalMathError("usage", "--name is not a free C name", actual=repr(name), hint=f"try {law_name(name)}")
    source = read_law(options.file, options.passes)
    law, target = (
        with_storage(source, options.temporary, options.extent),
        MACHINES.get(options.target) or target_of(source),
    )
    if not source.is_lowered and _drop_prints(law):
        print("note: the law prints, which exported code leaves out", file=sys.stderr)
    module = lowered(source, law, target, options)
    with printing(source):
        files = (
            host_files(name, law, module) if target == "cpu" else device_files(name, law, module, options.architecture)
        )
    files[f"{name}.json"] = json.dumps(dataclasses.asdict(Manifest.of(module)), indent=1) + "\n"

    folder = Path(options.out)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LocalMathError("file", f"the folder {folder} cannot be made: {error.strerror}") from None
    for file, text in files.items():
        write_text(folder / file, text)
        print(folder / file)
