import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import localmath as lm
from localmath.runtime import cache

MODEL = Path(__file__).parents[3] / "examples" / "smooth.mlir"
SCRIPT = f"""
import sys
import localmath as lm
prepared = lm.prepare(lm.parse(open({str(MODEL)!r}).read()), {{"u": lm.allocate(2)}})
prepared.run(dt=0.1)
print(prepared.numpy("u").sum(), prepared.report["cache"]["hit"], *sys.modules)
"""


@pytest.fixture
def report(copier, cache_folder):
    def report(**options):
        law, source, target = copier(2)
        prepared = lm.prepare(law, {source: lm.allocate([1, 2]), target: lm.allocate()}, **options)
        prepared.run()
        assert prepared.numpy(target).tolist() == [1, 2]
        return lm.compilation_report(prepared)

    return report


def store(name, size=1):
    return cache.cached([name], lambda folder: (folder / "data").write_bytes(b"x" * size), os.listdir)


def test_a_hit_runs_no_pass(report, cache_folder):
    first, second = report(), report()
    assert [step["name"] for step in first["passes"]] == first["pipeline"] == second["pipeline"]
    assert (first["cache"]["hit"], second["cache"]["hit"], second["passes"]) == (False, True, [])
    assert "lm_run" in Path(second["artefacts"]["law.c"]).read_text()
    assert cache_folder.stat().st_mode & 0o777 == 0o700


def test_the_key_holds_all_that_shapes_the_code(report, monkeypatch):
    keys = [
        report(**options)["cache"]["key"]
        for options in ({"threads": 1}, {"threads": 3}, {"threads": 1, "fastmath": True})
    ]
    monkeypatch.setenv("LOCALMATH_CFLAGS", "-O1")
    keys.append(report(threads=1)["cache"]["key"])
    monkeypatch.setattr("localmath.backends.cpu.toolchain._processor", lambda: "another processor")
    keys.append(report(threads=1)["cache"]["key"])
    monkeypatch.setattr(cache, "_package_digest", lambda: "another version")
    keys.append(report(threads=1)["cache"]["key"])
    assert len(set(keys)) == len(keys)


def test_every_file_of_the_package_is_in_the_key(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "runtime" / "cache.py"))
    digests = set()
    for name in ("pass.py", "sort.h", "sort.cuh", "constants.json"):
        (tmp_path / name).write_text("1")
        digests.add(cache._package_digest.__wrapped__())
    assert len(digests) == 4


def test_a_killed_compiler_is_an_error_and_leaves_nothing(report, cache_folder, monkeypatch, fails):
    monkeypatch.setenv("CC", "sh -c 'echo half > law.so; kill -9 $$'")
    with fails("compiler"):
        report()
    assert list(cache_folder.iterdir()) == []


def test_a_path_may_have_spaces_and_accents(report, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCALMATH_CACHE", str(tmp_path / "ma mémoire"))
    assert [report(backend=backend)["cache"]["hit"] for backend in ["cpu", "cuda-emulated"] * 2] == [0, 0, 1, 1]


def test_a_relative_xdg_folder_is_ignored(tmp_path, monkeypatch):
    monkeypatch.delenv("LOCALMATH_CACHE")
    monkeypatch.setenv("HOME", str(tmp_path))
    for setting, expected in [("here", tmp_path / ".cache"), (str(tmp_path / "there"), tmp_path / "there")]:
        monkeypatch.setenv("XDG_CACHE_HOME", setting)
        assert cache.folder() == expected / "localmath"


def test_a_damaged_entry_is_rebuilt(report):
    folder = Path(report()["cache"]["directory"])
    for damage in (
        lambda: (folder / "law.so").write_bytes(b"\x7fELF"),
        lambda: (folder / "manifest.json").unlink(),
        lambda: (folder / "index.json").write_text("[]"),
        lambda: shutil.rmtree(folder) or folder.write_text("not a folder"),
    ):
        damage()
        assert [report()["cache"]["hit"] for _ in range(2)] == [False, True]


def test_a_loaded_plan_does_not_need_its_entry(copier, cache_folder):
    law, source, target = copier(2)
    plans = [lm.prepare(law, {source: lm.allocate(5), target: lm.allocate()}) for _ in range(2)]
    next(cache_folder.glob("*/law.so")).write_bytes(b"")
    for prepared in plans:
        prepared.run()
        assert prepared.numpy(target).tolist() == [5, 5]


def test_an_entry_under_another_key_is_not_served(cache_folder):
    first, second = store("first"), store("second")
    shutil.copytree(first.directory, second.directory, dirs_exist_ok=True)
    assert not store("second").hit


def test_a_killed_compile_leaves_no_entry(cache_folder):
    build = "lambda folder: os.kill(os.getpid(), 9)"
    subprocess.run(
        [sys.executable, "-c", f"import os; from localmath.runtime import cache; cache.cached(['a'], {build}, str)"]
    )
    (draft,) = cache_folder.iterdir()
    os.utime(draft, (0, 0))
    assert not store("a").hit and not draft.exists()


def test_the_longest_unused_entries_make_room(cache_folder, monkeypatch, fails):
    monkeypatch.setenv("LOCALMATH_CACHE_MB", "1")
    for age, name in enumerate("ab"):
        os.utime(store(name, 400_000).directory, (age, age))
    (cache_folder / "notes.txt").write_text("not the cache's")
    assert store("a").hit and not store("c", 400_000).hit
    assert [store(name).hit for name in "acb"] == [True, True, False] and (cache_folder / "notes.txt").exists()
    assert store("too large", 2**21).directory is None
    monkeypatch.setenv("LOCALMATH_CACHE_MB", "lots")
    with fails("option"):
        store("d")


@pytest.mark.parametrize("problem", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_cache_is_a_warning(report, cache_folder, monkeypatch, problem):
    report()
    make = os.mkdir

    def refuse(path, *arguments):
        if Path(path).parent == cache_folder:
            raise OSError(problem, os.strerror(problem))
        make(path, *arguments)

    monkeypatch.setattr(os, "mkdir", refuse)
    assert report()["cache"]["hit"]
    with pytest.warns(UserWarning, match="cannot write"):
        assert report(fastmath=True)["cache"]["directory"] is None


def test_a_compiler_that_meets_a_quota_tries_again_elsewhere(report, cache_folder, monkeypatch):
    def over_quota(**options):
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    monkeypatch.setenv("CC", """sh -c 'case "$PWD" in */draft-*) exit 1;; esac; cc "$@"' cc""")
    monkeypatch.setattr("tempfile.TemporaryFile", over_quota)
    with pytest.warns(UserWarning, match="cannot write"):
        assert report()["cache"]["directory"] is None


def test_a_folder_that_others_can_write_is_not_used(report, cache_folder):
    report()
    cache_folder.chmod(0o777)
    with pytest.warns(UserWarning, match="another user"):
        assert not report()["cache"]["hit"]


@pytest.mark.long
def test_eight_processes_share_one_entry_and_a_hit_loads_no_pass(cache_folder):
    processes = [subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, text=True) for _ in range(8)]
    assert [process.communicate()[0].split()[0] for process in processes] == ["128.0"] * 8
    assert len(list(cache_folder.iterdir())) == 2  # the law and the shortcut
    _, hit, *modules = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split()
    heavy = ("networkx", "localmath.passes.schedule", "localmath.passes.emit", "localmath.backends.printer")
    assert hit == "True" and not set(heavy) & set(modules)
