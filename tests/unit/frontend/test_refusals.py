"""Each function is named after its contract. Its marked line is the one that the error must show."""

import dataclasses
import inspect
import random
import re
import time

import numpy as np
import pytest

import localmath as lm

cells = lm.Space(8)
x, y, n, v = (lm.Field(cells, dtype) for dtype in (np.float32, np.float32, np.int32, (np.float32, 3)))
near, bag = lm.FixedRelation(cells, cells, 2), lm.Collection(np.float32, 8, groups=cells)
ARRAY, DICT, GENERATOR = np.ones(3), {"a": 1}, np.random.default_rng(0)
MUTABLE = dataclasses.make_dataclass("Settings", ["rate"])(1)
NESTED = (1, [MUTABLE])
HOLDER = dataclasses.make_dataclass("Holder", ["table"], frozen=True)(ARRAY)
MISTAKES = []


def mistake(function):
    MISTAKES.append(function)
    return function


@mistake
def halo__of_a_literal(i):
    y[i] = x[i - 2]  # refused: -2


@mistake
def halo__of_a_counter(i):
    y[i] = sum(x[i + k] for k in range(40))  # refused: past the halo


@mistake
def halo__of_a_write(i):
    y[i + 2] = 0  # refused: past the halo


@mistake
def read_after_write__on_one_path(i):
    if n[i] > 0:
        x[i] = 1
    y[i] = x[i + 1]  # refused: read it before the write


@mistake
def read_after_write__in_the_next_round(i):
    for k in lm.bounded(range(n[i]), maximum=3):
        x[k] += x[i]  # refused: second stage


@mistake
def read_after_write__of_a_collection(i):
    bag.append(1, group=i)
    n[i] = lm.count(bag)  # refused: bag


@mistake
def unsupported_syntax__changing_a_capture(i):
    row = HOLDER.table[1:]
    row[0] = x[i]  # refused: table, which is captured


@mistake
def out_of_range__of_a_dict(i):
    y[i] = DICT["b"]  # refused: no such key


@mistake
def type__of_a_computed_key(i):
    y[i] = DICT[n[i]]  # refused: IntEnum


@mistake
def type__of_what_is_raised(i):
    raise n[i]  # refused: ValueError


@mistake
def type__of_a_pattern(i):
    match v[i]:
        case (0, 0, 0):  # refused: tuple
            pass


@mistake
def capture__inside_a_list(i):
    y[i] = NESTED[0]  # refused: frozen dataclass


@mistake
def capture__of_an_object(i):
    y[i] = MUTABLE.rate  # refused: frozen dataclass


@mistake
def capture__of_a_random_generator(i):
    y[i] = GENERATOR.random()  # refused: seed


@mistake
def unbound_local__after_a_loop_that_may_not_run(i):
    for k in lm.bounded(range(n[i]), maximum=3):
        last = k
    y[i] = last  # refused: some of the paths


@mistake
def unbound_local__undefined(i):
    y[i] = missing  # noqa: F821  # refused: not defined


@mistake
def unsupported_syntax__clock(i):
    y[i] = time.time()  # refused: no effects


@mistake
def unsupported_syntax__random(i):
    y[i] = random.random()  # refused: seed


@mistake
def unsupported_syntax__recursion(i):
    unsupported_syntax__recursion(i - 1)  # refused: calls itself


@mistake
def unsupported_syntax__list_of_a_computed_range(i):
    y[i] = [2 * k for k in range(n[i])][0]  # refused: static length


@mistake
def unsupported_syntax__filtered_list(i):
    y[i] = len([value for value in v[i] if value > 0])  # refused: static length


@mistake
def unsupported_syntax__computed_slice(i):
    y[i] = sum((1, 2, 3)[: n[i]])  # refused: must be static


@mistake
def unsupported_syntax__second_name_of_a_view(i):
    matrix = np.zeros((2, 2))
    row = matrix[0]
    row[1] = x[i]  # refused: matrix refers to the same array


@mistake
def unsupported_syntax__rows_that_are_one_list(i):
    rows = [[0, 0]] * 2
    rows[0][0] = x[i]  # refused: second name


@mistake
def unsupported_syntax__changed_argument(i):
    def clear(values):
        values[0] = 0  # refused: argument of clear

    clear(v[i] * 2)


@mistake
def unsupported_syntax__computed_choice_of_a_field(i):
    y[i] = (x if n[i] else y)[i]  # refused: chosen by a computed value


@mistake
def mixed_laws__of_operations(i):
    y[n[i]] += 1
    y[n[i]] *= 2  # refused: two different operations


@mistake
def type__wrong_number_of_lanes(i):
    y[near(i)] += (1, 2, 3)  # refused: one per lane


@mistake
def type__float_index(i):
    y[i] = x[x[i]]  # refused: int(x)


@mistake
def type__field_without_an_index(i):
    y[i] = x + 1  # refused: f[i]


@mistake
def type__gather_as_a_number(i):
    y[i] = x[near(i)] / 2  # refused: np.array


@mistake
def type__array_as_a_condition(i):
    if v[i] > 0:  # refused: .any()
        y[i] = 1


@mistake
def type__paths_of_different_shapes(i):
    value = x[i]
    if n[i]:
        value = v[i]
    y[i] = value  # refused: on one path


@mistake
def type__returned_result(i):
    return x[i]  # refused: a stage returns nothing


@mistake
def type__parameter_without_a_type(i, *, dt):  # refused: dt: np.float32
    y[i] = dt


@mistake
def type__parameter_before_the_star(i, dt: np.float32):  # refused: after `*`
    y[i] = dt


@pytest.mark.parametrize("function", MISTAKES, ids=lambda function: function.__name__)
def test_a_mistake_is_refused_at_its_line(function, fails):
    lines, first = inspect.getsourcelines(function)
    [(line, words)] = [
        (k, found[1]) for k, text in enumerate(lines, first) if (found := re.search("refused: (.*)", text))
    ]
    with fails(function.__name__.partition("__")[0]) as caught:
        lm.law(lm.interior(cells, 1))(function)
    error = caught.value
    assert (error.origin.file, error.origin.line) == (__file__, line)
    assert words in f"{error.message} {error.hint} {error.expected} {error.actual}"


def inner(key):
    return 1 + x[key]


def outer(key):
    return (lambda: inner(key))()


def excerpts(error):
    return [re.sub(r"^ *\d* \| ", "", line) for line in str(error).splitlines() if " | " in line]


@pytest.mark.parametrize("keys", [y, n], ids=["at decoration", "while it runs"])
def test_an_error_shows_the_line_a_caret_and_the_chain_of_calls(keys, run):
    def step(i):
        é = 2 * outer(keys[i])
        v[i] = (é, é, é)

    with pytest.raises(lm.LocalMathError) as caught:
        run(lm.law(cells)(step), {x: 0, n: 99, v: None})
    assert excerpts(caught.value) == [
        "    return 1 + x[key]",
        "               ^",
        "    return (lambda: inner(key))()",
        "                    ^",
        "    return (lambda: inner(key))()",
        "           ^",
        "        é = 2 * outer(keys[i])",
        "                ^",
    ]
    assert re.findall(r", in (\w+)", str(caught.value)) == ["inner", "lambda", "outer", "step"]


def test_a_refusals_traceback_does_not_wander_through_the_compiler():
    with pytest.raises(lm.LocalMathError) as caught:
        lm.law(cells)(type__float_index)
    assert len(caught.traceback) <= 3 and caught.value.__cause__ is None
