import gc
import warnings

import numpy as np
import pytest
from mock_cuda.device import NO_DEVICE, UNKNOWN

import localmath as lm
from localmath.backends.cuda import nvrtc
from localmath.runtime.cuda import drivers


def test_a_gpu_that_is_not_there(counter, fails):
    with fails("cuda", "there is no GPU 99"):
        lm.prepare(counter.law, {counter.u: lm.allocate(0)}, lm.CUDA(device=99))


def test_a_driver_without_a_gpu(counter, mock, fails):
    mock.failing["cuInit"] = NO_DEVICE
    with fails("cuda", "there is no GPU:"):
        lm.prepare(counter.law, {counter.u: lm.allocate(0)}, lm.CUDA(device=99))


@pytest.fixture
def versions(mock, monkeypatch):
    """`versions(driver, nvrtc)` has the next plan open a driver anew, and meet these."""

    def versions(driver, compiler):
        monkeypatch.setattr(mock, "version", driver)
        monkeypatch.setattr(nvrtc, "version", lambda: compiler)
        monkeypatch.setattr(drivers, "_open", drivers._open.__wrapped__)

    return versions


@pytest.mark.parametrize(
    ("version", "compiler", "found", "advice"),
    [(12040, (13, 0), "CUDA 12.4", "cuda12"), (11080, (12, 9), "CUDA 11.8", "525")],
)
def test_a_driver_of_an_older_major_version(counter, versions, fails, version, compiler, found, advice):
    versions(version, compiler)
    with fails("cuda", "too old") as caught:
        lm.prepare(counter.law, {counter.u: lm.allocate(0)}, "cuda")
    assert caught.value.actual == found and advice in caught.value.hint


def test_a_driver_of_an_older_minor_version_is_given_machine_code(counter, versions):
    major, minor = nvrtc.version()
    versions(1000 * major, (major, max(minor, 1)))
    prepared = lm.prepare(counter.law, {counter.u: lm.allocate(0)}, "cuda")
    prepared.run(step=2, ok=True)
    assert "law.cubin" in prepared.report["artefacts"] and prepared.numpy(counter.u).tolist() == [2] * 5


def test_running_out_of_memory(prepare, counter, fails):
    cells = lm.Space(2**38)
    u = lm.Field(cells, np.float64)

    @lm.law(cells)
    def clear(i):
        u[i] = 0.0

    with fails("memory", "GPU") as caught:
        prepare(clear, {u: None})
    assert "free" in caught.value.actual
    prepare(counter.law, {counter.u: 0}).run(step=1, ok=True)


def test_pycuda_takes_only_its_own_streams(counter, fails):
    if lm.CUDA().driver != "pycuda":
        pytest.skip("cuda-bindings takes any")
    with fails("option", "stream"):
        lm.prepare(counter.law, {counter.u: lm.allocate(0)}, lm.CUDA(stream=0x7700))


def test_no_failed_call_goes_unnoticed(prepare, counter, mock, capfd):
    def use():
        prepared = prepare(counter.law, {counter.u: [1, 2, 3, 4, 5]})
        prepared.run(step=1, ok=True)
        prepared.profile(step=1, ok=True)
        prepared.numpy(counter.u)

    use()
    gc.collect()
    mock.calls.clear()
    use()
    gc.collect()
    # A context that cannot be popped would stay current for the other tests.
    for name in sorted(set(mock.calls) - {"cuCtxPopCurrent"}):
        kept = prepare(counter.law, {counter.u: 0})  # it retries a release that was put off, which hides a failed wait
        mock.failing[name] = UNKNOWN
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            try:
                use()
                gc.collect()
                report = "".join(str(each.message) for each in warned) + capfd.readouterr().err
            except lm.LocalMathError as error:
                report = error.message
        assert not mock.failing
        assert name.removesuffix("WithFlags") in report
        del kept
        gc.collect()
