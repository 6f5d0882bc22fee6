"""The ranks that save or load together. One process is a group of one, which needs no MPI."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from localmath.runtime.saving.boxes import Box, shape_of


class Peers:
    """`team` is the ranks' `Team`. What one of them raises, the others raise when they next communicate."""

    def __init__(self, team: Any = None) -> None:
        self._team = team
        self.rank: int = 0 if team is None else team.rank
        self.size: int = 1 if team is None else team.size

    def all(self, own: Any) -> list[Any]:
        if self.size == 1:
            return [own]
        with self._team.talking():
            return self._team.comm.allgather(own)

    def first(self, own: Any) -> Any:
        if self.size == 1:
            return own
        with self._team.talking():
            return self._team.comm.bcast(own)

    def swap(self, outgoing: list[Any]) -> list[Any]:
        """Sends one object to each rank, and gives the one from each."""
        if self.size == 1:
            return outgoing
        from mpi4py.util import pkl5  # its messages may exceed 2 GB

        with self._team.talking():
            return pkl5.Intracomm(self._team.comm).alltoall(outgoing)

    def together(self) -> AbstractContextManager[None]:
        """No rank leaves this until all have finished it or failed."""
        return nullcontext() if self.size == 1 else self._team.together()


class Share:
    """A rank's part of a field, and the `box` that it writes and reads for it.

    A block is its own box. Scattered items travel to and from slabs, one for each rank, across the longest axis.
    """

    def __init__(self, peers: Peers, index: tuple[Any, ...]) -> None:
        self._peers, index = peers, index or (slice(0, 1),)
        is_block = all(isinstance(axis, slice) for axis in index)
        ends = [(a.start, a.stop) if is_block else (0, int(np.max(a, initial=-1)) + 1) for a in index]
        everyone = peers.all((is_block, tuple((int(low), int(high)) for low, high in ends)))
        self.boxes: list[Box] = [box for _, box in everyone]
        self.shape = tuple(max(box[axis][1] for box in self.boxes) for axis in range(len(index)))
        self.is_scattered = not all(is_block for is_block, _ in everyone)
        if self.is_scattered:
            self._axis = axis = int(np.argmax(self.shape))
            self._cuts = [self.shape[axis] * rank // peers.size for rank in range(peers.size + 1)]
            self.boxes = [
                tuple((low, high) if k == axis else (0, extent) for k, extent in enumerate(self.shape))
                for low, high in zip(self._cuts, self._cuts[1:], strict=False)
            ]
        self.box = self.boxes[peers.rank]

    def _route(self, index: Sequence[Any]) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """For each rank: which of this one's items lie in its slab, and where its items lie in this one's."""
        places = np.array([np.ravel(axis) for axis in index], np.int64)
        homes = np.searchsorted(self._cuts, places[self._axis], side="right") - 1
        places[self._axis] -= np.array(self._cuts)[homes]
        counts = np.bincount(homes, minlength=self._peers.size)
        chosen = np.split(np.argsort(homes, kind="stable"), np.cumsum(counts)[:-1])
        return chosen, self._peers.swap([places[:, items] for items in chosen])

    def boxed(self, index: tuple[Any, ...], values: np.ndarray, element: np.dtype) -> np.ndarray:
        """The box's values, from each rank's part."""
        if not self.is_scattered:
            return values.reshape(shape_of(self.box) + element.shape)
        chosen, places = self._route(index)
        slab, outgoing = np.zeros(shape_of(self.box), element), [values[items] for items in chosen]
        for where, piece in zip(places, self._peers.swap(outgoing), strict=True):
            slab[tuple(where)] = piece
        return slab

    def owned(self, index: tuple[Any, ...], boxed: np.ndarray, element: np.dtype) -> np.ndarray:
        """This rank's part, from each rank's box."""
        if not self.is_scattered:
            return boxed if index else boxed[0]
        chosen, places = self._route(index)
        values, outgoing = np.zeros(len(index[0]), element), [boxed[tuple(where)] for where in places]
        for items, piece in zip(chosen, self._peers.swap(outgoing), strict=True):
            values[items] = piece
        return values
