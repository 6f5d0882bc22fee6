"""Compares a program in a child process, so that a crash or a hang in generated code is a verdict like any other."""

import gc
import multiprocessing
import os
import resource
import subprocess
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path

from tools.fuzz.comparison import Verdict, compare

SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all -g1"
PATIENCE = 30
"""A busy machine is not a hang: the limit is on processor time, and only a deadlock waits this many times as long."""


def compare_apart(path: Path, backends: Sequence[str], seconds: int) -> Verdict:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_compare_and_send, args=(path, backends, seconds, sender))
    child.start()
    sender.close()
    backend = None
    try:
        while receiver.poll(PATIENCE * seconds):
            message = receiver.recv()
            if isinstance(message, Verdict):
                return message
            backend = message
        return Verdict("crashes", f"no result within {PATIENCE * seconds} s", backend)
    except EOFError:
        child.join()
        return Verdict("crashes", f"the process ended with {child.exitcode}", backend)
    finally:
        child.kill()
        child.join()


def _compare_and_send(path: Path, backends: Sequence[str], seconds: int, sender: Connection) -> None:
    gc.disable()  # the process is short-lived, and a collection would copy its parent's pages
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    sender.send(compare(path, backends, sender.send))


def restart_with_sanitizers() -> None:
    """AddressSanitizer's runtime must be loaded before Python's own libraries, so this replaces the process."""
    if SANITIZERS in os.environ.get("LOCALMATH_CFLAGS", ""):
        os.environ.pop("LD_PRELOAD", None)  # it would slow the compilers down
        return
    for variable in ("LOCALMATH_CFLAGS", "LOCALMATH_CXXFLAGS"):
        os.environ[variable] = f"{os.environ.get(variable, '')} {SANITIZERS}"
    runtimes = [
        subprocess.check_output(["gcc", f"-print-file-name=lib{name}.so"], text=True).strip()
        for name in ("asan", "ubsan", "stdc++")
    ]
    os.environ.update(LD_PRELOAD=" ".join(runtimes), ASAN_OPTIONS="detect_leaks=0", LOCALMATH_CUDA_WORKSPACE="apart")
    os.execv(sys.executable, sys.orig_argv)
