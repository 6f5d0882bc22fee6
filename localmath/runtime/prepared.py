"""A law that is compiled, has its storage, and runs."""

from __future__ import annotations

import functools
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

from localmath.diagnostics import LocalMathError
from localmath.dialects.manifest import Manifest
from localmath.float_mode import in_default_float_mode
from localmath.frontend import Collection, Field
from localmath.frontend.descriptors.base import Displayed
from localmath.frontend.errors import brief, refusal
from localmath.frontend.trace.watches import require_unchanged, watching
from localmath.runtime.background import LENT, Leases, Queue, wait_for_memory
from localmath.runtime.binding.bind import Bound
from localmath.runtime.binding.contents import collection_values
from localmath.runtime.binding.fields import field_values
from localmath.runtime.binding.kinds import Allocation, MutableRelationStorage, Rows
from localmath.runtime.binding.rows import all_values, bind_rows
from localmath.runtime.binding.tables import replacement_tables
from localmath.runtime.compilation import Compilation
from localmath.runtime.complex_parameters import ComplexParameters
from localmath.runtime.cpu.engine import CpuProgram
from localmath.runtime.cpu.shortcut import DONE, NO_PATTERN, decline, shortcut
from localmath.runtime.engine import Finished, Program, Ticket, Values
from localmath.runtime.memory.arrays import Array
from localmath.runtime.options import queue_options
from localmath.runtime.parameters import Signature
from localmath.runtime.printing import is_printing
from localmath.runtime.receipts import Receipt, error_of, raise_first, require_receipts, settle
from localmath.runtime.storage import Held, Storage
from localmath.runtime.validation import Validation

if TYPE_CHECKING:
    from localmath.runtime.profiles import Profile

Method = TypeVar("Method", bound=Callable[..., Any])
Submit = Callable[[Values, Sequence[Ticket]], Ticket]
_plans: weakref.WeakSet[Prepared] = weakref.WeakSet()


def _free_locks_in_child() -> None:
    """A fork copies only its own thread, so a lock that another one held would never be released."""
    for prepared in _plans:
        if prepared._lock.acquire(blocking=False):
            prepared._lock.release()
        else:
            prepared._lock, prepared._is_torn = threading.RLock(), prepared._busy
        if prepared._queue.is_torn:
            prepared._busy = prepared._is_torn = True
        prepared._queue = Queue(prepared._leases)


os.register_at_fork(after_in_child=_free_locks_in_child)


def _in_turn(method: Method) -> Method:
    """Another thread waits for the call in progress. The same thread cannot, so it is refused.

    Only `execute` does not also wait for what is queued.
    """
    waits = method.__name__ != "execute"

    @functools.wraps(method)
    def call(plan: Prepared, /, *arguments: Any, **keywords: Any) -> Any:
        with plan._lock:
            if plan._busy:
                raise _unavailable(plan)
            try:
                plan._busy = True
                plan._catch_up(waits)
                return method(plan, *arguments, **keywords)
            finally:
                plan._busy = False

    return cast(Method, call)


def _unavailable(plan: Prepared) -> LocalMathError:
    if plan._is_torn:
        hint = "its fields may be half written: prepare the law again in this process, or fork between its calls"
        return refusal("lease", "another thread was using this plan when the process forked", hint=hint)
    hint = "in a signal's handler, set a flag or raise; use the plan once its call has returned"
    return refusal("lease", "this plan was used from inside one of its own calls", hint=hint)


