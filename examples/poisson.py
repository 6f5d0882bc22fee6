"""Solve -laplace(u) = 1, with u = 0 on the boundary, on any triangle mesh that meshio reads, and plot the solution."""

import contextlib
import io
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import meshio
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # so that it runs as a script, from any folder

from examples.gallery.common import BadInput, launch, new_parser, picture
from examples.gallery.finite_elements import on_boundary, solve, unit_square

PATIENCE = 5.0  # seconds of processor time to read a file, and as many more for each megabyte


def l_shape(side: int = 48) -> tuple[np.ndarray, np.ndarray]:
    points, triangles = unit_square(side)
    return used_part(points, triangles[points[triangles].mean(axis=1).min(axis=1) < 0.5])


def used_part(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without the nodes that no triangle uses, and with each triangle once: Gmsh repeats one for each of its groups."""
    _, first = np.unique(np.sort(triangles), axis=0, return_index=True)
    used, renumbered = np.unique(triangles[np.sort(first)], return_inverse=True)
    return points[used], renumbered.reshape(-1, 3)


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Several of meshio's readers loop for ever at the end of a file that was cut short."""

    def give_up(*_: object) -> None:
        raise TimeoutError("the reader does not finish, so the file is probably cut short")

    previous = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def read_file(path: Path) -> meshio.Mesh:
    if not path.is_file():
        raise BadInput(f"{path} is not a file")
    try:
        # meshio prints the complaint of each format that it tries, and exits if none fits.
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            with time_limit(PATIENCE * (1 + path.stat().st_size / 1e6)):
                return meshio.read(path)
    except SystemExit:
        raise BadInput(f"meshio cannot read {path}: it is not in the format that its name says") from None
    except Exception as error:  # a reader raises whatever it meets in a damaged file
        raise BadInput(f"meshio cannot read {path}: {str(error) or type(error).__name__}") from None


def read_mesh(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Points in a plane or in space, and triangles. Those of a higher order are taken by their corners."""
    mesh = read_file(path)
    blocks = [block for block in mesh.cells if block.dim >= 2 and len(block)]
    kinds = sorted({block.type for block in blocks})
    if not kinds or not all(kind.startswith("triangle") for kind in kinds):
        raise BadInput(f"{path} is not a triangle mesh: it has {' and '.join(kinds) or 'no surface'} cells")
    if any(block.data.ndim != 2 or block.data.shape[1] < 3 for block in blocks) or np.ndim(mesh.points) != 2:
        raise BadInput(f"{path} is incomplete")
    triangles = np.concatenate([block.data[:, :3] for block in blocks]).astype(np.int64)
    if triangles.min() < 0 or triangles.max() >= len(mesh.points):
        raise BadInput(f"{path} has a triangle with a node that does not exist")
    points, triangles = used_part(np.asarray(mesh.points, np.float64), triangles)
    if points.shape[1] not in (2, 3) or not np.isfinite(points).all():
        raise BadInput(f"{path} has a node without two or three finite coordinates")
    if points.shape[1] == 3 and np.ptp(points, axis=0).min() == 0:
        points = np.delete(points, 2 - np.ptp(points, axis=0)[::-1].argmin(), axis=1)

    links = coo_array((np.ones(triangles.size), (triangles.ravel(), np.roll(triangles, 1, axis=1).ravel())))
    parts, part_of = connected_components(links, directed=False)
    if len(np.unique(part_of[on_boundary(triangles)])) < parts:
        raise BadInput(f"{path} has a closed surface, with no boundary to hold u = 0")
    return points, triangles


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser("poisson", __doc__)
    parser.add_argument("mesh", nargs="?", type=Path, metavar="MESH", help="a mesh file, instead of an L shape")
    parser.add_argument("--solution", type=Path, help="a mesh file to write with u at its nodes, such as u.vtu")
    options = parser.parse_args(arguments)

    points, triangles = read_mesh(options.mesh) if options.mesh else l_shape()
    u, iterations = solve(points, triangles, 1.0, options.backend)
    print(f"{len(points)} nodes, {len(triangles)} triangles, {iterations} iterations: max u = {u.max():.12g}")

    # A surface in space is seen along the axis on which it is thinnest.
    seen = points if points.shape[1] == 2 else np.delete(points, np.ptp(points, axis=0).argmin(), axis=1)
    with picture(options.picture, panels=1) as axes:
        axes.figure.colorbar(axes.tripcolor(*seen.T, triangles, u, shading="gouraud"), shrink=0.8)
        axes.triplot(*seen.T, triangles, color="white", linewidth=min(0.5, 8 / len(triangles) ** 0.5), alpha=0.6)
        axes.set(title="-laplace(u) = 1", aspect="equal")
    if options.solution:
        in_space = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
        try:
            meshio.write_points_cells(options.solution, in_space, {"triangle": triangles}, point_data={"u": u})
        except (OSError, ImportError, meshio.ReadError, meshio.WriteError) as error:
            raise BadInput(f"meshio cannot write {options.solution}: {error}") from None


if __name__ == "__main__":
    launch(main)
