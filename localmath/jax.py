"""A law as a JAX function, under `jit`, `grad` and `vmap`. It runs on the host, through a callback."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from localmath.frontend import Law
from localmath.frontend.errors import refusal
from localmath.runtime.functional import Functional


def function(law: Law, inputs: Any, outputs: Any, *, memory: int | None = None) -> Callable[..., tuple[Any, ...]]:
    """A function from arrays for `inputs`, and parameters by keyword, to a tuple of new arrays for `outputs`.

    An output that is no input starts as zeros.
    """
    functional = Functional.of(law, inputs, outputs, memory)
    differentiable = _differentiable(functional)

    def call(*arrays: Any, **parameters: Any) -> tuple[Any, ...]:
        functional.check(len(arrays), parameters)
        for name in functional.outputs:
            if jax.dtypes.canonicalize_dtype(dtype := functional.dtype(name)) != dtype:
                hint = 'call `jax.config.update("jax_enable_x64", True)`, or give the field 32 bits'
                raise refusal("storage", f"JAX holds no {dtype}, which {name} is", hint=hint)
        arguments = [*map(jnp.asarray, (*arrays, *(parameters[name] for name in functional.parameters)))]
        functional.check_arrays(arguments)
        return differentiable(*arguments)

    return call


def _differentiable(functional: Functional) -> Any:
    @functools.cache
    def derivative(varied: tuple[int, ...]) -> tuple[Functional, Any]:
        made = functional.derivative([functional.arguments[k] for k in varied], reverse=True)
        return made, _differentiable(made)

    def on_host(*arguments: Any) -> tuple[Any, ...]:
        return tuple(functional.run([*map(np.asarray, arguments)], np.array, np.zeros))

    @jax.custom_vjp
    def call(*arguments: Any) -> tuple[Any, ...]:
        shapes = functional.shapes([each.shape for each in arguments], functional.outputs)
        results = tuple(map(jax.ShapeDtypeStruct, shapes, map(functional.dtype, functional.outputs)))
        return jax.pure_callback(on_host, results, *arguments, vmap_method="sequential")

    def forward(*primals: Any) -> tuple[Any, Any]:
        arguments = [each.value for each in primals]
        pairs = enumerate(zip(functional.arguments, primals, strict=True))
        # As keys, the positions are static.
        return call(*arguments), (
            arguments,
            {k: None for k, (name, x) in pairs if x.perturbed and functional.is_float(name)},
        )

    def backward(saved: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        arguments, varied = saved[0], tuple(sorted(saved[1]))
        if not varied:
            return (None,) * len(arguments)
        made, reverse = derivative(varied)
        floats = (each for name, each in zip(functional.outputs, cotangents, strict=True) if functional.is_float(name))
        # A complex cotangent of JAX's is the conjugate of a pair of real ones.
        seeds = [jnp.zeros(x.shape, x.dtype) if isinstance(x, SymbolicZero) else jnp.conj(x) for x in floats]
        found = dict(zip(varied, map(jnp.conj, reverse(*made.arranged(functional, arguments, seeds))), strict=True))
        return tuple(found[k].reshape(x.shape).astype(x.dtype) if k in found else None for k, x in enumerate(arguments))

    call.defvjp(forward, backward, symbolic_zeros=True)
    return call
