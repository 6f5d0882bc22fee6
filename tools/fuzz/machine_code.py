"""What compiled code holds: fused multiply-adds, which change a result only for some inputs, and a GPU's rewrites."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import localmath as lm

_FUSED = re.compile(r"\t(vfn?m(?:add|sub)\w+|fn?m(?:add|sub|ad|sb|la|ls)|fcmla)\s")
_CALL = re.compile(r"(?m)\bfmaf?\(.*;$")
_ON_CPU = {"chain": r"local\d+\[264\]", "roll": r"\brows_\d+", "sieve": r"local\d+\[272\]"}
_ON_GPU = {
    "gpu vectors": r"lm_move_wide<\d",
    "gpu warp totals": r"__shfl_sync.*\^ 16u",
    "gpu shared copies": r"__shared__ [fu]\d+ ",
    "gpu warp counts": r" within_\d",
    "gpu runs": r"void .* lm_fold_\w+\(.* carried_\d",
    "gpu inverse": r" lm_invert_\d",
    "gpu events": r" lm_events_\d",
    "gpu fronts by warps": r"(?s)lm_front_\d(?:(?!__global__).)*__syncwarp",
}


def fused_instructions(assembly: str) -> list[str]:
    """Those of x86 and of Arm."""
    return sorted(set(_FUSED.findall(assembly)))


def disassembled(path: Path | str) -> str:
    return subprocess.check_output(["objdump", "--disassemble", "--no-show-raw-insn", path], text=True)


def features_of_code(prepared: Any) -> Iterator[str]:
    """The rewrites that no schedule names."""
    files = lm.compilation_report(prepared)["artefacts"]
    for file, patterns in ("law.cu", _ON_GPU), ("law.c", _ON_CPU):
        source = Path(files[file]).read_text(encoding="utf-8") if files.get(file) else ""
        yield from (name for name, pattern in patterns.items() if re.search(pattern, source))


def unwanted_fusions(prepared: Any) -> list[str]:
    """In a plan for the CPU whose C calls no `fma`."""
    files = lm.compilation_report(prepared)["artefacts"]
    if not files.get("law.c") or _CALL.search(Path(files["law.c"]).read_text(encoding="utf-8")):
        return []
    assembly = disassembled(files["law.so"])
    # Without AVX-512, GCC converts a uint32 to a float32 as high * 65536 + low, which is exact until its one rounding.
    converts = "vpsrld $0x10," in assembly and "vcvtdq2ps" in assembly
    return [name for name in fused_instructions(assembly) if not (converts and re.fullmatch(r"vfmadd\d+ps", name))]
