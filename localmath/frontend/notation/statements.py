"""Statements. Each gives its outcomes, or None if it simply goes on."""

from __future__ import annotations

import ast
import functools
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from localmath.diagnostics import LocalMathError
from localmath.frontend.descriptors import Store
from localmath.frontend.descriptors.stores import Records
from localmath.frontend.errors import refusal
from localmath.frontend.library import local_arrays
from localmath.frontend.library.indexing import replace
from localmath.frontend.library.operators import augmented
from localmath.frontend.notation import mutation
from localmath.frontend.notation.expressions import OPERATORS, SPECIAL_NAMES, Expressions, Place, only_present
from localmath.frontend.notation.frames import Closure, Frame
from localmath.frontend.notation.keyed import add_to_part, as_update, is_in_value
from localmath.frontend.notation.liveness import last_uses, reads_in
from localmath.frontend.notation.patterns import Matcher
from localmath.frontend.notation.refusals import unsupported
from localmath.frontend.notation.source import bound_names, holds
from localmath.frontend.stages import targets, writes
from localmath.frontend.stages.references import is_written_through, note_change, note_changed_record
from localmath.frontend.stages.targets import is_destination
from localmath.frontend.trace.arrays import Array, List, Window, ways_to_keep
from localmath.frontend.trace.branches import (
    BREAK,
    CONTINUE,
    NEXT,
    RESULT,
    RETURN,
    Outcomes,
    Variables,
    arrive,
    branch,
    choose,
    leave,
    rejoin,
    resume,
)
from localmath.frontend.trace.graph import blaming, current
from localmath.frontend.trace.kinds import Scalar, describe
from localmath.frontend.trace.lazy import Lazy
from localmath.frontend.trace.loops import Style, endless, entries, loop
from localmath.frontend.trace.memory import Local
from localmath.frontend.trace.merge import UNSET, Invalid
from localmath.frontend.trace.uses import used_as_array

_FUNCTIONS = (ast.Lambda, ast.FunctionDef)
_DEEPEST_NESTED_EXIT = 16
"""What follows an early exit is nested inside the other arm, which proofs can follow, up to this depth."""


def _always_leaves(statements: list[ast.stmt]) -> bool:
    while statements and isinstance(last := statements[-1], ast.If) and _always_leaves(last.body):
        statements = last.orelse
    return bool(statements) and isinstance(statements[-1], ast.Return | ast.Break | ast.Continue)


def _elif(node: ast.If) -> ast.If | None:
    return node.orelse[0] if len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If) else None


def _loaded(value: Any) -> Any:
    """A row of an array in memory, read now, so that a write which follows does not show in it."""
    return Array(value.grid(), value.dtype, value.owners) if isinstance(value, Window) and value.private else value


def _blaming_laziness(error: LocalMathError, value: Any) -> LocalMathError:
    """A long array that cannot be changed as it is can be, once it is in memory."""
    return blaming(error, ways_to_keep(value)) if isinstance(value, Lazy) else error


