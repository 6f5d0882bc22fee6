"""The hand-written kernels in `kernels/`, and the launches that make a scan or a sort of them."""

from pathlib import Path
from typing import Any

from localmath import sizes
from localmath.dialects.manifest import sort_passes

Step = dict[str, Any]

# As in block.cuh and sort.cuh.
THREADS = 256
TILE = 2048
OFFSET_BLOCKS = 32

MOST_BLOCKS = 1024
"""Enough to fill a large GPU, and few enough that one block can sum a value from each."""

_FILES = {"scan": ("block", "scan"), "sort": ("block", "sort"), "loops": ("control", "loops")}


def source_of(*units: str) -> str:
    names = dict.fromkeys(name for unit in units for name in _FILES.get(unit, (unit,)))
    return "".join((Path(__file__).parent / "kernels" / f"{name}.cuh").read_text("utf-8") + "\n" for name in names)


def launch(unit: str, kernel: str, grid: int, buffers: list[int], integers: list[int], block: int = THREADS) -> Step:
    blocks, *numbers = (size if isinstance(size, int) else str(size) for size in (grid, *integers))
    return {"kernel": kernel, "unit": unit, "grid": blocks, "block": block, "buffers": buffers, "integers": numbers}


def _grid(capacity: int) -> int:
    return sizes.greatest(1, sizes.least((capacity + TILE - 1) // TILE, MOST_BLOCKS))


def scan_launches(buffers: list[int], word: int, capacity: int) -> list[Step]:
    """`buffers` are the data, the spare memory and the status. One block needs no other block's total."""
    grid = _grid(capacity)
    kernels = ("lm_scan_shares",) if sizes.same(grid, 1) else ("lm_scan_totals", "lm_scan_shares")
    return [launch("scan", kernel, grid, buffers, [word]) for kernel in kernels]


def sort_launches(
    buffers: list[int], word: int, capacity: int, bits: int, key_width: int, in_spares: bool = False
) -> list[Step]:
    """`buffers` are the keys and the values, a spare pair, the spare memory and the status."""
    source, target, (counts, status) = buffers[:2], buffers[2:4], buffers[4:]
    grid, bits = _grid(capacity), min(bits, key_width)
    passes = sort_passes(bits)
    steps = []
    for number in range(passes):
        # Digits of even width: the fewer values a digit has, the longer the runs that a block stores.
        shift, end = bits * number // passes, bits * (number + 1) // passes
        digit = [word, shift, end - shift]
        steps.append(launch("sort", f"lm_sort_count_{key_width}", grid, [source[0], counts, status], digit))
        if not sizes.same(grid, 1):
            steps.append(launch("sort", "lm_sort_offsets", OFFSET_BLOCKS, [counts, status], [word, grid]))
        steps.append(launch("sort", f"lm_sort_move_{key_width}", grid, [*source, *target, counts, status], digit))
        source, target = target, source
    if passes % 2 != in_spares:
        steps.append(launch("sort", f"lm_sort_copy_{key_width}", grid, [*source, *target, status], [word]))
    return steps
