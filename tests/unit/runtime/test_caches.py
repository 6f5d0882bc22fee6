"""The processor's caches, on made-up machines."""

import numpy as np
import pytest

import localmath as lm
from localmath.runtime.cpu import caches

MB = 1 << 20


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def machine(allowed, levels):
        """For each level: its size, and the CPUs that share it with a given one."""
        for cpu in allowed:
            for level, (size, sharers) in levels.items():
                (folder := tmp_path / f"cpu{cpu}/cache/index{level}").mkdir(parents=True)
                for name, text in {"level": level, "size": size, "shared_cpu_list": sharers(cpu)}.items():
                    (folder / name).write_text(f"{text}\n")
        monkeypatch.setattr(caches, "allowed_cpus", lambda: set(allowed))

    monkeypatch.setattr(caches, "_CPUS", tmp_path)
    monkeypatch.setattr(caches, "_caches_of", caches._caches_of.__wrapped__)
    monkeypatch.setattr(caches.sys, "platform", "linux")
    monkeypatch.delenv("LOCALMATH_CPU_CACHES_KB")
    return machine


def chiplet(cpu):
    first = cpu % 32 // 8 * 8
    return f"{first}-{first + 7},{first + 32}-{first + 39}"


CHIPLETS = {1: ("32K", str), 2: ("1024K", lambda cpu: f"{cpu % 32},{cpu % 32 + 32}"), 3: ("32768K", chiplet)}
VIRTUAL = {2: ("2048K", str), 3: ("307200K", lambda cpu: "0-1")}


@pytest.mark.parametrize(
    ("allowed", "levels", "threads", "expected"),
    [
        (range(64), CHIPLETS, 64, (128 * MB, MB // 2)),
        (range(64), CHIPLETS, 256, (128 * MB, MB // 2)),
        (range(64), CHIPLETS, 32, (64 * MB, MB)),
        (range(64), CHIPLETS, 1, (32 * MB, MB)),
        (range(16), CHIPLETS, 16, (64 * MB, MB)),
        (range(2), VIRTUAL, 2, (32 * MB, 2 * MB)),
        (range(4), {2: ("2048K", lambda cpu: "0-3")}, 4, (2 * MB, MB // 2)),
        (range(2), {}, 2, ()),
        (range(2), {2: ("large", str)}, 2, ()),
        (range(2), {2: ("0K", str)}, 2, ()),
    ],
)
def test_threads_count_on_their_share(machine, allowed, levels, threads, expected):
    machine(allowed, levels)
    assert tuple(caches.caches_for(threads).values()) == expected


def test_macos_is_asked_by_name(machine, monkeypatch):
    machine(range(12), {})
    known = {"hw.logicalcpu": 12, "hw.perflevel0.cpusperl2": 4, "hw.perflevel0.l2cachesize": 16 * MB}
    monkeypatch.setattr(caches.sys, "platform", "darwin")
    monkeypatch.setattr(caches, "_sysctl", lambda name: known.get(name, 0))
    assert caches.caches_for(12) == {"cache": 48 * MB, "core_cache": 4 * MB}


def test_they_shape_a_schedule_and_its_key_unless_it_is_settled(monkeypatch, tmp_path, fails):
    cells = lm.Space(4096)
    u, v = (lm.Field(cells, np.float32, name=name) for name in "uv")

    @lm.law(cells)
    def double(i):
        v[i] = 2 * u[i]

    def on(kilobytes, law=double, **options):
        monkeypatch.setenv("LOCALMATH_CPU_CACHES_KB", kilobytes)
        report = lm.compilation_report(lm.prepare(law, {"u": lm.allocate(1), "v": lm.allocate()}, threads=1, **options))
        return report["cache"]["key"], report["schedule"][0]["ports"][0].get("streams", False)

    small, large = on("16,1"), on("64,1")
    assert small[0] != large[0] and (small[1], large[1]) == (True, False)
    for options in ({"tuning": {"cache": MB}}, {"backend": lm.Precompiled(tmp_path)}):
        assert on("16,1", **options) == on("64,1", **options)
    with fails("option", match="LOCALMATH_CPU_CACHES_KB"):
        on("32M")