class Prepared(Displayed):
    """Executing it compiles nothing and allocates nothing. Calls from several threads take turns."""

    __iter__ = None
    manifest: Manifest
    comm: Any = None
    """The communicator of its ranks."""
    _team: Any = None
    hands_off = False
    """The caller leaves borrowed arrays and views alone while an execution is queued."""

    def __init__(self, bound: Bound, compilation: Compilation, lease_capacity: int, latch: bool) -> None:
        self.law, self.compilation, self.extents = bound.law, compilation, bound.extents
        self.lease_capacity, self.latch = queue_options(lease_capacity, latch)
        self._signature = Signature(self.compilation.module)
        self._leases: Leases = {}
        self._queue = Queue(self._leases)
        self._complex = ComplexParameters(self.law)
        self._lock, self._numbers = threading.RLock(), itertools.count(1)
        self._busy = self._is_torn = False
        _plans.add(self)

        def buffers_for(manifest: Manifest) -> Mapping[int, Array]:
            self.manifest, self._storage = manifest, Storage(bound, self.compilation.engine, manifest)
            return self._storage.buffers

        program, self.report = self.compilation.load(buffers_for, self.latch, bound.extents)
        self._start(program)
        for descriptor, binding in bound.bindings.items():
            if isinstance(binding.source, MutableRelationStorage):
                binding.source.report_from(self, descriptor)

    def _start(self, program: Program) -> None:
        self._storage.acquire()
        raise_first([error_of(program.setup())])
        self._program = program
        self._shortcut: Callable[[bytes, dict[str, Any]], int] = decline
        self._pattern = NO_PATTERN
        if type(program) is CpuProgram:  # a rank's must first agree with the others
            self._shortcut = watching(self.law.watches, self._complex.before(shortcut().run))
            self._pattern = program.pattern(self._signature.rules.values())

    def run(self, /, **parameters: Any) -> None:
        """Execute the law and wait for it."""
        # Small laws take under a microsecond, so `_in_turn` is spelled out, and plain values go straight to the code.
        try:
            self._lock.acquire()  # `with` takes twice as long
            if self._busy:
                raise _unavailable(self)
            try:
                self._busy = True
                if self._storage.loans and self._shortcut is not decline:
                    self._storage.acquire()
                if not self._leases and (answer := self._shortcut(self._pattern, parameters)):
                    if answer != DONE:
                        raise_first([error_of(cast(CpuProgram, self._program).stopped())])
                    return
                self._catch_up(True)
                ticket = self._submit((), parameters, self._program.submit)
            finally:
                self._busy = False
        finally:
            try:  # noqa: SIM105
                self._lock.release()
            except RuntimeError:  # Ctrl-C came while this thread waited for it
                pass
        raise_first([error_of(ticket.wait())])

    @_in_turn
    def execute(self, /, *dependencies: Receipt, **parameters: Any) -> Receipt:
        """Queue the law behind earlier executions. It publishes nothing unless every dependency succeeds."""
        ticket = self._submit(dependencies, parameters, self._enqueue)
        return Receipt(self.law, next(self._numbers), ticket, self._leases)

    def _enqueue(self, values: Values, after: Sequence[Ticket]) -> Ticket:
        if isinstance(self._program, CpuProgram) and self.blocks_because is None:
            return self._queue.submit(self._program.work, values, after, self._storage.reachable)
        self._queue.finish()
        return self._program.submit(values, after)

    @property
    def blocks_because(self) -> str | None:
        """Why `execute` returns only once the law has run. None if it does not wait."""
        if self.compilation.engine.target is None:
            return "the reference backend runs in the caller's thread"
        if is_printing(self._program):
            return "the law prints"
        if self.compilation.engine.target != "cpu":
            return None
        if type(self._program) is not CpuProgram:
            return "the ranks call MPI from the caller's thread"
        if self._storage.loans:
            return "the owner of a borrowed array could move it"
        if not self.hands_off and self._storage.is_reachable:
            return "an array is borrowed or has been viewed, and `hands_off` is not set"
        return None

    def _catch_up(self, own: bool) -> None:
        """Waits for its own executions in the background, and for those of other plans on the same memory."""
        if own:
            self._queue.finish()
        if LENT:
            wait_for_memory(self._storage.reachable(), but=self._queue)

    @_in_turn
    def profile(self, /, **parameters: Any) -> Profile:
        """Execute the law once, as `run` does, and give each stage's time and bandwidth."""
        from localmath.runtime.profiles import profile_of

        outcome, seconds = self._program.profile(self._admit((), parameters))
        raise_first([error_of(outcome)])
        return profile_of(self.compilation.module, self.manifest, seconds, parameters)

    def _submit(self, dependencies: Sequence[Receipt], parameters: Mapping[str, Any], submit: Submit) -> Ticket:
        values, program = self._admit(dependencies, parameters), self._program
        tickets = [receipt.ticket for receipt in dependencies]
        if any(ticket.wait() != "done" for ticket in tickets if not program.can_follow(ticket)):
            return Finished("dependency")
        try:
            return submit(values, [ticket for ticket in tickets if program.can_follow(ticket)])
        finally:
            self._storage.release()

    def _admit(self, dependencies: Sequence[Receipt], parameters: Mapping[str, Any]) -> Values:
        require_receipts(dependencies)
        require_unchanged(self.law.watches)
        values = dict(self._signature.convert(self._complex.split(parameters)))
        if not self.submission_capacity:
            message = "every lease of this plan is held by a receipt that has not been waited for"
            raise refusal("lease", message, expected=f"at most {self.lease_capacity}", actual=self.lease_capacity + 1)
        for name, value in values.items():
            if isinstance(value, Ticket) and not self._program.can_follow(value):
                values[name] = self._signature.rules[name].convert(value.wait() == "done")
        self._storage.acquire()
        return values

    @property
    def submission_capacity(self) -> int:
        """How many more executions can be queued before one is waited for."""
        return self.lease_capacity - len(self._leases)

    @property
    def workspace_bytes(self) -> int:
        return self.manifest.workspace

    def wait(self) -> None:
        """Settle every receipt of this plan that has not been waited for, and raise the oldest failure."""
        raise_first([settle(ticket, self._leases) for ticket in list(self._leases)])

    @_in_turn
    def reset(self) -> None:
        """Let a latched plan run again."""
        self._program.reset()

    @_in_turn
    def __getitem__(self, descriptor: object) -> Any:
        """The storage itself: what was borrowed, or a view of what the plan owns."""
        return self._storage.expose(self._storage.find(descriptor))

    @_in_turn
    def validation(self, relation: object) -> Validation:
        """What the executions so far have found of a mutable relation's tables."""
        held = self._storage.find(relation)
        if "generation" not in held.arrays:
            hint = "ask of a relation that is bound to an `lm.MutableRelationStorage`"
            raise refusal("storage", f"{held.name} is not a mutable relation", hint=hint)
        return Validation.of(self._program.checks(held.name), int(self._storage.read(held, "generation")[held.slot]))

    def owned(self, field: object) -> tuple:
        """The index that selects this rank's part from an array of the whole field. One process owns it all."""
        descriptor = (held := self._storage.find(field)).descriptor
        if isinstance(descriptor, Collection):
            with self._lock:
                self._catch_up(True)
                return (slice(0, int(self._storage.read(held, "count")[0])),)
        if not isinstance(descriptor, Field):
            raise refusal("storage", f"{descriptor.label} is not a field", hint="a relation has no parts")
        return tuple(slice(0, extent) for extent in descriptor.space.shape)

    def split_collection(self, key: object) -> Any:
        """For `save` and `load`: its contents, if it is a collection that is split over ranks."""
        return None

    def ranks(self) -> dict[str, Any] | None:
        """This rank's parts and transfers, for `lm.inspect`."""
        return None

    @_in_turn
    def numpy(self, descriptor: object, local: bool = False) -> Any:
        """A host copy of a field (with `local`, of this rank's part), of a collection's live records, or of tables."""
        return self._copy(descriptor, local)

    @_in_turn
    @in_default_float_mode
    def set(self, descriptor: object, value: Any, local: bool = False) -> None:
        """Write into a field (with `local`, this rank's part), a collection or a relation, as `lm.allocate` would."""
        self._queue.was_brief = None
        self._write(descriptor, value.values if isinstance(value, Allocation) else value, local)

    def save(self, path: Any, which: Any = None, attributes: Mapping[str, Any] | None = None) -> None:
        """Replace the save in a folder by the law's fields, collections and mutable tables, or by `which` of them."""
        from localmath.runtime.saving import Peers, save

        with self._lock:
            save(self, self._storage, Peers(self._team), path, which, attributes)

    def load(self, path: Any, which: Any = None) -> dict[str, Any]:
        """Take the values of a save, from any number of ranks, and give its attributes. A refusal changes nothing."""
        from localmath.runtime.saving import Peers, load

        with self._lock:
            attributes, loaded = load(self, self._storage, Peers(self._team), path, which)
            while loaded:  # on ranks `set` would be a call of its own
                descriptor, values = loaded.pop(0)
                Prepared.set(self, descriptor, values, local=isinstance(descriptor, Field))
            return attributes

    def _copy(self, descriptor: object, local: bool) -> Any:
        return self._storage.copy(self._storage.find(descriptor))

    def _write(self, descriptor: object, value: Any, local: bool) -> None:
        held = self._storage.find(descriptor)
        if isinstance(held.descriptor, Field) and isinstance(value, Rows):
            self._storage.write(held, all_values(bind_rows(held.descriptor, value, held.name), held.name))
        elif isinstance(held.descriptor, Field):
            self._storage.write(held, field_values(held.descriptor, value, held.name))
        elif isinstance(held.descriptor, Collection):
            self._storage.write(held, collection_values(held.descriptor, held.binding.keys, value, held.name))
        else:
            self._set_tables(held, value)

    def _set_tables(self, held: Held, value: Any) -> None:
        storage = self._storage
        tables = replacement_tables(held.descriptor, value, held.arrays, held.name)
        if "generation" in held.arrays:
            generation = storage.read(held, "generation")
            generation[held.slot : held.slot + 1] += 1
            storage.write(held, tables | {"generation": generation})
            return
        if self.latch:
            hint = "bind the relation to an `lm.MutableRelationStorage`, or prepare the law again"
            raise refusal("storage", f"{held.name} is immutable in a plan with a latch", hint=hint)
        # Setup derives data from the tables, so they get a new program. The old one serves on if they are bad.
        before = {part: storage.read(held, part) for part in tables}
        storage.write(held, tables)
        try:
            self._start(self.compilation.load(lambda manifest: storage.buffers, self.latch, storage.extents)[0])
        except BaseException:
            storage.write(held, before)
            raise

    def __reduce__(self) -> NoReturn:
        hint = "copy or send the law and `prepared.numpy(field)`, and prepare them there"
        raise refusal("storage", "a prepared plan cannot be pickled or copied", hint=hint)

    def __repr__(self) -> str:
        return f"Prepared({self.compilation.summary()}, workspace={self.workspace_bytes:,} bytes)"


def storage(prepared: Prepared, descriptor: object) -> Any:
    """`prepared[descriptor]`."""
    return require_prepared(prepared)[descriptor]


def require_prepared(prepared: object) -> Prepared:
    if not isinstance(prepared, Prepared):
        raise refusal("option", "this is not a prepared plan", expected="lm.prepare(...)", actual=brief(prepared))
    return prepared
