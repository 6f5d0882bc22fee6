import pytest

from localmath.backends.cpu.toolchain import Toolchain


@pytest.mark.parametrize("variable", ["CC", "LOCALMATH_CFLAGS"])
def test_an_open_quote_is_named(monkeypatch, fails, variable):
    monkeypatch.setenv(variable, "'-O")
    with fails("compiler", match=variable):
        Toolchain()


def test_a_new_compiler_behind_a_wrapper_changes_the_identity(monkeypatch, tmp_path):
    compiler = tmp_path / "compiler"
    compiler.touch(0o755)
    monkeypatch.setenv("CC", f"env {compiler}")
    before = Toolchain().identity
    assert Toolchain().identity == before
    compiler.write_text("#!/bin/sh\n")
    assert Toolchain().identity != before
