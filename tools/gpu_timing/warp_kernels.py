"""The stencils, the scatters and the chain in Warp. Each function allocates, and gives what queues one run."""

from collections.abc import Callable

import warp as wp

from benchmarks import workloads

Runner = Callable[[], list[wp.array]]
Floats, Doubles = wp.array(dtype=wp.float32), wp.array(dtype=wp.float64)
Plate, Block, Table = wp.array2d(dtype=wp.float32), wp.array3d(dtype=wp.float32), wp.array2d(dtype=wp.int32)
RATE, OMEGA = wp.constant(float(workloads.RATE)), wp.constant(float(workloads.OMEGA))
Nine = wp.types.vector(9, wp.float32)
WEIGHTS = wp.constant(Nine(*map(float, workloads.WEIGHTS)))


@wp.kernel
def _plate(old: Plate, result: Plate) -> None:
    y, x = wp.tid()
    i, j = y + 1, x + 1
    result[i, j] = old[i, j] + RATE * (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1] - 4.0 * old[i, j])


@wp.kernel
def _block(old: Block, result: Block) -> None:
    z, y, x = wp.tid()
    i, j, k = z + 1, y + 1, x + 1
    across = old[i - 1, j, k] + old[i + 1, j, k] + old[i, j - 1, k] + old[i, j + 1, k]
    result[i, j, k] = old[i, j, k] + RATE * (across + old[i, j, k - 1] + old[i, j, k + 1] - 6.0 * old[i, j, k])


def heat(start: wp.array, steps: int) -> Runner:
    buffers, inner = [wp.clone(start), wp.clone(start)], [extent - 2 for extent in start.shape]

    def run() -> list[wp.array]:
        old = start
        for step in range(steps):
            wp.launch(_plate if start.ndim == 2 else _block, inner, [old, buffers[step % 2]])
            old = buffers[step % 2]
        return [old]

    return run


@wp.kernel
def _stream_and_collide(before: Block, after: Block, side: int) -> None:
    y, x = wp.tid()
    arrived, density, ux, uy = Nine(), 0.0, 0.0, 0.0
    for k in range(9):
        arrived[k] = before[k, (y + side + 1 - k // 3) % side, (x + side + 1 - k % 3) % side]
        density += arrived[k]
        ux += arrived[k] * float(k % 3 - 1)
        uy += arrived[k] * float(k // 3 - 1)
    ux, uy = ux / density, uy / density
    base = 1.0 - 1.5 * (ux * ux + uy * uy)
    for k in range(9):
        speed = ux * float(k % 3 - 1) + uy * float(k // 3 - 1)
        after[k, y, x] = arrived[k] + OMEGA * (WEIGHTS[k] * density * (base + speed * (3.0 + 4.5 * speed)) - arrived[k])


@wp.kernel
def _multiply(corners: Table, weights: Doubles, x: Doubles, stiffness: wp.mat33d, y: Doubles) -> None:
    t = wp.tid()
    forces = weights[t] * (stiffness * wp.vec3d(x[corners[t, 0]], x[corners[t, 1]], x[corners[t, 2]]))
    for k in range(3):
        wp.atomic_add(y, corners[t, k], forces[k])


@wp.kernel
def _cloud_in_cell(x: Floats, y: Floats, charge: Floats, density: Plate) -> None:
    p = wp.tid()
    row, column = int(y[p]), int(x[p])
    up, right = y[p] - float(row), x[p] - float(column)
    wp.atomic_add(density, row, column, charge[p] * (1.0 - up) * (1.0 - right))
    wp.atomic_add(density, row, column + 1, charge[p] * (1.0 - up) * right)
    wp.atomic_add(density, row + 1, column, charge[p] * up * (1.0 - right))
    wp.atomic_add(density, row + 1, column + 1, charge[p] * up * right)


@wp.kernel
def _chain(x: Floats, result: Floats) -> None:
    p = wp.tid()
    value = x[p] * 1.5 + 0.25
    result[p] = wp.sqrt(value * value - x[p]) * x[p]


def _launching(kernel: wp.Kernel, shape: object, arguments: list, output: wp.array, clears: bool = False) -> Runner:
    def run() -> list[wp.array]:
        if clears:
            output.zero_()
        wp.launch(kernel, shape, arguments)
        return [output]

    return run


def lbm(planes: wp.array) -> Runner:
    after = wp.empty_like(planes)
    return _launching(_stream_and_collide, planes.shape[1:], [planes, after, planes.shape[1]], after)


def fem(corners: wp.array, weights: wp.array, x: wp.array) -> Runner:
    y, stiffness = wp.empty_like(x), wp.mat33d(*(entry for row in workloads.STIFFNESS for entry in row))
    return _launching(_multiply, len(weights), [corners, weights, x, stiffness, y], y, clears=True)


def deposit(x: wp.array, y: wp.array, charge: wp.array, side: int) -> Runner:
    density = wp.empty((side, side), dtype=wp.float32)
    return _launching(_cloud_in_cell, len(x), [x, y, charge, density], density, clears=True)


def chain(x: wp.array) -> Runner:
    result = wp.empty_like(x)
    return _launching(_chain, len(x), [x, result], result)


KERNELS: dict[str, Callable[..., Runner]] = {"heat2d": heat, "heat3d": heat} | {
    function.__name__: function for function in (lbm, fem, deposit, chain)
}
