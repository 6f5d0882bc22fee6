"""The losses on whole arrays, for JAX and PyTorch. `tool` has what the two spell differently."""

from typing import Any

import numpy as np

from benchmarks.gradients.problems import CELLS, DT, GRAVITY, MPM_STEPS, STIFFNESS, WAVE_STEPS


def wave(tool: Any, c: Any, pulse: Any) -> Any:
    def step(old: Any, now: Any) -> tuple:
        middle = now[1:-1, 1:-1]
        bend = now[:-2, 1:-1] + now[2:, 1:-1] + now[1:-1, :-2] + now[1:-1, 2:] - 4 * middle
        return now, tool.pad(2 * middle - old[1:-1, 1:-1] + c[1:-1, 1:-1] * bend)

    return (tool.repeat(step, (pulse, pulse), WAVE_STEPS)[1] ** 2).sum()


def mesh(tool: Any, x: Any, corners: Any, inverse: Any) -> Any:
    a, b, c = (x[corners[:, k]] for k in range(3))
    strain = (b - a)[:, :, None] * inverse[:, None, 0] + (c - a)[:, :, None] * inverse[:, None, 1]
    volume = tool.log(_det(strain))
    return (((strain**2).sum((1, 2)) - 2) / 2 - volume + volume**2).sum()


def deposit(tool: Any, x: Any, target: Any) -> Any:
    (i, j), (u, v), side = tool.integers(x).T, (x - tool.floor(x)).T, target.shape[1]
    density = tool.zeros_like(target).ravel()
    for a, b in np.ndindex(2, 2):
        density = tool.add_at(density, (i + a) * side + j + b, (u if a else 1 - u) * (v if b else 1 - v))
    return ((density - target.ravel()) ** 2).sum()


def mpm(tool: Any, v0: Any, x0: Any) -> Any:
    eye, shifts = tool.array(np.eye(2)), tool.array([*np.ndindex(3, 3)])

    def step(x: Any, v: Any, affine: Any, strain: Any) -> tuple:
        base = tool.integers(x * CELLS - 0.5)
        f = x * CELLS - base
        w = tool.stack([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2], 1)
        weight, offset = (w[:, :, None, 0] * w[:, None, :, 1]).reshape(-1, 9, 1), shifts - f[:, None]
        nodes = base[:, None] + tool.integers(shifts)
        nodes = nodes[..., 0] * CELLS + nodes[..., 1]
        stress = _product(strain, strain.swapaxes(1, 2)) + (tool.log(_det(strain)) - 1)[:, None, None] * eye
        q = affine / CELLS - 4 * DT * CELLS * STIFFNESS * stress
        shares = tool.concatenate([weight * (v[:, None] + _product(offset, q.swapaxes(1, 2))), weight], 2)
        grid = tool.add_at(tool.array(np.zeros((CELLS**2, 3))), nodes.ravel(), shares.reshape(-1, 3))
        flow = weight * (grid[:, :2] / (grid[:, 2:] + 1e-6) - tool.array([0, DT * GRAVITY]))[nodes]
        v, affine = flow.sum(1), 4 * CELLS * (flow[..., None] * offset[:, :, None]).sum(1)
        return x + DT * v, v, affine, _product(eye + DT * affine, strain)

    zeros = tool.array(np.zeros((len(x0), 2, 2)))
    return (tool.repeat(step, (x0, v0, zeros, zeros + eye), MPM_STEPS)[0] ** 2).sum()


def _det(m: Any) -> Any:
    return m[:, 0, 0] * m[:, 1, 1] - m[:, 0, 1] * m[:, 1, 0]


def _product(a: Any, b: Any) -> Any:
    """Faster than `@` for stacks of small matrices."""
    return a[:, :, :1] * b[:, None, 0] + a[:, :, 1:] * b[:, None, 1]
