"""A way to split a law's spaces: into boxes, or into lists."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from xdsl.ir import SSAValue

from localmath.dialects import law
from localmath.passes.analysis.sites import Box
from localmath.passes.distribute.accesses import Items, Path, Shape, Work
from localmath.passes.distribute.parts import Part
from localmath.passes.distribute.writing import Writer


class Scheme(ABC):
    """It is built on the whole law, and then says how each stage reads on the rank's part."""

    parts: Mapping[Shape, Part]
    spaces: dict[Shape, law.SpaceOp]
    """The rank's part of each split shape, as a declaration."""

    @abstractmethod
    def describe(self) -> None:
        """Records the `part` on each of the spaces."""

    @abstractmethod
    def owner_map(self, shape: Shape) -> Callable[[np.ndarray], np.ndarray]:
        """Gives the owners of any sites, held or not. It may outlive the scheme. All ranks call it together."""

    @abstractmethod
    def owner(self, b: Writer, space: law.SpaceOp, coordinates: Sequence[SSAValue]) -> SSAValue:
        """The same as the law runs, from global coordinates."""

    @abstractmethod
    def place(self, b: Writer, space: law.SpaceOp, coordinates: Sequence[SSAValue]) -> tuple[SSAValue, SSAValue]:
        """Whether the rank owns a site, and its site in the part if so."""

    @abstractmethod
    def reached(self, items: Items, path: Path | None) -> np.ndarray:
        """At least those sites of other ranks that the items reach by a path. None stands for the items themselves."""

    @abstractmethod
    def selection(self, items: Items) -> tuple[Box, np.ndarray | None]:
        """The items in the rank's part of their domain: a box, and which of its places if not all."""

    @abstractmethod
    def binders(self, b: Writer, work: Work) -> Sequence[SSAValue]:
        """The item's global coordinates, from the stage's local ones."""

    @abstractmethod
    def site(self, b: Writer, work: Work, site: law.AtOp, is_own: bool) -> SSAValue:
        """The place of one of `work.paths`. Sites and lanes come in the order of the body."""

    def lane(self, op: law.RelationRead, work: Work) -> None:
        """Rewrites one of `work.lanes`, whose site is local already."""
        return
