import runpy
from pathlib import Path

import numpy as np
import pytest

PROGRAMS = Path(__file__).parent / "programs"
RANDOM = ("laws", "sites", "meshes", "collections", "cell_lists")


@pytest.fixture(scope="module")
def on_one_process():
    return runpy.run_path(str(PROGRAMS / "applications.py"))["results"]()


@pytest.mark.parametrize("ranks", [3, *(pytest.param(count, marks=pytest.mark.long) for count in (1, 2, 4))])
def test_diffusion_the_cavity_and_finite_elements_have_the_bits_of_one_process(
    ranks, mpiexec, on_one_process, tmp_path
):
    mpiexec(ranks, "applications.py", tmp_path / "results.npz", optimise=True)
    with np.load(tmp_path / "results.npz") as found:
        assert set(found) == set(on_one_process)
        assert [name for name in found if found[name].tobytes() != on_one_process[name].tobytes()] == []
        assert found["finite_elements.converged"].all() and found["cavity.velocity"].any()


@pytest.mark.long
def test_the_material_point_method_and_a_gradient_have_the_bits_of_one_process(mpiexec):
    expected = list(runpy.run_path(str(PROGRAMS / "particles.py"))["digests"]())
    for ranks in (1, 2, 3, 4):
        assert mpiexec(ranks, "particles.py").split() == expected


@pytest.mark.parametrize(
    ("program", "ranks"),
    [("keys", 2), ("meshes", 2), ("totals", 2), ("failures", 2), ("storage", 2)]
    + [
        pytest.param(*each, marks=pytest.mark.long)
        for each in (("meshes", 3), ("totals", 3), ("grids", 4), ("one_rank", 3), ("derivatives", 2))
    ],
)
def test_each_case_of_a_program_passes(program, ranks, mpiexec):
    cases = (PROGRAMS / f"{program}.py").read_text().count("\n@case\n")
    assert mpiexec(ranks, f"{program}.py").count("passed") == cases > 0


@pytest.mark.parametrize(
    ("program", "ranks", "count"),
    [("laws", 2, 5), ("sites", 3, 4), ("meshes", 2, 2), ("collections", 2, 3), ("cell_lists", 2, 3)]
    + [pytest.param(name, ranks, 15, marks=pytest.mark.long) for name in RANDOM for ranks in (1, 4, 5)],
)
def test_random_laws_agree_with_the_reference(program, ranks, count, mpiexec):
    assert int(mpiexec(ranks, f"random_{program}.py", 0, count).split()[0]) >= 2


@pytest.mark.long
def test_each_rank_has_a_gpu(mpiexec, monkeypatch):
    monkeypatch.setenv("LM_RANKS_BACKEND", "cuda-emulated")
    assert mpiexec(2, "devices.py").count("passed") == 2


def test_an_interrupt_on_one_rank_ends_the_job(mpiexec):
    assert "KeyboardInterrupt" in mpiexec(2, "interrupted.py", succeeds=False)


def test_an_uncaught_error_on_one_rank_ends_the_job_before_any_plan_exists(mpiexec):
    assert "FileNotFoundError" in mpiexec(2, "uncaught.py", succeeds=False)
