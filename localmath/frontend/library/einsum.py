"""Contractions of small arrays. Each sum goes left to right, over its indices in row-major order."""

from __future__ import annotations

import functools
import math
import re
from string import ascii_letters
from typing import Any

import numpy as np

from localmath.dialects import limits
from localmath.frontend.errors import brief, refusal
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.creation import as_array, require_array, spread
from localmath.frontend.library.linalg import conjugated, matmul
from localmath.frontend.library.rearrange import static_option, view
from localmath.frontend.trace.arrays import from_numbers, require_length
from localmath.frontend.trace.graph import spend
from localmath.frontend.trace.scalars import convert

_SUBSCRIPTS = re.compile(r"([a-zA-Z,]*)(?:->([a-zA-Z]*))?")


def einsum(subscripts: Any, /, *operands: Any) -> Any:
    return _contract(*letters_in(subscripts, len(operands)), [as_array(operand) for operand in operands])


def letters_in(subscripts: Any, count: int) -> tuple[list[str], str]:
    """Those of each of so many operands, and of the result."""
    found = _SUBSCRIPTS.fullmatch(subscripts.replace(" ", "")) if isinstance(subscripts, str) else None
    if found is None:
        raise refusal("type", 'subscripts are letters, as in "ij,j->i", without "..."', actual=brief(subscripts))
    inputs, letters = found[1].split(","), found[1].replace(",", "")
    output = "".join(sorted(k for k in letters if letters.count(k) == 1)) if found[2] is None else found[2]
    if len(inputs) != count or len(set(output) & set(letters)) != len(output) or len(output) > limits.RANK:
        raise refusal("type", "the subscripts do not suit the operands", actual=subscripts)
    return inputs, output


def _contract(inputs: list[str], output: str, arrays: list[Any]) -> Any:
    dtype = np.result_type(*(array.dtype for array in arrays))
    extents: dict[str, int] = {}
    grids = []
    for letters, (numbers, shape) in zip(inputs, map(spread, arrays), strict=True):
        pairs = list(zip(letters, shape, strict=False))
        if len(letters) != len(shape) or any(extents.setdefault(k, extent) != extent for k, extent in pairs):
            raise refusal("type", "the shapes do not match", actual=" and ".join(str(array.shape) for array in arrays))
        grids.append(np.fromiter((convert(number, dtype) for number in numbers), object).reshape(shape))
    summed = [letter for letter in extents if letter not in output]
    shape, inner = (tuple(extents[letter] for letter in letters) for letters in (output, summed))
    require_length(math.prod(shape))
    spend(math.prod(shape) * math.prod(inner))
    add = functools.partial(apply, "bitwise_or" if dtype.kind == "b" else "add")

    def term(position: tuple[int, ...]) -> Any:
        at = dict(zip((*output, *summed), position, strict=True))
        factors = (grid[tuple(at[letter] for letter in letters)] for letters, grid in zip(inputs, grids, strict=True))
        return functools.reduce(functools.partial(apply, "multiply"), factors)

    def entry(position: tuple[int, ...]) -> Any:
        terms = [term(position + rest) for rest in np.ndindex(inner)]
        return functools.reduce(add, terms) if terms else 0

    return from_numbers([entry(position) for position in np.ndindex(shape)], shape, dtype)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    arrays = [require_array(a), require_array(b)]
    left, right = ascii_letters[: len(arrays[0].shape)], ascii_letters[limits.RANK :][: len(arrays[1].shape)]
    try:
        if isinstance(axes, tuple | list):
            ours, theirs = (np.ravel(static_option(side)).tolist() for side in axes)
        else:
            ours, theirs = range(-static_option(axes), 0), range(static_option(axes))
        joined = {right[second]: left[first] for first, second in zip(ours, theirs, strict=True)}
    except (ValueError, IndexError, TypeError):
        raise refusal("type", "these axes do not suit np.tensordot", actual=brief(axes)) from None
    free = "".join(letter for letter in left + right if letter not in (*joined, *joined.values()))
    return _contract([left, "".join(joined.get(letter, letter) for letter in right)], free, arrays)


def vdot(a: Any, b: Any, /) -> Any:
    return matmul(conjugated(view(np.ravel, a)), view(np.ravel, b))


def kron(a: Any, b: Any) -> Any:
    left, right = require_array(a), require_array(b)
    rank = len(left.shape)
    ours, theirs = ascii_letters[:rank], ascii_letters[rank : 2 * rank]
    blocks = _contract([ours, theirs], "".join(map("".join, zip(ours, theirs, strict=True))), [left, right])
    return view(np.reshape, blocks, tuple(map(math.prod, zip(left.shape, right.shape, strict=True))))
