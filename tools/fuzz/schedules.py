"""Edits a law's printed schedule at random. An edit must be obeyed, or refused with a place and a hint."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

import localmath as lm
from localmath.dialects.text import from_text, to_text
from localmath.passes.schedule import LawSchedule, verify_schedule
from localmath.passes.schedule.strategies import REFINEMENTS, STRATEGIES
from localmath.passes.verify import verify_law

ATTRIBUTE = re.compile(r"#law\.(options|layout|\w+_schedule)<([^>]*)>")
ENTRY = re.compile(r'(\w+) = ("[^"]*"|\[[^]]*]|[^,]+)')
TRUTHS, NAMES = ["true", "true", "false"], ["[]", '["nothing"]']
VALUES = {
    "options": {
        "threads": [1, 3, 9, 0, -1],
        "grain": [1, 50, 10**9, 0],
        "chunk": [1, 5, 100, 2**40, 0],
        "cache": [1, 500, 2**40, -1],
        "core_cache": [1, 300, 2**40, -1],
        "tile": [3, -1],
    },
    "layout": {"kind": ['"planes"', '"planes"', '"contiguous"', '"borrowed"', '"tiled"']},
    "stage_schedule": {
        "workers": [1, 2, 2, 3, 7, 0, -2, 5000],
        "tiled_stages": [2, 2, 3, 1, -1, 2**70],
        "tiled": ['"in time"'],
        "rotates": TRUTHS,
        "not_fused": ['""'],
        **dict.fromkeys(("snapshot", "after", "fused"), NAMES),
    },
    "port_schedule": {
        "reason": ['"none"'],
        "otherwise": [f'"{name}"' for name in ("sift", "serial", "route-writes", "direct")],
        **dict.fromkeys(REFINEMENTS, TRUTHS),
    },
    "repeat_schedule": {"rounds_per_tile": [1, 2, 3, 5, 32, 33, 0, -1], "after": NAMES, "reason": ['"none"']},
}
NONSENSE = ['"text"', "-1", "true", "[1]", "[[", "1.5", "{a = 1}", ""]
CHOICES = ("strategy", "workers", "tile", "tiled_stages", "rounds_per_tile", "checks", "streams")
"""These keep the values that they are given. The others may be derived again."""
Entries = dict[str, Any]


def attributes_in(text: str) -> list[tuple[str, Entries]]:
    return [(kind, dict(ENTRY.findall(entries))) for kind, entries in ATTRIBUTE.findall(text)]


def rewritten(text: str, position: int, changes: Entries) -> str:
    """A value of None removes its key."""
    found = list(ATTRIBUTE.finditer(text))[position]
    entries = dict(ENTRY.findall(found[2])) | changes
    inside = ", ".join(f"{key} = {value}" for key, value in entries.items() if value is not None)
    return text[: found.start(2)] + inside + text[found.end(2) :]


def checked(text: str) -> list[tuple[str, Entries]]:
    verify_schedule(module := from_text(text))
    return attributes_in(to_text(module))


@dataclass(frozen=True)
class EditSchedule(ModulePass):
    """Schedules a law, and leaves it with every edit that was not refused. `made` lists those."""

    name = "edit-schedule"
    seed: int
    options: dict[str, Any]
    others: int = 6
    """Edits of any key, besides one for each port's strategy and each step's tiles."""
    made: list[str] = field(default_factory=list)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        verify_law(op)
        LawSchedule(**self.options).apply(ctx, op)
        text, rng = to_text(op), random.Random(self.seed)
        assert checked(text) == attributes_in(text), "the checker changes a schedule that nobody has edited"
        for position, changes in _edits(rng, text, self.others):
            text = self._try(rng, text, position, changes)
        if rng.random() < 0.3:
            text = re.sub(r"fails = \[[^]]*]", "fails = []", text)
            text = re.sub(r"(= law\.at [^{\n]*?)( loc\(.*)?$", r"\1 {proved}\2", text, flags=re.MULTILINE)
        edited = from_text(text)
        op.body.detach_block(0)
        edited.body.move_blocks(op.body)
        op.attributes = edited.attributes

    def _try(self, rng: random.Random, text: str, position: int, changes: Entries) -> str:
        edited = rewritten(text, position, changes)
        try:
            kind, entries = checked(edited)[position]
        except lm.LocalMathError as error:
            assert error.origin and error.hint, f"{changes} is refused without a place or a hint: {error}"
            if error.code != "LM0220" or error.actual != str(changes.get("strategy")).strip('"'):
                return text
            present = attributes_in(text)[position][1].get("strategy")
            allowed = [f'"{name}"' for name in error.expected.split(", ") if f'"{name}"' != present]
            return self._try(rng, text, position, changes | {"strategy": rng.choice(allowed)}) if allowed else text
        for key in CHOICES if kind != "options" else ():
            value = str(changes.get(key))
            assert value in ("None", "false", "1", "[]", entries.get(key)), f"{key} = {value} is not obeyed: {entries}"
        if attributes_in(edited) != attributes_in(text):
            self.made.append(f"{kind} {position}: {changes}")
        return edited


def _edits(rng: random.Random, text: str, others: int) -> Iterator[tuple[int, Entries]]:
    attributes = attributes_in(text)
    shapes = [[*map(int, shape.split(","))] for shape in re.findall(r'law\.space "[^"]*" \[([\d, ]+)]', text)]
    for position, (kind, _) in rng.sample(list(enumerate(attributes)), len(attributes)):
        if kind == "port_schedule" and rng.random() < 0.8:
            cleared = dict.fromkeys([*REFINEMENTS, "otherwise"]) if rng.random() < 0.85 else {}
            yield position, {"strategy": f'"{rng.choice([*STRATEGIES, "fastest"])}"', **cleared}
            yield from ((position, {name: "true"}) for name in REFINEMENTS if rng.random() < 0.3)
        elif kind == "repeat_schedule":
            yield position, {"tile": _tile(rng, shapes), "rounds_per_tile": rng.choice([1, 2, 3, 4, 7])}
        elif kind == "stage_schedule" and rng.random() < 0.4:
            yield position, {"tile": _tile(rng, shapes), "tiled_stages": rng.choice([2, 2, 3])}
        elif kind == "stage_schedule":
            yield position, {"workers": rng.choice([1, 2, 2, 3, 7])}
    for position, (kind, entries) in rng.choices(list(enumerate(attributes)), k=others):
        key, luck = rng.choice(list(VALUES[kind])), rng.random()
        if luck < 0.3 and (present := [key for key in entries if key != "target"]):
            yield position, dict.fromkeys(rng.sample(present, rng.randint(1, len(present))))
        elif luck < 0.4:
            yield position, {rng.choice([key, "tile", "unknown"]): rng.choice(NONSENSE)}
        else:
            yield position, {key: rng.choice(VALUES[kind][key])}


def _tile(rng: random.Random, shapes: list[list[int]]) -> list[int]:
    """Mostly one that fits the law's largest space."""
    *outer, last = max(shapes, key=sum, default=[1]) if rng.random() < 0.7 else rng.choice(shapes or [[1]])
    tile = [*(rng.randint(1, max(extent, 1)) for extent in outer), 16 * rng.randint(1, max(-(-last // 16), 1))]
    if rng.random() < 0.15:
        tile[rng.randrange(len(tile))] = rng.choice([0, -16, 7, 2**40])
    return tile
