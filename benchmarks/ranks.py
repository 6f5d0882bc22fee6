"""Ranks against threads, memory per rank, and traffic, as Markdown tables: `python benchmarks/ranks.py`."""

import argparse
import itertools
import json
import os
import platform
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))

import localmath as lm
from examples.gallery import cavity, finite_elements, mpm
from localmath.passes.distribute import LawDistribute, Partition

PAGE = Path(__file__).parent.parent / "docs" / "mpi.md"
SECTION = re.compile(r"(?<=<!-- benchmarks/ranks.py -->\n).*?(?=<!-- end -->)", re.DOTALL)
GOAL = 0.9
GROWTH = (1, 2, 4, 8, 16)
LATENCY, BANDWIDTH = 2e-6, 10e9
"""Of the network in the model: seconds a message, and bytes a second."""
ON_THIS_MACHINE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_plm": "isolated",
}


def diffusion(shape: tuple[int, int], steps: int) -> tuple[lm.Law, lm.Field]:
    cells = lm.Space(shape)
    u = lm.Field(cells, np.float32)

    @lm.law(lm.periodic(cells))
    def diffuse(i: int, j: int) -> None:
        u[i, j] = u[i, j] + 0.2 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])

    return lm.repeat(diffuse, steps), u


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def stencil(comm: Any, side: int, steps: int, threads: int, runs: int, depth: int) -> dict[str, float]:
    """Each rank fills its own part, a row of values broadcast down it. `comm` is None for one process."""
    law, u = diffusion((side, side), steps)
    tuning = {"depth": depth} if comm and depth else {}
    prepared = lm.prepare(law, {u: lm.allocate(0)}, threads=threads, comm=comm, tuning=tuning)
    rows, columns = (np.arange(side, dtype=np.float32)[span] for span in prepared.owned(u))
    prepared.set(u, np.broadcast_to(2 + np.sin(columns), (len(rows), len(columns))), local=True)
    seconds = []
    for _ in range(1 + runs):
        start = time.perf_counter()
        prepared.run()
        seconds.append(time.perf_counter() - start)
    found = {"seconds": min(seconds[1:]) / steps, "megabytes": peak_megabytes()}
    return found | (traffic(prepared, steps * (1 + runs)) if comm else {})


def traffic(prepared: Any, steps: int) -> dict[str, float]:
    return {name: count / steps for name, count in vars(prepared.traffic).items()}


def lid(comm: Any, side: int) -> dict[str, float]:
    prepared = lm.prepare(*cavity.build(side), comm=comm)
    prepared.run(steps=100)
    return traffic(prepared, 100)


def timed(run: Callable[..., object], **parameters: Any) -> float:
    """The best of nine executions, after a first one."""
    seconds = []
    for _ in range(10):
        start = time.perf_counter()
        run(**parameters)
        seconds.append(time.perf_counter() - start)
    return min(seconds[1:])


def solve(comm: Any, side: int, threads: int) -> dict[str, float]:
    model = finite_elements.build(*finite_elements.unit_square(side), 1.0, tolerance=1e-3)
    prepared = lm.prepare(*model, comm=comm, threads=threads)
    seconds = timed(prepared.run)
    iterations = int(prepared.numpy("iterations")[0])
    return {"seconds": seconds / iterations} | (traffic(prepared, 10 * iterations) if comm else {})


def conducting(nodes: lm.Space, elements: lm.Space, steps: int) -> tuple[lm.Law, lm.FixedRelation, lm.Field]:
    corners, u = lm.FixedRelation(elements, nodes, degree=3), lm.Field(nodes, np.float64)

    @lm.law(elements)
    def conduct(t: int) -> None:
        a, b, c = u[corners(t)]
        u[corners(t)] += (0.05 * (b + c - 2 * a), 0.05 * (a + c - 2 * b), 0.05 * (a + b - 2 * c))

    return lm.repeat(conduct, steps), corners, u


def conduction(comm: Any, side: int, threads: int) -> dict[str, float]:
    """The nodes and the triangles are numbered at random, so METIS cuts the mesh."""
    (points, triangles), rng = finite_elements.unit_square(side), np.random.default_rng(0)
    law, corners, u = conducting(nodes := lm.Space(len(points)), lm.Space(len(triangles)), 50)
    bindings = {corners: rng.permutation(nodes.size)[rng.permutation(triangles)], u: lm.allocate(points[:, 0])}
    return {"seconds": timed(lm.prepare(law, bindings, comm=comm, threads=threads).run) / 50}


