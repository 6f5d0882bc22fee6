"""An explicit stage, and how it is built."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from localmath.diagnostics import LocalMathError, SourceOrigin
from localmath.frontend.descriptors import Parameter
from localmath.frontend.descriptors.base import require_text
from localmath.frontend.errors import caller_origin, is_users, listed, refusal, relocate, require, require_instance
from localmath.frontend.explicit.accesses import Access, AnyAccess, Named
from localmath.frontend.explicit.results import Publication, publish
from localmath.frontend.laws import Law, UnbuiltStage
from localmath.frontend.library import registry
from localmath.frontend.library.creation import as_value, parameter_value
from localmath.frontend.notation.statements import Walker
from localmath.frontend.stages.builder import StageBuilder
from localmath.frontend.stages.domains import Control, Domain, Order, domain_of, order_of
from localmath.frontend.stages.emit import build_stage
from localmath.frontend.stages.ports import open_port
from localmath.frontend.stages.publications import OrderedFold
from localmath.frontend.trace.graph import current
from localmath.frontend.trace.kinds import describe
from localmath.frontend.trace.merge import valid
from localmath.sizes import same


class Stage(UnbuiltStage):
    """`evaluator(item, reads, parameters)` is called once, on symbolic values, and returns each publication's result.

    Failures point at `origin`, or at a publication's own. `lm.Law(stage)` builds it.
    """

    domain: Domain
    reads: Mapping[str, Any]
    publications: Mapping[str, Publication]
    evaluator: Callable[..., Any]
    parameters: tuple[Parameter, ...]
    control: Control
    origin: SourceOrigin | None
    name: str
    _order: Order | None
    _made_at: SourceOrigin | None

    def __init__(
        self,
        domain: Any,
        reads: Mapping[str, Any] | None = None,
        publications: Mapping[str, Publication] | None = None,
        evaluator: Callable[..., Any] | None = None,
        parameters: Sequence[Parameter] = (),
        control: Control | None = None,
        origin: SourceOrigin | None = None,
        name: str | None = None,
    ) -> None:
        items = domain_of(domain)
        reads, publications = _named(reads, AnyAccess, "reads"), _named(publications, Publication, "publications")
        require(callable(evaluator), "a stage needs an evaluator: a function of (item, reads, parameters)")
        for parameter in listed(parameters):
            require_instance(parameter, Parameter, "a stage's parameters are a list of lm.Parameter")
        require_instance(control, Control | None, "a stage's control is an lm.Control")
        _require_origin(origin)
        for port in (*reads.values(), *publications.values()):
            if isinstance(port, Access | Publication) and port.relation is not None:
                start = port.relation.domain
                require(
                    same(start.extents, items.extents),
                    "a relation does not start at the stage's domain",
                    expected=items.over,
                    actual=start,
                )
                _require_origin(getattr(port, "origin", None))
        name = name or (origin and origin.label) or str(getattr(evaluator, "__name__", "")).strip("<>") or "stage"
        require_text(name, "a stage's name")
        self._set(domain=items, reads=reads, publications=publications, evaluator=evaluator, origin=origin, name=name)
        self._set(parameters=listed(parameters), control=control or Control(), _made_at=caller_origin())
        self._set(_order=_order(items, list(publications.values())))

    def __repr__(self) -> str:
        return f"Stage({self.name!r}, reads={list(self.reads)}, publications={list(self.publications)})"

    def build(self) -> Law:
        for name, port in (*self.reads.items(), *self.publications.items()):
            store = next(getattr(port, part) for part in ("field", "destination", "collection") if hasattr(port, part))
            store.adopt_name(name)
        where = self.origin or self._made_at
        builder = StageBuilder(self.name, self.domain, self.control, self._order, where, _call, notation=False)
        builder.origin, builder.publications = self.origin, dict(self.publications)
        return build_stage(builder, lambda: self._evaluate(builder))

    def _evaluate(self, builder: StageBuilder) -> None:
        for publication in self.publications.values():
            if not isinstance(publication.law, OrderedFold):
                with builder.located(publication.origin or builder.stage_origin):
                    open_port(publication.destination, publication.law)
        values = {parameter.name: parameter_value(parameter) for parameter in self.parameters}
        results = _call(
            self.evaluator, builder.flat_item(), Named("read", self.reads), Named("parameter", values, as_value)
        )
        with builder.located(builder.stage_origin):
            if not isinstance(results, Mapping | None):
                raise refusal(
                    "evaluator",
                    "an evaluator returns a dict",
                    expected=list(self.publications),
                    actual=describe(results),
                )
            results = results or {}
            # In the order of the publications, so that the first failure does not depend on how the dict was made.
            for name in (*self.publications, *(name for name in results if name not in self.publications)):
                if name in results:
                    publish(name, results[name])
            for name, publication in self.publications.items():
                if name not in builder.published and not isinstance(publication.law, OrderedFold):
                    hint = "return one entry per publication; None writes nothing"
                    raise refusal("evaluator", f"the evaluator gives {name!r} no result", hint=hint)


def _named(ports: Any, kind: Any, what: str) -> Mapping[str, Any]:
    require_instance(ports, Mapping | None, f"a stage's {what} are a dict by name")
    for name, port in (ports or {}).items():
        require_text(name, "the name of a read or a publication")
        require_instance(port, kind, f"{name!r} cannot be one of a stage's {what}")
    return MappingProxyType(dict(ports or {}))


def _require_origin(origin: Any) -> None:
    require_instance(origin, SourceOrigin | None, "an origin is an lm.SourceOrigin")
    while origin is not None:
        fits = isinstance(origin.file, str) and isinstance(origin.line, int) and isinstance(origin.label, str | None)
        require(fits and origin.line >= 0, "an origin has a file's name as a string, a line and perhaps a label")
        origin = origin.caller


def _order(domain: Domain, publications: list[Publication]) -> Order | None:
    folds = [publication for publication in publications if isinstance(publication.law, OrderedFold)]
    if not folds:
        return None
    require(len(folds) == len(publications), "an ordered stage writes only state: every law is lm.OrderedFold")
    state: dict[Any, Any] = {}
    orders = [order_of(domain, publication.law.by, publication.law.state or {}) for publication in folds]
    for publication, order in zip(folds, orders, strict=True):
        state |= order.state
        if publication.law.initial is not None:
            state[publication.destination] = publication.law.initial
    named = [(fold.destination, fold.law.initial) for fold in folds if fold.law.initial is not None]
    named += [pair for order in orders for pair in order.state.items()]
    require(all(state[field] is initial for field, initial in named), "the publications disagree on an initial field")
    keys = {order.by for order in orders if order.by}
    require(len(keys) <= 1, "the publications of an ordered stage disagree on `by`")
    return order_of(domain, next(iter(keys), ()), {fold.destination: fold.destination for fold in folds} | state)


def _call(function: Any, *arguments: Any) -> Any:
    """Run a user's function. Whatever it raises is reported at its line."""
    if registry.implementation(function) is not None:
        return registry.call_known(function, arguments, {})
    try:
        return as_value(function(*arguments))
    except (LocalMathError, RecursionError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error.__cause__, LocalMathError):  # NumPy wraps what a conversion to a number raises
            raise error.__cause__ from None
        frames = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if is_users(frame)]
        origin = SourceOrigin(frames[-1][0].f_code.co_filename, frames[-1][1]) if frames else current().here()
        hint = "the evaluator runs on symbolic values; the guide to the explicit form lists what they can do"
        if isinstance(error, IndexError) and "only integers" in str(error):
            hint = "NumPy cannot index by a symbolic value: write `lm.take(table, k)`"
        failure = refusal("evaluator", f"the evaluator raised {type(error).__name__}: {error}", hint=hint)
        raise relocate(failure, origin) from error


def coordinates() -> tuple[Any, ...]:
    """In an evaluator, the item's binders, one per axis."""
    return current().coordinates()


def inline(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """In an evaluator, call a function as the notation does: a helper with `if` and `for`, or one such as `min`."""
    builder = current()
    walker, call, origin = Walker(builder.here()), builder.call, builder.origin
    builder.call = walker.callback
    try:
        return valid(walker.call(function, as_value(list(arguments)), as_value(options)), "the result")
    except LocalMathError as error:
        raise relocate(error, builder.origin) from None
    finally:
        builder.call, builder.origin = call, origin


def located(origin: SourceOrigin) -> contextlib.AbstractContextManager[None]:
    """In an evaluator, `with lm.located(origin):` gives the reads and checks inside it an origin of their own."""
    _require_origin(origin)
    return current().located(origin)
