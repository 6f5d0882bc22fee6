"""A law as a PyTorch function, under autograd, `torch.func` and `torch.compile`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from localmath.frontend import Law
from localmath.frontend.errors import refusal
from localmath.runtime.functional import Functional

_numbers = itertools.count()


def function(law: Law, inputs: Any, outputs: Any, *, memory: int | None = None) -> Callable[..., tuple[Any, ...]]:
    """A function from tensors for `inputs`, and parameters by keyword, to a tuple of new tensors for `outputs`.

    An output that is no input starts as zeros. Its attribute `operator` is the custom op, which takes one list.
    """
    operator = _Operator(Functional.of(law, inputs, outputs, memory))
    op, count = operator.op, len(operator.functional.inputs)
    dtypes = {name: _dtype(dtype) for name, dtype in operator.functional.parameters.items()}
    # A number is held as widely as it can be, so that the law checks it and rounds it.
    held = {name: torch.float64 if dtype.is_floating_point else None for name, dtype in dtypes.items()}

    def call(*tensors: Any, **parameters: Any) -> tuple[Any, ...]:
        if len(tensors) != count or sorted(parameters) != sorted(held):
            operator.functional.check(len(tensors), parameters)
        if not all(isinstance(each, torch.Tensor) for each in tensors):
            raise refusal("storage", "the function takes tensors", hint="convert an array with `torch.as_tensor`")
        arguments = [*tensors, *(_scalar(parameters[name], dtype) for name, dtype in held.items())]
        if torch.compiler.is_compiling():
            return tuple(op(arguments))
        operator.functional.check_arrays(arguments)
        return _Eager.apply(operator, *arguments)

    call.operator = op  # type: ignore[attr-defined]
    return call


def _scalar(value: Any, dtype: Any) -> Any:
    return value if isinstance(value, torch.Tensor) else torch.tensor(value, dtype=dtype)


def _dtype(dtype: np.dtype) -> Any:
    return getattr(torch, dtype.name)


class _Operator:
    """A custom op. Each of its derivatives is another, which is made when it is first needed."""

    def __init__(self, functional: Functional) -> None:
        self.functional, self._derivatives = functional, dict[Any, _Operator]()
        name, schema = f"localmath::law{next(_numbers)}", "(Tensor[] arguments) -> Tensor[]"
        self.op: Any = torch.library.custom_op(
            name, lambda arguments: self._run(arguments), mutates_args=(), schema=schema
        )
        self.op.register_fake(self.empty)
        self.op.register_autograd(self._backward, setup_context=_save)

    def _run(self, arguments: Sequence[Any]) -> list[Any]:
        device = self._device(arguments)
        plain = [each.detach().resolve_conj().resolve_neg().contiguous() for each in arguments]
        return self.functional.run(
            plain, torch.clone, lambda shape, dtype: torch.zeros(shape, dtype=_dtype(dtype), device=device)
        )

    def _device(self, arguments: Sequence[Any]) -> Any:
        return arguments[0].device if self.functional.inputs else "cpu"

    def empty(self, arguments: Sequence[Any]) -> list[Any]:
        functional, device = self.functional, self._device(arguments)
        shapes = functional.shapes([each.shape for each in arguments], functional.outputs)
        dtypes = [_dtype(functional.dtype(name)) for name in functional.outputs]
        return [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in zip(shapes, dtypes, strict=True)]

    def _derive(
        self, arguments: Sequence[Any], varied: Sequence[int], seeds: Sequence[Any], reverse: bool, eager: bool
    ) -> Any:
        if (key := (reverse, *varied)) not in self._derivatives:
            names = [self.functional.arguments[k] for k in varied]
            self._derivatives[key] = _Operator(self.functional.derivative(names, reverse))
        derivative = self._derivatives[key]
        given = derivative.functional.arranged(self.functional, arguments, seeds)
        return _Eager.apply(derivative, *given) if eager else derivative.op(given)

    def _backward(self, ctx: Any, cotangents: Sequence[Any]) -> list[Any]:
        return self.pull(ctx.saved_tensors, ctx.needs_input_grad[0], cotangents, eager=False)

    def pull(self, arguments: Sequence[Any], needed: Sequence[bool], cotangents: Sequence[Any], eager: bool) -> Any:
        functional, varied = self.functional, [k for k, is_needed in enumerate(needed) if is_needed]
        seeds = [each for name, each in zip(functional.outputs, cotangents, strict=True) if functional.is_float(name)]
        found = dict(zip(varied, self._derive(arguments, varied, seeds, True, eager), strict=True))
        return [found[k].reshape(each.shape).to(each) if k in found else None for k, each in enumerate(arguments)]

    def push(self, arguments: Sequence[Any], tangents: Sequence[Any]) -> Any:
        functional, device, seeds = self.functional, self._device(arguments), []
        varied = [k for k, tangent in enumerate(tangents) if tangent is not None]
        for k in varied:
            seed = tangents[k].to(device, _dtype(functional.dtype(functional.arguments[k])))
            seeds.append(seed if k < len(functional.inputs) else seed.reshape(1))
        found = iter(self._derive(arguments, varied, seeds, False, True))
        return [next(found) if functional.is_float(name) else None for name in functional.outputs]


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[0])


class _Eager(torch.autograd.Function):
    """What a custom op lacks: a forward mode, and the transforms of `torch.func`."""

    @staticmethod
    def forward(operator: _Operator, *arguments: Any) -> tuple[Any, ...]:
        return tuple(operator.op([*arguments]))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.operator, *arguments = inputs
        ctx.save_for_backward(*arguments)
        ctx.save_for_forward(*arguments)
        ctx.set_materialize_grads(False)  # so that only what has a tangent is differentiated

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        pairs = zip(cotangents, ctx.operator.empty(ctx.saved_tensors), strict=True)
        seeds = [blank.zero_() if each is None else each for each, blank in pairs]
        return None, *ctx.operator.pull(ctx.saved_tensors, ctx.needs_input_grad[1:], seeds, eager=True)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        return tuple(ctx.operator.push(ctx.saved_tensors, tangents))

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], operator: _Operator, *arguments: Any) -> tuple[Any, int]:
        pairs = [*zip(arguments, axes[1:], strict=True)]
        batch = (
            [each if axis is None else each.select(axis, k) for each, axis in pairs] for k in range(info.batch_size)
        )
        return tuple(map(torch.stack, zip(*(_Eager.apply(operator, *one) for one in batch), strict=True))), 0