def relaxation(comm: Any, side: int, threads: int) -> dict[str, float]:
    cells = lm.Space((side, side))
    u = lm.Field(cells, np.float64)

    @lm.ordered(cells[1:-1, 1:-1], state=[u])
    def relax(i: int, j: int) -> None:
        u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])

    prepared = lm.prepare(lm.repeat(relax, 10), {u: lm.allocate(1)}, comm=comm, threads=threads)
    return {"seconds": timed(prepared.run) / 10}


def column(comm: Any, cells: int, threads: int) -> dict[str, float]:
    prepared = lm.prepare(*mpm.build(cells), comm=comm, threads=threads)
    seconds = timed(prepared.run, steps=20)
    return {"seconds": seconds / 20} | (traffic(prepared, 200) if comm else {})


def spheres(comm: Any, scale: int, threads: int) -> dict[str, float]:
    from benchmarks.ordinary import dem

    def prepare(law: lm.Law, given: dict[Any, Any]) -> Any:
        owned = {key: lm.allocate(each) if isinstance(each, np.ndarray) else each for key, each in given.items()}
        return lm.prepare(law, owned, comm=comm, threads=threads)

    run, _ = dem.law_version(scale, prepare)
    return {"seconds": timed(run) / dem.STEPS}


def on_a_ring(comm: Any, count: int, size: int, steps: int, threads: int) -> tuple[Any, lm.Field]:
    """Particles deposit a bell on a ring, and are pushed by what is there."""
    particles, ring = lm.Space(count), lm.Space(size)
    x, density = lm.Field(particles, np.float64), lm.Field(ring, np.float64)

    @lm.law(particles)
    def deposit(p: int) -> None:
        for cell in range(int(x[p]), int(x[p]) + 2):
            density[cell % size] = lm.reduce(np.exp(-((x[p] - cell) ** 2)), seed=0)

    @lm.law(particles)
    def push(p: int) -> None:
        x[p] += 10 + 0.001 * np.sin(density[int(x[p]) % size])

    law = lm.repeat(lm.sequence(deposit, push), steps)
    return lm.prepare(law, {x: lm.allocate(0), density: lm.allocate(0)}, comm=comm, threads=threads), x


def crowd(comm: Any, cells: int, threads: int) -> dict[str, float]:
    """They fill an eighth of it, so with even cuts one rank would have them all."""
    prepared, x = on_a_ring(comm, 16 * cells, cells, 50, threads)
    prepared.set(x, np.r_[prepared.owned(x)] / 128, local=True)
    return {"seconds": timed(prepared.run) / 50}


def drift(comm: Any, cells: int, per_cell: int) -> dict[str, float]:
    prepared, x = on_a_ring(comm, cells * comm.size * per_cell, cells * comm.size, 4, 1)
    prepared.set(x, np.r_[prepared.owned(x)] / per_cell, local=True)
    prepared.run()
    return {"megabytes": peak_megabytes()} | traffic(prepared, 4)


