"""A compiler's command line, as the environment gives it."""

import os
import shlex
import shutil
from collections.abc import Sequence

from localmath.diagnostics import LocalMathError


def words_of(variable: str, contract: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise LocalMathError(contract, f"{variable} is not a command line: {error}") from None


def identity_of(command: Sequence[str]) -> str:
    """Changes with the words and with each program among them, such as the compiler behind a wrapper."""
    programs = (shutil.which(word) for word in command if not word.startswith("-"))
    files = ((os.path.realpath(program), os.stat(program)) for program in programs if program)
    return "\n".join([shlex.join(command), *(f"{path} {stat.st_size} {stat.st_mtime_ns}" for path, stat in files)])
