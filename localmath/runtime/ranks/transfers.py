"""Messages on fixed routes. Their buffers and the offsets of their elements are worked out once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from localmath.dialects import law
from localmath.passes.distribute.distribution import Fetch
from localmath.passes.distribute.parts import Route, distinct
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.team import Team
from localmath.runtime.ranks.wire import COPY, GATHER, RECEIVE, SEND, WAIT, Instruction, Wire

_WORD = 8
"""Messages count these, since MPI counts in an int."""


class _Places(NamedTuple):
    """Single ones, or the first of each run."""

    firsts: np.ndarray
    lengths: np.ndarray | None = None

    @property
    def size(self) -> int:
        return len(self.firsts) if self.lengths is None else int(self.lengths.sum())

    @property
    def numbers(self) -> np.ndarray:
        """How many come before each."""
        return np.arange(len(self.firsts)) if self.lengths is None else np.cumsum(self.lengths) - self.lengths

    def is_like(self, other: _Places) -> bool:
        return self.size == other.size and all(map(np.array_equal, *((x.firsts, x.numbers) for x in (self, other))))


class _Spots(NamedTuple):
    """Some places of one member. Each component has an address, and each place an offset from it."""

    components: list[int]
    offsets: np.ndarray
    lengths: np.ndarray | None = None
    step: int = 0
    """Within a run."""


def _spots(array: Array, member: law.Member, places: _Places) -> _Spots:
    axes = len(array.shape) - len(member.shape)
    offsets = np.asarray(sum(map(np.multiply, np.unravel_index(places.firsts, array.shape[:axes]), array.strides)))
    components = np.tensordot(array.strides[axes:], np.indices(member.shape), 1).astype(np.int64).ravel()
    return _Spots((array.pointer + components).tolist(), offsets, places.lengths, array.strides[axes - 1])


def _copies(to: _Spots, source: _Spots, member: law.Member) -> Iterator[Instruction]:
    """In runs of equal steps, which are most often rows."""
    if not (count := len(to.offsets)):
        return
    gaps, lengths = np.diff([to.offsets, source.offsets]), to.lengths
    if lengths is None:
        steps = np.median(gaps[:, :1024], axis=1).astype(np.int64) if count > 1 else np.zeros(2, np.int64)
    else:
        steps = np.array([to.step, source.step])
    joined = steps[:, np.newaxis] * (1 if lengths is None else lengths[:-1])
    firsts = np.flatnonzero(np.append(True, (gaps != joined).any(axis=0)))
    sizes = np.diff(firsts, append=count) if lengths is None else np.add.reduceat(lengths, firsts)
    runs = np.column_stack([to.offsets[firsts], source.offsets[firsts], sizes])
    width, pairs = member.dtype.itemsize, [*zip(to.components, source.components, strict=True)]
    if (np.diff(pairs, axis=0) == width).all() and (steps == member.size * width).all():  # whole elements in a row
        runs[:, 2] *= member.size
        steps[:], pairs = width, pairs[:1]
    for addresses in pairs:
        yield Instruction(COPY, (*addresses, runs, len(runs), *steps.tolist(), width))


def copy_elements(
    to: Array, places: np.ndarray, source: Array, rows: np.ndarray, member: law.Member
) -> list[Instruction]:
    return [*_copies(_spots(to, member, _Places(places)), _spots(source, member, _Places(rows)), member)]


class _Message:
    """One segment for each member of each field. In it the components lie apart, or else `together`."""

    def __init__(self, places: Sequence[_Places], dtypes: Sequence[np.dtype], together: bool = False) -> None:
        self.pieces = [(member, at) for at, dtype in zip(places, dtypes, strict=True) for member in law.members(dtype)]
        sizes = [at.size * member.size * member.dtype.itemsize for member, at in self.pieces]
        self.starts = np.cumsum([0, *(-(-size // _WORD) * _WORD for size in sizes)]).tolist()
        self.words, self.together = self.starts[-1] // _WORD, together

    def segments(self, address: int) -> list[_Spots]:
        found = []
        for (member, at), start in zip(self.pieces, self.starts, strict=False):
            width = member.dtype.itemsize
            gap, step = (width, member.size * width) if self.together else (at.size * width, width)
            components = [address + start + k * gap for k in range(member.size)]
            found.append(_Spots(components, at.numbers * step, at.lengths, step))
        return found

    def in_place(self, arrays: Sequence[Array]) -> Array | None:
        """The memory of a field, if the whole message lies in it just so."""
        (member, at), *others = self.pieces
        if others or not at.size or at.size * member.size * member.dtype.itemsize % _WORD:
            return None
        (spots,) = self.within(arrays)
        (segment,) = self.segments(first := spots.components[0] + int(spots.offsets[0]))
        is_same = spots.components == [address - int(spots.offsets[0]) for address in segment.components]
        is_same &= np.array_equal(spots.offsets - spots.offsets[0], segment.offsets)
        is_same &= at.lengths is None or spots.step == segment.step
        return arrays[0].view(first - arrays[0].pointer, np.dtype(np.int64), [self.words], [_WORD]) if is_same else None

    def within(self, arrays: Sequence[Array]) -> list[_Spots]:
        return [_spots(array, member, at) for array, (member, at) in zip(arrays, self.pieces, strict=True)]

    def copies(self, to: Sequence[_Spots], source: Sequence[_Spots]) -> list[Instruction]:
        members = (member for member, _ in self.pieces)
        return [each for copies in map(_copies, to, source, members) for each in copies]


def _chosen(route: Route, chosen: np.ndarray) -> Route:
    return Route(*(None if each is None else each[chosen] for each in vars(route).values()))  # type: ignore[arg-type]


class Exchange:
    """One message for each pair of ranks that has something to pass on. Making one is collective."""

    def __init__(
        self, team: Team, wire: Wire, fetches: Sequence[Fetch], dtypes: Sequence[np.dtype], together: bool = False
    ) -> None:
        self.incoming: dict[int, _Message] = {}
        asking = [np.zeros(0, np.int64)] * team.size
        for peer in distinct(np.concatenate([fetch.route.owners for fetch in fetches])).tolist():
            theirs = [_chosen(fetch.route, fetch.route.owners == peer) for fetch in fetches]
            rows = [each for route in theirs for each in (route.sites, route.lengths) if each is not None]
            asking[peer] = np.concatenate([np.cumsum([len(each) for each in rows]), *rows])
            self.incoming[peer] = _Message([_Places(route.places, route.lengths) for route in theirs], dtypes, together)
        self.outgoing: dict[int, _Message] = {}
        count = sum(1 + (fetch.route.lengths is not None) for fetch in fetches)
        for peer, asked in enumerate(team.swap(asking)):
            if len(asked):  # where each row ends, and then each field's sites and any lengths
                given = iter(np.split(asked[count:], asked[: count - 1]))
                places = [
                    _Places(fetch.source.places_of(next(given)), None if fetch.route.lengths is None else next(given))
                    for fetch in fetches
                ]
                self.outgoing[peer] = _Message(places, dtypes, together)
        self.own = [side.pop(team.rank) for side in (self.incoming, self.outgoing) if team.rank in side]
        self.wire, self.buffers = wire, dict[_Message, Array]()
        self.requests = {
            message: np.zeros(1, np.int64) for message in (*self.incoming.values(), *self.outgoing.values())
        }
        self.bytes = _WORD * sum(message.words for message in self.outgoing.values())
        self.unpacked: set[_Message] = set()
        """Those that MPI takes from a field, or leaves there."""

    def _buffer(self, message: _Message) -> Array:
        if message not in self.buffers:
            self.buffers[message] = self.wire.allocate(message.words)
        return self.buffers[message]

    def _posted(self, kind: int, peer: int, message: _Message) -> Instruction:
        return Instruction(kind, (self._buffer(message), message.words, peer, self.requests[message]))

    def _expect(self) -> list[Instruction]:
        return [self._posted(RECEIVE, peer, message) for peer, message in self.incoming.items()]

    def _dispatch(self, sources: Sequence[Array]) -> list[Instruction]:
        steps = []
        for peer, message in self.outgoing.items():
            if message not in self.unpacked:
                steps += message.copies(message.segments(self._buffer(message).pointer), message.within(sources))
            steps.append(self._posted(SEND, peer, message))
        return steps

    def _waits(self, messages: Mapping[int, _Message]) -> list[Instruction]:
        return [Instruction(WAIT, (self.requests[message],)) for message in messages.values()]

    def _unpack(self, destinations: Sequence[Array]) -> list[Instruction]:
        steps = self._waits(self.incoming)
        for message in (message for message in self.incoming.values() if message not in self.unpacked):
            steps += message.copies(message.within(destinations), message.segments(self._buffer(message).pointer))
        return steps

    def send(self, sources: Sequence[Array]) -> list[Instruction]:
        return self._expect() + self._dispatch(sources)

    def receive(self, destinations: Sequence[Array]) -> list[Instruction]:
        return self._waits(self.outgoing) + self._unpack(destinations)

    def relay(self, destinations: Sequence[Array]) -> list[Instruction]:
        return self._expect() + self._unpack(destinations)

    def onward(self, sources: Sequence[Array]) -> list[Instruction]:
        return self._dispatch(sources) + self._waits(self.outgoing)

    def move(self, sources: Sequence[Array], destinations: Sequence[Array]) -> list[Instruction]:
        """What a rank both keeps and sends, as in a gather, it sends from where it has put it."""
        found = {message: message.in_place(destinations) for message in self.incoming.values()}
        found |= {message: message.in_place(sources) for message in self.outgoing.values()}
        own: list[Instruction] = []
        if self.own:
            put, taken = self.own
            own, kept = put.copies(put.within(destinations), taken.within(sources)), put.in_place(destinations)
            for message in self.outgoing.values() if kept is not None else ():
                if message.pieces[0][1].is_like(taken.pieces[0][1]):
                    found[message] = kept
        self.buffers = {message: memory for message, memory in found.items() if memory is not None}
        self.unpacked = set(self.buffers)
        return [*own, *self.send(sources), *self.receive(destinations)]


def gather(
    team: Team, wire: Wire, fields: Sequence[law.FieldOp], sources: Sequence[Array], wholes: Sequence[Array]
) -> list[Instruction]:
    """One collective for all the fields."""
    message = _Message([_Places(np.arange(field.size)) for field in fields], [field.dtype for field in fields])
    own, rows = wire.allocate(message.words), wire.allocate(team.size * message.words)
    steps = message.copies(message.segments(own.pointer), message.within(sources))
    steps.append(Instruction(GATHER, (own, message.words, rows, team.size - 1)))
    for array, (member, at), segment in zip(wholes, message.pieces, message.segments(rows.pointer), strict=True):
        offsets = np.add.outer(np.arange(team.size) * message.words * _WORD, segment.offsets).ravel()
        to = _spots(array, member, _Places(np.arange(team.size * at.size)))
        steps += _copies(to, segment._replace(offsets=offsets), member)
    return steps
