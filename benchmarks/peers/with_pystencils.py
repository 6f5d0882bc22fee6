"""The heat stencils in pystencils, with OpenMP and the processor's widest vectors."""

import numpy as np
import pystencils as ps

from benchmarks.peers import Variants, stepping
from benchmarks.workloads import RATE


def heat2d(start: np.ndarray, steps: int) -> Variants:
    old, new = (ps.Field.create_from_numpy_array(name, start) for name in ("old", "new"))
    around = sum(old.neighbor(axis, side) for axis in range(start.ndim) for side in (-1, 1))
    update = ps.Assignment(new.center, old.center + float(RATE) * (around - 2 * start.ndim * old.center))
    config = ps.CreateKernelConfig(target=ps.Target.CurrentCPU, default_dtype="float32")
    config.cpu.openmp.enable = config.cpu.vectorize.enable = config.cpu.vectorize.assume_inner_stride_one = True
    kernel = ps.create_kernel(update, config).compile()
    yield "", stepping(lambda source, target: kernel(old=source, new=target), start, steps, start.copy)


heat3d = heat2d
