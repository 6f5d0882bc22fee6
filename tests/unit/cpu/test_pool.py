"""The thread pool by itself, and the stacks that kernels get."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import localmath as lm
from localmath.backends import cpu
from localmath.backends.cpu.printer import CpuPrinter
from localmath.runtime.lowering import lower

BACKEND = Path(cpu.__file__).parent


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    program, source = tmp_path_factory.mktemp("pool") / "scenarios", Path(__file__).with_name("pool_scenarios.c")
    subprocess.run(["cc", "-O1", "-Wall", "-Werror", "-pthread", f"-I{BACKEND}", source, "-o", program], check=True)
    return program


@pytest.mark.parametrize("name", ["callers", "same_threads", "large_team", "stopped_worker", "forks"])
def test_scenario(scenarios, name):
    subprocess.run([scenarios, name], check=True)


def test_it_builds_without_the_calls_that_only_linux_has():
    flags = ["-U__linux__", "-fsyntax-only", "-Wall", "-Werror"]
    text = subprocess.check_output(["cc", "-U__linux__", "-E", BACKEND / "pool.c"], text=True)
    assert not re.search("affinity|getcpu|_np", text[text.index("MOST_WORKERS") :])
    subprocess.run(["cc", *flags, BACKEND / "pool.c"], check=True)


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_a_kernels_own_stack_holds_its_frame(tmp_path, level):
    cells = lm.Space(1000)
    u = lm.Field(cells, np.float64)

    @lm.law(lm.periodic(cells))
    def look_up(i):
        table = np.zeros(16_000)
        table[i] = np.exp(u[i - 1])
        u[i] = table[int(u[i + 1]) % 16_000]

    module = look_up.module.clone()
    lower(module, "cpu")
    printer = CpuPrinter(module)
    (tmp_path / "law.c").write_text(printer.print())
    subprocess.run(["cc", level, "-fstack-usage", "-c", "law.c"], cwd=tmp_path, check=True)
    frames = re.findall(r":(lm_\w+)\S*\t(\d+)", (tmp_path / "law.su").read_text())
    assert max(int(size) for _, size in frames) >= 128_000
    assert all(int(size) <= printer.stacks.get(name, 16 << 10) for name, size in frames)
