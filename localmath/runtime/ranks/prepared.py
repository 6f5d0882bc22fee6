"""A law on ranks: each prepares its own share as an ordinary law, and the whole fields are views across them."""

from __future__ import annotations

import dataclasses
import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from localmath.dialects.text import to_text
from localmath.frontend import Collection, Descriptor, Field, Space
from localmath.frontend.errors import refusal
from localmath.passes.distribute.distribution import Distribution, Fetch
from localmath.passes.distribute.parts import Part
from localmath.runtime.binding.bind import Bound, descriptor_for, name_in
from localmath.runtime.binding.contents import Contents, collection_values
from localmath.runtime.binding.conversion import member_values
from localmath.runtime.binding.fields import field_values
from localmath.runtime.binding.kinds import Piece, Rows
from localmath.runtime.binding.rows import bind_rows
from localmath.runtime.binding.tables import replacement_tables
from localmath.runtime.compilation import Compilation
from localmath.runtime.engine import Values
from localmath.runtime.memory.arrays import HOST, Array
from localmath.runtime.options import queue_options
from localmath.runtime.prepared import Prepared
from localmath.runtime.printing import without_printing
from localmath.runtime.ranks.contents import Loaded, Pieces, SplitContents
from localmath.runtime.ranks.network import Network
from localmath.runtime.ranks.program import RankProgram
from localmath.runtime.ranks.share import completed, share_of
from localmath.runtime.ranks.spread import Spread
from localmath.runtime.ranks.team import Team, team_of
from localmath.runtime.ranks.transfers import Exchange
from localmath.runtime.ranks.wire import Traffic
from localmath.runtime.receipts import Receipt
from localmath.runtime.storage import Held, joined

_COMPARED_SCALARS = 1024
"""Whole arrays up to this size are compared before each execution; larger ones once the caller can edit one."""


def prepare_on_ranks(
    comm: Any,
    planning: Callable[[int, Any], tuple[Bound, Compilation]],
    backend: Any,
    partition: Any,
    lease_capacity: int,
    latch: bool,
) -> Prepared:
    """`planning` binds and plans the whole law, given the default number of threads and the rank's backend."""
    team = team_of(comm)
    with team.call("`prepare`"):
        seat, threads = team.seat()
        whole, compilation = planning(threads, _own_backend(backend, seat))
        lease_capacity, latch = queue_options(lease_capacity, latch)
        tuning = sorted(compilation.tuning.items())
        team.note(repr((lease_capacity, latch, tuning, compilation.fastmath, compilation.engine.target)).encode())
        share, local, distribution = share_of(whole, compilation, team, partition)
        team.plans += 1

        with team.firsts_first(to_text(local.module).encode()):  # the others then find the code in the cache
            prepared = RankPrepared(share, local, lease_capacity, latch)
        for name, descriptor in whole.law.descriptors.items():
            if (binding := whole.bindings.get(descriptor)) and not (binding.piece or name in distribution.parts):
                for values in (*binding.initial.values(), *map(prepared.on_host, binding.borrowed.values())):
                    team.note(values)
        team.meet("tables, and values of the fields that all of them hold")
        prepared.join(team, whole, distribution)
    return prepared


def _own_backend(backend: Any, seat: int) -> Any:
    if not isinstance(backend, str) or backend != "cuda":
        return backend
    from localmath.runtime.ranks.devices import own_gpu

    return own_gpu(seat)


def _own_part(plan: RankPrepared, name: str) -> np.ndarray:
    """Of a field of the rank's law."""
    held, part = plan._storage.find(name), plan._parts.get(name)
    if part is None:
        return plan._storage.copy(held)
    dtype = plan._field(name).dtype
    return joined(dtype, part.owned_shape, lambda k: plan.on_host(held.arrays[k])[part.local_index].copy())


def _collective(method: Callable[..., Any]) -> Any:
    """Arguments that do not fit the method fail inside the call, and so on every rank."""

    @functools.wraps(method)
    def call(plan: RankPrepared, /, *arguments: Any, **keywords: Any) -> Any:
        with plan._team.call(f"`{method.__name__}` of plan {plan._number}"):
            return method(plan, *arguments, **keywords)

    return call


