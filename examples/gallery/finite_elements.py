"""Matrix-free P1 finite elements for Poisson's equation, with conjugate gradients inside one repeat."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

import localmath as lm
from examples.gallery.common import BadInput, Model, at_least, launch, new_parser, picture


def unit_square(side: int) -> tuple[np.ndarray, np.ndarray]:
    """The points and triangles of a grid of `side` by `side` squares, each cut in two."""
    points = np.indices((side + 1, side + 1)).reshape(2, -1).T / side
    corner = np.arange((side + 1) ** 2).reshape(side + 1, side + 1)[:-1, :-1].reshape(-1, 1)
    return points, (corner + [0, side + 1, side + 2, 0, side + 2, 1]).reshape(-1, 3)


def on_boundary(triangles: np.ndarray) -> np.ndarray:
    """The nodes of the edges that only one triangle has."""
    edges, uses = np.unique(np.sort(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0, return_counts=True)
    return np.unique(edges[uses == 1])


def edges_and_area(corners: Any) -> tuple[Any, Any]:
    """The edge opposite each corner. The stiffness between corners a and b is `edges[a] @ edges[b] / (4 * area)`."""
    a, b, c = corners
    edges = (c - b, a - c, b - a)
    normal = np.cross(edges[0], edges[1]) if len(a) == 3 else edges[0][0] * edges[1][1] - edges[0][1] * edges[1][0]
    return edges, (np.linalg.norm(normal) if len(a) == 3 else abs(normal)) / 2


def build(points: np.ndarray, triangles: np.ndarray, load: Any, tolerance: float = 1e-13) -> Model:
    """Solves -laplace(u) = load, with u = 0 on the boundary. The triangles lie in a plane or on a surface in space."""
    nodes, elements, one = lm.Space(len(points), name="nodes"), lm.Space(len(triangles), name="elements"), lm.Space(1)
    corners = lm.FixedRelation(elements, nodes, degree=3, name="corners")
    position, free = lm.Field(nodes, (np.float64, points.shape[1])), lm.Field(nodes, np.bool_)
    source, u, residual, diagonal, direction, product = (lm.Field(nodes, np.float64) for _ in range(6))
    first_norm, old_norm, norm, curvature = (lm.Field(one, np.float64) for _ in range(4))
    iterations, converged = lm.Field(one, np.int32), lm.Field(one, np.bool_)

    def preconditioned(n: int) -> float:
        return residual[n] / diagonal[n] if free[n] else 0.0

    @lm.law(elements)
    def assemble(t: int) -> None:
        edges, area = edges_and_area(position[corners(t)])
        assert area > 0, "a triangle has no area"
        loads = source[corners(t)]
        residual[corners(t)] = lm.reduce([area / 12 * (own + sum(loads)) for own in loads], seed=0)
        diagonal[corners(t)] = lm.reduce([edge @ edge / (4 * area) for edge in edges], seed=0)

    @lm.law(nodes)
    def start(n: int) -> None:
        u[n], direction[n] = 0, preconditioned(n)
        first_norm[0] = lm.reduce(residual[n] * direction[n], seed=0, order="tree")

    @lm.law(one)
    def start_counting(i: int) -> None:
        old_norm[i], iterations[i] = first_norm[i], 0

    @lm.law(elements)
    def multiply(t: int) -> None:
        edges, area = edges_and_area(position[corners(t)])
        a, b, c = direction[corners(t)]
        flux = (a * edges[0] + b * edges[1] + c * edges[2]) / (4 * area)
        product[corners(t)] = lm.reduce([edge @ flux for edge in edges], seed=0)

    @lm.law(nodes)
    def measure(n: int) -> None:
        curvature[0] = lm.reduce(direction[n] * product[n], seed=0, order="tree")

    @lm.law(nodes)
    def descend(n: int) -> None:
        length = old_norm[0] / curvature[0] if curvature[0] > 0 else 0.0
        u[n] += length * direction[n]
        residual[n] -= length * product[n]
        norm[0] = lm.reduce(residual[n] * preconditioned(n), seed=0, order="tree")

    @lm.law(nodes)
    def turn(n: int) -> None:
        direction[n] = preconditioned(n) + norm[0] / old_norm[0] * direction[n]

    @lm.law(one)
    def finish_round(i: int) -> None:
        converged[i] = norm[i] <= tolerance**2 * first_norm[i]
        old_norm[i], iterations[i] = norm[i], iterations[i] + 1

    one_round = lm.sequence(multiply, measure, descend, turn, finish_round)
    law = lm.sequence(assemble, start, start_counting, lm.repeat(one_round, 10 * nodes.size, until=converged))
    inside = ~np.isin(np.arange(nodes.size), on_boundary(triangles))
    given = {corners: triangles, position: points, free: inside, source: load}
    work = (u, residual, diagonal, direction, product, first_norm, old_norm, norm, curvature, iterations, converged)
    return Model(law, {key: lm.allocate(value) for key, value in (given | dict.fromkeys(work, 0)).items()})


def solve(points: np.ndarray, triangles: np.ndarray, load: Any, backend: str) -> tuple[np.ndarray, int]:
    """The solution at the nodes, and the number of iterations."""
    prepared = lm.prepare(*build(points, triangles, load), backend=backend)
    prepared.run()
    if not prepared.numpy("converged")[0]:
        raise BadInput("conjugate gradients did not converge: the mesh is too badly shaped")
    return prepared.numpy("u"), int(prepared.numpy("iterations")[0])


def exact(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The manufactured solution sin(pi x) sin(2 pi y) and its gradient. Its load is 5 pi^2 times as much."""
    x, y = np.pi * points[..., 0], 2 * np.pi * points[..., 1]
    return np.sin(x) * np.sin(y), np.pi * np.stack([np.cos(x) * np.sin(y), 2 * np.sin(x) * np.cos(y)], axis=-1)


