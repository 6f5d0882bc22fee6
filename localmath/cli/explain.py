"""`localmath explain`."""

import textwrap
from argparse import Namespace

from localmath.diagnostics import Entry, LocalMathError, catalogue


def command(options: Namespace) -> None:
    entries = list(catalogue().values())
    if options.code is None:
        width = max(len(entry.contract) for entry in entries)
        print("\n".join(f"{entry.code}  {entry.contract:<{width}}  {entry.title}" for entry in entries))
        return
    wanted = options.code.lower()
    code = f"LM{wanted.removeprefix('lm').zfill(4)}"
    found = [entry for entry in entries if entry.code == code or wanted in (entry.key, entry.contract)]
    if not found:
        raise LocalMathError("usage", f"there is no error {options.code!r}", hint="`localmath explain` lists them")
    print("\n\n".join(map(_explained, found)))


def _explained(entry: Entry) -> str:
    paragraphs = [
        f"{entry.code} [{entry.contract}] {entry.title}",
        textwrap.fill(entry.explanation, 100),
        textwrap.fill(f"Hint: {entry.hint}", 100),
        "This fails:",
        textwrap.indent(entry.failing.strip("\n"), "    "),
        "Repaired:",
        textwrap.indent(entry.repaired.strip("\n"), "    "),
    ]
    return "\n\n".join(paragraphs)
