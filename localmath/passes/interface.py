"""`plan.interface`: a law's declarations, which lowered IR carries so that it can still be bound by name.

They are lines of law text in strings, which upstream's tools read without knowing the law dialect.
"""

import itertools

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from localmath.diagnostics import Collector, LocalMathError
from localmath.dialects import law
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.locations import error_at
from localmath.dialects.text import from_text, to_text
from localmath.passes.analysis.usage import is_temporary
from localmath.passes.verify import verify_structure
from localmath.passes.verify.bindings import verify_bindings
from localmath.passes.verify.flow import without_values
from localmath.sizes import symbol


def record_interface(module: ModuleOp) -> None:
    """The first step of lowering. One rank's share cannot run alone, and gets none."""
    if "law.rank" in module.attributes:
        return
    used, written = set(law.used_storage(module)), law.written_storage(module)
    needing, interface = _needing_values(module, written), ModuleOp([])
    handles: dict[SSAValue, SSAValue] = {}
    for name, op in law.declarations(module).items():
        if law.is_round(op):
            continue
        interface.body.block.add_op(copy := op.clone(handles))
        copy.attributes = {key: value for key, value in op.attributes.items() if key == "storage"}
        if name in used:
            keys = law.stored_keys(op) if isinstance(op, law.CollectionOp) else law.StoredKeys()
            dtypes = tuple(dtype.name for dtype in keys.dtypes)
            copy.attributes["use"] = law.UseAttr(law.Use(name in written, op in needing, dtypes, keys.components or ()))
    # Binding gives each space's extents a value, and refuses a negative size.
    declared = law.extents_in(interface)
    spaces: dict[str, int] = {name: symbol(name) for name in law.extents_in(module) if name not in declared}
    spare = dict.fromkeys((op.capacity or 0) - op.size for op in law.open_arrays(module))
    spaces |= {f"the room left in local array {k}": size for k, size in enumerate(spare)}
    for name, size in spaces.items():
        label = next(label for k in itertools.count() if (label := name + "_" * k) not in law.declarations(module))
        interface.body.block.add_op(law.SpaceOp(label, [size]))
    set_fact(module, "plan.interface", [line.strip() for line in to_text(interface, False).split("\n")[1:-2]])


def _needing_values(module: ModuleOp, written: set[str]) -> set[law.Store]:
    """A field that was bound with values is taken to need them, which spares `lm.prepare` the analysis."""
    fields = [op for op in module.ops if isinstance(op, law.FieldOp)]
    needing: set[law.Store] = {op for op in fields if not is_temporary(op)}
    needing -= {op for op in fields if not fact(op, "storage", {}).get("initialized", True)}
    unbound = [op for op in fields if "storage" not in op.attributes and op.label.data in written]
    return needing - (set(unbound) - set(without_values(module, unbound))) if unbound else needing


def interface_of(module: ModuleOp) -> ModuleOp:
    """A verified law that has only the declarations."""
    lines = fact(module, "plan.interface")
    if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
        message = "this IR has no `plan.interface`, so nothing can be bound to it"
        raise error_at(module, "pass_order", message, hint="lower a whole law, and keep the attributes of its module")
    text = "\n".join([f"builtin.module attributes {{law.version = {law.VERSION}}} {{", *lines, "}"])
    try:
        interface = from_text(text, "<plan.interface>", first_line=0)
        verify_structure(interface)
        with Collector() as errors:
            verify_bindings(interface, errors)
        for op in interface.ops:
            if not isinstance(op, law.Declaration):
                raise error_at(op, "invalid_ir", f"{op.name} is not a declaration")
            scalars = range(len(law.components(op.dtype)) if isinstance(op, law.Store) else 0)
            op.require(all(k in scalars for k in (law.use_of(op) or law.Use()).components), "it has no such component")
    except LocalMathError as error:
        entry = f"entry {error.origin.line} of " if error.origin else ""
        raise error_at(module, "invalid_ir", f"{entry}`plan.interface` is not valid: {error.message}") from None
    for op in interface.walk():
        op.location = module.location
    return interface
