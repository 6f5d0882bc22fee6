"""Writes the second half of docs/dialects.md and docs/passes.md from the definitions of the ops and the passes."""

import ast
import dataclasses
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import UnitAttr

from localmath.dialects.law import CHECK_CONTRACTS, LAW
from localmath.dialects.plan import MARKS, PLAN
from localmath.dialects.scalars import PURE_OPS
from localmath.passes.pipelines import PASSES, Group
from localmath.passes.schedule import strategies

ROOT = Path(__file__).parent.parent
FILECHECK = ROOT / "tests" / "filecheck"
MARK = "<!-- The rest is written by tools/ir_reference.py. Edit the docstrings, and run `make docs`. -->\n"
TITLES = {
    "declarations": "Declarations",
    "relations": "Relations",
    "structure": "Stages and repeats",
    "ranks": "Communication between ranks",
    "reads": "Sites and reads",
    "control": "Loops and checks",
    "ports": "Ports and writes",
    "scalars": "Parts of an element",
    "keyed": "Keyed collections",
    "memory": "Plan: memory",
    "stages": "Plan: what is left of a law",
    "forms": "Plan: the parallel forms",
    "checks": "Plan: checks",
    "steps": "Plan: steps",
    "kernels": "Plan: inside a kernel",
}


def syntax(op: Any) -> str:
    """An op's assembly format, with `%` before values and without the parts that every op has."""
    definition = op.get_irdl_definition()
    operands = {
        name: "%{}, ..." if type(kind).__name__.startswith("Var") else "%{}" for name, kind in definition.operands
    }
    forms = operands | {name: "{{ {} }}" for name, _ in definition.regions}
    forms |= {name: "" for name, kind in definition.properties.items() if kind.constr.get_bases() == {UnitAttr}}
    text = re.sub(r"custom<\w+>\((\$\w+)\)", r"\1", definition.assembly_format)
    text = re.sub(r"type\(\$?\w+\)", "TYPE", re.sub(r" ?attr-dict(-with-keyword)?|\^", "", text))
    text = re.sub(r"\$(\w+)", lambda name: forms.get(name[1], name[1].upper()).format(name[1]), text)
    text = re.sub(r" ` ?` `\[` (.*?) `\]`", r"[\1]", text).replace(" `,`", ",").replace("`", "").replace(" )", ")")
    results = ", ".join(f"%{name}" for name, _ in definition.results)
    return f"{results}{' = ' if results else ''}{op.name} {text}"


def example(op: Any) -> str:
    """The op's first use in the tests of the round trip, if it fits on one line."""
    for file in [
        *sorted(FILECHECK.glob("law/*.mlir")),
        FILECHECK / "plan" / "ops.mlir",
        *sorted(FILECHECK.glob("*/example.mlir")),
    ]:
        for line in file.read_text(encoding="utf-8").splitlines():
            if re.match(rf" *(%.* = )?{re.escape(op.name)} ", line):
                return f"\n{line.strip()}{' ... }' if line.endswith('{') else ''}"
    return ""


def table(first: str, second: str, rows: list[tuple[str, str]]) -> str:
    """Rows that have nothing to say share one."""
    bare = ", ".join(key for key, text in rows if not text)
    rows = [(bare, "As the name says")] * bool(bare) + [row for row in rows if row[1]]
    return "\n".join(f"| {key} | {text} |" for key, text in [(first, second), ("---", "---"), *rows])


def dialects() -> Iterator[str]:
    yield "## What a stage computes with"
    yield "These are the core ops. [The others](#ordinary-ops) are rewritten into them."
    for dialect in ("arith", "math"):
        names = sorted(name.removeprefix(f"{dialect}.") for name in PURE_OPS if name.startswith(f"{dialect}."))
        yield f"From `{dialect}`: {', '.join(f'`{name}`' for name in names)}."
    yield f"The contracts of `law.check`: {', '.join(f'`{name}`' for name in CHECK_CONTRACTS)}."
    every = sorted(
        [*LAW.operations, *PLAN.operations], key=lambda op: [*TITLES].index(op.__module__.rpartition(".")[2])
    )
    for module, ops in groupby(every, inspect.getmodule):
        yield f"## {TITLES[module.__name__.rpartition('.')[2]]}"
        yield inspect.getdoc(module)
        if module.__name__.endswith("steps"):
            yield table("Attribute of a step", "Meaning", [(f"`{name}`", text) for name, text in MARKS.items()])
            yield "Status word 0 is set until a stage fails. Words 1 to 3 then hold the failure, its item and a value."
        for record in (each for each in PLAN.attributes if inspect.getmodule(each) is module):
            notes, fields = option_notes(record.fields), dataclasses.fields(record.fields)
            yield table(f"Key of `#{record.name}`", "Meaning", [(f"`{f.name}`", notes.get(f.name, "")) for f in fields])
        for op in ops:
            yield from (f"### {op.name}", inspect.getdoc(op), f"```text\n{syntax(op)}{example(op)}\n```")


