import subprocess
import sys

import meshio
import numpy as np
import pytest
import skfem
from scipy.spatial import Delaunay
from skfem.models.poisson import laplace, unit_load

from examples import poisson
from examples.gallery.common import BadInput

TETRAHEDRON = np.vstack([np.zeros(3), np.eye(3)])
FACES = [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]


@pytest.fixture(scope="module")
def ring():
    """An irregular mesh with a hole, and scikit-fem's solution on it."""
    angles = np.arange(24) * np.pi / 12 + np.random.default_rng(0).uniform(0, 0.1, (5, 24))
    points = (np.linspace(1, 2, 5)[:, None, None] * np.stack([np.cos(angles), np.sin(angles)], axis=-1)).reshape(-1, 2)
    triangles = Delaunay(points).simplices
    triangles = triangles[triangles.max(axis=1) >= 24]
    basis = skfem.Basis(skfem.MeshTri(points.T.copy(), triangles.T.copy()), skfem.ElementTriP1())
    system = skfem.condense(laplace.assemble(basis), unit_load.assemble(basis), D=basis.get_dofs())
    return points, triangles, skfem.solve(*system)


def solved(program, folder, name, points, cells):
    meshio.write_points_cells(folder / name, points, cells, **({"file_format": "gmsh22"} if ".msh" in name else {}))
    program(poisson.main, folder / name, f"--solution={folder / 'u.vtu'}")
    return meshio.read(folder / "u.vtu").point_data["u"]


def test_it_agrees_with_scikit_fem(program, tmp_path, ring):
    points, triangles, expected = ring
    u = solved(program, tmp_path, "ring.msh", points, [("triangle", triangles)])
    assert np.abs(u - expected).max() < 1e-10 * expected.max()


def test_a_tilted_mesh_with_spare_nodes_lines_and_repeats_gives_the_same(program, tmp_path, ring):
    points, triangles, expected = ring
    tilted = np.vstack([[9, 9, 9], points @ [[0.6, 0, 0.8], [0, 1, 0]]])
    cells = [("line", [[0, 1]]), ("triangle", triangles[:70] + 1), ("triangle", triangles[50:, ::-1] + 1)]
    assert np.abs(solved(program, tmp_path, "ring.vtu", tilted, cells) - expected).max() < 1e-10


@pytest.mark.parametrize(
    ("points", "cells", "message"),
    [
        (TETRAHEDRON, {"tetra": [[0, 1, 2, 3]], "triangle": FACES[:1]}, "not a triangle mesh: it has tetra and"),
        (TETRAHEDRON, {"line": [[0, 1]]}, "it has no surface cells"),
        (TETRAHEDRON, {"triangle": FACES}, "closed surface"),
        (TETRAHEDRON, {"triangle": [[0, 1, 7]]}, "a node that does not exist"),
        (TETRAHEDRON * np.nan, {"triangle": FACES[:1]}, "finite coordinates"),
    ],
)
def test_a_mesh_that_poses_no_problem_is_refused(tmp_path, points, cells, message):
    meshio.write_points_cells(tmp_path / "bad.vtu", points, cells)
    with pytest.raises(BadInput, match=message):
        poisson.read_mesh(tmp_path / "bad.vtu")


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.msh", "no mesh"), ("a.msh", "$MeshFormat\n4.1 0 8\n"), ("a.vtu", ""), ("a.xyzzy", "1"), ("a.obj", "v 1 x")],
)
def test_a_damaged_file_is_named(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(BadInput, match=f"meshio cannot read .*{name}"):
        poisson.read_mesh(tmp_path / name)


def test_a_reader_that_never_ends_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(poisson, "PATIENCE", 0.1)
    (tmp_path / "a.off").write_text("OFF\n")
    with pytest.raises(BadInput, match="meshio cannot read"):
        poisson.read_mesh(tmp_path / "a.off")


def test_a_flat_triangle_fails_the_stage(fails):
    points, triangles = poisson.unit_square(2)
    points[4] = points[1]
    with fails("assertion", "a triangle has no area"):
        poisson.solve(points, triangles, 1.0, "reference")


def test_the_script_runs_from_any_folder_and_ends_with_a_message(tmp_path):
    result = subprocess.run(
        [sys.executable, poisson.__file__, "lost.msh"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (1, "error: lost.msh is not a file\n")


def test_the_default_mesh(program):
    assert "1825 nodes, 3456 triangles" in program(poisson.main)
