"""Spaces: the items that fields lie on and stages run over."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from localmath.dialects import law, limits
from localmath.frontend.descriptors.base import Descriptor, Handles, require_text
from localmath.frontend.descriptors.extents import shown, size_argument
from localmath.frontend.descriptors.slicing import spans_of
from localmath.frontend.errors import listed, refusal
from localmath.sizes import bounds, same
from localmath.spans import Span


class Space(Descriptor):
    """A finite index set. A binder may index any space of its own rank and tag.

    An entry of the shape is an integer, an `lm.Extent`, or None for a new extent without a name.
    """

    shape: tuple[int, ...]
    size: int
    extents: tuple[int, ...]
    """The shape in the IR, where a space without axes has one axis of one item."""
    tag: str | None

    def __init__(self, shape: int | None | tuple[int | None, ...], tag: Any = None, *, name: str | None = None) -> None:
        extents = tuple(size_argument(entry, "an extent", limits.ITEMS) for entry in listed(shape))
        if len(extents) > limits.RANK or math.prod(max(bounds(n)[0], 1) for n in extents) > limits.ITEMS:
            raise refusal("limit", f"a space has at most {limits.RANK} axes and {limits.ITEMS} items", actual=extents)
        if tag is not None:
            require_text(str(tag), "a tag")
        super().__init__(name, shape=tuple(map(shown, extents)), size=shown(math.prod(extents)), tag=tag)
        self._set(extents=extents or (1,))

    def __getitem__(self, index: Any) -> Part:
        """Some of its items, as a stage's domain, by NumPy's rules for basic indexing."""
        return Part(self, spans_of(self.extents[: len(self.shape)], index) or (Span(0, 1),))

    __iter__ = None

    def is_like(self, other: Space) -> bool:
        """Whether it has the same shape and tag, at any values of the extents."""
        return same(self.extents, other.extents) and self.tag_text == other.tag_text

    def __getstate__(self) -> dict[str, Any]:
        """Tags are compared as text, which pickles whatever the tag is."""
        return vars(self) | {"tag": self.tag_text}

    @property
    def tag_text(self) -> str | None:
        return None if self.tag is None else str(self.tag)

    @property
    def summary(self) -> str:
        return self.name or "x".join(map(repr, self.shape or (1,)))

    def declare(self, handle: Handles) -> law.Declaration:
        return law.SpaceOp(self.label, self.extents, self.tag_text)

    def __repr__(self) -> str:
        tagged = [] if self.tag is None else [f"tag={self.tag!r}"]
        return self._show(repr(self.shape[0] if len(self.shape) == 1 else self.shape), *tagged)


@dataclass(frozen=True, eq=False)
class Part:
    """Some of a space's items, which keep their coordinates."""

    space: Space
    spans: tuple[Span, ...]

    def __getitem__(self, index: Any) -> Part:
        raise refusal(
            "descriptor", "a part cannot be sliced again", hint="slice the space once, as in `cells[1:-1, ::2]`"
        )

    __iter__ = None

    def __repr__(self) -> str:
        ends = ((repr(shown(span.low)), repr(shown(span.high)), span.step) for span in self.spans)
        axes = (
            f"{a}:{b}" if step == 1 else f"{a}:{b}:{step}" if step > 0 else f"{a}:{b} by {step}" for a, b, step in ends
        )
        return f"{self.space!r}[{', '.join(axes)}]"
