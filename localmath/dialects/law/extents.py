"""Where a law holds sizes that are chosen at run time."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from localmath import sizes
from localmath.dialects.facts import fact
from localmath.dialects.law.base import size_attribute, sizes_attribute
from localmath.dialects.law.control import LoopOp
from localmath.dialects.law.declarations import CollectionOp, SpaceOp
from localmath.dialects.law.reads import ArrayOp, ExtentOp, SlotOp
from localmath.dialects.law.structure import RepeatOp, StageOp

_ONE_SIZE: dict[type, str] = {
    RepeatOp: "count",
    CollectionOp: "capacity",
    LoopOp: "most",
    ArrayOp: "extent",
    SlotOp: "below",
}


def sizes_in(op: Operation) -> tuple[int, ...]:
    """Those of the op itself, apart from its `storage`."""
    if isinstance(op, SpaceOp | CollectionOp):
        return op.shape
    if isinstance(op, StageOp):
        return op.ends
    if isinstance(op, RepeatOp):
        return () if op.size is None else (op.size,)
    if isinstance(op, ExtentOp | ArrayOp):
        return (op.size,)
    if isinstance(op, SlotOp):
        return (op.extent,)
    return (op.maximum,) if isinstance(op, LoopOp) and op.most is not None else ()


def open_arrays(module: ModuleOp) -> list[ArrayOp]:
    """The arrays inside stages whose sizes depend on extents."""
    return [op for op in module.walk() if isinstance(op, ArrayOp) and not sizes.is_static([op.size])]


def extents_in(module: ModuleOp) -> list[str]:
    """The name of each, in the order of the text. A static law has none."""
    return sizes.symbols_in(size for op in module.walk() for size in sizes_in(op))


def substitute(ops: Iterable[Operation], values: Mapping[str, int]) -> None:
    """Put other sizes, or numbers, in the place of some extents."""
    for op in ops:
        if sizes.is_static(old := sizes_in(op)):
            continue
        new = [sizes.substituted(size, values) for size in old]
        if isinstance(op, SpaceOp):
            op.properties["extents"] = sizes_attribute(new)
        elif isinstance(op, StageOp):
            pairs = zip(new[::2], new[1::2], strict=True)
            empty = ((0, 0) if sizes.at_most(high, low) else (low, high) for low, high in pairs)
            op.properties["within"] = sizes_attribute([end for ends in empty for end in ends])
        elif isinstance(op, ExtentOp):
            op.properties["expression"] = StringAttr(str(new[0]))
        else:
            op.properties[_ONE_SIZE[type(op)]] = size_attribute(new[0])
            if isinstance(op, ArrayOp) and sizes.is_static(new):
                op.room = None


def storage_of(op: Operation, default: Any = None) -> Any:
    """The `storage` fact, with sizes in place of the strings in its shapes and strides."""
    return with_sizes(fact(op, "storage", default), lambda size: size)


def with_sizes(storage: Any, change: Callable[[int], int], is_size: bool = False) -> Any:
    """A `storage` fact with each size changed. Raises ValueError for a string that is not a size."""
    if isinstance(storage, dict):
        return {key: with_sizes(value, change, key in ("shape", "strides")) for key, value in storage.items()}
    if isinstance(storage, list):
        return [with_sizes(entry, change, is_size) for entry in storage]
    return change(sizes.parse(storage)) if is_size and isinstance(storage, str) else storage