def errors(points: np.ndarray, triangles: np.ndarray, u: np.ndarray) -> tuple[float, float]:
    """The error in L2 and in the H1 seminorm, on equal triangles that fill the unit square."""
    weights = (np.ones((3, 3)) + 3 * np.eye(3)) / 6  # a three-point quadrature of degree 2
    corners, values = points[triangles], u[triangles]
    value, gradient = exact(weights @ corners)
    slope = np.linalg.solve(corners[:, 1:] - corners[:, :1], (values[:, 1:] - values[:, :1])[..., None]).mT
    return np.mean((values @ weights - value) ** 2) ** 0.5, np.mean(((slope - gradient) ** 2).sum(axis=-1)) ** 0.5


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser("finite_elements", __doc__)
    parser.add_argument("--meshes", type=at_least(2), default=4, help="how many meshes, from 16 squares a side upward")
    options = parser.parse_args(arguments)

    sides, table = 16 * 2 ** np.arange(options.meshes), []
    for side in tqdm(sides, unit="mesh"):
        points, triangles = unit_square(side)
        u, iterations = solve(points, triangles, 5 * np.pi**2 * exact(points)[0], options.backend)
        table.append(errors(points, triangles, u))
    orders = np.log2(np.divide(table[-2], table[-1]))
    print(f"order {orders[0]:.3f} in L2 and {orders[1]:.3f} in H1; {iterations} iterations on {len(points)} nodes")

    with picture(options.picture) as (left, right):
        left.tricontourf(*points.T, triangles, u, levels=20, cmap="RdBu_r")
        left.set(title="Solution", aspect="equal")
        right.loglog(sides, table, "o-", label=[f"L2, order {orders[0]:.2f}", f"H1, order {orders[1]:.2f}"])
        right.set(title="Error", xlabel="squares along a side", xticks=sides, xticklabels=sides)
        right.minorticks_off()
        right.legend()


if __name__ == "__main__":
    launch(main)
