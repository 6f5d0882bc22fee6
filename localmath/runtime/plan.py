"""`lm.prepare` and its steps: bind the storage, choose the backend, and then lower, compile and load."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from localmath.diagnostics import LocalMathError
from localmath.dialects import law as ops
from localmath.dialects.levels import is_scheduled, machine_of, require_level, require_machine
from localmath.float_mode import in_default_float_mode
from localmath.frontend import Law
from localmath.frontend.descriptors.base import Displayed
from localmath.frontend.errors import brief, refusal
from localmath.passes.specialize import make_room
from localmath.runtime.binding.bind import Bound, bind_unverified
from localmath.runtime.compilation import Compilation
from localmath.runtime.cpu.precompiled import Precompiled
from localmath.runtime.engine import Backend
from localmath.runtime.lowering import domain_passes, given_options, run_passes
from localmath.runtime.options import MOST_THREADS, count_option, flag_option
from localmath.runtime.pins import pin
from localmath.runtime.prepared import Prepared
from localmath.runtime.registry import engine_for, name_of
from localmath.sizes import Undecided

if TYPE_CHECKING:
    from xdsl.passes import ModulePass


@in_default_float_mode
def prepare(
    law: Law | Bound | Plan,
    bindings: Mapping[Any, Any] | None = None,
    backend: Any = None,
    threads: int | None = None,
    lease_capacity: int = 1,
    latch: bool = False,
    *,
    hands_off: bool = False,
    comm: Any = None,
    partition: Mapping[Any, Any] | None = None,
    extents: Mapping[Any, int] | None = None,
    **options: Any,
) -> Prepared:
    """Bind, plan, compile and allocate; or finish what `lm.bind` or `lm.plan` began.

    The default backend is "cpu", or the one that a text is scheduled for.
    `extents` gives those that no bound array does.
    With `hands_off` the caller leaves borrowed arrays and views alone until a receipt has been waited for.
    The other options are those of `lm.plan`: `fastmath`, `passes`, `tuning` and `schedule`.
    With `comm`, an MPI communicator, the law runs across its ranks; `partition` says how spaces are split.
    """

    def planning(default_threads: int | None, backend: Any = backend) -> Plan:
        """On ranks this runs once they have met, so that one rank's refusal reaches the others."""
        _require_consistent(law, bindings, backend, threads, comm, partition, options)
        flag_option("hands_off", hands_off)
        if isinstance(law, Bound | Plan) and extents is not None:
            raise refusal("option", "this law is already bound", hint="give `extents=` to `lm.bind`")
        if isinstance(law, Plan):
            return law
        bound = law if isinstance(law, Bound) else bind_unverified(law, {} if bindings is None else bindings, extents)
        bound.require_intact()
        if comm is not None and is_scheduled(bound.law.module):
            hint = "start from the law's own text: each rank schedules its share"
            raise refusal("option", "this text is scheduled for one process", hint=hint)
        bound = bound if comm is None else bound.specialized()
        own_threads = bound.law.options.get("threads", default_threads)
        return plan(bound, backend, own_threads if threads is None else threads, **options)

    if comm is None:
        return planning(None).prepare(lease_capacity, latch, hands_off)
    from localmath.runtime.ranks import prepare_on_ranks

    def whole(default_threads: int, own_backend: Any) -> tuple[Bound, Compilation]:
        planned = planning(default_threads, own_backend)
        return planned.bound, planned.compilation

    prepared = prepare_on_ranks(comm, whole, backend, partition, lease_capacity, latch)
    prepared.comm = comm
    return prepared


def _require_consistent(
    law: Any, bindings: Any, backend: Any, threads: Any, comm: Any, partition: Any, options: Mapping[str, Any]
) -> None:
    if unknown := set(options) - {"fastmath", "passes", "tuning", "schedule"}:
        expected = "backend, threads, lease_capacity, latch, hands_off, comm, partition, extents, "
        expected += "fastmath, passes, tuning, schedule"
        raise refusal("option", "`lm.prepare` has no such option", expected=expected, actual=min(unknown))
    if isinstance(law, Bound | Plan) and bindings is not None:
        raise refusal("option", "this law is already bound", hint="give the bindings once, and `backend=` by name")
    if partition is not None and comm is None:
        raise refusal("option", "`partition` goes with `comm`", hint="give `comm=MPI.COMM_WORLD` too")
    if isinstance(law, Plan):
        if comm is not None:
            hint = "give `comm` with a law or a bound law"
            raise refusal("option", "this law is planned for one process", hint=hint)
        if backend is not None or threads is not None or options:
            hint = "give the backend and its options to `lm.plan`"
            raise refusal("option", "this law is already planned", hint=hint)


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Displayed):
    """A bound law and the way it will run. It can be inspected; nothing is compiled or allocated yet."""

    bound: Bound
    compilation: Compilation

    @in_default_float_mode
    def prepare(self, lease_capacity: int = 1, latch: bool = False, hands_off: bool = False) -> Prepared:
        """Lower and compile, unless the cache has the code; then load it, on owned storage that is new each time."""
        prepared = Prepared(self.bound, self.compilation, lease_capacity, latch)
        prepared.hands_off = flag_option("hands_off", hands_off)
        return prepared

    def __repr__(self) -> str:
        return f"Plan({self.compilation.summary()})"


