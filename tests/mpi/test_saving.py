import pytest


@pytest.mark.long
def test_fields_are_saved_and_loaded_on_ranks(mpiexec, tmp_path):
    pytest.importorskip("h5py")
    assert mpiexec(3, "saving.py", tmp_path).count("passed") == 3
