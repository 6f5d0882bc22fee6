"""Runs a law's steps in order."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from localmath.backends.reference.stage import Stage
from localmath.backends.reference.storage import Snapshot, held_as
from localmath.backends.reference.topology import Topology
from localmath.dialects import law
from localmath.dialects.locations import error_at

Poll = Callable[[], object]


class Interpreter:
    """Interprets a verified module of the law dialect on NumPy arrays, which it uses in place, at any strides.

    `storage` maps the name of each declaration that the stages use to:

    - for a field, temporary ones too, a list of one array per member: the space's shape, then the member's;
    - for a collection, a `CollectionState`;
    - for a stored relation, a dict of its tables: `endpoints`, and any of `counts`, `active`, `offsets` and
      `generation`. The relation's `storage` fact says whether it is `mutable`, and gives its `slot`.

    Call `setup` once, and then `run` for each execution. One interpreter serves one thread at a time.
    """

    def __init__(self, module: ModuleOp, storage: Mapping[str, Any]) -> None:
        self._module = module
        declarations = law.declarations(module)
        self._parameters = {name: op for name, op in declarations.items() if isinstance(op, law.ParameterOp)}
        self._snapshot = Snapshot(storage)
        self._snapshot.stores = {name: op for name, op in declarations.items() if isinstance(op, law.Store)}
        relations, topology = [op for op in module.ops if isinstance(op, law.Relation)], Topology(self._snapshot)
        self.topology = topology
        self._stages = {op: Stage(op, relations, self._snapshot, topology) for op in law.stages_in(module)}
        self.seconds = dict.fromkeys(self._stages, 0.0)

    def setup(self) -> None:
        """Validates and copies the topology that cannot change. Raises LocalMathError if it is bad."""
        settled: set[law.Relation] = set()
        for stage in self._stages.values():
            stage.refresh(relation for relation in stage.fixed_topology if relation not in settled)
            settled.update(stage.fixed_topology)

    def run(self, parameters: Mapping[str, Any], poll: Poll | None = None) -> bool:
        """Executes the law, given a scalar of each parameter's type. Raises LocalMathError if a stage fails.

        `poll` is called between the rounds of a repeat. If it returns true the law stops there, and this returns False.
        In a loop without a bound it raises KeyboardInterrupt instead.
        """
        self._snapshot.parameters = {
            name: np.array(parameters[name], op.dtype).astype(held_as(op.dtype)).item()
            for name, op in self._parameters.items()
            if name in parameters
        }
        return self._run_steps(self._module, poll)

    def _run_steps(self, parent: ModuleOp | law.RepeatOp, poll: Poll | None) -> bool:
        for op in parent.body.ops:
            if isinstance(op, law.StageOp):
                start = time.perf_counter()
                self._stages[op].body.poll = poll or bool
                self._stages[op].run()
                self.seconds[op] += time.perf_counter() - start
            elif isinstance(op, law.RepeatOp) and not self._repeat(op, poll):
                return False
        return True

    def _repeat(self, op: law.RepeatOp, poll: Poll | None) -> bool:
        rounds = (op.rounds or 0) if op.times is None else self._snapshot.control(op.times.owner)
        if rounds < 0:
            facts = {"expected": "0 or more", "actual": rounds}
            raise error_at(op, "invalid_control", "the number of rounds is negative", **facts)
        if rounds > op.most_rounds:
            facts = {"expected": f"at most {op.most_rounds}", "actual": rounds}
            raise error_at(op, "invalid_control", "the index cannot hold every round", **facts)
        outside = self._snapshot.parameters
        for number in range(rounds):
            if (counter := op.counter) is not None:
                held = np.array(number, counter.dtype).astype(held_as(counter.dtype)).item()
                self._snapshot.parameters = {**outside, counter.label.data: held}
            if (number and poll is not None and poll()) or not self._run_steps(op, poll):
                return False
            if op.until is not None and self._snapshot.control(op.until.owner):
                break
        self._snapshot.parameters = outside
        return True
