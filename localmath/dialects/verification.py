"""xDSL's verification, spared the ops that are just like one that has passed. Most of a program's ops are."""

from collections.abc import Hashable

from xdsl.ir import ErasedSSAValue, Operation

_SELF_CONTAINED = ("arith.", "math.", "memref.", "affine.")
"""Without regions, and before the end of its block, such an op is valid by its own types and attributes alone."""
_MOST_REMEMBERED = 4096
_passed: set[Hashable] = set()


def verify_op(op: Operation) -> None:
    """Without what its regions hold."""
    signature = _signature(op)
    if signature not in _passed:
        op.verify(verify_nested_ops=False)
        if len(_passed) >= _MOST_REMEMBERED:
            _passed.clear()
        if signature is not None:
            _passed.add(signature)


def verify_all(op: Operation) -> None:
    """As `op.verify()`."""
    for region in op.regions:
        for block in region.blocks:
            if block.first_op is None:
                block.verify()
            for inner in block.ops:
                if inner.parent is not block or block.parent is not region:
                    raise ValueError(f"{inner.name} does not point at the block and the region that hold it")
                verify_all(inner)
    verify_op(op)


def _signature(op: Operation) -> Hashable:
    if not op.name.startswith(_SELF_CONTAINED) or op.regions or op.next_op is None or op.successors:
        return None
    operands = [*op.operands]
    if ErasedSSAValue in map(type, operands):
        return None
    types = [value.type for value in (*operands, *op.results)]
    signature = type(op), len(operands), *types, (*op.properties.items(),), (*op.attributes.items(),)
    try:
        hash(signature)
    except TypeError:  # a domain's own attribute
        return None
    return signature
