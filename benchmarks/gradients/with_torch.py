"""PyTorch's eager autograd."""

import functools
from collections.abc import Iterator
from types import SimpleNamespace

import torch

from benchmarks.gradients import whole_arrays
from benchmarks.gradients.problems import Arrays, Run

_TOOL = SimpleNamespace(
    **{each: getattr(torch, each) for each in ("log", "floor", "zeros_like", "stack", "concatenate")},
    array=lambda values: torch.tensor(values, dtype=torch.float32),
    integers=lambda x: x.long(),
    pad=lambda x: torch.nn.functional.pad(x, (1, 1, 1, 1)),
    add_at=lambda total, where, terms: total.index_add(0, where, terms),
    repeat=lambda step, state, count: functools.reduce(lambda state, _: step(*state), range(count), state),
)


def variants(name: str, arrays: Arrays) -> Iterator[Run]:
    varied, *others = map(torch.tensor, arrays)

    def run() -> tuple:
        loss = getattr(whole_arrays, name)(_TOOL, varied.requires_grad_(), *others)
        return loss.detach(), *torch.autograd.grad(loss, varied)

    yield run
