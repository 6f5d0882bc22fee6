"""`lm.law` and `lm.ordered`."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from localmath.diagnostics import LocalMathError, SourceOrigin
from localmath.float_mode import in_default_float_mode
from localmath.frontend.descriptors import Parameter
from localmath.frontend.descriptors.elements import evaluate_annotation
from localmath.frontend.errors import brief, refusal, relocate, user_frame
from localmath.frontend.laws import Law
from localmath.frontend.library.creation import parameter_value
from localmath.frontend.notation.captures import name_after_variables
from localmath.frontend.notation.source import own_nodes
from localmath.frontend.notation.statements import Walker
from localmath.frontend.stages.builder import StageBuilder
from localmath.frontend.stages.domains import Control, Domain, Order, domain_of, order_of
from localmath.frontend.stages.emit import build_stage
from localmath.frontend.stages.own_writes import Rows
from localmath.frontend.stages.references import WritesThrough, refuse_lost_changes, retry_with_records
from localmath.frontend.stages.rows import MeansRows, refuse_both_kinds, settle_rows
from localmath.frontend.trace.graph import blamed
from localmath.frontend.trace.kinds import describe
from localmath.frontend.trace.merge import UNSET

Decorator = Callable[[Callable[..., Any]], Law]


def law(domain: Any, *, prefix: Any = None, mask: Any = None, subset: Any = None, gate: Any = None) -> Decorator:
    """Turn a function into a law of one stage, which means the plain loop of that function over the domain's items.

    Its positional arguments are the binders, and its annotated keyword-only arguments are parameters.
    """
    control = Control(prefix=prefix, mask=mask, subset=subset, gate=gate)
    return functools.partial(_translate, domain_of(domain), control, None)


def ordered(
    domain: Any,
    *,
    by: Any = (),
    state: Any = (),
    prefix: Any = None,
    mask: Any = None,
    subset: Any = None,
    gate: Any = None,
) -> Decorator:
    """Like `lm.law`, but items run one at a time in ascending order of the `by` fields, and see each other's writes.

    `state` lists the fields that are written, or maps each to the field that it starts from.
    """
    control, items = Control(prefix=prefix, mask=mask, subset=subset, gate=gate), domain_of(domain)
    return functools.partial(_translate, items, control, order_of(items, by, state))


def _plain_function(function: Any) -> FunctionType:
    inner = function
    while isinstance(inner, functools.partial) or inspect.ismethod(inner):
        inner = inner.func if isinstance(inner, functools.partial) else inner.__func__
    if not isinstance(inner, FunctionType):
        raise refusal("type", "a law is made from a plain function", actual=brief(function))
    return inner


@in_default_float_mode
def _translate(domain: Domain, control: Control, order: Order | None, function: Any) -> Law:
    plain, remedies, steps = _plain_function(function), frozenset[Any](), 0
    grids, writes_through = frozenset[Any](), False
    while True:
        walker = Walker()
        builder = _builder(domain, control, order, walker, plain)
        builder.remedies, builder.steps, builder.rows = remedies, steps, grids
        builder.writes_through = writes_through
        try:
            return _attempt(builder, walker, function, plain)
        except MeansRows as meant:
            grids |= meant.fields
        except WritesThrough:
            writes_through = True
        except Rows as rows:
            order = order_of(domain, (), rows.state)
        except LocalMathError as error:
            # Start again with a constant loop unrolled, or with an array in memory.
            if blamed(error) <= remedies:
                raise error.with_traceback(None) from error.__cause__
            remedies, steps = remedies | blamed(error), builder.steps


def _builder(
    domain: Domain, control: Control, order: Order | None, walker: Walker, plain: FunctionType
) -> StageBuilder:
    try:
        closure = walker.closure(plain)
    except LocalMathError as error:
        code = plain.__code__
        raise relocate(
            error, None if code.co_filename.startswith("<") else SourceOrigin(code.co_filename, code.co_firstlineno)
        ) from None
    label = plain.__name__.strip("<>") or closure.label
    origin = closure.file.origin(closure.node, closure.label, None)
    builder = StageBuilder(label, domain, control, order, origin, walker.callback, notation=True)
    builder.origin = origin
    return builder


def _attempt(builder: StageBuilder, walker: Walker, function: Any, plain: FunctionType) -> Law:
    closure, frame = walker.closure(plain), user_frame()

    def body() -> None:
        signature = inspect.signature(function).parameters.values()
        options = {
            argument.name: parameter_value(_parameter(argument, plain))
            for argument in signature
            if argument.kind is argument.KEYWORD_ONLY and _is_parameter(argument, function)
        }
        try:
            result = walker.call(function, _binders(builder, list(signature)), options)
            refuse_lost_changes()
        except LocalMathError as error:
            if blamed(error) <= builder.remedies:
                retry_with_records(is_refused=True)
                settle_rows(is_refused=True)
            raise
        retry_with_records(is_refused=False)
        settle_rows(is_refused=False)
        refuse_both_kinds()
        if result is not None and result is not UNSET and closure.label != "lambda":
            returns = [node for node in own_nodes(closure.node) if isinstance(node, ast.Return) and node.value]
            builder.origin = closure.file.origin(max(returns, key=lambda node: node.lineno), closure.label, None)
            hint = "a stage's results are its writes: assign the value to a field, as in `out[i] = value`"
            raise refusal(
                "type",
                "a stage returns nothing",
                actual=getattr(result, "message", None) or describe(result),
                hint=hint,
            )

    builder.before_emitting = lambda used: name_after_variables(frame, used)
    try:
        return build_stage(builder, body)
    except (LocalMathError, MemoryError, Rows, MeansRows, WritesThrough):
        raise
    except Exception as error:
        unexpected = refusal("unsupported_syntax", f"this cannot be translated: {type(error).__name__}: {error}")
        raise relocate(unexpected, builder.origin) from error


def _binders(builder: StageBuilder, signature: list[inspect.Parameter]) -> list[Any]:
    positional = [argument for argument in signature if argument.kind <= argument.POSITIONAL_OR_KEYWORD]
    count, rank = sum(argument.default is argument.empty for argument in positional), len(builder.binders)
    if count == rank or (count < rank and any(argument.kind is argument.VAR_POSITIONAL for argument in signature)):
        return list(builder.coordinates())
    if count == 1 or (count == 0 and getattr(builder.domain.over, "shape", None) == ()):
        return [builder.flat_item()] * count
    hint = "a parameter comes after `*`, with its type: `def step(i, *, dt: np.float32)`"
    expected = "1" if rank == 1 else f"{rank}, or a single flat one"
    raise refusal("type", "the function takes the wrong number of binders", expected=expected, actual=count, hint=hint)


def _is_parameter(argument: inspect.Parameter, function: Any) -> bool:
    """A keyword-only argument with a default and no type, or one that a partial has fixed, is a constant."""
    if argument.name in getattr(function, "keywords", ()):
        return False
    if (argument.annotation is argument.empty) == (argument.default is argument.empty):
        problem = "has no type" if argument.default is argument.empty else "has a default"
        hint = f"write `{argument.name}: np.float32`, and give its value to `run({argument.name}=...)`"
        raise refusal("type", f"the parameter {argument.name} {problem}", hint=hint)
    return argument.default is argument.empty


def _parameter(argument: inspect.Parameter, function: FunctionType) -> Parameter:
    annotation = evaluate_annotation(argument.annotation, function.__globals__)
    if isinstance(annotation, Parameter):
        return Parameter(argument.name, annotation.dtype, annotation.bounds)
    try:
        return Parameter(argument.name, annotation)
    except LocalMathError:
        expected = "a NumPy bool, integer, float or complex type"
        raise refusal(
            "type", f"{argument.name} cannot be a parameter", expected=expected, actual=brief(annotation)
        ) from None
