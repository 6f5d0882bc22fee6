"""Runs a function in a stage and in plain Python on NumPy scalars, and compares the bits."""

import copy
import warnings

import numpy as np
import pytest

import localmath as lm

SAMPLES = {
    "x": np.array([1.5, -2.25, 0.1, 7, 0.3, -0.7, 100.5, 3], np.float32),
    "y": np.array([0.7, 3.5, 0.1, -7, 2.5, -0.2, 1e-3, 3], np.float32),
    "z": np.array([0.1, -1e10, 2.5, 1 / 3, 9, -0.5, 1e-9, 3.5]),
    "n": np.array([3, -7, 0, 12, 1, 5, -1, 2], np.int32),
    "m": np.array([2, 3, -4, 12, 1, 7, 9, -2], np.int32),
    "k": np.array([0, 1, 2, 2, 1, 0, 1, 2], np.int64),
    "b": np.array([200, 3, 255, 0, 17, 128, 1, 64], np.uint8),
    "p": np.array([1, 0, 1, 0, 0, 1, 1, 0], bool),
    "v": np.arange(24, dtype=np.float32).reshape(8, 3) * np.float32(0.75) % 5 - 2,
    "a": np.arange(72.0).reshape(8, 3, 3) ** 2 % 11 - 4,
}
"""What a function's argument of each name holds, item by item. The argument `i` is the binder."""


def _parts(result):
    return result if isinstance(result, tuple) else (result,)


def _widest(values):
    """A type that shows every bit of these, so that a result of the wrong width cannot hide in the store."""
    kinds = {np.asarray(value).dtype.kind for value in values}
    return np.float64 if "f" in kinds else np.bool_ if kinds == {"b"} else np.int64, np.shape(values[0])


def plain_results(function, columns):
    """A structured array, with a member for each part of the function's result."""
    with warnings.catch_warnings(action="ignore"):
        rows = [_parts(function(*(_entry(column, i) for column in columns))) for i in range(_length(columns))]
    dtype = [(f"part{k}", *_widest(values)) for k, values in enumerate(zip(*rows, strict=True))]
    results = np.zeros(len(rows), dtype)
    for name, values in zip(results.dtype.names, zip(*rows, strict=True), strict=True):
        results[name] = [np.asarray(value).astype(results.dtype[name].base) for value in values]
    return results


def _entry(column, i):
    return i if column is None else copy.copy(column[i])


def _length(columns):
    return next((len(column) for column in columns if column is not None), 8)


def staged_results(function, columns, dtype, backend):
    items = lm.Space(_length(columns))
    inputs = tuple(
        column if column is None else lm.Field(items, (column.dtype, column.shape[1:])) for column in columns
    )
    out = lm.Field(items, dtype)

    @lm.law(items)
    def each(i):
        out[i] = tuple(_parts(function(*[i if field is None else field[i] for field in inputs])))

    bindings = {field: column for field, column in zip(inputs, columns, strict=True) if field is not None}
    prepared = lm.prepare(each, bindings | {out: lm.allocate()}, backend=backend)
    prepared.run()
    return prepared.numpy(out)


def columns_for(function):
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return [None if name == "i" else SAMPLES[name] for name in names]


def assert_same(actual, expected):
    for name in expected.dtype.names:  # `repr` tells the zeros apart, and not the NaNs
        assert repr(actual[name].tolist()) == repr(expected[name].tolist()), name


def like_python(function):
    """Makes a test of a function whose arguments are named after `SAMPLES`."""

    @pytest.mark.parametrize("backend", ["reference", "cpu"])
    def test(backend):
        expected = plain_results(function, columns_for(function))
        assert_same(staged_results(function, columns_for(function), expected.dtype, backend), expected)

    return test


def evaluated(function, *columns, result, backend="reference"):
    """The staged results alone, for what plain Python defines otherwise."""
    return staged_results(function, columns, np.dtype([("value", result)]), backend)["value"].tolist()
