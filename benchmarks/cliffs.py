"""What happens off the race's path: other sizes, storage, boundaries and keys, and ten times the items."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import peers, workloads
from benchmarks.race import SERIAL, contest
from benchmarks.timing import against, medians, table
from benchmarks.workloads import WORKLOADS, Case, Keys

SLOWEST, LEAST_OVER_SERIAL, MOST_GROWTH = 1.5, 1 / 1.2, 12
ODD = 0.9905
"""A scale at which the grids' sides are 4,076, 2,038 and 255."""
KEYS: dict[str, Keys] = {
    "Skewed keys": lambda rng, count: rng.random(count) ** 8,
    "All keys equal": lambda rng, count: np.full(count, 0.5),
}


def off_the_line(array: np.ndarray) -> np.ndarray:
    """A copy that starts one scalar past a cache line."""
    memory = np.empty(array.nbytes + 128, np.uint8)
    start = -memory.ctypes.data % 64 + array.itemsize
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _per_item(plans: dict[str, tuple[Case, Any]], rounds: int) -> dict[str, float]:
    seconds = medians({name: prepared.run for name, (_, prepared) in plans.items()}, rounds)
    return {name: seconds[name] / case.items for name, (case, _) in plans.items()}


def _planned(case: Case, **options: Any) -> tuple[Case, Any]:
    return case, case.prepare(**options)


def shapes(scale: float, rounds: int) -> str:
    changes: dict[str, Callable[[Callable[..., Case]], tuple[Case, Any]]] = {
        "Odd sizes": lambda make: _planned(make(scale * ODD)),
        "Borrowed, unaligned": lambda make: _planned(make(scale), bind=off_the_line),
        "Periodic": lambda make: _planned(make(scale, periodic=True)),
    }
    rows = []
    for name, make in WORKLOADS.items():
        plans = {key: change(make) for key, change in changes.items() if key != "Periodic" or name.startswith("heat")}
        costs = _per_item({"usual": _planned(make(scale))} | plans, rounds)
        ratios = (costs.get(key, 0) / costs["usual"] for key in changes)
        rows.append([f"`{name}`", *(against(ratio, ratio <= SLOWEST) if ratio else "" for ratio in ratios)])
    return table(["Workload", *changes], rows)


def keys(scale: float, rounds: int) -> str:
    rows = []
    for name in ("deposit", "zbuffer", "group", "matching"):
        results = (contest(WORKLOADS[name](scale, keys=draw), ["Numba"], rounds, 1) for draw in KEYS.values())
        ratios = [result.over(SERIAL) for result in results]
        rows.append([f"`{name}`", *(against(ratio, ratio >= LEAST_OVER_SERIAL) for ratio in ratios)])
    return table(["Workload", *KEYS], rows)


def growth(scale: float, rounds: int) -> str:
    rows = [[f"`{name}`", *_growth(make(scale), make(10 * scale), rounds)] for name, make in WORKLOADS.items()]
    return table(["Workload", "Time", "Workspace", "Serial Numba's time"], rows)


def _growth(usual: Case, large: Case, rounds: int) -> list[str]:
    def tenfold(small_run: peers.Run, large_run: peers.Run) -> float:
        seconds = medians({"usual": small_run, "large": large_run}, rounds)
        return 10 * seconds["large"] / large.items / (seconds["usual"] / usual.items)

    serial = tenfold(*(peers.variants(case, ["Numba"])[SERIAL] for case in (usual, large)))
    small_plan, large_plan = usual.prepare(), large.prepare()
    time, space = tenfold(small_plan.run, large_plan.run), small_plan.workspace_bytes
    space = space and large_plan.workspace_bytes / space
    return [against(time, time <= MOST_GROWTH), against(space, space <= MOST_GROWTH) if space else "", f"{serial:.2f}x"]


def exponential(scale: float, rounds: int) -> float:
    """Our speed over Numba's faster loop."""
    case = workloads.chain(scale, [lambda value, x: np.exp(value)])
    case.kernel = "exponential"
    seconds = medians({"LocalMath": case.prepare().run, **peers.variants(case, ["Numba"])}, rounds)
    ours = seconds.pop("LocalMath")
    return min(seconds.values()) / ours
