"""The reverse mode over steps: a forward sweep that saves what it overwrites, and then the adjoints from the last."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import law, limits
from localmath.passes.differentiate.activity import active_values
from localmath.passes.differentiate.arrays import repeatable
from localmath.passes.differentiate.building import Workshop, bytes_of, copying, floats_of, refused, remove
from localmath.passes.differentiate.checkpoints import Checkpoints, Rounds, from_one_tape, repeating
from localmath.passes.differentiate.ordered import OrderedReversal
from localmath.passes.differentiate.pruning import inherited, prune_stage, pruned, read_by, written_by
from localmath.passes.differentiate.residuals import Residual, every_residual
from localmath.passes.differentiate.stages import StageReversal
from localmath.passes.differentiate.tapes import Tape, is_worth_keeping
from localmath.passes.differentiate.writers import number_writes
from localmath.sizes import Extent, at_most, greatest, least, same

OPEN_ROOM = 32
"""Checkpoints, and rounds in a block, where the number of rounds is not static."""
Sweeps = tuple[list[Any], list[Any]]


def _fields(stores: Sequence[law.Store]) -> list[Any]:
    return [store for store in stores if isinstance(store, law.FieldOp)]


class Sweeper:
    """Of steps that write only temporaries, and no collection twice."""

    def __init__(self, shop: Workshop, steps: Sequence[Any], partners: dict[Any, Any], memory: int | None) -> None:
        self.shop, self.partners, self.memory = shop, partners, memory
        active = active_values(steps, [each.handle for each in partners])
        self.active = {value for value in active if isinstance(value.owner, law.Declaration)}
        self.measuring = memory is not None
        self.checkpoint_bytes: Extent = 0
        self.round_bytes: Extent = 0
        self.whole_bytes: Extent = 0
        """Of a checkpoint, a round's tape and every round's, of all the repeats. A first reversal measures them."""
        self.originals: dict[Operation, Operation] = {}
        self.reversed: dict[Operation, Operation] = {}
        """The step that a forward step is a copy of, and the one that an adjoint step is for."""
        self.saves: dict[Operation, tuple[Any, Any]] = {}

    def partner(self, source: Any) -> law.FieldOp:
        if source not in self.partners:
            space = source.on if isinstance(source, law.FieldOp) else self.shop.space(source.shape)
            self.partners[source] = self.shop.field(f"{source.label.data}.adjoint", space, source.dtype)
        return self.partners[source]

    def block(self, steps: Sequence[Any]) -> Sweeps:
        pairs = [self.repeat(step) if isinstance(step, law.RepeatOp) else self.stage(step) for step in steps]
        for step, (forward, adjoints) in zip(steps, pairs, strict=True):
            self.originals[forward[-1]] = step
            self.reversed.update(dict.fromkeys(adjoints, step))
        backward: list[Any] = []
        writers: dict[law.Store, tuple[list[Any], dict[Any, Any]]] = {}
        """For each field, the next step that writes it, and the copies made before that."""
        for step, (forward, adjoints) in reversed(list(zip(steps, pairs, strict=True))):
            written, saved = _fields(written_by([step])), dict[Any, Any]()
            writers.update((field, (forward, saved)) for field in written)
            restored, versions = written if isinstance(step, law.RepeatOp) else (), {}
            for field in (field for field in read_by(adjoints) if field in writers and field not in restored):
                writer, copies = writers[field]
                if field not in copies:
                    copies[field] = self.shop.like(field, "saved")
                    writer.insert(0, copying(field, copies[field], step))
                    self.saves[writer[0]] = field, copies[field]
                versions[field] = copies[field]
            self.shop.redirect(adjoints, versions)
            backward += adjoints
        return [step for forward, _ in pairs for step in forward], backward

    def stage(self, stage: law.StageOp) -> Sweeps:
        ports = [port for port in law.ports_of(stage) if port.destination in self.active]
        if not (ports := [port for port in ports if floats_of(port.store, port.components)]):
            return [stage.clone()], []
        model: Any = stage.clone(twins := dict[SSAValue, Any]())
        if not stage.ordered:
            for port in law.ports_of(prune_stage(model, [twins[port.port].owner for port in ports])):
                number_writes(port)
        model, undoing = repeatable(model, active_values([model], self.active))
        reversal = OrderedReversal if stage.ordered else StageReversal
        adjoints = reversal(self.shop, model, self.partner, active_values([model], self.active), undoing).steps()
        return [stage.clone()], adjoints

    def repeat(self, repeat: law.RepeatOp) -> Sweeps:
        written = written_by([repeat])
        if repeat.rounds == 0 or self.active.isdisjoint(store.handle for store in written):
            return [repeat.clone()], []
        rounds = Rounds(self.shop, repeat)
        again, adjoints = self.block(steps := rounds.steps())
        reverse = self.without_idle_saves(pruned([*again, *adjoints], self.partners.values()))
        whole: Any = repeat.clone()
        if repeat.until:
            whole.body.block.add_op(rounds.move(1))
        if not (needed := inherited(reverse, _fields(written))):
            counted = [rounds.move(-1), *rounds.number(lambda b: b.single(rounds.target))] if rounds.index else []
            times = rounds.target.handle if repeat.until or repeat.size is None else repeat.size
            return [rounds.start().op, whole], [repeating(repeat, times, [*counted, *reverse])]
        state = self.carried(rounds, needed)
        costly = [step for step in reverse if self.originals.get(step) in steps and is_worth_keeping(step)]
        taped = bytes_of([*needed, *(each for step in costly for each in written_by([step]))])
        slots, block = self.room(repeat, bytes_of(state), taped)
        tape = None
        if same(slots, 0) or not same(block, 1):
            residuals = {each.take(self.shop): each for each in self.residuals(steps, reverse, taped)}
            kept = {} if residuals else self.keep(costly, steps, reverse)
            reverse = self.without_idle_saves(pruned(reverse, self.partners.values()))
            tape = Tape(
                self.shop, repeat, reverse, inherited(reverse, [*_fields(written), *kept]), block, kept, residuals
            )
            if same(slots, 0):
                return from_one_tape(rounds, tape, reverse)
        stack = Checkpoints(rounds, state, slots, block)
        forward = [*stack.start(), whole if repeat.until else stack.advance(rounds.steps())]
        if repeat.rounds is None and not repeat.until and repeat.most_rounds < 2**62:
            forward.insert(0, empty := repeat.clone_without_regions())  # it fails if the index is too narrow
            empty.body.add_block(Block())
        return forward, stack.backward(state, tape, reverse)

    def residuals(self, steps: list[Any], reverse: list[Any], room: Extent) -> list[Residual]:
        if any(isinstance(step, law.RepeatOp) for step in steps):
            return []
        versions = {store: store for store in written_by(steps)}
        versions |= {copy: field for field, copy in (self.saves[step] for step in reverse if step in self.saves)}
        positions = {step: steps.index(self.reversed[step]) for step in reverse if step in self.reversed}
        return every_residual(positions, versions, room)

    def keep(self, costly: Sequence[Any], steps: list[Any], reverse: list[Any]) -> dict[Any, tuple[int, Any]]:
        """Makes the reverse of a round copy what these stages write, where it would run them again."""
        kept = dict[Any, tuple[int, Any]]()
        for stage in costly:
            copies = {field: self.shop.like(field, "kept") for field in written_by([stage])}
            kept |= {copy: (steps.index(self.originals[stage]), field) for field, copy in copies.items()}
            place = reverse.index(stage)
            reverse[place : place + 1] = [copying(copy, field, stage) for field, copy in copies.items()]
        return kept

    def without_idle_saves(self, steps: list[Any]) -> list[Any]:
        """The step that would have overwritten a field may have been pruned."""
        for step in [step for step in steps if step in self.saves]:
            field, copy = self.saves[step]
            if field not in written_by(later := steps[steps.index(step) + 1 :]):
                self.shop.redirect(later, {copy: field})
                steps.remove(step)
        return steps

    def carried(self, rounds: Rounds, needed: list[Any]) -> list[Any]:
        """The fields that a checkpoint must hold for these to be found again."""
        found = inherited(pruned(rounds.steps(), needed), _fields(written_by([rounds.repeat])))
        more = [field for field in found if field not in needed]
        return self.carried(rounds, needed + more) if more else needed

    def room(self, repeat: law.RepeatOp, checkpoint: Extent, taped: Extent) -> tuple[Extent, Extent]:
        """The number of checkpoints, and the rounds in a block. One tape for all the rounds needs no checkpoint."""
        rounds, counted = repeat.size, None if repeat.until else repeat.rounds
        if self.measuring:
            self.checkpoint_bytes += checkpoint
            self.round_bytes += taped
            self.whole_bytes += taped * counted if counted else limits.UNBOUNDED
            return 1, 1
        size = greatest(self.checkpoint_bytes, 1)
        block: Extent = math.isqrt(rounds) if isinstance(rounds, int) else OPEN_ROOM
        if self.memory is None:
            slots = block + 2 if isinstance(rounds, int) else block
            if counted and at_most(counted * taped, slots * checkpoint + block * taped):
                return 0, counted
        elif counted and at_most(self.whole_bytes, self.memory):
            return 0, counted
        elif isinstance(size, int) and self.memory < self.checkpoint_bytes:
            error = refused(repeat, "`memory` is less than one checkpoint of each repeat", "give it more bytes")
            error.expected, error.actual = f"at least {size}", self.memory
            raise error
        else:
            longest = greatest(self.memory // 2 // greatest(size, self.round_bytes), 1)  # of any repeat
            slots = (self.memory - (0 if same(longest, 1) else longest * self.round_bytes)) // size
            slots, block = slots if rounds is not None else least(slots, 2**10), least(block, longest)
        return greatest(slots if rounds is None else least(slots, (rounds + block - 1) // block), 1), block


def pull_back(shop: Workshop, steps: Sequence[Any], partners: dict[Any, Any], memory: int | None) -> list[Operation]:
    """Both sweeps work on copies. The law's own fields are written only once the forward sweep has passed."""
    fields = _fields(written_by(steps))
    twins = {field: shop.like(field, "copy") for field in fields}
    private = [step.clone() for step in steps]
    shop.redirect(private, twins)
    has_records = any(isinstance(store, law.CollectionOp) for store in written_by(steps))
    _separate_collections(shop, private, {})
    loaded = inherited(private, [*twins.values()])
    first = [copying(field, twin, steps[0]) for field, twin in twins.items() if twin in loaded]
    last = [copying(twin, field, steps[0]) for field, twin in twins.items()]
    if has_records or inherited([*first, *private, *last], [*twins.values()]):
        last = []  # no copy can tell what the law has written, so it runs once more

    sweeper = Sweeper(shop, private, {twins.get(each, each): partner for each, partner in partners.items()}, memory)
    if sweeper.measuring and any(isinstance(step, law.RepeatOp) for step in steps):
        sweeper.block(private)
    sweeper.measuring = False
    forward, backward = sweeper.block(private)
    backward = pruned(backward, partners.values())
    return [*first, *forward, *last, *backward, *(() if last else (step.clone() for step in steps))]


def _separate_collections(shop: Workshop, steps: Sequence[Any], current: dict[Any, Any]) -> None:
    """Gives each stage that fills a collection one of its own, since records cannot be saved, and prints nothing."""
    for step in steps:
        if isinstance(step, law.RepeatOp):
            filled = [store for store in written_by([step]) if isinstance(store, law.CollectionOp)]
            current.update(dict.fromkeys(filled))
            _separate_collections(shop, list(step.body.ops), current)
            current.update(dict.fromkeys(() if step.rounds else filled))
            continue
        for store in read_by([step]):
            if current.get(store, store) is None:
                hint = "fill it in each round before it is read, and again after the repeat"
                raise refused(step, f"lm.vjp cannot keep the records of {store.label.data!r} from round to round", hint)
        ports = {port: port.store for port in law.ports_of(step) if isinstance(port, law.CollectionPort)}
        shop.redirect([step], {store: copy for store, copy in current.items() if copy})
        for port, store in ports.items():
            if store.is_printed:
                for op in (*port.publishes, port):
                    remove(op)
            elif port.keep or step.gate:
                raise refused(port, "lm.vjp cannot follow a collection that is kept, or filled under a gate")
            else:
                current[store] = shop.like(store, "copy")
                port.operands = [current[store].handle]
