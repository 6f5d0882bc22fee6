"""The fields that a split collection becomes, and its reads as reads of those."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from localmath.dialects import law
from localmath.dialects.facts import set_fact
from localmath.passes.analysis.sites import is_proved
from localmath.passes.distribute.distribution import Dealt
from localmath.passes.distribute.rosters import WORD
from localmath.passes.distribute.writing import Declarations, Writer, before, erase, replace, set_controls
from localmath.passes.emit.keys import encode_all, is_less

POSITION = np.dtype(np.int32)


class Records:
    """`fields` has, by their roles:

    count    the number of live records, on every rank
    records  each at its position, on a space as large as the capacity
    tags     what no stage reads of them: their sources, and the groups and keys that a later merge needs
    bounds   where each group begins and ends, on the space of the groups
    firsts   for a search, on every rank: the first key of each page of records

    A read that is marked `beside` lies in a page that an earlier one has asked for.
    """

    def __init__(self, collection: law.CollectionOp, declarations: Declarations, page: int) -> None:
        self.collection, self.page, name = collection, page, collection.label.data
        self.space = declarations.space(f"{name}_places", collection.shape)
        self.fields: dict[str, law.FieldOp] = {}

        def add(role: str, space: law.SpaceOp, dtype: np.dtype, whole: bool = False) -> None:
            self.fields[role] = declarations.field(f"{name}_{role}", space, dtype, whole)

        add("count", declarations.unit, WORD)
        add("records", self.space, collection.dtype)
        if tags := _tags_of(collection):
            add("tags", self.space, np.dtype(tags))
        if collection.groups:
            add("bounds", collection.groups, np.dtype((POSITION, 2)))
        if any(isinstance(use.operation, law.FindOp) for use in collection.handle.uses):
            add(
                "firsts",
                declarations.space(f"{name}_pages", [-(-collection.size // page)]),
                collection.dtype["key"],
                True,
            )
        self.dealt = Dealt({role: field.label.data for role, field in self.fields.items()}, page)

    def rewrite_reads(self) -> None:
        users = list(dict.fromkeys(use.operation for use in self.collection.handle.uses))
        for op in users:
            if isinstance(op, law.AtOp):
                self._site(op)
            elif isinstance(op, law.ReadOp):
                op.operands[0] = self.fields["records"].handle
            elif isinstance(op, law.StageOp):
                self._controls(op)
        for stage in dict.fromkeys(law.stage_of(op) for op in users if isinstance(op, law.CollectionRead)):
            self._look_ups(stage)

    def _controls(self, stage: law.StageOp) -> None:
        over = self.space.handle if stage.over is self.collection.handle else stage.over
        count = self.fields["count"].handle
        set_controls(stage, over, prefix=count, mask=stage.mask, subset=stage.subset, by=stage.by)

    def _count(self, b: Writer) -> SSAValue:
        return b.clamped(b.single(self.fields["count"].handle), self.space.size + 1)

    def _site(self, site: law.AtOp) -> None:
        if not is_proved(site):
            with before(site) as b:
                position = b.number(b.add(site.coordinates[0], site.offsets[0]))
                reason = f"an index lies outside {self.collection.label.data!r}", "0 <= index < count"
                b.insert(law.CheckOp(b.compare("ult", position, self._count(b)), "out_of_range", *reason, position))
        site.operands[0] = self.space.handle
        search = site.coordinates[0].owner
        if isinstance(search, law.FindOp) and search.collection is self.collection and not any(site.offsets):
            for read in (use.operation for use in site.site.uses):
                is_ours = read.operands[0] in (self.collection.handle, self.fields["records"].handle)
                set_fact(read, "beside", is_ours or None)

    def _look_ups(self, stage: law.StageOp) -> None:
        """A search for a key that has been found already would hide that the page is there."""
        ops = [
            op for op in stage.body.walk() if isinstance(op, law.CollectionRead) and op.collection is self.collection
        ]
        searches: dict[tuple[SSAValue, ...], list[SSAValue]] = {}
        for op in ops:
            with before(op) as b:
                if isinstance(op, law.FindOp):
                    earlier = searches.setdefault(tuple(op.key), [])
                    in_reach = [each for each in earlier if each.owner.parent.is_ancestor(op)]  # type: ignore[union-attr]
                    earlier.append(in_reach[0] if in_reach else self._find(b, op.key))
                    found = earlier[-1:]
                elif isinstance(op, law.GroupOp):
                    ends = b.element(self.fields["bounds"], op.site)
                    found = [b.clamped(b.convert(end, i64), self.space.size + 1) for end in ends]
                else:
                    found = [self._count(b)]
            for old, new in zip(op.results, found, strict=True):
                replace(old, new)
            erase(op)

    def _find(self, b: Writer, key: Sequence[SSAValue]) -> SSAValue:
        """The page from `firsts`, and then the place in it. So a survey need only make the first of these searches."""
        dtypes, count, firsts = self.collection.key_scalars, self._count(b), self.fields["firsts"]
        wanted, records = encode_all(b, key, dtypes), self.fields["records"]

        def key_at(field: law.FieldOp, position: SSAValue, is_beside: bool = False) -> list[SSAValue]:
            site = b.at(field.space, [b.clamped(position, field.size)])
            reads = [b.insert(law.ReadOp(field.handle, site, k)) for k in range(len(dtypes))]
            for read in reads:
                set_fact(read, "beside", is_beside or None)
            return encode_all(b, [read.value for read in reads], dtypes)

        def is_wanted(found: Sequence[SSAValue]) -> SSAValue:
            return b.all(*(b.compare("eq", *pair) for pair in zip(found, wanted, strict=True)))

        def last_within(
            first: SSAValue, most: int, end: SSAValue, is_it: SSAValue, at: Callable[[SSAValue], list[SSAValue]]
        ) -> Sequence[SSAValue]:
            """The last position whose key is not above the one that is wanted, and whether it is that."""
            rounds = (most - 1).bit_length()

            def step(number: SSAValue, position: SSAValue, is_it: SSAValue) -> list[SSAValue]:
                further = b.number(b.add(position, b.binary(arith.ShRUIOp, 2**rounds // 2, number)))
                is_live = b.compare("slt", further, end)
                found = at(b.select(is_live, further, position))
                goes = b.all(is_live, b.negate(is_less(b, wanted, found)))
                return [b.select(goes, further, position), b.select(goes, is_wanted(found), is_it)]

            return b.folding(rounds, [first, is_it], step)

        pages = b.number(b.div(b.add(count, self.page - 1), self.page))
        page, _ = last_within(b.number(0), firsts.size, pages, b.truth(False), lambda k: key_at(firsts, k))
        first = b.number(b.mul(page, self.page))
        end, is_first = b.number(b.min(b.add(first, self.page), count)), is_wanted(key_at(records, first))
        position, is_it = last_within(first, self.page, end, is_first, lambda k: key_at(records, k, True))
        return b.select(b.all(is_it, b.compare("slt", position, count)), b.clamped(position, records.size), -1)


def _tags_of(collection: law.CollectionOp) -> list[tuple[str, np.dtype]]:
    tags: list[tuple[str, np.dtype]] = (
        [("source_item", WORD), ("source_lane", POSITION)] if collection.provenance else []
    )
    is_merged = collection.groups and any(port.keep for port in law.producers_of(collection))
    keys = [(f"key{k}", dtype) for k, dtype in enumerate(law.stored_keys(collection).dtypes)]
    return [*tags, *[("group", POSITION)] * bool(is_merged), *keys]
