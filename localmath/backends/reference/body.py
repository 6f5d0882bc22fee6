"""Evaluates the ops of the law dialect that stand in a stage."""

from __future__ import annotations

import bisect
from collections.abc import Callable
from typing import Any

from xdsl.ir import Operation

from localmath.backends.reference.evaluation import Action, Evaluator, literal
from localmath.backends.reference.publication import Publication, publication_of, rank
from localmath.backends.reference.storage import Snapshot
from localmath.backends.reference.topology import Topology
from localmath.diagnostics import LocalMathError
from localmath.dialects import law
from localmath.dialects.locations import error_at, origin_of
from localmath.dialects.scalars import is_float


class Body(Evaluator):
    """A stage's body. A site's register holds its flat index, a slot's its position, and an array's a list."""

    def __init__(self, stage: law.StageOp, snapshot: Snapshot, topology: Topology) -> None:
        super().__init__()
        self.snapshot, self.topology = snapshot, topology
        self.halted = False
        self.poll: Callable[[], object] = bool
        """Is asked in each round of a loop without a bound, which a true answer interrupts."""
        self.publications: dict[law.Port, Publication] = {
            port: publication_of(port, snapshot, self.function) for port in law.ports_of(stage)
        }
        self.run_item = self.function(stage.body.block)

    def action(self, op: Operation) -> Action | None:
        snapshot = self.snapshot
        match op:
            case law.Port():
                return None
            case law.AtOp():
                return self.apply(op, self._site(op), op.coordinates)
            case law.SlotOp():
                return self.apply(op, _slot(op))
            case law.ScalarOp():
                first = op.component
                return self.apply(op, lambda site, slot=0: (site, first + slot))
            case law.ReadOp():
                name, first = op.store.label.data, op.component
                return self.apply(op, lambda site, slot=0: snapshot[name][first + slot][site], op.operands[1:])
            case law.ValueOp():
                name = op.target(op.parameter, law.ParameterOp, "a parameter").label.data
                return self.apply(op, lambda: snapshot.parameters[name], ())
            case law.LaneOp():
                return self.apply(op, self._lane(op), (op.site, op.lane))
            case law.LanesOp():
                return self.apply(op, self.topology.lane_count(op.relation), (op.site,))
            case law.CountOp():
                return self.apply(op, lambda: snapshot.count(op.collection), ())
            case law.GroupOp():
                state = snapshot.collection(op.collection)
                return self.apply_many(op, lambda group: state.starts[group : group + 2].tolist(), (op.site,))
            case law.FindOp():
                return self.apply(op, self._find(op.collection), op.key)
            case law.PositionOp():
                return self.apply(op, lambda *source: snapshot.position(op.collection, *source), (op.item, op.lane))
            case law.ArrayOp(values=None):
                zeros = [0.0 if is_float(op.scalar) else 0] * op.size
                return self.apply(op, zeros.copy)
            case law.ArrayOp():
                return self.define(op.array, [literal(value) for value in op.values or ()])
            case law.GetOp():
                return self.apply(op, list.__getitem__)
            case law.PutOp():
                return self.apply_many(op, list.__setitem__)
            case law.LoopOp():
                return self.apply_many(op, self._loop(op))
            case law.CheckOp():
                return self.apply_many(op, _check(op))
            case law.HaltOp():
                return self.apply_many(op, self._halt)
            case law.PublishOp():
                return self._publish(op)
        return super().action(op)

    def _site(self, op: law.AtOp) -> Callable[..., int]:
        place = op.place
        live = isinstance(place, law.CollectionOp)
        axes = [(op.extents[axis], offset, axis in op.wrapped) for axis, offset in enumerate(op.offsets)]

        def site(*coordinates: int) -> int:
            flat = 0
            for axis, (extent, offset, wraps) in enumerate(axes):
                if live:
                    extent = self.snapshot.count(place)  # type: ignore[arg-type]
                coordinate = coordinates[axis] + offset
                if wraps and extent:
                    coordinate %= extent
                if not 0 <= coordinate < extent:
                    message = f"an index is outside '{place.label.data}'"
                    raise error_at(op, "out_of_range", message, expected=f"0 <= index < {extent}", actual=coordinate)
                flat = flat * extent + coordinate
            return flat

        return site

    def _find(self, collection: law.CollectionOp) -> Callable[..., int]:
        name, dtypes = collection.label.data, collection.key_scalars

        def find(*key: Any) -> int:
            def key_at(position: int) -> tuple:
                return rank([column[position] for column in self.snapshot[name][: len(key)]], dtypes)

            count, wanted = self.snapshot.count(collection), rank(key, dtypes)
            position = bisect.bisect_left(range(count), wanted, key=key_at)
            return position if position < count and key_at(position) == wanted else -1

        return find

    def _lane(self, op: law.LaneOp) -> Callable[[int, int], int]:
        lookup, degree = self.topology.lanes(op.relation), op.relation.degree

        def lane(item: int, number: int) -> int:
            try:
                return lookup(item, number) if 0 <= number < degree else law.ABSENT
            except LocalMathError as error:
                error.origin = origin_of(op)
                raise

        return lane

    def _loop(self, op: law.LoopOp) -> Callable[..., tuple[Any, ...]]:
        run_round, can_break = self.function(op.body.block), op.next.proceed is not None
        is_bounded = op.most is not None

        def loop(begin: int, end: int, *carried: Any) -> tuple[Any, ...]:
            if is_bounded and end - begin > op.maximum:
                facts = {"expected": f"at most {op.maximum}", "actual": end - begin}
                raise error_at(op, "bound_exceeded", "a loop has more rounds than its maximum", **facts)
            for counter in range(begin, end):
                if not is_bounded and self.poll():
                    raise KeyboardInterrupt
                carried = run_round(counter, *carried)
                if can_break and not carried[-1]:
                    break
            return carried

        return loop

    def _halt(self, condition: int) -> None:
        self.halted |= bool(condition)

    def _publish(self, op: law.PublishOp) -> Action:
        write = self.publications[op.port].writer(op)
        where = self.getter([law.stage_of(op).item] + ([] if op.site is None else [op.site]))
        element, keys = self.getter(op.values), self.getter(op.keys)

        def publish() -> None:
            item, site, *_ = *where(), 0
            write(item, site, element(), keys())

        return publish


def _slot(op: law.SlotOp) -> Callable[[int], int]:
    extent = op.extent

    def slot(position: int) -> int:
        if not 0 <= position < extent:
            facts = {"expected": f"0 <= index < {extent}", "actual": position}
            raise error_at(op, "out_of_range", "an index is outside its array", **facts)
        return position

    return slot


def _check(op: law.CheckOp) -> Callable[..., None]:
    def check(condition: int, actual: float | None = None) -> None:
        if not condition:
            expected = None if op.expected is None else op.expected.data
            raise error_at(op, op.contract.data, op.message.data, expected=expected, actual=actual)

    return check
