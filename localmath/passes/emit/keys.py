"""Keys as unsigned words that order as the keys do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import SSAValue

from localmath.dialects.scalars import INTEGER_TYPES, value_type
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.memory import U32, U64, Elements


def bits_for(count: int) -> int:
    """Enough for `0..count`."""
    return max(1, (count - 1).bit_length())


def bits_of(dtype: np.dtype) -> int:
    return 1 if dtype.kind == "b" else 8 * dtype.itemsize


def word_dtype(bits: int) -> np.dtype:
    return U32 if bits <= 32 else U64


def encode(b: Builder, key: SSAValue, dtype: np.dtype, descending: bool = False) -> SSAValue:
    """The two zeros are equal. NaN is all ones, which no other float is in either direction."""
    sign = 1 << (bits_of(dtype) - 1)
    if dtype.kind == "f":
        bits = b.bitcast(key, INTEGER_TYPES[dtype.itemsize])
        magnitude = b.binary(arith.AndIOp, bits, sign - 1)
        ordered = b.select(b.compare("slt", bits, 0), b.sub(sign, magnitude), b.add(magnitude, sign))
        key = b.select(b.insert(arith.CmpfOp(key, key, "ord")).result, ordered, -1)
    elif dtype.kind == "i":
        key = b.binary(arith.XOrIOp, key, sign)
    return b.binary(arith.XOrIOp, key, -1) if descending else key


def encode_all(b: Builder, keys: Sequence[SSAValue], dtypes: Sequence[np.dtype]) -> list[SSAValue]:
    return [encode(b, key, dtype) for key, dtype in zip(keys, dtypes, strict=True)]


def normalized(b: Builder, key: SSAValue, dtype: np.dtype) -> SSAValue:
    """One of the floats that are the same key: 0.0 for either zero, and one NaN."""
    if dtype.kind != "f":
        return key
    word = encode(b, key, dtype)
    number = b.select(b.compare("eq", word, -(1 << (bits_of(dtype) - 1))), b.constant(0, key.type), key)
    return b.select(b.compare("eq", word, -1), b.constant(math.nan, key.type), number)


def find(b: Builder, records: Elements, count: Index, key: Sequence[SSAValue]) -> Index:
    """The position of a key among records that begin with theirs and ascend by them, or -1."""
    dtypes = records.dtypes[: len(key)]
    wanted = encode_all(b, key, dtypes)

    def key_at(position: Index) -> list[SSAValue]:
        return encode_all(b, [records.read(b, position, k) for k in range(len(key))], dtypes)

    first = b.search(count, lambda position: b.select(is_less(b, key_at(position), wanted), 0, 1), 1)
    return b.choose(b.compare("slt", first, count), lambda: b.select(is_less(b, wanted, key_at(first)), -1, first), -1)


@dataclass(frozen=True)
class Packing:
    """Unsigned keys of some widths, packed into as few words as keep their order. The first is the most significant."""

    widths: tuple[int, ...]

    @property
    def groups(self) -> list[list[int]]:
        groups: list[list[int]] = []
        for position, width in enumerate(self.widths):
            if not groups or width + sum(self.widths[k] for k in groups[-1]) > 64:
                groups.append([])
            groups[-1].append(position)
        return groups

    @property
    def bits(self) -> list[int]:
        return [sum(self.widths[k] for k in group) for group in self.groups]

    @property
    def dtypes(self) -> list[np.dtype]:
        return [word_dtype(bits) for bits in self.bits]

    def pack(self, b: Builder, keys: Sequence[Index]) -> list[SSAValue]:
        words = []
        for (first, *rest), dtype in zip(self.groups, self.dtypes, strict=True):
            word = b.convert(keys[first], value_type(dtype), signed=False)
            for k in rest:
                word = b.either(
                    b.binary(arith.ShLIOp, word, self.widths[k]), b.convert(keys[k], word.type, signed=False)
                )
            words.append(word)
        return words

    def leading(self, b: Builder, first_word: SSAValue) -> Index:
        """The first key, from the first word."""
        shift = self.bits[0] - self.widths[0]
        return b.index(b.binary(arith.ShRUIOp, first_word, shift) if shift else first_word, signed=False)


def is_less(b: Builder, left: Sequence[SSAValue], right: Sequence[SSAValue]) -> SSAValue:
    less = b.below(left[0], right[0])
    return (
        b.either(less, b.all(b.compare("eq", left[0], right[0]), is_less(b, left[1:], right[1:]))) if left[1:] else less
    )
