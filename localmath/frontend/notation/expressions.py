"""Expressions, on symbolic values."""

from __future__ import annotations

import ast
import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from localmath.frontend.descriptors import Store
from localmath.frontend.descriptors.stores import Flat, Records
from localmath.frontend.errors import refusal
from localmath.frontend.library import local_arrays
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.dictionaries import has_key, static_key
from localmath.frontend.library.folds import contains
from localmath.frontend.library.indexing import take
from localmath.frontend.library.operators import condition, operate
from localmath.frontend.library.registry import call_checked
from localmath.frontend.notation import mutation
from localmath.frontend.notation.calls import Calls
from localmath.frontend.notation.frames import Closure, Frame
from localmath.frontend.notation.keyed import is_in_value
from localmath.frontend.notation.refusals import unsupported
from localmath.frontend.notation.source import own_nodes
from localmath.frontend.stages import printing
from localmath.frontend.stages.reads import Samples
from localmath.frontend.stages.sections import Unread, before_index
from localmath.frontend.stages.targets import fill, is_destination, up_to_date
from localmath.frontend.trace.arrays import Array, List, require_length
from localmath.frontend.trace.branches import NEXT, RESULT, Outcomes, Variables, arrive, branch, choose, leave
from localmath.frontend.trace.graph import current
from localmath.frontend.trace.kinds import BOOL, Scalar, describe, is_number
from localmath.frontend.trace.lazy import Lazy
from localmath.frontend.trace.loops import Body, Stream, Style, entries, loop
from localmath.frontend.trace.memory import Local
from localmath.frontend.trace.merge import valid
from localmath.frontend.trace.records import special_method
from localmath.frontend.trace.scalars import convert_to
from localmath.frontend.trace.symbolic import BINARY, COMPARISONS, UNARY

SPECIAL_NAMES: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}
OPERATORS = BINARY | COMPARISONS | UNARY


@functools.lru_cache(maxsize=4096)
def _sets_variables(node: ast.AST) -> bool:
    return any(
        isinstance(part, ast.NamedExpr) or (isinstance(part, ast.Attribute) and part.attr in mutation.METHODS)
        for part in own_nodes(node)
    )


def _offered(call: ast.Call, frame: Frame) -> dict[int, str]:
    """The variables that are given to a call as they are, if they hold something that can be changed."""
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    names = [node.id for node in given if isinstance(node, ast.Name) and node.id in frame.variables]
    values = ((frame.variables[name], name) for name in names)
    return {id(value): name for value, name in values if isinstance(value, Array | List | Lazy) and value.owners}


def only_present(values: Any, target: ast.expr, test: ast.expr | None) -> Any:
    """Samples under `if s.present` need no loop over the absent lanes at the end."""
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        test = test.values[0]
    guarded = isinstance(test, ast.Attribute) and test.attr == "present" and isinstance(test.value, ast.Name)
    if guarded and isinstance(values, Samples) and getattr(target, "id", None) == test.value.id:  # type: ignore[union-attr]
        return values.trimmed()
    return values


class Place(NamedTuple):
    """A `value`, reached by indices and attributes from `root`, which is the value of the expression `start`."""

    start: ast.expr
    root: Any
    steps: tuple[Any, ...]
    value: Any


class Comprehension(Stream):
    """A generator expression. As in Python, only its first iterable is evaluated at once."""

    def __init__(self, walker: Expressions, node: Any, frame: Frame) -> None:
        super().__init__()
        self.walker, self.node, self.source = walker, node, walker.evaluate(node.generators[0].iter, frame)
        targets = [part for clause in node.generators for part in ast.walk(clause.target)]
        names = {part.id for part in targets if isinstance(part, ast.Name)}
        self.frame = dataclasses.replace(frame, names=names, outer=frame, variables={}, held=[], dead={}, loans={})

    def drive(self, variables: Variables, body: Body, style: Style, depth: int = 0) -> Outcomes:
        walker, frame, consumer = self.walker, self.frame, current().origin
        clause = self.node.generators[depth]
        if clause.is_async:
            raise refusal("unsupported_syntax", "a stage has no `async for`")

        def step(item: Any, now: Variables) -> Outcomes:
            walker.assign(clause.target, item, frame)
            return passes(clause.ifs, now)

        def passes(tests: list[ast.expr], now: Variables) -> Outcomes:
            if tests:
                return branch(
                    walker.test(tests[0], frame), lambda: passes(tests[1:], dict(now)), lambda: leave(NEXT, now)
                )
            if depth + 1 < len(self.node.generators):
                current().origin = consumer
                return self.drive(now, body, style, depth + 1)
            value = walker.evaluate(self.node.elt, frame)
            current().origin = consumer
            return body(value, now)

        values = self.source if depth == 0 else walker.evaluate(clause.iter, frame)
        if clause.ifs and not style.unroll:
            values = only_present(values, clause.target, clause.ifs[0])
        frame.at(clause.iter)
        outcomes = loop(values, variables, step, style)
        current().origin = consumer
        return outcomes


