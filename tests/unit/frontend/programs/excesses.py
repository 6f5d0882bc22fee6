"""Goes past every limit under a cap on memory and time, and prints each error as JSON.

`excesses.py [DIVISOR [NAME ...]]` divides the limit on steps, which takes seconds to reach.
"""

import functools
import json
import resource
import sys
import time

import numpy as np

import localmath as lm
from localmath.dialects import limits

MEMORY, SECONDS_EACH = 2**30, 20
HUGE = 10**9

cells = lm.Space(4)
x, y = lm.Field(cells, np.float32), lm.Field(cells, np.float32)
wide = lm.FixedRelation(cells, cells, 2**20)


def stage(function, decorator=lm.law(cells)):  # noqa: B008
    def body(i):
        y[i] = function(i)

    return lambda: decorator(body)


def times(count, function, start):
    return functools.reduce(lambda value, _: function(value), range(count), start)


def twice(function):
    return lambda i: function(i) * function(i + 1)


def doubled_tuple(i):
    values = (x[i],)
    for _ in range(30):
        values = (values, values)
    return values == (values if i else values[::-1])


def doubled_list(i):
    values = [x[i]]
    for _ in range(30):
        values += values
    return values[0]


def squared_integer(i):
    number = 3
    for _ in range(30):
        number *= number
    return number


def large_local_array(i):
    counts = np.zeros(2**22 + 1, np.float32)
    counts[i] = 1
    return counts[3 - i]


def nested(function):
    return lambda i: ((function(i) if x[i] > 2 else 2) if x[i] > 1 else 1) if x[i] > 0 else 0


def evaluate_forever(item, reads, parameters):
    while True:
        item = item * item


def huge_workspace():
    field = lm.Field(lm.Space(2**40), np.float64)

    @lm.law(field.space)
    def reverse(i):
        field[i] = field[2**40 - 1 - i]

    lm.prepare(reverse, {field: lm.allocate(0)})


def more_than_there_is():
    bag = lm.Collection(np.float64, 2**30)
    lm.prepare(lm.law(cells)(lambda i: bag.append(i)), {bag: lm.allocate()})


EXCESSES = {
    "rank": lambda: lm.Space((1,) * 9),
    "rank from a range": lambda: lm.Space(range(HUGE)),
    "items": lambda: lm.Space((2**21, 2**21)),
    "element": lambda: lm.Field(cells, (np.float32, (4096, 4096))),
    "nested records": lambda: lm.Field(cells, times(100, lambda inner: np.dtype([("a", inner)]), np.int8)),
    "capacity": lambda: lm.Collection(np.int8, 2**31),
    "degree": lambda: lm.FixedRelation(cells, cells, 2**20 + 1),
    "offsets": lambda: lm.AffineRelation(cells, cells, range(HUGE)),
    "composed degree": lambda: lm.compose(wide, wide),
    "derived relations": lambda: times(40, lambda hop: lm.compose(hop, hop), lm.IdentityRelation(cells)),
    "stages": lambda: times(40, lambda law: lm.sequence(law, law), stage(lambda i: 0)()),
    "empty sequences": lambda: times(40, lambda law: lm.sequence(law, law), lm.sequence()),
    "repeats": lambda: times(100, lambda law: lm.repeat(law, 2), stage(lambda i: 0)()),
    "rounds": stage(lambda i: sum(x[i] for _ in range(-(2**62), 2**62))),
    "unrolling": stage(lambda i: [x[i] for _ in range(HUGE)][0]),
    "nested unrolling": stage(lambda i: [[[0 for _ in range(999)] for _ in range(999)] for _ in range(999)][0][0][0]),
    "unrolled gather": stage(lambda i: np.array(x[wide(i)])[0]),
    "gather of state": stage(lambda i: sum(y[wide(i)]), lm.ordered(cells, state={y: y})),
    "tuple": stage(lambda i: ((0,) * HUGE)[i]),
    "array": stage(lambda i: np.zeros((HUGE, HUGE))[i, i]),
    "tiles": stage(lambda i: np.tile(np.ones(2), (HUGE, HUGE))[i, i]),
    "outer product": stage(lambda i: np.outer(np.ones(60_000), np.ones(60_000))[i, i]),
    "contraction": stage(lambda i: np.einsum("i,j,k->", np.ones(999), np.ones(999), np.ones(999))),
    "doubled tuple": stage(doubled_tuple),
    "doubled list": stage(doubled_list),
    "power": stage(lambda i: 10**10**10),
    "squared integer": stage(squared_integer),
    "local array": stage(large_local_array),
    "depth of calls": stage(times(100, lambda inner: lambda i: inner(i), abs)),
    "number of calls": stage(times(28, twice, abs)),
    "nested branches": stage(times(25, nested, abs)),
    "evaluator": lambda: lm.Law(lm.Stage(cells, evaluator=evaluate_forever)),
    "workspace": huge_workspace,
    "memory": more_than_there_is,
}


def cap(kind, amount):
    resource.setrlimit(kind, (amount, resource.getrlimit(kind)[1]))


if __name__ == "__main__":
    limits.TRACE_STEPS //= int(sys.argv[1]) if sys.argv[1:] else 1
    with open("/proc/self/statm") as usage:
        cap(resource.RLIMIT_AS, int(usage.read().split()[0]) * resource.getpagesize() + MEMORY)
    for name in sys.argv[2:] or EXCESSES:
        start = time.process_time()
        cap(resource.RLIMIT_CPU, int(start) + SECONDS_EACH)
        try:
            EXCESSES[name]()
        except lm.LocalMathError as error:
            seconds = round(time.process_time() - start, 2)
            print(json.dumps([name, error.contract, error.message, error.origin is not None, seconds]), flush=True)