class Walker(Expressions):
    raised = ""
    """The message of the latest `raise`."""

    def run_function(self, closure: Closure, frame: Frame) -> Any:  # type: ignore[override]
        node = closure.node
        if isinstance(node, ast.Lambda):
            return self.evaluate_or_invalid(node.body, frame)
        frame.dead = last_uses(node)
        outcomes = self.run(node.body, frame, frame.variables)
        if not outcomes:  # it raises on every path, so its result can only meet that of another path
            can_meet = current().scope.depth or len(self.stack) == 1
            return UNSET if can_meet else Invalid("type", f"never comes, since {closure.label} raises: {self.raised}")
        if NEXT in outcomes:
            ended = outcomes[NEXT]
            outcomes = outcomes | {NEXT: ended._replace(variables=self._returned(ended.variables, None))}
        frame.at(node)
        variables = arrive(rejoin(outcomes, RETURN)[NEXT])
        if holds(node, _FUNCTIONS) or frame.loans:
            frame.enter(dict(variables))
        return variables[RESULT]

    def _returned(self, variables: Variables, result: Any) -> Variables:
        """A function that is defined here may outlive the call, and read the variables of the path that returned."""
        closure, frame = self.stack[-1]
        kept = variables if holds(closure.node, _FUNCTIONS) else {name: variables[name] for name in frame.loans}
        return kept | {RESULT: result}

    def run(self, statements: Iterable[ast.stmt], frame: Frame, variables: Variables) -> Outcomes:
        pending = deque(statements)
        outcomes = self._run_to_exit(pending, frame, variables)
        while pending and NEXT in outcomes:
            if current().scope.depth < _DEEPEST_NESTED_EXIT:
                return resume(outcomes, lambda now: self.run(pending, frame, now))
            outcomes = resume(outcomes, lambda now: self._run_to_exit(pending, frame, now))
        return outcomes

    def _run_to_exit(self, pending: deque[ast.stmt], frame: Frame, variables: Variables) -> Outcomes:
        """Run statements until one may leave."""
        frame.enter(dict(variables))
        while pending:
            statement = pending.popleft()
            current().spend()
            frame.at(statement)
            mutation.forget(frame, frame.dead.get(statement, ()))
            frame.whole = statement.test if isinstance(statement, ast.If) else getattr(statement, "value", None)
            if isinstance(statement, ast.If):
                outcomes = self._if(statement, frame, pending)
            elif (visit := getattr(self, f"visit_{type(statement).__name__}", None)) is not None:
                outcomes = visit(statement, frame)
            else:
                raise unsupported(statement)
            if outcomes is not None:
                if list(outcomes) != [NEXT]:
                    return outcomes
                frame.enter(arrive(outcomes[NEXT]))
        return leave(NEXT, frame.variables)

    def _if(self, node: ast.If, frame: Frame, pending: deque[ast.stmt]) -> Outcomes | None:
        if _elif(node) is not None and current().scope.depth >= _DEEPEST_NESTED_EXIT:
            return self._flat_chain(node, frame)
        test = self.test(node.test, frame)
        if type(test) is not Scalar:
            pending.extendleft(reversed(node.body if test else node.orelse))
            return None
        arms, before = [node.body, node.orelse], frame.variables
        leaves = [_always_leaves(arm) for arm in arms]
        if leaves[0] != leaves[1] and current().scope.depth < _DEEPEST_NESTED_EXIT:
            arms[leaves.index(False)] = [*arms[leaves.index(False)], *pending]
            pending.clear()
        frame.at(node)
        return branch(test, lambda: self.run(arms[0], frame, before), lambda: self.run(arms[1], frame, before))

    def _flat_chain(self, node: ast.If, frame: Frame) -> Outcomes:
        """A long `elif` chain, whose arms leave it early rather than nest."""
        chain, taken = [node], object()
        while (following := _elif(chain[-1])) is not None:
            chain.append(following)

        def arm(link: ast.If, variables: Variables) -> Outcomes:
            frame.enter(dict(variables))
            test, now = self.test(link.test, frame), frame.variables
            return branch(test, lambda: rejoin(self.run(link.body, frame, now), NEXT, taken), lambda: leave(NEXT, now))

        outcomes = leave(NEXT, frame.variables)
        for link in chain:
            outcomes = resume(outcomes, functools.partial(arm, link))
        return rejoin(resume(outcomes, lambda now: self.run(chain[-1].orelse, frame, now)), taken)

    def visit_Match(self, node: ast.Match, frame: Frame) -> Outcomes:
        subject, taken = self.evaluate(node.subject, frame), object()

        def attempt(case: ast.match_case, otherwise: Callable[[Variables], Outcomes], before: Variables) -> Outcomes:
            frame.enter(dict(before))
            holds, names = Matcher(self, frame).match(case.pattern, subject)

            def guarded() -> Outcomes:
                frame.enter(before | names)
                test, now = case.guard is None or self.test(case.guard, frame), frame.variables
                return branch(
                    test, lambda: rejoin(self.run(case.body, frame, now), NEXT, taken), lambda: leave(NEXT, now)
                )

            frame.at(case.pattern)
            return branch(holds, guarded, lambda: otherwise(before))

        def among(cases: deque[ast.match_case], variables: Variables) -> Outcomes:
            """Cases nest as `elif` does. After a guard, and deep down, they follow each other instead."""
            outcomes = leave(NEXT, variables)
            while cases and NEXT in outcomes:
                nests = (case := cases.popleft()).guard is None and current().scope.depth < _DEEPEST_NESTED_EXIT
                if nests and len(outcomes) == 1 and len(node.cases) <= _DEEPEST_NESTED_EXIT:
                    return attempt(case, functools.partial(among, cases), arrive(outcomes[NEXT]))
                outcomes = resume(outcomes, functools.partial(attempt, case, functools.partial(leave, NEXT)))
            return outcomes

        return rejoin(among(deque(node.cases), frame.variables), taken)

    def visit_For(self, node: ast.For, frame: Frame) -> Outcomes:
        values, broke = self.evaluate(node.iter, frame), object()
        if len(node.body) == 1 and isinstance(node.body[0], ast.If) and not node.body[0].orelse:
            values = only_present(values, node.target, node.body[0].test)

        def body(item: Any, variables: Variables) -> Outcomes:
            frame.enter(dict(variables))
            self.assign(node.target, item, frame)
            return rejoin(self.run(node.body, frame, frame.variables), BREAK, broke)

        style = Style(bound_names(node), exits=holds(node, (ast.Break, ast.Return)), enter=frame.enter)
        frame.at(node.iter)
        with frame.holding(values):
            outcomes = loop(values, frame.variables, body, style)
        return self._after_loop(node, frame, outcomes, broke)

    def visit_While(self, node: ast.While, frame: Frame) -> Outcomes:
        ended = object()

        def body(variables: Variables) -> Outcomes:
            frame.enter(dict(variables))
            test, now = self.test(node.test, frame), frame.variables
            return branch(test, lambda: self.run(node.body, frame, now), lambda: leave(ended, now))

        outcomes, broke = endless(frame.variables, body, Style(bound_names(node))), object()
        return self._after_loop(node, frame, rejoin(rejoin(outcomes, BREAK, broke), ended), broke)

    def _after_loop(self, node: ast.For | ast.While, frame: Frame, outcomes: Outcomes, broke: object) -> Outcomes:
        if node.orelse:
            outcomes = resume(outcomes, lambda now: self.run(node.orelse, frame, now))
        return rejoin(outcomes, broke)

    def visit_Return(self, node: ast.Return, frame: Frame) -> Outcomes:
        result = node.value and self.evaluate_or_invalid(node.value, frame)
        return leave(RETURN, self._returned(frame.variables, result))

    def visit_Break(self, node: ast.Break, frame: Frame) -> Outcomes:
        return leave(BREAK, frame.variables)

    def visit_Continue(self, node: ast.Continue, frame: Frame) -> Outcomes:
        return leave(CONTINUE, frame.variables)

    def visit_Pass(self, node: ast.Pass, frame: Frame) -> None:
        return None

    def visit_Expr(self, node: ast.Expr, frame: Frame) -> None:
        if isinstance(node.value, ast.BoolOp):
            self.test(node.value, frame)
        else:
            self.evaluate_or_invalid(node.value, frame)

    def visit_Assert(self, node: ast.Assert, frame: Frame) -> None:
        test = self.test(node.test, frame)

        def fail(unless: Any = False) -> None:
            text, actual = (
                (f"assert {ast.unparse(node.test)}", None) if node.msg is None else self.message([node.msg], frame)
            )
            frame.at(node)
            writes.check(unless, text, actual)

        if node.msg is None or isinstance(node.msg, ast.Constant):
            fail(test)
        else:
            choose(test, lambda: None, fail)

    def visit_Raise(self, node: ast.Raise, frame: Frame) -> Outcomes:
        """No path leaves it, so what follows sees only the variables of the others."""
        call = node.exc if isinstance(node.exc, ast.Call) else None
        kind = node.exc and self.evaluate(call.func if call else node.exc, frame)
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            frame.at(node)
            raise refusal("type", "a stage raises a class of exception", hint='write `raise ValueError("message")`')
        text, actual = self.message(call.args if call else [], frame)
        frame.at(node)
        self.raised = text or kind.__name__
        writes.check(False, self.raised, actual)
        return {}

    def visit_FunctionDef(self, node: ast.FunctionDef, frame: Frame) -> None:
        function = self.visit_Lambda(node, frame)
        for decorator in reversed(node.decorator_list):
            function = self.callback(self.evaluate(decorator, frame), function)
        frame.variables[node.name] = function

    def visit_Delete(self, node: ast.Delete, frame: Frame) -> None:
        for target in node.targets:
            if not isinstance(target, ast.Name):
                raise refusal("unsupported_syntax", "a stage deletes only names")
            frame.lookup(target.id)
            del frame.variables[target.id]

    def visit_Assign(self, node: ast.Assign, frame: Frame) -> None:
        if (update := as_update(node, lambda part: self.evaluate(part, frame))) is not None:
            return self.visit_AugAssign(update, frame)
        value = self.evaluate(node.value, frame)
        for target in node.targets:
            self.assign(target, value, frame)

    def visit_AnnAssign(self, node: ast.AnnAssign, frame: Frame) -> None:
        if node.value is not None:
            self.assign(node.target, self.evaluate(node.value, frame), frame)

    def assign(self, target: Any, value: Any, frame: Frame) -> None:  # type: ignore[override]
        if isinstance(target, ast.Name):
            frame.variables[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            frame.at(target)
            self._unpack(target.elts, entries(value), frame)
        else:
            with frame.holding(value):
                place = self.place(target.value, frame, reads=False)
                step = self.step(place, target, frame)
            if is_destination(place.root):
                targets.assign(targets.target_of(place.root, [*place.steps, step]), value)
            elif is_in_value(place.root, place.steps):
                add_to_part(place.root, [*place.steps, step], None, value)
            elif isinstance(place.value, Store) and isinstance(target, ast.Subscript):
                writes.assign(place.value, step, value)
            else:
                self._set(place, step, value, frame)

    def _unpack(self, targets: list[ast.expr], values: list[Any], frame: Frame) -> None:
        star = next((k for k, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        if len(values) != len(targets) if star is None else len(values) < len(targets) - 1:
            message, hint = "the names and the values differ in number", "`a, b, *rest = v` takes the first two"
            raise refusal("type", message, expected=len(targets), actual=len(values), hint=hint)
        if star is not None:
            end = len(values) - (len(targets) - 1 - star)
            values[star:end] = [List(values[star:end])]
        if not all(isinstance(target, ast.Name) for target in targets):
            values = [_loaded(value) for value in values]
        for target, value in zip(targets, values, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, value, frame)

    def visit_AugAssign(self, node: ast.AugAssign, frame: Frame) -> None:
        op, target = OPERATORS[SPECIAL_NAMES[type(node.op)]], node.target
        outer = place = self.place(target if isinstance(target, ast.Name) else target.value, frame, reads=False)

        def evaluate_operand() -> Any:
            value = self.evaluate(node.value, frame)
            frame.at(node)
            return value

        step = ... if isinstance(target, ast.Name) else self.step(outer, target, frame)
        if is_destination(outer.root) and not (step is ... and isinstance(outer.root, tuple)):
            return targets.update(targets.target_of(outer.root, [*outer.steps, step]), op, evaluate_operand)
        if is_in_value(outer.root, outer.steps):
            return add_to_part(outer.root, [*outer.steps, step], op, evaluate_operand())
        if isinstance(outer.value, Local):
            old = mutation.child(outer.value, step)
            return self._set(outer, step, augmented(op, old, evaluate_operand()), frame)
        if not isinstance(target, ast.Name):
            if isinstance(outer.value, Store) and isinstance(target, ast.Subscript):
                return writes.contribute(outer.value, step, op, evaluate_operand())
            self._require_local(outer, frame)
            place = outer._replace(steps=(*outer.steps, step), value=_loaded(mutation.child(outer.value, step)))
        self._require_local(place, frame)
        operand = evaluate_operand()
        if isinstance(place.value, Array | List | Lazy):
            self.change(place, frame, lambda now: (mutation.in_place(op, now, operand), None))
        elif place is outer:
            self.assign(target, augmented(op, place.value, operand), frame)
        else:
            self._set(outer, step, augmented(op, place.value, operand), frame)

    def _require_local(self, place: Place, frame: Frame) -> str:
        note_changed_record(place.root)
        if isinstance(place.root, Store | Records) or is_written_through(place.root):
            hint = "change a local copy, and write or append that: `v = f[i]`, `v.sort()`, `f[i] = v`"
            raise refusal("unsupported_syntax", "this cannot be changed where it is stored", hint=hint)
        if not isinstance(start := place.start, ast.Name) or start.id not in frame.names:
            what = f"{start.id} belongs to other code" if isinstance(start, ast.Name) else "this has no name"
            error = refusal("shared_value", f"a function changes only its own lists and arrays, and {what}")
            raise _blaming_laziness(error, place.value)
        return start.id

    def _set(self, place: Place, step: Any, value: Any, frame: Frame) -> None:
        if isinstance(place.value, Local) and not isinstance(step, str):
            mutation.require_no_copy([frame for _, frame in self.stack], place.value)
            return local_arrays.assign(place.value, step, value)
        self._change(place, [step], frame, lambda old, step: (replace(old, step, value), None))

    def change(self, place: Place, frame: Frame, action: Callable[[Any], tuple[Any, Any]]) -> Any:  # type: ignore[override]
        """Change the object at a place. `action` gives its new value and a result."""
        return self._change(place, [], frame, action)

    def _change(self, place: Place, last: list[Any], frame: Frame, action: Any) -> Any:
        """`last` may hold an index into the object, which the action is given too."""
        try:
            return self._change_by_name(place, last, frame, action)
        except LocalMathError as error:
            raise _blaming_laziness(error, place.value) from error.__cause__

    def _change_by_name(self, place: Place, last: list[Any], frame: Frame, action: Any) -> Any:
        name = self._require_local(place, frame)
        if isinstance(root := frame.variables[name], Invalid):
            raise root.error(name)
        frames = [frame for _, frame in self.stack]
        mutation.borrow(frames, name)

        def descend(value: Any, steps: list[Any], nested: bool) -> tuple[Any, Any]:
            if isinstance(value, Lazy):
                mutation.require_sole_name(frames, name, value, nested)
                if not steps:
                    return action(value)
                value = value.spelled_out()
                return action(value, *mutation.joined_indices(value, steps))
            steps = mutation.joined_indices(value, steps)
            if len(steps) > len(last):
                new, result = descend(mutation.child(value, steps[0]), steps[1:], True)
                if isinstance(value, List):
                    mutation.require_sole_name(frames, name, value, nested)
                return mutation.with_child(value, steps[0], new), result
            if not isinstance(value, Array | List) or (last and isinstance(steps[0], str)):
                used_as_array(value)
                hint = (
                    "write `f[i].x = v`, or make a new record: `p = p._replace(x=v)`"
                    if hasattr(value, "_fields")
                    else "use a list or an array"
                )
                raise refusal("type", f"{describe(value)} cannot be changed", hint=hint)
            is_own_copy = isinstance(root, Array) and name not in frame.loans
            if not (is_own_copy and reads_in(self.stack[-1][0].node).may_follow(place.start)):
                note_change(name, value)
            mutation.require_same_object(value, place.value)
            mutation.require_sole_name(frames, name, value, nested)
            return action(value, *steps)

        frame.variables[name], result = descend(root, [*place.steps, *last], False)
        return result
