"""`print` in a stage gives the lines of the plain loop."""

import enum
from typing import NamedTuple

import numpy as np
import pytest

import localmath as lm
from localmath.cli.main import main
from localmath.dialects import limits


class Point(NamedTuple):
    at: np.dtype((np.float32, 2))
    age: np.int8


class Colour(enum.Enum):
    RED = 1


items = lm.Space(lm.Extent("n"))
x, big, point = lm.Field(items, np.float32), lm.Field(items, np.uint64), lm.Field(items, Point)


def describe(i, x, big, point):
    print(i, x, big, x > 0, point, (x, i / 4, "a"), [None, Colour.RED], sep=" | ")
    print(f"{i:03d} {x:8.3f} {x!r} {big:#x} {{é}} {i=}", str(x), end=f"<{i}>")
    print("%s%% %.2e" % (i, x), "{1} {0:>4}".format(i, x), "{a}:{}".format(i, a=big) + "!", 100 * "-=")  # noqa: UP031, UP032, UP030
    print(np.outer(point.at, np.arange(9.0)), 0 if i % 2 else big, 1j * x, np.float16(x), np.int8(3))
    print()


def test_values_are_written_as_python_and_numpy_write_them(capsys):
    values = np.array([0.1, -np.inf, np.nan], np.float32), np.array([0, 2**64 - 1, 7], np.uint64)
    points = [Point(np.array([k / 3, 1e3], np.float32), np.int8(-k)) for k in range(3)]
    with np.errstate(invalid="ignore"):
        for i, arguments in enumerate(zip(*values, points, strict=True)):
            describe(i, *arguments)
    expected = capsys.readouterr().out
    law = lm.law(items)(lambda i: describe(i, x[i], big[i], point[i]))
    members = {name: np.array([getattr(each, name) for each in points]) for name in Point._fields}
    bindings = {x: values[0], big: values[1], point: members}
    lm.prepare(law, bindings, backend="reference").run()
    assert capsys.readouterr().out == expected


def test_lines_come_in_order_when_the_execution_is_waited_for(backend, capsys, fails):
    @lm.law(items)
    def count(i, *, lines: np.int32):
        for k in range(lines * (i % 2)):
            print(i, k)
        x[i] += 1

    @lm.ordered(items[::-1], state={x: x})
    def walk(i):
        print("at", i, x[i])
        assert x[i] < 5

    options = {"threads": 3, "tuning": {"grain": 1}} if backend == "cpu" else {}
    law = lm.parse(lm.repeat(lm.sequence(count, walk), 2).to_mlir())
    prepared = lm.prepare(law, {"x": lm.allocate([0] * 4)}, backend, lease_capacity=2, **options)
    first, second = prepared.execute(lines=1), prepared.execute(lines=0)
    assert capsys.readouterr().out == ""

    def walked(value):
        return "".join(f"at {i} {value}\n" for i in (3, 2, 1, 0))

    lm.waitall(first, second, first)
    assert capsys.readouterr().out == f"1 0\n3 0\n{walked(1.0)}1 0\n3 0\n{walked(2.0)}{walked(3.0)}{walked(4.0)}"
    with fails("assertion"):
        prepared.run(lines=1)
    assert capsys.readouterr().out == "1 0\n3 0\n"

    if backend != "reference":
        prepared.set("x", 0)
        prepared.run(lines=limits.PRINTS)
        *kept, last = capsys.readouterr().out.splitlines()
        assert kept == [f"1 {k}" for k in range(limits.PRINTS)]
        assert last == f"... and {3 * limits.PRINTS + 8} more lines"


def test_a_called_law_and_an_explicit_stage_print(capsys):
    def evaluate(item, reads, parameters):
        lm.show("item", item, reads["x"][item])
        return {}

    law = lm.Law(lm.Stage(items, reads={"x": lm.Access(lm.Field(items, np.float64, name="y"))}, evaluator=evaluate))
    for values in ([0.5], [1.5], [2.5, 3.5]):
        assert law(y=np.array(values)) is None
    assert capsys.readouterr().out == "item 0 0.5\nitem 0 1.5\nitem 0 2.5\nitem 1 3.5\n"


def test_the_run_command_prints_and_an_export_does_not(tmp_path, capsys):
    y = lm.Field(lm.Space(2), np.int32, name="y")
    (file := tmp_path / "talk.mlir").write_text(lm.law(y.space)(lambda i: print("got", y[i] + i)).to_mlir())
    assert main(["run", str(file), "--bind", "y=4", "--backend", "reference"]) == 0
    assert capsys.readouterr().out == "got 4\ngot 5\n"
    assert main(["compile", str(file), "--out", str(tmp_path)]) == 0
    assert "leaves out" in capsys.readouterr().err and "printed" not in (tmp_path / "talk.h").read_text()


@pytest.mark.parametrize(
    "body", [lambda i: print(x), lambda i: print(f"{x[i]:d}"), lambda i: print(i, file=None), lambda i: f"{1.0:.{i}f}"]
)
def test_what_cannot_be_printed_is_refused(body):
    with pytest.raises(lm.LocalMathError) as caught:
        lm.law(items)(body)
    assert caught.value.key in ("type", "not_static") and caught.value.origin.file == __file__
