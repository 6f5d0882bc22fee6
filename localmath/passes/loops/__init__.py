"""plan-to-loops."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass

from localmath.dialects import plan
from localmath.dialects.facts import fact, from_attribute, set_fact
from localmath.dialects.locations import error_at
from localmath.passes.loops.entries import CpuEntries, GpuEntries


@dataclass(frozen=True)
class PlanToLoops(ModulePass):
    """Makes each kernel a function of affine loops, for threads with peeled rows or for a grid, and the entries call them."""

    name = "plan-to-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        manifest = fact(op, "plan.manifest")
        entries = [entry for entry in op.ops if isinstance(entry, plan.EntryOp)]
        if manifest is None or not entries:
            raise error_at(op, "pass_order", "there is no plan here: run law-lower first")
        buffers = [buffer for buffer in op.ops if isinstance(buffer, plan.BufferOp)]
        target = (GpuEntries if manifest["target"] == "cuda" else CpuEntries)(buffers)
        functions = [target.entry(entry) for entry in entries]
        facts = [{"name": buffer.label.data, **from_attribute(buffer.facts)} for buffer in buffers]
        set_fact(op, "plan.manifest", manifest | {"buffers": facts})
        op.body.block.drop_all_references()
        op.body.detach_block(0)
        op.body.add_block(Block([*target.definitions, *functions]))