def gas(comm: Any, side: int, per_cell: int) -> dict[str, float]:
    """Each rank has `side` by `side` cells, and gives particles that lie anywhere. Each sums over its neighbours."""
    shape, steps = (side * comm.size, side), 2
    particles, cells = lm.Space(shape[0] * side * per_cell), lm.Space(shape)
    x, crowding = lm.Field(particles, (np.float64, 2)), lm.Field(particles, np.float64)
    members = lm.Collection(np.int32, capacity=particles.size, groups=cells)

    @lm.law(particles)
    def sort(p: int) -> None:
        members.append(p, group=(int(x[p][0]), int(x[p][1])))

    @lm.law(particles)
    def meet(p: int) -> None:
        (i, j), total = x[p].astype(np.int32), 0.0
        for a, b in itertools.product((i - 1, i, i + 1), (j - 1, j, j + 1)):
            if 0 <= a < shape[0] and 0 <= b < side:
                for q in members[a, b]:
                    total += max(1 - (x[p] - x[q]) @ (x[p] - x[q]), 0)
        crowding[p] = total

    law, bindings = lm.repeat(lm.sequence(sort, meet), steps), {x: lm.allocate(0), crowding: lm.allocate()}
    prepared = lm.prepare(law, bindings | {members: lm.allocate()}, comm=comm, threads=1)
    prepared.set(x, np.random.default_rng(comm.rank).random((particles.size // comm.size, 2)) * shape, local=True)
    prepared.run()
    return {"megabytes": peak_megabytes()} | traffic(prepared, steps)


def strip(comm: Any, side: int, shuffled: int) -> dict[str, float]:
    """Each rank makes the triangles of a strip of `side` by `side` squares, or as many that lie anywhere."""
    size, squares, prime = (side * comm.size + 1) * (side + 1), side**2 * comm.size, 2_654_435_761
    nodes, elements = lm.Space(size), lm.Space(2 * squares)
    mine = np.arange(2 * side**2 * comm.rank, 2 * side**2 * (comm.rank + 1))
    square, half = np.divmod(mine * prime % elements.size if shuffled else mine, 2)
    triangles = (square + square // side)[:, np.newaxis] + np.array([[0, side + 1, side + 2], [0, side + 2, 1]])[half]
    triangles = (triangles * prime % size if shuffled else triangles).astype(np.int32)
    del square, half
    law, corners, u = conducting(nodes, elements, 4)
    prepared = lm.prepare(law, {corners: lm.rows(triangles, mine), u: lm.allocate(1)}, comm=comm, threads=1)
    prepared.run()
    return {"megabytes": peak_megabytes()} | traffic(prepared, 4)


def work(ranks: int, job: str, arguments: list[int]) -> None:
    """Prints the largest of each figure over the ranks. With 0 ranks MPI is not loaded."""
    comm = None
    if ranks:
        from mpi4py.MPI import COMM_WORLD as comm
    found = globals()[job](comm, *arguments)
    everyone = comm.gather(found) if comm else [found]
    if everyone:
        print(json.dumps({name: max(figures[name] for figures in everyone) for name in found}))


def measure(ranks: int, job: str, *arguments: int) -> dict[str, float]:
    launcher = ["mpiexec", "-n", ranks, sys.executable] if ranks else [sys.executable]
    command = [str(word) for word in (*launcher, __file__, "--work", ranks, job, *arguments)]
    result = subprocess.run(command, env=ON_THIS_MACHINE | os.environ, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(result.stdout.splitlines()[-1])


def fetched(side: int, steps: int, ranks: int) -> tuple[float, float]:
    """The messages and bytes a step that law-distribute gives one of many ranks, each with about side² cells."""
    across = max(count for count in range(1, int(ranks**0.5) + 1) if ranks % count == 0)
    law, _ = diffusion((side * (ranks // across), side * across), steps)
    module = law.module.clone()
    ((fetch,),) = LawDistribute(ranks // 2, ranks).distribute(module, {}, Partition()).transfers
    exchanges = next(op for op in module.ops if op.name == "law.repeat").rounds / steps  # type: ignore[attr-defined]
    return len(np.unique(fetch.route.owners)) * exchanges, 4 * len(fetch.route.sites) * exchanges


def table(head: str, rows: list[str]) -> str:
    return "\n".join([f"| {head} |", "|" + " --- |" * (1 + head.count("|")), *(f"| {row} |" for row in rows)]) + "\n"


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores"


def report(side: int, steps: int, runs: int, mesh: int) -> tuple[str, float]:
    """The two sides of the ratio take turns, so that a busy spell does not fall on one of them."""
    turns = [
        [measure(n, "stencil", side, steps, threads, runs, 0) for n, threads in ((0, 2), (2, 1))] for _ in range(3)
    ]
    threaded, ranked = (min(figures["seconds"] for figures in column) for column in zip(*turns, strict=True))
    small = [measure(ranks, "stencil", 16, 20_000, 1, runs, 1) for ranks in (0, 2)]
    overhead = (small[1]["seconds"] - small[0]["seconds"] / 2) / small[1]["messages"]
    name = f"Diffusion, {side:,}² float32"
    solving = f"Conjugate gradients, {(mesh + 1) ** 2:,} nodes, an iteration"
    jobs = {
        f"Conduction on {2 * mesh**2:,} triangles in random order, a step": ("conduction", mesh),
        solving: ("solve", mesh),
        "MPM, 65,536 particles, a step": ("column", 256),
        "MPM, 4,096 particles, a step": ("column", 64),
        "A crowd of 262,144 particles that crosses a ring, a step": ("crowd", 2**14),
        "DEM, 110,592 spheres in random order, a step": ("spheres", 8),
        "DEM, 438,976 spheres in random order, a step": ("spheres", 32),
        "Gauss-Seidel, 2,048² float64, a sweep": ("relaxation", 2048),
    }
    pairs = {f"{name}, a step": (threaded, ranked)} | {
        title: (measure(0, *job, 2)["seconds"], measure(2, *job, 1)["seconds"]) for title, job in jobs.items()
    }
    times = [f"{key} | {one * 1e3:.2f} ms | {two * 1e3:.2f} ms | {one / two:.0%}" for key, (one, two) in pairs.items()]
    shares = {
        "2,097,152 particles in order, on a ring": ("drift", 2**19, 4),
        "524,288 particles in random order, with a cell list": ("gas", 512, 2),
        "500,000 triangles in order": ("strip", 500, 0),
        "500,000 triangles in random order": ("strip", 500, 1),
    }
    rows = {
        "megabytes": "peak MB",
        "messages": "messages a step",
        "bytes": "kB a step",
        "collectives": "collectives a step",
    }
    growth = []
    for title, job in shares.items():
        found = [measure(ranks, *job) for ranks in GROWTH]
        for key, unit in rows.items():
            figures = (f"{each[key] / (1000 if key == 'bytes' else 1):,.0f}" for each in found)
            growth.append(" | ".join([title if key == "megabytes" else "", unit, *figures]))
    sent = {
        f"{name}, deep halos": measure(4, "stencil", side, steps, 1, 1, 0),
        f"{name}, `depth` 1": measure(4, "stencil", side, 4, 1, 1, 1),
        "The cavity, 256²": measure(4, "lid", 256),
        solving: measure(4, "solve", mesh, 1),
    }
    model, cell = [], 2 * ranked / side**2
    for block in (4096, 1024, 256):
        messages, size = fetched(block, steps, 1000)
        computing, waiting = cell * block**2, messages * (overhead + LATENCY) + size / BANDWIDTH
        figures = f"{messages:.3g} | {size:,.0f} | {computing * 1e6:,.0f} µs | {waiting * 1e6:,.0f} µs"
        model.append(f"{block:,}² | {figures} | {computing / (computing + waiting):.0%}")
    parts = [
        f"Measured on one machine ({processor()}), over shared memory.\n",
        table("Time | 2 threads | 2 ranks of 1 thread | Speed of the ranks", times),
        table(
            "Each rank has | The most of any | "
            + " | ".join(f"{ranks} ranks" if ranks > 1 else "1 rank" for ranks in GROWTH),
            growth,
        ),
        table(
            "The most that one of 4 ranks sends a step | Messages | Bytes | Collectives",
            [f"{key} | {x['messages']:.3g} | {x['bytes']:,.0f} | {x['collectives']:.2g}" for key, x in sent.items()],
        ),
        "**A model, not a measurement:** diffusion on 1,000 ranks. The messages and bytes are those that the pass gives"
        f"\none rank. A cell costs the {cell * 1e9:.2f} ns measured above. A message costs the {overhead * 1e6:.0f} µs"
        f" measured here on a tiny grid,\nplus an assumed network of {LATENCY * 1e6:.0f} µs"
        f" and {BANDWIDTH / 1e9:.0f} GB/s. It counts no overlap, contention or jitter.\n",
        table("Cells a rank | Messages a step | Bytes a step | Computing | Communicating | Efficiency", model),
    ]
    return "\n".join(parts), min(one / two for one, two in pairs.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=8192, help="cells along an edge of the stencil's grid")
    parser.add_argument("--mesh", type=int, default=300, help="squares along an edge of the mesh")
    parser.add_argument("--runs", type=int, default=3, help="timed executions in each process")
    parser.add_argument("--write", action="store_true", help=f"put the tables into docs/{PAGE.name}")
    parser.add_argument("--work", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        ranks, job, *arguments = options.work
        work(int(ranks), job, [*map(int, arguments)])
        return
    text, ratio = report(options.side, 128, options.runs, options.mesh)
    print(f"{text}\nTwo ranks have at least {ratio:.0%} of the speed of two threads; the goal is {GOAL:.0%}.")
    if options.write:
        PAGE.write_text(SECTION.sub(lambda _: text, PAGE.read_text(encoding="utf-8"), 1), encoding="utf-8")


if __name__ == "__main__":
    main()