@in_default_float_mode
def plan(
    bound: Bound,
    backend: Any = None,
    threads: int | None = None,
    *,
    fastmath: bool | None = None,
    passes: Sequence[Any] | None = None,
    tuning: Mapping[str, int] | None = None,
    schedule: Mapping[Any, Mapping[str, Any]] | None = None,
) -> Plan:
    """Choose a backend and its options. `passes` are a domain's own, and run on the law before the pipeline.

    A law with extents gets code that serves all their values if it can, and else code for those that are bound.
    An option that is left out is taken from `law.using`.
    """
    if not isinstance(bound, Bound):
        raise refusal("option", "this is not a bound law", expected="lm.bind(law, bindings)", actual=brief(bound))
    given = dict(backend=backend, threads=threads, fastmath=fastmath, passes=passes, tuning=tuning, schedule=schedule)
    options = {**bound.law.options, **{name: value for name, value in given.items() if value is not None}}
    backend, threads, fastmath, steps, tuning, schedule = check_options(**options)
    if steps:
        bound.law.require_unlowered("`passes=`")

    machine = partial(_machine, backend=backend, threads=threads, fastmath=fastmath, tuning=tuning, schedule=schedule)

    def planned(bound: Bound, reason: str | None = None) -> Plan:
        times: list[dict[str, Any]] = []
        if steps:  # first, since they may schedule the law
            times = run_passes(module := bound.module.clone(), steps, from_outside=True)
            bound = _rebound(bound, module)
        settled = machine(bound)
        require_level(bound.module, "law", "LocalMath's compiler")
        if bound.is_generic and (arrays := ops.open_arrays(bound.module)):
            if isinstance(backend, Precompiled) and backend.build and not all(op.room for op in arrays):
                raise Undecided(f"the room for an array of {arrays[0].size} scalars")
            make_room(module := bound.module.clone(), bound.extents)
            bound = bound.on(module)
        if schedule is not None:
            bound = bound.on(bound.module.clone())
            pin(bound.module, schedule)
        return Plan(bound, Compilation(bound.law, bound.module, *settled, tuning, times, reason))

    if not bound.is_generic:
        return planned(bound, "ranks need the sizes" if bound.law.extents else None)
    target = machine(bound)[0].target
    reason = "the reference backend needs the sizes" if target is None else bound.obstacle()
    is_settled = bool(target) and is_scheduled(_source(bound))
    if reason is None:
        try:
            generic = planned(bound)
            generic.compilation.require_lowerable()
            return generic
        except Undecided as error:
            reason = f"a pass cannot decide {error}"
        except LocalMathError as error:  # the law may be right at these sizes; if not, the error comes again
            if is_settled:
                raise
            reason = error.message
    if is_settled:
        hint = "start from the law's own text, which is then compiled for these sizes"
        raise refusal("binding", f"the text is scheduled for any extents, but {reason}", hint=hint)
    if isinstance(backend, Precompiled) and backend.build:
        hint = "shipped code must serve every size: give the spaces numbers, or change what the message names"
        raise refusal("binding", f"this law is compiled anew for each size, since {reason}", hint=hint)
    return planned(bound.specialized(), reason)


def _source(bound: Bound) -> ModuleOp:
    return bound.law.module if bound.law.is_lowered else bound.module


def _machine(
    bound: Bound, backend: Any, threads: int | None, fastmath: bool, tuning: dict[str, int], schedule: Any
) -> tuple[Backend, int, bool]:
    """The engine, its threads and `fastmath`: a schedule's, if there is one."""
    machine = machine_of(_source(bound))
    engine = engine_for(machine.get("target", "cpu") if backend is None else backend)
    if engine.target is None:
        bound.law.require_unlowered("the reference backend")
    if not machine or not engine.target:
        return engine, engine.threads(threads), fastmath
    wanted = given_options(threads if engine.target == "cpu" else None, fastmath, {**tuning, "schedule": schedule})
    require_machine(_source(bound), {"target": engine.target, **wanted})
    return engine, machine["threads"], machine["fastmath"]


def check_options(
    backend: Any = None,
    threads: Any = None,
    fastmath: Any = False,
    passes: Any = (),
    tuning: Any = None,
    schedule: Any = None,
    **unknown: Any,
) -> tuple[Any, int | None, bool, list[ModulePass], dict[str, int], Any]:
    """As far as they can be checked without a law."""
    if unknown:
        expected = "backend, threads, fastmath, passes, tuning, schedule"
        hint = "to run on ranks, use `lm.prepare(law, bindings, comm=...)`" if "comm" in unknown else None
        raise refusal("option", "`lm.plan` has no such option", expected=expected, actual=min(unknown), hint=hint)
    if backend is not None:
        name_of(backend)
    if not isinstance(tuning, Mapping | None):
        raise refusal("option", "`tuning` is not a mapping", expected="{name: integer}", actual=brief(tuning))
    tuning = {str(key): count_option(str(key), value, 2**62, lowest=0) for key, value in (tuning or {}).items()}
    threads = None if threads is None else count_option("threads", threads, MOST_THREADS)
    return backend, threads, flag_option("fastmath", fastmath), domain_passes(passes), tuning, schedule


def _rebound(bound: Bound, module: ModuleOp) -> Bound:
    """The passes may have changed what is written, but not the storage that the caller has bound."""
    from localmath.dialects.locations import error_at
    from localmath.passes.legalize import legalize
    from localmath.passes.verify import verify_structure, verify_whole

    legalize(module)
    verify_structure(module)
    verify_whole(module)
    before = ops.declarations(bound.module)
    for name, op in ops.declarations(module).items():
        if (
            name in before
            and (ops.has_storage(op) or ops.has_storage(before[name]))
            and _form(op) != _form(before[name])
        ):
            raise error_at(op, "invalid_ir", f"a pass has changed the type or the shape of {name}, which is bound")
    return bound.on(module)


def _form(op: ops.Declaration) -> tuple[Any, ...]:
    return op.name, op.properties, [_form(handle.owner) for handle in op.operands]  # type: ignore[arg-type]
