"""`while` and computed ranges mean what they do in Python."""

import itertools

import numpy as np
import pytest
from unit.frontend.oracle import evaluated

import localmath as lm


def exits(n):
    total = 0
    while (n := n - 1) > 0:
        if n % 3 == 0:
            continue
        k = n
        while True:
            k //= 2
            if k == 5:
                return -total
            if k < 2:
                break
            total += k
        if total > 12:
            break
    else:
        total += 1000
    return total


def newton(n):
    """`step` is first set in a round that is sure to run, and `x` starts as an int."""
    x, error = 1, 1.0
    while error > 1e-9:
        step = (x * x - abs(n) - 1) / (2 * x)
        x, error = x - step, abs(step)
    return int(1000 * x) + (step > 0)


def static_results(n):
    size, powers = 40, []
    while size > 3:
        size //= 2
    while len(powers) < 3:
        powers.append(n ** len(powers))
    return np.zeros(size).size + sum(powers)


def stack_machine(n):
    stack, top, leaves = np.zeros(16, np.int64), 1, 0
    stack[0] = n
    while top:
        top -= 1
        if (part := stack[top]) < 3:
            leaves += 1
        else:
            stack[top], stack[top + 1] = part // 2, part - part // 2
            top += 2
    return leaves


def ranges(n):
    step = n % 5 - 2 or 3
    found = sum(k * k for k in range(n, 4, step)) + sum(range(min(n, 3))) + max(range(n, -9, -2), default=7)
    for position, (a, b) in enumerate(zip(range(n, 30), reversed(range(0, n, 3)), strict=False)):
        found += position * a - b
    return found + next(k for k in itertools.count(n, 2) if k % 7 == 0) + any(k == 9 for k in range(n))


def long_constant_range(n):
    for k in range(10**15):
        if k * k > n:
            return k
    return -1


@pytest.mark.parametrize("function", [exits, newton, static_results, stack_machine, ranges, long_constant_range])
def test_it_gives_what_python_does(function):
    values = np.arange(-2, 26)
    assert evaluated(function, values, result=np.int64) == [function(int(n)) for n in values]


def test_the_explicit_form_and_whole_groups():
    items, groups = lm.Space(lm.Extent("n")), lm.Space(3)
    number, bag = lm.Field(items, np.int64), lm.Collection(np.int64, items.size, groups=groups)
    out = lm.Field(groups, (np.int64, 3))

    def evaluate(item, reads, parameters):
        digits = lm.while_loop(lambda s: s[0] > 0, lambda s: (s[0] // 10, s[1] + 1), (reads["n"][item], 0))[1]
        return {"n": digits + lm.loop(lm.span(item), lambda total, k: total + k, 0)}

    publication = lm.Publication(number, lm.IdentityRelation(items), lm.Unique())
    first = lm.Stage(items, reads={"n": lm.Access(number)}, publications={"n": publication}, evaluator=evaluate)

    @lm.law(items)
    def sort(i):
        bag.append(number[i], group=i % 2)

    @lm.law(groups)
    def look(g):
        out[g] = len(bag[g]), sum(record for record in bag[g]), sum(number[k] for k in range(items.size - 1, g, -2))

    bindings = {number: lm.allocate([0, 7, 1234, 99]), bag: lm.allocate(), out: lm.allocate()}
    prepared = lm.prepare(lm.sequence(lm.Law(first), sort, look), bindings, backend="reference")
    prepared.run()
    assert prepared.numpy(out).tolist() == [[2, 5, 6], [2, 6, 5], [0, 0, 5]]
