"""The workloads of static shape under `jax.jit`, on the CPU."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.peers import Run, Variants
from benchmarks.workloads import LINKS, RATE, STIFFNESS, VELOCITIES, collide

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")


def _jitted(function: Callable[..., jax.Array], *arrays: np.ndarray) -> Run:
    compiled, resident = jax.jit(function), [*map(jnp.asarray, arrays)]
    return lambda: [compiled(*resident).block_until_ready()]


def heat2d(start: np.ndarray, steps: int) -> Variants:
    inner = (slice(1, -1),) * start.ndim

    def step(_: Any, old: jax.Array) -> jax.Array:
        sides = (slice(None, -2), slice(2, None))
        around = sum(old[(*inner[:k], side, *inner[k + 1 :])] for k in range(old.ndim) for side in sides)
        return old + jnp.pad(RATE * (around - 2 * old.ndim * old[inner]), 1)

    yield "", _jitted(lambda old: jax.lax.fori_loop(0, steps, step, old) if steps > 1 else step(0, old), start)


heat3d = heat2d


def lbm(planes: np.ndarray) -> Variants:
    def step(f: jax.Array) -> jax.Array:
        return jnp.stack(collide([jnp.roll(f[k], velocity, (0, 1)) for k, velocity in enumerate(VELOCITIES)]), -1)

    yield "", _jitted(step, planes)


def fem(table: np.ndarray, weights: np.ndarray, values: np.ndarray) -> Variants:
    def multiply(corners: jax.Array, weight: jax.Array, x: jax.Array) -> jax.Array:
        a, b, c = x[corners].T
        shares = jnp.stack([weight * (k[0] * a + k[1] * b + k[2] * c) for k in STIFFNESS], 1)
        return jnp.zeros_like(x).at[corners].add(shares, mode="promise_in_bounds")

    yield "", _jitted(multiply, table, weights, values)


def chain(values: np.ndarray) -> Variants:
    def fused(x: jax.Array) -> jax.Array:
        value = x
        for link in LINKS[:-2]:
            value = link(value, x)
        return jnp.sqrt(value) * x

    yield "", _jitted(fused, values)