class RankPrepared(Prepared):
    """Every rank makes these calls, in the same order. The methods that are not named here send nothing."""

    run = _collective(Prepared.run)
    execute = _collective(Prepared.execute)
    profile = _collective(Prepared.profile)
    set = _collective(Prepared.set)
    save = _collective(Prepared.save)
    load = _collective(Prepared.load)
    _gather = _collective(Prepared.numpy)

    def numpy(self, *arguments: Any, **keywords: Any) -> Any:
        """Collective for a split field, unless `local`."""
        is_local = keywords.get("local") or any(arguments[1:2])
        return (super().numpy if is_local else self._gather)(*arguments, **keywords)

    def join(self, team: Team, whole: Bound, distribution: Distribution) -> None:
        self._team, self._parts, self._replaced = team, distribution.parts, distribution.replaced
        self.law, self._stages, program = whole.law, distribution.stages, without_printing(self._program)
        assert isinstance(program, RankProgram)
        wire, self._aside = (program.new_wire(team, self.compilation.engine) for _ in range(2))
        """For what is sent between executions, and is not counted."""
        self._network = Network(team, wire, self.compilation.module, distribution)
        self._number, self.extents = team.plans, whole.extents
        wholes = [
            self._storage.held[descriptor]
            for descriptor in whole.law.descriptors.values()
            if descriptor in self._storage.held
        ]
        self._small_wholes = [
            held for held in wholes if all(array.size <= _COMPARED_SCALARS for array in held.arrays.values())
        ]
        self._large_wholes = [held for held in wholes if held not in self._small_wholes]
        program.connect(self._network)
        weakref.finalize(self, self._network.close).atexit = False
        for name, descriptor in whole.law.descriptors.items():
            if name in self._parts and (binding := whole.bindings.get(descriptor)):
                if binding.piece:
                    self._scatter(name, self._own_rows(binding.piece, name), ...)
                elif binding.initial:
                    self._scatter(name, binding.initial, self._parts[name].index)
        self._collections = {}
        for name, dealt in distribution.collections.items():
            binding = whole.bindings[descriptor := whole.law.descriptors[name]]
            held = Held(binding.sized or descriptor, name, dataclasses.replace(binding, initial={}), {}, {})
            read = functools.partial(_own_part, weakref.proxy(self))
            split = self._collections[name] = SplitContents(
                held, dealt, self._storage.law.descriptors, self._parts, read
            )
            if binding.initial:
                self._fill(split.pieces_of(binding.initial))

    def split_collection(self, key: object) -> SplitContents | None:
        descriptor = descriptor_for(self.law, key)
        name = name_in(self.law, descriptor)
        return self._collections.get(name) if self.law.descriptors.get(name) is descriptor else None

    def _fill(self, pieces: Pieces) -> None:
        for name, members in pieces.items():
            if name in self._parts:
                self._scatter(name, dict(enumerate(members)), ...)
            else:
                self._storage.write(self._storage.find(name), dict(enumerate(members)))

    @property
    def traffic(self) -> Traffic:
        """A copy of the counts so far."""
        return self._network.wire.traffic

    def ranks(self) -> dict[str, Any]:
        parts = [
            {"name": name, "owned": list(part.owned_shape), "held": list(part.local_shape)}
            for name, part in self._parts.items()
        ]
        plan = {
            "parts": parts,
            "collections": list(self._collections),
            "stages": self._stages,
            "transfers": self._network.described,
            "balance": [balance.described() for balance in self._network.balances.values()],
        }
        return {"rank": self._team.rank, "size": self._team.size, **plan}

    def on_host(self, array: Array) -> np.ndarray:
        """A view or a copy."""
        return array.on_host() if array.device == HOST else self.compilation.engine.download(array)

    def _admit(self, dependencies: Sequence[Receipt], parameters: Mapping[str, Any]) -> Values:
        """A gate or a key that the caller has edited on one rank alone would leave the others waiting for ever."""
        values, large = super()._admit(dependencies, parameters), self._large_wholes
        is_lent = any(held.exposed is not None or held.binding.kind == "borrowed" for held in large)
        for held in self._small_wholes + (large if large and self._team.meet(flag=is_lent) else []):
            live = int(self.on_host(held.arrays["count"])[0]) if isinstance(held.descriptor, Collection) else None
            for part, array in held.arrays.items():
                if live is None or isinstance(part, int):
                    self._team.note(self.on_host(array)[:live])
        return values

    def _split(self, key: object) -> tuple[str, Part | None]:
        descriptor: Descriptor = descriptor_for(self.law, key)
        name = name_in(self.law, descriptor)
        if self.law.descriptors.get(name) is not descriptor:
            return name, None
        if name in self._replaced:
            hint = "keep your own copy of the table; to change it, prepare the law again"
            raise refusal("storage", f"the table of {name} is split over the ranks", hint=hint)
        return name, self._parts.get(name)

    def _field(self, name: str) -> Field:
        field = self.law.descriptors.get(name) or self._storage.law.descriptors[name]
        assert isinstance(field, Field)
        return field

    def owned(self, field: object) -> tuple:
        if split := self.split_collection(field):
            return split.owned()
        part = self._split(field)[1]
        return super().owned(field) if part is None else part.index

    def __getitem__(self, descriptor: object) -> Any:
        name, part = self._split(descriptor)
        if self.split_collection(descriptor):
            hint = 'use `prepared.numpy(collection)`, or prepare the law with `partition={collection: "whole"}`'
            raise refusal("storage", f"{name} is split over the ranks, so there is no view of it", hint=hint)
        if part is not None:
            hint = "use `prepared.numpy(field, local=True)` and `prepared.set(field, values, local=True)`"
            raise refusal("storage", f"{name} is split over the ranks, so there is no view of it", hint=hint)
        return super().__getitem__(descriptor)

    def _copy(self, descriptor: object, local: bool) -> Any:
        name, part = self._split(descriptor)
        if (split := self.split_collection(descriptor)) and local:
            return split.own()
        if split:
            arrays = {key: self._gathered(name, (size,), index, own) for key, size, index, own in split.arrays()}
            return Contents(split.count, **arrays)
        if part is None:
            return super()._copy(descriptor, local)
        own = _own_part(self, name)
        return own if local else self._gathered(name, part.shape, part.index, own)

    def _gathered(self, name: str, shape: tuple[int, ...], index: tuple, own: np.ndarray) -> np.ndarray:
        self._team.note(name.encode())
        axes = len(shape) if all(isinstance(axis, slice) for axis in index) else 1
        whole = np.zeros(shape + own.shape[axes:], own.dtype)
        for there, values in self._team.each((index, own), "field to gather"):
            whole[there] = values
        return whole

    def _write_collection(self, split: SplitContents, value: Any, local: bool) -> None:
        if not isinstance(value, Loaded):
            if local or isinstance(value, Rows):
                hint = "give every rank all of the contents, or have a stage append them from a split field"
                raise refusal("storage", f"{split.held.name} cannot be set in parts", hint=hint)
            values = self._whole_values(split.held, value)
            for array in values.values():
                self._team.note(array)
            value = Loaded(split.pieces_of(values))
        self._team.meet("collection to set, or contents for it")
        self._fill(value.pieces)

    def _write(self, descriptor: object, value: Any, local: bool) -> None:
        name, part = self._split(descriptor)
        self._team.note(name.encode())
        if split := self.split_collection(descriptor):
            return self._write_collection(split, value, local)
        if isinstance(value, Rows):
            return self._write_rows(descriptor, value)
        if part is not None:
            arrays = member_values(value, self._field(name).dtype, part.owned_shape if local else part.shape, name)
        else:
            for array in self._whole_values(self._storage.find(descriptor), value).values():
                self._team.note(array)
        self._team.meet("field to set, or values of a field that all of them hold")
        if part is None:
            super()._write(descriptor, value, local)
        else:
            self._scatter(name, dict(enumerate(arrays)), ... if local else part.index)

    def _write_rows(self, descriptor: object, value: Rows) -> None:
        name, part = self._split(descriptor)
        held = self._storage.find(descriptor if part is None else name)
        if not isinstance(held.descriptor, Field):
            raise refusal("storage", f"{name} is no field, so it cannot be set by rows", hint="give all of it")
        field = held.descriptor if part is None else Field(Space(part.shape), held.descriptor.dtype)
        binding = dataclasses.replace(bind_rows(field, value, name), sized=field)
        self._team.note(b"by rows")
        self._team.meet("field to set")
        if part is None:
            self._storage.write(held, completed(self._team, binding, name).initial)
        else:
            self._scatter(name, self._own_rows(binding.piece, name), ...)  # type: ignore[arg-type]

    def _own_rows(self, piece: Piece, name: str) -> dict[Any, np.ndarray]:
        part = self._parts[name]
        found = Spread(self._team, piece, name).at(part.sites_within())
        return {member: rows.reshape(part.owned_shape + rows.shape[1:]) for member, rows in found.items()}

    @staticmethod
    def _whole_values(held: Held, value: Any) -> Mapping[Any, np.ndarray]:
        if isinstance(held.descriptor, Field):
            return field_values(held.descriptor, value, held.name)
        if isinstance(held.descriptor, Collection):
            return collection_values(held.descriptor, held.binding.keys, value, held.name)
        if "generation" not in held.arrays:
            hint = "bind the relation to an `lm.MutableRelationStorage`, or prepare the law again"
            raise refusal("storage", f"{held.name} is immutable in a plan on ranks", hint=hint)
        return replacement_tables(held.descriptor, value, held.arrays, held.name)

    def _scatter(self, name: str, values: Mapping[Any, np.ndarray], index: Any) -> None:
        """Each rank takes what it owns from its own values, and its ghosts from their owners."""
        part, held = self._parts[name], self._storage.find(name)
        fetches, arrays, wire = [Fetch(name, part, part.ghosts())], [*held.arrays.values()], self._aside
        exchange = Exchange(self._team, wire, fetches, [self._field(name).dtype])
        fetch_ghosts = wire.player(exchange.move(arrays, arrays))
        own = [values[member][index] for member in held.arrays]
        with self._team.talking():  # nothing is written until every rank has all that it needs
            for array, piece in zip(arrays, own, strict=True):
                with wire.writing(array) as elements:
                    elements[part.local_index] = piece
            fetch_ghosts()

    def __repr__(self) -> str:
        return f"Prepared({self.law!r}, rank {self._team.rank} of {self._team.size}, threads={self.manifest.threads})"
