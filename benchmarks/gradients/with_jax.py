"""`jax.value_and_grad` under `jax.jit`, on the CPU."""

import functools
from collections.abc import Iterator
from types import SimpleNamespace

import jax
import jax.numpy as jnp

from benchmarks.gradients import whole_arrays
from benchmarks.gradients.problems import Arrays, Run

jax.config.update("jax_platforms", "cpu")


def variants(name: str, arrays: Arrays) -> Iterator[Run]:
    """A loop keeps what its steps computed, or only their states."""
    resident = [*map(jnp.asarray, arrays)]
    for keeping in (lambda step: step, jax.checkpoint)[: 2 if name in ("wave", "mpm") else 1]:

        def repeat(step, state, count, keeping=keeping):
            return jax.lax.scan(lambda state, _: (keeping(step)(*state), None), state, length=count)[0]

        tool = SimpleNamespace(
            **{each: getattr(jnp, each) for each in ("log", "floor", "zeros_like", "stack", "concatenate")},
            array=lambda values: jnp.array(values, jnp.float32),
            integers=lambda x: x.astype(jnp.int32),
            pad=lambda x: jnp.pad(x, 1),
            add_at=lambda total, where, terms: total.at[where].add(terms, mode="promise_in_bounds"),
            repeat=repeat,
        )
        compiled = jax.jit(jax.value_and_grad(functools.partial(getattr(whole_arrays, name), tool)))
        yield lambda compiled=compiled: jax.block_until_ready(compiled(*resident))
