"""Functions, loops and memory as C."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdsl.dialects import affine, arith, func, memref, scf
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseIntOrFPElementsAttr,
    IndexType,
    MemRefType,
    ModuleOp,
)
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from localmath.backends.printer.expressions import (
    affine_expression,
    c_type,
    compare_integers,
    expression,
    float_bits,
    is_expression,
    literal,
)
from localmath.dialects.facts import fact
from localmath.dialects.locations import error_at
from localmath.dialects.plan import ATOMIC_KINDS
from localmath.dialects.scalars import is_float, known_strides, width
from localmath.dialects.upstream import PrefetchOp
from localmath.float_mode import in_default_float_mode

if TYPE_CHECKING:
    from xdsl.dialects import gpu

    Function = func.FuncOp | gpu.FuncOp

LONGEST_INLINE = 100
ENTRIES = ("lm_setup", "lm_run")
_TAKE_NAMES = (scf.ForOp, affine.ForOp, arith.CmpfOp, memref.ReinterpretCastOp)
_ATOMIC_NAMES = {number: name for name, number in ATOMIC_KINDS.items()}


class CPrinter(ABC):
    """A target defines LM_INLINE, LM_POPCOUNT, LM_LEADING_ZEROS (of 64 bits) and `lm_bool` before the prelude."""

    atomics: tuple[str, ...] | None = ("addi", "minsi", "maxsi")
    """The kinds that it has, which take 64 bits. None if it has them all."""
    table_qualifier = "static const"

    def __init__(self, module: ModuleOp, device: Operation | None = None) -> None:
        """`device` is the module of the kernels, if they have their own."""
        self.module, self.definitions = module, list((device or module).regions[0].ops)
        functions: list[Any] = [op for op in self.definitions if op.name in ("func.func", "gpu.func")]
        self.functions: dict[str, Function] = {op.sym_name.data: op for op in functions}
        self.lines: list[str] = []
        self.texts: dict[SSAValue, str] = {}
        self.strides: dict[SSAValue, Sequence[int | str]] = {}
        """Of the views that have some which are chosen at run time."""
        self.cited: set[SSAValue] = set()
        self.depth = self.named = 0

    @abstractmethod
    def headers(self) -> tuple[str, str]:
        """The target's text before the prelude, and after it."""

    @abstractmethod
    def kernel_qualifier(self, kernel: Function) -> str:
        """What stands before a kernel's name."""

    def print_entries(self) -> None:  # noqa: B027
        """Whatever starts the kernels."""

    def print_primitive(self, call: func.CallOp, declaration: Function) -> None:
        """The target's own code, in place of the body of a function with `plan.primitive`."""
        raise error_at(call, "invalid_ir", f"this target cannot call {declaration.sym_name.data} here")

    def print_prefetch(self, op: PrefetchOp) -> None:  # noqa: B027
        """It is only a hint."""

    def before_loop(self, loop: Operation) -> None:  # noqa: B027
        """A place for pragmas."""

    def before_round(self, loop: Operation) -> None:  # noqa: B027
        """The start of a counted loop's body."""

    def after_round(self, loop: scf.WhileOp) -> None:  # noqa: B027
        """The end of a while loop's body."""

    def before_statement(self, op: Operation) -> None:  # noqa: B027
        """A place for line directives."""

    def expression(self, op: Operation, operands: Sequence[str]) -> str:
        return expression(op, operands)

    def atomic(self, kind: str, scalar: str, place: str, value: str) -> str:
        """An atomic update whose result is not used. `kind` is a key of ATOMIC_KINDS."""
        return f"lm_atomic_{kind}_{scalar}(&{place}, {value})"

    @in_default_float_mode
    def print(self) -> str:
        for op in self.definitions:
            if isinstance(op, memref.GlobalOp) and op.constant is not None:
                self.print_table(op)
        defined = [op for op in self.functions.values() if op.body.blocks and "plan.primitive" not in op.attributes]
        kernels = [op for op in defined if "plan.kernel" in op.attributes]
        helpers = [op for op in defined if "plan.kernel" not in op.attributes and op.sym_name.data not in ENTRIES]
        for helper in helpers:
            self.line(f"{self.signature(helper)};")
        for function in (*helpers, *kernels):
            self.line("")
            with self.braces(self.signature(function)):
                self.print_block(function.body.block)
        self.print_entries()
        before, after = self.headers()
        shared = [(Path(__file__).parent / name).read_text(encoding="utf-8") for name in ("rounding.h", "prelude.h")]
        fastmath = fact(self.module, "plan.manifest").get("fastmath", False)
        return "\n".join([f"#define LM_FASTMATH {int(fastmath)}", before, *shared, after, *self.lines, ""])

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text if text else "")

    @contextmanager
    def braces(self, opening: str | None = None) -> Iterator[None]:
        """Without an opening the brace ends the line before."""
        if opening is not None:
            self.line(opening)
        self.lines[-1] += " {"
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")

    def name(self, value: SSAValue, stem: str = "v") -> str:
        """A fresh C name. The number keeps a user's name from meeting a keyword, a macro or another name."""
        hint = re.sub(r"[^A-Za-z0-9]+", "_", value.name_hint or "").strip("_")[:32]
        self.named += 1
        usable = hint[:1].isalpha() and not hint.lower().startswith("lm_") and not hint.isupper()
        self.texts[value] = f"{hint}_{self.named}" if usable else f"{stem}{self.named}"
        return self.texts[value]

    def bare(self, value: SSAValue) -> str:
        return _without_parentheses(self.texts[value])

    def declare(self, value: SSAValue, text: str, mutable: bool = False) -> None:
        self.line(
            f"{'' if mutable else 'const '}{c_type(value.type)} {self.name(value)} = {_without_parentheses(text)};"
        )

    def pointer_type(self, type_: MemRefType) -> str:
        return f"{c_type(type_.element_type)} *"

    def restrict(self, buffer: SSAValue, function: Function) -> str:
        return "restrict"

    def signature(self, function: Function) -> str:
        self.named = 0
        arguments = [
            f"{self.pointer_type(value.type)}{self.restrict(value, function)} {self.name(value, 'b')}"
            if isinstance(value.type, MemRefType)
            else f"{c_type(value.type)} {self.name(value)}"
            for value in function.body.block.args
        ]
        results = function.function_type.outputs.data
        qualifier = f"LM_INLINE {c_type(results[0]) if results else 'void'}"
        if "plan.kernel" in function.attributes:
            qualifier = self.kernel_qualifier(function)
        return f"{qualifier} {function.sym_name.data}({', '.join(arguments) or 'void'})"

    def print_table(self, table: memref.GlobalOp) -> None:
        assert isinstance(table.initial_value, DenseIntOrFPElementsAttr)
        scalar, values = table.type.element_type, table.initial_value.get_values()
        if is_float(scalar):  # as bits: C has no literal for NaN or infinity
            stored, texts = f"u{width(scalar)}", [float_bits(value, scalar) for value in values]
        else:
            stored, texts = c_type(scalar), [literal(value, scalar) for value in values]
        self.line(f"{self.table_qualifier} {stored} {table.sym_name.data}[] = {{{', '.join(texts)}}};")

    def place(self, memory: SSAValue, indices: Sequence[str]) -> str:
        """The element at some indices, as something to assign to."""
        type_ = memory.type
        assert isinstance(type_, MemRefType)
        if not type_.get_shape():
            return self.texts[memory]
        constant, terms = 0, []
        for index, stride in zip(indices, self.strides.get(memory) or known_strides(type_), strict=True):
            if stride is None:
                message = "a memref whose strides are dynamic is used through a memref.reinterpret_cast"
                raise error_at(_op_of(memory), "invalid_ir", message)
            if isinstance(stride, str):
                terms += [f"{index} * {stride}"] * (index != "0")
            elif index.isdigit():
                constant += int(index) * stride
            elif stride:
                terms.append(index if stride == 1 else f"{index} * {literal(stride, IndexType())}")
        offset = " + ".join([*terms, literal(constant, IndexType())] if constant or not terms else terms)
        return f"{self.texts[memory]}[{_without_parentheses(offset)}]"

    def address(self, memory: SSAValue, *indices: SSAValue) -> str:
        return f"&{self.place(memory, [self.texts[index] for index in indices])}"

    def unaligned(self, vector: SSAValue, *place: SSAValue) -> str:
        """The bytes that start at a place, as something to assign to."""
        return f"((lm_unaligned_{c_type(vector.type)} *){self.address(*place)})->value"

    def print_cast(self, view: memref.ReinterpretCastOp) -> None:
        self.texts[view.result], given = self.texts[view.source], iter(view.strides)
        if view.strides:
            strides = view.static_strides.get_values()
            self.strides[view.result] = [self.texts[next(given)] if n == DYNAMIC_INDEX else n for n in strides]
        for value in dict.fromkeys([*view.sizes, *view.strides]):
            if value not in self.cited:
                self.cited.add(value)
                self.line(f"(void){self.texts[value]};")  # it may have no other use

    def print_subview(self, view: memref.SubviewOp) -> None:
        """As a named pointer, to which a C compiler adds each constant index for free."""
        self.strides[view.result] = self.strides.get(view.source, ())
        moved, pointer = iter(view.offsets), self.pointer_type(view.result.type)
        starts = [self.texts[next(moved)] if k == DYNAMIC_INDEX else str(k) for k in view.static_offsets.get_values()]
        self.line(f"{pointer}const {self.name(view.result, 'b')} = ({pointer})&{self.place(view.source, starts)};")

    def apply(self, map_: AffineMap, operands: Sequence[SSAValue]) -> list[str]:
        texts = [self.texts[value] for value in operands]
        return [affine_expression(result, map_.num_dims, texts) for result in map_.results]

    def accessed(self, op: affine.LoadOp | affine.StoreOp | memref.LoadOp | memref.StoreOp | memref.AtomicRMWOp) -> str:
        if isinstance(op, affine.LoadOp | affine.StoreOp):
            return self.place(op.memref, self.apply(op.map.data, op.indices))
        return self.place(op.memref, [self.texts[value] for value in op.indices])

    def loaded(self, load: Operation) -> str:
        if isinstance(load, affine.LoadOp | memref.LoadOp):
            return self.accessed(load)
        return self.unaligned(load.results[0], *load.operands)

    def print_block(self, block: Block, yielded: Sequence[SSAValue] = ()) -> None:
        """Whatever the block yields is assigned to `yielded`."""
        for op in block.ops:
            if is_expression(op):
                self.print_expression(op)
            elif isinstance(op, scf.YieldOp | affine.YieldOp):
                self.assign(yielded, op.operands)
            else:
                self.before_statement(op)
                self.print_statement(op)

    def print_expression(self, op: Operation) -> None:
        result = op.results[0]
        if result.first_use is None:
            return
        text = self.expression(op, [self.texts[value] for value in op.operands])
        user = result.get_user_of_unique_use()
        short = user is not None and user.parent is op.parent and len(text) <= LONGEST_INLINE
        if isinstance(op, arith.ConstantOp) or (short and not isinstance(user, _TAKE_NAMES)):
            self.texts[result] = text
        else:
            self.declare(result, text)

    def assign(self, variables: Sequence[SSAValue], values: Sequence[SSAValue]) -> None:
        """All at once: a later value may mention an earlier variable."""
        moves = [(variable, self.bare(value)) for variable, value in zip(variables, values, strict=True)]
        moves = [(variable, text) for variable, text in moves if text != self.texts[variable]]
        names = {self.texts[variable] for variable, _ in moves}
        if len(moves) > 1 and any(names.intersection(re.findall(r"\w+", text)) for _, text in moves):
            for variable, text in moves:
                self.line(f"const {c_type(variable.type)} next_{self.texts[variable]} = {text};")
            moves = [(variable, f"next_{self.texts[variable]}") for variable, _ in moves]
        for variable, text in moves:
            self.line(f"{self.texts[variable]} = {text};")

    def print_statement(self, op: Operation) -> None:
        match op:
            case _ if op.name in ("affine.load", "memref.load", "vector.load"):
                self.declare(op.results[0], self.loaded(op))
            case affine.StoreOp() | memref.StoreOp():
                self.line(f"{self.accessed(op)} = {self.bare(op.value)};")
            case memref.AtomicRMWOp():
                kind = _ATOMIC_NAMES[op.kind.value.data]
                if self.atomics is not None and (kind not in self.atomics or width(op.value.type) != 64):
                    expected = f"{', '.join(self.atomics)} of i64"
                    raise error_at(
                        op, "invalid_ir", f"this target has no atomic {kind} of this type", expected=expected
                    )
                update = self.atomic(kind, c_type(op.value.type), self.accessed(op), self.bare(op.value))
                self.declare(op.result, update) if op.result.first_use else self.line(f"{update};")
            case memref.AllocaOp():
                type_ = op.memref.type
                extent = f"[{math.prod(type_.get_shape())}] __attribute__((aligned(64)))" if type_.get_shape() else ""
                self.line(f"{c_type(type_.element_type)} {self.name(op.memref, 'local')}{extent};")
            case memref.GetGlobalOp():
                self.texts[op.memref] = f"((const {c_type(op.memref.type.element_type)} *){op.name_.string_value()})"
            case memref.ReinterpretCastOp() if op.static_offsets.get_values() == (0,):
                self.print_cast(op)
            case memref.SubviewOp():
                self.print_subview(op)
            case scf.IfOp():
                self.print_if(op)
            case scf.ForOp() | affine.ForOp():
                self.print_for(op)
            case scf.WhileOp():
                self.print_while(op)
            case func.CallOp():
                self.print_call(op)
            case PrefetchOp():
                self.print_prefetch(op)
            case _ if op.name == "vector.store":
                self.line(f"{self.unaligned(*op.operands)} = {self.bare(op.operands[0])};")
            case func.ReturnOp():
                for value in op.arguments:
                    self.line(f"return {self.bare(value)};")
            case _:
                raise error_at(op, "pass_order", f"{op.name} is not part of the loop level")

    def print_call(self, call: func.CallOp) -> None:
        callee = self.functions[call.callee.string_value()]
        text = f"{callee.sym_name.data}({', '.join(map(self.bare, call.arguments))})"
        if fact(callee, "plan.primitive"):
            self.print_primitive(call, callee)
        elif call.results:
            self.declare(call.results[0], text)
        else:
            self.line(f"{text};")

    def print_if(self, op: scf.IfOp) -> None:
        for result in op.results:
            self.line(f"{c_type(result.type)} {self.name(result)};")
        with self.braces(f"if ({self.bare(op.cond)})"):
            self.print_block(op.true_region.block, op.results)
        otherwise = op.false_region.first_block
        if otherwise is not None and (op.results or len(otherwise.ops) > 1):
            self.lines[-1] += " else"
            with self.braces():
                self.print_block(otherwise, op.results)

    def print_for(self, op: scf.ForOp | affine.ForOp) -> None:
        counter, *carried = op.body.block.args
        if isinstance(op, scf.ForOp):
            begin, end, step, initial = self.bare(op.lb), self.texts[op.ub], self.bare(op.step), op.iter_args
        else:
            begin = _fold("lm_max", self.apply(op.lowerBoundMap.data, op.lowerBoundOperands))
            end = _fold("lm_min", self.apply(op.upperBoundMap.data, op.upperBoundOperands))
            step, initial = str(op.step.value.data), op.inits
        for variable, value, result in zip(carried, initial, op.results, strict=True):
            self.declare(variable, self.texts[value], mutable=True)
            self.texts[result] = self.texts[variable]
        index = self.name(counter, "k")
        if "lm_floordiv" in end:  # behind such a test, GCC lifts no load out of the loop
            self.line(f"const {c_type(counter.type)} {index}_end = {end};")
            end = f"{index}_end"
        self.before_loop(op)
        advance = f"++{index}" if step == "1" else f"{index} += {step}"
        goes_on = compare_integers("ult" if "unsignedCmp" in op.attributes else "slt", counter.type, index, end)[1:-1]
        with self.braces(f"for ({c_type(counter.type)} {index} = {_without_parentheses(begin)}; {goes_on}; {advance})"):
            self.before_round(op)
            self.print_block(op.body.block, carried)

    def print_while(self, op: scf.WhileOp) -> None:
        """Both regions take the carried values, and the condition passes them on unchanged."""
        before, after = op.before_region.block, op.after_region.block
        for value, variable, *aliases in zip(op.arguments, before.args, after.args, op.results, strict=True):
            self.declare(variable, self.texts[value], mutable=True)
            self.texts.update(dict.fromkeys(aliases, self.texts[variable]))
        with self.braces("for (;;)"):
            for inner in before.ops:
                if isinstance(inner, scf.ConditionOp):
                    self.line(f"if (!{self.texts[inner.condition]}) break;")
                elif is_expression(inner):
                    self.print_expression(inner)
                else:
                    self.print_statement(inner)
            self.print_block(after, before.args)
            self.after_round(op)


def _op_of(value: SSAValue) -> Operation:
    op = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
    assert op is not None
    return op


def _fold(function: str, texts: Sequence[str]) -> str:
    return texts[0] if len(texts) == 1 else f"{function}({texts[0]}, {_fold(function, texts[1:])})"


def _without_parentheses(text: str) -> str:
    """Drops one pair that encloses the whole text."""
    depth = 0
    for position, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text[1:-1] if position == len(text) - 1 and position else text
    return text
