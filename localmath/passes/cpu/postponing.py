"""Which maps of a repeat can wait while its other steps run some rounds ahead."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects import memref
from xdsl.ir import Operation

from localmath.dialects import plan
from localmath.dialects.facts import fact
from localmath.passes.analysis.sites import volume
from localmath.passes.cpu.bands import Band, Memory, Touch, bands_of, line_of, touches
from localmath.passes.emit.builder import enclosing, steps_in
from localmath.passes.emit.memory import Access, Elements
from localmath.passes.emit.slices import Slice, effects_in, is_flat
from localmath.sizes import same, typical

_MOST_MAPS = 64


class Postponed:
    """The largest map, and all that share with it a memory that one of them changes. It is possible if it has `bands`.

    The other steps count rounds, make checks and turn buffers. They may change single values that the maps read.
    """

    def __init__(self, repeat: plan.RepeatOp) -> None:
        self.repeat = repeat
        steps = [op for op in steps_in(repeat.body.block) if isinstance(op, plan.BoxLoop) or not _holds_steps(op)]
        self.touched = {op: [touch for inner in op.walk() for touch in touches(inner)] for op in steps}
        self.maps: list[plan.MapOp] = []
        self.folds: list[Operation] = []
        """The serial folds of those maps, and their commits."""
        self.changing: dict[Memory, None] = {}
        self.singles: set[Memory] = set()
        self.bands: list[Band] = []
        if len(steps) <= 4 * _MOST_MAPS and self._gather() and len(self.maps) <= _MOST_MAPS:
            self._cut_into_bands()

    def _cut_into_bands(self) -> None:
        """A memory that fits no rows may be its items' own, as a receiver's trace is. It is then at their rows."""
        misfits = [op for op in self.maps if bands_of(op, self.changing) is None]
        own = {touch.memory for op in misfits for touch in self.touched[op] if touch.writes}
        own = {memory for memory in own if memory in self.changing and self._is_by_item(memory)}
        changing = {memory: None for memory in self.changing if memory not in own}
        found = [bands_of(op, changing) for op in self.maps]
        bands = [band for each in found for band in each or ()]
        for memory in own:
            holders = [band for band in bands if any(touch.memory is memory for touch in self.touched[band.op])]
            if len({band.op for band in holders}) < len(holders) or not self._stay_put(holders):
                return
            for band in holders:
                band.reach.add((memory, True, 0))
        if changing and None not in found:
            self.changing, self.bands = changing, bands

    def _is_by_item(self, memory: Memory) -> bool:
        """Whether one stage alone touches it, at sites that tell the item. What it folds there stays in order."""
        found = self._in_one_stage(memory)
        places = set()
        for op, touch in found:
            lines = [*enumerate(map(line_of, touch.site))]
            for binder, (low, high) in zip(op.body.block.args, op.box, strict=True):
                telling = [(axis, line.scale, str(line.offset)) for axis, line in lines if line.base is binder]
                if not telling and not same(high - low, 1):
                    return False
                places.add((binder.index, *telling[:1]))
        return bool(found) and len(places) == len(found[0][0].box)

    def _stay_put(self, copies: Sequence[Band]) -> bool:
        """Whether each item of a stage is at the same row in every round."""
        sources = set()
        for band in copies:
            body, base = band.op.body.block, band.line.base
            part = Slice(body, [base.owner]).ops if base and isinstance(base.owner, Operation) else ()
            sources.add(tuple(touch.memory for op in body.walk() if op in part for touch in touches(op)))
        written = {touch.memory for found in self.touched.values() for touch in found if touch.writes}
        lines = {(band.axis, band.line.base is None, band.line.scale, str(band.line.offset)) for band in copies}
        return len(sources) == len(lines) == 1 and written.isdisjoint(*sources)

    def _in_one_stage(self, memory: Memory) -> list[tuple[plan.MapOp, Touch]]:
        """Its touches, if one map of each round makes them all."""
        found = [(op, touch) for op in self.maps for touch in self.touched[op] if touch.memory is memory]
        stages = [enclosing(op, plan.StageOp) for op in {op for op, _ in found}]
        numbers = {stage and stage.number for stage in stages}
        return [] if None in numbers or len(numbers) > 1 or len({*stages}) < len(stages) else found

    def _gather(self) -> bool:
        maps = [op for op in self.touched if isinstance(op, plan.MapOp) and self._can_wait(op)]
        if not maps:
            return False
        chosen: dict[Operation, None] = {max(maps, key=lambda op: typical(volume(op.box))): None}
        while True:
            read = {touch.memory for op in chosen for touch in self.touched[op]}
            written = {touch.memory: None for op in chosen for touch in self.touched[op] if touch.writes}
            self.singles = {memory for memory in read - written.keys() if _is_single(memory)}
            tied = [
                op
                for op, found in self.touched.items()
                if op not in chosen
                and any(x in written or (writes and x in read - self.singles) for x, writes, _ in found)
            ]
            if not tied:
                break
            chosen |= dict.fromkeys(tied)
        self.maps = [op for op in maps if op in chosen]
        folds = {emit.to.owner: None for op in self.maps for emit in op.walk() if isinstance(emit, plan.EmitOp)}
        users = [use.operation for fold in folds for use in fold.handle.uses]  # type: ignore[union-attr]
        if not all(fold in self.touched for fold in folds):
            return False
        self.folds = [*(op for op in users if isinstance(op, plan.CommitOp)), *folds]  # type: ignore[list-item]
        self.singles &= {touch.memory for found in self.touched.values() for touch in found if touch.writes}
        self.changing = {memory: None for memory in written if not self._is_trace(memory)}
        is_closed = all(op in self.folds or enclosing(op, plan.MapOp) in self.maps for op in users)
        is_closed = is_closed and all(op in self.maps or op in self.folds for op in chosen)
        return (
            is_closed
            and bool(self.changing)
            and all(access.is_fixed for op in self.maps for _, access in self.logged(op))
        )

    def _can_wait(self, op: plan.MapOp) -> bool:
        def is_plain(effect: Operation) -> bool:
            if not isinstance(effect, plan.EmitOp) or not isinstance(fold := effect.to.owner, plan.FoldOp):
                return isinstance(effect, memref.StoreOp)
            return fold.facts.method == "serial" and not fold.seed.blocks

        is_free = op.count is None and not fact(op, "plan.always") and enclosing(op, plan.RepeatOp) is self.repeat
        uses_status = any(touch.memory.facts.role == "status" for touch in self.touched[op])
        effects = effects_in(op.body.block)
        return is_free and not uses_status and bool(effects) and is_flat(op.walk()) and all(map(is_plain, effects))

    def _is_trace(self, memory: Memory) -> bool:
        """Whether one map of each round writes it at that round's number, and nothing reads it: any order will do."""
        found = self._in_one_stage(memory)
        if any(touch.memory is memory for fold in self.folds for touch in self.touched[fold]):
            return False
        places = {self._place_of_round(touch) for _, touch in found}
        return all(touch.writes for _, touch in found) and len(places) == 1 and None not in places

    def _place_of_round(self, touch: Touch) -> tuple[int, str] | None:
        """The axis on which the site is the round's number plus a constant."""
        for axis, line in enumerate(map(line_of, touch.site)):
            source = line.base and line.base.owner
            while isinstance(source, Operation) and source.name in ("arith.extsi", "arith.extui"):
                source = source.operands[0].owner
            access = Access.of(source) if isinstance(source, Operation) else None
            is_counter = access and access.memory.facts.role == "workspace" and access.memory.label.data == "round"
            if access and is_counter and access.memory in self.singles and not self.repeat.is_ancestor(access.memory):
                return axis, f"{line.scale} {line.offset}"
        return None

    def logged(self, op: plan.MapOp) -> Iterator[tuple[Operation, Access]]:
        """Its loads of single values that will have changed when it runs."""
        accesses = ((inner, Access.of(inner)) for inner in op.walk())
        return ((inner, access) for inner, access in accesses if access and access.memory in self.singles)


def _holds_steps(op: Operation) -> bool:
    return isinstance(op, plan.Container)


def _is_single(memory: Memory) -> bool:
    return same(Elements.of(memory.arrays).size, 1)
