"""Threads, signals, forks and leaks."""

import gc
import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import localmath as lm

PRELUDE = """
import ctypes, os, resource, signal, sys, threading, time
import numpy as np
import localmath as lm

cells = lm.Space(1000)
u, total = lm.Field(cells, np.int64), lm.Field(lm.Space(3), np.float32)

@lm.law(lm.periodic(cells))
def step(i):
    u[i] = u[i - 1] + 1

@lm.law(cells)
def add(i):
    total[i % 3] += np.float32(0.1) * i

def prepare(law, **options):
    return lm.prepare(law, {u: np.zeros(1000, np.int64), total: lm.allocate(0)}, **options)

def workers():
    return [int(task) for task in os.listdir("/proc/self/task") if "localmath" in open(f"/proc/{task}/comm").read()]
"""
ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's /proc")


@pytest.fixture
def output_of(tmp_path):
    def output_of(program, **environment):
        (tmp_path / "program.py").write_text(PRELUDE + program)
        command = [sys.executable, tmp_path / "program.py"]
        return subprocess.check_output(command, text=True, timeout=120, env=os.environ | environment).split()

    return output_of


def test_threads_take_turns_on_one_plan(counter, prepare):
    prepared = prepare(counter.law, {counter.ticks: 0})

    def attempt(number):
        try:
            return prepared.run(ok=number % 4 != 0)
        except lm.LocalMathError as error:
            return error.contract

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(attempt, range(400))) == ["assertion", None, None, None] * 100
    assert prepared.numpy(counter.ticks).tolist() == [300]


def test_threads_prepare_at_once(copier, cache_folder):
    law, source, target = copier(2)

    def copy(number):
        prepared = lm.prepare(law, {source: lm.allocate(number), target: lm.allocate()})
        prepared.run()
        return prepared.numpy(target)[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(copy, range(8))) == list(range(8))


def test_python_runs_while_a_law_does():
    one = lm.Space(1)
    x = lm.Field(one, np.float64)

    @lm.law(one)
    def advance(i):
        x[i] = np.sqrt(x[i] * x[i] + 1)

    started, values = np.zeros(1), []
    flag = lm.Field(one, np.float64)

    def set_flag(value):
        @lm.law(one)
        def signal(i):
            flag[i] = value

        return signal

    law = lm.sequence(set_flag(1), lm.repeat(advance, 10**7), set_flag(2))
    worker = threading.Thread(target=lm.prepare(law, {x: lm.allocate(0), flag: started}).run)
    worker.start()
    while worker.is_alive() and 1 not in values:
        values = [started[0]]
    worker.join()
    assert values == [1]


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_ctrl_c_stops_a_repeat_between_rounds(output_of, backend):
    program = f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
prepared = prepare(lm.repeat(step, lm.Parameter("rounds", np.int64)), backend={backend!r}, latch=True)
for _ in range(2):
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        prepared.run(rounds=10**15)
    except KeyboardInterrupt:
        before = prepared.numpy(u)
        prepared.run(rounds=3)
        print(len(set(before)), before[0] > 0, *set(prepared[u] - before))
"""
    assert output_of(program) == ["1", "True", "3"] * 2


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_signals_handler_cannot_use_the_plan_that_it_interrupts(output_of, backend):
    program = f"""
prepared = prepare(lm.repeat(step, lm.Parameter("rounds", np.int64)), backend={backend!r})
for use in (lambda: prepared.run(rounds=1), lambda: prepared.numpy(u), lambda: prepared.set(u, 0)):
    signal.signal(signal.SIGVTALRM, lambda *_: use())
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        prepared.run(rounds=10**15)
    except lm.LocalMathError as error:
        prepared.set(u, 0)
        prepared.run(rounds=3)
        print(error.contract, *set(prepared[u]))
"""
    assert output_of(program) == ["lease", "3"] * 3


def test_a_forked_child_runs_laws(output_of):
    program = """
prepared = prepare(step, threads=2, tuning={"grain": 1})
prepared.run()
if (child := os.fork()) == 0:
    signal.alarm(60)
    prepared.run()
    os._exit(int(prepared[u][0]))
prepared.run()
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), prepared[u][0])
"""
    assert output_of(program) == ["2", "2"]


def test_a_child_of_a_busy_process_runs_every_plan_but_the_busy_one(output_of):
    program = """
endless = prepare(lm.repeat(step, 10**15), threads=2, tuning={"grain": 1})
idle, progress = prepare(step, threads=2, tuning={"grain": 1}), endless[u]
threading.Thread(target=endless.run, daemon=True).start()
while not progress[0]:
    time.sleep(0.01)
