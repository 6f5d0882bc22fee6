"""Compares a program in a child process, so that a crash or a hang in generated code is a verdict like any other."""

import multiprocessing
import os
import subprocess
import sys

from tools.fuzz.comparison import Verdict, compare

SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all -g"


def compare_apart(path, backends, seconds):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(compare(path, backends, sender.send)))
    child.start()
    sender.close()
    backend = None
    try:
        while receiver.poll(seconds):
            message = receiver.recv()
            if isinstance(message, Verdict):
                return message
            backend = message
        return Verdict("crashes", f"no result within {seconds} s", backend)
    except EOFError:
        child.join()
        return Verdict("crashes", f"the process ended with {child.exitcode}", backend)
    finally:
        child.kill()
        child.join()


def restart_with_sanitizers():
    """AddressSanitizer's runtime must be loaded before Python's own libraries, so this replaces the process."""
    if SANITIZERS in os.environ.get("LOCALMATH_CFLAGS", ""):
        return
    asked = subprocess.run([os.environ.get("CC", "cc"), "-print-file-name=libasan.so"], capture_output=True, text=True)
    os.environ["LOCALMATH_CFLAGS"] = f"{os.environ.get('LOCALMATH_CFLAGS', '')} {SANITIZERS}"
    os.environ.update(LD_PRELOAD=asked.stdout.strip(), ASAN_OPTIONS="detect_leaks=0")
    os.execv(sys.executable, sys.orig_argv)
