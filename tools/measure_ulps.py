"""Measures each function's largest error against mpmath: `python tools/measure_ulps.py [--count N] [FUNCTION ...]`."""

import argparse
import math

import mpmath as mp
import numpy as np

import localmath as lm
from localmath.backends.reference.evaluation import Evaluator
from localmath.dialects.scalars import value_type
from localmath.passes.elementary import definition

SHARED = ("exp", "log", "sin", "cos", "tanh")
FROM_LIBM = (
    *("tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh"),
    *("exp2", "expm1", "log2", "log10", "log1p", "cbrt", "erf", "pow"),
)
OF_TWO = ("atan2", "pow")
EXACT = {
    "exp2": lambda x: mp.power(2, x),
    "log2": lambda x: mp.log(x, 2),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "pow": mp.power,
}
SATURATING = ("exp", "tanh", "sinh", "cosh", "exp2", "expm1", "erf", "pow")
"""Past a few thousand, these are constant in floats, and slow in mpmath."""


def arguments(name, dtype, count, seed=0):
    """Random bit patterns, moderate values, and values near where a function has zeros or changes its method."""
    rng, info, part = np.random.default_rng(seed), np.finfo(dtype), count // 5
    patterns = np.frombuffer(rng.bytes(part * info.bits // 8), dtype)
    patterns = patterns[np.isfinite(patterns)]
    scaled = rng.uniform(-1, 1, part) * 2.0 ** rng.integers(-12, 45, part)
    whole_range = rng.uniform(math.log(info.smallest_subnormal) - 2, math.log(info.max) + 2, part)
    quarter_turns = np.floor(2 ** rng.uniform(0, 45, part // 2)) * (math.pi / 2)
    near_one = 1 + rng.uniform(-1, 1, part // 2) * 2.0 ** -rng.integers(0, info.nmant, part // 2)
    subnormal = rng.uniform(-1, 1, 20) * float(info.tiny)
    kinds = patterns, scaled, whole_range, rng.uniform(-4, 4, part), quarter_turns, near_one, subnormal
    values = np.concatenate(kinds).astype(dtype)
    if name.startswith("log") and name != "log1p":
        return abs(values)
    return values[abs(values) < 4096] if name in SATURATING else values


def worst_error(name, values, results, second=None):
    """The largest error in ulp, and its argument. Arguments without a real, finite result are left out."""
    info, exact_function = np.finfo(values.dtype), EXACT.get(name) or getattr(mp, name)
    columns = [values.tolist()] if second is None else [values.tolist(), second.tolist()]
    errors = []
    with mp.workprec(120):
        for result, *operands in zip(results.tolist(), *columns, strict=True):
            exact = exact_function(*operands)
            if isinstance(exact, mp.mpf) and abs(exact) <= float(info.max):
                exponent = max(mp.frexp(exact)[1] - 1, info.minexp) if exact else info.minexp
                error = float(mp.ldexp(abs(result - exact), info.nmant - exponent))
                errors.append((math.inf if math.isnan(error) else error, operands[0]))
    return max(errors)


def defined(name, values):
    """What the definition of one of the shared functions gives."""
    function = Evaluator().function(definition(f"math.{name}", value_type(values.dtype)).body.block)
    return np.array([function(x)[0] for x in values.tolist()], values.dtype)


def compiled(name, first, second):
    items, function = lm.Space(len(first)), getattr(math, name)
    x, y, out = (lm.Field(items, first.dtype) for _ in range(3))
    takes_two = name in OF_TWO

    @lm.law(items)
    def each(i):
        out[i] = function(x[i], y[i]) if takes_two else function(x[i])

    prepared = lm.prepare(each, {x: first, y: second, out: lm.allocate()})
    prepared.run()
    return prepared.numpy(out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", default=[*SHARED, *FROM_LIBM])
    parser.add_argument("--count", type=int, default=100_000, help="arguments for each function and width")
    options = parser.parse_args()
    print("| Function | float32 | float64 |\n| --- | --- | --- |")
    for name in options.functions:
        errors = []
        for dtype in (np.float32, np.float64):
            first = arguments(name, dtype, options.count)
            second = np.random.default_rng(1).permutation(first)
            results = compiled(name, first, second)
            errors.append(worst_error(name, first, results, second if name in OF_TWO else None)[0])
        print(f"| `{name}` | {errors[0]:.2f} | {errors[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
