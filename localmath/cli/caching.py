"""`localmath cache`."""

from argparse import Namespace

from localmath.diagnostics import LocalMathError
from localmath.runtime import cache


def command(options: Namespace) -> None:
    if options.action == "path":
        print(cache.folder())
    elif options.action == "clear":
        before = len(cache.entries())
        cache.trim(0)
        if left := cache.entries():
            raise LocalMathError("file", f"{len(left)} entries of {cache.folder()} cannot be removed")
        print(f"removed {before} entries from {cache.folder()}")
    else:
        print(summary())


def summary() -> str:
    sizes = cache.entries().values()
    return (
        f"{cache.folder()}: {len(sizes)} entries, {sum(sizes) / 2**20:.1f} MB of at most {cache.limit() / 2**20:g} MB"
    )
