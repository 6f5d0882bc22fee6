"""The port and the search of a keyed collection."""

from __future__ import annotations

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, region_def, result_def, traits_def, var_operand_def
from xdsl.traits import MemoryReadEffect

from localmath.dialects.law.base import HANDLE, flag
from localmath.dialects.law.ports import CollectionPort
from localmath.dialects.law.reads import CollectionRead
from localmath.dialects.scalars import value_type


@irdl_op_definition
class KeyedOp(CollectionPort):
    """Folds each write's value into the record of its key, in canonical order. A write is a whole record.

    With `keep` the held records stay, and their folds go on. A new key begins at `start`, or else as its first write.
    `combine` takes the total's scalars, then the write's. At the end, the keys whose value is `drop` are left out.
    Keys, and a value and `drop`, compare as numbers, with the two zeros equal, and NaN last and equal to itself.
    """

    name = "law.keyed"
    start = region_def()
    combine = region_def()
    drop = region_def()
    assembly_format = "$destination (`keep` $keep^)? (`start` $start^)? `combine` $combine (`drop` $drop^)? attr-dict"

    def __init__(
        self, collection: SSAValue, combine: Block, start: Block | None, drop: Block | None, keep: bool
    ) -> None:
        self.open([collection], start, combine, drop, keep=flag(keep))

    @property
    def yielded_types(self) -> list[Attribute]:
        return self.value_types[len(self.store.key_scalars) :]

    def verify_(self) -> None:
        self.require(self.store.keyed, "the collection is not keyed")
        super().verify_()
        self.verify_region(self.combine, self.yielded_types * 2)
        if self.drop.blocks:
            self.verify_region(self.drop, [])


@irdl_op_definition
class FindOp(CollectionRead):
    """The position of the live record with this key, or -1. A site there needs no check."""

    name = "law.find"
    source = operand_def(HANDLE)
    key = var_operand_def()
    position = result_def(i64)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$source `` `[` $key `]` attr-dict `:` type($key)"

    def __init__(self, collection: SSAValue, *key: SSAValue) -> None:
        super().__init__(operands=[collection, key], result_types=[i64])

    def verify_(self) -> None:
        self.require(self.collection.keyed, "the collection is not keyed")
        expected = [*map(value_type, self.collection.key_scalars)]
        self.require([*self.key.types] == expected, "these are not one key", expected=", ".join(map(str, expected)))
