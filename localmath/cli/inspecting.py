"""`localmath inspect`."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Iterator

from localmath.cli.files import read_law
from localmath.cli.models import lowered, target_of, with_storage
from localmath.dialects.manifest import Manifest
from localmath.runtime.displays import display_of, shown
from localmath.runtime.inspection import Data, facts_of
from localmath.runtime.lowering import printing


def command(options: Namespace) -> None:
    law = read_law(options.file, options.passes)
    module, target = with_storage(law, options.temporary, options.extent), options.target or target_of(law)
    manifest = Manifest.of(lowered(law, module, target, options))
    with printing(law):
        facts = {"target": target, **facts_of(module, manifest, options.level)}
        if options.json or options.level:
            text = json.dumps(facts, indent=2) if options.json else "\n".join(_outline(facts))
        else:
            title = f"target {target}" + f", {facts['threads']} threads" * (target == "cpu")
            text = repr(display_of(title, facts, facts_of(module, manifest, "memory")["buffers"]))
    print(text)


def _outline(facts: Data) -> Iterator[str]:
    for key, value in facts.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield f"{key}:"
            for entry in value:
                yield from (f"  {' ' if number else '-'} {line}" for number, line in enumerate(_outline(entry)))
        elif value is not None:
            yield f"{key}: {shown(value)}"
