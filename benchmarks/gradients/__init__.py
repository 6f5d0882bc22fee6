"""Value and gradient of four problems, beside whichever of JAX, PyTorch, Warp and Taichi are installed."""

import importlib
import importlib.util
import statistics
from collections.abc import Sequence

import numpy as np

from benchmarks.gradients import with_localmath
from benchmarks.gradients.problems import PROBLEMS, Run
from benchmarks.timing import medians, table, times

PEERS = {"JAX": "jax", "PyTorch": "torch", "Warp": "warp", "Taichi": "taichi"}
ROOMY = 2**30


def installed() -> list[str]:
    return [name for name, module in PEERS.items() if importlib.util.find_spec(module)]


def distributions() -> list[str]:
    return ["NumPy", *({"PyTorch": "torch", "Warp": "warp-lang"}.get(name, name) for name in installed())]


def contestants(problem: str, scale: float, peers: Sequence[str]) -> dict[tuple[str, int], Run]:
    """Each has run once, and agreed with `lm.vjp`."""
    arrays = PROBLEMS[problem](scale)
    law, inputs = getattr(with_localmath, problem)(*arrays)
    runs = {("roomy", 0): with_localmath.value_and_gradient(law, inputs, ROOMY)}
    runs["default", 0] = with_localmath.value_and_gradient(law, inputs)
    for peer in peers:
        variants = importlib.import_module(f"{__name__}.with_{PEERS[peer]}").variants(problem, arrays)
        runs |= {(peer, number): run for number, run in enumerate(variants)}
    wanted = [np.array(each) for each in runs["default", 0]()]
    for (name, _), run in runs.items():
        for found, right in zip(run(), wanted, strict=True):
            if not np.linalg.norm(np.asarray(found) - right) <= 0.01 * np.linalg.norm(right):
                raise SystemExit(f"{problem}: {name} differs from lm.vjp")
    return runs | {("value", 0): with_localmath.value(law, inputs)}


def measure(scale: float, rounds: int, problems: Sequence[str] = tuple(PROBLEMS)) -> str:
    """Milliseconds. A peer counts with its fastest variant."""
    peers, rows, ratios = installed(), [], []
    for problem in problems:
        found = medians(contestants(problem, scale, peers), rounds)
        best = {name: min(found[key] for key in found if key[0] == name) for name, _ in found}
        ours = [f"{best[name] * 1e3:.0f} ({best[name] / best['value']:.1f}x)" for name in ("default", "roomy")]
        ratios.append([min((best[peer] for peer in peers), default=0) / best[name] for name in ("default", "roomy")])
        theirs = [f"{best[peer] * 1e3:.0f}" for peer in peers]
        rows.append([f"`{problem}`", f"{best['value'] * 1e3:.1f}", *ours, *theirs, *map(times, ratios[-1])])
    if peers:
        means = map(statistics.geometric_mean, zip(*ratios, strict=True))
        rows.append(["Geometric mean", *[""] * (3 + len(peers)), *map(times, means)])
    heading = ["Problem", "The law", "`vjp`", "With 1 GiB", *peers, "Over the best peer", "With 1 GiB"]
    return table(heading, rows)