if (child := os.fork()) == 0:
    signal.alarm(60)
    idle.run()
    try:
        endless.run()
    except lm.LocalMathError as error:
        print(idle[u][0], error.contract, "forked" in error.message, flush=True)
    os._exit(0)
print(os.waitpid(child, 0)[1])
# The process lingers after the interpreter has gone, while the daemon thread is still in its law.
libc = ctypes.CDLL(None)
libc["__cxa_atexit"](libc.usleep, ctypes.c_void_p(200_000), None)
"""
    assert output_of(program) == ["1", "lease", "True", "0"]


@ON_LINUX
@pytest.mark.long
def test_refused_threads_and_256_give_the_same_bits(output_of):
    program = """
prepared = prepare(lm.sequence(step, add), threads=256, tuning={"grain": 1})
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
for limit in (size + (2 << 20), size + (14 << 20), resource.RLIM_INFINITY):
    prepared.set(total, 0)
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
    prepared.run()
    print(len(workers()), prepared.numpy(total).tobytes().hex())
    time.sleep(1.05 * (limit > 0))  # until the pool asks again
print(prepared[u].sum())
"""
    expected = np.zeros(3, np.float32)
    np.add.at(expected, np.arange(1000) % 3, np.float32(0.1) * np.arange(1000, dtype=np.float32))
    *runs, steps = output_of(program)
    assert (runs[0], runs[4], steps) == ("0", "255", "3000") and 0 < int(runs[2]) < 255
    assert runs[1::2] == [expected.tobytes().hex()] * 3


@ON_LINUX
@pytest.mark.parametrize("compiler", ["cc", "clang"])
def test_another_librarys_openmp_takes_no_cpu_away(output_of, tmp_path, compiler):
    cpus = sorted(os.sched_getaffinity(0))
    if not shutil.which(compiler) or len(cpus) < 2:
        pytest.skip(f"it needs {compiler} and two CPUs")
    source = b"int team(void) { int n = 0;\n#pragma omp parallel reduction(+:n)\nn++;\nreturn n; }"
    build = [compiler, "-shared", "-fPIC", "-fopenmp", "-x", "c", "-", "-o", tmp_path / "other.so"]
    subprocess.run(build, input=source, check=True)
    program = f"""
from localmath.runtime.cpu.affinity import allowed_cpus
ctypes.CDLL({str(tmp_path / "other.so")!r}).team()
print(len(os.sched_getaffinity(0)), sorted(allowed_cpus()) == {cpus})
prepare(step, threads=2, tuning={{"grain": 1}}).run()
(worker,) = workers()
print(len(os.sched_getaffinity(0)), {cpus[-1]} in os.sched_getaffinity(worker))
os.sched_setaffinity(0, [{cpus[-1]}])
del os.environ["OMP_PROC_BIND"], os.environ["OMP_PLACES"]
print(lm.plan(lm.bind(step, {{u: lm.allocate(0)}})).compilation.threads)
"""
    assert output_of(program, OMP_PROC_BIND="true", OMP_PLACES="threads") == ["1", "True", "1", "True", "1"]


def test_small_stacks_still_hold_the_largest_local_array(output_of):
    program = """
@lm.law(cells)
def look_up(i):
    table = np.zeros(16_000, np.int64)
    table[u[i] + i] = 3
    u[i] = table[i]

threading.stack_size(64 * 1024)
for options in ({"threads": 1}, {"threads": 2, "tuning": {"grain": 1}}, {"backend": "cuda-emulated"}):
    prepared = prepare(look_up, **options)
    (thread := threading.Thread(target=prepared.run)).start()
    thread.join()
    print(prepared.numpy(u).sum())
"""
    assert output_of(program, OMP_STACKSIZE="64k", GOMP_STACKSIZE="64") == ["3000"] * 3


@ON_LINUX
@pytest.mark.long_on("reference", "cuda-emulated")
def test_preparing_and_dropping_leaks_nothing(copier, backend):
    law, source, target = copier(2)

    def held_after(cycles):
        for _ in range(cycles):
            lm.prepare(law, {source: lm.allocate(1), target: lm.allocate()}, backend).run()
        gc.collect()
        libraries = Path("/proc/self/maps").read_text().count(".so")
        return libraries, len(os.listdir("/proc/self/fd")), len(gc.get_objects()), tracemalloc.get_traced_memory()[0]

    held_after(3)
    tracemalloc.start()
    try:
        # The lesser of two, since one of Python's own tables may happen to grow.
        growth = np.diff([held_after(5), held_after(40), held_after(40)], axis=0).min(axis=0)
    finally:
        tracemalloc.stop()
    assert (growth <= [0, 0, 20, 40_000]).all(), growth