def option_notes(step: type) -> dict[str, str]:
    """The docstring that follows each field, in the pass or in a class that it inherits from."""
    notes = {}
    for owner in (base for base in step.__mro__ if base.__module__.startswith("localmath")):
        for field, after in pairwise(ast.parse(inspect.getsource(owner)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                notes[field.target.id] = " ".join(after.value.value.split())
    return notes


def strategy_rows() -> Iterator[str]:
    def row(name: str, rule: Any, *kinds: str) -> str:
        needs = "; ".join(need.text for need in rule.needs)
        return f"| `{name}` | {' | '.join(kinds)} | {', '.join(rule.targets)} | {needs} |"

    yield from ("| Strategy | Form | Laws | Targets | Only if |", "| --- " * 5 + "|")
    yield from (row(name, rule, rule.form, ", ".join(rule.laws)) for name, rule in strategies.STRATEGIES.items())
    yield from ("", "| Flag | Strategies | Targets | Only if |", "| --- " * 4 + "|")
    yield from (row(name, rule, ", ".join(rule.strategies)) for name, rule in strategies.REFINEMENTS.items())


def before_and_after(name: str) -> str:
    """The input of the pass's example, and the lines that its test looks for in the output."""
    text = (FILECHECK / name / "example.mlir").read_text(encoding="utf-8")
    (pipeline,) = re.findall(r"RUN: .* -p '(.*?)'", text)
    before = re.sub(r"(?m)^ *//.*\n", "", text).strip()
    found = "\n".join(re.findall(r"(?m)^ *// CHECK(?:-NEXT|-LABEL|-SAME|-DAG)?: ?(.*)", text))
    after = textwrap.dedent(re.sub(r"\[\[(\w+)(?::.*?)?\]\]", r"\1", re.sub(r"\{\{.*?\}\}", "...", found)))
    shown = f"```mlir\n{before}\n```\n\nAfter `{pipeline}`, among other lines:\n\n```mlir\n{after}\n```"
    return f"<details><summary>Before and after</summary>\n\n{shown}\n\n</details>"


def passes() -> Iterator[str]:
    for name, load in PASSES.items():
        step, notes = load(), option_notes(load())
        yield from (f"## {name}", inspect.getdoc(step))
        options = [(field.name, str(field.default).lower()) for field in dataclasses.fields(step)]
        if notes:
            rows = (f"| `{option}` | `{default}` | {notes.get(option, '')} |" for option, default in options)
            yield "\n".join(["| Option | Default | Meaning |", "| --- | --- | --- |", *rows])
        elif options and not issubclass(step, Group):
            yield f"Options: {', '.join(f'`{option}={default}`' for option, default in options)}."
        if name == "law-schedule":
            yield "Each port gets one of these strategies, with its reason, and perhaps some of the flags below."
            yield "\n".join(strategy_rows())
        if not issubclass(step, Group):
            yield before_and_after(name)
        if (FILECHECK / name).is_dir():
            yield f"Tests: [tests/filecheck/{name}](../tests/filecheck/{name})."


PAGES: dict[Path, Callable[[], Iterator[str]]] = {
    ROOT / "docs" / "dialects.md": dialects,
    ROOT / "docs" / "passes.md": passes,
}


def page(path: Path) -> str:
    introduction = path.read_text(encoding="utf-8").partition(MARK)[0]
    return "\n".join([introduction + MARK, *(f"{paragraph}\n" for paragraph in PAGES[path]())])


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(page(path), encoding="utf-8")
