"""Arrays in and out without a copy."""

from types import SimpleNamespace

import mock_cuda
import numpy as np
import pytest

import localmath as lm
from localmath.runtime.borrowing import borrow


def by_interface(array, **changes):
    return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__ | changes, keep=array)


def by_dlpack(array):
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)


def by_old_dlpack(array):
    return SimpleNamespace(
        __dlpack__=lambda stream: array.__dlpack__(stream=stream), __dlpack_device__=array.__dlpack_device__
    )


@pytest.mark.parametrize("lend", [by_interface, by_dlpack, by_old_dlpack])
def test_a_borrower_comes_behind_the_owners_stream(counter, new_stream, lend):
    owner = lm.prepare(counter.law, {counter.u: lm.allocate(0)}, lm.CUDA(stream=new_stream()))
    receipt = owner.execute(step=7, ok=True)
    lent = lend(owner[counter.u])
    borrower = lm.prepare(counter.law, {counter.u: lent}, lm.CUDA(stream=new_stream()))
    assert borrower[counter.u] is lent
    assert borrower.numpy(counter.u).tolist() == [7] * 5
    borrower.run(step=1, ok=True)
    receipt.wait()
    assert owner.numpy(counter.u).tolist() == [8] * 5


def test_strides_and_gaps(prepare, counter):
    cells = lm.Space(10)
    wide = lm.Field(cells, np.int64)

    @lm.law(cells)
    def number(i):
        wide[i] = i

    owner = prepare(number, {wide: None})
    owner.run()
    last = owner[wide].__cuda_array_interface__["data"][0] + 72
    odd_backwards = by_interface(owner[wide], data=(last, False), shape=(5,), strides=(-16,))
    borrower = lm.prepare(counter.law, {counter.u: odd_backwards}, "cuda")
    assert borrower.numpy(counter.u).tolist() == [9, 7, 5, 3, 1]
    borrower.set(counter.u, [10, 20, 30, 40, 50])
    borrower.run(step=1, ok=True)
    assert owner.numpy(wide).tolist() == [0, 51, 2, 41, 4, 31, 6, 21, 8, 11]


def test_what_an_export_says(prepare, counter):
    view = prepare(counter.law, {counter.u: [1, 2, 3, 4, 5]})[counter.u]
    interface, described = view.__cuda_array_interface__, borrow(by_dlpack(view))
    assert (interface["shape"], interface["typestr"], interface["stream"]) == ((5,), "<i8", 1)
    assert (described.pointer, described.shape, str(described.device)) == (interface["data"][0], (5,), "cuda:0")
    assert np.from_dlpack(view, device="cpu").tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(TypeError, match="GPU"):
        np.asarray(view)
    with pytest.raises(BufferError):
        view.__dlpack__(dl_device=(1, 0), copy=False)


def test_arrays_elsewhere_are_refused(prepare, counter, fails):
    view, host = prepare(counter.law, {counter.u: 0})[counter.u], np.zeros(5, np.int64)
    for array, backend in [(host, "cuda"), (by_interface(view, data=(host.ctypes.data, False)), "cuda"), (view, "cpu")]:
        with fails("storage", "another device"):
            lm.prepare(counter.law, {counter.u: array}, backend)


def test_a_second_gpu(counter, mock, fails):
    second = lm.prepare(counter.law, {counter.u: lm.allocate(1)}, lm.CUDA(device=1))
    second.run(step=1, ok=True)
    assert second.numpy(counter.u).tolist() == [2] * 5
    assert lm.prepare(counter.law, {counter.u: lm.allocate(second[counter.u])}).numpy(counter.u).tolist() == [2] * 5
    lenders = [by_dlpack] + [by_interface] * (lm.CUDA().driver == "cuda-bindings")
    for lend in lenders:
        with fails("storage", "another device"):
            lm.prepare(counter.law, {counter.u: lend(second[counter.u])}, "cuda")


def test_a_pycuda_array(counter, driver):
    if lm.CUDA().driver != "pycuda":
        pytest.skip("needs pycuda's context")
    from pycuda import gpuarray

    with driver:
        array = gpuarray.to_gpu(np.arange(5))
        lm.prepare(counter.law, {counter.u: array}, "cuda").run(step=10, ok=True)
        assert array.get().tolist() == [10, 11, 12, 13, 14]


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_cupy_and_pytorch(prepare, counter, library):
    if mock_cuda.driver is not None:
        pytest.skip("needs a real GPU")
    module = pytest.importorskip(library)
    if library == "torch" and not module.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    array = module.arange(5, device="cuda") if library == "torch" else module.arange(5)
    lm.prepare(counter.law, {counter.u: array}, "cuda").run(step=10, ok=True)
    assert array.tolist() == [10, 11, 12, 13, 14]

    owner = prepare(counter.law, {counter.u: 0})
    view = module.from_dlpack(owner[counter.u])
    view += 2
    owner.execute(step=1, ok=True)
    assert view.tolist() == [3] * 5