class Expressions(Calls):
    """Each `visit_` method takes a node and its frame. It sets the origin once its operands are evaluated."""

    assign: Callable[[ast.expr, Any, Frame], None]
    change: Callable[..., Any]

    def evaluate(self, node: Any, frame: Frame) -> Any:
        return valid(self.evaluate_or_invalid(node, frame), "the result")

    def evaluate_or_invalid(self, node: Any, frame: Frame) -> Any:
        current().spend()
        visit = getattr(self, f"visit_{type(node).__name__}", None)
        if visit is None:
            frame.at(node)
            raise unsupported(node)
        return visit(node, frame)

    def evaluate_after(self, operands: Iterable[Any], node: Any, frame: Frame) -> Any:
        """An operand that follows others, which it must not change."""
        if not _sets_variables(node):
            return self.evaluate(node, frame)
        with frame.holding(*operands):
            return self.evaluate(node, frame)

    def test(self, node: ast.expr, frame: Frame) -> Any:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp):
            return self._short_circuit(node, frame, self.test)
        value = self.evaluate(node, frame)
        frame.at(node)
        return condition(value)

    def conditional(self, node: ast.AST, frame: Frame, test: Any, *arms: Callable[[], Any]) -> Any:
        frame.at(node)
        if type(test) is not Scalar or not _sets_variables(node):
            return choose(test, arms[0], arms[1])
        before = frame.variables

        def run(arm: Callable[[], Any]) -> Outcomes:
            frame.enter(dict(before))
            value = arm()
            return leave(NEXT, frame.variables | {RESULT: value})

        frame.enter(arrive(branch(test, lambda: run(arms[0]), lambda: run(arms[1]))[NEXT]))
        return valid(frame.variables.pop(RESULT), "the value")

    def _short_circuit(self, node: ast.BoolOp, frame: Frame, evaluate: Callable[[Any, Frame], Any]) -> Any:
        result, stops_on = evaluate(node.values[0], frame), isinstance(node.op, ast.Or)
        for operand in node.values[1:]:
            frame.at(node)
            test = condition(result)
            if type(result) is Scalar and result.kind.dtype == BOOL:
                result = convert_to(stops_on, result.kind)
            arms = (lambda result=result: result, functools.partial(evaluate, operand, frame))
            result = self.conditional(node, frame, test, *(arms if stops_on else arms[::-1]))
        return result

    def visit_BoolOp(self, node: ast.BoolOp, frame: Frame) -> Any:
        return self._short_circuit(node, frame, self.evaluate)

    def visit_IfExp(self, node: ast.IfExp, frame: Frame) -> Any:
        arms = (functools.partial(self.evaluate, arm, frame) for arm in (node.body, node.orelse))
        return self.conditional(node, frame, self.test(node.test, frame), *arms)

    def visit_Constant(self, node: ast.Constant, frame: Frame) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name, frame: Frame) -> Any:
        frame.at(node)
        return up_to_date(frame.lookup(node.id))

    def visit_NamedExpr(self, node: ast.NamedExpr, frame: Frame) -> Any:
        value = self.evaluate(node.value, frame)
        if frame is not self.stack[-1][1]:
            frame.at(node)
            raise refusal("unsupported_syntax", "a comprehension cannot set a variable", hint="use a `for` loop")
        self.assign(node.target, value, frame)
        return value

    def values(self, nodes: list[ast.expr], frame: Frame) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                several = self.evaluate_after(values, node.value, frame)
                frame.at(node)
                values += entries(several)
                require_length(len(values))
            else:
                values.append(self.evaluate_after(values, node, frame))
        return values

    def visit_Tuple(self, node: ast.Tuple, frame: Frame) -> Any:
        return tuple(self.values(node.elts, frame))

    def visit_List(self, node: ast.List, frame: Frame) -> Any:
        return List(self.values(node.elts, frame))

    def visit_Dict(self, node: ast.Dict, frame: Frame) -> Any:
        if None in node.keys:
            frame.at(node)
            raise refusal("unsupported_syntax", "a dict in a stage cannot hold `**`", hint="name each key")
        parts = self.values([part for pair in zip(node.keys, node.values, strict=True) for part in pair if part], frame)
        frame.at(node)
        return dict(zip(map(static_key, parts[::2]), parts[1::2], strict=True))

    def visit_GeneratorExp(self, node: ast.GeneratorExp, frame: Frame) -> Any:
        return Comprehension(self, node, frame)

    def visit_ListComp(self, node: ast.ListComp, frame: Frame) -> Any:
        values = Comprehension(self, node, frame)
        frame.at(node)
        return List(entries(values))

    def visit_Slice(self, node: ast.Slice, frame: Frame) -> Any:
        return slice(*(part and self.evaluate(part, frame) for part in (node.lower, node.upper, node.step)))

    def visit_Lambda(self, node: Any, frame: Frame) -> Any:
        signature = node.args
        named = zip(reversed(signature.posonlyargs + signature.args), reversed(signature.defaults), strict=False)
        defaults: dict[str, Any] = {}
        for argument, default in (
            *reversed(list(named)),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ):
            if default is not None:
                value = self.evaluate(default, frame)
                defaults[argument.arg] = lambda value=value: value
        return Closure(node, frame.file, frame.function, frame, defaults)

    def operator(self, node: Any, op: ast.AST, frame: Frame, *operands: Any) -> Any:
        frame.at(node)
        if isinstance(op, ast.Mod) and isinstance(operands[0], str):
            return printing.formatted(operands[0], operands[1], "%")
        if isinstance(op, ast.Add) and all(isinstance(operand, str | printing.Text) for operand in operands):
            return printing.joined(operands)
        if isinstance(op, ast.Mult) and {*map(type, operands)} == {str, int}:
            text, times = sorted(operands, key=lambda operand: type(operand) is int)
            require_length(len(text) * times)
            return text * times
        return operate(OPERATORS[SPECIAL_NAMES[type(op)]], *operands)

    def visit_BinOp(self, node: Any, frame: Frame) -> Any:
        chain = []
        while isinstance(node, ast.BinOp):  # a long sum nests to the left, deeper than recursion could follow
            chain.append(node)
            node = node.left
        value = self.evaluate(node, frame)
        for link in reversed(chain):
            value = self.operator(link, link.op, frame, value, self.evaluate_after([value], link.right, frame))
        return value

    def visit_UnaryOp(self, node: ast.UnaryOp, frame: Frame) -> Any:
        if isinstance(node.op, ast.Not):
            return apply("logical_not", self.test(node.operand, frame))
        return self.operator(node, node.op, frame, self.evaluate(node.operand, frame))

    def visit_Compare(self, node: ast.Compare, frame: Frame) -> Any:
        def link(position: int, left: Any) -> Any:
            right = self.evaluate_after([left], node.comparators[position], frame)
            result = self._compare(node, node.ops[position], frame, left, right)
            if position + 1 == len(node.ops):
                return result
            failed = convert_to(False, result.kind) if type(result) is Scalar else result
            return self.conditional(node, frame, condition(result), lambda: link(position + 1, right), lambda: failed)

        return link(0, self.evaluate(node.left, frame))

    def _compare(self, node: ast.AST, op: ast.cmpop, frame: Frame, left: Any, right: Any) -> Any:
        if type(op) in SPECIAL_NAMES:
            return self.operator(node, op, frame, left, right)
        frame.at(node)
        if isinstance(op, ast.In | ast.NotIn):
            result = has_key(right, left) if isinstance(right, dict) else contains(right, left)
        elif (
            left is not None
            and right is not None
            and any(type(side) is Scalar or isinstance(side, Array) for side in (left, right))
        ):
            raise refusal("unsupported_syntax", "a computed value has no identity", hint="compare with `==`")
        else:
            result = left is right
        return apply("logical_not", result) if isinstance(op, ast.NotIn | ast.IsNot) else result

    def visit_Attribute(self, node: ast.Attribute, frame: Frame) -> Any:
        value = self.evaluate(node.value, frame)
        frame.at(node)
        return up_to_date(self.attribute(value, node.attr))

    def visit_Subscript(self, node: ast.Subscript, frame: Frame, is_indexed: bool = False) -> Any:
        if isinstance(node.value, ast.Subscript):
            value = valid(self.visit_Subscript(node.value, frame, is_indexed=True), "the result")
        else:
            value = self.evaluate(node.value, frame)
        index = self.evaluate_after([value], node.slice, frame)
        frame.at(node)
        if is_indexed and (nearer := before_index(value, index)) is not None:
            return nearer
        return value.read(index) if isinstance(value, Unread) else up_to_date(self.entry(value, index))

    def entry(self, value: Any, index: Any) -> Any:
        if method := special_method(value, "getitem"):
            return self.callback(method, value, index)
        return value[index] if isinstance(value, Store | Records | Flat) else take(value, index)

    def place(self, node: Any, frame: Frame, reads: bool = True) -> Place:
        """Evaluate what may be changed next, once, and keep the way to it. Without `reads` no field is read."""
        if not isinstance(node, ast.Subscript | ast.Attribute):
            value = self.evaluate(node, frame)
            return Place(node, value, (), value)
        outer = self.place(node.value, frame, reads)
        step = self.step(outer, node, frame)
        is_part = outer.steps or isinstance(node, ast.Subscript) or isinstance(outer.root, tuple)
        if not reads and is_destination(outer.root) and is_part:
            return outer._replace(steps=(*outer.steps, step), value=None)
        if not reads and is_in_value(outer.root, (*outer.steps, step)):
            return outer._replace(steps=(*outer.steps, step), value=None)
        value = self.attribute(outer.value, step) if isinstance(node, ast.Attribute) else self.entry(outer.value, step)
        if isinstance(value, Store) or is_destination(value):
            return Place(node, value, (), value)
        return outer._replace(steps=(*outer.steps, step), value=value)

    def step(self, outer: Place, node: ast.Subscript | ast.Attribute, frame: Frame) -> Any:
        """The index or the attribute's name with which a node goes on from a place."""
        step = node.attr if isinstance(node, ast.Attribute) else self.evaluate_after([outer.value], node.slice, frame)
        frame.at(node)
        return step

    def _arguments(self, node: ast.Call, frame: Frame) -> tuple[list[Any], dict[str, Any]]:
        arguments, options = self.values(node.args, frame), dict[str, Any]()
        for keyword in node.keywords:
            value = self.evaluate_after([*arguments, *options.values()], keyword.value, frame)
            frame.at(keyword)
            if keyword.arg is None and not isinstance(value, dict):
                raise refusal("type", "only a function's own `**options` can be passed on", actual=describe(value))
            options.update(value if keyword.arg is None else {keyword.arg: value})
        frame.at(node)
        return arguments, options

    def visit_Call(self, node: ast.Call, frame: Frame) -> Any:
        if isinstance(node.func, ast.Attribute) and node.func.attr in mutation.METHODS:
            name, place = node.func.attr, self.place(node.func.value, frame, reads=node.func.attr != "fill")
            kind, method = mutation.METHODS[name]
            if name == "fill" and is_destination(place.root):
                arguments, options = self._arguments(node, frame)
                return call_checked(name, functools.partial(fill, place.root, place.steps), arguments, options)
            if isinstance(place.value, Local) and name in local_arrays.METHODS:
                arguments, options = self._arguments(node, frame)
                mutation.require_no_copy([frame for _, frame in self.stack], place.value)
                return call_checked(name, local_arrays.METHODS[name], [place.value, *arguments], options)
            if isinstance(place.value, kind):
                arguments, options = self._arguments(node, frame)
                return self.change(place, frame, lambda old: call_checked(name, method, [old, *arguments], options))
            frame.at(node.func)
            function = self.attribute(place.value, name)
        else:
            function = self.evaluate(node.func, frame)
        with frame.holding(function if isinstance(function, functools.partial) else None):
            arguments, options = self._arguments(node, frame)
        return self.call(function, arguments, options, _offered(node, frame) if node is frame.whole else None)

    def visit_JoinedStr(self, node: ast.JoinedStr, frame: Frame) -> Any:
        return printing.joined([self.evaluate(part, frame) for part in node.values])

    def visit_FormattedValue(self, node: ast.FormattedValue, frame: Frame) -> Any:
        value = self.evaluate(node.value, frame)
        specification = self.evaluate(node.format_spec, frame) if node.format_spec else ""
        frame.at(node)
        opening = "{" if node.conversion < 0 else "{!" + chr(node.conversion)
        return printing.formatted(printing.joined([opening, ":" * bool(specification), specification, "}"]), (value,))

    def message(self, nodes: list[ast.expr], frame: Frame) -> tuple[str, Any]:
        """A failure's text, and the first computed number in it other than the item. The error fills in those two."""
        texts, actual = [], None
        for node in nodes:
            texts.append("")
            for part in node.values if isinstance(node, ast.JoinedStr) else [node]:
                expression = part.value if isinstance(part, ast.FormattedValue) else part
                value, layout = self.evaluate(expression, frame), getattr(part, "format_spec", None)
                layout = f":{self.evaluate(layout, frame)}" if layout else ""
                if isinstance(value, str) or (is_number(value) and type(value) is not Scalar and abs(value) < 1e300):
                    texts[-1] += str(printing.formatted(f"{{{layout}}}", (value,)) if layout else value)
                elif type(value) is Scalar and value.node is current().item:
                    texts[-1] += f"{{item{layout}}}"
                elif type(value) is Scalar and value.kind.dtype.kind != "c" and (actual is None or actual is value):
                    texts[-1], actual = f"{texts[-1]}{{actual{layout}}}", value
                else:
                    texts[-1] += f"<{ast.unparse(expression)}>"
        return ", ".join(texts), actual
