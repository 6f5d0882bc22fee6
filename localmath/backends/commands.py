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


def compiler_in(variable: str, defaults: Sequence[str], language: str, contract: str) -> list[str]:
    """The variable's words, or else the first default that is installed, with the program's full path."""
    name, *arguments = words_of(variable, contract) or [next(filter(shutil.which, defaults), defaults[0])]
    path = shutil.which(name)
    if path is None:
        raise LocalMathError(contract, f"there is no {language} compiler named {name!r}")
    return [os.path.abspath(path), *arguments]


def identity_of(command: Sequence[str]) -> str:
    """Changes with the words and with each program among them, such as the compiler behind a wrapper."""
    programs = (shutil.which(word) for word in command if not word.startswith("-"))
    files = ((os.path.realpath(program), os.stat(program)) for program in programs if program)
    return "\n".join([shlex.join(command), *(f"{path} {stat.st_size} {stat.st_mtime_ns}" for path, stat in files)])
