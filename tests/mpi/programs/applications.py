"""Saves every field after diffusion, the cavity and the finite-element solve."""

import sys

import numpy as np

import localmath as lm
from examples.gallery import cavity, finite_elements


def diffusion():
    cells = lm.Space((67, 45))
    u = lm.Field(cells, np.float32)

    @lm.law(lm.periodic(cells))
    def diffuse(i, j, *, dt: np.float32):
        u[i, j] = u[i, j] + dt * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])

    return lm.repeat(diffuse, 51), {u: lm.allocate(np.random.default_rng(0).random(cells.shape))}


def results(**options):
    points, triangles = finite_elements.unit_square(40)
    order = np.random.default_rng(1).permutation(len(points))
    mesh = points[order], np.argsort(order)[triangles]
    models = {
        "diffusion": (diffusion(), {"dt": 0.2}),
        "cavity": (cavity.build(23), {"steps": 101}),
        "finite_elements": (finite_elements.build(*mesh, np.sin(5 * mesh[0][:, 0])), {}),
    }
    found = {}
    for name, ((law, bindings), parameters) in models.items():
        prepared = lm.prepare(law, bindings, **options)
        prepared.run(**parameters)
        fields = [key for key, descriptor in law.descriptors.items() if isinstance(descriptor, lm.Field)]
        found |= {f"{name}.{field}": prepared.numpy(field) for field in fields}
    return found


if __name__ == "__main__":
    from mpi4py import MPI

    found = results(comm=MPI.COMM_WORLD)
    if MPI.COMM_WORLD.rank == MPI.COMM_WORLD.size - 1:
        np.savez(sys.argv[1], **found)
