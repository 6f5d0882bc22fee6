"""CUDA C to PTX. NVRTC needs neither a GPU nor a driver."""

import functools
from typing import Any

from localmath.diagnostics import LocalMathError

INSTALL = 'install it with `pip install ".[cuda]"` in LocalMath\'s folder'


@functools.cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # the first call loads the library
    except (ImportError, RuntimeError) as error:
        raise LocalMathError("cuda", "the `cuda` extra is not installed", actual=str(error), hint=INSTALL) from None
    return nvrtc


def _call(name: str, *arguments: object) -> list[Any]:
    result, *values = getattr(_library(), name)(*arguments)
    if result:
        raise LocalMathError("cuda_compiler", f"{name} failed with {result.name}", hint=INSTALL)
    return values


def version() -> str:
    return "{}.{}".format(*_call("nvrtcVersion"))


def architectures() -> list[int]:
    """The compute capabilities that it compiles for, such as 80 for sm_80."""
    return sorted(_call("nvrtcGetSupportedArchs")[0])


def compile_to_ptx(source: str, architecture: str, fastmath: bool = False) -> str:
    known = [f"sm_{number}" for number in architectures()]
    if architecture not in known:
        raise LocalMathError("option", "this architecture is unknown", expected=", ".join(known), actual=architecture)
    # Division and square root stay exact, and denormals stay, with fastmath too.
    options = [
        f"--gpu-architecture={architecture.replace('sm', 'compute')}",
        f"--fmad={'true' if fastmath else 'false'}",
        "--generate-line-info",
        "--disable-warnings",
        "--no-cache",  # for its own cache it would start the driver, which a forked child could then not use
    ]
    (program,) = _call("nvrtcCreateProgram", source.encode(), b"law.cu", 0, [], [])
    try:
        (result,) = _library().nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        if result:
            log = _text_of(program, "nvrtcGetProgramLog")[:2000].strip()
            hint = "this is a fault of LocalMath's, or of NVRTC's installation"
            raise LocalMathError(
                "cuda_compiler", "NVRTC could not compile the law", actual=log or result.name, hint=hint
            )
        return _text_of(program, "nvrtcGetPTX")
    finally:
        _call("nvrtcDestroyProgram", program)


def _text_of(program: object, getter: str) -> str:
    text = bytearray(_call(f"{getter}Size", program)[0])
    _call(getter, program, text)
    return text.rstrip(b"\0").decode(errors="replace")
